"""Keeping the stages of a fit, so that a refit repeats only those that a change touches."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from .settings import FitSettings

Value = TypeVar("Value")


class StageCache:
    """The latest value of each stage, with the key that it was computed for. Its memory does not grow with refits."""

    def __init__(self) -> None:
        self._stages: dict[str, tuple[Hashable, Any]] = {}

    def get(self, stage: str, key: Callable[[], Hashable], compute: Callable[[], Value]) -> Value:
        """Return the stage's value if its key is unchanged, and otherwise compute it anew."""
        wanted = key()
        if stage not in self._stages or self._stages[stage][0] != wanted:
            self._stages.pop(stage, None)
            self._stages[stage] = wanted, compute()
        return self._stages[stage][1]


class NoCache(StageCache):
    """Computes every stage, and never reads a file to make its key."""

    def get(self, stage: str, key: Callable[[], Hashable], compute: Callable[[], Value]) -> Value:
        return compute()


def file_key(paths: Iterable[Path]) -> bytes:
    """Digest the contents of files and folders, and of the files beside them that share their name, such as a .bvec."""
    digest = hashlib.sha256()
    for path in paths:
        stem = path.name.split(".")[0]
        beside = (other for other in path.parent.iterdir() if other.name.split(".")[0] == stem)
        for file in sorted(path.rglob("*") if path.is_dir() else beside):
            if file.is_file():
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.digest()


def settings_key(settings: FitSettings, without: Iterable[str]) -> Hashable:
    """List the settings that a stage depends on, with each file as its contents."""
    values = (value for name, value in vars(settings).items() if name not in without)
    return tuple(file_key([value]) if isinstance(value, Path) else value for value in values)
