"""Readers that turn files into upright, timed pictures."""
