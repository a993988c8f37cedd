"""The two buttons that fit an atlas, and the view of a fit beside its measured field."""

from contextlib import suppress
from typing import Any

from ...errors import InputError
from ...scene.atlas.walls import has_measured_field
from ..sections.fit import FitButton, FitSection
from ..widgets.panel import Panel
from ..widgets.status import Status, show_text
from .logic import AtlasLogic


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
