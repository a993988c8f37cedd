"""MRML nodes from and to arrays, and the views of a result. Imports slicer, but not qt."""
