"""Parsing a command line and running it."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from ..cores import limit_blas_threads
from ..version import __version__
from .cancelling import cancellable
from .commands import COMMANDS
from .console import PLAIN_SPELLING, Console, JsonConsole
from .options import Parser
from .running import BAD_USAGE, run_command


def build_parser() -> argparse.ArgumentParser:
    """Make the parser of all commands. The parsed arguments have the command's function as `run`."""
    parser = Parser(
        prog="cardiacfiber",
        description="The 3D fiber field of a heart from cardiac diffusion MRI. For research use only.",
        epilog="Start with `cardiacfiber demo --out demo`. Every command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return the exit status."""
    if arguments is None:
        # Looking for cycles among the libraries' objects, while they load and again on exit, takes a tenth of a fit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    arguments = list(map(str, sys.argv[1:] if arguments is None else arguments))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=PLAIN_SPELLING)
    limit_blas_threads()
    console = JsonConsole() if "--json" in arguments else Console()
    if not arguments:
        build_parser().print_help()
        return BAD_USAGE

    def work() -> Mapping[str, Any]:
        parser = build_parser()
        args = parser.parse_args(arguments)
        if "run" not in args:
            parser.error("a command is missing")
        with cancellable(args.cancel_file, args.parent, console.cancelled), redirect_stdout(sys.stderr):
            console.start(os.getpid())
            return args.run(args, console) or {}

    return run_command(work, console)
