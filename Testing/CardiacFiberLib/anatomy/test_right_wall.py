"""A right wall that is built around the right blood, against shapes in closed form."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.anatomy.facets import tag_facets
from CardiacFiberLib.anatomy.ventricle import LEFT_WALL, RIGHT_WALL
from CardiacFiberLib.field.field import RULED
from CardiacFiberLib.meshes.quality import count_pinches

VOXEL = 2.0
X, Y, Z = np.meshgrid(*(np.arange(*ends, VOXEL) for ends in ((-55, 40), (-41, 42), (-65, 0))), indexing="ij")
RIGHT_CENTRE, RIGHT_RADIUS = np.array([-22, 0, -6]), 27


def heart(right_top=0.0, right_radius=RIGHT_RADIUS):
    """Half a spheroid with a wall of 10 mm, and against it a ball of right blood that is cut off at `right_top`."""
    right = (np.linalg.norm(np.stack([X, Y, Z], axis=-1) - RIGHT_CENTRE, axis=-1) < right_radius) & (right_top > Z)
    inner, outer = ((X**2 + Y**2) / width**2 + (Z / length) ** 2 < 1 for width, length in ((20, 50), (30, 60)))
    return np.select([inner, outer, right], [2, 1, 3]).astype(np.uint8)


def build(labels, seed=0, **options):
    """The ventricle in a random pose, and its nodes in the labels' own axes."""
    turn, affine = Rotation.random(random_state=seed).as_matrix(), np.eye(4)
    affine[:3] = turn @ np.column_stack([VOXEL * np.eye(3), [X.min(), Y.min(), Z.min()]])
    ventricle = ventricle_from_labels(labels, affine, **{"right_wall": "auto", "mesh_size": 3.0} | options)
    return ventricle, ventricle.points @ turn


def euler_number(triangles):
    edges = np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0)
    return len(np.unique(triangles)) - len(edges) + len(triangles)


def check_sound(ventricle):
    """Each endocardium and the epicardium is a disc, and the base one with two holes."""
    facets = tag_facets(ventricle)
    assert ventricle.cell_volumes.min() > 0 and count_pinches(facets.triangles) == 0
    numbers = {name: euler_number(surface.triangles) for name, surface in facets.surfaces()}
    assert numbers == {"base": -1, "rv_endocardium": 1, "lv_endocardium": 1, "epicardium": 1}
    return dict(facets.surfaces())


@pytest.mark.parametrize(("seed", "given", "thickness"), [(0, None, 3.5), (1, 6.0, 6.0)])
def test_the_wall_lines_the_blood_at_its_thickness(seed, given, thickness):
    ventricle, points = build(heart(), seed, right_wall_thickness=given)
    surfaces = check_sound(ventricle)
    free = (points[:, 0] < -38) & (points[:, 2] < -6)
    for name, radius in (("rv_endocardium", RIGHT_RADIUS), ("epicardium", RIGHT_RADIUS + thickness)):
        nodes = np.intersect1d(surfaces[name].triangles, np.flatnonzero(free))
        assert np.linalg.norm(points[nodes] - RIGHT_CENTRE, axis=1).mean() == pytest.approx(radius, abs=VOXEL / 3)
    septum = (
        (ventricle.region == LEFT_WALL) & (ventricle.depth == 1) & (np.linalg.norm(points - [-29, 0, -12], axis=1) < 9)
    )
    assert septum.any() and np.isin(np.flatnonzero(septum), surfaces["rv_endocardium"].triangles).all()
    assert f"{thickness:g} mm was built" in " ".join(ventricle.notes)


def test_blood_that_ends_below_the_base_gets_no_lid():
    check_sound(build(heart(right_top=-10))[0])


def test_a_collapsed_cavity_leaves_the_left_ventricle_with_a_warning():
    labels = heart(right_radius=0)
    labels[(labels == 0) & ((X**2 + Y**2) / 32**2 + (Z / 61) ** 2 < 1) & (X < -12)] = 3
    ventricle = build(labels)[0]
    assert RIGHT_WALL not in ventricle.region
    assert "no_right_cavity" in [note.code for note in ventricle.notes]


def test_a_wall_that_is_too_thin_to_mesh_is_refused():
    with pytest.raises(cf.InputError, match=r"0\.5 mm does not suit this heart"):
        build(heart(), right_wall_thickness=0.5)


def test_nothing_is_measured_in_a_built_wall_and_the_left_wall_is_unharmed(
    tmp_path, phantom_labels, phantom_scan, phantom_result, error_of
):
    ventricle = ventricle_from_labels(*phantom_labels, right_wall="auto", mesh_size=3.5)
    result, left = cf.fit(phantom_scan.scan, ventricle), ventricle.region == LEFT_WALL
    assert error_of(result.field, where=left) < error_of(phantom_result.field) + 0.5
    assert result.summary["md"] == pytest.approx(phantom_result.summary["md"], rel=0.01)
    assert result.field.uncertainty[~left].min() > 45
    stored = cf.load_result(result.save(tmp_path / "result", report=False))
    assert np.all(stored.measures.pixels.region == LEFT_WALL)
    assert np.all(stored.measures.points["fiber_source"][~left] == RULED)
    assert [result.segments[-1][column] for column in ("name", "coverage", "md")] == ["right wall", 0, None]
