"""The tensor of each pixel of a slice, and what the images show of noise and artefacts."""
