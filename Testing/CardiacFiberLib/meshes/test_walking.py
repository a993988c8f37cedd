"""Walking through cells and filling them find what VTK's search finds."""

import numpy as np

from CardiacFiberLib.estimators.lowrank.atlas import Extent, template_ventricle
from CardiacFiberLib.field.streamlines import scatter_in_wall
from CardiacFiberLib.meshes.locator import CellWalker, Locator, fill_cells
from CardiacFiberLib.meshes.mesh import boundary_triangles

RING = template_ventricle(Extent(False, None, 1.0))
POINTS, TETRAHEDRA = RING.points, RING.tetrahedra


def places(points, cells, shares):
    return np.einsum("nk,nkj->nj", shares, points[TETRAHEDRA[cells]])


def test_a_walk_ends_at_its_target_or_says_that_it_is_outside():
    walker, (cells, shares) = CellWalker(POINTS, TETRAHEDRA), scatter_in_wall(POINTS, TETRAHEDRA, 500)
    targets = places(POINTS, cells, shares) + np.random.default_rng(0).normal(0, 1.5, (len(cells), 3))
    cells, shares, outside = walker.walk(cells, targets)
    distance = Locator(POINTS, TETRAHEDRA).matrix(targets)[1]
    assert 50 < np.sum(distance > 0) < 300
    assert np.allclose(outside[distance == 0], 0, atol=1e-3)
    assert np.all(outside[distance > 0.3] > 0.2)
    assert np.allclose(places(POINTS, cells, shares)[distance == 0], targets[distance == 0], atol=1e-2)
    assert {*map(frozenset, walker.boundary_triangles())} == {*map(frozenset, boundary_triangles(TETRAHEDRA))}


def test_filling_gives_the_voxels_in_the_mesh_of_a_grid_that_cuts_it():
    points, shape = POINTS / 1.7 + [5.13, 21.21, 12.37], (30, 25, 11)
    voxels, cells, shares = fill_cells(points, TETRAHEDRA, shape)
    every = np.argwhere(np.ones(shape))
    inside = every[Locator(points, TETRAHEDRA).cells(every) >= 0]
    assert len(inside) > 1000
    assert np.array_equal(np.unique(voxels, axis=0), inside)
    assert np.allclose(places(points, cells, shares), voxels, atol=1e-3)
    assert not len(fill_cells(points + 1000, TETRAHEDRA, shape)[0])
