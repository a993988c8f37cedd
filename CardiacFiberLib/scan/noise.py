"""A scan's acquired resolution, and its noise there: the level as it varies in space, and the magnitudes' floor.

A pixel with the signal S has the expected magnitude

    m = √(S² + B² (c + (1 - c) exp(-S² / 1.85 B²)))

where the floor B is the mean magnitude of empty space, and c is the share of B² that a strong signal keeps. With σ the
noise's SD in bright tissue, one Rician image has B = 1.25 σ and c = 2/π. A sum of squares of N coils has
B² ≈ (2N - 1/2) σ² and c B² = (2N - 1) σ². A mean of K magnitudes has B = 1.25 √K σ and c = 2/π.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from ..cores import thread_map
from .scan import Image, Scan

_RICIAN_FLOOR, _RICIAN_SHARE = (np.pi / 2) ** 0.5, 2 / np.pi
_PATCH = 12  # pixels, about 3 cm of a chest, over which the level counts as constant
_EVENNESS = 0.96  # the least level in a patch, relative to its mean
_MIN_IMAGES, _MAX_IMAGES = 6, 24
_MANY_SLICES, _SLAB = 32, 0.25  # with more slices, those within this share of a patch's side have one map
_FLOOR_ERROR = 0.08  # of B² in tissue, where it follows σ from the dark pixels; σ is known to about 4 %
_MANY_AVERAGES = 12  # a floor that needs this many is as likely to come from coils
_DARK_SHARE = 0.1  # of the pixels, in which the floor is measured; lungs and dark blood fill more
_MIN_MD = 0.2e-3  # mm²/s, less than even a fixed heart has

_STRIP = 16, 32  # pixels across and along the axis whose spectrum is taken
_IMAGES_IN_RUN, _MAX_RUNS = 24, 6
_BRIGHT_SHARE = 0.3  # of the patches; in dark ones the magnitude spreads the noise over twice its band
_EMPTY = 0.25  # of the mean power at lower frequencies: half the amplitude. Partial Fourier leaves twice this
_LEAKAGE = 0.6  # frequency steps by which the Hann window moves that point of a sharp edge outwards


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of some pixels.

    sd: σ of each, in any shape. floor_ratio: B / σ. kept_share: c.
    kept_share_error: by how much c may be off. It is large where the images leave open how their floor came about.
    """

    sd: np.ndarray
    floor_ratio: float = _RICIAN_FLOOR
    kept_share: float = _RICIAN_SHARE
    kept_share_error: float = 0.0

    def __getitem__(self, index: Any) -> Self:
        return replace(self, sd=self.sd[index])

    def with_sd(self, sd: np.ndarray) -> Self:
        """Return noise of the same kind for other pixels, or in another unit."""
        return replace(self, sd=sd)

    @property
    def lost_variance(self) -> float:
        """The share of σ² that the magnitude of empty space lacks: 0.57 with one coil, and 0.5 with many."""
        return 0.5 + 0.07 * (1 - self.kept_share) / (1 - _RICIAN_SHARE)

    def magnitude(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Approximate the expected magnitude, within 1 %, and roughly its derivative by `signal`."""
        power, floor, kept = signal * signal, (float(self.floor_ratio) * self.sd) ** 2 + 1e-30, float(self.kept_share)
        mean = np.sqrt(power + floor * (kept + (1 - kept) * np.exp(-np.minimum(power, 60 * floor) / (1.85 * floor))))
        # The true slope vanishes with the signal, which would leave a dark background undetermined.
        return mean, np.maximum(signal / mean, 0.3)

    def signal(self, magnitude: np.ndarray) -> np.ndarray:
        """Roughly invert `magnitude`, for a mean of several images."""
        floor = (self.floor_ratio * self.sd) ** 2
        excess = np.maximum(magnitude**2 - floor, 0)
        return np.sqrt(excess + (1 - self.kept_share) * floor * excess / (excess + 1.2 * floor + 1e-30))


@dataclass(frozen=True, eq=False)
class ScanNoise:
    """The noise and the resolution of a scan, for steps that stay on the scan's own pixels.

    acquired: an image of each slice at the acquired resolution, and slices: its noise, both by the slice's number.
    """

    acquired: dict[int, Image]
    slices: dict[int, Noise]

    @classmethod
    def of(cls, scan: Scan, left_out: Collection[int] = ()) -> Self:
        acquired = at_acquired_resolution(scan, left_out)
        return cls({image.slice: image for image in acquired.images}, estimate_noise(acquired, left_out))

    def places(self, image: Image, pixels: np.ndarray) -> np.ndarray:
        """Convert the columns and rows (n, 2) of an image to those of the acquired pixels."""
        matrix = np.linalg.solve(self.acquired[image.slice].affine, image.affine)[:2]
        return (pixels @ matrix[:, :2].T + matrix[:, 3]).round(3)

    def at(self, image: Image, pixels: np.ndarray) -> Noise:
        """Return the noise (n,) at the columns and rows (n, 2) of an image."""
        noise = self.slices[image.slice]
        column, row = np.clip(np.rint(self.places(image, pixels)), 0, np.array(noise.sd.shape[::-1]) - 1).astype(int).T
        return noise[row, column]


def estimate_noise(scan: Scan, left_out: Collection[int] = ()) -> dict[int, Noise]:
    """Estimate the noise (rows, columns) of each slice, by its number. The scan is `at_acquired_resolution`.

    left_out: the indices of images that take no part. A slice that has no others is not among the results.
    """
    slabs = _slabs(scan, _groups(scan, left_out))
    # Where a mask leaves little of a slab's first slices, another one shows the noise better.
    fullest = [max(slab, key=lambda images: np.count_nonzero(scan.images[images[0]].pixels)) for slab in slabs]
    groups = thread_map(partial(_SliceNoise, scan), fullest)
    kind = _kind_of_noise(groups)
    noises: dict[int, Noise] = {}
    for slab, group in zip(slabs, groups, strict=True):
        noises |= dict.fromkeys(np.unique(scan.slices[np.concatenate(slab)]).tolist(), kind.with_sd(group.sd(kind)))
    return noises


def _slabs(scan: Scan, groups: list[list[int]]) -> list[list[list[int]]]:
    """Gather the groups that share one map of the noise: in a volume, slices far closer than a patch is wide."""
    slabs: list[list[list[int]]] = []
    for images in groups:
        image, first = scan.images[images[0]], scan.images[(slabs[-1][0] if slabs else images)[0]]
        alike = image.pixels.shape == first.pixels.shape and np.allclose(image.affine[:3, :2], first.affine[:3, :2])
        close = (
            np.linalg.norm(image.affine[:3, 3] - first.affine[:3, 3]) < _SLAB * _patch_side(first) * first.spacing.min()
        )
        if slabs and len(groups) > _MANY_SLICES and alike and close:
            slabs[-1].append(images)
        else:
            slabs.append([images])
    return slabs


def _patch_side(image: Image) -> int:
    """Choose the patches' side in pixels. Finer pixels need no finer map."""
    return min(max(_PATCH, min(image.pixels.shape) // 5), *image.pixels.shape)


def _groups(scan: Scan, left_out: Collection[int]) -> list[list[int]]:
    """List the images by slice. A scanner that follows the breathing leaves few in each, so those are joined."""
    groups: list[list[int]] = []
    kept = np.setdiff1d(np.arange(len(scan.images)), list(left_out))
    for number in np.unique(scan.slices[kept]):
        images = kept[scan.slices[kept] == number].tolist()
        alike = groups and scan.images[groups[-1][0]].pixels.shape == scan.images[images[0]].pixels.shape
        if alike and min(len(images), len(groups[-1])) < _MIN_IMAGES and len(groups[-1]) < _MAX_IMAGES:
            groups[-1] += images
        else:
            groups.append(images)
    return groups


class _SliceNoise:
    """What the images of one slice show of the noise.

    dark_pixels: (4, n) for the darkest pixels that are not masked: the mean at the lowest and at the highest
        b-value, the variance over the squared mean at the highest, and the least factor between both means in tissue.
    """

    def __init__(self, scan: Scan, images: list[int]) -> None:
        order = np.array(images)[np.argsort(-scan.shells[images], kind="stable")]
        stack, b, shells = np.array([scan.images[index].pixels for index in order]), scan.b[order], scan.shells[order]
        high, low = shells == shells[0], shells == shells[-1]
        directions = scan.directions[order[high]]
        self.has_repeats = np.count_nonzero(directions @ directions.T > 0.9999) >= 2 * len(directions)
        unmasked = np.mean(stack > 0, axis=0) > 0.8  # whole numbers leave a few zeros in any dark pixel
        shown, highest = ndimage.minimum_filter(unmasked, 3), stack[high].mean(axis=0)
        nearby = np.where(shown, ndimage.uniform_filter(highest, 3), np.inf)
        self.dark_pixels = np.empty((4, 0))
        if shown.any() and high.sum() > 2 and not low.all():
            darkness = np.maximum(nearby, ndimage.uniform_filter(stack[low].mean(axis=0), 3))
            dark = darkness <= np.quantile(darkness[shown], _DARK_SHARE)
            # The median of a χ² variable lies below its mean by this factor.
            variance = stack[high][:, dark].var(axis=0, ddof=1) / (1 - 2 / (9 * (high.sum() - 1))) ** 3
            decay = np.full(dark.sum(), np.exp(_MIN_MD * (b[high].mean() - b[low].mean())))
            lowest, highest = stack[low][:, dark].mean(axis=0), np.maximum(highest[dark], 1e-15)
            self.dark_pixels = np.array([lowest, highest, variance / highest**2, decay])

        stack = stack[:_MAX_IMAGES]
        side = _patch_side(scan.images[images[0]])
        self._weights = [_interpolation(size, side) for size in unmasked.shape]
        self._means, shown = np.moveaxis(_patches(np.stack([stack.mean(axis=0), unmasked]), (side, side)), 2, 0)
        self._means = self._means[..., :: max(side // 6, 1), :: max(side // 6, 1)]
        self._darkest = _patches(nearby[None], (side, side)).min(axis=(2, 3, 4))
        self._margin = 0.75 / np.sqrt(high.sum() + 1)  # in σ, by which the least of many means of 3 x 3 pixels is low
        self._shares = shown.mean(axis=(2, 3))
        variance = _weakest_variance(_patches(stack.astype(float), (side, side)))
        self._variance = np.maximum(variance / np.maximum(self._shares, 1e-3), (1e-4 * stack.mean()) ** 2 + 1e-20)

    def sd(self, kind: Noise) -> np.ndarray:
        """Return σ (rows, columns), which exceeds the SD of pixels near the floor of this `kind` of noise."""
        # A magnitude m lacks about B² / m² of the variance that empty space lacks; with one coil a little more.
        lost, reach = kind.lost_variance, 2 * kind.lost_variance * kind.floor_ratio**2
        variance = self._variance / (1 - lost)
        for _ in range(6):
            floor = reach * variance[..., None, None]
            nearness = np.mean((self._means > 0) * floor / np.maximum(self._means**2, floor), axis=(2, 3))
            variance = self._variance / (1 - lost * np.minimum(nearness / (self._shares + 1e-9), 1))
        # Where motion outweighs the noise, the floor is still no higher than a patch's darkest pixels.
        variance = np.minimum(variance, (self._darkest / (_EVENNESS * kind.floor_ratio - self._margin)) ** 2)
        known = self._shares >= self._shares.max() / 2
        nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
        # Sharp edges that move, as those of fat do, leave some signal in a patch.
        sd = ndimage.median_filter(np.sqrt(variance)[*nearest], 3, mode="nearest")
        return (self._weights[0] @ sd @ self._weights[1].T).astype(np.float32)


def _weakest_variance(values: np.ndarray) -> np.ndarray:
    """Measure the variance (m, n) of the weakest principal components of patches (m, n, images, side, side).

    Components also fit their noise, so they are found in half of the spatial frequencies and measured in the others.
    """
    # The lowest spatial frequencies hold most of the signal, and filters take noise from the highest.
    values = fft.dctn(values, axes=(3, 4), norm="ortho")[..., :-1, :-1]
    rings = np.indices(values.shape[3:]).sum(axis=0)
    fine = rings > len(rings) // 2
    halves = values[..., fine & (rings % 2 == 0)], values[..., fine & (rings % 2 == 1)]
    products = np.array([half @ half.mT for half in halves])
    half = max(fine.sum() / 2, 1)
    powers, components = np.linalg.eigh(products)
    weakest = components[..., : max(values.shape[2] // 3, 1)]
    variance = np.sum(weakest * (products[::-1] @ weakest), axis=(0, 3, 4)) / (2 * half * weakest.shape[-1])
    # A component above the Marchenko-Pastur edge is signal. Each half finds it inexactly, so it leaks a little.
    strong = powers > (variance * (half**0.5 + values.shape[2] ** 0.5) ** 2)[..., None]
    return variance / (1 + strong.sum(axis=(0, 3)) / (2 * half))


def _interpolation(size: int, side: int) -> np.ndarray:
    """Build the weights (size, patches) that interpolate linearly between the centres of the patches."""
    centres = _patch_starts(size, side) + (side - 1) / 2
    return np.transpose([np.interp(np.arange(size), centres, unit) for unit in np.eye(len(centres))])


def _kind_of_noise(groups: list[_SliceNoise]) -> Noise:
    """Find B / σ and c from how little the darkest pixels vary between images. Faint tissue hardly changes that.

    Where they are mostly tissue, as within a mask, or where one b-value cannot tell, the noise is taken as Rician.
    """
    kind = Noise(np.ones(()), kept_share_error=_FLOOR_ERROR)
    parts = [group.dark_pixels for group in groups if group.dark_pixels.size]
    if not parts:
        return kind
    lowest, highest, variation, min_decay = np.hstack(parts)
    if np.median(lowest / highest / min_decay) > 1:
        return kind
    for _ in range(2):
        ratio = max(float(np.sqrt((1 - kind.lost_variance) / max(np.median(variation), 1e-4))), _RICIAN_FLOOR)
        gap = 1 - (_RICIAN_FLOOR**2 - 1) / ratio**2 - _RICIAN_SHARE
        # Coils and averages give floors that look alike. But a scanner that averages stores each direction only once.
        averages = (ratio / _RICIAN_FLOOR) ** 2
        chance = 0 if any(group.has_repeats for group in groups) else 1 / (1 + (averages / _MANY_AVERAGES) ** 2)
        error = _FLOOR_ERROR + (gap * max(chance, 1 - chance) if chance else 0)
        kind = Noise(kind.sd, ratio, _RICIAN_SHARE + (1 - chance) * gap, error)
    return kind


def at_acquired_resolution(scan: Scan, left_out: Collection[int] = ()) -> Scan:
    """Resample interpolated images to the pixels that were acquired, whose noise is independent.

    The images keep their order and their field of view. A scan that was not interpolated is returned as it is.
    left_out: the indices of images that take no part in the estimate.
    """
    grids = defaultdict(list)
    for index, image in enumerate(scan.images):
        grids[*image.affine[:3, :2].round(1).ravel()].append(index)
    images = list(scan.images)
    for members in grids.values():
        factors = interpolation_factors([images[index].pixels for index in members if index not in left_out])
        for index in members if factors.max() > 1 else ():
            images[index] = _resampled(images[index], factors)
    return scan if images == list(scan.images) else replace(scan, images=tuple(images))


def interpolation_factors(images: list[np.ndarray]) -> np.ndarray:
    """Estimate how many rows and how many columns (2,) stand for an acquired one.

    Noise fills the acquired part of k-space evenly, and leaves the part that was filled with zeros empty. Where tissue
    is bright, the magnitude keeps that spectrum. Anatomy, motion and diffusion span only a few of the combinations of a
    slice's images in a small patch, so the weakest principal components of the patch are noise.

    The images of a slice stand together. Too few or too small ones give 1.
    """
    alike = [list(group) for shape, group in groupby(images, np.shape) if min(shape) >= _STRIP[1]]
    runs = [run for group in alike if len(group) >= 3 for run in _runs(group)]
    if not runs:
        return np.ones(2)
    stacks = [np.array(run, float) for run in runs[:: -(-len(runs) // _MAX_RUNS)]]
    spectra = thread_map(lambda axis: sum(_noise_spectrum(stack.swapaxes(axis, 2)) for stack in stacks), (1, 2))
    return np.array([_band_ratio(np.asarray(spectrum)) for spectrum in spectra])


def _patches(stack: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Cut images (k, rows, columns) into patches (m, n, k, *shape) that overlap by about half and reach the edges."""
    rows, columns = (_patch_starts(size, side) for size, side in zip(stack.shape[1:], shape, strict=True))
    return np.moveaxis(sliding_window_view(stack, shape, axis=(1, 2))[:, rows[:, None], columns], 0, 2)


def _patch_starts(size: int, side: int) -> np.ndarray:
    """Spread patches of `side` pixels over `size`, alike from either end. Returns their first indices."""
    starts = np.arange(0, (size - side) / 2 + 1, max(side // 2, 1)).astype(int)
    return np.union1d(starts, size - side - starts)


def _runs(images: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Divide images into runs of nearly equal lengths."""
    parts = np.array_split(np.arange(len(images)), -(-len(images) // _IMAGES_IN_RUN))
    return [images[part[0] : part[-1] + 1] for part in parts]


def _noise_spectrum(stack: np.ndarray) -> np.ndarray:
    """Sum the noise's power spectra along the rows of images (k, rows, columns), each bright patch counting once."""
    values = _patches(stack, _STRIP).reshape(-1, len(stack), _STRIP[0] * _STRIP[1])
    brightness = np.median(values.mean(axis=1), axis=1)
    values = values[brightness >= np.quantile(brightness, 1 - _BRIGHT_SHARE)]
    values -= values.mean(axis=2, keepdims=True)
    weakest = np.linalg.eigh(values @ values.mT)[1][..., : len(stack) // 3]
    lines = (weakest.mT @ values).reshape(len(values), -1, _STRIP[1])
    power = np.mean(np.abs(np.fft.rfft(lines * np.hanning(_STRIP[1]))) ** 2, axis=1)
    power += (1e-3 * brightness.max()) ** 2 + 1e-30  # rounding errors of noise-free images have no spectrum to speak of
    return np.sum(power / power.mean(axis=1, keepdims=True), axis=0)


def _band_ratio(spectrum: np.ndarray) -> float:
    """Divide the highest frequency of a power spectrum by that from which it is empty."""
    excess = spectrum - _EMPTY * np.cumsum(spectrum) / np.arange(1, len(spectrum) + 1)
    if not np.any(excess < 0):
        return 1.0
    first = int(np.argmax(excess < 0))
    edge = first + excess[first] / (excess[first - 1] - excess[first]) - _LEAKAGE
    return (len(spectrum) - 1) / max(float(edge), 1.0)


def _resampled(image: Image, factors: np.ndarray) -> Image:
    """Sample an image at the centres of larger pixels. Averaging would change the distribution of its noise."""
    height, width = image.pixels.shape
    rows, columns = np.rint([height, width] / factors).astype(int).tolist()
    steps, affine = np.array([width / columns, height / rows]), image.affine.copy()
    affine[:3, 3] += affine[:3, :2] @ (steps - 1) / 2
    affine[:3, :2] *= steps
    pixels = _sampling_matrix(height, rows) @ image.pixels @ _sampling_matrix(width, columns).T
    return replace(image, pixels=np.maximum(pixels, 0), affine=affine)


@cache
def _sampling_matrix(size: int, new_size: int) -> np.ndarray:
    """Build the weights (new_size, size) of a quintic spline."""
    return ndimage.zoom(np.eye(size, dtype=np.float32), (new_size / size, 1), order=5, mode="reflect", grid_mode=True)
