"""The wall of a whole scan: align, search, align on the heart, trace, and judge whether the rings are a heart's."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import ndimage

from ..cores import thread_map
from ..errors import InputError
from ..motion.breathing import resting_offsets
from ..motion.slices import AlignedSlice, align_slice, align_slices
from ..progress import Progress, silent
from ..scan.noise import at_acquired_resolution
from ..scan.scan import Scan
from .network import ANISOTROPY_NORMS
from .outflow import OUTFLOW, checked_for_outflow
from .outlines import CONSTANTS, FoundWall, Outline
from .slice_maps import SliceMaps, slice_maps
from .tracing import NOT_SEEN, Candidate, Tracing, search_stack, trace

NOT_PARALLEL = "it is not parallel to the short-axis slices"

_STAGE = "Finding the wall"
_MANY_SLICES = 20  # so many that the surfaces average the errors of single views


class NoHeartError(InputError):
    """A scan in which no left ventricle was found."""


def find_wall(scan: Scan, progress: Progress = silent, dropped: Collection[int] = ()) -> FoundWall:
    """Outline the left wall in every short-axis slice of a scan, or raise `NoHeartError`.

    dropped: the indices of images that the user does not trust.
    """
    progress(_STAGE, 0.0)
    scan = at_acquired_resolution(scan, dropped)
    aligned = sorted(align_slices(scan, dropped=dropped), key=lambda one: one.number)
    slices = [slice_maps(scan, one) for one in aligned]
    traced: list[dict[int, Tracing]] = []
    done = 0
    for members in _stacks(slices):
        starts = search_stack([slices[member] for member in members]) or []
        few = len(members) < _MANY_SLICES
        jobs = [(member, start) for member, start in zip(members, starts, strict=False) if few or start.score]
        turns = 8 if few else 2

        def outline(job: tuple[int, Candidate], turns: int = turns) -> tuple[AlignedSlice, SliceMaps, Tracing]:
            on_heart = _aligned_on_heart(scan, aligned[job[0]], job[1], dropped)
            maps = slice_maps(scan, on_heart)
            return on_heart, maps, trace(maps, job[1], turns)

        traced.append(dict.fromkeys(members, Tracing(None, NOT_SEEN)))
        for first in range(0, len(jobs), 4):
            progress(_STAGE, 0.3 + 0.7 * (done + first) / len(slices))
            batch = jobs[first : first + 4]
            for (member, _), answer in zip(batch, thread_map(outline, batch), strict=True):
                aligned[member], slices[member], traced[-1][member] = answer
        done += len(members)

    best = max(traced, key=lambda stack: sum(one.certainty for one in stack.values() if one.outline))
    if not is_heart([(slices[member], one.outline) for member, one in best.items()]):
        raise NoHeartError(
            "No left ventricle was found in the scan. It must have short-axis slices of a heart, in which the wall "
            "forms a closed ring, and a gradient table that lists the directions in the images' order: the wall is "
            "known by its helix. If both are right, outline the wall yourself and give that as `anatomy=`."
        )
    rings = {member: (slices[member], one.outline) for member, one in best.items() if one.outline}
    for member, checked in zip(rings, checked_for_outflow(list(rings.values())), strict=True):
        best[member] = Tracing(checked, "" if checked else OUTFLOW)
    outlines = {member: one.outline for member, one in best.items() if one.outline}
    offsets = resting_offsets([aligned[member].shifts[aligned[member].used] for member in outlines])
    for member, offset in zip(outlines, offsets, strict=True):
        outlines[member], slices[member] = outlines[member].moved(offset), slices[member].moved(offset)
    tracings = [best.get(member, Tracing(None, NOT_PARALLEL)) for member in range(len(slices))]
    left_out = {
        number: one.reason for maps, one in zip(slices, tracings, strict=True) if one.reason for number in maps.numbers
    }
    return FoundWall(tuple(outlines.values()), left_out, tuple(slices))


def _stacks(slices: Sequence[SliceMaps]) -> list[list[int]]:
    """Group the indices of slices that are nearly parallel."""
    stacks: list[list[int]] = []
    least = np.cos(np.radians(CONSTANTS.max_tilt))
    for index, maps in enumerate(slices):
        own = next((stack for stack in stacks if abs(slices[stack[0]].axes[2] @ maps.axes[2]) > least), None)
        if own is None:
            stacks.append([index])
        else:
            own.append(index)
    return stacks


def _aligned_on_heart(scan: Scan, aligned: AlignedSlice, heart: Candidate, dropped: Collection[int]) -> AlignedSlice:
    """Align a slice's images again on the pixels around the heart."""
    distances = np.linalg.norm(scan.images[aligned.images[0]].positions() - heart.centre, axis=-1)
    return align_slice(scan, aligned.images, distances < CONSTANTS.focus_radii * heart.radius, dropped)


def is_heart(stack: Sequence[tuple[SliceMaps, Outline | None]]) -> bool:
    """Judge parallel slices with their outlines: one ring must be clearly a wall, and the rings must not be rare."""
    found = [(maps, outline) for maps, outline in stack if outline]
    if not any(
        outline.position_sd < CONSTANTS.heart_outline_sd * outline.radius
        or helix_correlation(maps, outline) > CONSTANTS.heart_helix
        for maps, outline in found
    ):
        return False
    first = found[0][1]
    length = np.ptp([outline.centre @ first.normal for _, outline in found])
    return len(found) >= CONSTANTS.heart_share * len(stack) or (len(found) > 4 and length > first.radius)


def helix_correlation(maps: SliceMaps, outline: Outline) -> float:
    """Measure from 0 to 1 how well the tensors in a traced ring follow a helix, however the gradient table is read.

    A helix gives the tensor a part (depth - ½)(A cos θ + B sin θ) at the angle θ around the ring, which changes sign at
    mid-wall. With the right table, that part is the shear between the circumferential and the longitudinal direction,
    so the shear's correlation with depth measures it. A wrong table changes the tensors A and B, but not that part's
    share of the Frobenius norm, which is the weaker measure. Returns the larger of the two.
    """
    depths = np.linspace(0.15, 0.85, 8)[:, None]
    across = outline.epicardium - outline.endocardium
    indices = maps.indices(outline.endocardium + depths[..., None] * across).reshape(2, -1)
    signal, *components = (ndimage.map_coordinates(one, indices, order=1) for one in maps.maps[1:])
    tensors = np.transpose(components / (signal + 0.1 * signal.mean() + 1e-20)) * ANISOTROPY_NORMS
    around = across @ maps.axes[:2].T / np.linalg.norm(across, axis=1, keepdims=True)
    patterns = ((depths[..., None] - 0.5) * around).reshape(-1, 2)
    share = np.linalg.norm(np.linalg.qr(patterns)[0].T @ tensors) / (np.linalg.norm(tensors) + 1e-12)
    x, y = np.tile(around, (len(depths), 1)).T
    shear, offsets = x * tensors[:, 4] - y * tensors[:, 3], np.repeat(depths - 0.5, len(around))
    return float(max(share, abs(shear @ offsets) / (np.linalg.norm(shear) * np.linalg.norm(offsets) + 1e-12)))
