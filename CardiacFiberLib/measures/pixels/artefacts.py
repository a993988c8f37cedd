"""Local artefacts that recur in every repeat, so that the pixels' scatter does not show them.

Unsuppressed fat that is displaced onto the wall hardly diffuses, and lowers MD; disease nearly always raises it.
Distortion moves the wall against its outline. The helix then seems offset at every depth, and other tissue fills one
side of the outline. Neither can be told from the tissue's own changes for certain, so they are marked, not corrected.
"""

import numpy as np

from ...anatomy.ventricle import LEFT_WALL
from ...field.helix import doubled, halved, mean_helix
from ...forward.noise import robust_deviation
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
    values, left = pixels.values, pixels.region == LEFT_WALL
    if not left.any():
        return {"fat": left, "helix_offset": np.zeros(len(left))}
    depths, helix = mean_helix(values["helix_angle"][left], pixels.depth[left], pixels.weight[left])
    turn = doubled(values["helix_angle"] - np.interp(pixels.depth, depths, helix))
    change = values["relative_md"] - 1
    weak = values["fiber_gap"] < DETECTION.foreign_anisotropy * np.median(values["fiber_gap"][left])
    foreign = weak | (np.abs(change) > DETECTION.foreign_md)
    inner, outer = left & (pixels.depth < 1 / 3), left & (pixels.depth > 2 / 3)
    weight = left * pixels.weight / pixels.weight.max()
    total, changes, cosines, sines = around.sums([weight, weight * change, weight * turn.real, weight * turn.imag])
    inside, foreign_inside, outside, foreign_outside = around.sums([inner, inner & foreign, outer, outer & foreign])

    total = np.maximum(total, 1e-9)
    local = changes / total
    # A Gaussian-weighted mean is as precise as a plain mean of twice the summed weight.
    error = robust_deviation((change - local)[left]) / np.sqrt(2 * total)
    least = np.maximum(DETECTION.md_drop, DETECTION.standard_errors * error)
    # Fat pulls the wall's median down, so the reference is the median of what is not clearly below that.
    reference, upper = np.quantile(local[left & (local >= np.median(local[left]) - least / 2)], [0.5, 0.75])
    # MD varies from place to place in real images. Fat only lowers it, so the upper side shows by how much.
    fat = local < reference - np.maximum(least, DETECTION.md_deviations * (upper - reference) / 0.674)

    offset = halved(cosines + 1j * sines)
    outwards = offset * (helix[0] - helix[-1]) > 0
    emptied = np.where(outwards, foreign_inside / (inside + 1), foreign_outside / (outside + 1))
    displaced = (np.abs(offset) > DETECTION.helix_offset) & (emptied > DETECTION.foreign_share)
    return {"fat": fat & left, "helix_offset": np.where(displaced & left, offset, 0.0)}


def unaffected(pixels: WallSamples) -> np.ndarray:
    """(n,) True for the left wall's pixels that show no artefact."""
    return (pixels.region == LEFT_WALL) & ~pixels.values["fat"] & (pixels.values["helix_offset"] == 0)


def marked_groups(pixels: WallSamples, label: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """For "fat" and "distortion", (count,) whether each group of pixels holds a segment that the artefact reaches."""
    part = part_numbers(pixels.segment, pixels.region)
    # A ring has no segments, so its sixths stand in for them.
    part = np.where(part == 0, PARTS + (6 * pixels.circumferential).astype(int), part)
    sizes = np.bincount(part)[part]
    marks = {}
    for name, found in (("fat", pixels.values["fat"]), ("distortion", pixels.values["helix_offset"] != 0)):
        reached = np.bincount(part, found)[part] >= np.maximum(DETECTION.marked_share * sizes, 3)
        marks[name] = np.bincount(label, reached, count) > 0
    return marks
