"""Diffusion images of a heart. It shares no code with the estimators' signal model, so that it can test them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.signal import resample
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..motion.alignment import Alignment
from ..progress import Progress, silent
from ..scan.scan import Image, Scan
from .acquisition import Acquisition, gradient_table, make_acquisition
from .body import WALL_SIGNAL, Body, Chest, sample_voxels, voxel_offsets
from .heart import ContractedHeart, Heart, smooth_noise, to_heart, to_world, waves

MAX_PIXELS = 500_000_000
MAX_IMAGES = 50_000
MAX_MATRIX = 1024

_FAT_DIFFUSIVITY = 0.05
_NOISE_PATCH_MM = 50.0


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A simulated scan, with the true position of each image.

    alignment: the true shifts and turn, with the dropouts rejected. It holds no warp for a change of shape, for
        distortion, for eddy currents, or for the heart's turn and shape from beat to beat.
    """

    scan: Scan
    alignment: Alignment


def simulate_scan(heart: Heart, preset: str = "paper", *, progress: Progress = silent, **options: Any) -> SimulatedScan:
    """Scan a heart with one of `PRESETS`. The options are the fields of `Acquisition`."""
    acquisition = make_acquisition(preset, **options)
    if acquisition.thickening or acquisition.narrowing:
        heart = ContractedHeart(heart, acquisition.thickening, acquisition.narrowing)
    planes, matrix = _plan_slices(heart, acquisition)
    scanner = _Scanner(heart, acquisition, len(planes), matrix)
    declared = acquisition.thickness
    if not acquisition.partial_volume:
        declared = min(declared, acquisition.pixel / 2)
    images = []
    for number, affine in enumerate(planes):
        progress("Simulating the scan", number / len(planes))
        stored = affine / [acquisition.zero_filling, acquisition.zero_filling, 1, 1]
        for volume, pixels in enumerate(scanner.images(number, affine)):
            b, direction = float(scanner.b_values[volume]), scanner.directions[volume]
            images.append(Image(pixels, stored, declared, b, direction, number, volume))
    rejected = tuple("signal dropout" if lost else "" for lost in scanner.dropped.ravel())
    alignment = Alignment(scanner.shifts.reshape(-1, 3), rejected, scanner.turn, scanner.chest.centre)
    return SimulatedScan(Scan(tuple(images), synthetic=True), alignment)


class _Scanner:
    """One heart in the scanner, with its motion in each image."""

    def __init__(self, heart: Heart, acquisition: Acquisition, slices: int, matrix: int) -> None:
        self._heart, self._acquisition, self._matrix = heart, acquisition, matrix
        self.b_values, directions = gradient_table(acquisition)
        self.directions = directions @ heart.pose[:3, :3].T
        self.chest = Chest(heart)
        # Separate streams keep the motion the same when only the noise or the dropouts change.
        streams = np.random.default_rng(acquisition.seed).spawn(8)
        motion, self._failures, self._noise, tissues, beats, self._flow, self._warps, self._coils = streams
        shape = (slices, len(self.b_values))
        self.shifts = _shifts(heart, acquisition, *shape, motion)
        self.dropped = (self._failures.random(shape) < acquisition.dropouts) & (self.b_values > self.b_values.min())
        axis = np.array(acquisition.turn_axis) / np.linalg.norm(acquisition.turn_axis)
        self.turn = Rotation.from_rotvec(np.radians(acquisition.turn) * axis).as_matrix()
        self._beats = beats.standard_normal((*shape, 2)) * [np.radians(acquisition.beat_turn), acquisition.beat_squeeze]
        irregular = acquisition.texture or acquisition.muscles or acquisition.neighbours or acquisition.residual_fat
        self._body = Body(heart, acquisition, tissues) if irregular else None

    def images(self, number: int, affine: np.ndarray) -> np.ndarray:
        """Take one slice's noisy magnitude images. Returns float32 (images, rows, columns)."""
        acquisition = self._acquisition
        patches = smooth_noise(self._coils, (self._matrix, self._matrix), _NOISE_PATCH_MM / acquisition.pixel)
        noise = acquisition.noise * np.exp(acquisition.noise_variation * (patches - patches.mean()))
        signals = self._signals(number, affine)
        images = np.array([reconstruct(signal, noise, acquisition, self._noise) for signal in signals])
        if acquisition.masked:
            unweighted = images[np.argmin(self.b_values)]
            images *= unweighted > WALL_SIGNAL * self._noise.uniform(0.15, 0.6, unweighted.shape)
        return images

    def _signals(self, number: int, affine: np.ndarray) -> Iterator[np.ndarray]:
        """Yield one slice's images without noise; at twice the resolution if they are to ring."""
        acquisition, chest, pose = self._acquisition, self.chest, self._heart.pose
        fine = 2 if acquisition.ringing else 1
        side = fine * self._matrix
        rows, columns = (np.indices((side, side)).reshape(2, -1) - (fine - 1) / 2) / fine
        centres = to_world(affine, np.column_stack([columns, rows, 0 * rows]))
        phase_direction = affine[:3, 1] / acquisition.pixel
        centres, gain = chest.distort(centres, phase_direction, acquisition.distortion, acquisition.local_distortion)
        gain = gain * chest.coil_gain(centres, acquisition.shading)
        samples = 1 if not acquisition.partial_volume else 5 if acquisition.ringing else 21
        offsets = voxel_offsets(affine / [fine, fine, 1, 1], acquisition.thickness, samples) @ self.turn
        motion = np.column_stack([self.shifts[number], self._beats[number]])
        for volume, (b, direction) in enumerate(zip(self.b_values, self.directions, strict=True)):
            warped = acquisition.beat_warp or acquisition.eddy_currents
            if volume == 0 or warped or np.any(motion[volume] != motion[volume - 1]):
                seen = centres - self._eddy_shift(centres, affine, volume)[:, None] * phase_direction
                places = (seen - self.shifts[number, volume] - chest.centre) @ self.turn + chest.centre
                if acquisition.beat_warp:
                    places += self._beat_warp(places)
                twist, squeeze = self._beats[number, volume]
                beat = Rotation.from_rotvec(twist * pose[:3, 2]).as_matrix()
                if twist or squeeze:
                    local = to_heart(pose, (places - pose[:3, 3]) @ beat + pose[:3, 3])
                    places = to_world(pose, local * np.exp([squeeze, squeeze, 0]))
                content = sample_voxels(self._heart, self._body, places, offsets)
            gradient = direction @ self.turn @ beat
            signal = content.heart_signal(b, gradient, self._blood_gain(places))
            signal *= 1 - acquisition.axial_loss * b / max(self.b_values.max(), 1) * (gradient @ pose[:3, 2]) ** 2
            if self.dropped[number, volume]:
                signal *= _dropout(to_heart(pose, places), self._failures)
            signal += content.other_signal(b)
            if acquisition.organs:
                signal += np.maximum(1 - content.blood - content.muscle, 0) * chest.organs(places, b, acquisition.pixel)
            if acquisition.neighbours:
                chest_wall, share = chest.still_wall(seen, b)
                signal = (1 - share) * signal + chest_wall
            if self._body is not None and acquisition.residual_fat:
                sources = places - acquisition.fat_shift * phase_direction @ self.turn
                fat = self._body.fat_layer[self._body.voxels((sources[:, None] + offsets).reshape(-1, 3))]
                brightness = acquisition.residual_fat * WALL_SIGNAL * np.exp(-1e-3 * b * _FAT_DIFFUSIVITY)
                signal += brightness * fat.reshape(len(places), -1).mean(axis=1)
            yield (gain * signal).reshape(side, side)

    def _eddy_shift(self, points: np.ndarray, affine: np.ndarray, volume: int) -> np.ndarray:
        """Compute the shift (pixels,) in mm along the columns: a shear, a stretch and an offset, one for each axis."""
        axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        gradient = np.sqrt(self.b_values[volume] / max(self.b_values.max(), 1)) * self.directions[volume] @ axes
        across = (points - self.chest.centre) @ axes[:, :2] / self._heart.extent[1, 0]
        return self._acquisition.eddy_currents * (across @ gradient[:2] + gradient[2])

    def _beat_warp(self, places: np.ndarray) -> np.ndarray:
        """Draw one beat's displacements (pixels, 3) across the long axis, in waves as long as the heart."""
        scaled = places / np.ptp(self._heart.extent[:, 2])
        across = np.column_stack([waves(scaled, self._warps) for _ in range(2)])
        return self._acquisition.beat_warp / np.sqrt(2) * across @ self._heart.pose[:3, :2].T

    def _blood_gain(self, places: np.ndarray) -> np.ndarray | float:
        """Draw the factor on the blood's signal in one beat: partly shared, and partly in patches."""
        if not self._acquisition.blood or not self._acquisition.blood_variation:
            return float(self._acquisition.blood)
        patches = waves(places / (0.4 * np.ptp(self._heart.extent[:, 2])), self._flow)
        return np.exp(self._acquisition.blood_variation * (0.8 * self._flow.standard_normal() + 0.6 * patches))


def _plan_slices(heart: Heart, acquisition: Acquisition) -> tuple[list[np.ndarray], int]:
    """Plan the slices, short-axis ones first and from the apex. Returns their affines and the matrix size."""
    low, high = heart.extent
    length = high[2] - low[2]
    motion = 3 * acquisition.breathing + acquisition.free_breathing + 2 * np.linalg.norm(acquisition.offset)
    room = 1.6 if acquisition.organs or acquisition.neighbours else 1.25 if acquisition.muscles else 1.1
    side = acquisition.field_of_view or room * float(np.max(high - low)) + motion
    matrix = 2 * max(1, round(min(side / acquisition.pixel, 2 * MAX_MATRIX) / 2))
    levels = acquisition.slices
    if levels is None:
        levels = int(np.ceil(min(length / acquisition.thickness, MAX_IMAGES)))
        length = levels * acquisition.thickness
    count = (len(levels) if isinstance(levels, tuple) else levels) + acquisition.long_axis_slices
    images = count * sum(acquisition.directions) * acquisition.repeats
    stored = matrix * acquisition.zero_filling
    if stored > MAX_MATRIX or images > MAX_IMAGES or images * stored**2 > MAX_PIXELS:
        pixels = side / acquisition.pixel * acquisition.zero_filling
        raise InputError(
            f"The scan would have {images} images of {pixels:.0f} pixels a side. The limits are "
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
    """Draw the heart's displacements (slices, volumes, 3) in RAS mm."""
    if acquisition.breathing_direction is None:
        direction = heart.pose[:3, :3] @ Rotation.from_euler("yx", [30, 15], degrees=True).apply([0, 0, 1])
    else:
        direction = np.array(acquisition.breathing_direction) / np.linalg.norm(acquisition.breathing_direction)
    together = volumes // acquisition.repeats if acquisition.breath_holds else 1
    breaths = acquisition.breathing * rng.standard_normal((slices, volumes // together, 1)).repeat(together, axis=1)
    if acquisition.free_breathing:
        breaths -= acquisition.free_breathing * (
            np.sin(rng.uniform(0, np.pi, breaths.shape)) ** 4 - np.sin(np.pi / 4) ** 4
        )
    return (
        np.array(acquisition.offset)
        + breaths * direction
        + acquisition.jitter * rng.standard_normal((slices, volumes, 3))
        + acquisition.slice_jitter * rng.standard_normal((slices, 1, 3))
    )


def _dropout(local: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the share of signal (pixels,) that motion during the encoding leaves: less on one side of the heart."""
    side = np.cos(np.arctan2(local[:, 1], local[:, 0]) - rng.uniform(0, 2 * np.pi))
    worst, best = rng.uniform(0.1, 0.4), rng.uniform(0.4, 0.9)
    return worst + (best - worst) * (1 + side) / 2


def reconstruct(
    signal: np.ndarray, noise: np.ndarray, acquisition: Acquisition, rng: np.random.Generator
) -> np.ndarray:
    """Add ringing, the ghost and noise, fill the spectrum with zeros, and combine the coils and the averages.

    signal: (rows, columns), at twice the acquired resolution if it is to ring. noise: its σ in each acquired pixel.
    Returns float32, whose first pixel lies where the first acquired one does.
    """
    if acquisition.ringing:
        signal = truncate_spectrum(signal)
    real, imaginary = noise * rng.standard_normal(
        (2, acquisition.averages, acquisition.coils, *signal.shape), dtype=np.float32
    )
    images = real + 1j * imaginary
    # The sum of squares is the same however the signal is shared among coils of equal noise, so one holds it all.
    # The ghost, which a phase error between the echoes makes, is in quadrature with the image.
    images[:, 0] += signal + 1j * acquisition.ghost * np.roll(signal, len(signal) // 2, axis=0)
    if acquisition.zero_filling > 1:
        for axis in (-2, -1):
            images = resample(images, acquisition.zero_filling * images.shape[axis], axis=axis)
    return np.linalg.norm(images, axis=1).mean(axis=0).astype(np.float32)


def truncate_spectrum(fine: np.ndarray) -> np.ndarray:
    """Halve the resolution of images (..., rows, columns) as a scanner does, which makes their edges ring.

    Each new pixel is centred between the four that it replaces.
    """
    for axis in (-2, -1):
        size = fine.shape[axis]
        frequencies = np.fft.fftfreq(size // 2, 2 / size)
        spectrum = np.moveaxis(np.fft.fft(fine, axis=axis), axis, -1)[..., frequencies.round().astype(int)]
        fine = np.moveaxis(np.fft.ifft(spectrum * np.exp(1j * np.pi * frequencies / size)).real / 2, -1, axis)
    return fine
