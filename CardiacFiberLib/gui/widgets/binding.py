"""Widgets that show and change one field of `FitSettings` each."""

from collections.abc import Callable
from typing import Any

import qt

from .status import Status


def bind(status: Status, reread: Callable[[], Any] | None = None, /, **widgets: Any) -> None:
    """Tie each setting to a check box, a line of text, a list, a number box, or a check box with two number boxes.

    An empty line, a list's first entry, a number box's special text and an unchecked pair all mean the default.
    reread: called when a change has made the logic read an input again.
    """
    for name, widget in widgets.items():
        _bind(status, name, widget if isinstance(widget, tuple) else (widget,), reread or (lambda: None))


def _bind(status: Status, name: str, widgets: tuple[Any, ...], reread: Callable[[], Any]) -> None:
    panel, (first, *pair) = status.panel, widgets

    def read() -> Any:
        if pair:
            return [value_of(box) for box in pair] if first.checked else None
        if name == "slice_levels" and value_of(first):
            return value_of(first).lower().replace(",", " ").split()
        return value_of(first)

    def store() -> None:
        if read() != panel.logic.setting(name):
            status.run(lambda: panel.logic.start_configuring(**{name: read()}), lambda job: job and reread(), reread)

    def show() -> None:
        value = panel.logic.setting(name)
        set_value(first, value is not None if pair else value)
        for number, box in enumerate(pair):
            box.enabled = value is not None
            if value is not None:
                set_value(box, value[number])

    for widget in widgets:
        panel.on(widget, _signal(widget), store)
    panel.refreshers.append(show)


def _signal(widget: Any) -> str:
    if isinstance(widget, qt.QCheckBox):
        return "toggled(bool)"
    if isinstance(widget, qt.QLineEdit):
        return "editingFinished()"
    if isinstance(widget, qt.QComboBox):
        return "currentIndexChanged(int)"
    return "valueChanged(int)" if isinstance(widget, qt.QSpinBox) else "valueChanged(double)"


def value_of(widget: Any) -> Any:
    if isinstance(widget, qt.QCheckBox):
        return widget.checked
    if isinstance(widget, qt.QLineEdit):
        return widget.text.strip() or None
    if isinstance(widget, qt.QComboBox):
        return widget.currentText if widget.currentIndex > 0 else None
    return None if widget.specialValueText and widget.value == widget.minimum else widget.value


def set_value(widget: Any, value: Any) -> None:
    if isinstance(widget, qt.QCheckBox):
        widget.checked = bool(value)
    elif isinstance(widget, qt.QLineEdit):
        if not (widget.focus and widget.modified):
            widget.text = " ".join(value) if isinstance(value, list) else str("" if value is None else value)
    elif isinstance(widget, qt.QComboBox):
        widget.currentIndex = 0 if value is None else widget.findText(value)
    elif value_of(widget) != value:
        widget.value = widget.minimum if value is None else value


def set_items(box: Any, texts: list[str]) -> None:
    """Give a combo box these entries, but leave it alone, open or not, if it has them."""
    if [box.itemText(index) for index in range(box.count)] != texts:
        box.clear()
        box.addItems(texts)
