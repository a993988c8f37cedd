"""The default estimator's priors, and the calibration of its cones. Lengths are mm of a human-sized heart."""

from dataclasses import dataclass

ELONGATION = 2.5
"""Fibers stay alike this many times further along the ventricle than around it. Chosen on the dog and the rabbit."""


@dataclass(frozen=True)
class PatchConstants:
    """The corners' smoothness prior: two Matérn fields, along the ventricle only and over the wall."""

    level: int = 9  # at which the signal model is fitted: patches about 2 cm wide, as the default Π gives
    local_degrees: int = 3  # of each angle's Legendre profile vary between corners; voxels do not show more
    lengths_mm: tuple[float, float] = (50.0, 22.0)
    # What the strengths fall back on where the scan says little, as along the ventricle with one slice: SDs in degrees
    # by angle and degree, after a measured dog and rabbit; each field's share of that variance; and how many
    # observations that guess is worth.
    typical_sd_degrees: tuple[tuple[float, ...], ...] = ((7, 5, 3, 2, 1, 0.5), (5, 3, 2, 1, 0.5, 0.3))
    typical_shares: tuple[float, float] = (1, 0.6)
    typical_worth: tuple[float, float] = (2, 0.5)
    correlated_cells: float = 40.0  # share the roughness that the patches leave; about one patch. Chosen on the dog


@dataclass(frozen=True)
class CorrectionConstants:
    """The Gaussian-process regression of the residual tensor. Chosen on the dog, the rabbit and the tuning patients."""

    degrees: int = 5  # of each component's Legendre profile in depth
    length_mm: float = 10.0  # of the Matérn kernel; choosing it by cross-validation was no more accurate
    # On the prior variance that the evidence finds. That is too small, since the patches have taken the broad part.
    variance_factor: float = 4.0
    most_amplitude_sd: float = 0.3  # of the log of the signal
    most_tensor_sd: float = 0.6  # as a share of the wall's anisotropy


@dataclass(frozen=True)
class RightWallConstants:
    """The right wall's prior, which is the rule. The spreads are those of the measured dog about it."""

    helix_degrees: float = 60.0  # of the rule at the endocardium, and its negative at the epicardium
    coefficient_sd_degrees: float = 20.0  # of each Legendre coefficient of the wall's mean profile
    angle_sd_degrees: tuple[float, float] = (28.0, 12.0)  # of the helix and the transverse angle at one place
    unresolved_sd_degrees: tuple[float, float] = (10.0, 3.0)  # of the same, since a voxel holds the whole thin wall
    junction_mm: float = 3.5  # over which the fibers turn from one wall's to the other's; by judgement
    least_voxels: float = 20.0  # full of wall, over all images; fewer cannot give a brightness, and the rule is used


@dataclass(frozen=True)
class DetailConstants:
    """The regression of a dense volume's voxel tensors on the mesh. Chosen by judgement."""

    smoothings: tuple[float, ...] = (0.003, 0.03, 0.3, 3.0, 30.0)  # weights of an edge's difference, in typical voxels
    held_out: float = 0.2  # the share of the voxels on which the smoothing is chosen
    voxel_size: float = 0.55  # of the nodes' spacing; smaller voxels are averaged first
    least_depth: float = 0.3  # pixels by which a voxel's centre must lie within the wall
    least_shift: float = 0.2  # pixels; an image that moved less is not resampled
    least_voxels: int = 2000


@dataclass(frozen=True)
class ConeConstants:
    """Chosen so that cones hold about 93 % of the wall on the phantoms, the dog, the rabbit and the tuning patients."""

    unresolved_factor: float = 0.7  # on the variance of the fibers within a voxel
    surface_sd_mm: float = 0.12  # of the depth at the wall's surfaces
    drift_between_slices: float = 0.09  # mm by which interpolated surfaces are off, for each mm from a drawn slice
    placement_error: float = 0.65  # the share of the slices' posterior SD that their errors reach
    warp_error: float = 0.1  # the share of a deformation that is wrong
    outline_error: float = 0.6  # the share of an outline's doubt that both surfaces have in common
    pole_sd_mm: float = 0.3  # between the pole of the wall's frame and the fibers' own
    frame_sd_degrees: float = 0.9  # of the wall's frame, and of detail that the evidence does not show
    frame_sd_per_slice_step: float = 0.05  # degrees for each mm between the slices that the anatomy was drawn on
    # For each source of error, its Matérn length along the wall in mm, and through it as a share of the depth.
    correlation_lengths: tuple[tuple[str, float, float], ...] = (
        ("posterior", 18.0, 0.4),
        ("anatomy", 30.0, 1.0),
        ("unresolved", 4.0, 0.2),
    )


PATCHES, CORRECTION, RIGHT, CONES = PatchConstants(), CorrectionConstants(), RightWallConstants(), ConeConstants()
DETAIL = DetailConstants()
