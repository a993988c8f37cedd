"""Everything that a user can set for a transfer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from ..errors import InputError
from ..settings import RANGES, UNIT_NAMES, Point, coerce_fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SUFFIXES = {
    "vtk": (".vtu", ".vtk"),
    "opencarp": (".lon", ".pts", ".elem"),
    "svmultiphysics": (".vtu",),
    "febio": (".feb",),
    "fenics": (".xdmf", ".vtu"),
    "gmsh": (".msh",),
}
CHOICES = {
    "format": tuple(SUFFIXES),
    "at": ("nodes", "cells"),
    "mapping": ("position", "coordinates"),
    "sheets": ("measured", "rule"),
    "unit": UNIT_NAMES,
}
MAX_SAMPLES = 999

_RANGES = {"sheet_angle": (-180, 180, " degrees"), "samples": (0, MAX_SAMPLES, ""), "seed": (0, 2**32 - 1, "")}


@dataclass(frozen=True, kw_only=True)
class TransferSettings:
    """The settings of a transfer. Each is the command line's option of the same name, and None means automatic."""

    format: str | None = None
    at: str | None = None
    mapping: str | None = None
    replace_fibers: bool = False  # use the rule outside the measured wall even where the mesh has fibers
    phase: str | None = None
    sheets: str | None = None
    samples: int = 0
    seed: int = 0

    # The rule
    rule: bool = False  # use it alone
    endo_angle: float = 60.0
    epi_angle: float = -60.0
    sheet_angle: float | None = None

    # The mesh; points are RAS mm
    unit: str | None = None
    tags: str | None = None
    myocardium: str | None = None
    right_wall: str | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        coerce_fields(self, {**RANGES, **_RANGES}, CHOICES)
        if (self.base is None) != (self.apex is None):
            raise InputError("`base=` and `apex=` go together. Give each of them, or none.")


class TransferKeywords(TypedDict, total=False):
    """The fields of `TransferSettings` as keywords, in all the types that it converts."""

    format: str | None
    at: str | None
    mapping: str | None
    replace_fibers: bool
    phase: str | None
    sheets: str | None
    samples: int
    seed: int
    rule: bool
    endo_angle: float
    epi_angle: float
    sheet_angle: float | None
    unit: str | None
    tags: str | None
    myocardium: str | int | Sequence[int] | None
    right_wall: str | int | Sequence[int] | None
    base: "ArrayLike | None"
    apex: "ArrayLike | None"
    rv_insertion: "ArrayLike | None"
    levels: Sequence[float] | None
