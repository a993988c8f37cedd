"""Completing a ring to a whole ventricle, against the closed form of the phantom that the ring was cut from."""

from dataclasses import replace
from itertools import combinations

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.anatomy.ventricle import RIGHT_WALL
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import INFERRED, MEASURED
from CardiacFiberLib.files.cache import StageCache
from CardiacFiberLib.meshes.files import read_mesh
from CardiacFiberLib.result.completing import completed_result
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

MESH = {"mesh_size": 3.5}


@pytest.fixture(scope="module")
def fits(phantom):
    """The fits of three slices and a long-axis one, without the option and with it. The slices lie unusually low."""
    options = {"slices": (0.3, 0.42, 0.54), "long_axis_slices": 1, "directions": 12, "repeats": 1, "noise": 3.0}
    scan, cache = simulate_scan(phantom, "clinic", dropouts=0.0, **options).scan, StageCache()
    return [cf.fit(scan, cache=cache, whole_ventricle=whole, **MESH) for whole in (False, True)]


def slices_of(heart, levels, right_wall=0.0):
    """Labels on even slices at these levels, and their affine. The right wall has the label 4."""
    length = -heart.extent[0, 2]
    affine = np.diag([1.5, 1.5, length * (levels[1] - levels[0]) if len(levels) > 1 else 8, 1])
    affine[:3, 3] = -75, -75, length * (levels[0] - 1)
    affine, shape = heart.pose @ affine, (100, 100, len(levels))
    labels = heart.label(np.indices(shape).reshape(3, -1).T @ affine[:3, :3].T + affine[:3, 3]).reshape(shape)
    labels[(labels == 0) & (1.5 * ndimage.distance_transform_edt(labels != 3, [1, 1, 99]) <= right_wall)] = 4
    return labels, affine


def share_near(heart, wall):
    points = heart.mesh(4)[0]
    return np.mean(wall.locator.matrix(points)[1] < 3)


def euler_number(wall):
    """That of the wall's surface: 2 for a cup or two joined ones, and 0 for a ring."""
    faces = np.sort(wall.tetrahedra, axis=1)[:, list(combinations(range(4), 3))].reshape(-1, 3)
    faces, counts = np.unique(faces, axis=0, return_counts=True)
    return len(np.unique(faces[counts == 1])) - np.sum(counts == 1) // 2


def completed(ring, **options):
    return cf.fit(anatomy=ring, method="rule", whole_ventricle=True, **options).field.ventricle


def test_the_measures_of_the_slices_stay_the_same(fits):
    plain, whole = fits
    assert whole.summary == plain.summary and whole.measures.slice_rows == plain.measures.slice_rows
    sizes = {"volume_ml": 0, "coverage": 0}
    assert [row | sizes for row in whole.segments] == [row | sizes for row in plain.segments]
    assert whole.warnings == plain.warnings
    ring, wall = plain.field.ventricle, whole.field.ventricle
    assert all(row["volume_ml"] > 0 for row in whole.segments)
    assert sum(row["volume_ml"] for row in whole.segments) == pytest.approx(wall.cell_volumes.sum() / 1000)
    # The new mesh shows the same wall, fibers and segments where the ring was.
    assert (1 - wall.added_share) * wall.cell_volumes.sum() == pytest.approx(ring.cell_volumes.sum(), rel=0.06)
    assert np.mean(angle_between(whole.field.at(ring.points), plain.field.fiber)) < 3
    nearest = whole.measures.whole.probe.nearest(ring.points, np.inf)
    assert np.mean(wall.aha_segment[nearest] == ring.aha_segment) > 0.85


def test_a_long_axis_slice_shows_the_ends_and_the_cones_hold_the_added_fibers(fits, phantom):
    field = fits[1].field
    wall = field.ventricle
    assert euler_number(wall) == 2 and wall.cell_volumes.min() > 0 and set(wall.aha_segment) == set(range(1, 18))
    assert np.linalg.norm([wall.landmarks.apex - phantom.apex, wall.landmarks.base - phantom.base], axis=1).max() < 4
    assert share_near(phantom, wall) > 0.97
    errors, cones = angle_between(field.fiber, phantom.fiber(wall.points))[wall.added], field.uncertainty[wall.added]
    assert errors.mean() < 15 and np.mean(errors <= cones) > 0.9
    assert field.uncertainty[~wall.added].mean() < cones.mean() < 50
    assert any("long-axis slice 3" in note for note in fits[1].messages)


def test_a_long_axis_slice_of_noise_is_not_used(fits):
    rng, scan = np.random.default_rng(0), fits[0].scan
    noise = [replace(one, pixels=rng.rayleigh(50, one.pixels.shape).astype(np.float32)) for one in scan.images]
    images = tuple(other if one.slice == 3 else one for one, other in zip(scan.images, noise, strict=True))
    result = completed_result(replace(fits[0], scan=replace(scan, images=images)), FitSettings(**MESH))
    assert "long-axis" not in result.notes[-1]


def test_what_was_added_stays_marked_through_saving_and_transfer(fits, phantom, tmp_path):
    labels, affine = slices_of(phantom, np.linspace(0, 1, 30))
    labels[50:] = 0
    roi = nibabel.Nifti1Image((labels == 1).astype(np.uint8), affine)
    plain, whole = (result.measure(roi) for result in fits)
    assert whole.rois == plain.rois
    loaded = cf.load_result(whole.save(tmp_path / "result"))
    wall = loaded.field.ventricle
    assert np.mean(wall.rois[0].nodes[wall.added]) == pytest.approx(0.5, abs=0.15)
    assert loaded.measures.roi_rows[0]["md"] == pytest.approx(plain.rois[0]["md"], rel=1e-3)
    assert loaded.measures.wall_row["helix_slope"] == pytest.approx(plain.summary["helix_slope"], rel=1e-3)
    assert "Its shape and its fibers are inferred" in (tmp_path / "result" / "report.html").read_text(encoding="utf-8")
    arrays = read_mesh(tmp_path / "result" / "fibers.vtu").point_data
    assert set(arrays["fiber_source"][wall.added]) == {INFERRED} and np.isnan(arrays["md"][wall.added]).all()

    cf.transfer(tmp_path / "result", out=tmp_path / "heart.vtu")
    mesh = read_mesh(tmp_path / "heart.vtu")
    sources, added = mesh.cell_data["fiber_source"], wall.added[wall.tetrahedra].all(axis=1)
    assert set(sources[added]) == {INFERRED} and set(sources) == {MEASURED, INFERRED}


@pytest.mark.parametrize(
    ("shape", "levels"),
    [
        ({}, (0.55,)),
        ({}, (0.03, 0.2, 0.37, 0.54)),
        ({"radius": 36.0, "length": 92.0, "thickness": 7.0}, (0.35, 0.55, 0.75)),
        ({"radius": 7.0, "length": 62.0, "thickness": 17.0, "septum": 22.0, "apex_thickness": 12.0}, (0.4, 0.55, 0.7)),
    ],
    ids=["one slice", "no base", "dilated", "hypertrophic"],
)
def test_any_ring_is_completed_near_the_true_wall(shape, levels):
    heart = make_phantom("clinic", axis=(0.5, -0.7, 0.5), **shape)
    ring = ventricle_from_labels(*slices_of(heart, levels), slice_thickness=8, **MESH)
    wall = completed(ring)
    assert ring.closed_apex == (levels[0] < 0.2)
    assert euler_number(wall) == 2 and wall.cell_volumes.min() > 0 and set(wall.aha_segment) == set(range(1, 18))
    assert share_near(heart, wall) > 0.85
    assert np.ptp(wall.points[wall.longitudinal == 1] @ heart.pose[:3, 2]) < 0.05


def test_the_given_long_axis_places_the_ends_and_a_right_wall_is_continued(phantom):
    ends = {"apex": phantom.apex, "base": np.array(phantom.base) + 10 * phantom.pose[:3, 2]}
    labels = slices_of(phantom, (0.45, 0.6, 0.75), right_wall=4.5)
    wall = completed(ventricle_from_labels(*labels, right_wall=4, slice_thickness=8, mesh_size=3, **ends))
    assert np.allclose([wall.landmarks.apex, wall.landmarks.base], list(ends.values()), atol=1)
    heights = (wall.points[wall.region == RIGHT_WALL] - phantom.apex) @ wall.landmarks.axis
    assert euler_number(wall) == 2 and heights.min() < 25 and heights.max() > 95


def test_a_whole_wall_stays_as_it_is(phantom_result, phantom_ventricle):
    result = completed_result(phantom_result, FitSettings())
    assert result.field is phantom_result.field and result.ring_field is None
    assert completed(phantom_ventricle).points is phantom_ventricle.points
