"""What neighbouring pixels' tensors show together: artefacts that recur in every repeat, and sheetlets.

Unsuppressed fat that is displaced onto the wall hardly diffuses, and so lowers MD and the anisotropy together. An error
in the few images at the lowest b-value, as at the wall's edges, changes MD alone. Distortion moves the wall against its
outline. The helix then seems offset at every depth, and other tissue fills one side of the outline. Neither artefact
can be told from the tissue's own changes for certain, so they are marked, not corrected.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..cores import thread_map
from ..field.angles import doubled, halved, wrapped
from ..field.measures import mean_helix
from ..scan.scan import Scan
from ..signal.likelihood import robust_deviation
from .samples import Groups, WallSamples
from .tensors import VOXEL
from .wall import MIN_SHEET_GAP, PARTS, part_numbers

CAUTIONS = {"fat": "fat", "distortion": "distortion", "loss": "signal loss"}
"""The words of the column `caution`."""

_MAX_PIXELS = 2000
_SECTORS = 6  # a loss is the same all around the wall and a lesion is not, so these are the independent units


@dataclass(frozen=True)
class Detection:
    """When the images are taken to show sheetlets or an artefact.

    Each limit lies just outside what simulated scans without the effect gave, walls of 7 mm included.

    standard_errors: by how many an effect must exceed its noise.
    min_loss: the apparent diffusivity of a signal loss, relative to λ1 - (λ2 + λ3) / 2.
    min_loss_pixels: the fewest pixels in which a loss is looked for.
    min_loss_variance: the floor on the variance of 3/2 (f·a)² in that test. A helix of ±45° gives twice this.
    neighbourhood_mm: the SD of the Gaussian over which pixels are pooled to find fat and distortion.
    md_drop: the fall in a neighbourhood's MD and anisotropy, relative to the wall's median, that suggests fat.
    md_deviations: the same in SDs of the neighbourhoods' MD. It leaves real images without visible fat unmarked.
    helix_offset: degrees between a neighbourhood's helix and the wall's mean at the same depth.
    contrast_drop: the least fall in the contrast between directions from one side of a displaced wall to the other.
    marked_share: the share of a segment's pixels that an artefact must reach for the segment to be marked.
    min_marked_pixels: the same as a count, for a small segment.
    reach_mm: the SD of the Gaussian by which a distortion widens the cones near it. It is half a human segment's width.
    """

    standard_errors: float = 3.0
    min_loss: float = 0.2
    min_loss_pixels: int = 50
    min_loss_variance: float = 0.03
    neighbourhood_mm: float = 4.0
    md_drop: float = 0.11
    md_deviations: float = 2.5
    helix_offset: float = 18.0
    contrast_drop: float = 0.25
    marked_share: float = 0.1
    min_marked_pixels: int = 3
    reach_mm: float = 10.0


DETECTION = Detection()


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """For each slice, its pixels' columns and rows (n, 2), and the spacing (2,) of those in mm.

    breadth: the neighbourhoods' width, relative to the usual one.
    """

    pixels: Sequence[np.ndarray]
    spacings: Sequence[np.ndarray]
    breadth: float = 1.0

    def sums(self, values: Sequence[np.ndarray], *, hollow: bool = False) -> np.ndarray:
        """Sum k arrays (all pixels,) with Gaussian weights that are 1 at the pixel. Returns (k, all pixels).

        hollow: leave out the pixel and its eight neighbours, with which interpolation makes it share its noise.
        """
        parts = np.split(np.array(values, float), np.cumsum([len(own) for own in self.pixels])[:-1], axis=1)
        slices = zip(parts, self.pixels, self.spacings, strict=True)
        return np.hstack(thread_map(lambda one: _sums(*one, self.breadth, hollow), slices))


def _sums(values: np.ndarray, pixels: np.ndarray, spacing: np.ndarray, breadth: float, hollow: bool) -> np.ndarray:
    if not len(pixels):
        return values
    column, row = (pixels - pixels.min(axis=0)).T
    planes = np.zeros((len(values), column.max() + 1, row.max() + 1))
    planes[:, column, row] = values
    # The pixels of a small animal's scan are so fine that the width in mm would take in the whole heart.
    widths = breadth * np.clip(DETECTION.neighbourhood_mm / spacing, 1.2, 6)

    def within(radii: np.ndarray) -> np.ndarray:
        sums = planes
        for axis, radius, width in zip((1, 2), radii, widths, strict=True):
            bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
            sums = ndimage.correlate1d(sums, bell, axis, mode="constant")
        return sums[:, column, row]

    whole = within(np.ceil(2.5 * widths))
    return whole - within(np.ones(2)) if hollow else whole


def find_artefacts(pixels: WallSamples, around: Neighbourhoods) -> dict[str, np.ndarray]:
    """Look for fat and distortion around each of the left wall's pixels.

    Returns `fat` (n,) bool, and `helix_offset` (n,), the error in degrees where the wall is displaced and 0 elsewhere.
    """
    left = pixels.region == LEFT_WALL
    if not left.any():
        return {"fat": left, "helix_offset": np.zeros(len(left))}
    return {"fat": left & _fat(pixels, around, left), "helix_offset": left * _displacement(pixels, around, left)}


def _local_means(
    values: np.ndarray, pixels: WallSamples, around: Neighbourhoods, left: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average k arrays (k, n) around each pixel. Returns the means, and how many pixels (n,) each is as precise as."""
    weight = left * pixels.weight / pixels.weight.max()
    total, *sums = around.sums([weight, *(weight * values)])
    total = np.maximum(total, 1e-9)
    # A Gaussian-weighted mean is as precise as a plain mean of twice the summed weight.
    return np.array(sums) / total, 2 * total


def _fat(pixels: WallSamples, around: Neighbourhoods, left: np.ndarray) -> np.ndarray:
    """Find (n,) where MD and the anisotropy are both lower than in the rest of the wall."""
    trace, anisotropy = np.einsum("nii->n", pixels.values["tensor"]), pixels.values["fiber_gap"]
    md = trace / max(np.median(trace[left]), 1e-12)
    (local, local_anisotropy), count = _local_means(np.array([md, anisotropy]), pixels, around, left)
    error = robust_deviation((md - local)[left]) / np.sqrt(count)
    least = np.maximum(DETECTION.md_drop, DETECTION.standard_errors * error)
    # Fat pulls the wall's median down, so the reference is what is not clearly below that.
    sound = left & (local >= np.median(local[left]) - least / 2)
    reference, upper = np.quantile(local[sound], [0.5, 0.75])
    # MD varies from place to place in real images. Fat only lowers it, so the upper side shows by how much.
    has_low_md = local < reference - np.maximum(least, DETECTION.md_deviations * (upper - reference) / 0.674)
    return has_low_md & (local_anisotropy < (1 - DETECTION.md_drop) * np.median(local_anisotropy[sound]))


def _displacement(pixels: WallSamples, around: Neighbourhoods, left: np.ndarray) -> np.ndarray:
    """Find (n,) the helix's offset in degrees where the wall lies beside its outline, and 0 elsewhere."""
    values = pixels.values
    depths, helix = mean_helix(values["helix_angle"][left], pixels.depth[left], pixels.weight[left])
    residual = values["helix_angle"] - np.interp(pixels.depth, depths, helix)
    turn = doubled(residual)
    (cosine, sine), count = _local_means(np.array([turn.real, turn.imag]), pixels, around, left)
    offset = halved(cosine + 1j * sine)
    error = robust_deviation(wrapped(residual - offset)[left]) / np.sqrt(count)
    is_offset = np.abs(offset) > np.maximum(DETECTION.helix_offset, DETECTION.standard_errors * error)

    # Other tissue gives little contrast between directions: blood and lung are dark, and fat and liver isotropic.
    # A displaced wall leaves that on one side of its outline, and sound muscle on the other. A scar does neither.
    anisotropy = values["fa"] / max(np.median(values["fa"][left]), 1e-12)
    contrast = values["weighted_signal"] * np.minimum(anisotropy, 1)
    sides = []
    for side in (left & (pixels.depth < 0.4), left & (pixels.depth > 0.6)):
        size, *sums = around.sums([side, side * contrast, side * anisotropy])
        sides.append([*np.divide(sums, size + 1e-9), size + 1e-9])
    emptied, kept = np.where(offset * (helix[0] - helix[-1]) > 0, sides, sides[::-1])
    (local,), _ = _local_means(contrast[None], pixels, around, left)
    error = robust_deviation((contrast - local)[left]) * np.sqrt((1 / emptied[2] + 1 / kept[2]) / 2)
    is_emptied = kept[0] - emptied[0] > np.maximum(DETECTION.contrast_drop * kept[0], DETECTION.standard_errors * error)
    return np.where(is_offset & is_emptied & (kept[1] > 1 - DETECTION.md_drop), offset, 0.0)


def unaffected(pixels: WallSamples) -> np.ndarray:
    """Find the left wall's pixels that show no artefact. Returns (n,) bool."""
    return (pixels.region == LEFT_WALL) & ~pixels.values["fat"] & (pixels.values["helix_offset"] == 0)


def marked_groups(pixels: WallSamples, label: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Find the groups of pixels that hold a segment with an artefact. Returns (count,) bool by kind of artefact."""
    part = part_numbers(pixels.segment, pixels.region)
    # A ring has no segments, so its sixths stand in for them.
    part = np.where(part == 0, PARTS + (6 * pixels.circumferential).astype(int), part)
    least = np.maximum(DETECTION.marked_share * np.bincount(part), DETECTION.min_marked_pixels)
    marks = {}
    for name, found in (("fat", pixels.values["fat"]), ("distortion", pixels.values["helix_offset"] != 0)):
        reached = (np.bincount(part, found) >= least)[part]
        marks[name] = np.bincount(label, reached, count) > 0
    return marks


class LossRegression:
    """The left wall's anisotropy λ1 - (λ2 + λ3) / 2 against 3/2 (f·a)², whose slope is k. Losses are in 10⁻³ mm²/s.

    A loss exp(-b k (g·a)²) along the axis a adds k a aᵀ to every tensor. The tissue's anisotropy turns with the helix,
    and this term does not. So it shows as an anisotropy that seems to grow wherever the fibers come near the axis.
    """

    def __init__(self, pixels: WallSamples, ventricle: Ventricle) -> None:
        chosen = np.flatnonzero(pixels.region == LEFT_WALL)
        chosen = chosen[:: 1 + len(chosen) // _MAX_PIXELS]
        precision = pixels.weight[chosen] / np.maximum(pixels.values["noise"][chosen], 1e-12)
        self._weight = precision / precision.sum()
        self._sector = (_SECTORS * pixels.circumferential[chosen]).astype(int)
        self._tensor = pixels.values["tensor"][chosen]
        self._axis = ventricle.frame[pixels.values["node"][chosen]] @ ventricle.landmarks.axis

    def shows_loss(self) -> bool:
        """Whether k is both significant and larger than a wall without any loss can show."""
        if len(self._tensor) < DETECTION.min_loss_pixels:
            return False
        slope, error, anisotropy = self._regress(0.0)
        return slope > DETECTION.standard_errors * error and self._regress(DETECTION.min_loss * anisotropy)[0] > 0

    def loss(self) -> float:
        """Find the k whose removal leaves no slope; 0 if there is none about as large as the tissue's anisotropy."""
        from scipy.optimize import brentq

        anisotropy = self._regress(0.0)[2]
        low, high = -0.5 * anisotropy, 1.5 * anisotropy
        if not self._regress(low)[0] > 0 > self._regress(high)[0]:
            return 0.0
        return float(brentq(lambda loss: self._regress(loss)[0], low, high, xtol=1e-3 * anisotropy))

    def _regress(self, loss: float) -> tuple[float, float, float]:
        """Fit the line with this loss removed. Returns its slope, that slope's SE, and the mean anisotropy."""
        weight, axis = self._weight, self._axis
        values, vectors = np.linalg.eigh(self._tensor - loss * axis[:, :, None] * axis[:, None])
        anisotropy = values[:, 2] - values[:, :2].mean(axis=1)
        nearness = 1.5 * np.sum(vectors[:, :, 2] * axis, axis=1) ** 2
        nearness -= weight @ nearness
        variance, mean = max(weight @ nearness**2, DETECTION.min_loss_variance), weight @ anisotropy
        slope = weight @ (nearness * anisotropy) / variance
        scores = weight * nearness * (anisotropy - mean - slope * nearness)
        by_sector = np.linalg.norm(np.bincount(self._sector, scores)) * np.sqrt(_SECTORS / (_SECTORS - 1))
        return slope, float(max(np.linalg.norm(scores), by_sector)) / variance, mean


def without_loss(scan: Scan, loss: float, axis: np.ndarray) -> Scan:
    """Scale each image to restore the signal that it lost. `axis` (3,) is in the scanner's RAS."""
    gains = np.exp(1e-3 * loss * scan.b * (scan.directions @ axis) ** 2).astype(np.float32)
    pairs = zip(scan.images, gains, strict=True)
    return replace(scan, images=tuple(replace(image, pixels=gain * image.pixels) for image, gain in pairs))


def sheet_weights(gap: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Weight each pixel's E2A by its λ2 - λ3 and its anisotropy's variance. Returns (n,), 1 without noise.

    A small gap means that noise has set the angle, which pulls |E2A| towards 45°, or that the voxel holds sheetlets
    that lean both ways, which pushes it away. Noise alone gives a squared gap of 4/5 of the variance on average.
    """
    squares = gap**2 + 1e-12
    return squares / (squares + VOXEL.half_sheet_weight * 0.8 * noise)


def squared_sheet_gaps(pixels: WallSamples, around: Neighbourhoods) -> np.ndarray:
    """Estimate (λ2 - λ3)² without the bias of noise. Returns (n,), NaN for a pixel without neighbours.

    Noise splits λ2 from λ3 in every pixel, but in a direction of its own. With z = (λ2 - λ3) exp(2i E2A), the product
    of z with the conjugate of its neighbours' mean therefore averages to the true (λ2 - λ3)², whatever the noise.
    """
    z = pixels.values["sheet_gap"] * doubled(pixels.values["e2a_signed"])
    weight = pixels.weight / pixels.weight.max()
    total, real, imaginary = around.sums([weight, weight * z.real, weight * z.imag], hollow=True)
    return (z.real * real + z.imag * imaginary) / np.where(total > 1e-3, total, np.nan)


def wall_has_sheetlets(pixels: WallSamples) -> bool:
    """Whether the mean `squared_sheet_gap` is both large enough and significant."""
    squares, weights = pixels.known("squared_sheet_gap")
    if not len(squares):
        return False
    mean = np.average(squares, weights=weights)
    # Each pair of pixels counts twice, which doubles the variance.
    error = np.sqrt(2) * np.linalg.norm(weights * (squares - mean)) / weights.sum()
    least = MIN_SHEET_GAP * pixels.typical("fiber_gap")
    return bool(mean > max(least**2, DETECTION.standard_errors * error))


def shows_sheetlets(pixels: Groups) -> np.ndarray:
    """Test whether E2A is defined in each part of a wall that has sheetlets. Returns (groups,) bool."""
    least = MIN_SHEET_GAP * pixels.average("fiber_gap")
    return pixels.average("squared_sheet_gap") > least**2
