"""The priors and limits of placement. Lengths are mm of a human-sized heart, and scale with the heart.

The values were chosen by judgement and checked on the tuning patients, unless a comment says otherwise.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchConstants:
    """The coarse search for the scan's offset from the anatomy."""

    focus_mm: float = 8.0  # around the ventricle; what lies further out may be the chest wall, which stands still
    dark_blood_b: float = 250.0  # s/mm², from which flowing blood gives no signal
    reach_mm: float = 30.0  # another depth of breath moves the heart by up to about 20 mm
    offset_scale_mm: float = 5.0  # of the heavy-tailed prior on that offset
    slice_offset_sd_mm: float = 2.5  # between breath-holds
    contour_per_nat_mm: float = 6.0  # this length of perfectly matching contour adds 1 to the log-likelihood
    helix_per_nat_mm2: float = 4.0  # likewise, this area of wall with the typical helix
    chance_match: float = 0.2  # contour that matches worse than this counts against a position
    level_sd_mm: float = 4.0  # between a slice's level and the one that its edges resemble most
    steepest_breathing: float = 4.0  # mm through the slice for each mm within it


@dataclass(frozen=True)
class EdgeConstants:
    """Finding the wall's edges in the mean images, and fitting the slices' poses to them."""

    sector_mm: float = 9.0  # of wall in which brightness counts as flat on each side of an edge
    margin_mm: float = 5.0  # around the wall
    reach_mm: float = 6.0  # the furthest that an edge is sought from the anatomy's surface
    step_mm: float = 0.25
    typical_helix_degrees: float = 60.0  # at the endocardium, and its negative at the epicardium
    independent_area_mm2: float = 14.0  # texture is correlated over about two pixels
    outlier_share: float = 0.15  # of the edges belong to papillary muscle, fat or the right wall
    # SDs of the errors that edges share over the whole scan and within one slice, as a constant and as waves of one and
    # of two periods around the wall. The rows are the endocardium and the epicardium, in units of one edge's SD, and
    # the helix, as a share of the wall's thickness. They were measured on the tuning patients' exact anatomies.
    scan_errors: tuple[tuple[float, ...], ...] = ((1.5, 0.6, 0.5), (1.0, 0.4, 0.4), (0.06, 0.045, 0.03))
    slice_errors: tuple[tuple[float, ...], ...] = ((0.5, 0.4, 0.4), (0.4, 0.3, 0.3), (0.025, 0.025, 0.02))
    # The widest prior SDs, which the evidence may only narrow.
    scan_offset_sd_mm: float = 15.0
    slice_offset_sd_mm: float = 3.0
    turn_sd_degrees: float = 10.0
    scan_warp_sd_mm: float = 5.0  # of a wall that is evenly thicker or narrower
    warp_sd_mm: float = 2.0  # of each mode of one slice's warp
    passes: int = 3  # in which the edges are measured anew, at most
    steps: int = 14  # Newton steps in each pass
    settled_mm: float = 0.25  # a pass that moves the edges by less is the last
    match_mm: float = 2.0  # an edge this near to its place counts as matching
    least_warp_mm: float = 0.2  # a smaller deformation is not stored
    scepticism: float = 2.0  # unknowns' worth of evidence that an offset, a turn or a warp must overcome


@dataclass(frozen=True)
class ImageConstants:
    """Refining each image's pose against the signal model."""

    pixel_margin_mm: float = 2.8  # of pixels around the wall; 4 is no more accurate
    finest_voxel_mm: float = 3.3  # the signal model is smooth, and gains nothing from a volume's smaller voxels
    overdispersion: float = 3.0  # neighbouring pixels share the model's errors, so they know less than their number
    most_misfit: float = 1.8  # an image whose squared residuals are this many times the usual ones is corrupt
    gain_tolerance: float = 0.12  # a wall this much darker or brighter than usual is still sound
    least_scan_voxels: float = 30.0  # full of wall in all images together, or the scan misses the anatomy
    least_wall_voxels: float = 3.0  # an image with fewer, or with a smaller share of a full image's, misses the heart
    least_wall_share: float = 0.03
    base_level: float = 0.92  # an image this near to the base, with a gain under `empty_gain`, misses it too
    empty_gain: float = 0.25
    start_sd_mm: float = 0.7  # of the error that the slices' alignment leaves
    least_sd_mm: float = 0.05  # of the learnt motion in any direction
    stray_distance: float = 30.0  # squared Mahalanobis distance from the path of breathing that marks a gasp
    stray_sd_mm: float = 3.0  # more freedom for such an image
    regional_length_mm: float = 8.0  # SD of the kernel within which the helix is taken as alike
    regional_sd_degrees: float = 5.0  # of the helix about the wall's mean
    most_steps: int = 6
    converged_mm: float = 0.05  # RMS step across the wall; the helix turns by about 1° over it
    converged_degrees: float = 0.45  # RMS step in the mean helix profile, which trades off against the shifts


SEARCH, EDGES, IMAGES = SearchConstants(), EdgeConstants(), ImageConstants()
