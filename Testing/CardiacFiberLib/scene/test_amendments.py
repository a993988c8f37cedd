"""The results that the Slicer panel keeps, and what it changes in them without a fit."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.scene.amendments import Amendments, save_amended, with_insertion, write_for_scene


def test_a_moved_insertion_gives_the_segments_of_a_wall_that_is_meshed_anew(phantom_labels, phantom_ventricle):
    landmarks = phantom_ventricle.landmarks
    point = landmarks.apex + Rotation.from_rotvec(2.0 * landmarks.axis).apply(landmarks.rv_insertion - landmarks.apex)
    moved = with_insertion(phantom_ventricle, point)
    anew = ventricle_from_labels(*phantom_labels, mesh_size=3.5, rv_insertion=point)
    turn = np.abs((moved.circumferential - anew.circumferential + 0.5) % 1 - 0.5)
    assert 360 * np.average(turn, weights=anew.node_volumes()) < 2
    assert np.mean(moved.aha_segment == anew.aha_segment) > 0.98
    with pytest.raises(cf.InputError, match="does not lie on the wall"):
        with_insertion(phantom_ventricle, landmarks.base)


def test_a_scenes_result_is_saved_as_any_other(phantom_result, result_folder, tmp_path):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*")}

    def table(folder):
        return np.genfromtxt(folder / "segments.csv", delimiter=",", skip_header=1)

    write_for_scene(phantom_result, tmp_path / "kept")
    save_amended(tmp_path / "kept", tmp_path / "result", Amendments(case="A 7"))
    assert files(tmp_path / "result") == files(result_folder)
    np.testing.assert_allclose(table(tmp_path / "result"), table(result_folder), atol=0.02, rtol=0.01)
    assert cf.load_result(tmp_path / "result").settings["case"] == "A 7"
