"""The interface of a heart that can be scanned, and its frame of reference."""

from itertools import product
from typing import Protocol

import numpy as np

WALL = 1
LEFT_BLOOD = 2
RIGHT_BLOOD = 3
RIGHT_WALL = 4


class Heart(Protocol):
    """A heart whose tissue and tensor are defined at every point. Points are (n, 3) in RAS mm."""

    @property
    def pose(self) -> np.ndarray:
        """The rigid transform (4, 4) from the heart's own mm to RAS.

        Its origin is the centre of the base, +z runs from the apex to the base, and the septum lies towards -x.
        """

    @property
    def extent(self) -> np.ndarray:
        """The lowest and the highest corner (2, 3), in the heart's own mm, of a box that holds it."""

    @property
    def diffusivities(self) -> tuple[float, float, float]:
        """The eigenvalues of healthy muscle, in 10⁻³ mm²/s."""

    def label(self, points: np.ndarray) -> np.ndarray:
        """Return the tissue (n,) as uint8: WALL, LEFT_BLOOD, RIGHT_BLOOD, RIGHT_WALL, or 0 outside."""

    def tensor(self, points: np.ndarray) -> np.ndarray:
        """Return the diffusion tensors (n, 3, 3) of points in a wall, in RAS and 10⁻³ mm²/s."""


def heart_pose(base: np.ndarray, axis: np.ndarray, septal: np.ndarray) -> np.ndarray:
    """Make a `Heart.pose` from the base's centre, the direction from apex to base, and one towards the septum."""
    z = axis / np.linalg.norm(axis)
    x = (septal @ z) * z - septal
    x /= np.linalg.norm(x)
    pose = np.eye(4)
    pose[:3] = np.column_stack([x, np.cross(z, x), z, base])
    return pose


def to_world(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) pose or affine to points (..., 3)."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def to_heart(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Convert points (..., 3) from RAS to the heart's own mm."""
    return (points - pose[:3, 3]) @ pose[:3, :3]


def box_corners(heart: Heart) -> np.ndarray:
    """Return the corners (8, 3) of `heart.extent` in RAS mm."""
    return to_world(heart.pose, np.array(list(product(*heart.extent.T))))


def myocardial_tensors(
    fiber: np.ndarray, normal: np.ndarray, diffusivities: np.ndarray, sheet_angle: float | np.ndarray
) -> np.ndarray:
    """Build tensors (n, 3, 3) from unit fibers and wall normals (n, 3) and eigenvalues (3,) or (n, 3).

    The second eigenvector leaves the wall's plane by `sheet_angle` degrees, one value or (n,): the clinical E2A.
    """
    across = np.cross(normal, fiber)
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-12)
    angle = np.radians(sheet_angle)[..., None]
    sheet = np.cos(angle) * across + np.sin(angle) * np.cross(fiber, across)
    first, second, third = np.moveaxis(np.asarray(diffusivities)[..., None, None], -3, 0)
    return (
        (first - third) * (fiber[:, :, None] * fiber[:, None, :])
        + (second - third) * (sheet[:, :, None] * sheet[:, None, :])
        + third * np.eye(3)
    )


def label_image(
    heart: Heart, spacing: float | tuple[float, float, float] = 1.0, *, short_axis: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the labels at voxel centres. Returns them with the affine (4, 4) from (i, j, k, 1) to RAS mm.

    The grid follows the patient's axes, or with `short_axis` the heart's, as a cine stack does.
    """
    step = np.broadcast_to(np.asarray(spacing, dtype=float), 3)
    axes = heart.pose[:3, :3] if short_axis else np.eye(3)
    corners = box_corners(heart) @ axes
    # A half step keeps the flat base off the voxel centres, where rounding would decide each label.
    low = corners.max(axis=0) + 2.5 * step - step * np.ceil(np.ptp(corners, axis=0) / step + 5)
    shape = np.round((corners.max(axis=0) + 2.5 * step - low) / step).astype(int) + 1
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes * step, axes @ low])
    plane = to_world(affine, np.indices((1, shape[1], shape[2])).reshape(3, -1).T)
    labels = np.stack([heart.label(plane + i * affine[:3, 0]) for i in range(shape[0])])
    return labels.reshape(shape), affine
