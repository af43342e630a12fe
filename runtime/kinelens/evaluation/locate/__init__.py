"""Annotated videos, and how well a localizer finds their events."""
