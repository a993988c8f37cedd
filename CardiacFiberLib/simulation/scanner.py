"""Diffusion images of a heart. It shares no code with the estimators' signal model, so that it can test them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..motion.alignment import Alignment
from ..progress import Progress, silent
from ..scan.scan import Image, Scan
from .acquisition import Acquisition, gradient_table, make_acquisition
from .chest import Chest
from .heart import LEFT_BLOOD, RIGHT_BLOOD, RIGHT_WALL, WALL, Heart, to_heart, to_world
from .mismatch import ContractedHeart

MAX_PIXELS = 500_000_000
MAX_IMAGES = 50_000
MAX_MATRIX = 1024

_WALL_SIGNAL = 100.0
_BLOOD_SIGNAL = 260.0
# Flow dephases blood far faster than diffusion would.
_BLOOD_DIFFUSIVITY = 9.0


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A scan with its answers.

    alignment: the true shifts and turn, with the dropouts rejected. It holds no warp for a change of shape or
        for distortion.
    """

    scan: Scan
    alignment: Alignment


@dataclass(frozen=True, eq=False)
class _Content:
    """What the voxels of one slice hold: the pixel (samples,) and tensor (samples, 3, 3) of each sample in a
    wall, the share of a voxel that a sample stands for, and each pixel's fraction of blood."""

    pixel: np.ndarray
    tensor: np.ndarray
    share: float
    blood: np.ndarray


def simulate_scan(heart: Heart, preset: str = "paper", *, progress: Progress = silent, **options: Any) -> SimulatedScan:
    """Scan a heart with the preset "paper", "clinic" or "dense". The options are the fields of `Acquisition`."""
    acquisition = make_acquisition(preset, **options)
    if acquisition.thickening or acquisition.narrowing:
        heart = ContractedHeart(heart, acquisition.thickening, acquisition.narrowing)
    planes, matrix = _plan_slices(heart, acquisition)
    b_values, directions = gradient_table(acquisition)
    directions = directions @ heart.pose[:3, :3].T
    chest = Chest(heart)
    # Separate streams keep the motion the same when only the noise or the dropouts change.
    motion, failures, noise = np.random.default_rng(acquisition.seed).spawn(3)
    shifts = _shifts(heart, acquisition, len(planes), len(b_values), motion)
    dropped = (failures.random(shifts.shape[:2]) < acquisition.dropouts) & (b_values > b_values.min())
    axis = np.array(acquisition.turn_axis) / np.linalg.norm(acquisition.turn_axis)
    turn = Rotation.from_rotvec(np.radians(acquisition.turn) * axis).as_matrix()
    declared = (
        acquisition.thickness if acquisition.partial_volume else min(acquisition.thickness, acquisition.pixel / 2)
    )

    images = []
    for number, affine in enumerate(planes):
        progress("Simulating the scan", number / len(planes))
        rows, columns = np.indices((matrix, matrix)).reshape(2, -1)
        centres = to_world(affine, np.column_stack([columns, rows, 0 * rows]))
        centres, gain = chest.distort(centres, affine[:3, 1] / acquisition.pixel, acquisition.distortion)
        gain = gain * chest.coil_gain(centres, acquisition.shading)
        offsets = _voxel_samples(affine, acquisition) @ turn
        for volume, (b, direction) in enumerate(zip(b_values, directions, strict=True)):
            if volume == 0 or np.any(shifts[number, volume] != shifts[number, volume - 1]):
                places = (centres - shifts[number, volume] - chest.centre) @ turn + chest.centre
                content = _look(heart, places, offsets)
            signal = _heart_signal(content, b, direction @ turn, acquisition.blood)
            if dropped[number, volume]:
                signal *= _dropout(to_heart(heart.pose, places), failures)
            if acquisition.organs:
                free = 1 - content.blood - content.share * np.bincount(content.pixel, minlength=len(places))
                signal += free * chest.organs(places, b, acquisition.pixel)
            real, imaginary = acquisition.noise * noise.standard_normal((2, len(signal)), dtype=np.float32)
            pixels = np.hypot(gain * signal + real, imaginary).astype(np.float32).reshape(matrix, matrix)
            images.append(Image(pixels, affine, declared, float(b), direction, number, volume))
    rejected = tuple("signal dropout" if lost else "" for lost in dropped.ravel())
    return SimulatedScan(Scan(tuple(images)), Alignment(shifts.reshape(-1, 3), rejected, turn, chest.centre))


def _plan_slices(heart: Heart, acquisition: Acquisition) -> tuple[list[np.ndarray], int]:
    """Each slice's affine, the short-axis ones first and from the apex, and the pixels along an image's side."""
    low, high = heart.extent
    length = high[2] - low[2]
    motion = 3 * acquisition.breathing + 2 * np.linalg.norm(acquisition.offset)
    side = acquisition.field_of_view or (1.6 if acquisition.organs else 1.1) * float(np.max(high - low)) + motion
    matrix = 2 * max(1, round(min(side / acquisition.pixel, 2 * MAX_MATRIX) / 2))
    levels = acquisition.slices
    if levels is None:
        levels = int(np.ceil(min(length / acquisition.thickness, MAX_IMAGES)))
        length = levels * acquisition.thickness
    count = (len(levels) if isinstance(levels, tuple) else levels) + acquisition.long_axis_slices
    images = count * sum(acquisition.directions) * acquisition.repeats
    if matrix > MAX_MATRIX or images > MAX_IMAGES or images * matrix**2 > MAX_PIXELS:
        raise InputError(
            f"The scan would have {images} images of {side / acquisition.pixel:.0f} pixels a side. The limits are "
            f"{MAX_IMAGES} images, {MAX_MATRIX} pixels a side and {MAX_PIXELS:,} pixels in all. "
            "Ask for larger pixels, or fewer slices, directions or repeats."
        )
    heights = np.sort(levels) if isinstance(levels, tuple) else (np.arange(levels) + 0.5) / max(levels, 1)
    middle = (low + high) / 2
    views = [(np.eye(3), np.r_[middle[:2], high[2] - length * (1 - height)]) for height in heights]
    for angle in np.linspace(0, np.pi, acquisition.long_axis_slices, endpoint=False):
        across = np.array([np.cos(angle), np.sin(angle), 0.0])
        views.append((np.column_stack([across, [0, 0, 1], np.cross(across, [0, 0, 1])]), np.r_[0, 0, middle[2]]))
    planes = []
    for axes, centre in views:
        steps = axes * [acquisition.pixel, acquisition.pixel, 1]
        plane = np.eye(4)
        plane[:3] = np.column_stack([steps, centre - steps[:, :2].sum(axis=1) * (matrix - 1) / 2])
        planes.append(heart.pose @ plane)
    return planes, matrix


def _shifts(heart: Heart, acquisition: Acquisition, slices: int, volumes: int, rng: np.random.Generator) -> np.ndarray:
    """(slices, volumes, 3) the heart's displacement in RAS mm."""
    if acquisition.breathing_direction is None:
        direction = heart.pose[:3, :3] @ Rotation.from_euler("yx", [30, 15], degrees=True).apply([0, 0, 1])
    else:
        direction = np.array(acquisition.breathing_direction) / np.linalg.norm(acquisition.breathing_direction)
    return (
        np.array(acquisition.offset)
        + acquisition.breathing * rng.standard_normal((slices, volumes, 1)) * direction
        + acquisition.jitter * rng.standard_normal((slices, volumes, 3))
        + acquisition.slice_jitter * rng.standard_normal((slices, 1, 3))
    )


def _voxel_samples(affine: np.ndarray, acquisition: Acquisition) -> np.ndarray:
    """(samples, 3) offsets from a voxel's centre in RAS mm.

    They form a lattice in which no two share a coordinate, so that 21 resolve an edge as a grid of many more would.
    """
    if not acquisition.partial_volume:
        return np.zeros((1, 3))
    unit = ((np.arange(21)[:, None] * np.array([8, 5, 1]) + 10) % 21 - 10) / 21
    return unit * [1, 1, acquisition.thickness] @ affine[:3, :3].T


def _look(heart: Heart, centres: np.ndarray, offsets: np.ndarray) -> _Content:
    local = to_heart(heart.pose, centres)
    reach = np.abs(offsets @ heart.pose[:3, :3]).max(axis=0)
    near = np.flatnonzero(np.all((local >= heart.extent[0] - reach) & (local <= heart.extent[1] + reach), axis=1))
    points = (centres[near, None] + offsets).reshape(-1, 3)
    pixel = np.repeat(near, len(offsets))
    labels = heart.label(points)
    wall = (labels == WALL) | (labels == RIGHT_WALL)
    blood = np.bincount(pixel[(labels == LEFT_BLOOD) | (labels == RIGHT_BLOOD)], minlength=len(centres))
    return _Content(pixel[wall], heart.tensor(points[wall]), 1 / len(offsets), blood / len(offsets))


def _heart_signal(content: _Content, b: float, direction: np.ndarray, bright_blood: bool) -> np.ndarray:
    """(pixels,) the Stejskal-Tanner signal, summed over each voxel."""
    diffusivity = content.tensor.reshape(-1, 9) @ np.outer(direction, direction).ravel()
    wall = np.bincount(content.pixel, np.exp(-1e-3 * b * diffusivity), len(content.blood))
    blood = _BLOOD_SIGNAL * np.exp(-1e-3 * b * _BLOOD_DIFFUSIVITY) if bright_blood else 0.0
    return _WALL_SIGNAL * content.share * wall + blood * content.blood


def _dropout(local: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(pixels,) what is left when the heart moves during the encoding: little on one side, more on the other."""
    side = np.cos(np.arctan2(local[:, 1], local[:, 0]) - rng.uniform(0, 2 * np.pi))
    worst, best = rng.uniform(0.1, 0.4), rng.uniform(0.4, 0.9)
    return worst + (best - worst) * (1 + side) / 2
