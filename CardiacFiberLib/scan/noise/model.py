"""The noise of a scan at its acquired resolution: the level as it varies in space, and the floor of the magnitudes.

A pixel with the signal S has the expected magnitude

    m = √(S² + B² (c + (1 - c) exp(-S² / 1.85 B²)))

where the floor B is the mean magnitude of empty space, and c is the share of B² that a strong signal keeps. With σ the
noise's SD in bright tissue, one Rician image has B = 1.25 σ and c = 2/π. A sum of squares of N coils has
B² ≈ (2N - 1/2) σ² and c B² = (2N - 1) σ². A mean of K magnitudes has B = 1.25 √K σ and c = 2/π.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage

from ..scan import Scan
from .resolution import patch_starts, patches

_RICIAN_FLOOR, _RICIAN_SHARE = (np.pi / 2) ** 0.5, 2 / np.pi
_PATCH = 12  # pixels, about 3 cm of a chest, over which the level counts as constant
_FEWEST_IMAGES, _MOST_IMAGES = 6, 24
_DARK_SHARE = 0.1  # of the pixels, in which the floor is measured; lungs and dark blood fill more
_TISSUE_MD, _LEAST_MD = 1.5e-3, 0.4e-3  # mm²/s: that of most tissue, and less than even a fixed heart has


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of some pixels.

    sd: σ of each, in any shape. floor_ratio: B / σ. kept_share: c.
    kept_share_error: by how much c may be off, where the images leave open how their floor came about.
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

    def magnitude(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Approximate the expected magnitude, within 1 %, and roughly its derivative by `signal`."""
        power, floor, kept = signal * signal, (float(self.floor_ratio) * self.sd) ** 2 + 1e-30, float(self.kept_share)
        mean = np.sqrt(power + floor * (kept + (1 - kept) * np.exp(-np.minimum(power, 60 * floor) / (1.85 * floor))))
        # The true slope vanishes with the signal, which would leave a dark background undetermined.
        return mean, np.maximum(signal / mean, 0.3)


def estimate_noise(scan: Scan, left_out: Collection[int] = ()) -> dict[int, Noise]:
    """Estimate the noise (rows, columns) of each slice, by its number. The scan is `at_acquired_resolution`.

    left_out: the indices of images that take no part. A slice that has no others is not among the results.
    """
    groups = [_SliceNoise(scan, images) for images in _groups(scan, left_out)]
    has_repeats = any(group.has_repeats for group in groups)
    kind = Noise(np.ones(()))
    for _ in range(3):
        ratio = _floor_ratio(groups, [group.sd(kind) for group in groups])
        # Coils and averages give floors that look alike. But a scanner that averages stores each direction only once.
        of_coils = 1 - (_RICIAN_FLOOR**2 - 1) / ratio**2
        error = 0.0 if has_repeats else (of_coils - _RICIAN_SHARE) / 2
        kind = Noise(kind.sd, ratio, of_coils - error, error)
    noises = [kind.with_sd(np.minimum(group.sd(kind), group.most_floor / ratio)) for group in groups]
    return {number: noise for group, noise in zip(groups, noises, strict=True) for number in group.numbers}


def _groups(scan: Scan, left_out: Collection[int]) -> list[list[int]]:
    """List the images by slice. A scanner that follows the breathing leaves few in each, so those are joined."""
    groups: list[list[int]] = []
    kept = np.setdiff1d(np.arange(len(scan.images)), list(left_out))
    for number in np.unique(scan.slices[kept]):
        images = kept[scan.slices[kept] == number].tolist()
        alike = groups and scan.images[groups[-1][0]].pixels.shape == scan.images[images[0]].pixels.shape
        if alike and min(len(images), len(groups[-1])) < _FEWEST_IMAGES and len(groups[-1]) < _MOST_IMAGES:
            groups[-1] += images
        else:
            groups.append(images)
    return groups


class _SliceNoise:
    """What the images of one slice show of the noise. Arrays are (rows, columns) unless noted.

    shown: bool, where the scanner has not masked the pixel or its neighbours.
    lowest, highest: the mean at each of these b-values, which are `b_step` apart.
    most_floor: the darkest mean nearby, with a margin for its noise. It bounds σ where motion outweighs the noise.
    darkness: a smoothed mean of other images than those of `highest`, so that choosing by it does not bias that.
    """

    def __init__(self, scan: Scan, images: list[int]) -> None:
        order = np.array(images)[np.argsort(-scan.shells[images], kind="stable")]
        stack, b, shells = np.array([scan.images[index].pixels for index in order]), scan.b[order], scan.shells[order]
        high, low = shells == shells[0], shells == shells[-1]
        directions = scan.directions[order[high]]
        self.numbers = np.unique(scan.slices[order]).tolist()
        self.has_repeats = np.count_nonzero(directions @ directions.T > 0.9999) >= 2 * len(directions)
        self.b_step = b[high].mean() - b[low].mean()
        self.lowest, self.highest = stack[low].mean(axis=0), stack[high][::2].mean(axis=0)
        self.darkness = ndimage.uniform_filter(stack[1::2].mean(axis=0) if len(stack) > 1 else stack[0], 3)
        unmasked = np.mean(stack > 0, axis=0) > 0.8  # whole numbers leave a few zeros in any dark pixel
        self.shown = ndimage.minimum_filter(unmasked, 3)
        nearby = np.where(self.shown, ndimage.uniform_filter(stack[high].mean(axis=0), 3), np.inf)
        self.most_floor = 1.1 * ndimage.minimum_filter(nearby, 2 * _PATCH + 1)

        stack = stack[:_MOST_IMAGES]
        # Finer pixels need no finer map.
        side = min(max(_PATCH, min(unmasked.shape) // 5), *unmasked.shape)
        self._weights = [_interpolation(size, side) for size in unmasked.shape]
        self._means, shown = np.moveaxis(patches(np.stack([stack.mean(axis=0), unmasked]), (side, side)), 2, 0)
        self._shares = shown.mean(axis=(2, 3))
        variance = _weakest_variance(patches(stack.astype(float), (side, side)))
        self._variance = np.maximum(variance / np.maximum(self._shares, 1e-3), (1e-4 * stack.mean()) ** 2 + 1e-20)

    def sd(self, kind: Noise) -> np.ndarray:
        """Return σ, which exceeds the SD of pixels near the floor of this `kind` of noise."""
        # Empty space lacks 0.57 σ² with one coil and 0.5 σ² with many, and a magnitude m about B² / m² of that.
        single = (1 - kind.kept_share) / (1 - _RICIAN_SHARE)
        lost, reach = 0.5 + 0.07 * single, (1 + 0.15 * single) * kind.floor_ratio**2
        variance = self._variance / (1 - lost)
        for _ in range(4):
            floor = reach * variance[..., None, None]
            nearness = np.mean((self._means > 0) * floor / np.maximum(self._means**2, floor), axis=(2, 3))
            variance = self._variance / (1 - lost * np.minimum(nearness / (self._shares + 1e-9), 1))
        known = self._shares >= self._shares.max() / 2
        nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
        # Sharp edges that move, as those of fat do, leave some signal in a patch.
        sd = ndimage.median_filter(np.sqrt(variance)[*nearest], 3, mode="nearest")
        return (self._weights[0] @ sd @ self._weights[1].T).astype(np.float32)


def _weakest_variance(values: np.ndarray) -> np.ndarray:
    """Measure the variance (m, n) of the weakest principal components of patches (m, n, images, side, side).

    The components are found in half of the pixels and measured in the other half, since they also fit their noise.
    """
    values = values - values.mean(axis=(3, 4), keepdims=True)
    black = np.indices(values.shape[3:]).sum(axis=0) % 2 == 0
    products = np.array([half @ half.mT for half in (values[..., black], values[..., ~black])])
    weakest = np.linalg.eigh(products)[1][..., : max(values.shape[2] // 3, 1)]
    return np.sum(weakest * (products[::-1] @ weakest), axis=(0, 3, 4)) / (weakest.shape[-1] * black.size)


def _interpolation(size: int, side: int) -> np.ndarray:
    """Build the weights (size, patches) that interpolate linearly between the centres of the patches."""
    centres = patch_starts(size, side) + (side - 1) / 2
    return np.transpose([np.interp(np.arange(size), centres, unit) for unit in np.eye(len(centres))])


def _floor_ratio(groups: list[_SliceNoise], sds: list[np.ndarray]) -> float:
    """Measure B / σ in the darkest pixels, less the faint tissue there, whose signal falls with b.

    Where they are mostly tissue, as within a mask, or where one b-value cannot tell, the noise is taken as Rician.
    """
    pairs = [(group, sd) for group, sd in zip(groups, sds, strict=True) if group.b_step > 0 and group.shown.any()]
    if not pairs:
        return _RICIAN_FLOOR
    darkness, lowest, highest = np.hstack(
        [(np.array([group.darkness, group.lowest, group.highest]) / sd)[:, group.shown] for group, sd in pairs]
    )
    dark, step = darkness <= np.quantile(darkness, _DARK_SHARE), np.mean([group.b_step for group, _ in pairs])
    low, high, decay = lowest[dark].mean(), highest[dark].mean(), np.exp(-2 * step * _TISSUE_MD)
    if low > high * np.exp(step * _LEAST_MD):
        return _RICIAN_FLOOR
    return float(np.sqrt(max(min((high**2 - decay * low**2) / (1 - decay), high**2), _RICIAN_FLOOR**2)))
