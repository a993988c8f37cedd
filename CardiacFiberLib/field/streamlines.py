"""Evenly spread points in the wall, and the curves that follow the fibers from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..meshes.grid import unit
from ..meshes.locator import CellWalker, node_weights
from ..meshes.mesh import signed_volumes
from .field import FiberField

_MAX_TURN_COSINE = np.cos(np.radians(40))


@dataclass(frozen=True, eq=False)
class Streamlines:
    """Curves along the fibers.

    points: (lines, steps, 3) in RAS mm. reached: (lines, steps), False past a line's ends.
    weights: (lines * steps, nodes), which carry node values to the points.
    """

    points: np.ndarray
    reached: np.ndarray
    weights: sparse.csr_matrix


def scatter_in_wall(points: np.ndarray, tetrahedra: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread about `count` points evenly in a mesh, in a fixed random order.

    Returns the tetrahedron (n,) of each, and its barycentric coordinates (n, 4).
    """
    generator = np.random.default_rng(0)
    volumes = signed_volumes(points, tetrahedra)
    cells = generator.choice(len(volumes), 8 * count, p=volumes / volumes.sum())
    shares = generator.dirichlet(np.ones(4), len(cells))
    lattice = (node_weights(tetrahedra[cells], shares, len(points)) @ points) / np.cbrt(volumes.sum() / count)
    # Of the candidates in each box of a lattice, the one nearest its centre stays, unless the wall only grazes it.
    boxes = np.round(lattice).astype(int)
    offsets = np.linalg.norm(lattice - boxes, axis=1)
    numbers = np.ravel_multi_index(tuple((boxes - boxes.min(axis=0)).T), np.ptp(boxes, axis=0) + 1)
    order = np.argsort(offsets)
    kept = np.sort(order[np.unique(numbers[order], return_index=True)[1]])
    kept = kept[offsets[kept] < 0.55]
    return cells[kept], shares[kept]


def trace(
    field: FiberField, walker: CellWalker, cells: np.ndarray, shares: np.ndarray, step: float, steps: int
) -> Streamlines:
    """Follow the fibers both ways, with `steps` of `step` mm each way. A line ends where it leaves the wall or kinks.

    walker: that of the field's mesh. cells, shares: the seeds, as `scatter_in_wall` gives them.
    The two-step Adams-Bashforth rule, x' = x + step (3 f - f_previous) / 2, needs one lookup for each step.
    """
    tetrahedra, nodes = field.ventricle.tetrahedra, len(field.fiber)
    seeds = node_weights(tetrahedra[cells], shares, nodes) @ field.ventricle.points
    first = _direction(field.fiber[tetrahedra[cells]], shares, field.fiber[tetrahedra[cells, shares.argmax(axis=1)]])
    # Past its ends, a line rests at its seed.
    points, holders, places = (np.repeat(values[:, None], 2 * steps + 1, axis=1) for values in (seeds, cells, shares))
    reached = np.zeros(holders.shape, bool)
    reached[:, steps] = True
    # Both halves of all lines advance together.
    line, sign = np.tile(np.arange(len(cells)), 2), np.repeat([-1, 1], len(cells))
    heading = previous = sign[:, None] * first[line]
    for number in range(steps):
        here = line, steps + sign * number
        position = points[here] + step * unit(3 * heading - previous)
        cell, share, outside = walker.walk(holders[here], position)
        onward = _direction(field.fiber.take(tetrahedra.take(cell, axis=0), axis=0), share, heading)
        kept = (outside < step / 10) & (np.einsum("ij,ij->i", onward, heading) > _MAX_TURN_COSINE)
        line, sign, heading, previous = line[kept], sign[kept], onward[kept], heading[kept]
        there = line, steps + sign * (number + 1)
        points[there], holders[there], places[there], reached[there] = position[kept], cell[kept], share[kept], True
    return Streamlines(points, reached, node_weights(tetrahedra[holders.ravel()], places.reshape(-1, 4), nodes))


def _direction(fibers: np.ndarray, shares: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Average the fibers (n, 4, 3) of cells' corners, each with the sign that points along `heading` (n, 3)."""
    return unit(np.einsum("nk,nkj->nj", np.copysign(shares, np.einsum("nkj,nj->nk", fibers, heading)), fibers))
