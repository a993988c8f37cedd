"""Running a command's work, and turning what goes wrong into a message and an exit status."""

import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..errors import InputError, RepairableError
from ..version import __version__
from ..workflows.fit.arguments import as_options
from .cancelling import CANCELLED
from .console import Console
from .options import UsageError

REFUSED, BAD_USAGE, SOME_FAILED, FAULT = 1, 2, 3, 70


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
