"""A refit repeats only the stages whose inputs changed."""

import gc
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.files.cache import StageCache
from CardiacFiberLib.pipeline import fit_scan


class Spy(StageCache):
    def __init__(self):
        super().__init__()
        self.computed = []

    def get(self, stage, key, compute):
        return super().get(stage, key, lambda: self.computed.append(stage) or compute())


@pytest.fixture(scope="module")
def refit(case):
    """Fit the case, change the given settings, and return both results with the stages that were computed again."""
    cache = Spy()

    def fit(**settings):
        first = cf.fit(case.scans, case.labels, mesh_size=3.5, cache=cache)
        cache.computed.clear()
        return first, cf.fit(case.scans, case.labels, mesh_size=3.5, cache=cache, **settings), set(cache.computed)

    return fit


def apart(first, second):
    return np.average(
        angle_between(first.field.fiber, second.field.fiber), weights=first.field.ventricle.node_volumes()
    )


def test_a_stage_is_computed_again_only_for_another_key():
    cache = Spy()
    assert [cache.get("stage", [key], key.upper) for key in "aaba"] == list("AABA")
    assert len(cache.computed) == 3


def test_a_refit_follows_the_gradient_table_and_not_the_folder(case, tmp_path):
    copy, cache = shutil.copytree(case.folder, tmp_path / "copy") / case.scans[0].name, Spy()

    def is_read_again(scan):
        cache.computed.clear()
        with pytest.raises(cf.InputError, match="absent"):
            fit_scan([scan], tmp_path / "absent.nii", cache=cache)
        return "scan" in cache.computed

    assert [is_read_again(scan) for scan in (case.scans[0], copy)] == [True, False]
    table = next(copy.parent.glob("*.bval"))
    table.write_text(table.read_text().replace("450", "500"))
    assert is_read_again(copy)


def test_a_refit_of_several_changes_equals_a_fit_from_scratch(refit, case, tmp_path):
    (tmp_path / "images.csv").write_text("slice,volume,used\n1,7,no\n")
    marks = refit()[0].field.ventricle.landmarks
    changes = {"phi_max": 2, "patches": 3, "images": tmp_path / "images.csv"}
    changes |= {"base": tuple(marks.base + 2), "apex": tuple(marks.apex)}
    first, again, computed = refit(**changes)
    assert not computed & {"scan", "surfaces"}
    assert apart(first, again) > 0.3
    assert apart(again, cf.fit(case.scans, case.labels, mesh_size=3.5, **changes)) < 0.01
    assert np.flatnonzero(first.alignment.used != again.alignment.used).tolist() == [22]


@pytest.mark.parametrize("settings", [{"phi_max": 5}, {"patches": 4}])
def test_the_patches_settings_repeat_only_the_last_stage(refit, settings):
    assert refit(**settings)[2] == {"field"}


def test_the_fibers_are_fitted_with_the_users_landmarks(refit):
    marks = refit()[0].field.ventricle.landmarks
    aside = np.cross(marks.axis, [0, 0, 1])
    base = marks.base + 3 * aside / np.linalg.norm(aside)
    first, moved, computed = refit(base=tuple(base), apex=tuple(marks.apex))
    assert {"ventricle", "registration", "field"} <= computed
    assert np.allclose(moved.field.ventricle.landmarks.base, base)
    assert 0.01 < apart(first, moved) < 2


def test_a_dropped_image_takes_part_in_no_step(phantom_scan, phantom_ventricle, tmp_path):
    (tmp_path / "images.csv").write_text("slice,volume,used\n1,7,no\n")
    scan, settings = phantom_scan.scan, cf.FitSettings(images=tmp_path / "images.csv")
    images = list(scan.images)
    images[22] = replace(images[22], direction=images[23].direction, pixels=3 * images[22].pixels[::-1])
    sound, wrong = (fit_scan(one, phantom_ventricle, settings) for one in (scan, replace(scan, images=tuple(images))))
    assert angle_between(sound.field.fiber, wrong.field.fiber).max() < 0.05
    assert wrong.measures.wall_row["md"] == pytest.approx(sound.measures.wall_row["md"], abs=1e-4)


def test_a_saved_result_that_is_dropped_frees_its_measures_at_once(phantom_result, tmp_path):
    result = replace(phantom_result)
    gc.disable()
    try:
        result.save(tmp_path / "result", report=False)
        measures = weakref.ref(result.measures)
        del result
        assert measures() is None
    finally:
        gc.enable()
