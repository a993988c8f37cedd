"""Choosing hearts, and giving each its own anatomy and landmarks."""

from pathlib import Path
from typing import Any

from ...atlas.hearts import cell_text, parse_cell
from ...atlas.tensors import AXES
from ...scene.atlas.hearts import HeartList
from ...scene.results.result_view import RESULT_MARK
from ..widgets import dialogs
from ..widgets.panel import Panel, Section
from ..widgets.status import Status
from .logic import AtlasLogic

_IMAGES = "*.nii *.nii.gz *.nrrd *.nhdr"
_MOST_ROWS = 8


class HeartsSection(Section):
    """Lists the hearts to build from or, with `single`, the one field to fit."""

    logic: AtlasLogic

    def __init__(self, panel: Panel, placeholder: Any, hearts: HeartList, *, single: bool = False) -> None:
        super().__init__(panel, placeholder, "AtlasHearts")
        ui, self.status = self.ui, Status(panel, self.ui.heartsStatus)
        self.hearts, self._single = hearts, single
        self._edits = {
            "anatomy": ui.anatomyEdit,
            "myocardium": ui.myocardiumEdit,
            "base": ui.baseEdit,
            "apex": ui.apexEdit,
            "rv_insertion": ui.insertionEdit,
            "levels": ui.levelsEdit,
            "mesh_size": ui.meshSizeEdit,
        }
        self._shown: Any = None
        if single:
            ui.filesButton.text, ui.folderButton.text, ui.exampleButton.visible = "File…", "Result folder…", False
            ui.filesButton.toolTip = "A mesh with a fiber array, or a tensor volume."
        ui.nodeSelector.addAttribute("vtkMRMLTextNode", RESULT_MARK)
        panel.pick(ui.nodeSelector, lambda: None, self._add)
        self.on_click(ui.filesButton, self._choose_files)
        self.on_click(ui.folderButton, lambda: self._add(dialogs.choose_folder("A result folder")))
        self.on_click(ui.exampleButton, self.load_example)
        self.on_click(ui.removeButton, lambda: self.status.attempt(lambda: hearts.remove(self._row)))
        self.on_click(ui.coordinatesButton, self._show_coordinates)
        self.on_click(ui.anatomyButton, lambda: self._choose_anatomy(self._row))
        panel.on(ui.heartList, "currentRowChanged(int)", self.status.clear)
        panel.on(ui.axesBox, "currentIndexChanged(int)", lambda n: self._change(tensor_axes=(None, *AXES)[n]))
        for name in self._edits:
            self._connect_edit(name)

    @property
    def _row(self) -> int:
        return self.ui.heartList.currentRow

    def load_example(self) -> None:
        self.panel.clear_messages()
        self.status.run(self.logic.start_example, lambda _: self._show_example())

    def _show_example(self) -> None:
        if self.status.attempt(self.logic.inputs_view.show):
            self.status.say("These hearts are synthetic. The views show the one to fit.")

    def refresh(self) -> None:
        ui, hearts, listed = self.ui, self.hearts.all(), self.ui.heartList
        names = [heart.name if self._single else f"{number}.  {heart.name}" for number, heart in enumerate(hearts, 1)]
        if [listed.item(row).text() for row in range(listed.count)] != names:
            row = self._row
            listed.clear()
            listed.addItems(names)
            listed.setCurrentRow(min(max(row, 0), len(names) - 1))
            listed.setFixedHeight(min(len(names), _MOST_ROWS) * max(listed.sizeHintForRow(0), 0) + 6)
        ui.chosen.visible = bool(hearts)
        ui.exampleButton.enabled = ui.coordinatesButton.enabled = not self.status.is_running
        heart = hearts[self._row] if hearts else None
        # What is half typed stays until the heart or its settings change.
        if heart is not None and heart != self._shown:
            for name, edit in self._edits.items():
                edit.text = cell_text(getattr(heart.file, name))
            ui.axesBox.currentIndex = (None, *AXES).index(heart.file.tensor_axes)
        self._shown = heart

    def _connect_edit(self, name: str) -> None:
        names = ("base", "apex") if name in ("base", "apex") else (name,)

        def store() -> None:
            texts = {name: self._edits[name].text.strip() for name in names}
            if self._shown is None or all(text == cell_text(getattr(self._shown.file, n)) for n, text in texts.items()):
                return
            if any(texts.values()) and not all(texts.values()):
                self.status.say("", ["The long axis counts once both the base and the apex are given."])
            elif not self.status.attempt(
                lambda: self.hearts.change(self._row, **{n: parse_cell(n, text) for n, text in texts.items()})
            ):
                self._shown = None

        self.panel.on(self._edits[name], "editingFinished()", store)

    def _change(self, **landmarks: Any) -> None:
        self.status.attempt(lambda: self.hearts.change(self._row, **landmarks))

    def _choose_files(self) -> None:
        kinds = f"Fiber fields ({dialogs.MESHES} {_IMAGES}{'' if self._single else ' *.csv'})"
        ask = dialogs.open_file if self._single else dialogs.open_files
        self._add(ask("Meshes with fibers, or tensor volumes", kinds))

    def _add(self, sources: Any) -> None:
        if sources is None:
            return
        first = 0 if self._single else len(self.hearts)
        self.panel.clear_messages()
        if self.status.attempt(lambda: self.hearts.add(sources, alone=self._single)):
            for row, heart in list(enumerate(self.hearts.all()))[first:]:
                if heart.lacks_anatomy and self._choose_anatomy(row) is None:
                    break

    def _choose_anatomy(self, row: int) -> Path | None:
        kinds = f"Segmentations and meshes ({_IMAGES} *.mha *.mhd {dialogs.MESHES})"
        path = dialogs.open_file(f"The segmentation of {self.hearts.all()[row].name}", kinds)
        if path is not None:
            self.status.attempt(lambda: self.hearts.change(row, anatomy=path))
        return path

    def _show_coordinates(self) -> None:
        hint = "To correct a landmark, drag it in a view and press “Show coordinates” again."
        self.status.run(
            lambda: self.logic.start_coordinates(self._row, self.hearts), lambda job: self.status.say(hint, job.value)
        )
