"""A writer for each simulator."""
