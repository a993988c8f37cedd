"""The tissues of a mesh, as masks on a grid far finer than its cells."""

from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...meshes.grid import Grid
from ...meshes.mesh import Mesh, boundary_triangles
from ..surfaces.wall_surfaces import check_heart_size
from .label_image import MAX_LABELS, LabelImage, label_image
from .roles import Regions, find_regions
from .splitting import isolate_left_wall
from .thresholds import ROLES

MAX_CELLS = 40_000_000

_VOXELS = 7_000_000
_TAG_NAMES = ("ventricle", "region", "tag", "label", "material", "domain", "part", "physical", "id")


def regions_of_mesh(mesh: Mesh, myocardium: str | None, right_wall: str | None) -> Regions:
    """Voxelise the left wall of a volume mesh or a closed surface, and the right wall if it has one.

    myocardium, right_wall: values of the mesh's region tags. Unaided, the shape decides, and tags that agree with it
    sharpen its borders.
    """
    image = _voxelised(mesh)
    tagged = len(image.segments) > 1
    if myocardium is not None or right_wall is not None:
        if not tagged:
            raise InputError(
                "The mesh has no region tags to choose among. Leave the myocardium unset, and give 'auto' as the right "
                "wall to have it found by shape."
            )
        return isolate_left_wall(find_regions(image, myocardium, right_wall, planar=False), planar=False)
    regions = isolate_left_wall(Regions(image.grid, image.codes > 0), planar=False)
    if not tagged:
        return regions
    left = _agreeing(image, regions.wall)
    if left is None:
        return regions
    right = None if regions.right_wall is None else _agreeing(image, regions.right_wall)
    if right is None and regions.right_wall is not None:
        right = (image.codes > 0) & ~left
    return isolate_left_wall(replace(regions, wall=left, right_wall=right, notes=()), planar=False)


def _agreeing(image: LabelImage, mask: np.ndarray) -> np.ndarray | None:
    """Return the mask of the region tags that together nearly make up a mask; None if there are none."""
    sizes, within = np.bincount(image.codes.ravel()), np.bincount(image.codes[mask], minlength=image.codes.max() + 1)
    codes = np.flatnonzero(within > ROLES.tag_inside * sizes)
    agree = within[codes].sum() > ROLES.tag_agreement * max(mask.sum(), sizes[codes].sum())
    return image.mask(set(codes.tolist())) if agree else None


def _voxelised(mesh: Mesh) -> LabelImage:
    if len(mesh.cell_types) > MAX_CELLS:
        raise InputError(
            f"The mesh has {len(mesh.cell_types):,} cells, and the limit is {MAX_CELLS:,}. Give its surface instead."
        )
    if not np.isfinite(mesh.points).all():
        raise InputError("The mesh has nodes whose position is not a number. Export it again.")
    if mesh.solid.any():
        tetrahedra, parent = mesh.tetrahedra()
        tags = _region_tags(mesh)[parent]
        surfaces = [boundary_triangles(tetrahedra[tags == tag]) for tag in np.unique(tags)]
        values = np.unique(tags).tolist()
    else:
        surfaces, values = [mesh.triangles()], [1]
    if not surfaces or not len(surfaces[0]):
        raise InputError("The mesh has neither a volume nor a surface. Give tetrahedra, hexahedra or a closed surface.")
    points = mesh.points[np.unique(np.concatenate(surfaces))].astype(float)
    axes = np.linalg.eigh(np.cov(points.T))[1]
    extent = np.ptp(points @ axes, axis=0)
    check_heart_size(float(extent.max()), "mesh")
    spacing = max(float(np.cbrt(extent.prod() / _VOXELS)), extent.max() / 400)
    grid = Grid.around(points, axes, spacing, 2 * spacing)
    # No ray then passes exactly through a node or an edge of a regular mesh.
    grid = grid.part(np.array([0.1237, 0.2713, 0.0]), grid.shape)
    corners = grid.indices(mesh.points)
    codes = np.zeros(grid.shape, np.uint8)
    for code, triangles in enumerate(surfaces, 1):
        codes[_inside(corners[triangles], grid.shape)] = code
    image = label_image(codes, grid.affine)
    numbered = tuple(
        replace(segment, number=values[segment.number - 1]) for segment in image.segments if segment.number
    )
    return replace(image, segments=numbered)


def _region_tags(mesh: Mesh) -> np.ndarray:
    """Return the cell array (cells,) that most likely holds regions; ones if there is none."""
    for word in _TAG_NAMES:
        for name, values in mesh.cell_data.items():
            if word in name.lower() and values.size == len(values) and values.dtype.kind in "iuf":
                tags = np.unique(values[mesh.solid])
                if 1 < len(tags) <= MAX_LABELS // 4 and np.all(tags == np.round(tags)):
                    return np.nan_to_num(values.ravel()).astype(int)
    return np.ones(len(mesh.cell_types), int)


def _inside(triangles: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the voxels within a closed surface (n, 3 corners, 3 indices), which lie past an odd number of faces."""
    low = np.ceil(triangles[:, :, :2].min(axis=1)).astype(int)
    size = np.floor(triangles[:, :, :2].max(axis=1)).astype(int) + 1 - low
    counts = size.prod(axis=1)
    flips = np.zeros(shape, np.uint8)
    for batch in np.array_split(np.arange(len(counts)), 1 + counts.sum() // 1_000_000):
        face = np.repeat(batch, counts[batch])
        place = np.arange(len(face)) - np.repeat(np.cumsum(counts[batch]) - counts[batch], counts[batch])
        column = low[face] + np.column_stack(np.divmod(place, size[face, 1]))
        x, y = np.moveaxis(triangles[face, :, :2] - column[:, None], -1, 0)
        areas = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
        hit = np.all(areas > 0, axis=1) | np.all(areas < 0, axis=1)
        height = np.sum(areas[hit] * triangles[face[hit], :, 2], axis=1) / areas[hit].sum(axis=1)
        np.add.at(flips, (*column[hit].T, np.ceil(height).astype(int)), 1)
    inside = np.bitwise_xor.accumulate(flips & 1, axis=2).view(bool)
    leaks = inside[:, :, -1].copy()
    if leaks.sum() > 0.02 * flips.any(axis=2).sum():
        raise InputError(
            "The surface is not closed. Give one that bounds the wall on all sides: endocardium, epicardium and base."
        )
    inside[leaks] = False
    return inside
