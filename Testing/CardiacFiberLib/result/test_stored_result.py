"""A result that an earlier version saved: three slices of the hypertrophic phantom, on a coarse mesh."""

import json
import shutil
from pathlib import Path

import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.simulation.phantom import make_phantom

STORED = Path(__file__).with_name("synthetic-result-v1")


def test_a_result_of_format_1_opens_whole(error_of):
    result = cf.load_result(STORED)
    assert error_of(result.field, make_phantom("hypertrophic").fiber) < 8
    assert result.field.uncertainty.shape == (len(result.field.fiber),)
    assert (len(result.scan.images), len(result.alignment.shifts), result.settings["mesh_size"]) == (36, 36, 6.5)
    assert Measures(result.field, result.scan, result.alignment).wall_row["md"] == pytest.approx(1.45, rel=0.05)


def test_a_newer_format_is_refused_by_name(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "result")
    description = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    (folder / "results.json").write_text(json.dumps(description | {"format_version": 99}), encoding="utf-8")
    with pytest.raises(cf.InputError, match="newer"):
        cf.load_result(folder)


def test_notes_from_before_codes_are_still_acted_on(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "result")
    description = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    guess = "The anatomy shows no right ventricle, so the RV insertion comes from the patient's orientation."
    description["anatomy"]["notes"] = [guess]
    description["warnings"] = ["The fitted field is synthetic.", guess, "Odd."]
    (folder / "results.json").write_text(json.dumps(description), encoding="utf-8")
    result = cf.load_result(folder)
    assert [note.code for note in result.warnings] == ["synthetic", "rv_insertion_guessed", "other"]
    assert result.synthetic
    assert result.field.ventricle.notes[0].code == "rv_insertion_guessed"
