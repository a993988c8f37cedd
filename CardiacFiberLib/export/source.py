"""The field that is transferred, and which of its fibers were measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..field.angles import local_components
from ..field.field import FiberField
from ..field.interpolation import interpolate_lines, strongest
from ..field.measures import has_tensor, sheet_directions
from ..field.samples import Samples, load_both_walls
from .carry import FROM_OTHER_PHASE
from .directions import FROM_FIELD, INFERRED, MEASURED, RULED, across_fiber


@dataclass(frozen=True, eq=False)
class SourceField:
    """A fiber field that is ready to be transferred.

    field: the fibers with their wall coordinates. samples: the same fibers as they were read, perhaps on a plain mesh.
    origins: (nodes,) one of `FROM_FIELD`, or RULED.
    distinct_sheets: False if the scan's second and third eigenvalues do not differ, so that its sheets are only noise.
    """

    field: FiberField
    samples: Samples
    origins: np.ndarray
    distinct_sheets: bool = True

    @property
    def is_from_other_phase(self) -> bool:
        """Whether the fit was carried to its wall from another cardiac phase, whose sheetlets it still has."""
        return bool(self.field.parameters.get(FROM_OTHER_PHASE))

    @classmethod
    def of(cls, samples: Samples, covered: np.ndarray | None = None) -> "SourceField":
        """Prepare any field. For a fit, `covered` (nodes,) is False outside its slices."""
        field = load_both_walls(samples)
        origins = np.full(len(field.fiber), MEASURED, np.uint8)
        if samples.field is None:
            # A mesh that an earlier transfer wrote must not turn its ruled fibers into measured ones.
            arrays = samples.mesh.cell_data if samples.per_cell else samples.mesh.point_data
            if "fiber_source" in arrays:
                nearest = samples.indices[KDTree(samples.positions).query(field.ventricle.points)[1]]
                stored = arrays["fiber_source"][nearest]
                origins = np.where(np.isin(stored, FROM_FIELD), stored, RULED).astype(np.uint8)
                if "uncertainty" in arrays:
                    field = replace(field, uncertainty=arrays["uncertainty"][nearest])
        if covered is not None:
            origins[~covered] = INFERRED
        if field.measured is not None:
            origins[~field.measured.astype(bool)] = RULED
        return cls(field, samples, origins)

    @property
    def has_sheets(self) -> bool:
        """Whether sheetlets were measured anywhere."""
        return bool(self._has_tensor.any())

    def fibers(self, weights: sparse.csr_matrix, points: np.ndarray) -> np.ndarray:
        """Interpolate unit fibers (n, 3) at places that are given both as weights (n, nodes) and as points (n, 3)."""
        fibers = interpolate_lines(weights, self.field.fiber)
        if self.samples.field is not None:
            return fibers
        own = self.samples.at(points)[0]  # a plain mesh's fibers are best read from that mesh
        return np.where(own.any(axis=1, keepdims=True), own, fibers)

    def sheet_angles(
        self, weights: sparse.csr_matrix, frames: np.ndarray, local_fibers: np.ndarray, ruled: float
    ) -> np.ndarray:
        """Interpolate the sheetlets' angles (n,) from the wall plane, in radians; `ruled` where none was measured.

        frames, local_fibers: the wall frames (n, 3, 3) there, and the fibers (n, 3) in them.
        Two angles half a turn apart give the same sheet. The one nearer the field's usual angle is taken, since
        simulators interpolate sheets as vectors.
        """
        sheets = np.einsum("nij,nj->ni", frames, interpolate_lines(weights, self._sheets))
        usual = _nearest_line(self._usual_sheet_angle, ruled)
        measured = _nearest_line(_sheet_angles(local_fibers, sheets), usual)
        return np.where(self._has_tensor[strongest(weights)], measured, ruled)

    @cached_property
    def _has_tensor(self) -> np.ndarray:
        return has_tensor(self.field)

    @cached_property
    def _sheets(self) -> np.ndarray:
        """The unit sheet directions (nodes, 3); zero where none was measured."""
        return sheet_directions(self.field)[0] * self._has_tensor[:, None]

    @cached_property
    def _usual_sheet_angle(self) -> float:
        frame = self.field.ventricle.frame
        angles = _sheet_angles(local_components(frame, self.field.fiber), np.einsum("nij,nj->ni", frame, self._sheets))
        return float(np.angle(np.exp(2j * angles[self._has_tensor]).sum()) / 2)


def _sheet_angles(fibers: np.ndarray, sheets: np.ndarray) -> np.ndarray:
    """Compute the sheets' angles (n,) from the wall plane in radians, from fibers and sheets (n, 3) in its frame."""
    in_wall, leaving = across_fiber(np.array([0.0, 0.0, 1.0]), fibers)
    return np.arctan2(np.sum(sheets * leaving, axis=1), np.sum(sheets * in_wall, axis=1))


def _nearest_line(angles: np.ndarray | float, wanted: np.ndarray | float) -> np.ndarray:
    """Add multiples of π to angles in radians, to bring each within π/2 of `wanted`."""
    return np.asarray(angles - np.pi * np.round((angles - wanted) / np.pi))
