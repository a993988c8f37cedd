"""The default estimator's priors, and the calibration of its cones. Lengths are mm of a human-sized heart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PatchConstants:
    """The corners' smoothness prior: two Matérn fields, along the ventricle only and over the wall."""

    level: int = 9  # at which the signal model is fitted: patches about 2 cm wide, as the default Π gives
    local_degrees: int = 3  # of each angle's Legendre profile vary between corners; voxels do not show more
    lengths_mm: tuple[float, float] = (
        22.0,
        55.0,
    )  # around the ventricle and along it; chosen on the dog and the rabbit
    # What the strengths fall back on where the scan says little, as along the ventricle with one slice: SDs in degrees
    # by angle and degree, after a measured dog and rabbit; each field's share of that variance; and how many
    # observations that guess is worth.
    typical_sd_degrees: tuple[tuple[float, ...], ...] = ((7, 5, 3, 2, 1, 0.5), (5, 3, 2, 1, 0.5, 0.3))
    typical_shares: tuple[float, float] = (1, 0.6)
    typical_worth: tuple[float, float] = (2, 0.5)
    lesion_factor: float = 4.0  # on those SDs, for the change where the tissue has lost all its anisotropy


@dataclass(frozen=True)
class CorrectionConstants:
    """The Gaussian-process regression of the residual tensor. Chosen on the dog, the rabbit and the tuning patients."""

    degrees: int = 3  # of the diffusivities' Legendre profiles in depth
    # Of each Matérn field, around the ventricle and along it. The first are the patches' own.
    lengths_mm: tuple[tuple[float, float], ...] = ((22.0, 55.0), (6.0, 20.0))
    typical_shares: tuple[float, ...] = (0.5, 0.2)  # of the typical variance, for each of those
    typical_share: float = 0.1  # typical SD of a diffusivity over the anisotropy, and of the log of the signal
    typical_worth: float = 0.03  # how many observations that guess is worth
    pooled_worth: float = 3.0  # likewise, what a quantity's other degrees say of one degree's strength
    iterations: int = 10
    max_modes: int = 300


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
    """Fitted so that cones hold about 94 % of the wall on the phantoms, the dog, the rabbit and the tuning patients."""

    finer_share: float = 0.5  # of the finest field's variance, which lies below the voxels again
    registration_factor: float = 1.15  # on the slices' posterior SD
    surface_share: float = 0.16  # of a surface's error that moves the fibers; in the slices, the fit follows the rest
    drift: float = 0.045  # mm by which interpolated surfaces are off, for each mm from a drawn slice
    # For each source of error, its Matérn length along the wall in mm, and through it as a share of the depth.
    correlation_lengths: tuple[tuple[str, float, float], ...] = (
        ("posterior", 18.0, 0.4),
        ("anatomy", 30.0, 1.0),
        ("unresolved", 4.0, 0.2),
    )


PATCHES, CORRECTION, RIGHT, CONES = PatchConstants(), CorrectionConstants(), RightWallConstants(), ConeConstants()
DETAIL = DetailConstants()
