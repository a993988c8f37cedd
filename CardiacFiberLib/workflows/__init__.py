"""The commands as functions, which the panels, the Python interface and the command line share."""
