"""Which images to trust."""

import numpy as np

from ..forward.signal_model import SignalModel

MISSES_HEART = "misses the heart"
DROPPED_BY_USER = "dropped by the user"


def rejections(model: SignalModel) -> list[str]:
    """For each image, why it should not be used; empty where it should."""
    image, share = model.pixels.image, model.contents.fractions[:, 0]
    count = len(model.scan.images)
    wall = np.bincount(image, share, count)
    if not wall.any():
        return [MISSES_HEART] * count
    squares = np.minimum(model.residual**2 / model.variance, 25)
    misfit = np.bincount(image, share * squares, count) / np.maximum(wall, 1e-6)
    shown = wall > max(0.03 * np.quantile(wall[wall > 0], 0.9), 3)
    at_base = np.bincount(image, share * model.contents.longitudinal, count) > 0.92 * wall
    gain, error = model.brightness.free_gains, model.brightness.gain_errors

    reasons = np.full(count, "", object)
    for shell in np.unique(model.scan.shells[shown]):
        members = model.scan.shells == shell
        usual = np.median(misfit[members & shown])
        reasons[members & (misfit > usual * (1.8 + 6 / np.sqrt(np.maximum(wall, 1))))] = "does not match the others"
    out_of_line = np.abs(gain - 1) > np.maximum(4 * error, 0.12)
    reasons[out_of_line] = np.where(gain < 1, "signal dropout", "too bright")[out_of_line]
    # An image just past the base has no wall to show, which is no fault of the image.
    reasons[~shown | (out_of_line & (gain < 0.25) & at_base)] = MISSES_HEART
    return list(reasons)
