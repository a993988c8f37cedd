"""Everything that a user can set for a fit."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...estimators.table import ESTIMATORS
from ..setting_types import coerce_fields, option_name

Point = tuple[float, float, float]

METHODS = tuple(ESTIMATORS)
UNIT_NAMES = ("mm", "cm", "m", "um")
SEQUENCES = ("steam", "spin-echo")
SLICE_LEVELS = ("apical", "mid", "basal")
MAX_CASE_LENGTH = 200

SCAN_SETTINGS = ("slice_thickness", "group", "sequence", "phase")
"""The settings by which a scan is read."""
AFTER_MATCH = {"case", "method", "atlas", "check_slices"}.union(*(each.settings for each in ESTIMATORS.values()))
"""The settings that have no say until the scan is placed in the anatomy."""

_CHOICES = {
    "method": METHODS,
    "anatomy_unit": UNIT_NAMES,
    "anatomy_space": ("LPS", "RAS"),
    "sequence": SEQUENCES,
    "slice_levels": SLICE_LEVELS,
}

RANGES = {
    "slice_thickness": (0.01, 50, " mm"),
    "group": (0, 100_000, ""),
    "frame": (0, 100_000, ""),
    "levels": (0, 1, ""),
    "mesh_size": (0.02, 20, " mm"),
    "phi_max": (0, 90, " degrees"),
    "patches": (1, 20, ""),
    "fixed_patches": (1, 20, ""),
    "threshold": (0, math.inf, ""),
    "endo_angle": (-180, 180, " degrees"),
    "epi_angle": (-180, 180, " degrees"),
}


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Each field is the command line's option of the same name. Points are RAS mm, angles degrees."""

    case: str | None = None  # a name that the user chooses for results and reports, never the patient's

    # The scan
    sequence: str | None = None  # one of SEQUENCES; by default what the files show
    slice_levels: tuple[str, ...] | None = None  # one of SLICE_LEVELS for each slice, in the scan's order
    slice_thickness: float | None = None
    group: int | None = None  # which of the groups that `inspect` lists, from 1
    images: Path | None = None  # an edited images.csv that keeps or drops images
    gradients: str | None = None  # another reading of the gradient table, such as "-x,y,z" or "scanner:x,y,z"
    accept_mirrored_helix: bool = False

    # The anatomy
    frame: int | None = None  # of a 4D label image, from 0
    myocardium: str | None = None  # labels such as "2,3,4", or a segment's name
    right_wall: str | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None  # where a ring's ends lie, from 0 at the apex to 1 at the base
    mesh_size: float | None = None  # mm
    anatomy_unit: str | None = None  # of a mesh; by default mm, unless its size shows m or um
    anatomy_space: str | None = None  # of a mesh; by default LPS, unless it is tagged RAS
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

    def __post_init__(self) -> None:
        coerce_fields(self, RANGES, _CHOICES)
        if self.case is not None:
            object.__setattr__(self, "case", " ".join(self.case.split()) or None)
        if self.case and len(self.case) > MAX_CASE_LENGTH:
            raise InputError(f"--case takes a name of at most {MAX_CASE_LENGTH} characters. Shorten it.")
        for together in (("base", "apex"), ("scan_base", "scan_apex", "scan_rv_insertion")):
            points = [getattr(self, name) for name in together]
            options = " and ".join(map(option_name, together))
            if any(points) and not all(points):
                raise InputError(f"{options} go together. Give each of them, or none.")
            if all(points) and points[0] == points[1]:
                raise InputError(f"{options} put both ends of the long axis at one point. Place them apart.")
        if self.levels and self.levels[0] >= self.levels[1]:
            raise InputError("--levels takes the apical end first and the basal end second, such as 0.3 0.7.")
        if self.atlas and self.method != "mlfe":
            raise InputError(f"--atlas is a method of its own. Leave out --method {self.method}, or the atlas.")

    def recorded(self) -> dict[str, Any]:
        """Return the settings in JSON's types. A path can name a patient, so a file is only `True`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: True if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }
