"""The tissues in and around a heart, the coil's gain and echo-planar distortion, and the signal that a voxel gives.

The irregular tissues are drawn at random on a grid that moves with the heart.
Lengths are those of an adult, and are scaled with the heart. Brightness is relative to the wall's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .acquisition import Acquisition
from .heart import (
    LEFT_BLOOD,
    RIGHT_BLOOD,
    RIGHT_WALL,
    WALL,
    Heart,
    box_corners,
    myocardial_tensors,
    smooth_noise,
    to_heart,
    to_world,
)

_ADULT_LENGTH_MM = 88.0
_VOXEL_MM = 1.5
_MARGIN_MM = 45.0

TOWARDS_LIVER = np.array([0.45, -0.2, -0.87])
TOWARDS_COIL = np.array([-0.45, 0.89, 0.0])

WALL_SIGNAL = 100.0
_BLOOD_SIGNAL = 260.0
# Flow dephases blood far faster than diffusion would.
_BLOOD_DIFFUSIVITY = 9.0


@dataclass(frozen=True)
class Tissue:
    """An isotropic tissue: its unweighted signal against the wall's, and its diffusivity in 10⁻³ mm²/s."""

    brightness: float
    diffusivity: float


AIR, FAT, LIVER, STOMACH, VESSEL = range(5)
TISSUES = (Tissue(0.0, 0.0), Tissue(1.2, 0.3), Tissue(0.95, 1.1), Tissue(1.5, 2.6), Tissue(0.9, 4.0))


class Body:
    """Texture, papillary muscles, trabeculae, a right wall, fat and neighbouring organs for one heart.

    `voxels` turns points into the indices by which the flat arrays are read:

    brightness: the factor on every tissue's signal.
    inner_muscle: what takes the place of blood. right_wall: what is muscle, if it is outside the heart.
    tissue: outside the heart, an index into `TISSUES`. fat_layer: an even layer around the heart.
    """

    def __init__(self, heart: Heart, acquisition: Acquisition, rng: np.random.Generator) -> None:
        self._pose, self._diffusivities = heart.pose, heart.diffusivities
        self._scale = float(np.ptp(heart.extent[:, 2])) / _ADULT_LENGTH_MM
        self._step = _VOXEL_MM * self._scale
        margin = _MARGIN_MM * self._scale * np.array([1, 1, 0.3])
        self._low = heart.extent[0] - margin
        self._shape = tuple(np.ceil((heart.extent[1] + margin - self._low) / self._step).astype(int))
        local = self._low + self._step * np.moveaxis(np.indices(self._shape, dtype=np.float32), 0, -1)
        labels = heart.label(to_world(heart.pose, local.reshape(-1, 3))).reshape(self._shape)
        outside = _distance_to(labels > 0)
        textures, muscles, organs = rng.spawn(3)

        texture = 0.8 * self._noise(textures, 18.0) + 0.6 * self._noise(textures, 4.0)
        self.brightness = np.exp(acquisition.texture * texture).ravel()
        self.fat_layer = ((labels == 0) & (outside < 6.0)).ravel()
        self.inner_muscle = self.right_wall = np.zeros(labels.size, bool)
        self.tissue = np.full(labels.size, AIR, np.uint8)
        if acquisition.muscles:
            self.inner_muscle = self._inner_muscle(labels, local / self._scale, muscles).ravel()
            if (labels == RIGHT_BLOOD).any() and not (labels == RIGHT_WALL).any():
                self.right_wall = (_distance_to(labels == RIGHT_BLOOD) < 4.0 + 0.6 * self._noise(muscles, 15.0)).ravel()
                outside = _distance_to((labels > 0) | self.right_wall.reshape(self._shape))
        if acquisition.neighbours:
            self.tissue = self._neighbours(labels, local / self._scale, outside, organs).ravel()

    def voxels(self, points: np.ndarray) -> np.ndarray:
        """Find the nearest voxel of each of the points (n, 3) in RAS mm. Returns (n,) flat indices."""
        index = (to_heart(self._pose, points) - self._low) / self._step + 0.5
        return np.ravel_multi_index(tuple(index.astype(np.intp).T), self._shape, mode="clip")

    def muscle_tensors(self, points: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """Make tensors (n, 3, 3) whose fibers run along the long axis where `inner`, and around it elsewhere."""
        axis = self._pose[:3, 2]
        around = np.cross(axis, points - self._pose[:3, 3]) + 1e-9
        around /= np.linalg.norm(around, axis=1, keepdims=True)
        fiber = np.where(inner[:, None], axis, around)
        return myocardial_tensors(fiber, np.cross(around, axis), np.array(self._diffusivities), 0.0)

    def _noise(self, rng: np.random.Generator, across: float, along: float | None = None) -> np.ndarray:
        return smooth_noise(rng, self._shape, tuple(np.array([across, across, along or across]) / _VOXEL_MM))

    def _inner_muscle(self, labels: np.ndarray, local: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gap = _distance_to(labels == WALL)
        angle = np.arctan2(local[..., 1], local[..., 0])
        level = 1 + local[..., 2] / _ADULT_LENGTH_MM
        ridges = self._noise(rng, 2.5, 15.0)
        # The septum is smooth, and trabeculae grow denser towards the apex.
        left = gap < (1.6 + 1.0 * np.cos(angle)) * (1.6 - level) * (0.9 + ridges)
        radius = np.hypot(local[..., 0], local[..., 1])
        for middle in np.radians([-55.0, 55.0]) + rng.normal(0, 0.12, 2):
            size = 5.5 * np.sqrt(np.clip(1 - ((level - 0.48) / 0.3) ** 2, 0, 1))
            left |= np.hypot(radius * (angle - middle), gap - 3.0 - 7.0 * (level - 0.3)) < size * (1 + 0.15 * ridges)
        return np.where(labels == LEFT_BLOOD, left, ridges > 0.4 + level)

    def _neighbours(
        self, labels: np.ndarray, local: np.ndarray, outside: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        centred = local - local[labels > 0].mean(axis=0)
        down, front = (centred @ (towards @ self._pose[:3, :3]) for towards in (TOWARDS_LIVER, TOWARDS_COIL))
        below = down + 3.0 * self._noise(rng, 30.0) > np.quantile(down[labels > 0], 0.88)
        stomach = below & (outside > 7.0) & (self._noise(rng, 30.0) > 0.7)
        fat = ~below & (outside < 1.0 + 2.5 * self._noise(rng, 20.0) + np.clip(front, 0, 40) / 10)
        vessels = (self._noise(rng, 3.0, 8.0) > 2.2) & (outside > 5.0)
        return np.select([fat, stomach, vessels, below], [FAT, STOMACH, VESSEL, LIVER], AIR).astype(np.uint8)


def _distance_to(mask: np.ndarray) -> np.ndarray:
    """Measure the distance to a mask's surface, in an adult's mm."""
    return (ndimage.distance_transform_edt(~mask) - 0.5) * _VOXEL_MM


class Chest:
    """The surroundings of one heart. Points are (..., 3) in RAS mm."""

    def __init__(self, heart: Heart) -> None:
        self.centre = box_corners(heart).mean(axis=0)
        self._size = float(np.ptp(heart.extent[:, 2]))
        grid = np.stack(np.meshgrid(*np.linspace(heart.extent[0], heart.extent[1], 24).T), axis=-1).reshape(-1, 3)
        points = to_world(heart.pose, grid)
        tissue = points[heart.label(points) > 0] - self.centre
        self._liver = self.centre + ((tissue @ TOWARDS_LIVER).max() + 0.52 * self._size) * TOWARDS_LIVER
        self._ribs = (tissue @ TOWARDS_COIL).max() + 0.08 * self._size
        # Air in the lung meets the inferolateral wall, which is where real echo-planar images bend most.
        self._lung = to_world(heart.pose, np.array([0.6, 0.6, 0.0]) * heart.extent[1])
        wall = to_heart(heart.pose, points[heart.label(points) == WALL])
        radius = np.quantile(np.hypot(wall[:, 0], wall[:, 1]), 0.8)
        self._vein = to_world(heart.pose, radius * np.array([0.7, 0.7, 0.0]))
        self._axis = heart.pose[:3, 2]

    def organs(self, points: np.ndarray, b: float, blur: float) -> np.ndarray:
        """Return the signal (...) of a flat liver and chest wall, whose edges are `blur` mm wide."""
        liver = 0.55 * self._size - np.linalg.norm(points - self._liver, axis=-1)
        fat = 0.05 * self._size - np.abs((points - self.centre) @ TOWARDS_COIL - self._ribs - 0.05 * self._size)
        liver, fat = (np.clip(0.5 + inside / blur, 0, 1) for inside in (liver, fat))
        return 70 * np.exp(-1.1e-3 * b) * liver + 150 * np.exp(-0.4e-3 * b) * fat

    def still_wall(self, points: np.ndarray, b: float) -> tuple[np.ndarray, np.ndarray]:
        """Draw a curved chest wall of muscle, ribs and fat. Returns its signal and its share of each voxel."""
        offsets = (points - self.centre) / self._size
        front = offsets @ TOWARDS_COIL
        depth = front + 0.25 * (np.sum(offsets**2, axis=-1) - front**2) - self._ribs / self._size - 0.05
        inside, skin, air = (np.clip(0.5 + (depth - start) / 0.02, 0, 1) for start in (0.0, 0.14, 0.26))
        between_ribs = np.clip(2.0 + 2.5 * np.cos(offsets[..., 2] * 22), 0.2, 1)
        muscle, fat = 85 * np.exp(-1.3e-3 * b) * between_ribs, 260 * np.exp(-1e-4 * b)
        return muscle * (inside - skin) + fat * (skin - air), inside

    def coil_gain(self, points: np.ndarray, shading: float) -> np.ndarray:
        """Return the coil's gain (...): 1 at the heart's centre, and rising exponentially towards the chest wall."""
        return np.exp(shading * (points - self.centre) @ TOWARDS_COIL / (0.45 * self._size))

    def distort(
        self, points: np.ndarray, direction: np.ndarray, broad: float, local: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Displace an echo-planar image along `direction`, by up to `broad` mm at the lung and `local` mm at a vein.

        Returns where the signal shown at `points` comes from (..., 3), and how much it is piled up (...).
        """
        displacement, stretch = np.zeros(points.shape[:-1]), np.ones(points.shape[:-1])
        for centre, width, largest in ((self._lung, 0.3 * self._size, broad), (self._vein, 0.11 * self._size, local)):
            offsets = points - centre
            offsets -= (offsets @ self._axis)[..., None] * self._axis
            bump = largest * np.exp(-0.5 * np.sum(offsets**2, axis=-1) / width**2)
            displacement += bump
            stretch += bump * (offsets @ direction) / width**2
        return points - displacement[..., None] * direction, np.abs(stretch)


@dataclass(frozen=True, eq=False)
class Content:
    """The tissues in each voxel of one image.

    pixel, tensor, weight: of each sample in muscle, (samples,), (samples, 3, 3) and (samples,). The weight is the
        share of a voxel that the sample stands for, times its brightness.
    blood: (pixels,) the fraction of blood. others: (pixels, tissues) likewise of `TISSUES`, times their texture.
    """

    pixel: np.ndarray
    tensor: np.ndarray
    weight: np.ndarray
    blood: np.ndarray
    others: np.ndarray

    @property
    def muscle(self) -> np.ndarray:
        """The fraction (pixels,) of muscle, times its brightness."""
        return np.bincount(self.pixel, self.weight, len(self.blood))

    def heart_signal(self, b: float, direction: np.ndarray, blood_gain: np.ndarray | float) -> np.ndarray:
        """Sum the Stejskal-Tanner signal S₀ exp(-b gᵀDg) of muscle and blood over each voxel. Returns (pixels,)."""
        diffusivity = self.tensor.reshape(-1, 9) @ np.outer(direction, direction).ravel()
        muscle = np.bincount(self.pixel, self.weight * np.exp(-1e-3 * b * diffusivity), len(self.blood))
        return WALL_SIGNAL * muscle + blood_gain * _BLOOD_SIGNAL * np.exp(-1e-3 * b * _BLOOD_DIFFUSIVITY) * self.blood

    def other_signal(self, b: float) -> np.ndarray:
        """Sum the signal of the tissues around the heart over each voxel. Returns (pixels,)."""
        signals = [tissue.brightness * np.exp(-1e-3 * b * tissue.diffusivity) for tissue in TISSUES]
        return WALL_SIGNAL * self.others @ signals


def sample_voxels(heart: Heart, body: Body | None, centres: np.ndarray, offsets: np.ndarray) -> Content:
    """Read the tissues at `offsets` (samples, 3) from each voxel's centre (pixels, 3), both in RAS mm."""
    count, share = len(centres), 1 / len(offsets)
    local = to_heart(heart.pose, centres)
    reach = np.abs(offsets @ heart.pose[:3, :3]).max(axis=0)
    near = np.all((local >= heart.extent[0] - reach) & (local <= heart.extent[1] + reach), axis=1)
    read = np.flatnonzero(near) if body is None else np.arange(count)
    points = (centres[read, None] + offsets).reshape(-1, 3)
    pixel = np.repeat(read, len(offsets))
    labels = np.zeros(len(points), np.uint8)
    labels[near[pixel]] = heart.label(points[near[pixel]])
    wall = (labels == WALL) | (labels == RIGHT_WALL)
    blood = (labels == LEFT_BLOOD) | (labels == RIGHT_BLOOD)
    tensors = heart.tensor(points[wall])
    if body is None:
        pool = share * np.bincount(pixel[blood], minlength=count)
        return Content(pixel[wall], tensors, np.full(len(tensors), share), pool, np.zeros((count, len(TISSUES))))

    voxel = body.voxels(points)
    weight = share * body.brightness[voxel]
    added = np.where(blood, body.inner_muscle[voxel], (labels == 0) & body.right_wall[voxel])
    muscle = np.r_[np.flatnonzero(wall), np.flatnonzero(added)]
    others = np.bincount(
        pixel * len(TISSUES) + body.tissue[voxel], weight * ((labels == 0) & ~added), count * len(TISSUES)
    )
    return Content(
        pixel[muscle],
        np.concatenate([tensors, body.muscle_tensors(points[added], blood[added])]),
        weight[muscle],
        share * np.bincount(pixel[blood & ~added], minlength=count),
        others.reshape(count, -1),
    )


def voxel_offsets(affine: np.ndarray, thickness: float, count: int) -> np.ndarray:
    """Spread 1, 5 or 21 samples through a voxel. Returns (count, 3) offsets from its centre in RAS mm.

    They form a lattice in which no two share a coordinate, so that 21 resolve an edge as a grid of many more would.
    """
    steps = {1: (0, 0, 0), 5: (2, 3, 1), 21: (8, 5, 1)}[count]
    unit = ((np.arange(count)[:, None] * np.array(steps) + count // 2) % count - count // 2) / count
    return unit * [1, 1, thickness] @ affine[:3, :3].T
