"""Label images from contours on parallel slices, and from volume meshes and closed surfaces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..meshes.grid import Grid, axes_about, unit
from ..meshes.mesh import Mesh, boundary_triangles
from .label_image import MAX_LABELS, LabelImage, label_image
from .roles import ROLES, Regions, find_regions
from .splitting import isolate_left_wall
from .surfaces import check_heart_size

WALL, BLOOD, RIGHT_BLOOD = 1, 2, 3

_PIXELS_ACROSS = 160
_MAX_PLANES = 600

MAX_CELLS = 40_000_000

_VOXELS = 7_000_000
_TAG_NAMES = ("ventricle", "region", "tag", "label", "material", "domain", "part", "physical", "id")


def labels_from_contours(
    contours: Sequence[Sequence[np.ndarray]], thickness: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw contours as labels (i, j, k) whose last axis crosses the slices. Returns their affine to RAS mm too.

    contours: for each slice, in any order, the endocardium and the epicardium as closed polygons (n, 3) in RAS mm.
        A third polygon is the right cavity, which becomes `RIGHT_BLOOD` outside the epicardium.
    thickness: the slices', in mm. Each is drawn that thick, and gaps stay empty; by default they touch.
    """
    curves = [[np.asarray(curve, float) for curve in pair] for pair in contours]
    if not curves:
        raise InputError("There are no contours. Draw the endocardium and the epicardium on at least one slice.")
    for number, pair in enumerate(curves, 1):
        if len(pair) not in (2, 3) or any(
            c.ndim != 2 or c.shape[1] != 3 or len(c) < 3 or not np.isfinite(c).all() for c in pair
        ):
            raise InputError(f"Contour pair {number} needs an endocardium and an epicardium of at least three points.")
    spread = np.concatenate([curve - curve.mean(axis=0) for pair in curves for curve in pair])
    axes = axes_about(unit(np.linalg.eigh(spread.T @ spread)[1][:, 0]))
    curves = [[curve @ axes for curve in pair] for pair in curves]
    everything = np.concatenate([curve for pair in curves for curve in pair])
    width = np.ptp(np.concatenate([curve for pair in curves for curve in pair[:2]])[:, :2], axis=0).max()
    for number, pair in enumerate(curves, 1):
        if np.ptp(np.concatenate(pair)[:, 2]) > 0.05 * width or width == 0:
            raise InputError(
                f"Contour pair {number} does not lie in one plane parallel to the others. "
                "Draw both of its curves on the same short-axis slice."
            )
    heights = np.array([np.concatenate(pair)[:, 2].mean() for pair in curves])
    step, planes, reach = slice_planes(heights, thickness, width)
    pixel = width / _PIXELS_ACROSS
    corner = everything[:, :2].min(axis=0) - 3.5 * pixel
    shape = np.ceil(np.ptp(everything[:, :2], axis=0) / pixel).astype(int) + 8
    labels = np.zeros((*shape, planes.max() + 2 * reach + 1), np.uint8)
    for number, (pair, plane) in enumerate(zip(curves, planes, strict=True), 1):
        # The smaller curve is the endocardium, whichever way round they were drawn.
        masks = [polygon_interior((curve[:, :2] - corner) / pixel, shape) for curve in pair]
        inner, outer = sorted(masks[:2], key=np.sum)
        if not inner.any() or np.sum(inner & ~outer) > 0.02 * inner.sum() or inner.sum() > 0.97 * outer.sum():
            raise InputError(f"In contour pair {number} the endocardium does not lie inside the epicardium. Move it.")
        drawn = np.select([inner & outer, outer, *masks[2:]], [BLOOD, WALL, RIGHT_BLOOD][: len(masks)])
        labels[:, :, plane : plane + 2 * reach + 1] = drawn[:, :, None]
    affine = np.eye(4)
    affine[:3] = axes @ np.column_stack([np.diag([pixel, pixel, step]), [*corner, heights.min() - reach * step]])
    return labels, affine


def slice_planes(heights: np.ndarray, thickness: float | None, width: float) -> tuple[float, np.ndarray, int]:
    """Lay planes through all slices. Returns their step, each slice's plane, and the planes it fills on each side."""
    if thickness is not None and not 0 < thickness < width:
        raise InputError(f"A slice thickness of {thickness:g} mm does not suit contours that are {width:.0f} mm wide.")
    offsets = heights - heights.min()
    if len(heights) == 1:
        return thickness or width / 8, np.zeros(1, int), 0
    nearest = float(np.diff(np.sort(heights)).min())
    if nearest < max(0.01 * width, offsets.max() / _MAX_PLANES):
        raise InputError("Two contour pairs lie on the same slice. Keep one endocardium and one epicardium on each.")
    thickness = min(thickness or nearest, nearest)
    options = []
    for parts in range(1, max(int(_MAX_PLANES * nearest / offsets.max()), 1) + 1):
        step = nearest / parts
        reach = max(round((thickness / step - 1) / 2 - 1e-6), 0)
        planes = np.round(offsets / step).astype(int)
        misfit = max(
            np.abs(planes * step - offsets).max() / (0.002 * width), abs((2 * reach + 1) * step / thickness - 1) / 0.1
        )
        options.append((max(misfit, 1), parts, step, planes, min(reach, (parts - 1) // 2)))
    return min(options, key=lambda option: option[:2])[2:]


def polygon_interior(polygon: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels within a closed polygon (n, 2) of array indices."""
    start, end = polygon, np.roll(polygon, -1, axis=0)
    rows = np.arange(shape[0])
    edge, row = np.nonzero((start[:, :1] <= rows) != (end[:, :1] <= rows))
    share = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    flips = np.zeros(shape, int)
    np.add.at(flips, (row, np.ceil(start[edge, 1] + share * (end[edge, 1] - start[edge, 1])).astype(int)), 1)
    return np.cumsum(flips, axis=1) % 2 == 1


def regions_of_mesh(image: LabelImage, myocardium: str | None, right_wall: str | None) -> Regions:
    """Find the left wall in a `voxelised` mesh, and the right wall if it has one.

    myocardium, right_wall: values of the mesh's region tags. Unaided, the shape decides, and tags that agree with it
    sharpen its borders.
    """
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
    regions = replace(regions, wall_codes=_wall_codes(image, regions.wall))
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


def _wall_codes(image: LabelImage, wall: np.ndarray) -> frozenset[int]:
    """Return the codes of the tags that lie mostly in a wall, and of the tag that fills most of it."""
    sizes = np.bincount(image.codes.ravel())
    within = np.bincount(image.codes[wall], minlength=len(sizes))
    return frozenset(np.flatnonzero((2 * within > sizes) | (within == within.max())).tolist())


def voxelised(mesh: Mesh) -> LabelImage:
    """Fill a volume mesh or a closed surface with voxels, whose labels are its region tags."""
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
