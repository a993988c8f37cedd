"""Whether the second and third eigenvalues differ by more than noise makes them, so that E2A is defined.

Noise splits λ2 from λ3 in every pixel, but in a direction of its own. With z = (λ2 - λ3) exp(2i E2A), the product of
z with the conjugate of its neighbours' mean therefore averages to the true (λ2 - λ3)², whatever the noise.
"""

import numpy as np

from ...field.angles import doubled
from ..averages import Groups
from ..samples import WallSamples
from .constants import DETECTION, VOXEL
from .neighbourhoods import Neighbourhoods


def sheet_weights(gap: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Weight each pixel's E2A by its λ2 - λ3 and its anisotropy's variance. Returns (n,), 1 without noise.

    A small gap means that noise has set the angle, which pulls |E2A| towards 45°, or that the voxel holds sheetlets
    that lean both ways, which pushes it away. Noise alone gives a squared gap of 4/5 of the variance on average.
    """
    squares = gap**2 + 1e-12
    return squares / (squares + VOXEL.half_sheet_weight * 0.8 * noise)


def squared_sheet_gaps(pixels: WallSamples, around: Neighbourhoods) -> np.ndarray:
    """Estimate (λ2 - λ3)² without the bias of noise. Returns (n,), NaN for a pixel without neighbours."""
    z = pixels.values["sheet_gap"] * doubled(pixels.values["e2a_signed"])
    weight = pixels.weight / pixels.weight.max()
    total, real, imaginary = around.sums([weight, weight * z.real, weight * z.imag], hollow=True)
    return (z.real * real + z.imag * imaginary) / np.where(total > 1e-3, total, np.nan)


def wall_has_sheetlets(pixels: WallSamples) -> bool:
    """Whether the mean `squared_sheet_gap` is both large enough and significant."""
    squares, weights = pixels.known("squared_sheet_gap")
    if not len(squares):
        return False
    mean = np.average(squares, weights=weights)
    # Each pair of pixels counts twice, which doubles the variance.
    error = np.sqrt(2) * np.linalg.norm(weights * (squares - mean)) / weights.sum()
    least = DETECTION.least_sheet_gap * pixels.typical("fiber_gap")
    return bool(mean > max(least**2, DETECTION.standard_errors * error))


def shows_sheetlets(pixels: Groups) -> np.ndarray:
    """Test whether E2A is defined in each part of a wall that has sheetlets. Returns (groups,) bool."""
    least = DETECTION.least_sheet_gap * pixels.average("fiber_gap")
    return pixels.average("squared_sheet_gap") > least**2
