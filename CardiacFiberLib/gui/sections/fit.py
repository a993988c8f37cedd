"""The button that starts a fit, and says why it cannot."""

from collections.abc import Callable
from typing import Any

from ..panel import Panel, Section
from ..status import Status
from ..worker import Job


class FitSection(Section):
    """start, missing: by default the logic's `start_fit` and `missing`."""

    def __init__(
        self,
        panel: Panel,
        placeholder: Any,
        start: Callable[[], Job] | None = None,
        missing: Callable[[], str] | None = None,
    ) -> None:
        super().__init__(panel, placeholder, "Fit")
        self.status, self._missing = Status(panel, self.ui.fitStatus), missing or self.logic.missing
        self.on_click(self.ui.fitButton, lambda: self.status.run(start or self.logic.start_fit))

    def refresh(self) -> None:
        fitting = self.status.job is not None and self.status.job.running
        reason = "Fitting…" if fitting else "Wait for the running job" if self.logic.worker.busy else self._missing()
        self.ui.fitButton.enabled = not reason
        self.ui.fitButton.text = reason or "Fit"
