"""Find when things happen in a video."""
