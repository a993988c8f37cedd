"""The images of each slice, aligned to each other. Nothing here needs an anatomy."""
