"""Random fields within the uncertainty."""

import json
from dataclasses import replace

import meshio
import numpy as np
import pytest
from benchmarks.tubes import Tube

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import RULED
from CardiacFiberLib.field.mapping import RULE_SPREAD

SHAPE = (24, 6, 4)


@pytest.fixture(scope="module")
def field():
    """A cone that widens with depth, and a known correlation."""
    tube = Tube().field(SHAPE)
    correlation = [{"share": 1.0, "length_mm": 15.0, "depth_length": 0.5}]
    return replace(tube, uncertainty=5 + 20 * tube.ventricle.depth, parameters={"error_correlation": correlation})


def matern(scaled):
    return (1 + np.sqrt(3) * scaled) * np.exp(-np.sqrt(3) * scaled)


def test_samples_fill_the_cones_with_the_fits_correlation(field):
    done = cf.transfer(field, samples=250)
    given, drawn = done.directions, list(done.samples)
    fibers = np.array([sample.fiber for sample in drawn])
    within = (angle_between(fibers, given.fiber) <= field.uncertainty).mean(axis=0)
    assert within.mean() == pytest.approx(0.95, abs=0.005)
    assert within.min() > 0.88
    assert np.allclose(np.linalg.norm([drawn[0].fiber, drawn[0].sheet, drawn[0].normal], axis=2), 1)

    errors = np.sum(fibers * np.cross(field.ventricle.frame[:, 2], given.fiber), axis=2)
    errors = (errors / errors.std(axis=0)).reshape(-1, *SHAPE)
    chord = 2 * 29.5 * np.sin(2 * np.pi / 24)
    assert np.mean(errors * np.roll(errors, 2, axis=1)) == pytest.approx(matern(chord / 15), abs=0.04)
    assert np.mean(errors[:, :, 1:] * errors[:, :, :-1]) == pytest.approx(matern(10 / 15), abs=0.04)
    assert np.mean(errors[..., 1:] * errors[..., :-1]) == pytest.approx(matern(1 / 3 / 0.5), abs=0.04)


def test_ruled_fibers_have_a_cone_and_vary_as_whole_hearts_do(field):
    wall = field.ventricle
    done = cf.transfer(replace(field, uncertainty=None, measured=np.zeros(len(wall.depth), bool)), samples=250)
    given, fibers = done.directions, np.array([sample.fiber for sample in done.samples])
    assert np.all(given.source == RULED)
    assert np.mean(angle_between(fibers, given.fiber) <= given.uncertainty) == pytest.approx(0.95, abs=0.015)
    turns = np.arctan2(np.sum(fibers * np.cross(wall.frame[:, 2], given.fiber), 2), np.sum(fibers * given.fiber, 2))
    assert np.degrees(turns[:, wall.depth == 0].mean(axis=1).std()) == pytest.approx(RULE_SPREAD.surface_angle, rel=0.2)


@pytest.mark.parametrize("name", ["a.xdmf", "a.lon", "a.feb", "a.vtk"])
def test_each_format_gets_its_samples(tmp_path, field, name):
    done = cf.transfer(field, out=tmp_path / name, samples=2)
    contents = {
        (tmp_path / name.replace("a.", f"a{ending}.")).read_bytes() for ending in ("", "_sample001", "_sample002")
    }
    assert len(contents) == 3
    assert set(done.files) == set(tmp_path.iterdir())


def test_samples_are_seeded_and_none_outlives_its_field(tmp_path, field):
    def first(**options):
        cf.transfer(field, out=tmp_path / "a.vtu", overwrite=True, **options)
        return meshio.read(tmp_path / "a_sample001.vtu").point_data["fiber"]

    (tmp_path / "a_sample009.vtu").write_text("the user's")
    before = first(samples=3)
    assert np.array_equal(first(samples=1), before)
    assert sorted(path.name for path in tmp_path.glob("*_sample*")) == ["a_sample001.vtu", "a_sample009.vtu"]
    assert angle_between(first(samples=1, seed=1), before).mean() > 3
    assert json.loads((tmp_path / "a_info.json").read_text())["seed"] == 1


def test_a_field_without_cones_gives_no_samples(tmp_path, field):
    with pytest.raises(cf.InputError, match="no uncertainty"):
        cf.transfer(replace(field, uncertainty=None), out=tmp_path / "a.vtu", samples=1)
    assert not list(tmp_path.iterdir())
