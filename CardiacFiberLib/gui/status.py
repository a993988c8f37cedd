"""Progress, messages and one-click repairs, beside the button that caused them."""

import html
import re
from collections.abc import Callable
from typing import Any

import qt
import slicer

from ..errors import Choice, InputError, RepairableError
from ..scan.problems import MissingConverterError, UnknownThicknessError
from .packages import ensure_package
from .panel import Panel, Section
from .worker import CancelledError, Job, WorkerError

# Translucent, so that they suit Slicer's light and dark themes alike.
_ERROR, _WARNING = "rgba(220, 60, 50, 50)", "rgba(240, 170, 20, 55)"


def show_text(label: Any, text: str, tint: str = "") -> None:
    """Fill a label, or hide it if there is nothing to say. A message's own options become the settings' names."""
    text = re.sub(r"(?<![\w/\\-])--([a-z][a-z-]+)( N\b)?", lambda m: f"“{m[1].replace('-', ' ').capitalize()}”", text)
    # A long path has nowhere to wrap, and would widen the whole panel.
    label.text = html.escape(re.sub(r"(\S{24})(?=\S)", "\\1\u200b", text), quote=False).replace("\n", "<br>")
    label.styleSheet = f"QLabel {{ background: {tint}; padding: 6px; border-radius: 3px }}" if tint else ""
    label.visible = bool(text)


def show_warnings(label: Any, warnings: Any) -> None:
    show_text(label, "\n".join(f"• {warning}" for warning in warnings), _WARNING)


class Status(Section):
    """Takes no room while it has nothing to show. `apply` takes a repair's settings; by default, the fit does."""

    def __init__(self, panel: Panel, placeholder: Any, apply: Callable[..., None] | None = None) -> None:
        super().__init__(panel, placeholder, "Status")
        self._apply = apply or self.logic.configure
        self.job: Job | None = None
        self.buttons: list[Any] = []
        self._placeholder = placeholder
        self._choices: list[Choice] = []
        self._retry: Callable[[], Any] | None = None
        self.ui.cancelButton.connect("clicked()", self.logic.worker.cancel)
        self.on_click(self.ui.thicknessButton, lambda: self._repair({"slice_thickness": self.ui.thicknessBox.value}))
        self.ui.thicknessBox.connect("valueChanged(double)", self._allow_thickness)
        panel.closers.append(self.clear)
        self.clear()

    def attempt(self, action: Callable[[], Any], retry: Callable[[], Any] | None = None) -> bool:
        """Run an action, and show why it failed if it does. `retry` follows a repair. Returns whether it went well."""
        self.clear()
        try:
            with slicer.util.WaitCursor():
                action()
        except MissingConverterError as error:
            if ensure_package("dcm2niix"):
                return self.attempt(self._read_again, retry)
            self._fail(error, None)
            return False
        except (InputError, WorkerError, OSError) as error:
            self._fail(error, retry)
            return False
        return True

    def run(self, start: Callable[[], Job], done: Callable[[Job], Any] | None = None) -> None:
        """Start a job and follow it. A repair starts it again."""

        def retry() -> None:
            self.run(start, done)

        def follow() -> None:
            job = self.job = start()
            job.listeners.append(lambda: self._update(job, done, retry))
            self._update(job, done, retry)

        focused = qt.QApplication.focusWidget()
        if focused is not None:
            focused.clearFocus()  # on macOS a button takes no focus, so a number being typed is not yet stored
        self.attempt(follow, retry)

    def say(self, text: str, warnings: Any = ()) -> None:
        show_text(self.ui.messageLabel, text)
        show_warnings(self.ui.warningsLabel, warnings)
        self._placeholder.visible = bool(text or warnings or (self.job and self.job.running))

    def clear(self) -> None:
        self.ui.progressRow.visible = bool(self.job and self.job.running)
        self.ui.thicknessRow.visible = False
        self._offer([])
        self.say("")

    def _update(self, job: Job, done: Callable[[Job], Any] | None, retry: Callable[[], Any]) -> None:
        if job.running:
            self.ui.stageLabel.text = f"{job.stage}…"
            self.ui.progressBar.value = round(100 * job.fraction)
            self.ui.progressRow.visible = self._placeholder.visible = True
            return
        self.clear()
        if isinstance(job.error, CancelledError):
            self.say("Cancelled.")
        elif job.error is not None:
            self._fail(job.error, retry)
        elif done is not None:
            done(job)
        self.panel.refresh()

    def _fail(self, error: BaseException, retry: Callable[[], Any] | None) -> None:
        self._retry = retry
        text = str(error) or type(error).__name__
        if isinstance(error, UnknownThicknessError):
            text = "The scan does not state its slice thickness, and the slices' spacing may include a gap. Enter it:"
            self.ui.thicknessBox.value = 0
            self.ui.thicknessRow.visible = True
        show_text(self.ui.messageLabel, text, _WARNING if isinstance(error, UnknownThicknessError) else _ERROR)
        self._offer(error.choices if isinstance(error, RepairableError) else [])
        self._placeholder.visible = True

    def _offer(self, choices: list[Choice]) -> None:
        self._choices = choices
        while len(self.buttons) < len(choices):
            self._add_button(len(self.buttons))
        for button, (label, _) in zip(self.buttons, choices, strict=False):
            button.text = label.replace("&", "&&")
            button.toolTip = f"<p>{html.escape(label)}</p>"
        for number, button in enumerate(self.buttons):
            button.visible = number < len(choices)
        self.ui.choicesRow.visible = bool(choices)

    def _add_button(self, number: int) -> None:
        button = qt.QPushButton(self.ui.choicesRow)
        button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        button.styleSheet = "QPushButton { text-align: left; padding: 5px }"
        self.ui.choicesRow.layout().addWidget(button)
        self.on_click(button, lambda: self._repair(self._choices[number][1]))
        self.buttons.append(button)

    def _repair(self, settings: dict[str, Any]) -> None:
        retry = self._retry
        if self.attempt(lambda: self._apply(**settings), retry) and retry is not None:
            retry()

    def _allow_thickness(self, thickness: float) -> None:
        self.ui.thicknessButton.enabled = thickness > 0

    def _read_again(self) -> None:
        try:
            self.logic.scan.reread()
        except MissingConverterError:
            raise InputError("dcm2niix is installed, but does not load yet. Restart Slicer.") from None
