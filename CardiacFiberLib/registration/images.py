"""Refining each image's pose against the signal model's prediction of it.

The slices stay where they were registered, and the texture is learnt from their own images, so this step only moves the
images against each other. The anatomy says how a slice changes with its level, which gives the motion through the
plane. The loss is the model's deviance, over the overdispersion, plus the penalty of the motion's learnt covariance.

One image tells its shift within the slice well and its shift through the slice badly. Breathing has one main direction,
so once that is known the first gives the second.

Image n has the log-likelihood `information[n]`·m - m·`precision[n]`·m/2 of a motion m (d,) from its slice's mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from ..cores import side_by_side
from ..errors import InputError, MismatchError
from ..motion.alignment import DROPOUT, DROPPED_BY_USER, MISSES_HEART, NO_MATCH, TOO_BRIGHT
from ..motion.slices import AlignedSlice
from ..signal.appearance import FreeGains, first_model, fit_diffusivity, fit_gains, fit_levels, fit_noise, fit_texture
from ..signal.attenuation import Myocardium
from ..signal.constants import APPEARANCE
from ..signal.equations import (
    TensorProfiles,
    cell_equations,
    uniform_jacobian,
    uniform_prior,
    uniform_values,
    with_uniform_step,
)
from ..signal.geometry import Samples, ScanGeometry
from ..signal.model import SignalModel
from ..signal.pixels import Pixels
from .poses import SHIFT, TURN, Poses


@dataclass(frozen=True)
class ImageConstants:
    """Refining each image's pose against the signal model."""

    pixel_margin_mm: float = 2.8  # of pixels around the wall; 4 is no more accurate
    finest_voxel_mm: float = 3.3  # the signal model is smooth, and gains nothing from a volume's smaller voxels
    overdispersion: float = 3.0  # neighbouring pixels share the model's errors, so they know less than their number
    max_misfit: float = 1.8  # an image whose squared residuals are this many times the usual ones is corrupt
    gain_tolerance: float = 0.12  # a wall this much darker or brighter than usual is still sound
    min_scan_voxels: float = 30.0  # full of wall in all images together, or the scan misses the anatomy
    min_wall_voxels: float = 3.0  # an image with fewer, or with a smaller share of a full image's, misses the heart
    min_wall_share: float = 0.03
    base_level: float = 0.92  # an image this near to the base, with a gain under `empty_gain`, misses it too
    empty_gain: float = 0.25
    start_sd_mm: float = 0.7  # of the error that the slices' alignment leaves
    min_sd_mm: float = 0.05  # of the learnt motion in any direction
    regional_length_mm: float = 8.0  # SD of the kernel within which the helix is taken as alike
    regional_sd_degrees: float = 5.0  # of the helix about the wall's mean
    max_steps: int = 7
    converged_mm: float = 0.05  # RMS step across the wall; the helix turns by about 1° over it
    converged_degrees: float = 0.45  # RMS step in the mean helix profile, which trades off against the shifts


IMAGES = ImageConstants()


def learn_covariance(precision: np.ndarray, information: np.ndarray, start: np.ndarray, floor: float) -> np.ndarray:
    """Find the (d, d) covariance in mm² that makes the images most probable, at least `floor`² in every direction."""
    identity = np.eye(len(start))
    least = floor**2 * identity
    # The turn and the squeeze are taken as independent of the shift. A squeeze that followed the breathing would look
    # just like motion through a tapering wall.
    lower = np.nonzero(linalg.block_diag(np.tri(3), identity[3:, 3:]))
    values, vectors = np.linalg.eigh((start + 4 * least)[:3, :3])
    # In units of the start the entries are about 1, as the optimiser's first steps assume.
    unit = linalg.block_diag(vectors[:, ::-1] * np.sqrt(values[::-1]), np.sqrt((identity * start + 4 * least)[3:, 3:]))

    def root_of(entries: np.ndarray) -> np.ndarray:
        triangle = np.zeros_like(identity)
        triangle[lower] = entries
        return unit @ triangle

    def cost(entries: np.ndarray) -> tuple[float, np.ndarray]:
        root = root_of(entries)
        covariance = root @ root.T + least
        spread = identity + precision @ covariance
        inverse = np.linalg.inv(spread)
        surprise = np.einsum("nij,nj->ni", inverse, information)
        value = np.linalg.slogdet(spread)[1].sum() - np.sum((surprise @ covariance) * information)
        slope = (inverse @ precision).sum(axis=0) - surprise.T @ surprise
        return value / len(information), 2 * (unit.T @ slope @ root)[lower] / len(information)

    options = {"maxiter": 40, "ftol": 1e-7, "gtol": 1e-4}
    root = root_of(optimize.minimize(cost, identity[lower], jac=True, method="L-BFGS-B", options=options).x)
    return root @ root.T + least


def rejections(model: SignalModel, is_volume: bool) -> np.ndarray:
    """Say for each image why it should not be used. Returns (images,) reasons, empty for a sound image."""
    samples = model.samples
    shells, slices = samples.geometry.scan.shells, samples.geometry.scan.slices
    image, share, count = samples.pixels.image, samples.contents.fractions[:, 0], len(shells)
    wall = np.bincount(image, share, count)
    if not wall.any():
        return np.full(count, MISSES_HEART, object)
    squares = np.minimum(model.residual**2 / model.variance, 25)
    misfit = np.bincount(image, share * squares, count) / np.maximum(wall, 1e-6)
    shown = wall > max(IMAGES.min_wall_share * np.quantile(wall[wall > 0], 0.9), IMAGES.min_wall_voxels)
    at_base = np.bincount(image, share * samples.contents.longitudinal, count) > IMAGES.base_level * wall

    reasons = np.full(count, "", object)
    for shell in np.unique(shells[shown]):
        members = (shells == shell) & shown
        usual = np.full(count, max(np.median(misfit[members]), 0.25))
        if is_volume:
            # Averaged voxels have so little noise that the misfit is the smooth model's, which varies with the level.
            for number in np.unique(slices[members]):
                own = members & (slices == number)
                usual[own] = np.maximum(usual[own], np.median(misfit[own]))
        reasons[(shells == shell) & (misfit > usual * (IMAGES.max_misfit + 6 / np.sqrt(np.maximum(wall, 1))))] = (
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


_POSE, _UNIFORM = slice(0, 5), slice(5, None)


@dataclass(frozen=True, eq=False)
class ImageFit:
    """poses and the model at them. rejected: for each image, why it is not used; empty where it is.

    covariance: (5, 5) of `Poses.motion` in mm². converged: whether the last step was too small to matter.
    """

    poses: Poses
    model: SignalModel
    rejected: tuple[str, ...]
    covariance: np.ndarray
    converged: bool = False

    def moved(self, poses: Poses, myocardium: Myocardium | None = None) -> "ImageFit":
        """Put the same pixels at other poses, and perhaps give the wall other fibers."""
        samples = self.model.samples
        points, breathing = poses.points(samples.pixels), poses.breathing(self.model.trusted)
        samples = replace(samples, points=points, directions=poses.directions(), breathing=breathing)
        model = replace(self.model, myocardium=myocardium or self.model.myocardium)
        return replace(self, poses=poses, model=model.with_samples(samples))


def sample_wall(geometry: ScanGeometry, poses: Poses, wanted: np.ndarray) -> Samples:
    """Select the pixels of the `wanted` (images,) images on and around a wall, and map them into it."""
    rigid, wall = poses.rigid(), geometry.wall
    affines = {index: rigid.affine(geometry.scan, index) for index in np.flatnonzero(wanted).tolist()}
    warp = max((float(np.abs(each.displacement).max()) for each in poses.warps.values()), default=0.0)
    reach = IMAGES.pixel_margin_mm * wall.scale + min(warp / 2, 2 * wall.scale)
    pixels = Pixels.near_wall(geometry.scan, geometry.layout, wall, affines, reach)
    tables = geometry.voxel_tables(pixels.binning)
    return Samples(geometry, pixels, tables, poses.points(pixels), poses.directions(), poses.breathing(wanted))


def start_images(poses: Poses, slices: Sequence[AlignedSlice]) -> ImageFit:
    """Fit the brightness, the noise and a first helix to the images where the slices' alignment put them."""
    geometry = poses.geometry
    reasons = np.empty(len(geometry.scan.images), object)
    for each in slices:
        reasons[each.images] = each.rejected
    rejected = tuple(reasons)
    trusted = trusted_images(rejected)
    samples = sample_wall(geometry, poses, reasons != DROPPED_BY_USER)
    if (
        not len(samples.pixels)
        or np.sum(samples.contents.fractions[:, 0] * samples.is_main * trusted[samples.pixels.image])
        < IMAGES.min_scan_voxels
    ):
        raise MismatchError(
            "The scan's images hardly touch the anatomy's wall. Check that both show the same heart, from the same "
            "examination."
        )
    model = fit_noise(first_model(samples, Myocardium.isotropic(len(geometry.surface_grid)), trusted))
    model = fit_diffusivity(model) or model
    model = model.with_myocardium(TensorProfiles(model).myocardium(samples.directions))
    shifts = poses.motion[trusted]
    return ImageFit(
        poses,
        model,
        rejected,
        shifts.T @ shifts / len(shifts) + (IMAGES.start_sd_mm * geometry.wall.scale) ** 2 * np.eye(5),
    )


def refit_brightness(fit: ImageFit) -> ImageFit:
    """Refit the regional helix, the levels, the texture and the gains at the present poses."""
    return replace(fit, model=fit_gains(fit_texture(fit_levels(_with_regional_helix(fit.model)))))


def refine_images(fit: ImageFit, is_volume: bool) -> ImageFit:
    """Refit the noise, judge the images, and take one Gauss-Newton step in their poses."""
    model = fit.model
    slopes, by_uniform = side_by_side(model.position_jacobian, partial(uniform_jacobian, model, with_angles=True))
    model = fit_noise(model, slopes)
    pairs = zip(fit.rejected, rejections(model, is_volume), strict=True)
    rejected = tuple(old if old == DROPPED_BY_USER else new for old, new in pairs)
    model = model.with_noise(trusted=trusted_images(rejected))
    poses, scale = fit.poses, fit.poses.geometry.wall.scale

    matrix, vector = pose_equations(model, poses, slopes, by_uniform)
    del slopes, by_uniform  # the trial below sets a fit's peak of memory
    precision, coupling = matrix[:, _POSE, _POSE], matrix[:, _POSE, _UNIFORM]
    information = vector[:, _POSE] + np.einsum("nij,nj->ni", precision, poses.motion)
    used, floor = model.trusted, IMAGES.min_sd_mm * scale
    covariance = learn_covariance(precision[used], information[used], fit.covariance, floor)
    prior = np.linalg.inv(covariance)

    # A shift that depends on the gradient's direction looks much like a steeper helix, so both are solved together.
    spread = np.linalg.inv(precision + prior)
    step, gain = np.einsum("nij,nj->ni", spread, information) - poses.motion, spread @ coupling
    reduced = (matrix[:, _UNIFORM, _UNIFORM] - coupling.swapaxes(1, 2) @ gain)[used].sum(axis=0)
    remainder = (vector[:, _UNIFORM] - np.einsum("nij,ni->nj", coupling, step))[used].sum(axis=0)
    values, penalty = uniform_values(model.myocardium), uniform_prior()
    uniform = np.linalg.solve(reduced + np.diag(penalty), remainder - penalty * values)
    step -= gain @ uniform
    # An image without pixels on the wall has no evidence, and stays where its alignment put it.
    step[~precision.any(axis=(1, 2))] = 0

    def loss(trial: ImageFit) -> float:
        motion, values = trial.poses.motion[used], uniform_values(trial.model.myocardium)
        return trial.model.deviance() / IMAGES.overdispersion + np.sum(motion @ prior * motion) + penalty @ values**2

    fit = ImageFit(poses, model, rejected, covariance, converged=True)
    for length in (1.0, 0.4):
        myocardium = with_uniform_step(model.myocardium, length * uniform)
        trial = fit.moved(replace(poses, motion=poses.motion + length * step), myocardium)
        if loss(trial) < loss(fit):
            moved = _across_wall(trial.model, trial.model.samples.points - model.samples.points) / scale
            turned = np.degrees(np.linalg.norm(myocardium.angles[0] - model.myocardium.angles[0]))
            return replace(trial, converged=moved < IMAGES.converged_mm and turned < IMAGES.converged_degrees)
    return fit


def _with_regional_helix(model: SignalModel) -> SignalModel:
    """Refit how the helix angle differs around the wall, by local least squares.

    Under a uniform helix each image would shift a little, by its gradient's direction, and so erase that variation.
    """
    equations = cell_equations(model, model.attenuation.angle_jacobian()[:1])
    information, gradient = equations.hessian[:, 0, 0], equations.gradient[:, 0]
    positions, angles = model.samples.geometry.surface_grid.positions, model.myocardium.angles.copy()
    kernel = np.exp(-cdist(positions, positions, "sqeuclidean") / (2 * IMAGES.regional_length_mm**2))
    mean = angles[:, 0, 0].mean()
    wanted = kernel @ (gradient + information * (angles[:, 0, 0] - mean))
    angles[:, 0, 0] = mean + wanted / (kernel @ information + np.radians(IMAGES.regional_sd_degrees) ** -2)
    return model.with_myocardium(replace(model.myocardium, angles=angles))


def pose_equations(
    model: SignalModel, poses: Poses, slopes: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each image's Gauss-Newton matrix (images, 30, 30) and gradient (images, 30).

    The unknowns are a step in the image's `Poses.motion`, and one in those of `uniform_jacobian`.
    slopes: the model's `position_jacobian`. uniform: its `uniform_jacobian`, with the angles.
    """
    geometry, pixels = poses.geometry, model.samples.pixels
    root = np.sqrt(model.own_weights / IMAGES.overdispersion)
    # In the scanner's axes, and by the pixel's position there.
    slopes = slopes @ poses.rotation.T.astype(np.float32)
    origins = poses.shifts + geometry.wall.centre
    transforms = poses.inplane_transforms()
    modes = poses.inplane_modes().reshape(-1, 2, 9)
    size = _POSE.stop + len(uniform) + 1
    sums = np.zeros((len(poses.motion), size, size))
    for index, run in pixels.runs.items():
        # Where the anatomy shows no level, a change of width is taken for a squeeze.
        free = np.eye(3) if geometry.shows_level else geometry.axes[index, :2].T @ geometry.axes[index, :2]
        design = np.empty((size, run.stop - run.start))
        design[SHIFT] = -free @ transforms[index].T @ slopes[run].T
        lever = pixels.positions[run] - origins[index]
        design[TURN : _POSE.stop] = modes[index] @ (slopes[run, :, None] * lever[:, None]).reshape(-1, 9).T
        design[_POSE.stop : -1], design[-1] = uniform[:, run], model.residual[run]
        design *= root[run]
        sums[index] = design @ design.T
    return sums[:, :-1, :-1], sums[:, :-1, -1]


def _across_wall(model: SignalModel, displacement: np.ndarray) -> float:
    contents = model.samples.contents
    weights = contents.fractions[:, 0] * model.trusted[model.samples.pixels.image]
    normal = np.einsum("ni,ni->n", displacement, contents.frame[:, 2])
    return float(np.sqrt(weights @ normal**2 / max(weights.sum(), 1e-6)))


def trusted_images(rejected: Sequence[str]) -> np.ndarray:
    """Turn the reasons for rejecting images into (images,) bool. Raises `InputError` if no image is left."""
    if all(rejected):
        raise InputError("No image is left to fit: each is dropped, corrupt or off the heart. Check the scan.")
    return np.array([not reason for reason in rejected])
