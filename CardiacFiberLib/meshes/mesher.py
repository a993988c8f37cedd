"""Tetrahedra for any region that signed distances bound.

A body-centred cubic lattice is cut by each surface in turn. Nodes close to a surface first slide onto it along an edge,
which keeps the pieces well shaped (after Labelle and Shewchuk's isosurface stuffing, 2007). Every boundary node lies on
its surface, and edges where two surfaces meet stay sharp.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import permutations, product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from .grid import bounds, sample
from .mesh import boundary_triangles, signed_volumes
from .quality import count_pinches

# These three were chosen by judgement. They trade the number of cells against their shape.
_SLIDE = 0.36  # of an edge's length; a node that is nearer to a surface slides onto it
_ON_SURFACE = 0.01  # likewise; a node this near counts as on the surface, even if it cannot slide
_FLATTEST = 0.2  # of a cell's volume, which must be left after its nodes have slid

# A detail of a cell's size can make the boundary touch itself. The lattice is then laid again, moved by these cubes.
_SHIFTS = ((0, 0, 0), (0.25, 0.25, 0), (-0.25, 0, 0.25), (0, -0.25, -0.25), (0.5, 0, 0), (0.125, 0.375, 0.25))

# What is left of a cell, by its count of nodes (inside, outside). Nodes are sorted: inside, on the surface, outside,
# and by number within each. A pair is the cut of an edge. Quadrilaterals are split from their lowest node, as their
# other cell does.
_PIECES: dict[tuple[int, int], list[list]] = {
    (1, 1): [[0, 1, 2, (0, 3)]],
    (1, 2): [[0, 1, (0, 2), (0, 3)]],
    (1, 3): [[0, (0, 1), (0, 2), (0, 3)]],
    (2, 1): [[0, 1, (1, 3), 2], [0, (1, 3), (0, 3), 2]],
    (2, 2): [[0, 1, (1, 2), (1, 3)], [0, (1, 2), (1, 3), (0, 3)], [0, (0, 2), (1, 2), (0, 3)]],
    (3, 1): [[0, 1, 2, (2, 3)], [0, 1, (1, 3), (2, 3)], [0, (0, 3), (1, 3), (2, 3)]],
}


def mesh_region(distances: Sequence[np.ndarray], size: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mesh the largest connected part of the region where all distances are negative.

    distances: volumes of one shape. size: the lattice's cube in voxels, which is about the length of an edge;
    or its three sides.
    Returns nodes (n, 3) as array indices, positive tetrahedra (m, 4), and (n, distances) whether a node is on each
    surface.
    """
    attempts = []
    for shift in _SHIFTS:
        mesh = _mesh(distances, np.broadcast_to(size, 3), np.array(shift))
        if not len(mesh[1]) or not (pinches := count_pinches(boundary_triangles(mesh[1]))):
            return mesh
        attempts.append((pinches, mesh))
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _mesh(
    distances: Sequence[np.ndarray], size: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points, cells = _lattice(distances, size, shift)
    surfaces = np.zeros(len(points), np.uint8)
    for number, distance in enumerate(distances):
        points, cells, surfaces = _cut(points, cells, surfaces, distance, 1 << number)
    volumes = signed_volumes(points, cells)
    cells[:, 1:3] = np.where(volumes[:, None] < 0, cells[:, 2:0:-1], cells[:, 1:3])
    cells = cells[np.abs(volumes) > 1e-7 * size.prod()]
    links = sparse.coo_matrix(
        (np.ones(3 * len(cells), bool), (np.repeat(cells[:, 0], 3), cells[:, 1:].ravel())), (len(points),) * 2
    )
    part = csgraph.connected_components(links, directed=False)[1][cells[:, 0]]
    used, cells = _renumbered(cells[part == np.bincount(part, minlength=1).argmax()], len(points))
    return points[used], cells, (surfaces[used, None] >> np.arange(len(distances))) & 1 > 0


def _renumbered(cells: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that the cells use, and the cells in terms of those alone."""
    used = np.zeros(nodes, bool)
    used[cells] = True
    return np.flatnonzero(used), (np.cumsum(used) - 1).take(cells)


def _lattice(distances: Sequence[np.ndarray], size: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lattice's nodes, and those of its cells that have a node inside each of the surfaces."""
    box = bounds(reduce(np.maximum, distances) < 0)
    low, high = np.array([[side.start, side.stop - 1] for side in box], float).T
    shape = np.ceil((high - low) / size).astype(int) + 5
    origins = (low + high - (shape - 1) * size) / 2 + np.outer([0, 0.5], size) + shift * size
    # For each cube's first corner and its centre, a bit for each surface that the node is inside.
    inside = np.zeros((*shape, 2), np.uint8)
    for (number, distance), kind in product(enumerate(distances), range(2)):
        values = ndimage.affine_transform(distance, size, origins[kind], tuple(shape), order=1, mode="nearest")
        inside[..., kind] |= (values < 0) * np.uint8(1 << number)
    every = (1 << len(distances)) - 1
    corner = 2 * np.arange(shape.prod()).reshape(shape)[:-1, :-1, :-1].ravel()
    strides = 2 * np.array([shape[1] * shape[2], shape[2], 1])
    cells = []
    for axis in range(3):
        # Two neighbouring centres and the four corners of the face between them span four cells.
        along, u, v = np.roll(strides, -axis)
        nodes = np.array([1, 1 + along, along, along + u, along + u + v, along + v])
        near = corner[np.bitwise_or.reduce([np.take(inside, corner + node) for node in nodes]) == every]
        cells += [near[:, None] + nodes[[0, 1, 2 + k, 2 + (k + 1) % 4]] for k in range(4)]
    used, cells_ = _renumbered(np.concatenate(cells), inside.size)
    *cubes, kinds = np.unravel_index(used, inside.shape)
    return origins[kinds] + size * np.column_stack(cubes), cells_


def _cut(
    points: np.ndarray, cells: np.ndarray, surfaces: np.ndarray, distance: np.ndarray, bit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep what is inside one surface. `surfaces` has a bit for each surface that a node is on."""
    count = len(points)
    values = sample(distance, points)
    side = np.sign(values).astype(np.int8)
    inner, outer = sum((side < 0)[cells].T), sum((side > 0)[cells].T)  # corners of each cell
    crossed, cells = cells[(inner > 0) & (outer > 0)].T, cells[inner > 0]
    sides = side.take(crossed)
    edges = [(crossed[i] * count + crossed[j])[(sides[i] < 0) & (sides[j] > 0)] for i, j in permutations(range(4), 2)]
    keys = np.sort(np.concatenate(edges))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    first, second = np.divmod(keys, count)
    start, end = points.take(first, axis=0), points.take(second, axis=0)
    share = _crossing(distance, start, end, values[first], values[second])
    cuts = start + share[:, None] * (end - start)

    points, on = _slide(points, cells, surfaces, np.r_[first, second], np.r_[second, first], np.r_[share, 1 - share])
    side[on] = 0
    inner, outer = sum((side < 0)[cells].T), sum((side > 0)[cells].T)  # corners of each cell
    flat = cells[(inner == 0) & (outer == 0)]
    span = np.linalg.norm(points[flat[:, 0]] - points[flat[:, 1]], axis=1)
    deep = sample(distance, points.take(flat.T, axis=0).mean(axis=0)) < -0.1 * span
    pieces = [cells[(inner > 0) & (outer == 0)], flat[deep]]
    for (inside, outside), patterns in _PIECES.items():
        nodes = cells[(inner == inside) & (outer == outside)]
        nodes = (np.sort(nodes + (side[nodes].astype(int) + 1) * count, axis=1) % count).T
        for pattern in patterns:
            columns = [
                nodes[k] if isinstance(k, int) else count + np.searchsorted(keys, nodes[k[0]] * count + nodes[k[1]])
                for k in pattern
            ]
            pieces.append(np.column_stack(columns))
    surfaces = np.r_[surfaces | (side == 0) * np.uint8(bit), surfaces[first] & surfaces[second] | bit]
    return np.concatenate([points, cuts]), np.concatenate(pieces), surfaces


def _crossing(
    distance: np.ndarray, start: np.ndarray, end: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Find how far along each edge the surface lies, by two steps of false position."""
    share = inside / (inside - outside)
    value = sample(distance, start + share[:, None] * (end - start))
    beyond = value > 0
    other, other_value = np.where(beyond, 0, 1), np.where(beyond, inside, outside)
    return share + (other - share) * value / (value - other_value)


def _slide(
    points: np.ndarray, cells: np.ndarray, surfaces: np.ndarray, node: np.ndarray, other: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move nodes to their nearest cut, `share` of the way to `other`. Returns all nodes, and which are on the cut."""
    on = np.zeros(len(points), bool)
    on[node[share < _ON_SURFACE]] = True
    # A node on an earlier surface may only slide along it.
    allowed = np.flatnonzero((share < _SLIDE) & (surfaces[node] & ~surfaces[other] == 0))
    allowed = allowed[np.argsort(node[allowed] + share[allowed])]
    best = allowed[np.diff(node[allowed], prepend=-1) > 0]
    node, other, share = node[best], other[best], share[best]
    moved, sliding = points.copy(), np.zeros(len(points), bool)
    moved[node] += share[:, None] * (points[other] - points[node])
    sliding[node] = True
    at_risk = cells[sum(sliding[cells].T) > 1]
    before = signed_volumes(points, at_risk)
    check = np.arange(len(at_risk))
    while len(check):
        after = signed_volumes(moved, at_risk.take(check, axis=0))
        crushed = at_risk[check[after * before[check] < _FLATTEST * before[check] ** 2]]
        travel = np.linalg.norm(moved[crushed] - points[crushed], axis=2)
        undone = np.zeros(len(points), bool)
        undone[crushed[np.arange(len(crushed)), travel.argmax(axis=1)]] = True
        moved[undone], sliding[undone] = points[undone], False
        check = np.flatnonzero(undone[at_risk].any(axis=1))
    return moved, on | sliding
