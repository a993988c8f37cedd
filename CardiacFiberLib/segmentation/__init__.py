"""The left ventricular wall, found in the aligned images of a scan."""
