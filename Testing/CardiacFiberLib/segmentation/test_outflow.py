"""Basal slices through the outflow tract of a phantom, to which the model was not fitted."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.basal_scans import basal_scan

from CardiacFiberLib.segmentation import outflow
from CardiacFiberLib.segmentation.anatomy import slice_notes
from CardiacFiberLib.segmentation.outflow import OUTFLOW, checked_for_outflow, outflow_odds
from CardiacFiberLib.segmentation.outlines import read_outlines, write_outlines
from CardiacFiberLib.segmentation.wall import find_wall


@pytest.fixture(scope="module")
def scan():
    return basal_scan(True, 101)


@pytest.fixture(scope="module")
def wall(scan):
    return find_wall(scan)


def test_a_doubtful_slice_is_named_also_after_its_outlines_were_saved(scan, wall, tmp_path):
    write_outlines(tmp_path / "outlines.json", wall)
    (note,) = slice_notes(read_outlines(tmp_path / "outlines.json", scan))
    assert note.code == "outflow_tract"
    assert note.startswith("Slice 1 may")


def test_a_sure_slice_is_left_out_with_its_reason(scan, monkeypatch):
    monkeypatch.setattr(outflow, "CONSTANTS", replace(outflow.CONSTANTS, sure_outflow=0.0))
    wall = find_wall(scan)
    assert ([outline.slice for outline in wall.outlines], wall.left_out) == ([0], {1: OUTFLOW})


def test_a_thinned_infarct_at_the_same_place_is_kept_without_a_warning():
    wall = find_wall(basal_scan(False, 101))
    assert (len(wall.outlines), slice_notes(wall)) == (2, ())


def test_the_odds_do_not_depend_on_signal_units_or_the_helix_hand(wall):
    maps, outline = wall.slices[1], wall.outlines[1]
    other = replace(maps, maps=300 * maps.maps * np.array([1, 1, 1, 1, 1, -1, -1])[:, None, None])
    assert outflow_odds(other, outline) == pytest.approx(outflow_odds(maps, outline))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("gap", "odds", "expected"),
    [
        (18, (9, -5, -5), "left kept kept"),
        (8, (9, 2, -5), "left doubted kept"),
        (18, (-5, 9, 9), "kept kept kept"),
        (18, (9, 9, -5), "doubted kept kept"),
        (18, (9,), "doubted"),
    ],
)
def test_only_a_short_run_from_the_base_is_taken_for_the_tract(wall, monkeypatch, order, gap, odds, expected):
    mid, basal = wall.outlines
    down = mid.normal * np.sign((mid.centre - basal.centre) @ mid.normal)
    rings = [(own, mid.moved(gap * number * down)) for number, own in enumerate(odds)]
    monkeypatch.setattr(outflow, "outflow_odds", lambda own, _: own)
    checked = checked_for_outflow(rings[::order])[::order]
    outcomes = ["left" if one is None else "doubted" if one.may_cut_outflow else "kept" for one in checked]
    assert outcomes == expected.split()
