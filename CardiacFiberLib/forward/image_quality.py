"""Fitting each pixel's variance: the noise, and what the signal model cannot explain."""

import numpy as np

from .constants import APPEARANCE
from .noise import fit_variance
from .signal_model import BLOOD, REST, SignalModel

_PIXELS_FOR_VARIANCE = 6000


def fit_noise(model: SignalModel, slopes: np.ndarray | None = None) -> SignalModel:
    """Refit each pixel's variance. It grows at edges, which are never placed exactly, and with each part of the signal.

    `slopes` is `model.by_position()`, if that is at hand.
    """
    samples, typical = model.samples, model.appearance.typical
    pixels, scan = samples.pixels, samples.geometry.scan
    slopes = model.by_position() if slopes is None else slopes
    sources = np.vstack([pixels.noise.sd**2, np.einsum("ni,ni->n", slopes, slopes), model.parts**2])
    floor = (APPEARANCE.model_error * typical) ** 2
    trusted, shells = model.trusted[pixels.image], scan.shells[pixels.image]
    coefficients = np.zeros((scan.shells.max() + 1, len(sources)), np.float32)
    for shell in np.unique(shells[trusted]):
        some = pixels.sample(np.flatnonzero(trusted & (shells == shell)), _PIXELS_FOR_VARIANCE)
        coefficients[shell] = fit_variance(model.residual[some], sources[:, some], floor)
    variance = np.float32(floor) + np.einsum("sn,sn->n", coefficients.T.take(shells, axis=1), sources)

    return model.with_noise(variance=variance)


def with_neighbours_doubt(model: SignalModel) -> SignalModel:
    """Add to each pixel's variance what its share of other tissue may contribute to the contrast between directions.

    Trabeculae, papillary muscle and the right wall have fibers of their own. That error is the same in every repeat, so
    it counts once for each image of the slice, which keeps it from averaging out.
    """
    samples = model.samples
    groups = samples.geometry.shell_groups
    images = np.bincount(groups, model.trusted).astype(np.float32)[groups][samples.pixels.image]
    foreign = np.abs(model.parts[BLOOD] + model.parts[REST]) + np.abs(model.texture) * (1 - samples.texture_shares[0])
    doubt = images * (np.float32(APPEARANCE.neighbour_anisotropy) * samples.b * foreign) ** 2
    return model.with_noise(variance=model.variance + doubt)
