"""Keeping the stages of a fit, so that a refit repeats only those that a change touches."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError
from .staging import digest

Value = TypeVar("Value")


class StageCache:
    """The latest value of each stage, with the key that it was computed for. Its memory does not grow with refits.

    A key lists what the stage depends on: settings, `digests`, and the values of earlier stages, by identity.
    """

    def __init__(self) -> None:
        self._stages: dict[str, tuple[list[Hashable], Any]] = {}

    def get(self, stage: str, key: Iterable[Hashable], compute: Callable[[], Value]) -> Value:
        """Return the stage's value if its key is unchanged, and otherwise compute it anew."""
        wanted = list(key)
        if stage not in self._stages or self._stages[stage][0] != wanted:
            self._stages.pop(stage, None)
            self._stages[stage] = wanted, compute()
        return self._stages[stage][1]


class NoCache(StageCache):
    """Computes every stage, and never reads a file to make its key."""

    def get(self, stage: str, key: Iterable[Hashable], compute: Callable[[], Value]) -> Value:
        return compute()


def digests(files: Callable[[], Iterable[Path]]) -> Iterator[Hashable]:
    """Digest files for a key, but only once that key is read. Unreadable ones match nothing, so the stage says why."""
    try:
        yield from map(digest, files())
    except (InputError, OSError, ValueError):
        yield object()
