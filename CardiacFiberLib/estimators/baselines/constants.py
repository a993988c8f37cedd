"""The assumptions and thresholds of the `voxelwise` and `clti` methods. All are round values, set by judgement."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VoxelTensors:
    """How each voxel's tensor is fitted and weighted."""

    nominal_md: float = 1.4  # 10⁻³ mm²/s, usual in vivo; it stands in for the MD of a scan with one b-value
    eigenvalue_range: tuple[float, float] = (0.1, 4.0)  # times the typical MD; clipped so that logarithms exist
    purity_power: int = 4  # a voxel's weight is its share of wall to this power, which halves it at 84 % wall
    variance_floor: float = 0.5  # times the median variance; it is added so that no lucky voxel dominates
    least_voxels: int = 10  # a scan with fewer is refused
    least_right_voxels: int = 100  # a right wall with fewer gets the rule
    depth_stretch: float = 1.5  # how much more a step across the wall counts than one along it, in `voxelwise`


@dataclass(frozen=True)
class Bandwidths:
    """The kernel widths of `clti`, each in depth, around and along the wall, in those coordinates' units."""

    # Cross-validation chooses among smallest · ratio^k for k < count, which spans a voxel to half the wall.
    smallest: tuple[float, float, float] = (0.04, 0.006, 0.008)
    ratios: tuple[float, float, float] = (1.5, 1.6, 1.6)
    counts: tuple[int, int, int] = (7, 10, 10)
    start: tuple[int, int, int] = (3, 5, 5)  # the k at which the search begins
    pilot: tuple[float, float, float] = (0.12, 0.05, 0.05)  # of the first fit, which only finds outliers
    folds: int = 5
    sectors: int = 18  # around a slice, each of which is held out whole
    slope_ridge: float = 0.01  # in depth; samples that spread less than this give hardly any slope


VOXELS = VoxelTensors()
BANDWIDTHS = Bandwidths()
