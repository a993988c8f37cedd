"""The interface of a heart that can be scanned, its frame of reference, its contraction, and smooth random fields."""

from itertools import product
from typing import Protocol

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

WALL = 1
LEFT_BLOOD = 2
RIGHT_BLOOD = 3
RIGHT_WALL = 4

_ANGLES = 48
_LEVELS = 48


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


class ContractedHeart:
    """A `Heart` whose left wall has moved along the short-axis radii, taking its tensors with it.

    thickening: mm added to the wall, half on each side. narrowing: mm by which the whole wall moves inwards.
    """

    def __init__(self, heart: Heart, thickening: float, narrowing: float) -> None:
        self._heart = heart
        self.pose, self.diffusivities = heart.pose, heart.diffusivities
        self.extent = heart.extent + max(thickening / 2 - narrowing, 0) * np.array([[-1, -1, 0], [1, 1, 0]])
        inner, outer = _wall_radii(heart)
        # The motion fades where the wall closes in on the axis, so that it never crosses it.
        new_inner = inner - (narrowing + thickening / 2) * np.tanh(inner / (2 * abs(narrowing + thickening / 2) + 1e-9))
        new_outer = outer - (narrowing - thickening / 2) * np.tanh(outer / (2 * abs(narrowing - thickening / 2) + 1e-9))
        self._radii = (inner, outer, new_inner, np.maximum(new_outer, new_inner + 0.3 * (outer - inner)))

    def label(self, points: np.ndarray) -> np.ndarray:
        return self._heart.label(self._source(points))

    def tensor(self, points: np.ndarray) -> np.ndarray:
        return self._heart.tensor(self._source(points))

    def _source(self, points: np.ndarray) -> np.ndarray:
        """Find where the tissue at `points` (n, 3) lies in the uncontracted heart."""
        local = to_heart(self.pose, points)
        radius = np.hypot(local[:, 0], local[:, 1]) + 1e-9
        low, high = self.extent[:, 2]
        at = [
            (local[:, 2] - low) / (high - low) * _LEVELS - 0.5,
            np.arctan2(local[:, 1], local[:, 0]) / (2 * np.pi) % 1 * _ANGLES,
        ]
        inner, outer, new_inner, new_outer = (map_coordinates(r, at, order=1, mode="nearest") for r in self._radii)
        cavity = np.minimum(radius / (new_inner + 1e-9), 1)
        wall = np.clip((radius - new_inner) / (new_outer - new_inner + 1e-9), 0, 1)
        source = inner * cavity + (outer - inner) * wall + np.maximum(radius - new_outer, 0)
        local[:, :2] *= (source / radius)[:, None]
        return to_world(self.pose, local)


def _wall_radii(heart: Heart) -> list[np.ndarray]:
    """Measure the left wall's inner and outer radius, each (levels, angles + 1) with the first angle repeated."""
    low, high = heart.extent
    radii = np.linspace(0, np.abs(heart.extent[:, :2]).max(), 240)
    levels = low[2] + (high[2] - low[2]) * (np.arange(_LEVELS) + 0.5) / _LEVELS
    z, angle, radius = np.meshgrid(levels, 2 * np.pi * np.arange(_ANGLES) / _ANGLES, radii, indexing="ij")
    rays = np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1).reshape(-1, 3)
    wall = heart.label(to_world(heart.pose, rays)).reshape(z.shape) == WALL
    met = wall.any(axis=2)
    found = (radii[wall.argmax(axis=2)], radii[::-1][wall[:, :, ::-1].argmax(axis=2)])
    weight = gaussian_filter(met.astype(float), 1, mode=("nearest", "wrap")) + 1e-9
    smooth = (gaussian_filter(met * surface, 1, mode=("nearest", "wrap")) / weight for surface in found)
    return [np.column_stack([surface, surface[:, 0]]) for surface in smooth]


def waves(points: np.ndarray, seed: tuple[int, int] | np.random.Generator) -> np.ndarray:
    """Evaluate a sum of random plane waves at points (n, 3). Returns (n,) of unit RMS and a wavelength near 1."""
    rng = np.random.default_rng(seed)
    count = 6
    phases = points @ rng.normal(0, 2 * np.pi / np.sqrt(3), (3, count)) + rng.uniform(0, 2 * np.pi, count)
    return np.sqrt(2 / count) * np.cos(phases).sum(axis=1)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], widths: float | tuple[float, ...]) -> np.ndarray:
    """Draw Gaussian noise of unit SD on a grid, correlated over `widths` voxels along each axis. Returns float32."""
    bases = []
    for size, width in zip(shape, np.broadcast_to(widths, len(shape)), strict=True):
        knots = np.arange(-1.5, size / width + 2) + rng.random()
        basis = np.exp(-((np.arange(size)[:, None] / width - knots) ** 2), dtype=np.float32)
        basis[basis < 1e-6] = 0  # denormal numbers would slow the products down
        bases.append(basis / np.linalg.norm(basis, axis=1, keepdims=True))
    field = rng.standard_normal([basis.shape[1] for basis in bases], dtype=np.float32)
    for basis in bases:
        field = np.tensordot(field, basis, (0, 1))
    return field
