"""The settings that `segment` takes. The command line lists them without importing NumPy."""

SCAN_OPTIONS = ("sequence", "slice_thickness", "group", "images", "gradients")
