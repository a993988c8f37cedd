"""A slice's aligned images reduced to the maps of `network`, and views of them for the network."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..motion.layout import image_axes
from ..motion.slices import AlignedSlice
from ..scan.planes import resample_image
from ..scan.scan import Scan
from .network import B_STEP, anisotropy_terms, network_input, predict

_RIDGE = 1e-3  # keeps the fit defined where a shell has fewer than six directions


@dataclass(frozen=True, eq=False)
class SliceMaps:
    """One level of the heart, on the pixels of its first image.

    numbers: the slice numbers of its images; several where the scanner followed the breathing.
    affine: (4, 4) from (column, row, 0, 1) to RAS mm. thickness: in mm.
    axes: (3, 3) whose rows are the x, y and z of the tensor components, in RAS.
    low, high: (rows, columns) the mean images at the lowest b-value and in the main shell.
    maps: (7, rows, columns) as in `network`.
    """

    numbers: tuple[int, ...]
    affine: np.ndarray
    thickness: float
    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    maps: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """(2,) mm between rows and between columns."""
        return np.linalg.norm(self.affine[:3, 1::-1], axis=0)

    @property
    def middle(self) -> np.ndarray:
        """(3,) the centre of the image in RAS mm."""
        return self.affine[:3, 3] + self.affine[:3, 1::-1] @ (np.array(self.high.shape) - 1) / 2

    def moved(self, offset: np.ndarray) -> "SliceMaps":
        """Translate the images by an offset (3,) in RAS mm."""
        affine = self.affine.copy()
        affine[:3, 3] += offset
        return replace(self, affine=affine)

    def onto_plane(self, point: np.ndarray) -> np.ndarray:
        """Project a point (3,) onto the slice."""
        return point - ((point - self.middle) @ self.axes[2]) * self.axes[2]

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Convert points (..., 3) in RAS mm to rows and columns (2, ...)."""
        to_image = np.linalg.inv(self.affine)[1::-1]
        return np.moveaxis(points @ to_image[:, :3].T + to_image[:, 3], -1, 0)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Tell which points (n, 3) lie within the image."""
        indices = self.indices(points).T
        return np.all((indices >= -0.5) & (indices <= np.array(self.high.shape) - 0.5), axis=1)


@dataclass(frozen=True, eq=False)
class View:
    """The network's answer on a grid of square pixels.

    centre: (3,) of the grid in RAS mm. steps: (2, 3) from one row to the next, and from one column to the next.
    log_odds: (4, rows, columns) as `network.predict` gives them.
    """

    centre: np.ndarray
    steps: np.ndarray
    log_odds: np.ndarray

    @property
    def pixel(self) -> float:
        """In mm."""
        return float(np.linalg.norm(self.steps[0]))

    def position(self, indices: np.ndarray) -> np.ndarray:
        """Convert rows and columns (..., 2) to RAS mm."""
        return self.centre + (indices - (np.array(self.log_odds.shape[1:]) - 1) / 2) @ self.steps

    def at(self, points: np.ndarray) -> np.ndarray:
        """Interpolate the log-odds at points (..., 3) in RAS mm. Returns (4, ...)."""
        indices = (points - self.centre) @ self.steps.T / self.pixel**2 + (np.array(self.log_odds.shape[1:]) - 1) / 2
        where = np.moveaxis(indices, -1, 0)
        return np.array([ndimage.map_coordinates(odds, where, order=1, cval=-20.0) for odds in self.log_odds])


def slice_maps(scan: Scan, aligned: AlignedSlice) -> SliceMaps:
    """Average a slice's aligned images, over the whole field of view.

    The anisotropy is the linear least-squares fit of S(g) = S̄ (1 - b gᵀD'g) in the main shell, with D' traceless.
    """
    first = scan.images[aligned.images[0]]
    b_values = scan.b[aligned.images]
    pixels = aligned.pixels if aligned.pixels.shape[1:] == first.pixels.shape else _uncropped(scan, aligned)

    def members(shell: int) -> np.ndarray:
        chosen = aligned.shells == shell
        return chosen & aligned.used if np.any(chosen & aligned.used) else chosen

    lowest = aligned.shells.min()
    counts = np.bincount(aligned.shells, aligned.shells > lowest)
    unweighted, weighted = members(lowest), members(max(np.flatnonzero(counts == counts.max())[-1], lowest))
    axes = image_axes(first)
    terms = -1e-3 * b_values[weighted] * anisotropy_terms(*axes @ scan.directions[aligned.images[weighted]].T)
    design = np.vstack([np.ones(weighted.sum()), terms])
    solver = np.linalg.solve(design @ design.T + np.diag([0, *[_RIDGE] * 5]), design).astype(np.float32)
    fitted = np.tensordot(solver, pixels[weighted], 1)
    low, high = np.maximum(pixels[unweighted].mean(axis=0), 0), np.maximum(fitted[0], 0)
    b_step = max(b_values[weighted].mean() - b_values[unweighted].mean(), B_STEP / 2)
    floor = 1e-3 * high.mean() + 1e-20
    stepped = high * ((low + floor) / (high + floor)) ** float(B_STEP / b_step)
    numbers = tuple(np.unique(scan.slices[aligned.images]).tolist())
    return SliceMaps(numbers, first.affine, first.thickness, axes, low, high, np.array([stepped, high, *fitted[1:]]))


def look(maps: SliceMaps, centre: np.ndarray, pixel: float, shape: tuple[int, int], turns: int = 1) -> tuple[View, ...]:
    """Run the network on views with pixels of `pixel` mm around a point (3,) in RAS mm.

    turns: how many views. They are turned against each other, and every second is mirrored, so their errors differ.
    """
    blur = 0.42 * np.sqrt(np.maximum((pixel / maps.spacing) ** 2 - 1, 0))
    splines = [ndimage.spline_filter(ndimage.gaussian_filter(one, blur), mode="mirror") for one in maps.maps]
    offsets = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2
    views = []
    for turn in range(turns):
        phase = np.exp(2j * np.pi * turn / turns + 0.7j * (turn > 0))
        side = -1 if turn % 2 else 1
        steps = pixel * np.array([[-side * phase.imag, side * phase.real], [phase.real, phase.imag]]) @ maps.axes[:2]
        points = centre + offsets @ steps
        indices = maps.indices(points)
        seen = np.array([ndimage.map_coordinates(one, indices, prefilter=False, mode="mirror") for one in splines])
        seen *= maps.shows(points.reshape(-1, 3)).reshape(shape)
        in_plane, across = (seen[3] + 1j * seen[4]) / phase**2, (seen[5] + 1j * seen[6]) / phase
        seen[3:] = in_plane.real, side * in_plane.imag, across.real, side * across.imag
        views.append(View(centre, steps, predict(network_input(seen))))
    return tuple(views)


def _uncropped(scan: Scan, aligned: AlignedSlice) -> np.ndarray:
    """Apply the shifts to the whole images. Returns (images, rows, columns) on the first one's pixels."""
    first = scan.images[aligned.images[0]]
    moved = []
    for index, shift in zip(aligned.images, aligned.shifts, strict=True):
        image, affine = scan.images[index], first.affine.copy()
        affine[:3, 3] += shift
        moved.append(resample_image(image.pixels, image.affine, affine, first.pixels.shape, cubic=True))
    return np.array(moved)
