"""The thresholds that decide how a field is transferred to a mesh. They are set by judgement, for the reasons given.

Lengths are shares of the wall's radius (`wall_radius`, about 35 mm in humans), so that they suit any species.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overlap:
    """When a mesh counts as the measured wall in its own place, and how far the wall's fibers reach."""

    surface_gap: float = 0.03  # how far two surfaces may part and still match; about 1 mm, a label image's voxel
    endocardium_share: float = 0.7  # how much of that surface must match
    epicardium_share: float = 0.55  # likewise; the right ventricle covers about a third of it
    whole_wall: float = 0.6  # the share of the wall that the mesh must cover, unless it is a part of the wall
    least_cover: float = 0.01  # the share that such a part, as a wedge, must cover
    part_inside: float = 0.85  # the share of such a part that must lie in the wall
    same_frame: float = 0.3  # the cover from which a mesh of another shape is taken to be in the patient's frame
    region_inside: float = 0.25  # a tagged region is wall if this share of it lies in the wall,
    region_fills: float = 0.2  # or if it fills this share of the wall
    reach: float = 0.05  # how far outside a wall its fibers still hold; about 2 mm, a simulator's usual element
    reach_past_ends: float = 0.01  # the same past the base, where the mesh has fibers of its own, as in the atria


@dataclass(frozen=True)
class Shapes:
    """How two walls of different pose or shape are compared."""

    # The Procrustes distance below which a wall is a moved copy. Meshing one wall twice leaves about a third of it.
    same_shape: float = 0.03
    clearly_better: float = 0.5  # a turn or a mirror image must leave at most this share of the alternatives' distance
    other_turn: float = 0.15  # the share of a full turn from which another turn counts as such an alternative
    same_axis_degrees: float = 25.0  # two long axes closer than this are taken to be in one patient's frame
    # The factor by which cavity volume over wall volume must differ to show another cardiac phase. An ejection
    # fraction of 23 % gives 1.3, and so does an endocardium drawn 1.3 mm apart in a normal diastole.
    other_phase: float = 1.3
    # The factor within which two walls' volumes must agree to be one heart, whose muscle keeps its volume. It leaves
    # room for segmentations of two phases, and for the estimated levels of a ring.
    same_heart: float = 1.5


OVERLAP = Overlap()
SHAPES = Shapes()
