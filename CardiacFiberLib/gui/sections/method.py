"""The estimator and its settings."""

from ...workflows.fit.settings import METHODS
from .. import dialogs
from ..binding import bind
from ..panel import Panel
from ..status import Status


class MethodSection:
    """Its widgets are in the module's own form, with the methods in the order of `METHODS`."""

    def __init__(self, panel: Panel) -> None:
        self.logic, self.ui = panel.logic, panel.ui
        ui, self.status = self.ui, Status(panel, self.ui.methodStatus)
        panel.on(ui.methodBox, "currentIndexChanged(int)", self._choose)
        panel.on(ui.atlasButton, "clicked()", self._choose_atlas)
        bind(
            self.status,
            phi_max=ui.phiMaxBox,
            patches=ui.patchesBox,
            check_slices=ui.checkSlicesCheck,
            fixed_patches=(ui.fixedCheck, ui.helixLevelBox, ui.transverseLevelBox),
            threshold=ui.thresholdEdit,
            endo_angle=ui.endoAngleBox,
            epi_angle=ui.epiAngleBox,
            atlas=ui.atlasEdit,
        )
        panel.refreshers.append(self.refresh)

    def refresh(self) -> None:
        ui, method = self.ui, self.logic.setting("method")
        ui.methodBox.currentIndex = METHODS.index(method)
        patches = method in ("mlfe", "published") and not self.logic.uses_atlas()
        ui.phiMaxBox.enabled = ui.fixedCheck.enabled = patches
        ui.patchesBox.enabled = patches and not ui.fixedCheck.checked
        ui.checkSlicesCheck.enabled = ui.checkSlicesCheck.checked or (patches and method == "mlfe")
        ui.thresholdEdit.enabled = method == "published"
        ui.endoAngleBox.enabled = ui.epiAngleBox.enabled = method == "rule"
        ui.atlasEdit.enabled = ui.atlasButton.enabled = method == "mlfe"

    def _choose(self, index: int) -> None:
        # These two go with the default method only.
        self.logic.configure(method=METHODS[index], check_slices=None, atlas=None)

    def _choose_atlas(self) -> None:
        if path := dialogs.open_file("An atlas", "Atlases (*.npz)"):
            self.logic.configure(atlas=path, check_slices=None)
