"""Folding the steps that are finished to a line each, so that Fit and its results stay in sight."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

from ..widgets.panel import Panel

_MOST_LETTERS = 52  # a longer title would widen the panel


class Step(Protocol):
    def summary(self) -> str:
        """Say in a few words what was chosen."""

    def needs_user(self) -> bool:
        """Whether the step should be unfolded."""


class FoldingSteps:
    """Folds or unfolds a step only when its need changes, so that what the user has unfolded stays so.

    buttons: the ctkCollapsibleButton around each of the steps.
    """

    def __init__(self, panel: Panel, buttons: Sequence[Any], steps: Sequence[Step]) -> None:
        self._logic, self._steps = panel.logic, list(zip(buttons, steps, strict=True))
        self._titles = [button.text for button in buttons]
        self._needs: list[bool | None] = [None] * len(steps)
        self._case: Any = None
        panel.refreshers.append(self.refresh)

    def refresh(self) -> None:
        case = self._logic.parameters.get("case_id"), bool(self._logic.case.results())
        for number, (button, step) in enumerate(self._steps):
            summary, needs_user = step.summary(), step.needs_user()
            text = f"{self._titles[number]}: {summary}" if summary else self._titles[number]
            if len(text) > _MOST_LETTERS:
                text = re.sub(r" \S{0,6}$", "", text[: _MOST_LETTERS - 1]) + "…"  # not within a short word
            button.text = text.replace("&", "&&")
            if needs_user != self._needs[number] or case != self._case:
                button.collapsed = not needs_user
            self._needs[number] = needs_user
        self._case = case
