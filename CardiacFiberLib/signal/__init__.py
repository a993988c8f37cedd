"""What an image should show: slab sampling, the signal model and the robust loss."""
