"""A command's output: text for a person in a terminal, or JSON lines for a program."""

import codecs
import json
import shlex
import shutil
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..files.text import plain
from ..messages import code_of, reworded
from ..settings import option_name

_INTERVAL = 0.1  # seconds between two reports of one stage
_BAR = 24

PLAIN_SPELLING = "cardiacfiber-plain"
"""A codec's error handler for a stream that lacks a character, as a Windows pipe lacks the minus sign."""

_SPELLINGS = str.maketrans(
    {"−": "-", "–": "-", "⁻": "^-", "±": "+/-", "°": " deg", "×": "x", "·": "*", "≤": "<=", "≥": ">=", "μ": "u"}
    | {"µ": "u", "φ": "phi", "λ": "lambda", "σ": "sigma", "Π": "Pi", "“": '"', "”": '"', "…": "..."}
)


def _spell_plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = unicodedata.normalize("NFKD", error.object[error.start : error.end].translate(_SPELLINGS))
    letters = "".join(letter for letter in text if not unicodedata.combining(letter))
    return letters.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(PLAIN_SPELLING, _spell_plainly)


def with_options(text: str) -> str:
    """Name a message's settings as the shell does: --slice-thickness, --method rule, --no-report."""

    def option(setting: str, value: str) -> str:
        if value in ("", "True", "False"):
            return option_name(f"no_{setting}" if value == "False" else setting)
        return f"{option_name(setting)} {value}"

    return reworded(text, option)


class Console:
    """Results go to standard output; progress, warnings and errors to standard error.

    wording: how the settings in messages are named.
    """

    def __init__(self, wording: Callable[[str], str] = with_options) -> None:
        self._wording = wording
        self._out, self._err = sys.stdout, sys.stderr
        self._stage, self._time, self._width = "", 0.0, 0

    def progress(self, stage: str, fraction: float) -> None:
        """Report a stage and the fraction done. This is a `Progress`."""
        if stage != self._stage or time.monotonic() - self._time > _INTERVAL:
            self._show(stage, min(max(float(fraction), 0.0), 1.0))
            self._stage, self._time = stage, time.monotonic()

    def say(self, text: str) -> None:
        self._print(self._wording(text), self._out)

    def table(self, rows: Mapping[str, str]) -> None:
        """Print labelled values, one under the other."""
        width = max(map(len, rows))
        self.say("\n".join(f"{label:<{width}}  {value}" for label, value in rows.items()))

    def warn(self, *warnings: str) -> None:
        for text in warnings:
            self._print(f"Warning: {self._wording(text)}", self._err)

    def start(self, pid: int) -> None:
        """Report the id of the process that does the work."""

    def finish(self, outcome: Mapping[str, Any]) -> None:
        """Report that the command succeeded."""
        self._clear()

    def fail(
        self, message: str, choices: Sequence[Mapping[str, Any]] = (), traceback: str = "", kind: str = ""
    ) -> None:
        """Report an error.

        choices: each a `label`, the `settings` that repair the input, and the same as `options`.
        kind: the name of the error's class.
        """
        repairs = [f"  {shlex.join(choice['options'])}    {choice['label']}" for choice in choices]
        lines = [f"{traceback}Error: {self._wording(message)}"]
        if repairs:
            lines += [f"Run it again with {'one of these options' if len(repairs) > 1 else 'this option'}:", *repairs]
        self._print("\n".join(lines), self._err)

    def cancelled(self) -> None:
        self._print("Cancelled. Nothing is left half written.", self._err)

    def _show(self, stage: str, fraction: float) -> None:
        if self._err.isatty():
            line = f"[{'#' * round(_BAR * fraction):<{_BAR}}] {fraction:4.0%} {stage}"
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:<{self._width}}", end="", file=self._err, flush=True)
            self._width = len(line)
        elif stage != self._stage:
            self._print(f"{fraction:4.0%} {stage}", self._err)

    def _clear(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=self._err, flush=True)
            self._width = 0

    def _print(self, text: str, stream: Any) -> None:
        self._clear()
        stream.write(f"{text}\n")  # in one piece, so that an interrupt cannot leave a line without its end
        stream.flush()


class JsonConsole(Console):
    """One JSON object a line on standard output. The last has the event "done", "error" or "cancelled"."""

    def __init__(self, wording: Callable[[str], str] = with_options) -> None:
        super().__init__(wording)
        self._line = threading.RLock()

    def say(self, text: str) -> None:
        self._send("message", text=self._wording(text))

    def warn(self, *warnings: str) -> None:
        for text in warnings:
            self._send("warning", text=self._wording(text), code=code_of(text))

    def start(self, pid: int) -> None:
        self._send("started", pid=pid)

    def finish(self, outcome: Mapping[str, Any]) -> None:
        self._send("done", **outcome)

    def fail(
        self, message: str, choices: Sequence[Mapping[str, Any]] = (), traceback: str = "", kind: str = ""
    ) -> None:
        details = {"traceback": traceback} if traceback else {}
        self._send("error", message=self._wording(message), choices=choices, kind=kind, **details)

    def cancelled(self) -> None:
        self._send("cancelled")

    def _show(self, stage: str, fraction: float) -> None:
        self._send("progress", stage=stage, fraction=round(fraction, 4))

    def _send(self, event: str, **content: Any) -> None:
        with self._line:
            self._print(json.dumps(plain({"event": event, **content})), self._out)
