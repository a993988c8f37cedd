"""Random short-axis slices with known outlines, on which the network of `segmentation` is trained."""
