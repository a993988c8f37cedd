"""The hat functions, which are in `estimators.wall_grid`."""

from ...wall_grid import AROUND, hats, knots

__all__ = ["AROUND", "hats", "knots"]
