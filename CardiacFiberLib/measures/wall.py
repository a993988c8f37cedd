"""A field's measures throughout the wall, and how well the slices cover it."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse

from ..field.field import FiberField
from ..field.helix import doubled, halved
from ..meshes.mesh import signed_volumes
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .points import point_measures
from .samples import LINE_ANGLES, WallSamples

LEAST_CROSSING = 0.1
"""A slice through a segment gives about 0.3. Below this, only its fringe or a few stray breaths reach there."""

_TENSOR_VALUES = 6  # a slice with fewer images counts only in part


def node_measures(
    field: FiberField, scan: Scan | None, points: Mapping[str, np.ndarray] | None = None
) -> dict[str, np.ndarray]:
    """Every scalar measure (nodes,) that the field has, by name. `points` are its `point_measures`, if at hand."""
    points = points or point_measures(field, exact_b=scan is None or scan.exact_b)
    measures = {"helix_angle": field.helix_angle, **points}
    if field.uncertainty is not None:
        measures["uncertainty"] = field.uncertainty
    return {name: values for name, values in measures.items() if values.ndim == 1}


def to_columns(measures: Mapping[str, np.ndarray]) -> np.ndarray:
    """(n, k) float32 that can be interpolated linearly: two columns for the angle of a line, one for the rest."""
    columns = []
    for name, values in measures.items():
        columns += [(turns := doubled(values)).real, turns.imag] if name in LINE_ANGLES else [values]
    return np.stack(columns, axis=1, dtype=np.float32)


def from_columns(names: Iterable[str], columns: np.ndarray) -> dict[str, np.ndarray]:
    """The inverse of `to_columns`."""
    left = iter(np.ascontiguousarray(columns.T))
    return {name: halved(next(left) + 1j * next(left)) if name in LINE_ANGLES else next(left) for name in names}


def interpolate(weights: sparse.csr_matrix, measures: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Node measures carried by weights (n, nodes), with angles kept right across ±90°."""
    return from_columns(measures, weights @ to_columns(measures))


def sample_wall(
    field: FiberField,
    scan: Scan | None = None,
    alignment: Alignment | None = None,
    measures: Mapping[str, np.ndarray] | None = None,
) -> WallSamples:
    """The field's measures at the cells' centres, which, unlike the nodes, weigh every depth by its volume.

    measures: arrays (nodes,) to sample in place of its `node_measures`.
    """
    ventricle, cells = field.ventricle, field.ventricle.tetrahedra
    nodes = dict(node_measures(field, scan) if measures is None else measures)
    nodes |= {"depth": ventricle.depth, "longitudinal": ventricle.longitudinal}
    if field.measured is not None:
        nodes["measured"] = field.measured
    quarters = np.full(cells.size, 0.25, np.float32)
    means = sparse.csr_matrix(
        (quarters, cells.ravel(), 4 * np.arange(len(cells) + 1)), (len(cells), len(ventricle.points))
    )
    values = interpolate(means, nodes)
    if scan is not None and alignment is not None:
        shares = slice_shares(means @ ventricle.points, scan, alignment)
        values["coverage"], values["crossing"] = (share * values.get("measured", 1) for share in shares)
    # Labels cannot be averaged. Taking each corner in turn shares out the cells on a border fairly.
    corner = cells[np.arange(len(cells)), np.arange(len(cells)) % 4]
    return WallSamples(
        signed_volumes(ventricle.points, cells),
        values.pop("depth"),
        ventricle.circumferential[corner],
        values.pop("longitudinal"),
        ventricle.aha_segment[corner],
        ventricle.region[corner],
        values,
    )


def slice_shares(points: np.ndarray, scan: Scan, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """The `coverage` and the `crossing`, each (n,), of points (n, 3) throughout the wall.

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


def is_covered(part: WallSamples) -> bool:
    """Whether slices pass through enough of this part of the wall to report on it. Never so without a scan."""
    return part.typical("crossing") >= LEAST_CROSSING
