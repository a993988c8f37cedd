"""Aligning a slice's images to each other, on pictures in closed form."""

import numpy as np
import pytest

from CardiacFiberLib.motion.slices import align_slices
from CardiacFiberLib.scan.scan import Image, Scan

PIXEL = 2.5
Y, X = (np.indices((72, 72)) - 35.5) * PIXEL


def inside(distance):
    return 1 / (1 + np.exp(np.clip(distance / 0.8, -50, 50)))


def breathing_slice(seed):
    """A textured ring that moves beside a bright chest wall that does not, and the ring's shifts (n, 2) in mm."""
    rng = np.random.default_rng(seed)
    shifts = np.outer(rng.normal(0, 3, 24), [0.6, 0.8])
    images = []
    for volume, (dx, dy) in enumerate(shifts):
        x, y, low = X - dx, Y - dy, volume < 4
        radius = np.hypot(x, y)
        wall = inside(np.abs(radius - 25) - 5) * (1 + 0.3 * np.sin(x / 7) * np.cos(y / 5))
        muscle, blood = inside(np.hypot(x - 13, y) - 5), inside(radius - 20)
        signal = (100 if low else 55) * (wall + muscle) + low * rng.uniform(60, 250) * blood * (1 - muscle)
        signal += 300 * inside(np.abs(X + 0.2 * Y + 52) - 6) + rng.normal(0, 4, X.shape)
        affine = np.diag([PIXEL, PIXEL, 1, 1])
        images.append(Image(np.abs(signal).astype(np.float32), affine, 8, 50 if low else 450, np.eye(3)[0], 0, volume))
    return images, shifts


@pytest.mark.parametrize("seed", range(3))
def test_the_heart_is_followed_past_a_still_chest_wall_and_changing_blood(seed):
    images, shifts = breathing_slice(seed)
    (aligned,) = align_slices(Scan(tuple(images)), {0: np.hypot(X, Y) < 40})
    assert aligned.used.all()
    missed = np.abs(aligned.shifts[:, :2] - (shifts - shifts.mean(axis=0)))
    assert missed.mean() < 0.1 * PIXEL
    assert missed.max() < 0.4 * PIXEL


def test_corrupt_images_stay_out_of_the_mean():
    images, _ = breathing_slice(4)
    images[10].pixels[:] *= 0.5
    images[15].pixels[:] = np.random.default_rng(0).permuted(images[15].pixels)
    (aligned,) = align_slices(Scan(tuple(images)), {0: np.hypot(X, Y) < 40}, dropped=[20])
    assert {index for index, reason in enumerate(aligned.rejected) if reason} == {10, 15, 20}
    assert aligned.rejected[10] == "signal dropout"
    assert np.allclose(aligned.mean(), np.delete(aligned.pixels, [0, 1, 2, 3, 10, 15, 20], axis=0).mean(axis=0))
