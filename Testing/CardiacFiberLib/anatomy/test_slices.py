"""Walls drawn on a few thick slices, against shapes in closed form."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.building import VentricleBuilder, ventricle_from_labels
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.meshes.locator import Locator

PIXEL, STEP = 2.5, 16.0
TO_BASE = np.array([0.6, -0.6, 0.53]) / np.linalg.norm([0.6, -0.6, 0.53])
POSE = Rotation.align_vectors([TO_BASE], [[0, 0, 1]])[0].as_matrix()
X, Y = (np.indices((56, 56)) - 27.8) * PIXEL


def ring(outer, inner, centre=(0, 0), *, right=False):
    """One slice: 1 wall, 2 left blood and, if asked, 3 right blood from 130° to 230°."""
    radius = np.hypot(X - centre[0], Y - centre[1])
    crescent = right & (radius < outer + 12) & (np.abs(np.angle(-X - 1j * Y, deg=True)) < 50)
    return np.select([radius < inner, radius < outer, crescent], [2, 1, 3]).astype(np.uint8)


def cone(*, right=False):
    """Three slices of a wall that is 10 mm thick in plane and widens by 0.2 mm per mm."""
    return [ring(27 + 0.2 * STEP * k, 17 + 0.2 * STEP * k, right=right) for k in range(3)]


def build(slices, *, reverse=False, **options):
    """The ventricle of slices that are listed from the apex, and stored that way or in `reverse`."""
    affine = np.eye(4)
    affine[:3] = POSE @ np.column_stack([np.diag([PIXEL, PIXEL, STEP]), [X[0, 0], Y[0, 0], 0]])
    if reverse:
        slices, affine = slices[::-1], affine + np.outer(affine[:, 2], [0, 0, -2, len(slices) - 1])
    return ventricle_from_labels(np.dstack(slices), affine, **{"slice_thickness": 8.0, "mesh_size": 3.5} | options)


def cylindrical(ventricle):
    """Each node's radius and height, and the outward direction's component along the axis."""
    local = ventricle.points @ POSE
    return np.hypot(local[:, 0], local[:, 1]), local[:, 2], ventricle.frame[:, 2] @ TO_BASE


def thirds(ventricle, count):
    """For each slice, the set of 0 basal, 1 mid and 2 apical among its nodes."""
    height = cylindrical(ventricle)[1]
    return [set((ventricle.aha_segment[np.abs(height - STEP * k) < 3.9] - 1) // 6) for k in range(count)]


@pytest.mark.parametrize(("reverse", "mesh_size"), [(False, None), (True, 3.5)])
def test_the_gaps_between_pixelated_slices_are_filled_below_a_pixel(reverse, mesh_size):
    ventricle = build(cone(), reverse=reverse, mesh_size=mesh_size)
    radius, height, tilt = cylindrical(ventricle)
    error = 10 * ventricle.depth - (radius - 17 - 0.2 * height)
    assert (height.min(), height.max()) == pytest.approx((-4, 36), abs=0.1)
    assert abs(error.mean()) < 0.1 and np.abs(error).mean() < 0.25
    assert np.abs(tilt + 0.2 / np.hypot(1, 0.2)).mean() < 0.03
    assert ventricle.landmarks.axis @ TO_BASE > 0.9999


def test_shifted_slices_keep_their_places_and_do_not_tilt_the_frame():
    ventricle = build([ring(30, 20, centre) for centre in ((0, 0), (6, 0), (0, 0), (6, 0), (0, 0))])
    local = ventricle.points @ POSE
    on_second = np.abs(local[:, 2] - STEP) < 1.5
    radius = np.hypot(local[on_second, 0] - 6, local[on_second, 1])
    assert np.abs(10 * ventricle.depth[on_second] - (radius - 20)).mean() < 0.3
    # The surfaces themselves lean by 20° between the slices.
    assert np.degrees(np.abs(cylindrical(ventricle)[2]).mean()) < 3


def test_a_kept_ring_is_built_anew_for_an_axis_that_turns_it_over():
    affine = np.eye(4)
    affine[:3] = POSE @ np.column_stack([np.diag([PIXEL, PIXEL, STEP]), [X[0, 0], Y[0, 0], 0]])
    builder = VentricleBuilder.from_labels(ring(32, 22)[:, :, None], affine, mesh_size=3.5)
    assert cylindrical(builder.ventricle())[2].mean() < -0.08
    turned = builder.ventricle(base=-4 * TO_BASE, apex=4 * TO_BASE)
    assert cylindrical(turned)[2].mean() > 0.08
    assert not any("which end is the base" in note for note in turned.notes)
    assert any("where a patient's base usually does" in note for note in turned.notes)
    assert builder.ventricle(base=-5 * TO_BASE + 1, apex=4 * TO_BASE).points is turned.points


def test_one_slice_narrows_towards_the_patients_apex_and_is_as_thick_as_the_slice():
    ventricle = build([ring(32, 22)], reverse=True)
    _, height, tilt = cylindrical(ventricle)
    assert ventricle.landmarks.axis @ TO_BASE > 0.9999
    assert np.ptp(height) == pytest.approx(8, abs=0.1)
    assert -0.25 < tilt.mean() < -0.08
    assert not ventricle.aha_segment.any()


def test_with_right_blood_the_slices_get_segments_and_the_insertion_with_a_note():
    ventricle = build(cone(right=True))
    assert thirds(ventricle, 3)[1] == {1}
    assert any("estimated" in note and "`slice_levels=`" in note for note in ventricle.notes)
    x, y, _ = ventricle.landmarks.rv_insertion @ POSE
    assert np.degrees(np.arctan2(y, x)) % 360 == pytest.approx(230, abs=6)


@pytest.mark.parametrize("reverse", [False, True])
def test_named_levels_set_each_slices_third(reverse):
    names = ["apical", "apical", "mid"]
    ventricle = build(cone(), reverse=reverse, slice_levels=names[::-1] if reverse else names)
    assert thirds(ventricle, 3) == [{2}, {2}, {1}]
    assert not any("estimated" in note for note in ventricle.notes)


def test_a_scans_levels_may_name_slices_that_were_not_drawn():
    centres = np.outer([32, 16, 0, -16], TO_BASE)
    ventricle = build(cone()[:2], slice_levels=["basal", "basal", "mid", "apical"], slice_centres=centres)
    assert thirds(ventricle, 2) == [{1}, {0}]


def test_names_decide_which_end_is_the_base_where_the_shape_does_not():
    ventricle = build([ring(30, 20)] * 2, slice_levels=["basal", "mid"])
    assert ventricle.landmarks.axis @ TO_BASE < -0.999


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["basal", "mid", "apical"], "from the apex to the base"),
        (["apical", "basal", "mid"], "from the apex to the base"),
        (["mid", "basal"], "2 names for 3 slices"),
        (["mid", "mid", "top"], "'top'"),
    ],
)
def test_wrong_levels_are_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        build([ring(22, 12), ring(28, 18), ring(32, 22)], slice_levels=names)


def test_a_systolic_wall_with_one_pixel_of_cavity_is_told_from_the_right_ventricle():
    ventricle = build([ring(25, 1.5, right=True)], mesh_size=3.0)  # no wider than the cavity
    radius = cylindrical(ventricle)[0]
    assert np.abs(ventricle.depth - (radius - 1.6) / 23.4).mean() < 0.03


def test_a_solid_disc_is_refused():
    with pytest.raises(InputError, match="encloses no cavity"):
        build([ring(25, 0)])


def test_a_c_is_closed_by_its_own_arc():
    wall = (ring(32, 23) == 1) & (np.abs(np.angle(X + 1j * Y, deg=True)) > 35)
    ventricle = build([wall.astype(np.uint8)])
    assert np.abs(9 * ventricle.depth - (cylindrical(ventricle)[0] - 23)).max() < 2


@pytest.mark.parametrize("seed", range(3))
def test_a_ragged_slice_of_an_excised_heart_gives_a_smooth_ring(seed):
    rng, radius = np.random.default_rng(seed), np.hypot(*(np.indices((90, 90)) - 44.5))
    rough = radius + 6 * ndimage.gaussian_filter(rng.normal(size=radius.shape), 1)
    mask = (rough > 14) & (rough < 32) & (rng.random(radius.shape) > 0.04)
    ventricle = ventricle_from_labels(mask[:, :, None], np.diag([1, 1, 2, 1.0]))
    found = np.hypot(*(ventricle.points[:, :2] - 44.5).T)
    assert np.abs(ventricle.depth - (found - 14) / 18).mean() < 0.07


@pytest.mark.parametrize(("axis", "side"), [(0, "right"), (1, "anterior"), (2, "superior")])
def test_a_wall_that_the_images_edge_cuts_off_is_refused(phantom_labels, axis, side):
    labels, affine = phantom_labels
    edge = int(np.quantile(np.nonzero(labels == 1)[axis], 0.9))
    with pytest.raises(InputError, match=f"cuts off the wall on its {side} side"):
        ventricle_from_labels(labels.take(range(edge), axis), affine)


def test_a_tight_box_is_no_cut_but_a_smaller_one_is():
    labels = np.dstack(cone())
    tight = labels[ndimage.find_objects((labels > 0).astype(int))[0]]
    affine = np.diag([PIXEL, PIXEL, STEP, 1])
    ventricle = ventricle_from_labels(tight, affine, mesh_size=3.5)
    drawn = np.argwhere(tight == 1) * [PIXEL, PIXEL, STEP]
    assert Locator(ventricle.points, ventricle.tetrahedra).matrix(drawn)[1].max() < 1
    with pytest.raises(InputError, match="cuts off the wall"):
        ventricle_from_labels(tight[3:], affine)


@pytest.mark.parametrize("planes", [1, 4])
def test_an_outline_copied_to_the_next_slice_counts_as_a_slice(planes):
    labels = np.dstack([ring(26, 16), ring(30, 20), ring(30, 20)]).repeat(planes, axis=2)
    affine = np.diag([PIXEL, PIXEL, 10 / planes, 1])
    names = ["apical", "mid", "basal"]
    ventricle = ventricle_from_labels(labels, affine, slice_levels=names, slice_thickness=10, mesh_size=3.5)
    assert np.ptp(ventricle.points[:, 2]) == pytest.approx(30, abs=0.1)


def test_a_vessel_that_the_images_edge_cuts_off_is_no_cut_of_the_wall(phantom_labels, phantom):
    labels, affine = phantom_labels
    labels = np.pad(labels, [(0, 0), (0, 0), (0, 20)])
    top = np.argwhere(labels == 1)[np.argmax(np.nonzero(labels == 1)[2])]
    x, y, z = np.indices(labels.shape) - top[:, None, None, None]
    vessel = (np.abs(np.hypot(x, y) - 4) < 1.5) & (z > -3) & (labels == 0)
    ventricle = ventricle_from_labels((labels == 1) | vessel, affine, mesh_size=4.0)
    assert ventricle.landmarks.axis @ phantom.pose[:3, 2] > 0.98


@pytest.mark.parametrize("margin", [0, 3])
def test_a_mask_of_the_whole_heart_is_refused_for_its_lack_of_a_cavity(shared, margin):
    (labels,), affine, *_ = read_labels(next((shared / "segmentations").glob("ct-whole-heart*")))
    heart = labels[::3, ::3, ::3] > 0
    heart = np.pad(heart[ndimage.find_objects(heart.astype(int))[0]][:, :, :-6], margin)
    with pytest.raises(InputError, match="encloses no cavity"):
        ventricle_from_labels(heart, affine @ np.diag([3, 3, 3, 1]))
