"""What is assumed about a ventricle's shape where the anatomy does not show it, and the settings of its mesh.

Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult and scale with the heart. Values
for which no measurement is named were chosen by judgement.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Roughness:
    """A Gaussian process along the long axis: a parabola, plus a Matérn 3/2 process, plus independent noise.

    slope_sd: per unit of height. bend_sd: of the second derivative, per voxel.
    sd, length: the Matérn process's size and correlation length, in voxels. noise_sd: in voxels.
    """

    slope_sd: float
    bend_sd: float
    sd: float
    length: float
    noise_sd: float


@dataclass(frozen=True)
class SlicePriors:
    """How a wall that was drawn on slices is completed.

    size, outline: how a surface's mean radius, and its departures from a circle, change between slices. They are round
        values: on the tuning patients, twice the outline's length or either noise changed the error by 0.1° or less.
    centre: how far the epicardium's centre strays from a straight line that is square to the slices. Short-axis slices
        are planned to within about 10°.
    shift_sds: the sizes of breath-hold shifts between slices that are weighed against each other.
    usual_thickness: of a slice whose thickness is not known; 8 mm is usual in cardiac MRI.
    longest_cap: the longest apex that is added to slices that end short of it: about two slices.
    narrowest_cavity: the radius that is left of a cavity that has closed, so that the mesh can still resolve it.
    """

    size: Roughness = Roughness(slope_sd=0.1, bend_sd=0.004, sd=1.5, length=25.0, noise_sd=0.1)
    outline: Roughness = Roughness(slope_sd=0.05, bend_sd=0.0, sd=2.0, length=15.0, noise_sd=0.3)
    centre: Roughness = Roughness(slope_sd=0.12, bend_sd=0.003, sd=0.5, length=25.0, noise_sd=0.0)
    shift_sds: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0, 4.0)
    usual_thickness: float = 8.0
    longest_cap: float = 16.0
    narrowest_cavity: float = 1.6


@dataclass(frozen=True)
class ProfilePriors:
    """A usual left ventricle, as a truncated spheroid. Levels run from 0 at the apex to 1 at the base.

    widest_level, length, length_sd: where it is widest, and its length in its largest outer radius, with the SD of
        that length's logarithm. An adult's is about 90 mm long and 66 mm wide.
    radius_sd: the relative error of a slice's outer radius from this shape.
    middle_level, middle_sd: where the middle of a set of slices lies. Protocols centre them on the mid ventricle.
    named_sd: the level of a slice that is called apical, mid or basal, about the middle of that third.
    right_start, right_sd: the right cavity's width grows evenly from this level to the base, with this error in outer
        radii of the left ventricle. The error is large since the cavity may collapse in systole.
    apical_cap: the share of the length that lies below the cavity's tip.
    """

    widest_level: float = 0.85
    length: float = 2.7
    length_sd: float = 0.15
    radius_sd: float = 0.04
    middle_level: float = 0.56
    middle_sd: float = 0.1
    named_sd: float = 0.1
    right_start: float = 0.1
    right_sd: float = 0.25
    apical_cap: float = 0.06


@dataclass(frozen=True)
class MeshSettings:
    """The mesh's size, and the smoothing of its frame.

    usual_nodes: for each wall that is meshed. A third fewer cost 0.2° on the paper's perturbed phantom, whose
        helix turns fastest. The time of most later steps grows with this number.
    ring_stretch, cells_along: a ring that was drawn on slices has no detail along its axis, so its cells are up to this
        much longer that way, as long as this many fit along it. This saves 40 % of the nodes, and changed five tuning
        scans' errors by less than 0.1°. Stretching the cells of a single slice cost 0.5°, and so did, in a thin wall,
        halving the nodes in all directions.
    cells_across, largest_cell: a small wall, such as a ring, gets fewer nodes: no more than put this many cells across
        it, provided that the cells stay under `largest_cell` voxels.
    max_nodes: the limit, which keeps a fit within a laptop's memory.
    frame_blur, slice_frame_blur: voxels over which the outward direction is averaged, for an anatomy that resolves the
        wall and for one drawn on slices. More blur helps where surfaces are uncertain, but bends a true apex.
    """

    usual_nodes: int = 30_000
    ring_stretch: float = 1.8
    cells_along: float = 8.0
    cells_across: float = 4.0
    largest_cell: float = 2.6
    max_nodes: int = 1_500_000
    frame_blur: float = 2.2
    slice_frame_blur: float = 4.0


@dataclass(frozen=True)
class LandmarkThresholds:
    """How landmarks are found, and how far a user's may be off. All by judgement. Radii are the wall's outer one."""

    tip_share: float = 0.03  # the apex is the mean of the wall within about this share of its farthest distance
    short_ring: float = 30.0  # voxels; a shorter ring's axis is square to its ends
    insertion_band: float = 0.2  # the insertion is sought within this share of the length from the middle
    largest_tilt: float = 45.0  # degrees between the user's axis and the wall's own
    usual_tilt: float = 10.0  # degrees, likewise; an axis that is tilted more is questioned
    outside_cavity: float = (
        0.25  # so is one that has this much more of its length outside the cavity than the wall's own
    )
    largest_miss: float = 0.7  # radii between the user's axis and the wall's middle
    farthest_end: float = 5.0  # radii between that middle and the user's base or apex
    insertion_bounds: tuple[float, ...] = (0.25, 3.0, 4.0)  # radii: least and most from the axis, and most along it
    past_ring: float = 0.05  # an axis gives a ring's levels if this share of it lies below the ring
    least_length: float = 1.5  # and if it is this many radii long


LANDMARKS = LandmarkThresholds()
SLICES = SlicePriors()
PROFILE = ProfilePriors()
MESH = MeshSettings()
