"""The sheets and the right wall in a comparison."""

import json
from dataclasses import replace

import numpy as np
import pytest
from benchmarks.tubes import SHEET_ANGLE, Tube

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.ventricle import LEFT_WALL, RIGHT_WALL


def test_the_sheets_are_compared_where_both_fields_have_them(tmp_path):
    field = Tube().field()
    right = field.ventricle.circumferential > 0.7
    wall = replace(field.ventricle, region=np.where(right, RIGHT_WALL, LEFT_WALL))
    cf.transfer(field, out=tmp_path / "ruled.vtu", sheets="rule", sheet_angle=SHEET_ANGLE + 35, at="cells")
    ruled_there = replace(field, ventricle=wall, measured=np.abs(wall.circumferential - 0.3) < 0.2)
    cf.compare(ruled_there, tmp_path / "ruled.vtu", tmp_path / "out", report=False)
    whole, right_wall = json.loads((tmp_path / "out" / "comparison.json").read_text())["rows"]
    assert whole["sheet_mean"] == pytest.approx(35, abs=1)
    assert (right_wall["name"], right_wall["sheet_mean"]) == ("right wall", None)
    assert right_wall["fiber_mean"] < 0.5
    assert "sheet_mean" not in cf.compare(field, replace(field, tensor=None)).summary()
