"""The nodes and views of a fit's scan, anatomy and landmarks."""
