"""Fitting the images' noise and resolution."""

from functools import cache

import numpy as np

from .constants import APPEARANCE
from .geometry import with_surroundings
from .noise import fit_variance, pixel_noise, rician_mean, robust_deviation
from .pixels import runs_of
from .signal_model import BLOOD, REST, SignalModel

_PIXELS_FOR_VARIANCE, _PIXELS_FOR_BLUR = 6000, 15_000


def fit_noise(model: SignalModel, slopes: np.ndarray | None = None) -> SignalModel:
    """Refit each pixel's variance. It grows at edges, which are never placed exactly, and with each part of the signal.

    `slopes` is `model.by_position()`, if that is at hand.
    """
    samples, typical = model.samples, model.appearance.typical
    pixels, scan = samples.pixels, samples.geometry.scan
    slopes = model.by_position() if slopes is None else slopes
    sources = np.vstack([np.ones(len(pixels), np.float32), np.einsum("ni,ni->n", slopes, slopes), model.parts**2])
    floor = (APPEARANCE.model_error * typical) ** 2
    trusted, shells = model.trusted[pixels.image], scan.shells[pixels.image]
    coefficients = np.zeros((scan.shells.max() + 1, len(sources)), np.float32)
    for shell in np.unique(shells[trusted]):
        some = pixels.sample(np.flatnonzero(trusted & (shells == shell)), _PIXELS_FOR_VARIANCE)
        coefficients[shell] = fit_variance(model.residual[some], sources[:, some], floor)
    variance = np.float32(floor) + np.einsum("sn,sn->n", coefficients.T.take(shells, axis=1), sources)

    share = samples.contents.fractions[some, 0]
    sigma = robust_deviation(model.residual[some[share >= min(0.9, np.quantile(share, 0.8))]]) * pixels.binning
    if pixels.binning > 1:
        # Binning leaves mostly the model's error in the residual, which must not be scaled up as if it were noise.
        images = [scan.images[index].pixels for index in np.unique(pixels.image[:: len(pixels) // 12])]
        sigma = min(sigma, pixel_noise(images, 0.4 * typical))
    return model.with_noise(variance=variance, sigma=max(sigma, 1e-4 * typical))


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


def _blur_from_noise(model: SignalModel) -> float:
    """Guess the in-plane resolution in pixels from how alike the residuals of neighbouring pixels in the wall are.

    An image that was interpolated u-fold has the correlation sinc(1 / u) between them.
    """
    samples, pixels = model.samples, model.samples.pixels
    in_wall = (model.weights > 0) & samples.is_main & (samples.contents.fractions[:, 0] > 0.7)
    steps = np.linalg.norm(np.diff(pixels.positions, axis=0), axis=1)
    pairs = np.flatnonzero(in_wall[1:] & in_wall[:-1] & (steps < 1.2 * np.median(steps)))
    if len(pairs) < 100 or pixels.binning > 1:
        return APPEARANCE.usual_blur_pixels
    # Only the signs count, so that outliers do not.
    correlation = np.sin(np.pi / 2 * np.mean(np.sign(model.residual[pairs] * model.residual[pairs + 1])))
    factors = np.linspace(1, APPEARANCE.most_blur_pixels, 61)
    share = APPEARANCE.model_error_correlation
    factor = np.interp((correlation - share) / (1 - share), np.sinc(1 / factors), factors)
    return APPEARANCE.usual_blur_pixels * float(factor)


def fit_blur(model: SignalModel) -> float:
    """Find the in-plane resolution, in pixels, with which flat tissues explain the wall's edges best.

    Scanners filter and interpolate, so a pixel's size is only a first guess.
    """
    samples, pixels = model.samples, model.samples.pixels
    candidates = np.array([0.0, 0.7, 1.0, 1.4, 2.0, 2.8, APPEARANCE.most_blur_pixels])
    some = pixels.sample(np.flatnonzero((model.weights > 0) & samples.is_main), _PIXELS_FOR_BLUR)
    stacks = runs_of(samples.geometry.layout.stacks[pixels.image[some]])

    @cache
    def flat_residual(blur: float) -> np.ndarray:
        tables = samples.geometry.voxel_tables(blur, pixels.binning, moments=False)
        fractions = np.concatenate(
            [tables[stack].sample(samples.points[some[run]])[0] for stack, run in stacks.items()]
        )
        parts = with_surroundings(fractions) * model.levels[:-2, some]
        parts[0] *= model.attenuation.mean[some]
        expected, slope = rician_mean(np.maximum(parts.sum(axis=0), 0), model.sigma)
        residual, design = pixels.values[some] - expected, (parts * slope).T
        # The levels have adapted to the present blur, so each candidate gets to rescale them.
        return residual - design @ np.linalg.lstsq(design, residual)[0]

    # Texture is the same in all images of a slice, and in neighbouring pixels, so textured edges tell little. A wrong
    # blur looks like texture too, so the texture is what the better of two blurs leaves.
    spread = min(1.25 * np.abs(flat_residual(blur)).mean() for blur in (0.0, 1.0))
    images = np.bincount(samples.geometry.shell_groups, model.trusted).max()
    worth = 1 / (1 + 3 * images * max((spread / model.sigma) ** 2 - 1, 0))
    usual = _blur_from_noise(model)
    if worth * len(some) < APPEARANCE.least_blur_pixels:
        return usual
    costs: list[float] = []
    for blur in candidates.tolist():
        misfit = 5 * worth * np.log1p((flat_residual(blur) / (3 * model.sigma)) ** 2).sum()
        costs.append(float(misfit + (blur / usual - 1) ** 2 / (2 * APPEARANCE.blur_sd**2)))
        if len(costs) > 2 and costs[-1] > costs[-2]:
            break
    best = int(np.clip(np.argmin(costs), 1, len(costs) - 2))
    near = candidates[best - 1 : best + 2]
    fine = np.linspace(near[0], near[-1], 400)
    return float(fine[np.argmin(np.polyval(np.polyfit(near, costs[best - 1 : best + 2], 2), fine))])
