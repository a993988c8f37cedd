"""Figures, drawn without OpenGL or pyplot. `scales` and `slice_view` need no matplotlib."""
