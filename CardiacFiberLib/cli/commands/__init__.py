"""One file for each command.

A file's `register` adds the command's parser, with the function that runs it. That function imports its workflow only
when it is called, so that `--help` is instant.
"""

from . import atlas, batch, compare, demo, fit, inspect, report, segment, simulate, transfer

COMMANDS = (demo, fit, report, inspect, segment, simulate, compare, transfer, atlas, batch)
"""In the order in which `--help` lists them."""
