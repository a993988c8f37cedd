"""The mesher, the harmonic fields and the locator, on a hollow ball whose answers are known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from CardiacFiberLib.meshes.grid import smooth_distance
from CardiacFiberLib.meshes.laplace import LinearElements
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.meshes.mesh import boundary_triangles, signed_volumes
from CardiacFiberLib.meshes.mesher import mesh_region

INNER, OUTER, CENTRE = 8.0, 17.0, 20.3
RADIUS = np.linalg.norm(np.indices((42, 42, 42)) - CENTRE, axis=0)


@pytest.fixture(scope="module")
def ball():
    points, cells, on = mesh_region([RADIUS - OUTER, INNER - RADIUS], 2.0)
    return points - CENTRE, cells, on


def test_the_mesh_has_the_volume_and_its_surface_nodes_lie_on_the_spheres(ball):
    points, cells, on = ball
    volumes, radius = signed_volumes(points, cells), np.linalg.norm(points, axis=1)
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(4 / 3 * np.pi * (OUTER**3 - INNER**3), rel=0.01)
    assert np.abs(radius[on[:, 0]] - OUTER).max() < 0.1 and np.abs(radius[on[:, 1]] - INNER).max() < 0.1


def test_the_boundary_lies_on_the_spheres_and_encloses_the_volume(ball):
    points, cells, on = ball
    triangles = boundary_triangles(cells)
    assert on.any(axis=1)[triangles].all()
    assert np.linalg.det(points[triangles]).sum() / 6 == pytest.approx(signed_volumes(points, cells).sum())


def test_the_harmonic_field_falls_as_one_over_the_radius_and_its_paths_are_radial(ball):
    points, cells, on = ball
    elements, radius = LinearElements(points, cells), np.linalg.norm(points, axis=1)
    field = elements.harmonic(on.any(axis=1), on[:, 0].astype(float))
    assert np.abs(field - (1 / INNER - 1 / radius) / (1 / INNER - 1 / OUTER)).mean() < 0.01
    ahead, behind = np.where(on, 0, np.nan).T
    behind, ahead = elements.path_lengths(field, elements.direction(field, 1), behind, ahead)
    assert np.abs(behind - (radius - INNER)).mean() < 0.1
    assert np.abs(ahead - (OUTER - radius)).mean() < 0.1


def test_the_gradient_of_linear_values_is_exact_and_unused_nodes_have_none(ball):
    points, cells, _ = ball
    cells, slopes = cells[np.all(points[cells, 0] > 0, axis=1)], np.random.default_rng(0).normal(size=(3, 5))
    elements, used = LinearElements(points, cells), np.isin(np.arange(len(points)), cells)
    gradients = elements.gradient(points @ slopes + 3)
    assert np.abs(gradients[used] - slopes).max() < 1e-3
    assert not gradients[~used].any()
    assert elements.gradient(points @ slopes[:, 0]) == pytest.approx(gradients[..., 0], abs=1e-3)


def test_the_locator_reproduces_positions_inside_and_distances_outside(ball):
    points, cells, _ = ball
    queries = np.random.default_rng(0).uniform(-20, 20, (2000, 3))
    weights, distance = Locator(points, cells).matrix(queries)
    radius = np.linalg.norm(queries, axis=1)
    assert distance == pytest.approx(np.maximum(0, np.maximum(radius - OUTER, INNER - radius)), abs=0.25)
    assert np.linalg.norm(weights @ points - queries, axis=1) == pytest.approx(distance, abs=3e-3)


def test_smoothing_keeps_a_cavity_that_is_narrower_than_the_blur():
    tube = np.linalg.norm(np.indices((30, 30)) - 14.5, axis=0) < 1.6
    assert smooth_distance(tube.astype(np.float32), 1.0).min() < 0


def test_smoothing_a_ball_of_voxels_does_not_shrink_it():
    near = np.abs(RADIUS - INNER) < 1
    error = (smooth_distance((RADIUS < INNER).astype(np.float32), 1.0) - (RADIUS - INNER))[near]
    assert abs(error.mean()) < 0.06 and error.std() < 0.08


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_search_without_enough_memory_raises_an_error_and_does_not_abort():
    script = """
import resource, numpy as np
from CardiacFiberLib.meshes.locator import Locator
points = np.random.default_rng(0).random((100_000, 3))
Locator(points, np.arange(4)[None]).cells(points[:1])
cells = np.arange(4_000_000).reshape(-1, 4) % len(points)
points = np.cumsum(points - 0.5, axis=0)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 70 * 2**20, resource.getrlimit(resource.RLIMIT_AS)[1]))
Locator(points, cells).cells(points)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[3], capture_output=True, check=False
    )
    assert (done.returncode, b"MemoryError" in done.stderr) == (1, True)
