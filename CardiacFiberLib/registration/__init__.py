"""Where each slice, and each image, lies in the anatomy."""
