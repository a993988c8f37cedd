"""A heart from a diffusion tensor volume: NRRD as Slicer writes it, or NIfTI as FSL, DIPY, ANTs or MRtrix do."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from ..estimators.lowrank.heart import LIMITS, Heart, heart_from_points
from ..field.angles import angles_from_fibers
from ..scan.formats.nifti import load_nifti
from ..scan.formats.nrrd import load_nrrd
from ..scan.gradients import fsl_axes
from ..scan.scan import LPS_TO_RAS

SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")
AXES = ("fsl", "image", "ras", "lps")
MAX_VOXELS = 2_000_000
"""Of a finer volume, this many of the wall's voxels are drawn."""

# Where each of a tensor's nine entries is among six stored values, and the axes that such files usually have.
_UPPER = (0, 1, 2, 1, 3, 4, 2, 4, 5)
_ORDERS: dict[tuple[int, ...], str] = {
    _UPPER: "fsl",
    (0, 1, 3, 1, 2, 4, 3, 4, 5): "fsl",
    (0, 3, 4, 3, 1, 5, 4, 5, 2): "ras",
}


def is_tensor_file(path: Path) -> bool:
    """Tell by its name whether a file is meant as a tensor volume."""
    return path.name.lower().endswith(SUFFIXES)


def heart_from_tensors(path: Path, ventricle: Ventricle, axes: str | None = None) -> Heart:
    """Read a tensor volume, and take the first eigenvectors of the voxels in the wall as fibers.

    axes: one of `AXES`, in which the tensors are expressed. By default a NRRD's measurement frame, or the custom of
        the programs that store a NIfTI's values in the order found; the anatomy must then bear that reading out.
    """
    frame = None
    if path.suffix.lower() in (".nrrd", ".nhdr"):
        voxels, affine, frame = load_nrrd(path)
    else:
        nifti = load_nifti(path)
        voxels, affine = nifti.voxels, nifti.affine
    if len(voxels) not in ((6, 9) if frame is None else (6, 7, 9)):
        raise InputError(
            f"{path} is not a tensor volume: it has {len(voxels)} values per voxel, not 6 or 9. "
            "Fit diffusion images with `fit`, and give its result folder."
        )
    index, stride = _wall_voxels(voxels.shape[:0:-1], affine, ventricle)
    values = voxels[:, index[:, 2], index[:, 1], index[:, 0]].T.astype(float)
    if len(voxels) == 7:  # Teem puts a confidence first
        values = np.where(values[:, :1] >= 0.5, values[:, 1:], 0.0)
    kept = np.isfinite(values).all(axis=1) & values.any(axis=1)
    if kept.sum() < LIMITS.min_samples:
        raise InputError(f"{path} has no tensors in its segmentation's wall. Check that the two belong together.")
    order = tuple(range(9)) if len(voxels) == 9 else _UPPER
    if len(voxels) == 6 and frame is None:
        order = _order(values[kept], path)
    eigenvalues, vectors = np.linalg.eigh(values[kept][:, order].reshape(-1, 3, 3))
    anisotropic = eigenvalues[:, 2] - eigenvalues[:, 1] > 1e-4 * np.abs(eigenvalues[:, 2])
    positions = index[kept][anisotropic] @ affine[:3, :3].T + affine[:3, 3]
    volumes = np.full(len(positions), stride * abs(np.linalg.det(affine)))
    fibers = vectors[anisotropic, :, 2]

    fsl = fsl_axes(voxels.shape[:0:-1], affine)
    readings = {"fsl": fsl, "image": fsl * [np.sign(fsl[:, 0] @ affine[:3, 0]), 1, 1], "ras": np.eye(3)}
    readings["lps"] = LPS_TO_RAS
    chosen = readings[axes or _ORDERS.get(order, "fsl")] if axes or frame is None else frame
    heart = heart_from_points(ventricle, positions, fibers @ chosen.T, volumes, str(path))
    if axes is None:
        _check_reading(heart, {name: other @ chosen.T for name, other in readings.items()})
    return replace(heart, kind="tensors")


def _wall_voxels(shape: tuple[int, ...], affine: np.ndarray, ventricle: Ventricle) -> tuple[np.ndarray, float]:
    """Find the voxels in the left wall. Returns (n, 3) indices (i, j, k), and how many voxels each stands for."""
    assert ventricle.tissues is not None
    corners = (ventricle.points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
    low = np.clip(np.floor(corners.min(axis=0)), 0, shape).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, shape).astype(int)
    to_tissues = np.linalg.inv(ventricle.tissues.affine) @ affine
    offset = to_tissues[:3, :3] @ low + to_tissues[:3, 3]
    wall = ventricle.tissues.distances["wall"]
    distance = ndimage.affine_transform(wall, to_tissues[:3, :3], offset, tuple(high - low), order=1, cval=1.0)
    index = np.argwhere(distance < 0) + low
    if len(index) <= MAX_VOXELS:
        return index, 1.0
    return index[np.random.default_rng(0).choice(len(index), MAX_VOXELS, replace=False)], len(index) / MAX_VOXELS


def _order(values: np.ndarray, path: Path) -> tuple[int, ...]:
    """Find the order of six values (n, 6), which NIfTI does not fix. Only one gives positive definite tensors."""
    some = values[:: len(values) // 2000 + 1]
    shares = {order: np.mean(np.linalg.eigvalsh(some[:, order].reshape(-1, 3, 3))[:, 0] > 0) for order in _ORDERS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] < 0.6:
        raise InputError(
            f"The six values per voxel of {path} are not diffusion tensors in the order of FSL, DIPY or MRtrix. "
            "Export the tensors again, or fit diffusion images with `fit`."
        )
    return best


def _check_reading(heart: Heart, turns: dict[str, np.ndarray]) -> None:
    """Refuse tensors that leave the wall or make a mirrored helix, and name the readings that do neither."""
    some = slice(None, None, len(heart.samples) // 3000 + 1)
    positions, fibers = heart.positions[some], heart.fibers[some]

    def judged(turn: np.ndarray) -> tuple[float, bool]:
        samples = heart_from_points(heart.ventricle, positions, fibers @ turn.T, np.ones(len(fibers))).samples
        helix, transverse = angles_from_fibers(np.broadcast_to(np.eye(3), (len(samples), 3, 3)), samples.local)
        mirrored = np.cov(np.sin(2 * helix), samples.coordinates[:, 0])[0, 1] > 0
        return float(np.degrees(np.median(np.abs(transverse)))), bool(mirrored)

    tilt, mirrored = judged(np.eye(3))
    others = {name: judged(turn) for name, turn in turns.items()}
    sound = {
        name: other for name, (other, backwards) in others.items() if other < LIMITS.transverse_angle and not backwards
    }
    if not mirrored and tilt < min(LIMITS.transverse_angle, 1.3 * min(sound.values(), default=tilt) + 1):
        return
    finding = "make a mirrored helix" if mirrored else f"leave the wall by {tilt:.0f}°"
    remedy = (
        f"They fit the anatomy with `tensor_axes={min(sound, key=sound.__getitem__)!r}`"
        if sound
        else f"Check the segmentation, and name the tensors' axes with `tensor_axes=` ({', '.join(AXES)})"
    )
    raise InputError(f"Read in the axes that such files usually have, the fibers of {heart.name} {finding}. {remedy}.")
