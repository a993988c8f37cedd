"""Progress, messages and one-click repairs beside the button that caused them, and widgets tied to settings."""

import html
import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import qt
import slicer

from ..errors import InputError, RepairableError
from ..messages import in_words
from ..scan.scan import UnknownThicknessError
from .jobs import CancelledError, Job, WorkerError
from .packages import install_packages, lacks_package, missing_error
from .panel import Panel, Section

Start = Callable[[], Job | None]
Offer = tuple[str, Callable[[], Any]]
"""A button's text and what it does."""

# Translucent, so that they suit Slicer's light and dark themes alike.
_ERROR, _WARNING = "rgba(220, 60, 50, 50)", "rgba(240, 170, 20, 55)"


def show_text(label: Any, text: str, tint: str = "") -> None:
    """Fill a label, or hide it if there is nothing to say. A message's settings are named in words."""
    # Qt wraps a path after each forward slash, which Windows also accepts. The panel's edge cuts off a longer word.
    label.text = html.escape(in_words(text).replace(os.sep, "/"), quote=False).replace("\n", "<br>")
    label.styleSheet = f"QLabel {{ background: {tint}; padding: 4px; border-radius: 3px }}" if tint else ""
    label.visible = bool(text)


def show_warnings(label: Any, warnings: Any) -> None:
    show_text(label, "\n".join(f"• {warning}" for warning in warnings), _WARNING)


class Status(Section):
    """Takes no room while it has nothing to show. `apply` takes a repair's settings; by default, the logic does."""

    def __init__(self, panel: Panel, placeholder: Any, apply: Callable[..., Job | None] | None = None) -> None:
        super().__init__(panel, placeholder, "Status")
        self._apply = apply or self.logic.start_configuring
        self.job: Job | None = None
        self.has_error = False
        self.buttons: list[Any] = []
        self._placeholder = placeholder
        self._offers: Sequence[Offer] = ()
        self._retry: Callable[[], Any] | None = None
        self.on_click(self.ui.cancelButton, self._cancel)
        self.on_click(self.ui.thicknessButton, lambda: self._repair({"slice_thickness": self.ui.thicknessBox.value}))
        self.ui.thicknessBox.connect("valueChanged(double)", self._allow_thickness)
        panel.closers.append(self.clear)
        self.clear()

    @property
    def is_running(self) -> bool:
        return self.job is not None and self.job.running

    def attempt(self, action: Callable[[], Any], retry: Callable[[], Any] | None = None) -> bool:
        """Run an action, and show why it failed if it does. `retry` follows a repair. Returns whether it went well."""
        self.clear()
        try:
            with slicer.util.WaitCursor():
                action()
        except Exception as error:
            if lacks_package(error) and install_packages():
                return self.attempt(action, retry)
            self.fail(error, retry)
            return False
        return True

    def run(
        self,
        start: Start,
        done: Callable[[Any], Any] | None = None,
        retry: Callable[[], Any] | None = None,
        *,
        failed: Callable[[], Any] | None = None,
    ) -> None:
        """Start a job and follow it, then call `done` with it, or with None if no job was needed.

        retry: follows a repair. By default the job is started again. failed: called once its error is shown.
        """
        again = partial(self.run, start, done, retry, failed=failed)

        def update() -> None:
            if job is None or job is not self.job or not self.panel.is_open:
                return
            if job.running:
                self._show_progress(job)
                return
            self.clear()
            if job.error is None and done is not None:
                done(job)
            elif job.error is not None and not isinstance(job.error, CancelledError):
                self.fail(job.error, retry or again, again)
                if failed is not None and self.has_error:
                    failed()
            self.panel.refresh()

        self.clear()
        try:
            job = start()
        except Exception as error:
            self.fail(error, retry or again, again)
            return
        if job is not None:
            self.job = job
            job.listeners.append(update)
            update()
        elif done is not None:
            done(None)

    def say(self, text: str, warnings: Any = (), offers: Sequence[Offer] = ()) -> None:
        show_text(self.ui.messageLabel, text)
        show_warnings(self.ui.warningsLabel, warnings)
        self.offer(offers)
        self._placeholder.visible = bool(text or warnings or self.is_running)

    def offer(self, offers: Sequence[Offer]) -> None:
        """Show a button for each of these below the message."""
        self._offers = offers
        while len(self.buttons) < len(offers):
            self._add_button(len(self.buttons))
        for button, (label, _) in zip(self.buttons, offers, strict=False):
            button.text = label.replace("&", "&&")
            button.toolTip = f"<p>{html.escape(label)}</p>"
        for number, button in enumerate(self.buttons):
            button.visible = number < len(offers)
        self.ui.choicesRow.visible = bool(offers)

    def clear(self) -> None:
        self.has_error = False
        self.ui.progressRow.visible = self.is_running
        self.ui.thicknessRow.visible = False
        self.say("")

    def fail(
        self, error: BaseException, retry: Callable[[], Any] | None = None, again: Callable[[], Any] | None = None
    ) -> None:
        """Show an error. `retry` follows a repair, and `again` the installation of a missing package."""
        if lacks_package(error):
            if again is not None and install_packages():
                again()
                return
            error = missing_error()
        text = str(error)
        if not isinstance(error, InputError | WorkerError | OSError):
            logging.error("CardiacFiber failed.", exc_info=error)
            text = f"This is a fault in CardiacFiber; please report it. {type(error).__name__}: {error}"
        if isinstance(error, UnknownThicknessError):
            text = "The scan does not state its slice thickness, and the slices' spacing may include a gap. Enter it:"
            self.ui.thicknessBox.value = 0
            self.ui.thicknessRow.visible = True
        show_text(self.ui.messageLabel, text, _WARNING if isinstance(error, UnknownThicknessError) else _ERROR)
        choices = error.choices if isinstance(error, RepairableError) else []
        self.offer([(label, partial(self._repair, settings)) for label, settings in choices])
        self._retry, self.has_error, self._placeholder.visible = retry, True, True

    def _show_progress(self, job: Job) -> None:
        self.ui.stageLabel.text = f"{job.stage}…"
        self.ui.progressBar.value = round(100 * job.fraction)
        self.ui.progressRow.visible = self._placeholder.visible = True

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            if not self.logic.worker.busy:
                self.logic.worker.stop()
            self.say("Cancelled.")

    def _add_button(self, number: int) -> None:
        button = qt.QPushButton(self.ui.choicesRow)
        button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        button.styleSheet = "QPushButton { text-align: left; padding: 5px }"
        self.ui.choicesRow.layout().addWidget(button)
        self.on_click(button, lambda: self._offers[number][1]())
        self.buttons.append(button)

    def _repair(self, settings: dict[str, Any]) -> None:
        retry = self._retry or (lambda: None)
        self.run(lambda: self._apply(**settings), lambda _: retry(), retry)

    def _allow_thickness(self, thickness: float) -> None:
        self.ui.thicknessButton.enabled = thickness > 0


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
