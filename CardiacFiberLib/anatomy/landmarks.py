"""The long axis and the right ventricle's insertion: found in the surfaces, or checked against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import axes_about, unit
from ..messages import Note
from .ends import UpsideDownError
from .surfaces import WallSurfaces
from .ventricle import Landmarks

Point = Sequence[float] | np.ndarray

TO_INSERTION = np.array([0.0, 1.0, 1.0])
"""The usual direction from the long axis to the anterior insertion in a patient, in RAS: forward and up."""


@dataclass(frozen=True)
class LandmarkThresholds:
    """How landmarks are found, and how far a user's may be off. All by judgement. Radii are the wall's outer one."""

    tip_share: float = 0.03  # the apex is the mean of the wall within about this share of its farthest distance
    short_ring: float = 30.0  # voxels; a shorter ring's axis is square to its ends
    insertion_band: float = 0.2  # the insertion is sought within this share of the length from the middle
    max_tilt: float = 45.0  # degrees between the user's axis and the wall's own
    usual_tilt: float = 10.0  # degrees, likewise; an axis that is tilted more is questioned
    outside_cavity: float = 0.25  # so is one with this much more of its length outside the cavity than the wall's own
    max_miss: float = 0.7  # radii between the user's axis and the wall's middle
    farthest_end: float = 5.0  # radii between that middle and the user's base or apex
    insertion_bounds: tuple[float, ...] = (0.25, 3.0, 4.0)  # radii: least and most from the axis, and most along it
    past_ring: float = 0.05  # an axis gives a ring's levels if this share of it lies below the ring
    min_length: float = 1.5  # and if it is this many radii long


LANDMARKS = LandmarkThresholds()


@dataclass(frozen=True, eq=False)
class Centreline:
    """The cavity's middle along the long axis, which stays inside even a narrow, bent cavity.

    axes: (3, 3) columns: towards the insertion, across, and to the base.
    offsets: (terms, 2) a polynomial in height, for heights within `span`.
    """

    origin: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray
    span: tuple[float, float]

    def local(self, points: np.ndarray) -> np.ndarray:
        """Convert points (n, 3) to mm from the line along the first two axes, and the height above the apex."""
        local = (points - self.origin) @ self.axes
        local[:, :2] -= polynomial.polyval(np.clip(local[:, 2], *self.span), self.offsets).T
        return local


def as_point(point: Point | None, name: str) -> np.ndarray | None:
    """Check a user's landmark, and return it as an array."""
    if point is None:
        return None
    array = np.asarray(point, float)
    if array.shape != (3,) or not np.isfinite(array).all():
        raise InputError(f"The {name} must be three finite numbers: R, A and S in millimetres.")
    return array


def find_landmarks(
    surfaces: WallSurfaces, base: np.ndarray | None, apex: np.ndarray | None, insertion: np.ndarray | None
) -> Landmarks:
    """Find the landmarks that the user does not give, and check those that the user gives."""
    wall = surfaces.wall_points
    own_base, own_apex = _long_axis(surfaces, wall)
    if base is None and apex is None:
        base, apex = own_base, own_apex
    else:
        base, apex = own_base if base is None else base, own_apex if apex is None else apex
        _check_axis(surfaces, wall, base, apex, own_base, own_apex)
    axis = unit(base - apex)
    middle = apex + axis * ((wall.mean(axis=0) - apex) @ axis)
    radius = np.quantile(np.linalg.norm(np.cross(wall - apex, axis), axis=1), 0.9)
    if insertion is not None:
        away = np.linalg.norm(np.cross(insertion - apex, axis))
        nearest, farthest, highest = np.multiply(LANDMARKS.insertion_bounds, radius)
        if not nearest < away < farthest or abs((insertion - middle) @ axis) > highest:
            raise InputError(
                f"The RV insertion lies {np.linalg.norm(insertion - middle):.0f} mm from the wall's middle and "
                f"{away:.0f} mm from its long axis, so not on the wall. Place it, in RAS, where the right ventricle "
                "meets the anterior wall."
            )
        return Landmarks(base, apex, insertion, "user")
    if (insertion := _insertion_from_anatomy(surfaces, wall, middle, axis)) is not None:
        return Landmarks(base, apex, insertion, "anatomy")
    towards = np.cross(np.cross(axis, TO_INSERTION), axis)
    towards = unit(towards) if np.linalg.norm(towards) > 1e-3 else axes_about(axis)[:, 0]
    return Landmarks(base, apex, _on_epicardium(surfaces, middle, towards), "orientation")


def axis_notes(surfaces: WallSurfaces, landmarks: Landmarks) -> tuple[str, ...]:
    """Question a user's long axis that is tilted against the wall's own, or leaves the cavity where that does not."""
    own_base, own_apex = _long_axis(surfaces, surfaces.wall_points)
    own = np.linspace(own_apex, own_base, 50)
    given = landmarks.apex + np.outer((own - landmarks.apex) @ landmarks.axis, landmarks.axis)
    usual, outside = (
        np.mean(ndimage.map_coordinates(surfaces.cavity, surfaces.grid.indices(line).T, order=1, cval=1) > 0)
        for line in (own, given)
    )
    tilt = np.degrees(np.arccos(min(landmarks.axis @ unit(own_base - own_apex), 1)))
    faults = []
    if tilt > LANDMARKS.usual_tilt:
        faults.append(f"is tilted by {tilt:.0f}° against the wall's own")
    if outside > usual + LANDMARKS.outside_cavity:
        faults.append(f"runs outside the cavity over {outside:.0%} of the wall's length")
    if not faults:
        return ()
    text = (
        f"The given long axis {' and '.join(faults)}, which changes the helix angles and the segments. "
        "Check the base and the apex in two long-axis views, or leave them out."
    )
    return (Note("axis_questioned", text),)


def find_centreline(surfaces: WallSurfaces, landmarks: Landmarks) -> Centreline:
    """Fit a smooth line to the centres of the cavity's sections. At a closed apex it ends in the landmark."""
    axis = landmarks.axis
    axes = axes_about(axis)
    inside = np.argwhere((surfaces.cavity < 0) & (surfaces.ends < 0))
    local = (surfaces.grid.world(inside) - landmarks.apex) @ axes
    height = local[:, 2]
    # Sections that an oblique end cuts short have their middles off to one side.
    cut = [height[end[*inside.T] > -1.01] for end in (surfaces.floor, surfaces.top) if end is not None]
    low, high = height.min() if surfaces.floor is None else cut[0].max(), cut[-1].min(initial=height.max())
    whole = (height >= low) & (height <= high)
    if high - low < 12 * surfaces.grid.spacing:
        offsets = local[:, :2].mean(axis=0, keepdims=True)
    else:
        band = ((height[whole] - low) / (high - low) * 11.999).astype(int)
        counts = np.bincount(band)
        sums = np.column_stack([np.bincount(band, column) for column in local[whole].T])
        middles = sums[counts > 0] / counts[counts > 0, None]
        long = high - low > 35 * surfaces.grid.spacing
        terms = [1, 2, 3] if surfaces.floor is None else [0, 1, 2] if long else [0, 1]
        offsets = polynomial.polyfit(middles[:, 2], middles[:, :2], terms)
    line = Centreline(landmarks.apex, axes, offsets, (0.0 if surfaces.floor is None else low, max(low, high)))
    x, y, _ = line.local(landmarks.rv_insertion[None])[0]
    turn = np.array([[x, -y, 0], [y, x, 0], [0, 0, np.hypot(x, y)]]) / np.hypot(x, y)
    return Centreline(line.origin, axes @ turn, offsets @ turn[:2, :2], line.span)


def _long_axis(surfaces: WallSurfaces, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the base and the apex, from the surfaces and points (n, 3) in the wall."""
    base = _middle_of_end(surfaces, surfaces.top)
    if surfaces.floor is not None:
        apex, normal = _middle_of_end(surfaces, surfaces.floor), unit(surfaces.grid.affine[:3, 2])
        if surfaces.slices is not None or (base - apex) @ normal > LANDMARKS.short_ring * surfaces.grid.spacing:
            return base, apex
        # The middles of a short ring's ends say less than the direction in which it was cut.
        half = normal * ((base - apex) @ normal) / 2
        return (base + apex) / 2 + half, (base + apex) / 2 - half
    away = np.linalg.norm(wall - base, axis=1)
    tip = np.average(wall, axis=0, weights=np.exp((away / away.max() - 1) / LANDMARKS.tip_share))
    return base, _on_epicardium(surfaces, base, unit(tip - base))


def _middle_of_end(surfaces: WallSurfaces, end: np.ndarray) -> np.ndarray:
    """Return the cavity's centre in RAS mm at the wall's top or floor, given the signed distance to that end."""
    section = (end > -1) & (end < 1)
    inside = section & (surfaces.cavity < 0)
    indices = np.argwhere(inside if inside.any() else section & (surfaces.solid < 0))
    middle = np.average(indices, axis=0, weights=1 - np.abs(end[*indices.T]))
    if surfaces.slices is not None:
        # One slice's cavity lies off the axis if its breath-hold differed, or if its wall is thicker on one side.
        middle[:2] = surfaces.slices.centres[round(middle[2])]
    return surfaces.grid.world(middle)


def _on_epicardium(surfaces: WallSurfaces, start: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the point at which a ray last leaves the left wall."""
    steps = np.arange(0, max(surfaces.grid.shape), 0.1) * surfaces.grid.spacing
    indices = surfaces.grid.indices(start + steps[:, None] * direction)
    inside = ndimage.map_coordinates(surfaces.solid, indices.T, order=1, cval=1) < 0
    return start + direction * steps[inside].max(initial=surfaces.grid.spacing)


def _check_axis(
    surfaces: WallSurfaces,
    wall: np.ndarray,
    base: np.ndarray,
    apex: np.ndarray,
    own_base: np.ndarray,
    own_apex: np.ndarray,
) -> None:
    """Refuse a user's axis that misses the ventricle, lies across it or is upside down."""
    if np.linalg.norm(base - apex) < surfaces.grid.spacing:
        raise InputError("The base and the apex are the same point. Place them at the two ends of the left ventricle.")
    axis, own = unit(base - apex), unit(own_base - own_apex)
    middle = (own_base + own_apex) / 2
    radius = np.quantile(np.linalg.norm(np.cross(wall - middle, own), axis=1), 0.9)
    miss = np.linalg.norm(np.cross(middle - apex, axis))
    if axis @ own >= 0:
        miss = max(miss, (apex - own_base) @ axis, (own_apex - base) @ axis)
    tilt = np.degrees(np.arccos(np.clip(axis @ own, -1, 1)))
    proposal = f"The anatomy's own axis runs from the base at {_text(own_base)} to the apex at {_text(own_apex)}."
    reach = max(np.linalg.norm(end - middle) for end in (base, apex))
    if miss > LANDMARKS.max_miss * radius or reach > LANDMARKS.farthest_end * radius:
        raise InputError(
            f"The long axis lies outside the left ventricle. Give its ends in RAS millimetres, not LPS. {proposal}"
        )
    if tilt > 180 - LANDMARKS.max_tilt:
        raise UpsideDownError
    if tilt > LANDMARKS.max_tilt:
        raise InputError(f"The long axis runs across the left ventricle, {tilt:.0f}° off. Place it anew. {proposal}")


def _insertion_from_anatomy(
    surfaces: WallSurfaces, wall: np.ndarray, middle: np.ndarray, axis: np.ndarray
) -> np.ndarray | None:
    """Return the end of the septum that comes last along c, at mid-ventricle; None without a right ventricle."""
    if surfaces.right_cavity is not None:
        right = surfaces.right_cavity < 0
    elif surfaces.whole is not None:
        right = surfaces.right_wall() < 0
    else:
        return None
    axes = axes_about(axis)
    indices = np.argwhere(right & (surfaces.solid < 2) & (surfaces.ends < 0))
    local = (surfaces.grid.world(indices) - middle) @ axes
    local = local[np.abs(local[:, 2]) < max(LANDMARKS.insertion_band * np.ptp(wall @ axis), 4 * surfaces.grid.spacing)]
    if len(local) < 20:
        return None
    across = local[:, 0] + 1j * local[:, 1]
    septum = np.mean(across / np.abs(across))
    angles, band = np.angle(across / septum), np.floor(local[:, 2] / (2 * surfaces.grid.spacing))
    angle = np.angle(septum) + np.median([angles[band == number].max() for number in np.unique(band)])
    return _on_epicardium(surfaces, middle, axes[:, :2] @ [np.cos(angle), np.sin(angle)])


def _text(point: np.ndarray) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*point)
