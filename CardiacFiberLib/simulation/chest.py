"""What lies around the heart, and how the scanner sees it. Sizes follow the heart's, so a mouse gets a mouse's."""

import numpy as np

from .heart import Heart, box_corners, to_world

_TOWARDS_LIVER = np.array([0.45, -0.2, -0.87])
_TOWARDS_COIL = np.array([-0.45, 0.89, 0.0])


class Chest:
    """The surroundings of one heart. Points are (..., 3) in RAS mm."""

    def __init__(self, heart: Heart) -> None:
        self.centre = box_corners(heart).mean(axis=0)
        self._size = float(np.ptp(heart.extent[:, 2]))
        grid = np.stack(np.meshgrid(*np.linspace(heart.extent[0], heart.extent[1], 24).T), axis=-1).reshape(-1, 3)
        points = to_world(heart.pose, grid)
        tissue = points[heart.label(points) > 0] - self.centre
        self._liver = self.centre + ((tissue @ _TOWARDS_LIVER).max() + 0.52 * self._size) * _TOWARDS_LIVER
        self._ribs = (tissue @ _TOWARDS_COIL).max() + 0.08 * self._size
        # Air in the lung meets the inferolateral wall, which is where real echo-planar images bend most.
        self._lung = to_world(heart.pose, np.array([0.6, 0.6, 0.0]) * heart.extent[1])
        self._axis = heart.pose[:3, 2]

    def organs(self, points: np.ndarray, b: float, blur: float) -> np.ndarray:
        """(...) the signal of the liver and the chest wall, whose edges are `blur` mm wide."""
        liver = 0.55 * self._size - np.linalg.norm(points - self._liver, axis=-1)
        fat = 0.05 * self._size - np.abs((points - self.centre) @ _TOWARDS_COIL - self._ribs - 0.05 * self._size)
        liver, fat = (np.clip(0.5 + inside / blur, 0, 1) for inside in (liver, fat))
        return 70 * np.exp(-1.1e-3 * b) * liver + 150 * np.exp(-0.4e-3 * b) * fat

    def coil_gain(self, points: np.ndarray, shading: float) -> np.ndarray:
        """(...) 1 at the heart's centre, and higher towards the chest wall."""
        return np.exp(shading * (points - self.centre) @ _TOWARDS_COIL / (0.45 * self._size))

    def distort(self, points: np.ndarray, direction: np.ndarray, largest: float) -> tuple[np.ndarray, np.ndarray]:
        """Where the signal shown at `points` comes from (..., 3), and how much it is piled up (...)."""
        width = 0.3 * self._size
        offsets = points - self._lung
        offsets -= (offsets @ self._axis)[..., None] * self._axis
        displacement = largest * np.exp(-0.5 * np.sum(offsets**2, axis=-1) / width**2)
        return points - displacement[..., None] * direction, np.abs(1 + displacement * (offsets @ direction) / width**2)
