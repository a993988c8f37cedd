"""Random short-axis slices with known outlines, on which the network of `contours` is trained."""
