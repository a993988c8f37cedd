"""Streamlines of a field of circles."""

import numpy as np

from CardiacFiberLib.estimators.lowrank.atlas import Extent, template_ventricle
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.field.streamlines import trace
from CardiacFiberLib.meshes.locator import CellWalker, Locator

RING = template_ventricle(Extent(False, None, 1.0))
LOCATOR, WALKER = Locator(RING.points, RING.tetrahedra), CellWalker(RING.points, RING.tetrahedra)
_PLACES = np.array([[27.0, 0, -10], [0, -30, -20]])
SEEDS = LOCATOR.cells(_PLACES), LOCATOR.matrix(_PLACES)[0].data.reshape(-1, 4)


def test_lines_follow_circles_whatever_the_fibers_signs():
    signs = np.random.default_rng(0).choice([-1, 1], (len(RING.points), 1))
    lines = trace(FiberField(RING, RING.frame[:, 0] * signs), WALKER, *SEEDS, 2.0, 20)
    assert lines.reached.all()
    assert np.abs(np.hypot(lines.points[..., 0], lines.points[..., 1]) - [[27], [30]]).max() < 0.15
    assert np.allclose(np.linalg.norm(lines.points[:, 2:] - lines.points[:, :-2], axis=2), 4, atol=0.02)
    assert np.allclose(lines.weights @ RING.points, lines.points.reshape(-1, 3), atol=0.01)


def test_lines_end_at_the_walls_ends():
    lines = trace(FiberField(RING, RING.frame[:, 1]), WALKER, *SEEDS, 3.0, 12)
    heights = np.sort(lines.points[0, lines.reached[0], 2])
    assert np.allclose(heights, np.arange(-28, 0, 3))
