"""Which label is which tissue, from the shapes alone, and whether the image's edge cuts the wall off.

The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
Unless a unit is given, each is a share from 0 to 1.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..errors import InputError, RepairableError
from ..meshes.grid import Grid, bounds, largest_part, unit, without_specks
from ..messages import Note
from .cavity import NO_CAVITY, enclosed, enclosure
from .label_image import LabelImage


@dataclass(frozen=True)
class RoleThresholds:
    """Which label is which tissue."""

    voxels_across: int = 56  # the labels are coarsened to this many voxels; a wall is then still about three thick
    max_labels: int = 32  # among more labels, the user chooses the wall
    rival_score: float = 0.8  # of the best label's score as a wall; if a second one scores more, the user chooses
    closed_ring_score: float = 0.1  # what each pixel of a closed ring adds to the score, in enclosed pixels
    surroundings: float = 0.9  # wall sizes around the wall in which other tissues are sought
    blood_share: float = 0.25  # of the cavity, which a label of blood fills
    blood_contact: float = 0.6  # of a label's surface; one that touches blood over more, as a muscle does, joins it
    scar_reach: float = 1.15  # wall thicknesses from the cavity, within which a scar lies
    scar_contact: float = 0.08  # of a scar's surface, which touches the wall
    min_size: float = 0.02  # of the wall's volume; a smaller label is no part of the right ventricle
    right_contact: float = 0.02  # of the wall's surface, which a part of the right ventricle touches
    right_exposure: float = 0.25  # of the right wall's surface, which faces the background
    right_cavity: float = 0.15  # of the right wall's volume, which the space that it closes off exceeds
    open_enclosure: float = 0.3  # a space is open below this enclosure
    closed_enclosure: float = 0.6  # and closed above this one
    tag_inside: float = 0.6  # of a mesh's region, which must lie in a wall that was found by shape to belong to it
    tag_agreement: float = 0.8  # of that wall, which such regions must make up to replace it
    harmless_cut: float = 0.025  # of the wall's size, or about 2 mm in an adult, which the image's edge may cut off
    cut_reach: float = 0.1  # of the wall's size; a cut that is further from the left wall goes through something else
    end_cut_degrees: float = 30.0  # a cut that is this nearly square to the long axis is an end of the wall


ROLES = RoleThresholds()


@dataclass(frozen=True, eq=False)
class Regions:
    """Masks on one grid. `blood` is the left ventricle's. wall_codes: those of the `LabelImage` that make the wall."""

    grid: Grid
    wall: np.ndarray
    blood: np.ndarray | None = None
    right_cavity: np.ndarray | None = None
    right_wall: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    wall_codes: frozenset[int] = frozenset()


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
                text = f"Labels {', '.join(taken)} together were taken as the left wall. Each is measured as a region."
                notes.append(Note("labels_joined", text))
    others -= wall | blood
    others = {
        code
        for code in others
        if within[code] < 0.5 * sizes[code] and sizes[code] > ROLES.min_size * sizes[list(wall)].sum()
    }
    right_cavity, right = _right_ventricle(small, wall, right, others, touch, planar)
    masks = [image.mask(codes) if codes else None for codes in (blood, right_cavity, right)]
    return Regions(image.grid, image.mask(wall), masks[0], masks[1], masks[2], (*image.notes, *notes), frozenset(wall))


def _likeliest_wall(image: LabelImage, excluded: set[int], planar: bool) -> set[int]:
    """Return the codes of the segment that surrounds the largest space of one kind."""
    candidates = [set(segment.codes) for segment in image.segments if segment.codes]
    candidates = [codes for codes in candidates if not codes <= excluded] or candidates
    if len(candidates) > ROLES.max_labels:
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


def closes_cavity(wall: np.ndarray, other: np.ndarray, *, planar: bool = False) -> bool:
    """Tell whether a second mask closes off a space against a wall, as the right wall does against the septum."""
    alone = ndimage.binary_dilation(enclosure(wall, planar=planar) > ROLES.open_enclosure)
    gained = (enclosure(wall | other, planar=planar) > ROLES.closed_enclosure) & ~alone
    return bool(gained.sum() > ROLES.right_cavity * other.sum())


class Face(NamedTuple):
    """A side of a label image: its outward normal (3,), and a point (3,) on it, in RAS mm."""

    normal: np.ndarray
    point: np.ndarray


def cut_faces(regions: Regions, image: Grid, *, planar: bool) -> list[Face]:
    """Return the faces of the label `image` that cut into the wall.

    planar: the regions are a stack of slices across their last axis, whose first and last slices are no cuts.

    An image that was cropped tightly only touches the wall. There the square of the wall's cross-section grows at least
    linearly from zero with the distance from the face, so extrapolating it to zero bounds the depth of the cut.
    """
    box = bounds(regions.wall)
    wall, grid = regions.wall[box], regions.grid.cropped(box)
    dimensions = 2 if planar else 3
    size = float(np.max((grid.spacings * wall.shape)[:dimensions]))
    faces = []
    for axis, sign in product(range(dimensions), (-1, 1)):
        beyond = (np.array(wall.shape) - 1) / 2
        beyond[axis] = -1 if sign < 0 else wall.shape[axis]
        index = image.indices(grid.world(beyond)) + 0.5
        if np.all((index > 0) & (index < image.shape)):
            continue
        planes, spacing = np.moveaxis(wall, axis, 0)[::-sign], grid.spacings[axis]
        inward = min(max(round(0.06 * size / spacing), 2), len(planes) - 1)
        first, later = (float(_section(planes[k], planar)) ** 2 for k in (0, inward))
        depth = spacing * (inward * first / (later - first) - 1) if later > first else np.inf
        if depth > ROLES.harmless_cut * size:
            faces.append(Face(sign * unit(grid.affine[:3, axis]), grid.world(beyond)))
    return faces


def cut_message(face: Face) -> str:
    """Return the refusal of a wall that is cut off by this face."""
    axis = int(np.argmax(np.abs(face.normal)))
    side = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))[axis][int(face.normal[axis] > 0)]
    return (
        f"The edge of the label image cuts off the wall on its {side} side. "
        "Export the segmentation again with a box that holds the whole left ventricle."
    )


def _section(plane: np.ndarray, planar: bool) -> int:
    """Count the voxels of a plane through the wall that lie within the epicardium."""
    if not planar:
        return int(ndimage.binary_fill_holes(plane).sum())
    return int(np.sum(np.logical_or.accumulate(plane) & np.logical_or.accumulate(plane[::-1])[::-1]))
