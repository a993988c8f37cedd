"""The thresholds that decide how a field reaches a mesh."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """Lengths are shares of the wall's radius (`wall_radius`, about 35 mm in man), so that they suit any species.

    surface_gap: how far two surfaces may part and still be the same. About 1 mm, a label image's voxel.
    reach: how far outside a wall its fibers still hold. About 2 mm, a simulator's usual element.
    endocardium_share, epicardium_share: how much of each surface must match for a mesh to be the wall in place.
        The right ventricle covers about a third of the epicardium.
    same_shape: the largest misfit, as a share of the points' spread, between a wall and a moved copy of it. Meshing
        one wall twice leaves about a third of this.
    clearly_better: a turn or a mirror image is accepted if it leaves at most this share of its rivals' misfit.
    same_axis_degrees: two long axes closer than this are taken to be in one patient's frame.
    other_phase: the factor by which cavity volume over wall volume must differ to show another cardiac phase. An
        ejection fraction of 23 % gives 1.3, and so does an endocardium drawn 1.3 mm apart in a normal diastole.
    same_heart: the factor within which two walls' volumes must agree to be one heart, whose muscle keeps its volume.
        It leaves room for segmentations of two phases, and for the estimated levels of a ring.
    """

    surface_gap: float = 0.03
    reach: float = 0.05
    endocardium_share: float = 0.7
    epicardium_share: float = 0.55
    same_shape: float = 0.03
    clearly_better: float = 0.5
    same_axis_degrees: float = 25.0
    other_phase: float = 1.3
    same_heart: float = 1.5


THRESHOLDS = Thresholds()
