"""Diffusion images, each with its own pose, thickness, b-value and direction, and their readers."""
