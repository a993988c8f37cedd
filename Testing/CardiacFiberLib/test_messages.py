"""Notes keep their codes, and each front end names a setting in its own way."""

import copy
import json
import pickle

import pytest

from CardiacFiberLib.cli.console import with_options
from CardiacFiberLib.messages import Note, from_stored, in_words, to_stored


def test_a_note_is_a_string_that_keeps_its_code():
    note = Note("thin_wall", "The wall is thin.\n[Really] so.")
    assert json.loads(json.dumps(note)) == note == note.text == "The wall is thin.\n[Really] so."
    for again in (copy.deepcopy(note), pickle.loads(pickle.dumps(note)), *from_stored(to_stored([note]))):
        assert (again.code, again) == ("thin_wall", note)
    assert [(one.code, one) for one in from_stored(["An old note."])] == [("other", "An old note.")]


@pytest.mark.parametrize(
    ("python", "shell", "panel"),
    [
        ("`rv_insertion=`", "--rv-insertion", "“RV insertion”"),
        ("`method='rule'`", "--method rule", "“Method: rule”"),
        ("`overwrite=True`", "--overwrite", "“Overwrite”"),
        ("`report=False`", "--no-report", "“Report: off”"),
        ("`pip install x`", "`pip install x`", "`pip install x`"),
    ],
)
def test_each_front_end_names_a_setting_in_its_own_way(python, shell, panel):
    assert with_options(f"Give {python}.") == f"Give {shell}."
    assert in_words(f"Give {python}.") == f"Give {panel}."
