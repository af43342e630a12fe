"""Photos that are labelled with an occasion: reading them, and scoring a model of events."""
