"""The assumptions and thresholds that affect the results of the `voxelwise` and `clti` methods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VoxelTensors:
    """How each voxel's tensor is fitted and weighted.

    nominal_md: in 10⁻³ mm²/s, a usual value in vivo. It stands in for the trace of a scan with a single b-value.
    eigenvalue_range: in multiples of the typical MD. Eigenvalues are clipped to it, so that their logarithms exist.
    noise_quantile: the slice whose residuals give the noise. Motion adds to them, so a quiet slice shows it best.
    purity_power: a voxel's weight is its share of wall to this power, which halves it at 84 % wall.
    least_voxels, least_right_voxels: fewer in the whole scan are refused; fewer in the right wall leave it to the rule.
    """

    nominal_md: float = 1.4
    eigenvalue_range: tuple[float, float] = (0.1, 4.0)
    noise_quantile: float = 0.25
    purity_power: int = 4
    least_voxels: int = 10
    least_right_voxels: int = 100


@dataclass(frozen=True)
class Bandwidths:
    """The kernel widths of `clti`, each in depth, around and along the wall, in those coordinates' units.

    smallest, ratios, counts: the geometric series that cross-validation chooses from, which span a voxel to half the
        wall. start: the indices at which its search begins.
    pilot: the widths of the first fit, which only finds outliers; about a voxel in depth and two along the wall.
    """

    smallest: tuple[float, float, float] = (0.04, 0.006, 0.008)
    ratios: tuple[float, float, float] = (1.5, 1.6, 1.6)
    counts: tuple[int, int, int] = (7, 10, 10)
    start: tuple[int, int, int] = (3, 5, 5)
    pilot: tuple[float, float, float] = (0.12, 0.05, 0.05)


VOXELS = VoxelTensors()
BANDWIDTHS = Bandwidths()
