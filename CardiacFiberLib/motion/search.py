"""A first position of the heart in every image, by correlation with the anatomy. It needs no masks."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..errors import MismatchError
from ..forward.footprint import Footprint
from ..forward.noise import robust_deviation
from ..forward.signal_model import SignalModel
from ..scan.scan import Image
from .breathing import learn_covariance, strays

REACH = 42.0
"""mm of a human-sized heart: the offset between scan and anatomy, plus the breathing."""
_FURTHEST_BREATH = 30.0
"""mm of a human-sized heart, in plane from the common offset. What matches further out is another round organ."""
_DARK_BLOOD = 250.0
"""The b-value in s/mm² from which flowing blood gives no signal."""
_SAMPLE = 240
_LEVEL_STRIDE = 3


@dataclass(frozen=True, eq=False)
class Search:
    """shifts: (images, 3) RAS mm. covariance: (3, 3) of the breathing. match: the share of the images' contrast
    around the wall that the anatomy explains, for a typical image that shows the heart."""

    shifts: np.ndarray
    covariance: np.ndarray
    match: float


def search(model: SignalModel) -> Search:
    """Find each image's shift to within a millimetre or two."""
    scan, scale = model.scan, model.wall.scale
    matchers = [_Matcher(footprint, scale) for footprint in model.footprints]
    # Below the main shell the blood may be bright, and then looks like the whole heart at a level nearer the apex.
    counts = np.bincount(scan.shells[model.trusted])
    leads = scan.shells >= np.flatnonzero(counts == counts.max())[-1]
    everything, references = np.flatnonzero(model.trusted & leads), np.flatnonzero(model.trusted & ~leads)

    def scores_of(images: np.ndarray) -> list["_Scores"]:
        return [matchers[model.layout.stacks[index]].scores(scan.images[index]) for index in images]

    some = np.sort(np.random.default_rng(0).permutation(everything)[:_SAMPLE])
    scores = scores_of(some)
    if not any(each.match.any() for each in scores):
        distance = min(
            np.linalg.norm(image.positions() - model.wall.points.mean(axis=0), axis=-1).min()
            for image in scan.images[:: len(scan.images) // 50 + 1]
        )
        raise MismatchError(
            f"The scan and the anatomy do not overlap: the nearest pixel is {distance:.0f} mm from the heart's centre, "
            "or the images are blank there. Use an anatomy from the same examination, or give the base, the apex and "
            "the RV insertion in the scan to bring in one from another frame."
        )

    mean, covariance = _common_offset(scores, scale), (10 * scale) ** 2 * np.eye(3)
    for slack in (0.0, 3.0, 2.0):
        found, precision, match = _peaks(scores, mean, covariance + (slack * scale) ** 2 * np.eye(3), scale)
        mean, covariance = _breathing(found, precision, scale)
    shifts = np.tile(mean, (len(scan.images), 1))
    shifts[some] = _shrunk(found, precision, mean, covariance)

    # Where a sample of a large scan shows a still heart, the rest need no search.
    moves, wider = np.trace(covariance) > (1.5 * scale) ** 2, covariance + (2 * scale) ** 2 * np.eye(3)
    if moves:
        for images in _batches(np.setdiff1d(everything, some)):
            found, precision, _ = _peaks(scores_of(images), mean, wider, scale)
            shifts[images] = _shrunk(found, precision, mean, covariance)
    if moves or len(references) <= _SAMPLE:
        usual, spread = _usual_levels(model, shifts, everything, mean)
        for images in _batches(references):
            found, precision, _ = _peaks(scores_of(images), mean, wider, scale, (usual[images], spread))
            shifts[images] = _shrunk(found, precision, mean, covariance)
    return Search(shifts, covariance, float(np.quantile(match, 0.7)))


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return [images[start : start + _SAMPLE] for start in range(0, len(images), _SAMPLE)]


def _usual_levels(
    model: SignalModel, shifts: np.ndarray, known: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, float]:
    """For each image, the through-plane shift in mm that is usual for the `known` ones of its slice, and their SD."""
    stations = model.layout.slice_groups
    normals = np.array([footprint.axes[2] for footprint in model.footprints])[model.layout.stacks]
    levels, usual = np.sum(shifts * normals, axis=1), normals @ mean
    for station in np.unique(stations[known]):
        usual[stations == station] = np.median(levels[known[stations[known] == station]])
    return usual, float(np.hypot(robust_deviation((levels - usual)[known]), 2 * model.wall.scale))


@dataclass(frozen=True, eq=False)
class _Scores:
    """match: (levels, across, down), 0 to 1, for the shifts `first + index * steps` along the rows of `axes`."""

    match: np.ndarray
    first: np.ndarray
    steps: np.ndarray
    axes: np.ndarray

    def shift(self, index: np.ndarray) -> np.ndarray:
        return (self.first + index * self.steps) @ self.axes

    def within(self, reach: float, shift: np.ndarray) -> np.ndarray:
        """(across, down) bool: the in-plane shifts within `reach` mm of `shift` (3,)."""
        start = self.first - self.axes @ shift
        across, down = (start[axis] + self.steps[axis] * np.arange(self.match.shape[axis]) for axis in (1, 2))
        return np.hypot(across[:, None], down) < reach

    def at(self, shifts: np.ndarray, values: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(values, ((shifts @ self.axes.T - self.first) / self.steps).T, order=0)


class _Matcher:
    """At each level of the heart and each in-plane shift, the share of an image's variance around the wall that
    some brightness of the wall, the blood and the surroundings explains."""

    def __init__(self, footprint: Footprint, scale: float) -> None:
        self._footprint = footprint
        self._pitch = 2 * footprint.step
        self._reach = round(REACH * scale / self._pitch)
        table = footprint.blurred(np.full(2, self._pitch), moments=False)[::2, ::2, ::_LEVEL_STRIDE]
        tissues = table.transpose(3, 2, 0, 1)
        self._shape = [fft.next_fast_len(size + 2 * self._reach, real=True) for size in tissues.shape[2:]]
        # The right wall is muscle, and the blood of both sides is alike.
        wall, blood = tissues[0] + tissues[3:].sum(axis=0), tissues[1:3].sum(axis=0)
        window = ndimage.binary_dilation(tissues[0] > 0.2, np.ones((1, 3, 3)), iterations=2) | (tissues[1] > 0.5)
        self._areas = np.maximum(window.sum(axis=(1, 2)), 1).astype(np.float32)
        templates = [window / np.sqrt(self._areas)[:, None, None]]
        for tissue in (wall, blood):
            rest = tissue * window
            for template in templates:
                rest = rest - template * np.sum(rest * template, axis=(1, 2), keepdims=True)
            templates.append(rest / np.sqrt(np.sum(rest**2, axis=(1, 2), keepdims=True) + 0.5))
        self._spectra = np.conj(fft.rfft2(np.array(templates, np.float32), self._shape))
        # Any bright blob matches the tip of the apex.
        self._worth = np.sqrt(np.minimum(self._areas / (0.3 * self._areas.max()), 1)) * window.any(axis=(1, 2))

    def scores(self, image: Image) -> _Scores:
        footprint, reach = self._footprint, self._reach
        level_step = _LEVEL_STRIDE * footprint.step
        pixels, height = self._resampled(image)
        offsets = height - footprint.origin[2] - level_step * np.arange(len(self._areas))
        levels = np.flatnonzero(np.abs(offsets) <= reach * self._pitch)
        steps = np.array([-level_step, self._pitch, self._pitch])
        axes = footprint.axes[[2, 0, 1]]
        if not len(levels) or not np.ptp(pixels):
            return _Scores(np.zeros((1, 1, 1), np.float32), np.zeros(3), steps, axes)

        pixels = (pixels - pixels.mean()) / pixels.std()
        spectra = self._spectra[:, levels[0] : levels[-1] + 1]
        mean, wall, blood = self._correlate(spectra * fft.rfft2(pixels))
        squares = self._correlate(spectra[0] * fft.rfft2(pixels**2)) * np.sqrt(self._areas[levels, None, None])
        variance = np.maximum(squares - mean**2, 0) + 1e-3 * self._areas[levels, None, None]
        # Blood may be bright or dark, but a dark wall counts only between brighter blood and surroundings. Once the
        # blood is surely dark, that would take the cavity for a slice along the wall.
        counts = (wall > 0) | ((blood > 0) & (image.b < _DARK_BLOOD))
        match = (np.where(counts, wall**2, 0) + blood**2) / variance * self._worth[levels, None, None]
        return _Scores(match, np.array([offsets[levels[0]], -reach * self._pitch, -reach * self._pitch]), steps, axes)

    def _correlate(self, spectrum: np.ndarray) -> np.ndarray:
        wanted = 2 * self._reach + 1
        half = fft.ifft(spectrum, axis=-2, overwrite_x=True)[..., :wanted, :]
        return fft.irfft(half, self._shape[1], axis=-1)[..., :wanted]

    def _resampled(self, image: Image) -> tuple[np.ndarray, float]:
        """The image on the templates' grid, and its height along their normal."""
        footprint = self._footprint
        to_grid = footprint.axes @ image.affine[:3]
        corner = footprint.origin[:2] - self._reach * self._pitch
        to_image = np.linalg.inv(to_grid[:2, :2])[::-1]
        start = to_image @ (corner - to_grid[:2, 3])
        width = np.sqrt(np.maximum((self._pitch / image.spacing[::-1]) ** 2 - 1, 0) / 12)
        smooth = ndimage.gaussian_filter(image.pixels, width)
        pixels = ndimage.affine_transform(smooth, to_image * self._pitch, start, self._shape, np.float32, order=1)
        middle = start + to_image @ self._shape * self._pitch / 2
        return pixels, float(to_grid[2, :2] @ middle[::-1] + to_grid[2, 3])


def _common_offset(scores: list[_Scores], scale: float) -> np.ndarray:
    """(3,) the shift that suits most images, give or take their breathing."""
    line = np.arange(-27, 28, 3) * scale
    candidates = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3)
    total = np.zeros(len(candidates))
    for each in scores[:: len(scores) // 40 + 1]:
        total += each.at(candidates, ndimage.maximum_filter(each.match, (3, 5, 5)) ** 2)
    return candidates[np.argmax(total * np.exp(-np.sum(candidates**2, axis=1) / (2 * (100 * scale) ** 2)))]


def _peaks(
    scores: list[_Scores],
    mean: np.ndarray,
    covariance: np.ndarray,
    scale: float,
    levels: tuple[np.ndarray, float] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's best plausible shift (n, 3), that shift's precision (n, 3, 3), and its match (n,).

    levels: through-plane shifts (n,) and an SD, far from which no match counts, however good.
    """
    found, precision, match = np.tile(mean, (len(scores), 1)), np.zeros((len(scores), 3, 3)), np.zeros(len(scores))
    prior = np.linalg.inv(covariance)
    for number, each in enumerate(scores):
        if not each.match.any():
            continue
        doubt = np.zeros(len(each.match))
        if levels:
            doubt = ((each.first[0] + each.steps[0] * np.arange(len(doubt)) - levels[0][number]) / levels[1]) ** 2
        allowed = each.match * (doubt < doubt.min() + 9)[:, None, None] * each.within(_FURTHEST_BREATH * scale, mean)
        if not allowed.any():
            continue
        candidates = np.flatnonzero(allowed > 0.4 * allowed.max())
        index = np.column_stack(np.unravel_index(candidates, each.match.shape))
        away = each.shift(index) - mean
        penalty = 4 * np.log1p(np.sum(away @ prior * away, axis=1) / 5) + doubt[index[:, 0]]
        best = index[np.argmax(-15 * np.log1p(-np.minimum(each.match.flat[candidates], 0.99)) - penalty)]
        place, match[number] = _summit(each.match, best)
        found[number] = each.shift(place)
        precision[number] = each.axes.T * np.array([3.0, 0.7, 0.7]) ** -2 @ each.axes / scale**2
    typical = np.quantile(match, 0.7)
    return found, precision * (match > typical / 2)[:, None, None], match


def _summit(match: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, float]:
    """The position between samples, and the height, of the peak at `index`."""
    near = np.pad(match[tuple(slice(max(k - 1, 0), k + 2) for k in index)], _missing(index, match.shape), "edge")
    lines = np.array([near.max(axis=(1, 2)), near[1, :, 1], near[1, 1, :]])
    curvature = np.maximum(2 * lines[:, 1] - lines[:, 0] - lines[:, 2], 1e-6)
    return index + np.clip((lines[:, 2] - lines[:, 0]) / (2 * curvature), -1, 1), float(near[1, 1, 1])


def _missing(index: np.ndarray, shape: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(int(k == 0), int(k == size - 1)) for k, size in zip(index, shape, strict=True)]


def _breathing(found: np.ndarray, precision: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean (3,) and covariance (3, 3) of the shifts, without the strays."""
    seen = precision.any(axis=(1, 2))
    found, precision = found[seen], precision[seen]
    mean, kept = np.median(found, axis=0), np.ones(len(found), bool)
    covariance = (found - mean).T @ (found - mean) / len(found)
    for _ in range(2):
        pull = np.einsum("nij,nj->ni", precision, found - mean)
        covariance = learn_covariance(precision[kept], pull[kept], covariance, 0.3 * scale)
        kept = ~strays(precision, pull, covariance)
        mean = found[kept].mean(axis=0)
    return mean, covariance


def _shrunk(found: np.ndarray, precision: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    pull = np.einsum("nij,nj->ni", precision, found - mean)
    shifts = mean + np.linalg.solve(precision + np.linalg.inv(covariance), pull[..., None])[..., 0]
    return np.where(strays(precision, pull, covariance)[:, None], found, shifts)
