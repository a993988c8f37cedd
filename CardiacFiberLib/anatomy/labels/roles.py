"""Which label is which tissue, from the shapes alone."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...errors import InputError, RepairableError
from ...meshes.grid import Grid, largest_part, without_specks
from ...messages import Note
from ..surfaces.enclosure import NO_CAVITY, closes_cavity, enclosed, enclosure
from .label_image import LabelImage
from .thresholds import ROLES


@dataclass(frozen=True, eq=False)
class Regions:
    """Masks on one grid. `blood` is the left ventricle's."""

    grid: Grid
    wall: np.ndarray
    blood: np.ndarray | None = None
    right_cavity: np.ndarray | None = None
    right_wall: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def find_regions(image: LabelImage, myocardium: str | None, right_wall: str | None, *, planar: bool) -> Regions:
    """Identify the tissues of a segmentation, following the user's choices if there are any.

    planar: the image is a stack of short-axis slices across its last axis.
    """
    right = set() if right_wall is None else set(image.choose(right_wall, "right wall"))
    wall = _likeliest_wall(image, right, planar) if myocardium is None else set(image.choose(myocardium, "myocardium"))
    if wall <= right:
        right = set()  # one label for both ventricles, which their shape tells apart later
    right -= wall
    box = _surroundings(image, wall)
    image = image.within((*box[:2], slice(0, None)) if planar else box)
    small = image.coarse(ROLES.voxels_across)
    wall -= _painted_over(small, wall, planar)
    inside = enclosed(small.mask(wall), planar=planar)
    if not inside.any():
        raise InputError(f"{NO_CAVITY} The segmentation has {image.listing()}.")
    sizes = np.bincount(small.codes.ravel(), minlength=256)
    within = np.bincount(small.codes[inside], minlength=256)
    touch = _contacts(small.codes, planar)
    others = {int(code) for code in np.flatnonzero(sizes)} - wall - right - {0}
    blood = {code for code in others if within[code] > ROLES.blood_share * inside.sum()}
    blood |= {
        code for code in others if blood and touch[code, list(blood)].sum() > ROLES.blood_contact * touch[code].sum()
    }
    notes = []
    if myocardium is None:
        wall |= _parts_of_wall(small, wall, others - blood, small.mask(blood) if blood else inside, touch)
        if len(image.segments) > 1:
            taken = [str(segment.number) for segment in image.segments if segment.codes and segment.codes <= wall]
            if len(taken) > 1:
                notes.append(Note("labels_joined", f"Labels {', '.join(taken)} together were taken as the left wall."))
    others -= wall | blood
    others = {
        code
        for code in others
        if within[code] < 0.5 * sizes[code] and sizes[code] > ROLES.least_size * sizes[list(wall)].sum()
    }
    right_cavity, right = _right_ventricle(small, wall, right, others, touch, planar)
    masks = [image.mask(codes) if codes else None for codes in (blood, right_cavity, right)]
    return Regions(image.grid, image.mask(wall), masks[0], masks[1], masks[2], notes=(*image.notes, *notes))


def _likeliest_wall(image: LabelImage, excluded: set[int], planar: bool) -> set[int]:
    """Return the codes of the segment that surrounds the largest space of one kind."""
    candidates = [set(segment.codes) for segment in image.segments if segment.codes]
    candidates = [codes for codes in candidates if not codes <= excluded] or candidates
    if len(candidates) > ROLES.most_labels:
        raise InputError(
            f"The segmentation has {len(candidates)} labels, too many to find the left wall among. "
            "Choose it as the myocardium."
        )
    if len(candidates) == 1:
        return candidates[0]
    small = image.coarse(ROLES.voxels_across)
    scores = []
    for codes in candidates:
        mask = small.mask(codes - _painted_over(small, codes, planar))
        share = enclosure(mask, planar=planar)
        # The enclosed volume of each label. A wall encloses much of one, and little of any other.
        kinds = np.bincount(small.codes[share > 0], share[share > 0] ** 3, minlength=1)
        score = kinds.max() ** 3 / max(kinds.sum(), 1e-9) ** 2
        if planar:
            # A closed ring counts even if systole leaves it a smaller cavity than the right ventricle's crescent spans.
            score += ROLES.closed_ring_score * np.count_nonzero(mask[:, :, share.max(axis=(0, 1)) == 1])
        scores.append(score)
    first, second = np.argsort(scores)[:-3:-1]
    if scores[second] > ROLES.rival_score * scores[first] > 0 and not candidates[first] & candidates[second]:
        rivals = [s for s in image.segments if set(s.codes) in (candidates[first], candidates[second])]
        raise RepairableError(
            f"Both {rivals[0]} and {rivals[1]} look like a ventricle's wall. Choose one as the myocardium.",
            [(f"Use {rival}", {"myocardium": rival.name or str(rival.number)}) for rival in rivals],
        )
    return candidates[first]


def _painted_over(image: LabelImage, wall: set[int], planar: bool) -> set[int]:
    """Return the blood's codes, if a segment is solid up to the epicardium and another marks the blood in it."""
    for segment in image.segments:
        shared = wall & segment.codes
        if shared and shared != wall:
            covered = image.mask(shared)
            inside = enclosed(image.mask(wall - shared), planar=planar)
            if np.sum(covered & inside) > 0.5 * max(inside.sum(), 0.5 * covered.sum()):
                return shared
    return set()


def _surroundings(image: LabelImage, wall: set[int]) -> tuple[slice, ...]:
    """Return the box around the wall, without far islands, with room for a right ventricle."""
    mask = image.mask(wall)
    ends = []
    for across in ((1, 2), (0, 2), (0, 1)):
        share = np.cumsum(mask.sum(axis=across))
        ends.append(np.searchsorted(share, np.array([0.03, 0.97]) * share[-1]))
    low, high = np.transpose(ends)
    margin = np.ceil(ROLES.surroundings * np.max((high - low + 1) * image.grid.spacings) / image.grid.spacings).astype(
        int
    )
    return tuple(slice(max(a, 0), b + 1) for a, b in zip(low - margin, high + margin, strict=True))


def _contacts(codes: np.ndarray, planar: bool) -> np.ndarray:
    """Count the voxel faces between each two different codes. Returns (256, 256)."""
    counts = np.zeros(256 * 256)
    for axis in range(2 if planar else 3):
        along = np.moveaxis(np.pad(codes, 1), axis, 0).astype(np.int32)
        counts += np.bincount((along[1:] * 256 + along[:-1]).ravel(), minlength=256 * 256)
    table = counts.reshape(256, 256)
    return (table + table.T) * (1 - np.eye(256))


def _parts_of_wall(
    image: LabelImage, wall: set[int], others: set[int], cavity: np.ndarray, touch: np.ndarray
) -> set[int]:
    """Return the labels that lie in the wall's own layer around the cavity, as a scar does."""
    if not others:
        return set()
    away = ndimage.distance_transform_edt(~largest_part(cavity), sampling=image.grid.spacings)
    reach = ROLES.scar_reach * np.quantile(away[without_specks(image.mask(wall))], 0.98)
    layer = {code for code in others if np.quantile(away[without_specks(image.codes == code)], 0.9) <= reach}
    found: set[int] = set()
    while joined := {
        code for code in layer - found if touch[code, list(wall | found)].sum() > ROLES.scar_contact * touch[code].sum()
    }:
        found |= joined
    return found


def _right_ventricle(
    image: LabelImage, wall: set[int], right: set[int], others: set[int], touch: np.ndarray, planar: bool
) -> tuple[set[int], set[int]]:
    """Return the codes of the right cavity and of the right wall, among those outside the left wall."""
    contact = touch[:, list(wall)].sum(axis=1)
    beside = sorted(
        (code for code in others if contact[code] > ROLES.right_contact * contact.sum()),
        key=lambda code: -contact[code],
    )
    for code in [] if right else beside[:3]:
        exposed = touch[code, 0] > ROLES.right_exposure * touch[code].sum()
        if exposed and closes_cavity(image.mask(wall), image.codes == code, planar=planar):
            right = {code}
            break
    return set([code for code in beside if code not in right][:1]), right
