"""Sums over the pixels around each pixel, within its slice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .constants import DETECTION


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """For each slice, its pixels' columns and rows (n, 2), and the spacing (2,) of those in mm.

    breadth: the neighbourhoods' width, relative to the usual one.
    """

    pixels: Sequence[np.ndarray]
    spacings: Sequence[np.ndarray]
    breadth: float = 1.0

    def sums(self, values: Sequence[np.ndarray], *, hollow: bool = False) -> np.ndarray:
        """Sum k arrays (all pixels,) with Gaussian weights that are 1 at the pixel. Returns (k, all pixels).

        hollow: leave out the pixel and its eight neighbours, with which interpolation makes it share its noise.
        """
        parts = np.split(np.array(values, float), np.cumsum([len(own) for own in self.pixels])[:-1], axis=1)
        return np.hstack(
            [_sums(*slice_, self.breadth, hollow) for slice_ in zip(parts, self.pixels, self.spacings, strict=True)]
        )


def _sums(values: np.ndarray, pixels: np.ndarray, spacing: np.ndarray, breadth: float, hollow: bool) -> np.ndarray:
    if not len(pixels):
        return values
    column, row = (pixels - pixels.min(axis=0)).T
    planes = np.zeros((len(values), column.max() + 1, row.max() + 1))
    planes[:, column, row] = values
    # The pixels of a small animal's scan are so fine that the width in mm would take in the whole heart.
    widths = breadth * np.clip(DETECTION.neighbourhood_mm / spacing, 1.2, 6)

    def within(radii: np.ndarray) -> np.ndarray:
        sums = planes
        for axis, radius, width in zip((1, 2), radii, widths, strict=True):
            bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
            sums = ndimage.correlate1d(sums, bell, axis, mode="constant")
        return sums[:, column, row]

    whole = within(np.ceil(2.5 * widths))
    return whole - within(np.ones(2)) if hollow else whole
