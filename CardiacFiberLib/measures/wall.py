"""A field's measures throughout the wall."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle
from ..field.angles import doubled, halved
from ..field.field import FiberField
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .coverage import cut_parts, part_numbers, slice_shares
from .samples import LINE_ANGLES, WallSamples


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
    ventricle, cells = field.ventricle, field.ventricle.tetrahedra
    nodes = {**measures, "depth": ventricle.depth, "longitudinal": ventricle.longitudinal}
    if field.measured is not None:
        nodes["measured"] = field.measured
    means = cell_means(ventricle)
    values = interpolate(means, nodes)
    # Labels cannot be averaged. Taking each corner in turn shares out the cells on a border fairly.
    corner = cells[np.arange(len(cells)), np.arange(len(cells)) % 4]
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


def cell_means(ventricle: Ventricle) -> sparse.csr_matrix:
    """Build the weights (cells, nodes) that average node values in each cell."""
    cells = ventricle.tetrahedra
    entries = np.full(cells.size, 0.25, np.float32), cells.ravel(), 4 * np.arange(len(cells) + 1)
    return sparse.csr_matrix(entries, (len(cells), len(ventricle.points)))
