"""The chest wall, the coil's gain and echo-planar distortion. All sizes scale with the heart."""

import numpy as np

from .heart import WALL, Heart, box_corners, to_heart, to_world

TOWARDS_LIVER = np.array([0.45, -0.2, -0.87])
TOWARDS_COIL = np.array([-0.45, 0.89, 0.0])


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
