"""The logic and the panel sections of the atlas module."""
