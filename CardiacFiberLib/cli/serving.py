"""The process that does the Slicer panel's work. It stays alive between jobs, so that a refit reuses earlier stages.

A request is a JSON file that appears at the path of the mailbox. It has the job's scratch `folder`, and either a
`command` line or the name of a `task` with its `arguments`. The answers are the lines of `--json`.
"""

import gc
import importlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from ..cores import share_one_heap
from .cancelling import cancellable, stop_request
from .console import Console, JsonConsole
from .program import build_parser, run_command

_POLL_SECONDS = 0.01


def serve(mailbox: Path, parent: int) -> None:
    """Answer requests until the process `parent` has ended."""
    console, is_orphan = JsonConsole(wording=str), stop_request(None, parent)
    console.start(os.getpid())
    share_one_heap()
    # Imported only now, so that the panel knows which process to end if the user cancels during the import.
    from ..scene.tasks import PanelTasks

    tasks, folder = PanelTasks(), None
    while not is_orphan():
        if not mailbox.exists():
            time.sleep(_POLL_SECONDS)
            continue
        request = json.loads(mailbox.read_text(encoding="ascii"))
        mailbox.unlink()
        # Temporary files can hold a patient's images, and the panel removes this folder however the job ends.
        tempfile.tempdir = os.environ["TMPDIR"] = folder = request["folder"]
        importlib.invalidate_caches()  # the panel may have installed a package since the last job
        run_command(partial(_answer, request, tasks, parent, console), console)
        gc.collect()  # figures and completed walls hold large arrays in cycles, which Python seldom looks for
    if folder is not None:
        shutil.rmtree(folder, ignore_errors=True)


def _answer(request: Mapping[str, Any], tasks: object, parent: int, console: Console) -> Mapping[str, Any]:
    folder = Path(request["folder"])
    # A forced end is not announced, lest the panel send its next request to a process that is about to exit.
    with cancellable(folder / "cancel", parent, lambda: None), redirect_stdout(sys.stderr):
        if "task" in request:
            return getattr(tasks, request["task"])(folder, console.progress, **request["arguments"]) or {}
        arguments = build_parser().parse_args(request["command"])
        return arguments.run(arguments, console) or {}
