"""The verbs that the panels, the console and the command line share."""
