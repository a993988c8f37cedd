"""The wall's outlines in a scan's slices, and the JSON file that holds them below the pixel."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..meshes.grid import principal_axis
from ..scan.scan import Scan
from .slice_maps import SliceMaps

OUTLINES_FILE = "outlines.json"

_FORMAT, _VERSION = "CardiacFiber outlines", 1
_MAX_BYTES = 20_000_000
_CURVES = ("endocardium", "epicardium", "right_ventricle")


@dataclass(frozen=True)
class ContourConstants:
    """Lengths in pixels are those of a view, in which the network sees the heart."""

    adult_pixel_mm: float = 2.4
    """The first scale of the search. At it, outer radii of 15 to 48 mm lie in the range that the network knows."""
    scale_step: float = 1.7
    """Between further scales, for animals. It is well below the threefold range of the network."""
    view_radius: float = 14.5
    """The outer radius in pixels to which a heart is scaled once found: the middle of the training range."""
    finest_view: float = 0.6
    """The smallest pixel of a view, in the scan's own pixels. The network has seen nothing more blurred."""
    focus_radii: float = 1.25
    """The pixels within this many outer radii drive the second alignment. The chest wall lies further out."""
    max_tilt: float = 10.0
    """Degrees by which slices may differ and still form a stack. The wall then stays within an 8 mm slab."""
    same_place: float = 0.025
    """In outer radii. Slices that lie closer show one level; `labels_from_contours` refuses those within 0.02."""
    roughness: float = 0.5
    """The prior SD of harmonic k of an outline is this share of its radius over k²: twice that of the training set."""
    min_certainty: float = 0.6
    """The probability of wall, averaged around the ring, below which a slice is left out."""
    heart_helix: float = 0.35
    """One slice's `helix_correlation` must exceed this in a heart. Chance rings in seven brains reach 0.26."""
    heart_outline_sd: float = 0.05
    """In outer radii. A slice as sure as this needs no helix, which rough or noisy tensors hide. Brains reach 0.07."""
    heart_share: float = 0.25
    """A heart shows in this share of the slices, or over one outer radius. A chance ring in a brain does neither."""
    candidate_probability: float = 0.3
    """The search takes a region in which the probability of being in the ventricle exceeds this for a candidate."""
    sure_score: float = 0.9
    """A candidate with this score, from 0 to 1, ends the search for the heart's scale."""
    absent: float = 0.4
    """A cavity, or the wall along a ray, counts as absent if its probability stays below this."""
    ray_sd: float = 0.3
    """Pixels of error that every ray's radius has, beside the uncertainty that the network shows."""
    max_gap: float = 0.08
    """The share of the ring in which wall may be unlikely. An outflow tract takes more."""
    doubtful_outflow: float = -1.0
    """The `outflow_odds` from which a basal slice gets a warning. One in 20 closed training slices reaches them."""
    sure_outflow: float = 4.0
    """Those from which it is left out. Hardly any thinned infarct among the training slices reaches them."""
    outflow_reach: float = 0.45
    """In outer radii, or 15 mm in an adult: how far below the most basal ring the tract can still be cut."""
    max_outline_sd: float = 0.12
    """In outer radii. A slice whose surfaces are less sure than this is left out."""
    usual_insertion_sd: float = 15.0
    """In degrees: a quarter of a segment. The user is asked to check an RV insertion that is less sure."""


CONSTANTS = ContourConstants()


@dataclass(frozen=True, eq=False)
class Outline:
    """Closed curves (n, 3) in RAS mm, in the plane of a slice and with the heart at rest.

    slice: the number of that slice in the scan, from 0.
    endocardium: it leaves papillary muscles and trabeculae in the cavity.
    position_sd: the SD of both surfaces' position across the wall, in mm.
    right_ventricle: the free side of the right cavity, from one insertion to the other; None if none is seen.
    insertion_sd: of those insertions, in degrees around the wall; 0 if it is not known.
    may_cut_outflow: a part of its wall may be the outflow tract, and no muscle.
    """

    slice: int
    endocardium: np.ndarray
    epicardium: np.ndarray
    position_sd: float
    right_ventricle: np.ndarray | None = None
    insertion_sd: float = 0.0
    may_cut_outflow: bool = False

    @property
    def centre(self) -> np.ndarray:
        """(3,) the mean of the epicardium's points."""
        return self.epicardium.mean(axis=0)

    @property
    def normal(self) -> np.ndarray:
        """(3,) the unit normal of its plane, of either sign."""
        return np.linalg.svd(self.epicardium - self.centre, full_matrices=False)[2][2]

    @property
    def radius(self) -> float:
        """The epicardium's mean distance from `centre`, in mm."""
        return float(np.linalg.norm(self.epicardium - self.centre, axis=1).mean())

    @property
    def curves(self) -> tuple[np.ndarray, ...]:
        """The curves that it has, as `labels_from_contours` takes them."""
        both = (self.endocardium, self.epicardium)
        return both if self.right_ventricle is None else (*both, self.right_ventricle)

    def moved(self, offset: np.ndarray) -> "Outline":
        """Translate it by an offset (3,) in RAS mm."""
        right = None if self.right_ventricle is None else self.right_ventricle + offset
        inner, outer = self.endocardium + offset, self.epicardium + offset
        return replace(self, endocardium=inner, epicardium=outer, right_ventricle=right)


@dataclass(frozen=True, eq=False)
class FoundWall:
    """What was found in a scan, with the heart at rest: see `resting_offsets`.

    outlines: in the order of the slices; at least one.
    left_out: why there is no outline, by slice number from 0.
    slices: the aligned mean images of every slice, at the resolution that was acquired.
    """

    outlines: tuple[Outline, ...]
    left_out: Mapping[int, str]
    slices: tuple[SliceMaps, ...]

    @property
    def outline_sd(self) -> float:
        """The root mean square of the outlines' standard deviations, in mm."""
        return float(np.sqrt(np.mean([outline.position_sd**2 for outline in self.outlines])))


def stacked(outlines: Sequence[Outline]) -> list[Outline]:
    """Tilt each outline about its centre into the mean orientation, and keep the surest of those at one level."""
    normals = np.array([outline.normal for outline in outlines])
    normal = principal_axis(normals)
    size = max(outline.radius for outline in outlines)
    kept: list[Outline] = []
    for outline in sorted(outlines, key=lambda outline: outline.position_sd):
        if all(abs((outline.centre - other.centre) @ normal) > CONSTANTS.same_place * size for other in kept):
            flat = [curve - np.outer((curve - outline.centre) @ normal, normal) for curve in outline.curves]
            right = flat[2] if len(flat) > 2 else None
            kept.append(replace(outline, endocardium=flat[0], epicardium=flat[1], right_ventricle=right))
    return sorted(kept, key=lambda outline: outline.slice)


def write_outlines(path: Path, wall: FoundWall) -> None:
    """Write the outlines in RAS mm, and why other slices have none."""
    outlines = [
        {
            "slice": outline.slice,
            "doubt_mm": round(outline.position_sd, 3),
            "insertion_sd": round(outline.insertion_sd, 1),
            "may_cut_outflow": outline.may_cut_outflow,
        }
        | {name: curve.round(3).tolist() for name, curve in zip(_CURVES, outline.curves, strict=False)}
        for outline in wall.outlines
    ]
    left_out = [{"slice": number, "reason": reason} for number, reason in sorted(wall.left_out.items())]
    content = {"format": _FORMAT, "version": _VERSION, "space": "RAS", "left_out": left_out, "outlines": outlines}
    path.write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_outlines(path: Path, scan: Scan) -> FoundWall:
    """Read outlines, and check that each lies on its slice of the scan. The result holds no mean images."""
    remedy = "Write it anew with `cardiacfiber segment`."
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the {_MAX_BYTES // 10**6} MB of any outlines file. {remedy}")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT or content["space"] != "RAS":
            raise ValueError
        if content["version"] > _VERSION:
            raise InputError(f"{path} was written by a later version of CardiacFiber. Update the program.")
        outlines = sorted((_outline(entry) for entry in content["outlines"]), key=lambda outline: outline.slice)
        left_out = {int(entry["slice"]): str(entry["reason"]) for entry in content.get("left_out", [])}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not an outlines file, or is damaged. {remedy}") from None
    if not outlines:
        raise InputError(f"{path} holds no outline. {remedy}")
    planes = {image.slice: image for image in scan.images}
    for outline in outlines:
        image = planes.get(outline.slice)
        if image is None or np.abs((outline.epicardium - image.affine[:3, 3]) @ image.normal).max() > image.thickness:
            raise InputError(
                f"The outline of slice {outline.slice} in {path} does not lie on that slice of the scan, so the file "
                f"may belong to another scan. {remedy}"
            )
    drawn = {outline.slice for outline in outlines}
    return FoundWall(tuple(outlines), {key: left_out[key] for key in left_out if key in planes.keys() - drawn}, ())


def _outline(entry: dict[str, Any]) -> Outline:
    inner, outer = (_curve(entry[name]) for name in _CURVES[:2])
    right = _curve(entry[_CURVES[2]]) if entry.get(_CURVES[2]) else None
    position_sd, insertion_sd = (float(entry.get(name, 0.0)) for name in ("doubt_mm", "insertion_sd"))
    if not (0 <= position_sd < np.inf and 0 <= insertion_sd < np.inf):
        raise ValueError
    return Outline(
        int(entry["slice"]), inner, outer, position_sd, right, insertion_sd, bool(entry.get("may_cut_outflow"))
    )


def _curve(points: list[list[float]]) -> np.ndarray:
    curve = np.array(points, float)
    if curve.shape[1:] != (3,) or len(curve) < 3 or not np.isfinite(curve).all():
        raise ValueError
    return curve
