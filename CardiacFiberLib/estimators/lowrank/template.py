"""A schematic ventricle on which to draw an atlas, which has no anatomy of its own."""

from itertools import product

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Landmarks, Ventricle
from ...meshes.grid import unit
from ...meshes.mesh import VOXEL, Mesh
from ..wall_grid import knots
from .coverage import Extent

_NODES = (5, 48, 24)
_RADIUS, _LENGTH, _THICKNESS = 28.0, 78.0, 10.0
"""mm, of the wall's middle."""


def template_ventricle(extent: Extent, centre: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> Ventricle:
    """Build half an ellipsoid, or a cylinder for a ring, whose base lies about `centre` and faces superior."""
    depth, around, along = np.reshape(np.meshgrid(*map(knots, range(3), _NODES), indexing="ij"), (3, -1))
    radius, height, slope = _meridian(extent, along)
    outward = np.column_stack([np.cos(2 * np.pi * around), np.sin(2 * np.pi * around), 0 * around])
    up = np.array([0.0, 0.0, 1.0])
    longitudinal = unit(slope[:, :1] * outward + slope[:, 1:] * up)
    circumferential = np.cross(up, outward)
    radial = np.cross(circumferential, longitudinal)
    points = centre + radius[:, None] * outward + height[:, None] * up + _THICKNESS * (depth[:, None] - 0.5) * radial

    node = np.arange(len(points)).reshape(_NODES)
    corners = [np.roll(node, (-i, -j, -k), (0, 1, 2))[:-1, :, :-1].ravel() for k, j, i in product((0, 1), repeat=3)]
    tetrahedra = Mesh.from_cells(points, np.column_stack(corners), VOXEL).tetrahedra()[0]
    base = np.array(centre, float)
    return Ventricle(
        points=points,
        tetrahedra=tetrahedra,
        depth=depth,
        circumferential=around,
        longitudinal=along,
        frame=np.stack([circumferential, longitudinal, radial], axis=1),
        aha_segment=np.zeros(len(points), int),
        region=np.full(len(points), LEFT_WALL),
        landmarks=Landmarks(base, base + height.min() * up, base + np.array([_RADIUS, 0, 0]), "anatomy"),
        closed_apex=extent.closed_apex,
        levels=None if extent.closed_apex else extent.levels,
    )


def _meridian(extent: Extent, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mid-wall's radius and height (n,) at longitudinal coordinates (n,), and their slopes (n, 2)."""
    if not extent.closed_apex:
        return np.full(len(along), _RADIUS), extent.height * _RADIUS * (along - 1), np.tile([0.0, 1.0], (len(along), 1))
    # It starts a hair from the axis, where the cells would have no volume.
    angles = np.linspace(0.002, np.pi / 2, 200)
    path = np.cumsum(np.hypot(_RADIUS * np.cos(angles), _LENGTH * np.sin(angles)))
    angle = np.interp(along, (path - path[0]) / np.ptp(path), angles)
    slope = np.column_stack([_RADIUS * np.cos(angle), _LENGTH * np.sin(angle)])
    return _RADIUS * np.sin(angle), -_LENGTH * np.cos(angle), slope
