"""The field that is transferred, and the directions that a mesh gets from it, each with its origin."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.rois import ROI_TAGS, roi_tags
from ..field.angles import local_components
from ..field.field import (
    FIBERS_FILE,
    INFERRED,
    MAPPED,
    MEASURED,
    NONE,
    RULED,
    FiberField,
    interpolate_lines,
    nearest_nodes,
)
from ..field.mapping import FROM_OTHER_PHASE
from ..field.measures import has_tensor, sheet_directions
from ..field.samples import Samples, Source, load_both_walls, load_samples
from ..measures.study import Measures
from ..meshes.grid import unit
from ..result.folder import IMAGES_FILE, RESULTS_FILE, read_description, read_images
from ..result.result import Result

FROM_FIELD = (MEASURED, INFERRED, MAPPED)
MARKS = ("measured", "fiber_source", "uncertainty", ROI_TAGS)
"""The names of the arrays that say how well each fiber is known, and in which region of interest it lies."""


@dataclass(frozen=True, eq=False)
class Directions:
    """The directions on a mesh. Arrays have a row for each cell if `per_cell`, else for each node.

    fiber, sheet: (n, 3) unit vectors at right angles; zero only where `source` is NONE, in openCARP's bath.
    source: one of `SOURCES`. INFERRED marks the fit's fibers outside its slices, MAPPED those that were measured in a
        wall of another shape, and KEPT the mesh's own fibers outside the measured wall.
    uncertainty: the fiber's 95 % cone in degrees; NaN where there is none.
    outward: (n, 3) the wall's unit normal; zero where the fiber is kept.
    place: (n, 4) the circumferential and longitudinal coordinates, the depth and the region: in the mesh's own wall
        where the fiber is ruled, else in the field's.
    roi: the number of the region of interest, or 0; None if the field has no regions.
    """

    fiber: np.ndarray
    sheet: np.ndarray
    source: np.ndarray
    uncertainty: np.ndarray
    outward: np.ndarray
    place: np.ndarray
    per_cell: bool
    roi: np.ndarray | None = None

    @classmethod
    def empty(cls, count: int, per_cell: bool, *, with_rois: bool = False) -> "Directions":
        """Make `count` rows without a direction, to be filled."""
        return cls(
            fiber=np.zeros((count, 3)),
            sheet=np.zeros((count, 3)),
            source=np.zeros(count, np.uint8),
            uncertainty=np.full(count, np.nan, np.float32),
            outward=np.zeros((count, 3), np.float32),
            place=np.zeros((count, 4), np.float32),
            per_cell=per_cell,
            roi=np.zeros(count, np.int32) if with_rois else None,
        )

    @property
    def normal(self) -> np.ndarray:
        """The sheet normals (n, 3), which complete a right-handed triad."""
        return np.cross(self.fiber, self.sheet)

    def fill(self, rows: np.ndarray, fiber: np.ndarray, sheet: np.ndarray, source: np.ndarray | int) -> None:
        """Set these rows. The sheet is made orthogonal to the unit fiber, and chosen freely where it is zero."""
        sheet = sheet - np.sum(sheet * fiber, axis=1, keepdims=True) * fiber
        free = np.linalg.norm(sheet, axis=1) < 1e-6
        sheet[free] = _any_perpendicular(fiber[free])
        self.fiber[rows], self.sheet[rows], self.source[rows] = fiber, unit(sheet), source

    def without_zeros(self) -> "Directions":
        """Give the bath the x and y axes, for the simulators that stop on a zero vector."""
        bath = self.source[:, None] == NONE
        return replace(self, fiber=np.where(bath, [1, 0, 0], self.fiber), sheet=np.where(bath, [0, 1, 0], self.sheet))

    def marks(self) -> dict[str, np.ndarray]:
        """Return the arrays of `MARKS`, each (n,). The cones and the regions are left out if there are none."""
        marks = {"measured": (self.source == MEASURED).astype(np.uint8), "fiber_source": self.source}
        if np.isfinite(self.uncertainty).any():
            marks["uncertainty"] = self.uncertainty
        return marks if self.roi is None else marks | {ROI_TAGS: self.roi}


def across_fiber(outward: np.ndarray, fiber: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two unit axes (n, 3) at right angles to unit fibers: one in the wall's plane, and one that leaves it."""
    in_wall = unit(np.cross(outward, fiber))
    radial = np.flatnonzero(~in_wall.any(axis=1))
    in_wall[radial] = _any_perpendicular(fiber[radial])
    return in_wall, np.cross(fiber, in_wall)


def _any_perpendicular(vectors: np.ndarray) -> np.ndarray:
    return unit(np.cross(vectors, np.eye(3)[np.abs(vectors).argmin(axis=1)]))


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
            origins[field.continued] = INFERRED
        return cls(field, samples, origins)

    @cached_property
    def roi_tags(self) -> np.ndarray | None:
        """(nodes,) the number of each node's region of interest; None if there are no regions."""
        return roi_tags(rois) if (rois := self.field.ventricle.rois) else None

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
        simulators interpolate sheets as vectors. Added wall gets that usual angle.
        """
        sheets = np.einsum("nij,nj->ni", frames, interpolate_lines(weights, self._sheets))
        usual = _nearest_line(self._usual_sheet_angle, ruled)
        measured = _nearest_line(_sheet_angles(local_fibers, sheets), usual)
        nearest = nearest_nodes(weights)
        assumed = np.where(self.field.continued[nearest] & self.has_sheets, usual, ruled)
        return np.where(self._has_tensor[nearest], measured, assumed)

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


def load_source(field: Source) -> tuple[SourceField, str | None]:
    """Load the field. Also returns the cardiac phase that its result names."""
    samples = load_samples(field)
    if isinstance(field, Result):
        return _fitted(samples, field.measures.whole.points), field.settings.get("phase")
    if samples.field is None or not isinstance(field, str | Path):
        return SourceField.of(samples), None

    folder = Path(field).parent if Path(field).name == FIBERS_FILE else Path(field)
    description = read_description(folder) if (folder / RESULTS_FILE).is_file() else {}
    fitted, arrays = replace(samples.field, parameters=description.get("parameters", {})), samples.mesh.point_data
    if description.get("images") and (folder / IMAGES_FILE).is_file():
        # Earlier versions stored no sources, or called a whole segment measured if a slice passed through it.
        measures = Measures(fitted, *read_images(folder / IMAGES_FILE))
        if "fiber_source" not in arrays:
            arrays = measures.points
        elif not fitted.parameters.get(FROM_OTHER_PHASE):  # whose slices lie in another wall
            arrays = {**arrays, "fiber_source": np.where(measures.within_slices, arrays["fiber_source"], INFERRED)}
    return _fitted(replace(samples, field=fitted), arrays), description.get("settings", {}).get("phase")


def _fitted(samples: Samples, arrays: Mapping[str, np.ndarray]) -> SourceField:
    """Prepare a fit's field, with what the point arrays of its fibers.vtu say about it."""
    covered = arrays["fiber_source"] != INFERRED if "fiber_source" in arrays else None
    return replace(SourceField.of(samples, covered), distinct_sheets=not np.isnan(arrays.get("e2a", 0.0)).all())
