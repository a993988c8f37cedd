"""A field on a wall of another cardiac phase."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.tubes import SHEET_ANGLE, Tube

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import FiberField, field_to_mesh
from CardiacFiberLib.field.mapping import carry_field
from CardiacFiberLib.field.measures import measured_sheets, sheet_angle
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.grid import unit

DIASTOLE, SYSTOLE = Tube(), Tube(inner=14.0, stretch=0.85)


@pytest.fixture
def onto(tmp_path):
    """Transfers a tube's field to a wall that comes with its exact coordinates."""

    def transfer(tube, field, **options):
        write_mesh(field_to_mesh(field), tmp_path / "target.vtu")
        return cf.transfer(tube.field(), tmp_path / "target.vtu", **options)

    return transfer


def sheet_angles(done):
    frames = DIASTOLE.frame(done.mesh.points)
    return np.abs(sheet_angle(frames, done.directions.fiber, done.directions.sheet))


@pytest.mark.parametrize(("source", "target"), [(SYSTOLE, DIASTOLE), (DIASTOLE, SYSTOLE)])
def test_fibers_follow_an_incompressible_tube(onto, source, target):
    truth = target.field()
    done = onto(source, truth)
    assert angle_between(done.directions.fiber, truth.fiber).max() < 0.6
    assert angle_between(carry_field(source.field(), truth.ventricle).fiber, truth.fiber).mean() > 6
    assert (done.info["other_phase"], done.info["deformed"]) == (True, True)


def test_sheets_of_another_phase_are_ruled_unless_asked_for(onto):
    done = onto(SYSTOLE, DIASTOLE.field())
    assert done.info["sheets"] == "ruled"
    assert "`sheets='measured'`" in " ".join(done.info["warnings"])
    assert sheet_angles(done) == pytest.approx(90, abs=0.1)
    done = onto(SYSTOLE, DIASTOLE.field(), sheets="measured")
    assert done.info["sheets"] == "measured"
    assert sheet_angles(done) == pytest.approx(SHEET_ANGLE, abs=1)


def test_the_sheet_angle_is_used_or_said_to_be_unused():
    done = cf.transfer(DIASTOLE.field(), sheet_angle=45)
    assert "`sheets='rule'`" in " ".join(done.info["warnings"])
    assert sheet_angles(done) == pytest.approx(SHEET_ANGLE, abs=1)
    assert sheet_angles(cf.transfer(DIASTOLE.field(), sheet_angle=45, sheets="rule")) == pytest.approx(45, abs=1)
    with pytest.raises(cf.InputError, match="no measured sheetlets"):
        cf.transfer(replace(DIASTOLE.field(), tensor=None), sheets="measured")


def test_another_heart_is_not_taken_for_a_deformed_one(onto):
    wall = DIASTOLE.ventricle()
    larger = replace(wall, points=1.4 * wall.points)
    done = onto(SYSTOLE, FiberField(larger, wall.frame[:, 0]))
    assert (done.info["deformed"], done.info["sheets"]) == (False, "ruled")
    assert angle_between(done.directions.fiber, SYSTOLE.field().fiber).max() < 0.1
    done = onto(DIASTOLE, FiberField(larger, wall.frame[:, 0]))
    assert (done.info["other_phase"], done.info["sheets"]) == (False, "measured")


@pytest.mark.parametrize("levels", [(0.3, 0.7), None])
def test_a_ring_is_carried_to_its_level_in_a_whole_ventricle(phantom_ventricle, levels):
    whole, marks, field = phantom_ventricle, phantom_ventricle.landmarks, SYSTOLE.field()
    length = np.linalg.norm(marks.base - marks.apex)
    points = field.ventricle.points
    if levels is None:  # only the middles of the ring's ends count
        points = (
            marks.apex + np.outer(0.3 + 0.4 * field.ventricle.longitudinal, length * marks.axis) + points * [1, 1, 0]
        )
    ring = replace(field.ventricle, points=points, levels=levels)
    carried = carry_field(replace(field, ventricle=ring, arrays={"s0": 100 * ring.depth}), whole)

    level, inside = (whole.points - marks.apex) @ marks.axis / length, carried.measured
    assert inside[np.abs(level - 0.5) < 0.15].all()
    assert not inside[np.abs(level - 0.5) > 0.26].any()
    expected = np.interp(whole.depth, ring.depth[:7], field.helix_angle[:7])
    assert carried.helix_angle[inside] == pytest.approx(expected[inside], abs=1.5)
    assert carried.arrays["s0"][inside] == pytest.approx(100 * whole.depth[inside], abs=1.5)
    frame, fiber = whole.frame[inside], carried.fiber[inside]
    sheets = measured_sheets(frame, fiber, carried.tensor[inside])
    leaving = np.cross(fiber, unit(np.cross(frame[:, 2], fiber)))
    assert 90 - angle_between(sheets, leaving) == pytest.approx(SHEET_ANGLE, abs=1)
    assert carried.uncertainty[inside] == pytest.approx(10)
    assert carried.helix_angle[~inside] == pytest.approx(60 - 120 * whole.depth[~inside], abs=0.01)
    assert carried.uncertainty[~inside].min() > 35
    assert bool(carried.notes) == (levels is None)
