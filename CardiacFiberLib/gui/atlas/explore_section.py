"""An atlas's modes, and the errors on hearts left out."""

from contextlib import suppress
from typing import Any

from ...atlas.api import EVALUATION_FILE
from ...errors import InputError
from ...estimators.lowrank.evaluation import LABELS
from ...scene.atlas.errors import EvaluationView
from ...scene.atlas.modes import COMPONENTS
from ...scene.atlas.view import AtlasView
from ..widgets import dialogs
from ..widgets.panel import Panel, Section
from ..widgets.status import Status, show_text, show_warnings
from .logic import AtlasLogic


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
