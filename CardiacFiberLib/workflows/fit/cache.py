"""Keeping the stages of a fit, so that a refit repeats only those that a change touches."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ...settings import FitSettings

Value = TypeVar("Value")


class StageCache:
    """The latest value of each stage, with the key that it was computed for. Its memory does not grow with refits.

    A key lists what the stage depends on: settings, files, and the values of earlier stages, which count by identity.
    """

    def __init__(self) -> None:
        self._stages: dict[str, tuple[list[Hashable], Any]] = {}

    def get(self, stage: str, key: Iterable[Hashable], compute: Callable[[], Value]) -> Value:
        """Return the stage's value if its key is unchanged, and otherwise compute it anew."""
        wanted = [file_key(part) if isinstance(part, Path) else part for part in key]
        if stage not in self._stages or self._stages[stage][0] != wanted:
            self._stages.pop(stage, None)
            self._stages[stage] = wanted, compute()
        return self._stages[stage][1]


class NoCache(StageCache):
    """Computes every stage, and never reads a file to make its key."""

    def get(self, stage: str, key: Iterable[Hashable], compute: Callable[[], Value]) -> Value:
        return compute()


def file_key(path: Path) -> bytes:
    """Digest the contents of a folder, or of a file and those beside it that share its name, such as a .bvec."""
    digest, stem = hashlib.sha256(), path.name.split(".")[0]
    beside = (other for other in path.parent.iterdir() if other.name.split(".")[0] == stem)
    for file in sorted(path.rglob("*") if path.is_dir() else beside):
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.digest()


def settings_key(settings: FitSettings, without: Iterable[str]) -> list[Hashable]:
    """List the values of all settings but those that a stage does not depend on."""
    return [value for name, value in vars(settings).items() if name not in without]
