"""The estimator and its settings."""

from ...estimators.table import ESTIMATORS
from ..widgets import dialogs
from ..widgets.binding import bind
from ..widgets.panel import Panel
from ..widgets.status import Status, show_text

_DEFAULT = next(iter(ESTIMATORS))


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
