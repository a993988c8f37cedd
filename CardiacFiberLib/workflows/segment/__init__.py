"""Finding the wall in a scan: the command `segment`, and the anatomy of a fit that was given none."""
