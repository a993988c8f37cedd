"""What the two Slicer panels share. Imports qt."""
