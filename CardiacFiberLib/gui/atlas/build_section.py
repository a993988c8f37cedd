"""Building, opening and saving atlases."""

from typing import Any

from ...errors import InputError
from ...estimators.lowrank.building import METHODS
from ...scene.atlas.view import ATLAS_MARK
from ..widgets import dialogs
from ..widgets.panel import Panel, Section
from ..widgets.status import Status, show_text, show_warnings
from .logic import AtlasLogic

_KINDS = "Atlases (*.npz)"


class BuildSection(Section):
    logic: AtlasLogic

    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "AtlasBuild")
        ui, logic, self.status = self.ui, self.logic, Status(panel, self.ui.buildStatus)
        ui.atlasSelector.addAttribute("vtkMRMLTextNode", ATLAS_MARK)
        panel.pick(ui.atlasSelector, lambda: logic.atlas and logic.atlas.node, self._choose)
        panel.on(ui.methodBox, "currentIndexChanged(int)", lambda index: logic.set_recipe(method=METHODS[index]))
        panel.on(ui.modesBox, "valueChanged(int)", lambda count: logic.set_recipe(modes=count))
        panel.on(ui.svdModesBox, "valueChanged(int)", lambda count: logic.set_recipe(svd_modes=count))
        panel.on(ui.descriptionEdit, "textEdited(QString)", lambda text: logic.set_recipe(description=text))
        self.on_click(ui.buildButton, lambda: self.status.run(logic.start_build))
        self.on_click(ui.openButton, self._open)
        self.on_click(ui.saveButton, self._save)

    def refresh(self) -> None:
        ui, recipe, view = self.ui, self.logic.recipe, self.logic.atlas
        ui.methodBox.currentIndex = METHODS.index(recipe.method)
        ui.modesBox.value, ui.svdModesBox.value = recipe.modes, recipe.svd_modes
        if ui.descriptionEdit.text != (description := self.logic.parameters.get("description", "")):
            ui.descriptionEdit.text = description
        reason = "Building…" if self.status.is_running else self.logic.missing_hearts(2)
        ui.buildButton.enabled, ui.buildButton.text = not reason, reason or "Build"
        try:
            atlas = view and view.atlas
        except InputError as error:
            atlas = None
            self.status.say(str(error))
        ui.saveButton.enabled = atlas is not None
        show_text(ui.summaryLabel, f"{atlas.summary()}\n{atlas.description}".strip() if atlas else "")
        show_warnings(ui.notesLabel, atlas.notes if atlas else ())

    def _choose(self, node: Any) -> None:
        self.status.attempt(lambda: self.logic.choose_atlas(node))

    def _open(self) -> None:
        if path := dialogs.open_file("An atlas", _KINDS):
            self.status.attempt(lambda: self.logic.open_atlas(path))

    def _save(self) -> None:
        view = self.logic.atlas
        if view is None:
            return
        path = dialogs.save_file(
            "Save the atlas", "synthetic-atlas.npz" if view.atlas.synthetic else "atlas.npz", _KINDS
        )
        if path and self.status.attempt(lambda: view.save(path, overwrite=True)):
            self.status.say(f"Saved as {path}")
