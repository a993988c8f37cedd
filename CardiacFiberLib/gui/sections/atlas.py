"""The sections of the atlas module: its hearts, building and exploring an atlas, and fitting it."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ...atlas.api import EVALUATION_FILE
from ...atlas.hearts import cell_text, parse_cell
from ...atlas.studies import StudyHearts, is_study, study_choices
from ...atlas.tensors import AXES
from ...errors import InputError
from ...estimators.lowrank.building import METHODS
from ...estimators.lowrank.evaluation import LABELS
from ...messages import code_of
from ...scan.scan import counted
from ...scene.atlas.comparisons import EvaluationView, has_measured_field
from ...scene.atlas.hearts import HeartList
from ...scene.atlas.modes import ATLAS_MARK, COMPONENTS, AtlasView
from ...scene.results.result_view import RESULT_MARK
from .. import dialogs
from ..atlas_logic import AtlasLogic
from ..panel import Panel, Section
from ..status import Status, show_text, show_warnings
from .fit import FitButton, FitSection

_IMAGES = "*.nii *.nii.gz *.nrrd *.nhdr"
_MOST_ROWS = 8

_KINDS = "Atlases (*.npz)"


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
            ui.folderButton.toolTip = "The folder of an earlier fit."
        ui.nodeSelector.addAttribute("vtkMRMLTextNode", RESULT_MARK)
        panel.pick(ui.nodeSelector, lambda: None, self._add)
        self.on_click(ui.filesButton, self._choose_files)
        self.on_click(ui.folderButton, self._choose_folder)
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
            self.status.say("These hearts are synthetic.")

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

    def _choose_folder(self) -> None:
        folder = dialogs.choose_folder("A result folder" if self._single else "A study, or a result folder")
        if folder is None or self._single or not is_study(folder):
            self._add(folder)
        else:
            self.panel.clear_messages()
            self.status.attempt(lambda: self._offer_study(folder))

    def _offer_study(self, study: Path) -> None:
        """Add a study's hearts, or ask for which group, phase and visit."""
        choices = study_choices(study)
        if len(choices) == 1:
            self._add_study(study, choices[0])
            return
        offers = [
            (
                f"{one.title}: {counted(len(one.folders), 'heart')}",
                partial(self.status.attempt, partial(self._add_study, study, one)),
            )
            for one in choices
        ]
        self.status.say("Which of the study's hearts should be added?", offers=offers)

    def _add_study(self, study: Path, chosen: StudyHearts) -> None:
        notes = self.hearts.add(study, group=chosen.group or None, phase=chosen.phase, visit=chosen.visit)
        left_out = [note for note in notes if code_of(note) != "atlas_groups_pooled"]
        self.status.say(f"Added {counted(len(chosen.folders), 'heart')}: {chosen.title}.", left_out)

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


class ExploreSection(Section):
    logic: AtlasLogic

    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "AtlasExplore")
        ui, self.status = self.ui, Status(panel, self.ui.exploreStatus)
        panel.on(ui.componentBox, "currentIndexChanged(int)", lambda index: self._show(component=COMPONENTS[index]))
        panel.on(ui.modeBox, "valueChanged(int)", lambda number: self._show(mode=number))
        panel.on(ui.variationBox, "valueChanged(int)", lambda number: self._show(variation=number))
        panel.on(ui.deviationSlider, "valueChanged(double)", lambda deviations: self._show(deviations=deviations))
        self.on_click(ui.modesButton, lambda: self._show())
        self.on_click(ui.evaluateButton, lambda: self.status.run(self.logic.start_evaluation))
        self.on_click(ui.errorsButton, self._show_errors)
        self.on_click(ui.saveButton, self._save)

    def refresh(self) -> None:
        ui, logic = self.ui, self.logic
        reason = logic.missing_hearts(3)
        ui.evaluateButton.enabled = not (reason or self.status.is_running)
        ui.evaluateButton.text = reason.replace("Add at least", "Evaluating needs") or "Evaluate"
        ui.errorsButton.visible = ui.saveButton.visible = logic.evaluation is not None
        # A damaged node is named as soon as the user asks for it.
        with suppress(InputError):
            self._describe_errors(logic.evaluation)
        with suppress(InputError):
            self._describe_mode(logic.atlas)

    def _describe_mode(self, view: AtlasView | None) -> None:
        ui = self.ui
        ui.modes.enabled = view is not None
        if view is None:
            show_text(ui.turnLabel, "")
            return
        choice = view.choice
        ui.modeBox.maximum, ui.variationBox.maximum = view.atlas.model.variations.shape[1:3]
        ui.componentBox.currentIndex = COMPONENTS.index(choice.component)
        ui.modeBox.value, ui.variationBox.value = choice.mode, choice.variation
        ui.deviationSlider.value = float(choice.deviations)
        turned = f"The fibers turn by {view.modes.turn(choice):.1f}° on average from the atlas's mean."
        show_text(ui.turnLabel, turned if choice.deviations else "This is the atlas's mean.")

    def _describe_errors(self, view: EvaluationView | None) -> None:
        self.ui.errorsLabel.visible = view is not None
        show_warnings(self.ui.notesLabel, view.evaluation.notes if view else ())
        if view is not None:
            hearts = "synthetic hearts" if view.evaluation.synthetic else "hearts"
            rows = [f"<td>Median error, {view.evaluation.hearts} {hearts}</td>"]
            rows[0] += "<td>&nbsp;&nbsp;Fiber</td><td>&nbsp;&nbsp;Helix</td>"
            for name, row in view.evaluation.summary().items():
                cells = (f'<td align="right"><b>{row[measure]:.1f}°</b></td>' for measure in ("median", "helix_median"))
                rows.append(f"<td>{LABELS[name]}</td>{''.join(cells)}")
            self.ui.errorsLabel.text = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"

    def _show(self, **changes: Any) -> None:
        if view := self.logic.atlas:
            self.status.attempt(lambda: view.show_mode(**changes))

    def _show_errors(self) -> None:
        if view := self.logic.evaluation:
            self.status.attempt(view.show)

    def _save(self) -> None:
        view = self.logic.evaluation
        folder = dialogs.save_folder("evaluation", "atlas-evaluation", lambda one: (one / EVALUATION_FILE).is_file())
        if view and folder and self.status.attempt(lambda: view.save(folder, overwrite=True)):
            self.status.say(f"Saved in {folder}")


class FieldFitSection(FitButton):
    def __init__(self, panel: Panel, placeholder: Any, logic: AtlasLogic) -> None:
        super().__init__(panel, placeholder, logic.start_field_fit, logic.missing_field)
        self.ui.fitButton.toolTip = "Denoise or complete the measured field with the atlas."


class ScanFitSection(FitSection):
    def refresh(self) -> None:
        super().refresh()
        if self.ui.fitButton.enabled and not self.logic.scan.summary:
            self.ui.fitButton.text = "Lay the atlas's mean on the anatomy"


class ComparisonSection:
    """Shows a fit beside its measured field. Its widgets are in the module's own form."""

    def __init__(self, panel: Panel, logic: AtlasLogic) -> None:
        self.logic, self.ui, self.status = logic, panel.ui, Status(panel, panel.ui.comparisonStatus)
        panel.on(self.ui.comparisonButton, "clicked()", lambda: self.status.attempt(logic.show_comparison))
        panel.refreshers.append(self.refresh)

    def refresh(self) -> None:
        view, text = self.logic.result, ""
        with suppress(InputError):  # the results' own section names a damaged one
            if view is not None and has_measured_field(view):
                text = (
                    "Median angle to the measured fibers: {median_difference_after:.1f}° fitted, "
                    "{median_difference_before:.1f}° for the atlas's mean."
                ).format(**view.result.field.parameters)
        show_text(self.ui.differenceLabel, text)
        self.ui.comparisonButton.visible = bool(text)
