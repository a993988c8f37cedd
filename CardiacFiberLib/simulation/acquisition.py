"""The protocol of a simulated scan, with its motion and its artefacts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from ..errors import InputError

Vector = tuple[float, float, float]

_POSITIVE = ("pixel", "thickness", "field_of_view", "directions", "repeats", "zero_filling", "coils", "averages")
_NOT_NEGATIVE = (
    *("slices", "long_axis_slices", "b_values", "noise", "breathing", "jitter", "slice_jitter"),
    *("beat_turn", "residual_fat", "free_breathing", "beat_warp", "eddy_currents", "seed"),
)
_LARGEST = {
    "dropouts": 1.0,
    "axial_loss": 1.0,
    "beat_squeeze": 0.2,
    "texture": 2.0,
    "blood_variation": 2.0,
    "noise_variation": 1.0,
    "ghost": 1.0,
    "zero_filling": 4,
    "coils": 64,
    "averages": 64,
}


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """The settings of a simulated scan, in mm and degrees. The defaults are those of Nagler 2017, section 3.2.

    slices: how many short-axis slices to spread evenly; or their levels, from 0 at the apex to 1 at the base; or
        None for a volume without gaps.
    long_axis_slices: how many further slices contain the long axis.
    pixel, thickness: the voxel. field_of_view: None fits it to the heart.
    b_values, directions: the shells in s/mm², and how many directions each has. b = 0 has no direction.
    noise: σ of the Rician noise, where the wall's unweighted signal is 100.
    partial_volume: average over each voxel. Without it voxels are read at their centres, and the slices declare
        themselves half a pixel thick.
    breathing: SD of each image's shift along `breathing_direction` (RAS; None is the paper's).
    breath_holds: the images of one repeat share that shift.
    free_breathing: the depth of regular breaths along that direction. Most of the time is spent near their end,
        and the anatomy lies at their median.
    jitter: SD of a further shift of each image along each axis. slice_jitter: likewise, shared by a slice's images.
    blood: bright at low b. organs: a liver and a chest wall. shading: the coil's gain changes by this fraction
        from the heart's centre to its edge. dropouts: the fraction of weighted images that lose signal.
    offset: of the heart in the scan against its anatomy, in RAS. turn: likewise, about `turn_axis`.
    thickening, narrowing: how much thicker the wall is in the scan, and how much nearer the axis.
    distortion: the largest echo-planar displacement, along the images' columns.

    What real images have besides:

    texture: SD of the logarithm of each tissue's brightness from place to place.
    muscles: papillary muscles, trabeculae and a right wall.
    neighbours: fat, liver, stomach and vessels that touch the heart, and a chest wall that does not move with it.
    ringing: cut the spectrum off as a scanner does.
    blood_variation: SD of the logarithm of the blood's brightness from beat to beat.
    beat_turn, beat_squeeze: SD of the heart's turn about its axis, and of its relative width, from beat to beat.
    beat_warp: RMS of a smooth change of the heart's shape from beat to beat.
    noise_variation: SD of the logarithm of the noise from place to place, as parallel imaging makes it.
    ghost: the strength of a copy of the image, half a field of view away along the columns.
    eddy_currents: the shift along the columns that the strongest gradient gives to the heart's edge.
    masked: set the background to zero along a ragged edge, as in processed images of an excised heart.

    How the scanner makes an image:

    zero_filling: the factor by which it pads the spectrum before taking the magnitude. `pixel` is the acquired one.
    coils: how many coils' images it combines as the root of their sum of squares. `noise` is that of each.
    averages: how many magnitude images of the same beat it averages. `noise` is that of each.

    Artefacts that recur in every repeat:

    axial_loss: the fraction of signal that the heart loses at the highest b for a gradient along its long axis.
    residual_fat, fat_shift: the signal of unsuppressed fat around the heart as a fraction of the wall's, and how far
        it is displaced along the columns.
    local_distortion: the largest displacement, with pile-up, in a small part of the inferolateral wall.
    """

    slices: int | tuple[float, ...] | None = 5
    long_axis_slices: int = 0
    pixel: float = 2.0
    thickness: float = 8.0
    field_of_view: float | None = None
    b_values: tuple[float, ...] = (0.0, 500.0)
    directions: tuple[int, ...] = (1, 15)
    repeats: int = 1
    noise: float = 7.0
    partial_volume: bool = False
    breathing: float = 7.5
    breathing_direction: Vector | None = None
    breath_holds: bool = False
    free_breathing: float = 0.0
    jitter: float = 0.0
    slice_jitter: float = 0.0
    blood: bool = False
    organs: bool = False
    shading: float = 0.0
    dropouts: float = 0.0
    offset: Vector = (0.0, 0.0, 0.0)
    turn: float = 0.0
    turn_axis: Vector = (1.0, 0.0, 1.0)
    thickening: float = 0.0
    narrowing: float = 0.0
    distortion: float = 0.0
    texture: float = 0.0
    muscles: bool = False
    neighbours: bool = False
    ringing: bool = False
    blood_variation: float = 0.0
    beat_turn: float = 0.0
    beat_squeeze: float = 0.0
    beat_warp: float = 0.0
    noise_variation: float = 0.0
    ghost: float = 0.0
    eddy_currents: float = 0.0
    masked: bool = False
    zero_filling: int = 1
    coils: int = 1
    averages: int = 1
    axial_loss: float = 0.0
    residual_fat: float = 0.0
    fat_shift: float = 7.0
    local_distortion: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            numbers = np.asarray(() if value is None else value, dtype=float)
            if not np.isfinite(numbers).all():
                raise InputError(f"The scan's {name} is {value}. Give a finite number.")
            if name in _POSITIVE and np.any(numbers <= 0):
                raise InputError(f"The scan's {name} is {value}. Give a number above 0.")
            if name in _NOT_NEGATIVE and np.any(numbers < 0):
                raise InputError(f"The scan's {name} is {value}. Give 0 or more.")
            if name in _LARGEST and not 0 <= value <= _LARGEST[name]:
                raise InputError(f"The scan's {name} is {value}. Give a number from 0 to {_LARGEST[name]:g}.")
        if self.slices in (0, ()) and not self.long_axis_slices:
            raise InputError("The scan has no slices. Ask for at least one.")
        if not self.b_values or len(self.directions) != len(self.b_values):
            raise InputError(
                f"The scan has {len(self.b_values)} b-values and {len(self.directions)} counts of directions. "
                "Give one count for each b-value."
            )
        if not any(self.turn_axis) or (self.breathing_direction is not None and not any(self.breathing_direction)):
            raise InputError("The scan's turn_axis and breathing_direction must not be zero vectors.")


class AcquisitionKeywords(TypedDict, total=False):
    """The fields of `Acquisition` as keywords, in all the types that `make_acquisition` converts."""

    slices: int | Sequence[float] | None
    long_axis_slices: int
    pixel: float
    thickness: float
    field_of_view: float | None
    b_values: Sequence[float]
    directions: int | Sequence[int]
    repeats: int
    noise: float
    partial_volume: bool
    breathing: float
    breathing_direction: Sequence[float] | None
    breath_holds: bool
    free_breathing: float
    jitter: float
    slice_jitter: float
    blood: bool
    organs: bool
    shading: float
    dropouts: float
    offset: Sequence[float]
    turn: float
    turn_axis: Sequence[float]
    thickening: float
    narrowing: float
    distortion: float
    texture: float
    muscles: bool
    neighbours: bool
    ringing: bool
    blood_variation: float
    beat_turn: float
    beat_squeeze: float
    beat_warp: float
    noise_variation: float
    ghost: float
    eddy_currents: float
    masked: bool
    zero_filling: int
    coils: int
    averages: int
    axial_loss: float
    residual_fat: float
    fat_shift: float
    local_distortion: float
    seed: int


_CLINIC = Acquisition(
    pixel=2.5,
    b_values=(50.0, 450.0),
    directions=(3, 15),
    repeats=2,
    noise=5.0,
    partial_volume=True,
    breathing=3.0,
    breathing_direction=(0.15, -0.3, 0.94),
    blood=True,
    organs=True,
    shading=0.2,
    dropouts=0.04,
)

_PATIENT = replace(
    _CLINIC,
    slices=(0.24, 0.39, 0.54, 0.69, 0.84),
    organs=False,
    shading=0.55,
    texture=0.2,
    muscles=True,
    neighbours=True,
    ringing=True,
    blood_variation=0.4,
    beat_turn=1.0,
    beat_squeeze=0.01,
)

# In both protocols the wall's weighted signal is about 52, which is nine times this noise.
_ROUTINE = replace(
    _PATIENT,
    slices=(0.34, 0.56, 0.78),
    noise=5.8,
    shading=0.35,
    jitter=0.2,
    beat_warp=0.4,
    noise_variation=0.2,
    ghost=0.03,
    eddy_currents=0.4,
)

PRESETS = {
    "paper": Acquisition(),
    "clinic": _CLINIC,
    "dense": Acquisition(slices=None, pixel=1.0, thickness=1.0, b_values=(0.0, 1000.0), noise=3.0, breathing=0.0),
    "patient": _PATIENT,
    "steam": replace(
        _ROUTINE,
        pixel=2.8,
        zero_filling=2,
        b_values=(150.0, 600.0),
        directions=(1, 6),
        repeats=9,
        breathing=2.0,
        breath_holds=True,
        blood=False,
        dropouts=0.03,
    ),
    "spin-echo": replace(
        _ROUTINE,
        pixel=2.3,
        b_values=(100.0, 450.0),
        directions=(3, 18),
        repeats=4,
        breathing=0.0,
        free_breathing=10.0,
        dropouts=0.12,
    ),
    "excised": Acquisition(
        slices=(0.55,),
        pixel=1.0,
        thickness=2.0,
        b_values=(0.0, 1000.0),
        noise=2.0,
        partial_volume=True,
        breathing=0.0,
        shading=0.2,
        texture=0.15,
        muscles=True,
        masked=True,
    ),
}


def make_acquisition(preset: str = "paper", **changes: Any) -> Acquisition:
    """Return one of `PRESETS` with any field changed. A single count of `directions` is that of the highest shell."""
    if preset not in PRESETS:
        raise InputError(f"There is no scan preset named {preset!r}. Choose one of {', '.join(PRESETS)}.")
    start = PRESETS[preset]
    changes = {name: tuple(value) if isinstance(value, list) else value for name, value in changes.items()}
    count = changes.get("directions", start.directions[-1])
    if not isinstance(count, tuple):
        b_values = changes.get("b_values", start.b_values)
        counts = tuple(1 if b == 0 else 3 if b < min(100, max(b_values)) else count for b in b_values)
        changes["directions"] = (*start.directions[:-1], count) if b_values == start.b_values else counts
    return replace(start, **changes)


def gradient_table(acquisition: Acquisition) -> tuple[np.ndarray, np.ndarray]:
    """Return one slice's b-values (images,) and unit directions (images, 3), in the heart's own axes."""
    shells = zip(acquisition.b_values, acquisition.directions, strict=True)
    directions = np.concatenate([_even_directions(count) if b else np.zeros((count, 3)) for b, count in shells])
    b_values = np.repeat(acquisition.b_values, acquisition.directions).astype(float)
    return np.tile(b_values, acquisition.repeats), np.tile(directions, (acquisition.repeats, 1))


def _even_directions(count: int) -> np.ndarray:
    """Spread unit vectors (count, 3) evenly over the half sphere. The 15 are those of Nagler's table 1."""
    if count <= 3:
        return np.eye(3)[:count]
    if count == 15:
        in_plane = [[2, 1, 0], [-2, 1, 0], [1, 2, 0], [-1, 2, 0]]
        edges = [[1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]
        corners = [[1, 1, 1], [-1, 1, 1], [-1, 1, -1], [1, 1, -1]]
        table = np.vstack([np.eye(3), in_plane, edges, corners])
        return table / np.linalg.norm(table, axis=1, keepdims=True)
    z = (np.arange(count) + 0.5) / count
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    vectors = np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])
    # A spiral crowds the equator, where a line meets the others' opposite ends, so let the lines repel each other.
    for _ in range(200):
        cosines = vectors @ vectors.T - np.eye(count)
        vectors -= 0.3 / count**1.5 * (cosines / (1.001 - cosines**2) ** 1.5) @ vectors
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
