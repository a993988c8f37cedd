"""Local artefacts that recur in every repeat, so that the pixels' scatter does not show them.

Unsuppressed fat that is displaced onto the wall hardly diffuses, and so lowers MD and the anisotropy together. An error
in the few images at the lowest b-value, as at the wall's edges, changes MD alone. Distortion moves the wall against its
outline. The helix then seems offset at every depth, and other tissue fills one side of the outline. Neither artefact
can be told from the tissue's own changes for certain, so they are marked, not corrected.
"""

import numpy as np

from ...anatomy.ventricle import LEFT_WALL
from ...field.angles import doubled, halved, wrapped
from ...field.measures import mean_helix
from ...signal.likelihood import robust_deviation
from ..coverage import PARTS, part_numbers
from ..samples import WallSamples
from .constants import DETECTION
from .neighbourhoods import Neighbourhoods

CAUTIONS = {"fat": "fat", "distortion": "distortion", "loss": "signal loss"}
"""The words of the column `caution`."""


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
    least = np.maximum(DETECTION.marked_share * np.bincount(part), DETECTION.least_marked_pixels)
    marks = {}
    for name, found in (("fat", pixels.values["fat"]), ("distortion", pixels.values["helix_offset"] != 0)):
        reached = (np.bincount(part, found) >= least)[part]
        marks[name] = np.bincount(label, reached, count) > 0
    return marks
