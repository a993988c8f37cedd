"""The thresholds by which the tissues of a segmentation are recognised.

All were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts. Unless a
unit is given, each is a share from 0 to 1. A voxel's "enclosure" is the share of the lines through it that meet the
wall on both sides: 1 in a closed cavity, and about 0.3 in the middle of a thin ring.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class RoleThresholds:
    """Which label is which tissue."""

    voxels_across: int = 56  # the labels are coarsened to this many voxels; a wall is then still about three thick
    most_labels: int = 32  # among more labels, the user chooses the wall
    rival_score: float = 0.8  # of the best label's score as a wall; if a second one scores more, the user chooses
    closed_ring_score: float = 0.1  # what each pixel of a closed ring adds to the score, in enclosed pixels
    surroundings: float = 0.9  # wall sizes around the wall in which other tissues are sought
    blood_share: float = 0.25  # of the cavity, which a label of blood fills
    blood_contact: float = 0.6  # of a label's surface; one that touches blood over more, as a muscle does, joins it
    scar_reach: float = 1.15  # wall thicknesses from the cavity, within which a scar lies
    scar_contact: float = 0.08  # of a scar's surface, which touches the wall
    least_size: float = 0.02  # of the wall's volume; a smaller label is no part of the right ventricle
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


@dataclass(frozen=True)
class SplitThresholds:
    """What is cut from the left wall if it is in one piece with other walls. Pairs are for (a volume, a slice)."""

    largest_piece: float = 0.6  # of the wall, which must hang together
    least_attached: float = 0.01  # of the wall; less than this is not cut off
    roundness: float = 1.25  # mean radii; a ring with one cavity that reaches no further is left alone
    evenness: float = 3.0  # so is a wall within this many times its median distance from the blood; 2 if it is even
    cavity_enclosure: float = 0.4  # the left cavity is sought where the enclosure is higher
    pocket_enclosure: float = 0.75  # a space above this enclosure joins the cavity if half of it lies in that
    thick_wall: float = 0.6  # of the left wall's thickness; rays from the cavity pass through thinner walls
    slit: float = 0.03  # of the cavity's volume; smaller holes in the ventricle are filled
    ball: tuple[float, float] = (0.5, 0.7)  # the radius of the ball that is rolled through it, in the largest that fits
    overhang: tuple[float, float] = (0.6, 0.42)  # ball radii beyond its reach at which tissue may be another wall
    open_path: float = 1.5  # coarse voxels of open space between such tissue and the cavity, which make it so
    far_off: float = 4.5  # as does lying this many times the wall's median distance from the cavity


@dataclass(frozen=True)
class StackThresholds:
    """When a label image counts as a stack of slices, and not as a volume."""

    step_in_pixels: float = 1.9  # slices lie at least this many pixels apart
    most_slices: int = 22  # and at most this many span the heart's width; more without gaps resolve it as a volume
    few_slices: int = 4  # up to this many planes are always slices
    ring_share: float = 0.5  # of more slices, this share must show a ring
    least_area: float = 0.01  # of the largest slice's area; a plane with less counts as empty


ROLES, SPLIT, STACK = RoleThresholds(), SplitThresholds(), StackThresholds()
