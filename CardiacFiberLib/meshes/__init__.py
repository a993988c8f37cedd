"""Grids, tetrahedra, point location and mesh files. Nothing here is about hearts."""
