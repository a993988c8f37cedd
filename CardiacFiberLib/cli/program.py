"""Parsing a command line, running it, and turning what goes wrong into a message and an exit status."""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

from ..errors import InputError, RepairableError
from ..version import __version__
from ..workflows.fit.arguments import as_options
from . import atlas, batching, comparing, fitting, inspecting, simulating, transferring
from .cancelling import CANCELLED, cancellable
from .console import Console, JsonConsole
from .options import Parser, UsageError

REFUSED, BAD_USAGE, SOME_FAILED, FAULT = 1, 2, 3, 70


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="cardiacfiber",
        description="The 3D fiber field of a heart from cardiac diffusion MRI. For research use only.",
        epilog="Start with `cardiacfiber demo --out demo`. Every command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (fitting, inspecting, simulating, comparing, transferring, atlas, batching):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return the exit status."""
    arguments = list(map(str, sys.argv[1:] if arguments is None else arguments))
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe has no "⁻³", and no stream has every file name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    console = JsonConsole() if "--json" in arguments else Console()
    try:
        parser = build_parser()
        args = parser.parse_args(arguments)
        if "run" not in args:
            parser.print_help()
            return BAD_USAGE
        with cancellable(args.cancel_file, args.parent, console.cancelled), redirect_stdout(sys.stderr):
            console.start(os.getpid())
            outcome = args.run(args, console) or {}
        console.finish(outcome)
    except KeyboardInterrupt:
        with suppress(OSError):
            console.cancelled()
        return CANCELLED
    except BrokenPipeError:
        return CANCELLED
    except InputError as error:
        choices = error.choices if isinstance(error, RepairableError) else []
        repairs = [{"label": label, "settings": changes, "options": as_options(changes)} for label, changes in choices]
        console.fail(str(error), repairs)
        return BAD_USAGE if isinstance(error, UsageError) else REFUSED
    except OSError as error:
        console.fail(f"{error.filename or 'A file'} cannot be read or written: {error.strerror or error}.")
        return REFUSED
    except MemoryError:
        console.fail("There is not enough memory. Close other programs, or use a larger --mesh-size or a cropped scan.")
        return REFUSED
    except Exception as error:
        message = f"This is a fault in CardiacFiber {__version__}; please report it. {type(error).__name__}: {error}"
        console.fail(message, traceback=traceback.format_exc())
        return FAULT
    return SOME_FAILED if outcome.get("failed") else 0
