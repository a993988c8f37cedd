"""Building, fitting and evaluating atlases."""
