"""The measures' files: the tables, and NIfTI maps on the anatomy's grid and on the scan's slices."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..cores import thread_map
from ..field.field import nearest_nodes
from ..files.tables import as_plain_text, write_rows
from ..meshes.locator import Locator, fill_cells, node_weights
from ..scan.formats.nifti import write_nifti
from ..scan.planes import regular_stacks
from .quantities import MEASURES
from .study import Measures
from .wall import interpolate

Grid = tuple[tuple[int, ...], np.ndarray]
"""A shape (i, j, k), and the affine (4, 4) from an index to RAS mm."""

MAX_VOXELS = 20_000_000
"""A larger grid, such as a CT's of the whole chest, is cropped to the wall. Its voxels stay where they are."""

_VOXELS_PER_AXIS = 96  # for an anatomy that came as a mesh

SEGMENTS_FILE = "segments.csv"
ROIS_FILE = "rois.csv"


def write_maps(measures: Measures, folder: Path) -> None:
    """Write `anatomy/`, and with a scan `slices/` and `slices_unsmoothed/`: a float32 map per measure, NaN outside."""
    grid = anatomy_grid(measures.whole.field.ventricle)
    _write_volumes(folder / "anatomy", "", grid, *_rasterised(measures.whole, grid))
    if measures.scan is None or not measures.slices:
        return

    inside, smooth = field_at(measures, np.concatenate([own.positions for own in measures.slices]))
    owners = np.concatenate([np.full(len(own.wall), own.number) for own in measures.slices])
    stacks = regular_stacks(measures.scan)
    for stack in stacks:
        numbers = [images[0].slice for images in stack.slices]
        grid = (*stack.slices[0][0].pixels.shape[::-1], len(numbers)), stack.affine
        prefix = f"from_slice_{numbers[0]:03d}_" if len(stacks) > 1 else ""
        slices = [own for own in measures.slices if own.number in numbers]
        if not slices:
            continue
        voxels = np.concatenate([np.insert(own.wall, 2, numbers.index(own.number), axis=1) for own in slices])
        in_stack = np.isin(owners, numbers)
        values = {name: own[in_stack[inside]] for name, own in smooth.items()}
        _write_volumes(folder / "slices", prefix, grid, voxels[inside[in_stack]], values)
        voxels = np.concatenate([np.insert(own.pixels, 2, numbers.index(own.number), axis=1) for own in slices])
        names = [name for name in MEASURES if name in slices[0].samples.values]
        values = {name: np.concatenate([own.samples.values[name] for own in slices]) for name in names}
        _write_volumes(folder / "slices_unsmoothed", prefix, grid, voxels, values)


def field_at(measures: Measures, points: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Find which points (n, 3) are in the wall, and at those the field's measures, `depth` and `aha_segment`."""
    ventricle = measures.field.ventricle
    locator = ventricle.locator
    if len(points) < len(ventricle.points):
        # A search among the cells around a few points is much quicker to set up than one in the whole mesh.
        near = measures.probe.nodes_around(points)[ventricle.tetrahedra].any(axis=1)
        locator = Locator(ventricle.points, ventricle.tetrahedra[near]) if near.any() else locator
    weights, distance = locator.matrix(points, reach=0)
    inside = distance == 0
    weights = weights[inside]
    values = interpolate(weights, _mapped(measures))
    return inside, values | {"aha_segment": ventricle.aha_segment[nearest_nodes(weights)]}


def _mapped(measures: Measures) -> dict[str, np.ndarray]:
    field = measures.field
    ruled = {} if field.measured is None or field.measured.all() else {"measured": field.measured}
    return {**measures.nodes, "depth": field.ventricle.depth, **ruled}


def anatomy_grid(ventricle: Ventricle) -> Grid:
    """Choose the grid of the maps: the label image's, or for a mesh cubic voxels along the RAS axes."""
    grid = ventricle.grid
    if grid is not None and np.prod(grid[0]) <= MAX_VOXELS:
        return grid
    size = np.ptp(ventricle.points, axis=0).max() / _VOXELS_PER_AXIS
    affine = np.diag([size, size, size, 1]) if grid is None else grid[1].copy()
    indices = _indices(ventricle.points, affine)
    low = np.floor(indices.min(axis=0)) - 1
    affine[:3, 3] += affine[:3, :3] @ low
    return tuple((np.ceil(indices.max(axis=0)) + 2 - low).astype(int).tolist()), affine


def _indices(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return (points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T


def _rasterised(measures: Measures, grid: Grid) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Find the wall's voxels (n, 3) and their main measures."""
    ventricle = measures.field.ventricle
    voxels, cells, shares = fill_cells(_indices(ventricle.points, grid[1]), ventricle.tetrahedra, grid[0])
    # These maps are hundreds of times larger than those of the slices, so only the main measures get one.
    nodes = {name: values for name, values in _mapped(measures).items() if name not in MEASURES or MEASURES[name].main}
    weights = node_weights(ventricle.tetrahedra[cells], shares, len(ventricle.points))
    return voxels, interpolate(weights, nodes) | {"aha_segment": measures.cells.segment[cells]}


def _write_volumes(folder: Path, prefix: str, grid: Grid, voxels: np.ndarray, maps: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    places = np.ravel_multi_index(tuple(voxels.T[::-1]), grid[0][::-1])

    def write(name: str) -> None:
        volume = np.full(grid[0][::-1], np.nan, np.float32)
        volume.reshape(-1)[places] = maps[name]
        write_nifti(folder / f"{prefix}{name}.nii.gz", volume.T, grid[1])

    thread_map(write, maps)


def write_tables(measures: Measures, folder: Path) -> None:
    """Write segments.csv and, if they have rows, rois.csv and slices.csv into an existing folder."""
    write_rows(folder / SEGMENTS_FILE, measures.segment_rows)
    if measures.roi_rows:
        write_rows(folder / ROIS_FILE, [row | {"name": as_plain_text(str(row["name"]))} for row in measures.roi_rows])
    if measures.slice_rows:
        write_rows(folder / "slices.csv", measures.slice_rows)
