"""The button that starts a fit, and says why it cannot."""

from collections.abc import Callable
from typing import Any

from ..jobs.worker import Job
from ..widgets.panel import Panel, Section
from ..widgets.status import Status, show_warnings

_WAITING = {"scan": "Reading the scan…", "outlines": "Finding the wall…", "anatomy": "Reading the anatomy…"}


class FitButton(Section):
    """A button that starts a fit, or says why it cannot.

    start: starts the job. missing: says what must be done first, or nothing.
    """

    def __init__(self, panel: Panel, placeholder: Any, start: Callable[[], Job], missing: Callable[[], str]) -> None:
        super().__init__(panel, placeholder, "Fit")
        self.status, self._missing = Status(panel, self.ui.fitStatus), missing
        self.ui.notesLabel.visible = False
        self.on_click(self.ui.fitButton, lambda: self.status.run(start))

    def refresh(self) -> None:
        waiting = [text for kind, text in _WAITING.items() if self.logic.worker.is_running(kind)]
        if self.status.is_running or self.logic.worker.is_running("fit"):
            reason = "Fitting…"
        else:
            reason = waiting[0] if waiting else self._missing()
        self.ui.fitButton.enabled = not reason
        self.ui.fitButton.text = reason or "Fit"


class FitSection(FitButton):
    """Fits the scan. Until there is a result, which repeats them, it shows the notes on the inputs."""

    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, panel.logic.start_fit, panel.logic.missing)

    def refresh(self) -> None:
        super().refresh()
        logic = self.logic
        notes: list[str] = []
        if logic.result is None or not logic.case.owns(logic.result.node):
            notes += logic.parameters.get("scan_notes", []) if logic.scan.summary else []
            notes += logic.parameters.get("anatomy_notes", []) if logic.anatomy.node else []
        show_warnings(self.ui.notesLabel, notes)
        if self.ui.fitButton.enabled and logic.is_outdated():
            self.ui.fitButton.text = "Fit again, with the changes"
