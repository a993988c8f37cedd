"""The method and its settings, the button that starts a fit, and folding the finished steps above it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ...estimators.table import ESTIMATORS
from .. import dialogs
from ..jobs import Job
from ..panel import Panel, Section
from ..status import Status, bind, show_text, show_warnings

_DEFAULT = next(iter(ESTIMATORS))

_WAITING = {"scan": "Reading the scan…", "outlines": "Finding the wall…", "anatomy": "Reading the anatomy…"}

_MAX_LETTERS = 52  # a longer title would widen the panel


class MethodSection:
    """Offers the methods of `ESTIMATORS`, each with the settings that it uses. Its widgets are in the module's form."""

    def __init__(self, panel: Panel) -> None:
        self.logic, self.ui = panel.logic, panel.ui
        ui, self.status = self.ui, Status(panel, self.ui.methodStatus)
        for name, estimator in ESTIMATORS.items():
            ui.methodBox.addItem(estimator.label, name)
        panel.on(ui.methodBox, "activated(int)", lambda index: self._choose(ui.methodBox.itemData(index)))
        panel.on(ui.atlasButton, "clicked()", self._choose_atlas)
        self._widgets = {
            "phi_max": ui.phiMaxBox,
            "patches": ui.patchesBox,
            "threshold": ui.thresholdEdit,
            "endo_angle": ui.endoAngleBox,
            "epi_angle": ui.epiAngleBox,
        }
        fixed = (ui.fixedCheck, ui.helixLevelBox, ui.transverseLevelBox)
        bind(self.status, check_slices=ui.checkSlicesCheck, fixed_patches=fixed, atlas=ui.atlasEdit, **self._widgets)
        panel.refreshers.append(self.refresh)

    def summary(self) -> str:
        setting = self.logic.setting
        if self.logic.uses_atlas():
            return "Atlas"
        estimator = ESTIMATORS[setting("method")]
        if "phi_max" in estimator.settings:
            return f"{estimator.label}, φmax {setting('phi_max'):g}°, Π {setting('patches')}"
        return estimator.label

    def needs_user(self) -> bool:
        return self.status.has_error

    def refresh(self) -> None:
        ui, method, has_atlas = self.ui, self.logic.setting("method"), self.logic.uses_atlas()
        used = () if has_atlas else ESTIMATORS[method].settings
        ui.methodBox.currentIndex = ui.methodBox.findData(method)
        summary = ESTIMATORS[method].summary
        show_text(ui.summaryLabel, "" if has_atlas else f"{summary[0].upper()}{summary[1:]}.")
        for name, widget in self._widgets.items():
            widget.enabled = name in used
        ui.fixedCheck.enabled = "fixed_patches" in used
        ui.patchesBox.enabled = "patches" in used and not ui.fixedCheck.checked
        ui.checkSlicesCheck.enabled = ui.checkSlicesCheck.checked or (method == _DEFAULT and not has_atlas)
        ui.atlasEdit.enabled = ui.atlasButton.enabled = method == _DEFAULT

    def _choose(self, method: str) -> None:
        if method != self.logic.setting("method"):
            self.logic.configure(method=method, check_slices=None, atlas=None)  # these two go with the default only

    def _choose_atlas(self) -> None:
        if path := dialogs.open_file("An atlas", "Atlases (*.npz)"):
            self.logic.configure(atlas=path, check_slices=None)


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
        self._is_kept_open = [False] * len(steps)  # by the user, while a change there is being worked in
        self._case: Any = None
        panel.refreshers.append(self.refresh)

    def refresh(self) -> None:
        case = self._logic.parameters.get("case_id"), bool(self._logic.case.results())
        for number, (button, step) in enumerate(self._steps):
            summary, needs_user = step.summary(), step.needs_user()
            text = f"{self._titles[number]}: {summary}" if summary else self._titles[number]
            if len(text) > _MAX_LETTERS:
                text = re.sub(r" \S{0,6}$", "", text[: _MAX_LETTERS - 1]) + "…"  # not within a short word
            button.text = text.replace("&", "&&")
            if case != self._case:
                self._is_kept_open[number] = False
            elif self._needs[number] is False:
                self._is_kept_open[number] = not button.collapsed
            if needs_user != self._needs[number] or case != self._case:
                button.collapsed = not (needs_user or self._is_kept_open[number])
            self._needs[number] = needs_user
        self._case = case
