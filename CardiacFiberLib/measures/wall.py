"""A field's measures throughout the wall, and how well the slices cover it."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse

from ..anatomy.mesh import signed_volumes
from ..field.field import FiberField
from ..field.helix import doubled, halved
from ..field.measures import point_measures
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .samples import LINE_ANGLES, WallSamples

FULL_COVERAGE_IMAGES = 6
"""Diffusion-weighted images through a point that make it fully covered: as many as a tensor has values."""

LEAST_COVERAGE = 0.05
"""Below this share, only the fringe of a slice or a few stray breaths reach a segment."""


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
        counts = images_through(means @ ventricle.points, scan, alignment)
        values["coverage"] = np.minimum(counts / FULL_COVERAGE_IMAGES, 1) * values.get("measured", 1)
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


def images_through(points: np.ndarray, scan: Scan, alignment: Alignment) -> np.ndarray:
    """(n,) how many of the diffusion-weighted images in use hold each point (n, 3) of the anatomy in their slab."""
    counts = np.zeros(len(points), int)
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
        counts[seen] += np.searchsorted(planes, heights[seen] + half) - np.searchsorted(planes, heights[seen] - half)
    return counts


def is_covered(part: WallSamples) -> bool:
    """Whether slices pass through enough of this part of the wall to report on it. Never so without a scan."""
    return part.typical("coverage") >= LEAST_COVERAGE
