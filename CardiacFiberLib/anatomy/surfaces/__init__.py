"""Smooth surfaces of the wall, from stacks of slices and from volumes."""
