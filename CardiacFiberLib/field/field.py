"""The fiber field that every estimator returns, its interpolation, and the mesh that stores it in fibers.vtu.

Fibers are lines, for which v and -v are the same. Like frames and labels, they cannot simply be averaged.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..anatomy.rois import ROI_TAGS, roi_tags
from ..anatomy.ventricle import Landmarks, Roi, Ventricle
from ..errors import InputError
from ..meshes.grid import unit
from ..meshes.mesh import Mesh
from .angles import angles_from_fibers

WALL_REACH = 0.05
"""How far outside a wall its fibers still hold, as a share of its radius. That is about 2 mm, a simulator's element."""

_ROWS, _COLUMNS = np.triu_indices(3)

FIBERS_FILE = "fibers.vtu"
FORMAT_VERSION = 1

NONE, MEASURED, RULED, KEPT, INFERRED, MAPPED = range(6)
SOURCES = {NONE: "none", MEASURED: "measured", RULED: "ruled", KEPT: "kept", INFERRED: "inferred", MAPPED: "mapped"}
"""The values of the array `fiber_source`."""

_DESCRIPTION = "CardiacFiber"
_FRAME = ("circumferential_direction", "longitudinal_direction", "radial_direction")


@dataclass(frozen=True, eq=False)
class FiberField:
    """Fibers at the nodes of a ventricle.

    fiber: (nodes, 3) unit vectors in RAS, of arbitrary sign.
    tensor: (nodes, 3, 3) measured diffusion tensors in RAS, in 10⁻³ mm²/s; None if the method measures none.
    uncertainty: (nodes,) half-angle in degrees of the cone that holds the true fiber with 95 % probability.
    measured: (nodes,) bool, False where the fiber comes from a rule or an atlas alone, or lies in added wall;
        None means all True.
    arrays: further point arrays by name, such as the unweighted signal.
    parameters: what the method fitted, in JSON's types. The patch methods give "aicc_map" (a list of rows, one per
        helix level k_h from 1, with a column per transverse level k_t, and None for a cell not fitted), "patches"
        ([k_h, k_t]) and "diffusivities" (along and across the fiber).
    notes: warnings for the user.
    """

    ventricle: Ventricle
    fiber: np.ndarray
    tensor: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    measured: np.ndarray | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        parts = [f"{len(self.fiber):,} nodes", f"{self.ventricle.cell_volumes.sum() / 1000:.3g} ml of wall"]
        parts += [f"with {name}" for name in ("tensor", "uncertainty") if getattr(self, name) is not None]
        return f"<FiberField: {', '.join(parts)}>"

    def at(self, points: ArrayLike) -> np.ndarray:
        """Interpolate the fibers at points (..., 3) in RAS mm. Returns unit vectors (..., 3) in RAS.

        They are interpolated as lines, and point along the circumferential direction rather than against it. Up to
        about 2 mm outside a human wall, a point takes the fiber of the nearest surface. Further out the result is NaN.
        """
        points = np.asarray(points, float)
        if points.shape[-1:] != (3,):
            raise InputError(f"points must have the shape (n, 3), in RAS mm, not {points.shape}.")
        finite, reach = np.isfinite(points).all(axis=-1), WALL_REACH * self.ventricle.radius
        weights, distance = self.ventricle.locator.matrix(points[finite], reach)
        lines = interpolate_lines(weights, self.fiber)
        lines[np.sum(lines * (weights @ self.ventricle.frame[:, 0]), axis=1) < 0] *= -1
        lines[(distance > reach) | ~lines.any(axis=1)] = np.nan
        fibers = np.full(points.shape, np.nan)
        fibers[finite] = lines
        return fibers

    @cached_property
    def continued(self) -> np.ndarray:
        """(nodes,) bool: the added wall whose fibers continue measured ones, rather than a rule."""
        wall = self.ventricle
        if wall.added is None or self.measured is None:
            return np.zeros(len(self.fiber), bool)
        return wall.added & np.isin(wall.region, wall.region[self.measured.astype(bool)])

    @cached_property
    def helix_angle(self) -> np.ndarray:
        """(nodes,) degrees, positive for a right-handed helix."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[0])

    @cached_property
    def transverse_angle(self) -> np.ndarray:
        """(nodes,) Nagler's φ in degrees."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[1])


def interpolate_lines(weights: sparse.spmatrix | np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Average lines (m, 3) with weights (n, m). Returns the main axes (n, 3) of the weighted sums of v vᵀ.

    Zero vectors count for nothing, and a mean of nothing is zero.
    """
    return _main_axes(np.asarray(weights @ (lines[:, _ROWS] * lines[:, _COLUMNS])))


def nearest_nodes(weights: sparse.csr_matrix) -> np.ndarray:
    """Return the node (n,) with the largest weight in each row of a `Locator.matrix`, for looking up labels."""
    # A row has four entries, or fewer once SciPy has merged a repeated node.
    entries = np.minimum(weights.indptr[:-1, None] + np.arange(4), weights.indptr[1:, None] - 1)
    return weights.indices[weights.indptr[:-1] + weights.data[entries].argmax(axis=1)]


def interpolate_frames(weights: sparse.csr_matrix, ventricle: Ventricle) -> np.ndarray:
    """Return orthonormal wall frames (n, 3, 3) at the rows of a `Locator.matrix`."""
    radial = unit(weights @ ventricle.frame[:, 2])
    around = unit(np.cross(weights @ ventricle.frame[:, 1], radial))
    frames = np.stack([around, np.cross(radial, around), radial], axis=1)
    cancelled = ~around.any(axis=1)
    frames[cancelled] = ventricle.frame[nearest_nodes(weights)[cancelled]]
    return frames


def interpolate_coordinates(
    weights: sparse.csr_matrix, ventricle: Ventricle
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Interpolate the circumferential and longitudinal coordinates and the depth, each (n,), across the seam too."""
    turn = weights @ (np.exp(2j * np.pi * ventricle.circumferential) * (ventricle.longitudinal + pole_gap(ventricle)))
    return np.angle(turn) / (2 * np.pi) % 1 % 1, weights @ ventricle.longitudinal, weights @ ventricle.depth


def pole_gap(ventricle: Ventricle) -> float:
    """Return the radius of the wall's apical end, when the wall is laid out as a disc or ring of width 1."""
    return 0.0 if ventricle.closed_apex else 1.0


def _main_axes(upper: np.ndarray) -> np.ndarray:
    """Return the eigenvectors of the largest eigenvalue of symmetric matrices (n, 6), in closed form.

    `np.linalg.eigh` would add a fifth to the time of a transfer or a comparison.
    """
    xx, xy, xz, yy, yz, zz = upper.T
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)) / 6)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    largest = 2 * spread * np.cos(np.arccos(np.clip(determinant / np.maximum(2 * spread**3, 1e-300), -1, 1)) / 3)
    xx, yy, zz = xx - largest, yy - largest, zz - largest
    # Each row of the adjugate is a multiple of the eigenvector.
    a, b, c = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    diagonal = np.stack([yy * zz - yz**2, xx * zz - xz**2, xx * yy - xy**2])
    row = diagonal.argmax(axis=0)
    columns = ((diagonal[0], a, b), (a, diagonal[1], c), (b, c, diagonal[2]))
    axes = unit(np.column_stack([np.choose(row, column) for column in columns]))
    tied = (diagonal.max(axis=0) <= 1e-6 * spread**2) & (mean > 0)
    matrices = np.zeros((tied.sum(), 3, 3))
    matrices[:, _ROWS, _COLUMNS] = upper[tied]
    axes[tied] = np.linalg.eigh(matrices, UPLO="U")[1][:, :, 2]
    return axes


def field_to_mesh(field: FiberField, derived: Mapping[str, np.ndarray] | None = None) -> Mesh:
    """Convert a field to a mesh with all its point arrays, and `derived` ones that are only there to be shown."""
    ventricle = field.ventricle
    arrays = {
        "helix_angle": field.helix_angle,
        "transverse_angle": field.transverse_angle,
        "depth": ventricle.depth,
        "aha_segment": ventricle.aha_segment.astype(np.int32),
        "uncertainty": field.uncertainty,
        "measured": field.measured,
        "added_wall": ventricle.added,
        **(derived or {}),
        **field.arrays,
        "tensor": None if field.tensor is None else field.tensor.reshape(-1, 9),
        "region": ventricle.region.astype(np.int32),
        **_roi_arrays(ventricle.rois),
        "circumferential": ventricle.circumferential,
        "longitudinal": ventricle.longitudinal,
        **{name: ventricle.frame[:, row] for row, name in enumerate(_FRAME)},
    }
    single = {name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in arrays.items() if a is not None}
    description = {
        "format_version": FORMAT_VERSION,
        "landmarks": landmarks_to_json(ventricle.landmarks),
        "closed_apex": bool(ventricle.closed_apex),
        "built_right_wall": float(ventricle.built_right_wall),
        "levels": ventricle.levels and [float(level) for level in ventricle.levels],
        "grid": ventricle.grid and {"shape": list(map(int, ventricle.grid[0])), "affine": ventricle.grid[1].tolist()},
        "arrays": list(field.arrays),
        "rois": [{"number": roi.number, "name": roi.name} for roi in ventricle.rois],
    }
    return Mesh.from_cells(
        ventricle.points,
        ventricle.tetrahedra,
        point_data={"fiber": field.fiber, **single},
        field_data={_DESCRIPTION: as_bytes(json.dumps(description))},
    )


def _roi_arrays(rois: tuple[Roi, ...]) -> dict[str, np.ndarray]:
    """Store regions as one array of tags, and a mask `roi_N` for each that a smaller one partly hides there."""
    if not rois:
        return {}
    tags = roi_tags(rois)
    hidden = [roi for roi in rois if np.any(tags[roi.nodes] != roi.number)]
    return {ROI_TAGS: tags, **{f"{ROI_TAGS}_{roi.number}": roi.nodes.astype(np.uint8) for roi in hidden}}


def _stored_roi(arrays: Mapping[str, np.ndarray], number: int, name: str) -> Roi:
    return Roi(number, name, arrays.get(f"{ROI_TAGS}_{number}", arrays[ROI_TAGS] == number) != 0)


def as_bytes(text: str) -> np.ndarray:
    """Encode a text as field data. Some readers, such as meshio, cannot open a file with a string array."""
    return np.frombuffer(text.encode(), np.uint8)


def is_stored_field(mesh: Mesh) -> bool:
    """Tell whether `field_to_mesh` made this mesh."""
    return _DESCRIPTION in mesh.field_data


def field_from_mesh(mesh: Mesh, name: str) -> FiberField:
    """Restore the field that `field_to_mesh` stored, without its parameters and notes. `name` is for messages."""
    try:
        description = json.loads(bytes(mesh.field_data[_DESCRIPTION]))
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(f"{name} was written by a newer CardiacFiber. Update CardiacFiber to open it.")
        return _field(mesh, description)
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{name} was changed after the fit, and lacks {error}. Fit the scan again.") from error


def landmarks_to_json(landmarks: Landmarks) -> dict:
    """Convert the landmarks, in RAS mm, to JSON's types."""
    points = {name: np.asarray(getattr(landmarks, name), float).tolist() for name in ("base", "apex", "rv_insertion")}
    return {**points, "rv_source": landmarks.rv_source}


def _field(mesh: Mesh, description: dict) -> FiberField:
    arrays = {name: a.astype(float) if a.dtype.kind == "f" else a for name, a in mesh.point_data.items()}
    marks, levels, grid = description["landmarks"], description["levels"], description["grid"]
    base, apex, insertion = (np.array(marks[name]) for name in ("base", "apex", "rv_insertion"))
    ventricle = Ventricle(
        points=mesh.points,
        tetrahedra=mesh.connectivity.reshape(-1, 4),
        depth=arrays["depth"],
        circumferential=arrays["circumferential"] % 1,
        longitudinal=arrays["longitudinal"],
        frame=np.stack([arrays[name] for name in _FRAME], axis=1),
        aha_segment=arrays["aha_segment"],
        region=arrays["region"],
        landmarks=Landmarks(base, apex, insertion, marks["rv_source"]),
        closed_apex=description["closed_apex"],
        built_right_wall=description.get("built_right_wall", 0.0),
        levels=levels and tuple(levels),
        grid=grid and (tuple(grid["shape"]), np.array(grid["affine"])),
        rois=tuple(_stored_roi(arrays, roi["number"], roi["name"]) for roi in description.get("rois", ())),
        added=arrays["added_wall"].astype(bool) if "added_wall" in arrays else None,
    )
    return FiberField(
        ventricle,
        arrays["fiber"],
        tensor=arrays["tensor"].reshape(-1, 3, 3) if "tensor" in arrays else None,
        uncertainty=arrays.get("uncertainty"),
        measured=arrays["measured"].astype(bool) if "measured" in arrays else None,
        arrays={name: arrays[name] for name in description["arrays"]},
    )
