"""The case's name."""

from functools import partial
from typing import Any

from ...scene.views import layout
from ..widgets.binding import set_value, value_of
from ..widgets.panel import Panel, Section
from ..widgets.status import Status


class CaseSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Case")
        self.status = Status(panel, self.ui.caseStatus)
        panel.on(self.ui.nameEdit, "editingFinished()", self._rename)
        self.on_click(self.ui.newButton, self._begin)

    def refresh(self) -> None:
        set_value(self.ui.nameEdit, self.logic.case.name)
        self.ui.newButton.enabled = bool(self.logic.scan.copy or self.logic.anatomy.node)

    def _rename(self) -> None:
        old, new = self.logic.case.name, value_of(self.ui.nameEdit)
        self.ui.nameEdit.modified = False
        if (
            new
            and new != old
            and self.status.attempt(lambda: self.logic.configure(case=new))
            and self.logic.case.results()
        ):
            # Someone who types the next case's name first must not be left with it on the last case's results.
            undo = (f"No, keep “{old}”, and start “{new}” as a new case", partial(self._begin, old, new))
            self.status.say(f"The results of “{old}” are now named “{new}”.", offers=[undo])

    def _begin(self, old: str | None = None, new: str | None = None) -> None:
        self.panel.clear_messages()
        self.logic.configure(case=old)
        self.logic.new_case(new)
        if layout.is_ours(layout.current()):
            self.logic.inputs_view.show()
