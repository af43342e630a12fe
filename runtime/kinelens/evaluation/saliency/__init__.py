"""Where viewers looked: reading it, and scoring a model of saliency."""
