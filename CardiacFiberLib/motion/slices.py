"""Alignment of each slice's images to each other by the orientations of their edges, without an anatomy."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from ..cores import thread_map
from ..scan.planes import resample_image
from ..scan.scan import Image, Scan
from .alignment import DROPOUT, DROPPED_BY_USER, NO_MATCH
from .layout import Layout, main_shell_of


@dataclass(frozen=True)
class AlignmentConstants:
    """Lengths are shares of the radius of the focus, which is about 45 mm around a human left ventricle."""

    reach: float = 0.7  # the largest shift that is sought; deep breathing moves the heart by up to 25 mm
    smoothing: tuple[float, float] = (0.045, 0.14)  # the coarse scale still matches a ring of another width
    evidence: float = 25.0  # log-likelihood of a typical match, against the prior on the shift
    rounds: int = 3  # a fourth round moves no image of the reference scans by more than 0.1 mm
    outlier: float = 4.0  # robust standard deviations of match or brightness beyond which an image is corrupt


CONSTANTS = AlignmentConstants()


@dataclass(frozen=True, eq=False)
class AlignedSlice:
    """The k images of one slice group, with the heart at its mean position in all of them.

    number: the slice number of the group's first image.
    images: (k,) their indices in the scan. shells: (k,) their `Scan.shells`.
    affine: (4, 4) from (column, row, 0, 1) of `pixels` to RAS mm. With a focus, the images are cropped around it.
    pixels: (k, rows, columns) float32.
    shifts: (k, 3) the heart's displacement within the plane in RAS mm; their mean over the used images is zero.
    rejected: for each image, why it is left out of the means; empty where it is not.
    main_shell: `main_shell_of` the images, to which the other shells were aligned.
    """

    number: int
    images: np.ndarray
    shells: np.ndarray
    affine: np.ndarray
    pixels: np.ndarray
    shifts: np.ndarray
    rejected: tuple[str, ...]
    main_shell: int

    @cached_property
    def used(self) -> np.ndarray:
        """(k,) bool."""
        return np.array([not reason for reason in self.rejected])

    @property
    def is_main(self) -> np.ndarray:
        """(k,) bool: the images of the main shell."""
        return self.shells == self.main_shell

    def averaged(self, shell: int) -> np.ndarray:
        """Select a shell's used images, or all its images if none is used. Returns (k,) bool."""
        members = self.shells == shell
        return members & self.used if np.any(members & self.used) else members

    def mean(self, shell: int | None = None) -> np.ndarray:
        """Average those images of a shell, by default of the main one. Returns (rows, columns)."""
        return self.pixels[self.averaged(self.main_shell if shell is None else shell)].mean(axis=0)

    def positions(self) -> np.ndarray:
        """Return the pixel centres (rows, columns, 3) in RAS mm."""
        indices = np.indices(self.pixels.shape[1:])[..., None]
        return self.affine[:3, 3] + indices[1] * self.affine[:3, 0] + indices[0] * self.affine[:3, 1]


def align_slices(
    scan: Scan, focus: Mapping[int, np.ndarray] | None = None, dropped: Collection[int] = ()
) -> tuple[AlignedSlice, ...]:
    """Align the images of every slice group. See `align_slice`; `focus` holds masks by slice number."""
    groups = Layout.of(scan).slice_groups

    def align(group: int) -> AlignedSlice:
        images = np.flatnonzero(groups == group)
        return align_slice(scan, images, (focus or {}).get(int(scan.slices[images[0]])), dropped)

    return tuple(thread_map(align, range(groups.max() + 1)))


def align_slice(
    scan: Scan, images: np.ndarray, focus: np.ndarray | None = None, dropped: Collection[int] = ()
) -> AlignedSlice:
    """Align parallel `images` (indices) of one level of the heart by the orientations of their edges.

    focus: (rows, columns) bool on the first image: the pixels that move with the heart. By default it is a disc in the
        middle, where scans are planned to have the heart. The chest wall stands still, and so should lie outside it.
    dropped: indices of images that the user does not trust.
    """
    first, shells = scan.images[images[0]], scan.shells[images]
    has_focus = focus is not None and focus.any()
    mask = focus if focus is not None and has_focus else _central_disc(first)
    radius = max(float(np.sqrt(mask.sum() / np.pi)), 4.0)
    window = _window(mask, CONSTANTS.reach * radius) if has_focus else np.s_[0 : mask.shape[0], 0 : mask.shape[1]]
    affine = first.affine.copy()
    affine[:3, 3] += affine[:3, :2] @ [window[1].start, window[0].start]
    weights = ndimage.gaussian_filter(mask[window].astype(np.float32), 0.08 * radius)
    # A scanner that follows the breathing gives each image a grid of its own.
    pixels = np.array(
        [resample_image(scan.images[k].pixels, scan.images[k].affine, affine, weights.shape) for k in images]
    )

    wanted = ~np.isin(images, list(dropped))
    main_shell = main_shell_of(shells[wanted] if wanted.any() else shells)
    main = shells == main_shell
    shifts, match = _find_shifts(pixels, weights, radius, main, wanted | (not wanted.any()))
    brightness = np.array(
        [np.sum(ndimage.shift(weights, shift, order=1) * image) for image, shift in zip(pixels, shifts, strict=True)]
    )
    rejected = _rejections(match, brightness, shells, wanted)
    used = rejected == ""
    shifts = shifts - shifts[used if used.any() else main].mean(axis=0)
    aligned = np.array(
        [ndimage.shift(image, -shift, order=3, mode="mirror") for image, shift in zip(pixels, shifts, strict=True)]
    )
    in_ras = shifts[:, ::-1] @ affine[:3, :2].T
    return AlignedSlice(first.slice, images, shells, affine, aligned, in_ras, tuple(rejected), main_shell)


def _central_disc(image: Image) -> np.ndarray:
    rows, columns = image.pixels.shape
    radius = min(0.3 * np.sqrt(rows * columns), 60 / image.spacing.mean())
    return np.hypot(np.arange(rows)[:, None] - (rows - 1) / 2, np.arange(columns) - (columns - 1) / 2) <= max(radius, 1)


def _window(mask: np.ndarray, margin: float) -> tuple[slice, slice]:
    pixels = np.argwhere(mask)
    low = np.maximum(pixels.min(axis=0) - round(margin), 0).tolist()
    high = np.minimum(pixels.max(axis=0) + round(margin) + 1, mask.shape).tolist()
    return slice(low[0], high[0]), slice(low[1], high[1])


def _find_shifts(
    pixels: np.ndarray, weights: np.ndarray, radius: float, main: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find each image's shift (k, 2) in rows and columns, and how well it then matches the others (k,).

    Images of the `main` shell are correlated with the mean edge field of the other `wanted` ones. In other shells the
    blood may be bright, which reverses its edges, so those images are matched by the squared field.
    """
    trusted = main & wanted
    shape = [fft.next_fast_len(size) for size in weights.shape]
    fields = np.array([edge_field(pixels, max(share * radius, 0.7), weights) for share in CONSTANTS.smoothing])
    spectra = fft.fft2(fields, shape)
    weights = np.pad(weights, [(0, size - own) for size, own in zip(shape, weights.shape, strict=True)])
    offsets = np.stack(np.meshgrid(*(fft.fftfreq(size, 1 / size) for size in shape), indexing="ij"), axis=-1)
    reachable = np.linalg.norm(offsets, axis=-1) <= CONSTANTS.reach * radius

    def correlate(moving: np.ndarray, templates: np.ndarray) -> np.ndarray:
        energy = np.sum(weights * np.abs(templates) ** 2, axis=(-2, -1), keepdims=True)
        return fft.ifft2(np.sum(moving * fft.fft2(weights * templates / (energy + 1e-9)).conj(), axis=0)).real

    # The mean of unaligned images shows only what stands still sharply, so the first template is one typical image.
    coarse = fields[-1, trusted].reshape(trusted.sum(), -1) * weights[: pixels.shape[1], : pixels.shape[2]].ravel()
    typical = np.flatnonzero(trusted)[np.argmax((coarse @ coarse.mean(axis=0).conj()).real)]
    templates = fft.ifft2(spectra[:, [typical]])
    shifts, match, penalty = np.zeros((len(pixels), 2)), np.ones(len(pixels)), np.where(reachable, 0, np.inf)
    for _ in range(CONSTANTS.rounds):
        shifts[main], match[main] = _peaks(correlate(spectra[:, main], templates), offsets, penalty, wanted[main])
        good = trusted & (match >= 0.6 * np.median(match[trusted])) | (np.arange(len(pixels)) == typical)
        shifts[main] -= shifts[good].mean(axis=0)
        ramps = [np.exp(2j * np.pi * np.outer(shifts[main, axis], fft.fftfreq(shape[axis]))) for axis in (0, 1)]
        aligned = fft.ifft2(spectra[:, main] * (ramps[0][:, :, None] * ramps[1][:, None]).astype(np.complex64))
        counted = aligned * good[main, None, None]
        # An image's own noise would hold it where it is.
        templates = (counted.sum(axis=1, keepdims=True) - counted * (good.sum() > 1)) / max(int(good.sum()) - 1, 1)
        covariance = shifts[good].T @ shifts[good] / good.sum() + (0.06 * radius) ** 2 * np.eye(2)
        distances = np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=-1)
        penalty = np.where(reachable, 3 * np.log1p(distances / 4), np.inf)
    if not main.all():
        squares = np.mean(aligned[:, good[main]] ** 2, axis=1, keepdims=True)
        scores = correlate(fft.fft2(fields[:, ~main] ** 2, shape), squares)
        shifts[~main], match[~main] = _peaks(scores, offsets, penalty, wanted[~main])
    return shifts, match


def _peaks(
    scores: np.ndarray, offsets: np.ndarray, penalty: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the most probable offset (k, 2) of each correlation map (k, rows, columns), and its height (k,).

    The heights are relative to those of the `wanted` (k,) maps.
    """
    count, shape = len(scores), np.array(scores.shape[1:])
    heights = scores[:, np.isfinite(penalty)].max(axis=1)
    typical = max(float(np.median(heights[wanted] if wanted.any() else heights)), 1e-6)
    best = (CONSTANTS.evidence / typical * scores - penalty).reshape(count, -1).argmax(axis=1)
    peaks = np.transpose(np.unravel_index(best, scores.shape[1:]))

    def at(step: np.ndarray | int) -> np.ndarray:
        return scores[np.arange(count), *((peaks + step) % shape).T]

    fractions = np.transpose([parabola_peak(at(-step), at(0), at(step)) for step in np.eye(2, dtype=int)])
    return offsets.reshape(-1, 2)[best] + fractions, at(0) / typical


def _rejections(match: np.ndarray, brightness: np.ndarray, shells: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Name the images that match worse or are darker than the others of their shell. Returns (k,) reasons."""
    reasons = np.where(wanted, "", DROPPED_BY_USER).astype(object)
    for shell in np.unique(shells[wanted]):
        members = wanted & (shells == shell)
        for values, reason in ((match, NO_MATCH), (brightness, DROPOUT)):
            usual = np.median(values[members])
            # Diffusion contrast alone changes both figures by some percent.
            spread = np.hypot(1.4826 * np.median(np.abs(values[members] - usual)), 0.05 * usual)
            reasons[members & (values < usual - CONSTANTS.outlier * spread)] = reason
    return reasons


def edge_field(images: np.ndarray, sigma: float, weights: np.ndarray) -> np.ndarray:
    """Compute the normalised gradient field g / √(|g|² + ε²) of images (..., rows, columns).

    The gradient g is taken after Gaussian smoothing by `sigma` pixels, and is returned as the complex number
    d/dcolumn + i d/drow. ε is the image's mean |g| under `weights` (rows, columns), so strong edges have a length near
    1 and noise is shorter. The square of the field is the same for an edge and for its negative.
    """
    smooth = ndimage.gaussian_filter(images.astype(np.float32), sigma, mode="nearest", truncate=3, axes=(-2, -1))
    by_row, by_column = np.gradient(smooth, axis=(-2, -1))
    size = np.hypot(by_row, by_column)
    typical = np.sum(size * weights, axis=(-2, -1), keepdims=True) / max(float(weights.sum()), 1e-6)
    return ((by_column + 1j * by_row) / np.sqrt(size**2 + typical**2 + 1e-30)).astype(np.complex64)


def parabola_peak(before: np.ndarray, at: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Locate a maximum between three equally spaced samples. Returns its offset from the middle one, in samples."""
    return np.clip((after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-12), -0.5, 0.5)
