"""Comparing the present result with a study's reference group."""

from typing import Any

from ...plotting.scales import Z_COLUMNS
from .. import dialogs
from ..panel import Panel, Section
from ..status import Status, set_items, value_of


class ReferenceSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Reference")
        self.status = Status(panel, self.ui.referenceStatus)
        set_items(self.ui.measuresBox, list(Z_COLUMNS))
        self.on_click(self.ui.studyButton, self._choose_study)
        self.on_click(self.ui.scoresButton, lambda: self.status.attempt(self._show))
        panel.on(self.ui.studyEdit, "textChanged(QString)", self.status.clear)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that add the z-scores to a report."""
        study = value_of(self.ui.studyEdit)
        return {"reference": study, "phase": value_of(self.ui.phaseBox)} if study else {}

    def refresh(self) -> None:
        self.ui.scoresButton.enabled = bool(value_of(self.ui.studyEdit))

    def forget_result(self) -> None:
        """Keep the study for the next patient, but not the phase."""
        self.status.clear()
        self.ui.phaseBox.currentIndex = 0

    def _choose_study(self) -> None:
        if folder := dialogs.choose_folder("The study's folder"):
            self.ui.studyEdit.text = str(folder)

    def _show(self) -> None:
        if view := self.logic.result:
            scores = view.show_z_scores(**self.options, columns=Z_COLUMNS[self.ui.measuresBox.currentText])
            self.status.say(f"The reference group is {scores.title}. The report also gets the z-scores.", scores.notes)
