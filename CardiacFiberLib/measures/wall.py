"""A field's measures at its nodes, in its cells and by segment, and how well the slices cover each part."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import RIGHT_WALL, Ventricle
from ..field.angles import doubled, halved, local_components
from ..field.field import FiberField
from ..field.measures import WallTensors, clinical_transverse_angle, local_helix_slope, sheet_directions
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .quantities import FROM_HELIX, MEASURES
from .samples import LINE_ANGLES, WallSamples

MIN_SHEET_GAP = 0.11
"""(λ2 - λ3) / (λ1 - λ3), below which a tensor has no second direction."""

SCAN_THICKNESS = "scan_wall_thickness"
"""The array of a carried field that holds the thickness in mm of the wall that the scan shows."""

RIGHT_PART = 18
PARTS = 19
"""A part is an AHA segment (1 to 17), a left wall without segments (0) or the right wall."""

_MIN_CROSSING = 0.1  # a slice through a segment gives a mean `crossing` of about 0.3, and a few stray breaths less
_TENSOR_VALUES = 6  # a slice with fewer images counts only in part
_LEVELS = np.repeat(np.arange(6), [1, 6, 6, 4, 1, 1])  # of the parts; the right wall's is the last
_FRINGE = 0.02  # of a part's nodes, about those of its ragged border

SEGMENTS = range(1, 18)


class Probe:
    """Continues the depth linearly from the nearest node, so that it passes through the wall's surfaces.

    Points are (..., 3) in the anatomy's RAS mm, and nodes (...) as `nearest` gives them.
    spacing: the length in mm of the mesh's longer edges.
    """

    def __init__(self, ventricle: Ventricle) -> None:
        self.ventricle = ventricle
        self.frame = ventricle.frame.astype(np.float32)
        ends = ventricle.points[ventricle.tetrahedra[::7, :2]]
        self.spacing = float(np.percentile(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1), 95))
        self._length = np.ptp(ventricle.points @ ventricle.landmarks.axis)
        # The pixels in a built wall are mostly blood, fat or liver, so they belong to no node.
        self._nodes = np.r_[np.flatnonzero(~ventricle.is_built), -1]
        self._tree = KDTree(ventricle.points[self._nodes[:-1]], compact_nodes=False, balanced_tree=False)

    @cached_property
    def thickness(self) -> np.ndarray:
        """(nodes,) the wall's thickness in mm. Depth is linear in path length, so this is 1 / |∇ depth|."""
        slope = np.linalg.norm(self.ventricle.depth_gradient, axis=1)
        # At the rim and at junctions the gradient can nearly vanish.
        return 1 / np.maximum(slope, np.median(slope) / 4)

    def nearest(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Find each point's nearest node, or -1 if none is within an edge and `margin` mm."""
        return self._nodes[self._tree.query(points, distance_upper_bound=self.spacing + margin)[1]]

    def nodes_around(self, points: np.ndarray) -> np.ndarray:
        """Mark (nodes,) the three nodes nearest to each point. The cell that holds a point has one as a corner."""
        around = np.zeros(len(self.ventricle.points), bool)
        around[self._nodes[self._tree.query(points, 3)[1]]] = True
        return around

    def depth(self, points: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Return the depth at points: below 0 in the cavity, above 1 outside the heart, and NaN away from the wall."""
        ventricle = self.ventricle
        offsets, gradients = points - ventricle.points.take(node, axis=0), ventricle.depth_gradient.take(node, axis=0)
        return np.where(node >= 0, ventricle.depth[node] + np.einsum("...j,...j->...", offsets, gradients), np.nan)

    def past_base(self, points: np.ndarray, node: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
        """Whether a point, or a box around it whose `edges` (3, 3) are columns, leaves the ventricle by its base."""
        ventricle = self.ventricle
        past = np.zeros(node.shape, bool)
        if not ventricle.closed_apex and (ventricle.levels is None or ventricle.levels[1] < 0.99):
            return past
        edges = np.zeros((3, 3)) if edges is None else edges
        room = (1 - ventricle.longitudinal) * self._length
        near = (room < 2 * self.spacing + np.linalg.norm(edges))[node]
        upwards = self.frame[node[near], 1]
        rise = np.sum((points[near] - ventricle.points[node[near]]) * upwards, axis=-1)
        past[near] = rise + np.abs(upwards @ edges).sum(axis=-1) / 2 > room[node[near]]
        return past


def tensor_measures(tensors: WallTensors, *, exact_b: bool) -> dict[str, np.ndarray]:
    """Evaluate every formula of the table of measures. Returns arrays (n,) by name."""
    return {
        name: measure.formula(tensors)
        for name, measure in MEASURES.items()
        if measure.formula and (exact_b or not measure.needs_exact_b)
    }


def without_sheetlets(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Replace with NaN the measures that need distinct second and third eigenvalues."""
    undefined = [name for name in values if name in MEASURES and MEASURES[name].needs_sheetlets]
    return {**values, **{name: np.full_like(values[name], np.nan) for name in undefined}}


def point_measures(field: FiberField, *, exact_b: bool = True, probe: Probe | None = None) -> dict[str, np.ndarray]:
    """Compute a field's measures by name: scalars (nodes,) and, if it has a tensor, `sheet` (nodes, 3).

    Where the field is not measured, the tensor's measures are NaN and `sheet` is the rule's.
    exact_b: the scan's. probe: the ventricle's, if it is at hand.
    """
    frame, probe = field.ventricle.frame, probe or Probe(field.ventricle)
    measures = {
        "ta": clinical_transverse_angle(frame, field.fiber),
        "helix_slope": local_helix_slope(field),
        "wall_thickness": field.arrays.get(SCAN_THICKNESS, probe.thickness),
    }
    if field.tensor is not None:
        measures["sheet"], measured = sheet_directions(field)
        tensors = WallTensors(frame @ field.tensor @ frame.mT, local_components(frame, field.fiber))
        for name, values in tensor_measures(tensors, exact_b=exact_b).items():
            measures[name] = np.where(measured, values, np.nan)
        first, second, third = tensors.eigenvalues[:, measured]
        if np.sum(second - third) < MIN_SHEET_GAP * np.sum(first - third):
            return without_sheetlets(measures)
    return measures


def part_numbers(segment: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Number the part (n,) that each place belongs to."""
    return np.where(region == RIGHT_WALL, RIGHT_PART, segment).astype(int)


def covered_parts(wall: WallSamples) -> np.ndarray:
    """Find the parts that slices cover well enough to report on. Returns (PARTS,) bool, all True without a scan."""
    if "crossing" not in wall.values:
        return np.ones(PARTS, bool)
    return wall.grouped(part_numbers(wall.segment, wall.region), PARTS).average("crossing") >= _MIN_CROSSING


def cut_parts(ventricle: Ventricle, scan: Scan, alignment: Alignment) -> np.ndarray:
    """Find the parts through which the middle of a slice passes, and not only its fringe. Returns (PARTS,) bool."""
    part, cut = part_numbers(ventricle.aha_segment, ventricle.region), np.zeros(PARTS, bool)
    sizes = np.bincount(part, minlength=PARTS)
    for number in np.unique(scan.slices[alignment.used]):
        images = np.flatnonzero(alignment.used & (scan.slices == number))
        middle = images[np.argsort(alignment.shifts[images] @ scan.images[images[0]].normal)[len(images) // 2]]
        plane = np.linalg.inv(alignment.affine(scan, middle))[2]
        heights = ventricle.points @ plane[:3] + plane[3]
        above = np.bincount(part, heights > 0, PARTS)
        cut |= np.minimum(above, sizes - above) > _FRINGE * sizes
        # A slice on the border of two levels cuts neither, and belongs to each that holds a third of it.
        held = np.bincount(_LEVELS[part], np.abs(heights) < scan.images[middle].thickness / 2, _LEVELS.max() + 1)
        cut |= (held > held[:-1].sum() / 3)[_LEVELS]
    return cut


def slice_shares(points: np.ndarray, scan: Scan, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """Compute the `coverage` and the `crossing`, each (n,), of points (n, 3) throughout the wall.

    A slice covers a point by the share of its diffusion-weighted images whose slab holds it, so that a few stray
    breaths count for little. In `crossing`, a slice thinner than a tenth of the heart weighs as much as one that thick.
    """
    coverage, crossing = np.zeros((2, len(points)))
    usual_thickness = np.ptp(points[::16], axis=0).max() / 10
    weighted = alignment.used & (scan.shells >= min(1, scan.shells.max()))
    for number in np.unique(scan.slices[weighted]):
        images = np.flatnonzero(weighted & (scan.slices == number))
        first = scan.images[images[0]]
        to_pixels = np.linalg.inv(alignment.affine(scan, images[0]))
        planes = np.sort((alignment.shifts[images[0]] - alignment.shifts[images]) @ first.normal)
        heights, half = points @ to_pixels[2, :3] + to_pixels[2, 3], first.thickness / 2
        near = np.flatnonzero((heights > planes[0] - half) & (heights < planes[-1] + half))
        pixels = points[near] @ to_pixels[:2, :3].T + to_pixels[:2, 3] + 0.5
        seen = near[np.all((pixels >= 0) & (pixels <= first.pixels.shape[::-1]), axis=1)]
        counts = np.searchsorted(planes, heights[seen] + half) - np.searchsorted(planes, heights[seen] - half)
        share = counts / max(len(images), _TENSOR_VALUES)
        coverage[seen] += share
        crossing[seen] += share * max(1, usual_thickness / first.thickness)
    return np.minimum(coverage, 1), crossing


def interpolate(weights: sparse.csr_matrix, measures: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Carry measures (nodes,) to other points with weights (n, nodes). Angles stay right across ±90°."""

    def carried(values: np.ndarray) -> np.ndarray:
        return weights @ values.astype(np.float32)

    found = {}
    for name, values in measures.items():
        if name in LINE_ANGLES:
            turns = doubled(values)
            found[name] = halved(carried(turns.real) + 1j * carried(turns.imag))
        else:
            found[name] = carried(values)
    return found


def sample_wall(
    field: FiberField, measures: Mapping[str, np.ndarray], scan: Scan | None = None, alignment: Alignment | None = None
) -> WallSamples:
    """Sample `measures` (nodes,) at the cells' centres, which, unlike the nodes, weigh every depth by its volume."""
    ventricle = field.ventricle
    nodes = {**measures, "depth": ventricle.depth, "longitudinal": ventricle.longitudinal}
    if field.measured is not None:
        nodes["measured"] = field.measured
    means = cell_means(ventricle)
    values = interpolate(means, nodes)
    corner = label_corners(ventricle)
    if field.measured is not None:
        values["measured"] *= ~ventricle.is_built[corner]  # even where a cell has nodes of the left wall
    if scan is not None and alignment is not None:
        shares = slice_shares(ventricle.points, scan, alignment)
        values["coverage"], values["crossing"] = (means @ share * values.get("measured", 1) for share in shares)
        part = part_numbers(ventricle.aha_segment, ventricle.region)[corner]
        values["crossing"] *= cut_parts(ventricle, scan, alignment)[part]
    return WallSamples(
        ventricle.cell_volumes,
        values.pop("depth"),
        ventricle.circumferential[corner],
        values.pop("longitudinal"),
        ventricle.aha_segment[corner],
        ventricle.region[corner],
        values,
    )


def label_corners(ventricle: Ventricle) -> np.ndarray:
    """Choose the node (cells,) whose labels each cell takes. Each corner in turn shares out a border's cells fairly."""
    cells = np.arange(len(ventricle.tetrahedra))
    return ventricle.tetrahedra[cells, cells % 4]


def cell_means(ventricle: Ventricle) -> sparse.csr_matrix:
    """Build the weights (cells, nodes) that average node values in each cell."""
    cells = ventricle.tetrahedra
    entries = np.full(cells.size, 0.25, np.float32), cells.ravel(), 4 * np.arange(len(cells) + 1)
    return sparse.csr_matrix(entries, (len(cells), len(ventricle.points)))


def bullseye_values(wall: WallSamples, name: str, layer: str | None = None) -> np.ndarray:
    """Average a measure by segment, in one layer or in all. Returns (17,), NaN where the wall has no such value.

    Segments between the slices have the field's value there: show them marked, by `covered_segments`.
    """
    wall = wall.only("helix_angle" if name in FROM_HELIX else name).layer(layer)
    if name != "coverage":
        wall = wall.favouring_measured()
    return wall.grouped(wall.segment, PARTS).average(name)[SEGMENTS]


def column_values(rows: Sequence[Mapping[str, Any]], column: str) -> np.ndarray:
    """Read a column (17,) from the rows of segments.csv, as numbers or as text. A blank cell gives NaN."""
    cells = {int(row["segment"]): row.get(column) for row in rows}
    return np.array([np.nan if cells.get(segment) in (None, "") else cells[segment] for segment in SEGMENTS], float)


def covered_segments(wall: WallSamples) -> np.ndarray:
    """Find the segments that slices pass through. Returns (17,) bool."""
    return covered_parts(wall)[SEGMENTS] & ("crossing" in wall.values)
