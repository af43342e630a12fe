"""Live sources: cameras, pipes and frames from the caller, run as they come."""
