"""Which images to trust."""

import numpy as np

from ..forward.brightness import FreeGains
from ..forward.constants import APPEARANCE
from ..forward.signal_model import SignalModel
from ..motion.alignment import DROPOUT, MISSES_HEART, NO_MATCH, TOO_BRIGHT
from .constants import IMAGES


def rejections(model: SignalModel) -> np.ndarray:
    """Say for each image why it should not be used. Returns (images,) reasons, empty for a sound image."""
    samples, shells = model.samples, model.samples.geometry.scan.shells
    image, share, count = samples.pixels.image, samples.contents.fractions[:, 0], len(shells)
    wall = np.bincount(image, share, count)
    if not wall.any():
        return np.full(count, MISSES_HEART, object)
    squares = np.minimum(model.residual**2 / model.variance, 25)
    misfit = np.bincount(image, share * squares, count) / np.maximum(wall, 1e-6)
    shown = wall > max(IMAGES.least_wall_share * np.quantile(wall[wall > 0], 0.9), IMAGES.least_wall_voxels)
    at_base = np.bincount(image, share * samples.contents.longitudinal, count) > IMAGES.base_level * wall

    reasons = np.full(count, "", object)
    for shell in np.unique(shells[shown]):
        usual = max(np.median(misfit[(shells == shell) & shown]), 0.25)
        reasons[(shells == shell) & (misfit > usual * (IMAGES.most_misfit + 6 / np.sqrt(np.maximum(wall, 1))))] = (
            NO_MATCH
        )
    gains = FreeGains.of(model)
    out_of_line = np.abs(gains.values - 1) > np.maximum(
        APPEARANCE.outlier_gain_sds * np.sqrt(gains.spreads + gains.variances), IMAGES.gain_tolerance
    )
    reasons[out_of_line] = np.where(gains.values < 1, DROPOUT, TOO_BRIGHT)[out_of_line]
    # An image just past the base has no wall to show, which is no fault of the image.
    reasons[~shown | (out_of_line & (gains.values < IMAGES.empty_gain) & at_base)] = MISSES_HEART
    return reasons
