"""Everything that a user can set for a fit."""

from dataclasses import dataclass
from pathlib import Path

Point = tuple[float, float, float]

METHODS = ("mlfe", "published", "clti", "voxelwise", "rule")


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Each field is the command line's option of the same name. Points are RAS mm, angles degrees."""

    # The scan
    slice_thickness: float | None = None
    group: int | None = None  # which of the groups that `inspect` lists, from 1
    images: Path | None = None  # an edited images.csv that keeps or drops images
    gradients: str | None = None  # another reading of the gradient table, such as "-x,y,z" or "scanner:x,y,z"
    accept_mirrored_helix: bool = False

    # The anatomy
    myocardium: str | None = None  # labels such as "2,3,4", or a segment's name
    right_wall: str | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None  # where a ring's ends lie, from 0 at the apex to 1 at the base
    mesh_size: float | None = None  # mm
    # The same three landmarks in the scan, to bring in an anatomy from an unrelated frame
    scan_base: Point | None = None
    scan_apex: Point | None = None
    scan_rv_insertion: Point | None = None
    phase: str | None = None  # the cardiac phase that was measured, in the user's words

    # The method
    method: str = "mlfe"
    atlas: Path | None = None
    phi_max: float = 20.0
    patches: int = 9
    fixed_patches: tuple[int, int] | None = None  # (k_h, k_t)
    threshold: float | None = None  # the published estimator's Hessian eigenvalue threshold
    endo_angle: float = 60.0  # the rule's helix angles
    epi_angle: float = -60.0
    check_slices: bool = False  # leave each slice out in turn
