"""Where a viewer will look."""
