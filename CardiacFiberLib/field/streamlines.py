"""Evenly spread points in the wall, and the curves that follow the fibers from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes
from .field import FiberField
from .interpolation import interpolate_lines

_SHARPEST_TURN = np.cos(np.radians(40))


@dataclass(frozen=True, eq=False)
class Streamlines:
    """Curves along the fibers.

    points: (lines, steps, 3) in RAS mm. reached: (lines, steps), False past a line's ends.
    weights: (lines * steps, nodes), which carry node values to the points.
    """

    points: np.ndarray
    reached: np.ndarray
    weights: sparse.csr_matrix


def scatter_in_wall(ventricle: Ventricle, count: int) -> sparse.csr_matrix:
    """Spread about `count` points evenly in the wall, in a fixed random order. Returns weights (points, nodes)."""
    generator = np.random.default_rng(0)
    volumes = signed_volumes(ventricle.points, ventricle.tetrahedra)
    corners = ventricle.tetrahedra[generator.choice(len(volumes), 8 * count, p=volumes / volumes.sum())]
    shares = generator.dirichlet(np.ones(4), len(corners))
    lattice = np.einsum("nk,nkj->nj", shares, ventricle.points[corners]) / np.cbrt(volumes.sum() / count)
    # Of the candidates in each box of a lattice, the one nearest its centre stays, unless the wall only grazes it.
    offsets = np.linalg.norm(lattice - np.round(lattice), axis=1)
    order = np.argsort(offsets)
    kept = np.sort(order[np.unique(np.round(lattice[order]), axis=0, return_index=True)[1]])
    kept = kept[offsets[kept] < 0.55]
    rows = 4 * np.arange(len(kept) + 1)
    return sparse.csr_matrix((shares[kept].ravel(), corners[kept].ravel(), rows), (len(kept), len(ventricle.points)))


def trace(field: FiberField, seeds: np.ndarray, step: float, steps: int) -> Streamlines:
    """Follow the fibers both ways from seeds (n, 3), by the midpoint rule with `steps` of `step` mm.

    A line ends where it leaves the wall or kinks.
    """
    locator = Locator(field.ventricle.points, field.ventricle.tetrahedra)

    def along(weights: sparse.csr_matrix, heading: np.ndarray) -> np.ndarray:
        fibers = interpolate_lines(weights, field.fiber)
        return np.where(np.sum(fibers * heading, axis=1, keepdims=True) < 0, -fibers, fibers)

    at_seeds = locator.matrix(seeds)[0]
    first = interpolate_lines(at_seeds, field.fiber)
    halves = []
    for sign in (-1, 1):
        position, heading, alive = seeds.copy(), sign * first, np.ones(len(seeds), bool)
        stops = []
        for _ in range(steps):
            middle = along(locator.matrix(position + step / 2 * heading)[0], heading)
            weights, outside = locator.matrix(position + step * middle)
            onward = along(weights, middle)
            alive = alive & (outside < step / 10) & (np.sum(onward * heading, axis=1) > _SHARPEST_TURN)
            # An ended line rests at its seed, inside the wall, where looking it up is cheap.
            position = np.where(alive[:, None], position + step * middle, seeds)
            heading = np.where(alive[:, None], onward, first)
            stops.append((position, alive, weights))
        halves.append(stops)
    points, reached, matrices = zip(
        *halves[0][::-1], (seeds, np.ones(len(seeds), bool), at_seeds), *halves[1], strict=True
    )
    by_line = np.arange(len(matrices) * len(seeds)).reshape(len(matrices), -1).T.ravel()
    return Streamlines(np.stack(points, 1), np.stack(reached, 1), sparse.vstack(matrices, format="csr")[by_line])
