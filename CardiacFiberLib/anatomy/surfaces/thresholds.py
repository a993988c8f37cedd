"""The thresholds by which a drawn wall is cleaned, closed and ended.

All were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts. Lengths are
in the voxels of `WallSurfaces`, which are about 1 mm in an adult and scale with the heart. Other numbers without a unit
are shares from 0 to 1.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class CavityThresholds:
    """What belongs to the cavity and what to the wall."""

    least_enclosure: float = 0.2  # of the lines through a voxel of the cavity, which meet the wall on both sides
    least_volume: float = 0.004  # of the wall's volume; a smaller cavity is none
    solid_ball: float = 0.95  # of the largest ball in wall and cavity; if one as large fits in the wall, it is solid
    second_cavity: float = 0.1  # of the wall's volume; a wall that encloses more beside its cavity is refused
    plug_radii: tuple[float, ...] = (1.5, 2.5, 4.0, 6.0, 9.0)  # of the balls that are tried in turn to stop holes
    deepest_hole: int = 12  # voxels; about the thickness of a thick wall
    papillary_radius: float = 10.0  # of a ball in the wall, which does not reach into a papillary muscle
    papillary_height: float = 6.0  # by which such a muscle stands out, and no trabecula does
    thinnest_wall: float = 1.2  # a wall is never made thinner, which also closes its holes


@dataclass(frozen=True)
class SliceThresholds:
    """How slices are read."""

    closed_ring: float = 0.75  # of its convex hull, which a wall and its cavity fill; one that fills less is a C
    least_piece: float = 0.15  # of a C's largest piece; smaller pieces are islands
    least_arc: float = 0.35  # of the circle, which a C must span
    full_arc: float = 0.9  # of the circle; a longer C counts as a ring
    least_overlap: float = 0.3  # of a slice's area, which must lie over the widest slice
    basal_scrap: float = 0.8  # of the widest radius; smaller basal slices without a cavity are left out
    cine_slices: int = 6  # this many slices with a label of blood may cover the ventricle, as a cine stack does
    cine_step: float = 1.7  # usual slice thicknesses, which the step of such a stack stays under
    thickest: float = 1.25  # usual slice thicknesses, which a slice of unknown thickness has at most


@dataclass(frozen=True)
class EndThresholds:
    """Which end is the base, and how the wall ends."""

    clear_taper: float = 0.8  # a ratio of the ends' radii below which the wider end is surely the base
    pose_odds: float = 5.0  # the log odds that the base lies in the usual direction, for an axis that points there
    sure_odds: float = 3.0  # the log odds above which the base counts as known, if the shape agrees
    apical_radius: float = 0.75  # of the widest radius; from a narrower end, the apex's height is extrapolated
    apical_hole: float = 0.04  # of the length; an opening this near the apex is a hole, and makes no ring
    ring_opening: float = 0.012  # of the rays from the cavity, which leave a ring through its narrower end
    cine_cap: float = 6.0  # voxels by which a cine stack may end further from the apex than the longest cap
    cap_thickness: float = 0.6  # of the first slice's wall, which an added cap has at least
    thinnest_cap: float = 3.0  # voxels, likewise
    flat_relief: float = 1.2  # drawn voxels; a base that keeps this near a plane was cut flat
    flat_share: float = 0.85  # of its circumference, which must keep so near
    deepest_notch: float = 2.5  # drawn voxels; a flat base has no deeper notch
    basal_radius: float = 0.93  # a ring reaches the base if it has this share of its last radius a quarter below it
    least_length: float = 1.7  # and ends this many outer radii above the apex
    highest_start: float = 0.3  # and starts below this level


CAVITY, SECTION, ENDS = CavityThresholds(), SliceThresholds(), EndThresholds()
