"""A right free wall of even thickness, built around the right ventricle's blood where no wall was drawn.

Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult, unless they are said to be in mm.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import REACH, bounds, largest_part
from .surfaces import WallSurfaces


@dataclass(frozen=True)
class BuiltWall:
    """The built wall's shape. Round values, chosen by judgement.

    usual_thickness_mm: a normal adult's is 3 to 5 mm. max_usual_thickness: holds instead in a small animal's heart.
    thickness_range: what the user may choose. A thinner wall is not resolved.
    rounding: where the walls meet, the cavity's corner and the outer groove are rounded over this length.
    ball: the radius of one that must fit into the cavity. Narrower slits are closed, since no mesh could follow them.
    gap: between the blood and the septum, which smoothing or the drawing has left, is blood too.
    min_opening: of the cavity's widest section; if less reaches the base, the cavity is continued to it.
    min_cavity: of the left wall's volume; a smaller cavity has collapsed.
    """

    usual_thickness_mm: float = 3.5
    max_usual_thickness: float = 5.0
    thickness_range: tuple[float, float] = (1.5, 20.0)
    rounding: float = 4.0
    ball: float = 1.5
    gap: int = 3
    min_opening: float = 0.5
    min_cavity: float = 0.01


BUILT = BuiltWall()


def wall_thickness(surfaces: WallSurfaces, given: float | None) -> float:
    """Return the user's thickness in mm if it suits the heart, or else the usual one."""
    spacing = surfaces.grid.spacing
    if given is None:
        return min(BUILT.usual_thickness_mm, round(BUILT.max_usual_thickness * spacing, 2))
    low, high = np.multiply(BUILT.thickness_range, spacing)
    if not low <= given <= high:
        raise InputError(
            f"A right wall of {given:g} mm does not suit this heart. "
            f"Give `right_wall_thickness=` from {low * 1.05:.2g} to {high * 0.95:.2g} mm."
        )
    return given


def with_right_wall(surfaces: WallSurfaces, thickness_mm: float) -> WallSurfaces:
    """Return the surfaces with a wall around the right cavity, on a wider grid; without one if no cavity is open."""
    if surfaces.right_cavity is None:
        return surfaces
    thickness = thickness_mm / surfaces.grid.spacing
    reach = int(np.ceil(thickness + REACH))
    surfaces = _widened(surfaces, int(thickness))
    assert surfaces.right_cavity is not None
    blood = np.maximum(surfaces.right_cavity, -surfaces.solid) < 0
    if not np.any(blood & (surfaces.ends < 0)):
        return surfaces
    across, along, upwards = bounds(blood, reach)
    box = across, along, slice(upwards.start, None)
    blood, solid, ends = blood[box], surfaces.solid[box], surfaces.ends[box]

    # The blood is continued into the septum, so that the left wall's own surface bounds the cavity there.
    neighbours = np.ones((3, 3, 3), bool)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(blood | (solid < 0), BUILT.gap), BUILT.gap)
    blood = closed & ndimage.binary_dilation(blood, neighbours, BUILT.gap) & (solid >= 0)
    blood |= ndimage.binary_dilation(blood, neighbours, int(BUILT.rounding), mask=solid < 0)
    if surfaces.floor is None:
        blood[:, :, : max(int(thickness) + 3 - box[2].start, 0)] = False  # leaves room for the wall at its tip
    inner = _distance(_open_at_base(blood, surfaces.top[box], solid))

    # Only what a ball can reach stays hollow. It may not go round by way of the space beyond the wall's ends.
    wide = np.maximum(inner, -solid) < -BUILT.ball
    core = largest_part(wide & (ends < 0))
    core = ndimage.binary_dilation(core, iterations=reach, mask=wide & (ends >= 0))
    if not core.any():
        return surfaces
    cavity = np.maximum(_rounded_maximum(inner, -solid), _distance(core) - BUILT.ball - 1)  # 1 for the voxels' steps
    hollow = cavity < 0
    left_volume = np.count_nonzero((surfaces.solid < 0) & (surfaces.cavity > 0) & (surfaces.ends < 0))
    if np.count_nonzero(hollow & (ends < 0)) < BUILT.min_cavity * left_volume:
        return surfaces

    right_cavity, whole = np.full(surfaces.grid.shape, REACH, np.float32), surfaces.solid.copy()
    right_cavity[box] = np.clip(cavity, -REACH, REACH)
    # The left wall's distance levels off, so the other is kept clear of it far from both.
    outer = np.minimum(_distance(hollow) - thickness, REACH + BUILT.rounding)
    whole[box] = np.clip(-_rounded_maximum(-outer, -solid), -REACH, REACH)
    return replace(surfaces, right_cavity=right_cavity, whole=whole, built_right_wall=thickness_mm)


def _open_at_base(blood: np.ndarray, top: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Lead blood that ends below the base straight up to it. A label stops at the valves, where no muscle lies."""
    free = blood & (solid > 0)
    areas = np.count_nonzero(free & (top < 0), axis=(0, 1))
    wide = BUILT.min_opening * areas.max()
    if np.count_nonzero(free & (top >= -1) & (top < 0)) >= wide:
        return blood
    # The last planes have the label's rounded rim.
    last = max(np.flatnonzero(areas >= wide)[-1] - int(BUILT.rounding), int(areas.argmax()))
    return blood | (blood[:, :, last, None] & (np.arange(len(areas)) > last))


def _widened(surfaces: WallSurfaces, margin: int) -> WallSurfaces:
    """Add voxels on the four sides of the grid."""
    widths = ((margin, margin), (margin, margin), (0, 0))
    volumes: dict[str, Any] = {
        name: np.pad(volume, widths, "edge")
        for name in ("cavity", "solid", "top", "floor", "right_cavity")
        if (volume := getattr(surfaces, name)) is not None
    }
    grid = surfaces.grid.part(np.array([-margin, -margin, 0]), volumes["solid"].shape)
    slices = surfaces.slices and replace(surfaces.slices, centres=surfaces.slices.centres + margin)
    return replace(surfaces, grid=grid, slices=slices, **volumes)


def _distance(mask: np.ndarray) -> np.ndarray:
    """Return the smoothed signed distance to a mask's surface, negative inside. It does not level off."""
    outside, inside = ndimage.distance_transform_edt(~mask), ndimage.distance_transform_edt(mask)
    return ndimage.gaussian_filter(np.where(mask, 0.5 - inside, outside - 0.5).astype(np.float32), 1.2, mode="nearest")


def _rounded_maximum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersect two regions by their signed distances, with a rounded edge. Away from it, both stay as they are."""
    return np.maximum(first, second) + np.maximum(BUILT.rounding - np.abs(first - second), 0) ** 2 / (
        4 * BUILT.rounding
    )
