"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage's name and the fraction done, 0 to 1. It may raise to cancel the work."""


def silent(stage: str, fraction: float) -> None:
    """Report to nobody."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Let a step that counts from 0 to 1 fill `start` to `end` of the whole."""
    return lambda stage, fraction: progress(stage, start + (end - start) * fraction)
