"""The noise and the resolution of a scan, as its own images show them."""
