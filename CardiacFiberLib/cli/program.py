"""Parsing a command line, running it, and turning what goes wrong into a message and an exit status."""

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from typing import Any

from ..cores import share_one_heap
from ..errors import InputError, RepairableError
from ..settings import as_options
from ..version import __version__
from .atlas_commands import add_atlas
from .cancelling import CANCELLED, cancellable
from .console import PLAIN_SPELLING, Console, JsonConsole
from .field_commands import add_compare, add_simulate, add_transfer
from .options import Parser, UsageError
from .scan_commands import add_batch, add_demo, add_export, add_fit, add_inspect, add_report, add_segment

_COMMANDS = (
    add_demo,
    add_fit,
    add_report,
    add_export,
    add_inspect,
    add_segment,
    add_simulate,
    add_compare,
    add_transfer,
    add_atlas,
    add_batch,
)
"""In the order of `--help`. Each imports its work only when it runs, so that `--help` is instant."""


REFUSED, BAD_USAGE, SOME_FAILED, FAULT = 1, 2, 3, 70


def build_parser() -> argparse.ArgumentParser:
    """Make the parser of all commands. The parsed arguments have the command's function as `run`."""
    parser = Parser(
        prog="cardiacfiber",
        description="The 3D fiber field of a heart from cardiac diffusion MRI. For research use only.",
        epilog="Start with `cardiacfiber demo --out demo`. Every command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for add in _COMMANDS:
        add(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return the exit status."""
    if arguments is None:
        # Looking for cycles among the libraries' objects, while they load and again on exit, takes a tenth of a fit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        share_one_heap()
    arguments = list(map(str, sys.argv[1:] if arguments is None else arguments))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=PLAIN_SPELLING)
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


def run_command(work: Callable[[], Mapping[str, Any]], console: Console) -> int:
    """Call `work`, report its outcome or its failure on the console, and return the exit status."""
    try:
        outcome = work()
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
        console.fail(str(error), repairs, kind=type(error).__name__)
        return BAD_USAGE if isinstance(error, UsageError) else REFUSED
    except OSError as error:
        console.fail(f"{error.filename or 'A file'} cannot be read or written: {error.strerror or error}.")
        return REFUSED
    except MemoryError:
        console.fail("There is not enough memory. Close other programs, or use a coarser mesh or a cropped scan.")
        return REFUSED
    except Exception as error:
        message = f"This is a fault in CardiacFiber {__version__}; please report it. {type(error).__name__}: {error}"
        console.fail(message, traceback=traceback.format_exc(), kind=type(error).__name__)
        return FAULT
    return SOME_FAILED if outcome.get("failed") else 0
