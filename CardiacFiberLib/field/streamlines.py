"""Evenly spread points in the wall, and the curves that follow the fibers from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes
from .field import FiberField
from .interpolation import interpolate_lines, unit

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


def trace(field: FiberField, seeds: np.ndarray, step: float, steps: int, locator: Locator | None = None) -> Streamlines:
    """Follow the fibers both ways from seeds (n, 3), with `steps` of `step` mm each way.

    A line ends where it leaves the wall or kinks. `locator` is that of the field's mesh, if the caller keeps one.
    The two-step Adams-Bashforth rule, x' = x + step (3 f - f_previous) / 2, needs one lookup for each step.
    """
    locator = locator or Locator(field.ventricle.points, field.ventricle.tetrahedra)
    at_seeds, count = locator.matrix(seeds)[0], 2 * steps + 1
    first = interpolate_lines(at_seeds, field.fiber)
    # Past its ends, a line rests at its seed.
    points, nodes, shares = (
        np.repeat(values[:, None], count, axis=1)
        for values in (seeds.astype(float), at_seeds.indices.reshape(-1, 4), at_seeds.data.reshape(-1, 4))
    )
    reached = np.zeros((len(seeds), count), bool)
    reached[:, steps] = True
    for sign in (-1, 1):
        alive, heading, previous = np.arange(len(seeds)), sign * first, sign * first
        for place in range(steps + sign, steps + sign * (steps + 1), sign):
            position = points[alive, place - sign] + step * unit(3 * heading - previous)
            weights, outside = locator.matrix(position, step / 10)
            onward = interpolate_lines(weights, field.fiber)
            turn = np.einsum("ij,ij->i", onward, heading)
            kept = (outside < step / 10) & (np.abs(turn) > _SHARPEST_TURN)
            alive, heading, previous = alive[kept], (onward * np.sign(turn)[:, None])[kept], heading[kept]
            points[alive, place], reached[alive, place] = position[kept], True
            nodes[alive, place] = weights.indices.reshape(-1, 4)[kept]
            shares[alive, place] = weights.data.reshape(-1, 4)[kept]
    rows = 4 * np.arange(reached.size + 1)
    weights = sparse.csr_matrix((shares.ravel(), nodes.ravel(), rows), (reached.size, len(field.fiber)))
    return Streamlines(points, reached, weights)
