"""The irregular tissues in and around a heart, drawn at random on a grid that moves with it.

Lengths are those of an adult, and are scaled with the heart. Brightness is relative to the wall's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .acquisition import Acquisition
from .chest import TOWARDS_COIL, TOWARDS_LIVER
from .heart import LEFT_BLOOD, RIGHT_BLOOD, RIGHT_WALL, WALL, Heart, myocardial_tensors, to_heart, to_world
from .random_fields import smooth_noise

_ADULT_LENGTH_MM = 88.0
_VOXEL_MM = 1.5
_MARGIN_MM = 45.0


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
