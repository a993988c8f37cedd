"""Slicer's views, and the kinds of things that are drawn in them."""
