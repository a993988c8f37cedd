"""Safe outputs and fingerprints of files. Nothing here knows about hearts."""
