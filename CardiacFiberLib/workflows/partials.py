"""The hidden folders in which outputs are written, and the removal of those that a killed process left."""

import hashlib
import os
import platform
import re
import shutil
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

PARTIAL = ".partial"

# Another computer's process cannot be asked whether it runs, but none writes one output for this long.
_ABANDONED_SECONDS = 24 * 3600
_NAME = re.compile(r"\.(?P<output>.*)\.(?:(?P<computer>[0-9a-f]{8})-(?P<pid>\d{1,10})-)?[0-9a-f]{12}\.partial")


def partial_name(output: Path) -> str:
    """Make up a name for the hidden folder of an output. It tells which process writes there."""
    return f".{output.name[:50]}.{_computer()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{PARTIAL}"


def remove_abandoned(output: Path, *, stopped: bool = False) -> None:
    """Remove the hidden folders in and above `output` whose process has ended.

    stopped: the caller knows that nothing writes `output` any more.
    """
    for folder in (output, *output.parents):
        for partial in folder.glob(f".*{PARTIAL}"):
            name = _NAME.fullmatch(partial.name)
            if name is None:
                continue
            same_output = name["output"] == output.name[:50]
            if name["computer"] == _computer():
                abandoned = not is_running(int(name["pid"]))
            else:  # the first version's names tell no process
                abandoned = _is_old(partial) or (same_output and name["computer"] is None)
            if abandoned or (stopped and same_output):
                shutil.rmtree(partial, ignore_errors=True)


def is_running(pid: int) -> bool:
    """Tell whether this computer has a process with that number."""
    try:
        if sys.platform == "win32":
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
            running = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
            _winapi.CloseHandle(handle)
            return running
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True


@cache
def _computer() -> str:
    """Identify where process numbers are valid. Containers can share a host's name, but not its numbers."""
    numbering = ""
    with suppress(OSError):
        numbering = str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(f"{platform.node()} {numbering}".encode()).hexdigest()[:8]


def _is_old(folder: Path) -> bool:
    try:
        return time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
    except OSError:
        return False
