"""How work that needs the worker process is written: as a generator that yields requests and receives outcomes.

    def steps(folder: Path) -> Steps:
        found = yield task("find_landmarks", file=..., options=...)
        return found["base"]

The generator runs in Slicer's main thread, and Slicer stays usable while it waits at a `yield`. A request that fails
raises its error there. `folder` is an empty scratch folder, which is removed when the generator ends.
"""

from collections.abc import Generator
from typing import Any

Request = dict[str, Any]
Steps = Generator[Request, dict[str, Any], Any]


def task(name: str, **arguments: Any) -> Request:
    """Ask for a method of `PanelTasks`."""
    return {"task": name, "arguments": arguments}


def command(*words: object) -> Request:
    """Ask for a command line, from its verb on. The outcome is the last line of its `--json`."""
    return {"command": [str(word) for word in words]}
