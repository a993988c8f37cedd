"""Safe outputs, text files and typed tables. Nothing here knows about hearts."""
