"""What the program tells its user: notes with codes, and settings that each front end names in its own way.

A message names a setting as a Python keyword between backticks, with or without a value: `anatomy=`, `group=0`,
`method='rule'`, `overwrite=True`. Python shows that as it is. The other front ends pass it through `reworded`.
"""

import re
from collections.abc import Callable, Iterable

UNCODED = "other"
COMPLETED = "wall_completed"

REMARKS = frozenset({
    "copies_left_out", "other_images_left_out", "positions_merged", "scales_matched", "pixels_filled", "groups_pooled",
    "vectors_normalised", "steam_scaled", "steam_spoiler", "steam_table", "steam_median_interval", "voxel_subset",
    "steam_time_stamps", "anatomy_frame", "apical_cap", "base_from_orientation", "papillary_muscles", "walls_separated",
    "outlines_automatic", COMPLETED, "already_whole", "right_wall_built",
})  # fmt: skip
"""The codes of the notes that only say how the input was treated. All others are warnings, which ask for action."""

_SETTING = re.compile(r"`([a-z][a-z_]*)=([^`]*)`")
_STORED = re.compile(r"\[([a-z][a-z0-9_]*)\] (.*)", re.DOTALL)
_TITLES = {"rv": "RV", "out": "output", "to": "mesh"}


class Note(str):
    """A text for the user, with a `code` by which programs know it. It is a string, so that it prints and joins."""

    code: str

    def __new__(cls, code: str, text: str) -> "Note":
        """Make a note. The code is in snake case, and stays when the wording changes."""
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, self.text

    @property
    def text(self) -> str:
        """The note as a plain string."""
        return str(self)


def code_of(note: str) -> str:
    """Return a note's code, which is `UNCODED` for a plain string."""
    return getattr(note, "code", UNCODED)


def to_stored(notes: Iterable[str]) -> list[str]:
    """Write notes as "[code] text", for a file that holds only strings."""
    return [f"[{code_of(note)}] {note}" for note in notes]


def from_stored(texts: Iterable[str]) -> tuple[Note, ...]:
    """Read what `to_stored` wrote. Texts that were stored without a code get `UNCODED`."""
    return tuple(Note(*found.groups()) if (found := _STORED.match(text)) else Note(UNCODED, text) for text in texts)


def reworded(text: str, name: Callable[[str, str], str]) -> str:
    """Replace each setting in a message by `name(setting, value)`. The value has no quotes, and may be empty."""
    return _SETTING.sub(lambda found: name(found[1], found[2].strip("'")), text)


def in_words(text: str) -> str:
    """Name a message's settings as a panel or a page does: “Slice thickness”, “Method: rule”."""

    def title(setting: str, value: str) -> str:
        words = " ".join(_TITLES.get(word, word) for word in setting.split("_"))
        shown = {"True": "", "False": "off"}.get(value, value)
        return f"“{words[0].upper()}{words[1:]}{shown and ': '}{shown}”"

    return reworded(text, title)
