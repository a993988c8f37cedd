"""The mesh and its coordinates, against the phantom's closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.building import VentricleBuilder, ventricle_from_labels
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.errors import InputError, RepairableError
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.meshes.mesh import signed_volumes
from CardiacFiberLib.simulation.heart import label_image, to_heart
from CardiacFiberLib.simulation.phantom import make_family, make_phantom


def assert_sound(ventricle):
    cells = ventricle.tetrahedra
    assert signed_volumes(ventricle.points, cells).min() > 0
    assert len(np.unique(cells)) == len(ventricle.points)
    faces = np.sort(cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3))
    assert np.unique(np.ravel_multi_index(faces.T, [len(ventricle.points)] * 3), return_counts=True)[1].max() == 2
    assert np.allclose(ventricle.frame @ ventricle.frame.transpose(0, 2, 1), np.eye(3), atol=1e-4)
    assert np.allclose(np.cross(ventricle.frame[:, 1], ventricle.frame[:, 2]), ventricle.frame[:, 0], atol=1e-4)
    for values in (ventricle.depth, ventricle.circumferential, ventricle.longitudinal):
        assert 0 <= values.min() < 0.05 < 0.95 < values.max() <= 1


def test_the_mesh_is_sound_and_has_the_walls_volume(phantom, phantom_ventricle):
    assert_sound(phantom_ventricle)
    exact = signed_volumes(*phantom.mesh(2.0)).sum()
    assert phantom_ventricle.node_volumes().sum() == pytest.approx(exact, rel=0.02)


def test_the_landmarks_are_found(phantom, phantom_ventricle):
    marks = phantom_ventricle.landmarks
    assert marks.axis @ phantom.pose[:3, 2] > np.cos(np.radians(1))
    assert np.linalg.norm(marks.apex - phantom.apex) < 2
    found, true = (to_heart(phantom.pose, point)[:2] @ [1, 1j] for point in (marks.rv_insertion, phantom.rv_insertion))
    assert abs(np.angle(found / true, deg=True)) < 10
    assert marks.rv_source == "anatomy"


def test_depth_is_linear_in_distance_and_the_frame_points_outward_and_up(phantom, phantom_ventricle):
    local = to_heart(phantom.pose, phantom_ventricle.points)
    basal, radius = local[:, 2] > -6, np.hypot(local[:, 0], local[:, 1])
    assert np.abs(phantom_ventricle.depth - (radius - 24) / 9.5)[basal].mean() < 0.025
    slope = np.sum(phantom_ventricle.depth_gradient * phantom_ventricle.frame[:, 2], axis=1)
    assert np.median(slope[basal]) == pytest.approx(1 / 9.5, rel=0.03)
    frame = phantom_ventricle.frame[basal] @ phantom.pose[:3, :3]
    assert np.mean(np.sum(frame[:, 2, :2] * local[basal, :2], axis=1) / radius[basal]) > 0.995
    assert frame[:, 1, 2].mean() > 0.995


def test_the_septal_segments_face_the_right_ventricle(phantom, phantom_ventricle):
    local, segment = to_heart(phantom.pose, phantom_ventricle.points), phantom_ventricle.aha_segment
    centres = np.array([local[segment == number].mean(axis=0) for number in range(1, 18)])
    assert set(np.argsort(centres[:, 0])[:5] + 1) == {2, 3, 8, 9, 14}
    assert centres[:6, 2].min() > centres[6:12, 2].max() > centres[12:16, 2].max() > centres[16, 2]
    assert centres[0, 1] < 0 < centres[3, 1]


@pytest.mark.parametrize("seed", range(2))
def test_pose_storage_order_and_label_values_change_nothing(seed, phantom_labels, phantom_ventricle):
    rng, (labels, affine) = np.random.default_rng(seed), phantom_labels
    move, order = np.eye(4), rng.permutation(3)
    move[:3] = np.column_stack([Rotation.random(random_state=seed).as_matrix(), rng.normal(0, 100, 3)])
    labels, affine = labels.transpose(order)[::-1], affine[:, [*order, 3]]
    affine = affine + np.outer(affine[:, 0], [-2, 0, 0, len(labels) - 1])
    moved = ventricle_from_labels(np.r_[0, rng.permutation(900)[:3] + 1.0][labels], move @ affine, mesh_size=3.5)
    weights = Locator(moved.points, moved.tetrahedra).matrix(phantom_ventricle.points @ move[:3, :3].T + move[:3, 3])[0]
    assert np.abs(weights @ moved.depth - phantom_ventricle.depth).mean() < 0.015
    assert np.median(angle_between(weights @ moved.frame[:, 0], phantom_ventricle.frame[:, 0] @ move[:3, :3].T)) < 1
    turn = weights @ np.exp(2j * np.pi * moved.circumferential) / np.exp(2j * np.pi * phantom_ventricle.circumferential)
    assert np.median(np.abs(np.angle(turn, deg=True))) < 4


def test_islands_holes_and_papillary_muscles_do_not_move_the_wall(phantom, phantom_labels, phantom_ventricle):
    labels, affine = phantom_labels[0].copy(), phantom_labels[1]
    local = to_heart(phantom.pose, np.indices(labels.shape).reshape(3, -1).T @ affine[:3, :3].T + affine[:3, 3])
    muscle = (np.linalg.norm((local - [17, 0, -35]) / [5, 4, 14], axis=1) < 1).reshape(labels.shape)
    labels[muscle & (labels == 2)] = 1
    labels[tuple(np.argwhere(labels == 1)[::400].T)] = 0
    labels[1:4, 1:4, 1:4] = 1
    ventricle = ventricle_from_labels(labels, affine, mesh_size=3.5)
    assert_sound(ventricle)
    assert Locator(phantom_ventricle.points, phantom_ventricle.tetrahedra).matrix(ventricle.points)[1].max() < 2.5


def test_a_mouse_gets_the_same_mesh_in_small(phantom_labels, phantom_ventricle):
    labels, affine = phantom_labels
    mouse = ventricle_from_labels(labels, np.diag([0.08, 0.08, 0.08, 1]) @ affine, mesh_size=0.28)
    distance, nearest = KDTree(phantom_ventricle.points).query(mouse.points / 0.08)
    assert np.median(distance) < 1.5
    assert np.mean(mouse.aha_segment == phantom_ventricle.aha_segment[nearest]) > 0.9


def test_without_a_right_ventricle_the_insertion_comes_from_the_orientation_and_says_so():
    ventricle = ventricle_from_labels(*label_image(make_phantom("clinic", right_ventricle=0.0), 2.0), mesh_size=5)
    assert ventricle.landmarks.rv_source == "orientation"
    assert "patient's orientation" in " ".join(ventricle.notes)
    assert (ventricle.landmarks.rv_insertion - ventricle.landmarks.base)[2] > -10


def test_the_users_insertion_turns_the_segments(phantom, phantom_labels):
    opposite = phantom.pose[:3] @ [*(to_heart(phantom.pose, phantom.rv_insertion) * [-1, -1, 1]), 1]
    ventricle = ventricle_from_labels(*phantom_labels, rv_insertion=opposite, mesh_size=5)
    assert to_heart(phantom.pose, ventricle.points)[ventricle.aha_segment == 2, 0].mean() > 15


def test_a_dragged_axis_keeps_the_mesh_and_gives_what_a_new_build_gives(phantom, phantom_labels):
    builder = VentricleBuilder.from_labels(*phantom_labels, mesh_size=5)
    first, axis = builder.ventricle(), {"base": np.add(phantom.base, [4, 4, 2]), "apex": phantom.apex}
    dragged, anew = builder.ventricle(**axis), ventricle_from_labels(*phantom_labels, mesh_size=5, **axis)
    assert dragged.points is first.points and dragged.tissues is first.tissues
    assert angle_between(dragged.frame[:, 0], first.frame[:, 0]).mean() > 1
    for name in ("points", "depth", "circumferential", "longitudinal", "frame", "aha_segment"):
        assert np.array_equal(getattr(dragged, name), getattr(anew, name))
    with pytest.raises(RepairableError, match="upside down"):
        builder.ventricle(base=phantom.apex, apex=phantom.base)


def test_an_axis_upside_down_is_refused_with_its_repair(phantom, phantom_labels):
    with pytest.raises(RepairableError, match="upside down") as refusal:
        ventricle_from_labels(*phantom_labels, base=phantom.apex, apex=phantom.base)
    assert np.allclose(refusal.value.choices[0][1]["apex"], phantom.apex)


def test_an_axis_outside_the_heart_is_refused(phantom, phantom_labels):
    with pytest.raises(InputError, match=r"axis|base|apex"):
        ventricle_from_labels(*phantom_labels, base=np.add(phantom.base, 150), apex=phantom.apex + 150)


@pytest.mark.parametrize(("factor", "options", "cause"), [(0, {}, "empty|no label"), (1, {"myocardium": "7"}, "7")])
def test_an_empty_wall_is_refused(phantom_labels, factor, options, cause):
    with pytest.raises(InputError, match=cause):
        ventricle_from_labels(phantom_labels[0] * factor, phantom_labels[1], **options)


@pytest.mark.parametrize(
    ("name", "wall"),
    [
        ("cine-diastole", [2]),
        ("cine-systole", [2]),
        ("lge-oblique", [2]),
        ("lge-infarct", [2, 3, 4]),
        ("ct-whole-heart", [205]),
    ],
)
def test_a_patients_wall_is_found_and_keeps_its_volume(shared, name, wall):
    path = next((shared / "segmentations").glob(f"{name}.*"))
    ventricle, (layers, affine, *_) = load_ventricle(path, mesh_size=3), read_labels(path)
    assert_sound(ventricle)
    drawn = np.argwhere(np.isin(layers[0], wall))
    index = (ventricle.points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
    uncapped = np.all((index > drawn.min(axis=0) - 0.6) & (index < drawn.max(axis=0) + 0.6), axis=1)
    assert ventricle.node_volumes()[uncapped].sum() == pytest.approx(
        len(drawn) * abs(np.linalg.det(affine[:3, :3])), rel=0.1
    )


@pytest.mark.parametrize(
    ("kind", "seed", "axis", "voxel"),
    [("clinic", 30, (0.583, -0.663, 0.383), 1.3), ("hypertrophic", 66, (-0.42, -0.38, -0.82), (1.0, 1.0, 3.0))],
)
def test_an_oblique_wall_keeps_its_base(kind, seed, axis, voxel):
    labels, affine = label_image(replace(make_family(1, seed, kind)[0], axis=axis), voxel)
    ventricle = ventricle_from_labels((labels == 1).astype(np.uint8), affine, mesh_size=3.5)
    drawn = np.sum(labels == 1) * abs(np.linalg.det(affine))
    assert ventricle.node_volumes().sum() == pytest.approx(drawn, rel=0.04)
