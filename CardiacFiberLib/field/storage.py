"""A fiber field as the mesh that a result stores in fibers.vtu, and back."""

import json
from collections.abc import Mapping

import numpy as np

from ..anatomy.ventricle import Landmarks, Ventricle
from ..errors import InputError
from ..meshes.mesh import Mesh
from .field import FiberField

FIBERS_FILE = "fibers.vtu"
FORMAT_VERSION = 1

_DESCRIPTION = "CardiacFiber"
_FRAME = ("circumferential_direction", "longitudinal_direction", "radial_direction")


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
        **(derived or {}),
        **field.arrays,
        "tensor": None if field.tensor is None else field.tensor.reshape(-1, 9),
        "region": ventricle.region.astype(np.int32),
        "circumferential": ventricle.circumferential,
        "longitudinal": ventricle.longitudinal,
        **{name: ventricle.frame[:, row] for row, name in enumerate(_FRAME)},
    }
    single = {name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in arrays.items() if a is not None}
    description = {
        "format_version": FORMAT_VERSION,
        "landmarks": landmarks_to_json(ventricle.landmarks),
        "closed_apex": bool(ventricle.closed_apex),
        "levels": ventricle.levels and [float(level) for level in ventricle.levels],
        "grid": ventricle.grid and {"shape": list(map(int, ventricle.grid[0])), "affine": ventricle.grid[1].tolist()},
        "arrays": list(field.arrays),
    }
    return Mesh.from_cells(
        ventricle.points,
        ventricle.tetrahedra,
        point_data={"fiber": field.fiber, **single},
        field_data={_DESCRIPTION: as_bytes(json.dumps(description))},
    )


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
        levels=levels and tuple(levels),
        grid=grid and (tuple(grid["shape"]), np.array(grid["affine"])),
    )
    return FiberField(
        ventricle,
        arrays["fiber"],
        tensor=arrays["tensor"].reshape(-1, 3, 3) if "tensor" in arrays else None,
        uncertainty=arrays.get("uncertainty"),
        measured=arrays["measured"].astype(bool) if "measured" in arrays else None,
        arrays={name: arrays[name] for name in description["arrays"]},
    )
