"""The measures at the nodes of a field."""

from collections.abc import Mapping

import numpy as np

from ..field.angles import local_components
from ..field.field import FiberField
from ..field.measures import WallTensors, clinical_transverse_angle, local_helix_slope, sheet_directions
from .pixels.constants import DETECTION
from .probe import Probe
from .quantities import MEASURES

SCAN_THICKNESS = "scan_wall_thickness"
"""The array of a carried field that holds the thickness in mm of the wall that the scan shows."""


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
        if np.sum(second - third) < DETECTION.least_sheet_gap * np.sum(first - third):
            return without_sheetlets(measures)
    return measures
