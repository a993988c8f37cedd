"""Fitting how bright everything is: levels, texture, gains and the mean diffusivity, and the variance that is left.

Each step is a weighted least-squares step with the Student-t weights of the present residual. Those bound the deviance
from above, so the step lowers the deviance plus its prior's penalty.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..cores import thread_map
from .attenuation import Myocardium, traceless_weights
from .constants import APPEARANCE
from .geometry import Samples
from .likelihood import fit_variance, robust_deviation
from .model import BLOOD, REST, WALL, Appearance, SignalModel, attenuation_at

_PIXELS_IN_CACHE = 4096


def first_model(samples: Samples, myocardium: Myocardium, trusted: np.ndarray) -> SignalModel:
    """Fit levels and a texture to pixels of which nothing is known yet. Their variance is a wide guess."""
    geometry, values = samples.geometry, samples.pixels.values
    share = samples.contents.fractions[:, 0] * samples.is_main
    typical = float(np.median(values[share >= 0.7 * share.max()])) or float(np.abs(values).mean()) or 1.0
    levels = np.zeros((geometry.shell_groups.max() + 1, len(geometry.wall.tissues) + 3, APPEARANCE.sectors), np.float32)
    levels[:, -2:] = 1
    texture = np.zeros((2, len(samples.texture_basis.grid)), np.float32)
    texture_sd = typical * np.array([APPEARANCE.texture_sd, APPEARANCE.breathing_texture_sd / geometry.wall.scale])
    appearance = Appearance(levels, texture, texture_sd, np.ones((len(trusted), 3), np.float32), typical)
    variance = np.full(len(values), (0.3 * typical) ** 2, np.float32)
    model = SignalModel(samples, myocardium, attenuation_at(samples, myocardium), appearance, variance, trusted)
    model = _fit_levels(model, samples.pixels.values, trusted[samples.pixels.image] / variance)
    return fit_levels(fit_texture(model, learn_prior=False))


def fit_levels(model: SignalModel) -> SignalModel:
    """Refit each tissue's level by sector."""
    target = model.parts.sum(axis=0) + model.residual / model.slope
    return _fit_levels(model, target, model.weights * model.slope**2)


def _fit_levels(model: SignalModel, target: np.ndarray, weights: np.ndarray) -> SignalModel:
    """Fit the levels to the `target` signal (n,), with a prior that keeps neighbouring sectors alike.

    In the main shell the levels are fitted without the texture, which would leave them undetermined.
    The other shells see the same texture, so only their levels are left to fit.
    """
    samples, appearance, count = model.samples, model.appearance, APPEARANCE.sectors
    ring = 2 * np.eye(count) - np.roll(np.eye(count), 1, 0) - np.roll(np.eye(count), -1, 0)
    runs = samples.pixels.runs_by(samples.geometry.shell_groups)
    groups = [group for group, run in runs.items() if weights[run].any()]
    sectors, flat_amounts, all_amounts = samples.pixels.sectors, model.flat_amounts, model.amounts

    def fitted(group: int) -> np.ndarray:
        run = runs[group]
        own = weights[run]
        if samples.is_main[run.start]:
            amounts = flat_amounts[:, run]
            # To the levels the texture is noise.
            own = own / (1 + own * robust_deviation(model.texture[run]) ** 2)
        else:
            amounts = all_amounts[:, run]
        rows = len(amounts)
        amounts = amounts * appearance.gains.T[model.kinds[:rows]].take(samples.pixels.image[run], axis=1)
        root = np.sqrt(own)
        amounts, shares, values = amounts * root, sectors[:, run], root * target[run]
        normal, right = np.zeros((rows * count, rows * count)), np.zeros(rows * count)
        for start in range(0, len(root), _PIXELS_IN_CACHE):
            some = slice(start, start + _PIXELS_IN_CACHE)
            design = (amounts[:, None, some] * shares[:, some]).reshape(rows * count, -1)
            normal += design @ design.T
            right += design @ values[some]
        wall = max(right[:count].sum() / max(normal[:count, :count].sum(), 1e-30), 0.02 * appearance.typical)
        units = np.r_[[wall] * len(flat_amounts), 1, 1][:rows]
        steps = units * np.r_[APPEARANCE.wall_step, [APPEARANCE.other_step] * (rows - 1)]
        # A tissue that these images hardly show keeps the level that it had.
        damping = np.repeat(0.25 / units**2, count)
        normal += np.kron(np.diag(steps**-2), ring) + np.diag(damping)
        return np.linalg.solve(normal, right + damping * appearance.levels[group, :rows].ravel()).reshape(rows, -1)

    levels = appearance.levels.copy()
    for group, own in zip(groups, thread_map(fitted, groups), strict=True):
        levels[group, : len(own)] = own
    levels[:, 0] = np.maximum(levels[:, 0], 0)
    return model.with_appearance(levels=levels)


def fit_texture(model: SignalModel, *, with_breathing: bool = False, learn_prior: bool = True) -> SignalModel:
    """Refit the texture to the main shell, and if asked its change with breathing.

    That change includes the effect of moving through the slice, so it is left out until the images are registered.
    """
    samples, factor = model.samples, model.texture_jacobian()
    factors = np.stack([factor, factor * samples.breathing.astype(np.float32)[samples.pixels.image]])
    texture, prior_sd = model.appearance.texture.copy(), model.appearance.texture_sd.copy()
    rows, weights = slice(0, 1 + with_breathing), model.weights * samples.is_main
    texture[rows], best_sd = samples.texture_basis.regress(
        factors[rows], model.residual, weights, texture[rows], prior_sd[rows]
    )
    if learn_prior:
        prior_sd[rows] = best_sd
    return model.with_appearance(texture=texture, texture_sd=prior_sd)


@dataclass(frozen=True, eq=False)
class FreeGains:
    """Each image's gain on one part of the signal, as that image alone would have it.

    values, variances: (images,) with a median of 1 in each shell group. seen: (images,) bool, where they mean anything.
    spreads: (images,) the variance between the true gains in the image's shell.
    """

    values: np.ndarray
    variances: np.ndarray
    seen: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, model: SignalModel, kind: int = WALL, residual: np.ndarray | None = None) -> "FreeGains":
        geometry, image = model.samples.geometry, model.samples.pixels.image
        gain, part = model.appearance.gains[:, kind].astype(float), model.parts[kind] * model.slope
        weighted = model.own_weights * part
        information = np.bincount(image, weighted * part, len(gain)) / gain**2 + 1e-9
        step = np.bincount(image, weighted * (model.residual if residual is None else residual), len(gain))
        values, seen = gain + step / gain / information, information > APPEARANCE.seen_gain_sd**-2
        for group in np.unique(geometry.shell_groups[seen]):
            members = geometry.shell_groups == group
            values[members] += 1 - np.median(values[members & seen])
            sound = members & seen & (np.abs(values - 1) < APPEARANCE.sound_gain)
            values[members] -= _by_direction(model.samples.directions[members], values[members] - 1, sound[members])
        spreads = np.zeros(len(gain))
        for shell in np.unique(geometry.scan.shells[seen]):
            members = geometry.scan.shells == shell
            total = robust_deviation(values[members & seen] - 1) ** 2
            spreads[members] = max(total - np.median(1 / information[members & seen]), 0)
        return cls(values, 1 / information, seen, spreads)

    def shrunk(self) -> np.ndarray:
        """Shrink the gains (images,) towards 1 by their noise. An outlier keeps its own."""
        outlier = self.seen & (
            (self.values - 1) ** 2 > APPEARANCE.outlier_gain_sds**2 * (self.spreads + self.variances)
        )
        spreads = np.where(outlier, 1, self.spreads)
        return np.clip(1 + (self.values - 1) * spreads / (spreads + self.variances), 0.05, 20)


def _by_direction(directions: np.ndarray, values: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Predict `values` (n,) by a tensor that is fitted to the `sound` images' gradient `directions` (n, 3).

    That part is the fibers' contrast, which a gain must not take away from them.
    """
    design = traceless_weights(*directions.T).T
    return design @ np.linalg.solve(design[sound].T @ design[sound] + 0.05 * np.eye(5), values[sound] @ design[sound])


def fit_gains(model: SignalModel) -> SignalModel:
    """Refit each image's gains on the wall, on the blood, which changes from beat to beat, and on the rest."""
    gains, residual = model.appearance.gains.copy(), model.residual
    for kind, part in enumerate(model.parts):
        fitted = FreeGains.of(model, kind, residual).shrunk()
        residual = (
            residual - part * model.slope * (fitted / gains[:, kind] - 1).astype(np.float32)[model.samples.pixels.image]
        )
        gains[:, kind] = fitted
    return model.with_appearance(gains=gains)


def fit_diffusivity(model: SignalModel) -> SignalModel | None:
    """Read the mean diffusivity from how the wall's level falls with b. Returns None if there is only one shell.

    Each shell otherwise keeps a level of its own, so that a reference with bright blood cannot bend the fibers.
    """
    samples, levels = model.samples, model.appearance.levels[:, 0]
    scan, groups = samples.geometry.scan, samples.geometry.shell_groups
    b = samples.geometry.group_b
    slice_group = np.arange(len(levels)) // (scan.shells.max() + 1)
    members = (slice_group[:, None] == np.unique(slice_group)).astype(float)
    logs = np.log(np.maximum(levels, 1e-4 * model.appearance.typical))
    information, weights = model.weights * model.parts[WALL] ** 2, np.full(levels.shape, 1e-12)
    for group, run in samples.pixels.runs_by(groups).items():
        weights[group] += samples.pixels.sectors[:, run] @ information[run]

    def about_slice_mean(values: np.ndarray) -> np.ndarray:
        return values - members @ (members.T @ (weights * values) / (members.T @ weights))

    b_offset, log_offset = about_slice_mean(b[:, None]), about_slice_mean(logs)
    leverage = weights * b_offset**2
    if leverage.sum() < 1e-5 * weights.sum():
        return None
    counted = _whole_slices(model)[slice_group, None]
    counted |= (counted * leverage).sum() < 0.1 * leverage.sum()
    step = -(counted * weights * b_offset * log_offset).sum() / (counted * leverage).sum()
    fitted = model.appearance.levels.copy()
    fitted[:, 0] = np.exp(logs + step * b[:, None])
    myocardium = replace(model.myocardium, tensor=model.myocardium.tensor + np.array([step, 0, 0, 0]))
    return model.with_appearance(levels=fitted).with_myocardium(myocardium)


def excess_signal(model: SignalModel) -> np.ndarray:
    """Compute the signal (n,) that each shell's own level adds to the main shell's, after `fit_diffusivity`.

    It is linear in the logarithm of their ratio, and so in the local change of the mean diffusivity that it shows.
    """
    geometry = model.samples.geometry
    logs = np.log(np.maximum(model.appearance.levels[:, :1], 1e-4 * model.appearance.typical))
    whole = _whole_slices(model)[geometry.layout.slice_groups[model.samples.pixels.image]]
    return model.parts[WALL] * model.slope * model.between_sectors(logs - logs[geometry.main_of_group])[0] * whole


def _whole_slices(model: SignalModel) -> np.ndarray:
    """Find the slice groups in which the wall fills the slab. Returns (slice groups,) bool.

    Where it ends within the slab, a darker image may just lie further out, so brightness gives no diffusivity.
    """
    samples, groups = model.samples, model.samples.geometry.layout.slice_groups
    fullest = np.zeros(len(model.trusted))
    for index, run in samples.pixels.runs.items():
        fullest[index] = samples.contents.fractions[run, 0].max()
    cut = model.trusted & (fullest < APPEARANCE.whole_slab * fullest.max())
    return np.bincount(groups, cut) <= np.bincount(groups, model.trusted) / 3


_PIXELS_FOR_VARIANCE = 6000


def fit_noise(model: SignalModel, slopes: np.ndarray | None = None) -> SignalModel:
    """Refit each pixel's variance. It grows at edges, which are never placed exactly, and with each part of the signal.

    `slopes` is `model.position_jacobian()`, if that is at hand.
    """
    samples, typical = model.samples, model.appearance.typical
    pixels, scan = samples.pixels, samples.geometry.scan
    slopes = model.position_jacobian() if slopes is None else slopes
    sources = np.vstack([pixels.noise.sd**2, np.einsum("ni,ni->n", slopes, slopes), model.parts**2])
    floor = (APPEARANCE.model_error * typical) ** 2
    trusted, shells = model.trusted[pixels.image], scan.shells[pixels.image]
    coefficients = np.zeros((scan.shells.max() + 1, len(sources)), np.float32)
    for shell in np.unique(shells[trusted]):
        some = pixels.sample(np.flatnonzero(trusted & (shells == shell)), _PIXELS_FOR_VARIANCE)
        coefficients[shell] = fit_variance(model.residual[some], sources[:, some], floor)
    variance = np.float32(floor) + np.einsum("sn,sn->n", coefficients.T.take(shells, axis=1), sources)

    return model.with_noise(variance=variance)


def with_neighbour_variance(model: SignalModel) -> SignalModel:
    """Add to each pixel's variance what its share of other tissue may contribute to the contrast between directions.

    Trabeculae, papillary muscle and the right wall have fibers of their own. That error is the same in every repeat, so
    it counts once for each image of the slice, which keeps it from averaging out.
    """
    samples = model.samples
    groups = samples.geometry.shell_groups
    images = np.bincount(groups, model.trusted).astype(np.float32)[groups][samples.pixels.image]
    foreign = np.abs(model.parts[BLOOD] + model.parts[REST]) + np.abs(model.texture) * (1 - samples.texture_shares[0])
    sd = images * (np.float32(APPEARANCE.neighbour_anisotropy) * samples.b * foreign) ** 2
    return model.with_noise(variance=model.variance + sd)
