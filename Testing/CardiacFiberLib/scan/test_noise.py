"""The resolution, the level and the floor of the noise, against those with which the images were made."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, special, stats

from CardiacFiberLib.scan.noise import Noise, at_acquired_resolution, estimate_noise
from CardiacFiberLib.scan.scan import Image, Scan

SIDE = 48
ROWS, COLUMNS = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
RADIUS = np.hypot(ROWS, COLUMNS)
SD = 1 + 0.3 * np.exp(-(RADIUS**2) / 400)
WALL = (RADIUS > 7) & (RADIUS < 12)


def breathing_ring(coils=1, averages=1, repeats=2, shape=(SIDE, SIDE), seed=0):
    """A slice through a ring and a liver that move. Its complex images are filled with zeros up to `shape`."""
    rng = np.random.default_rng(seed)
    directions, images = stats.uniform_direction(3).rvs(14, rng), []
    affine = np.diag([2.5 * SIDE / shape[1], 2.5 * SIDE / shape[0], 1, 1])
    for volume in range(14 * repeats):
        radius, b = np.hypot(ROWS - rng.normal(), COLUMNS - rng.normal()), 50 if volume % 14 < 2 else 450
        tissue = special.expit(4 * (radius - 6)) * special.expit(4 * (13 - radius)) + special.expit(COLUMNS - 15)
        values = SD * (rng.normal(size=(averages, coils, SIDE, SIDE, 2)) @ [1, 1j])
        values[:, 0] += 16 * tissue * np.exp(-1.5e-3 * b * (1 + 0.3 * rng.normal() * np.sin(COLUMNS / 9 + volume)))
        values = signal.resample(signal.resample(values, shape[0], axis=2), shape[1], axis=3)
        pixels = np.linalg.norm(values, axis=1).mean(axis=0).astype(np.float32)
        images.append(Image(pixels, affine, 8.0, b, directions[volume % 14], 0, volume))
    return Scan(tuple(images))


def with_pixels(scan, change):
    return Scan(tuple(replace(image, pixels=change(image)) for image in scan.images))


@pytest.mark.parametrize("shape", [(96, 96), (72, 130), (48, 80)])
def test_zero_filled_images_return_to_the_acquired_pixels_in_the_same_field_of_view(shape):
    scan = breathing_ring(shape=shape)
    acquired = at_acquired_resolution(scan)
    first, new = scan.images[0], acquired.images[0]
    assert new.spacing == pytest.approx([2.5, 2.5], rel=0.06)
    assert new.positions().mean(axis=(0, 1)) == pytest.approx(first.positions().mean(axis=(0, 1)), abs=1e-4)
    assert new.spacing * new.pixels.shape[::-1] == pytest.approx([120, 120])
    assert estimate_noise(acquired)[0].sd.mean() == pytest.approx(SD.mean(), rel=0.1)


@pytest.mark.parametrize("kind", [{}, {"coils": 12}, {"averages": 6, "repeats": 1}])
def test_images_that_were_not_interpolated_stay_as_they_are(kind):
    scan = breathing_ring(**kind)
    assert at_acquired_resolution(scan) is scan


@pytest.mark.parametrize(("coils", "averages", "repeats"), [(1, 1, 2), (4, 1, 2), (16, 1, 2), (1, 6, 1)])
def test_the_level_and_the_floor_are_those_of_the_reconstruction(coils, averages, repeats):
    noise = estimate_noise(breathing_ring(coils, averages, repeats))[0]
    assert np.mean(noise.sd[WALL] / SD[WALL]) == pytest.approx(averages**-0.5, rel=0.08)
    assert noise.sd[WALL].mean() > 1.08 * noise.sd[RADIUS > 24].mean()
    assert noise.floor_ratio == pytest.approx(stats.chi(2 * coils).mean() * averages**0.5, rel=0.06)
    assert abs(noise.kept_share - (2 * coils - 1) / stats.chi(2 * coils).mean() ** 2) < noise.kept_share_error


@pytest.mark.parametrize("coils", [1, 4, 16])
def test_the_expected_magnitude_is_that_of_a_noncentral_chi(coils):
    floor, signals = stats.chi(2 * coils).mean(), np.array([0.01, 1, 2, 4, 8, 20])
    noise = Noise(np.ones(6), floor, (2 * coils - 1) / floor**2)
    means = np.sqrt(stats.ncx2(2 * coils, signals**2).ppf((np.arange(400)[:, None] + 0.5) / 400)).mean(axis=0)
    assert noise.magnitude(signals)[0] == pytest.approx(means, rel=0.01)
    assert noise.signal(means)[2:] == pytest.approx(signals[2:], rel=0.03)


def test_tissue_within_a_mask_is_not_taken_for_the_floor():
    noise = estimate_noise(with_pixels(breathing_ring(), lambda image: image.pixels * (WALL | (COLUMNS > 17))))[0]
    assert noise.floor_ratio == pytest.approx(np.sqrt(np.pi / 2))
    # Patches that are mostly masked show too little of the noise.
    assert 0.6 < np.mean(noise.sd[WALL] / SD[WALL]) < 1.1


def test_an_image_that_is_left_out_has_no_say():
    scan = breathing_ring(shape=(96, 96))
    spoilt = with_pixels(scan, lambda image: 1e4 * (np.indices((96, 96))[0] % 2) if image.volume == 5 else image.pixels)
    first, second = (estimate_noise(at_acquired_resolution(each, [5]), [5])[0] for each in (scan, spoilt))
    assert np.array_equal(first.sd, second.sd)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (5, 5), (40, 40)])
@pytest.mark.parametrize("level", [0.0, 7.0])
def test_tiny_and_blank_images_have_a_finite_level(shape, level):
    scan = with_pixels(breathing_ring(repeats=1), lambda image: np.full(shape, level, np.float32))
    for part in (scan, Scan(scan.images[:1])):
        sd = estimate_noise(at_acquired_resolution(part))[0].sd
        assert sd.shape == shape
        assert np.all((sd > 0) & (sd < 0.01))


def test_the_shared_maps_of_a_volume_follow_a_level_that_changes_from_slice_to_slice():
    ring, levels, images = breathing_ring(repeats=1), np.linspace(1, 2, 40), []
    for number, level in enumerate(levels):
        affine = ring.images[0].affine.copy()
        affine[2, 3] = 2.5 * number
        # The first slice is masked away, and must not speak for its neighbours.
        gain = np.float32(level * (number > 0))
        images += [replace(image, pixels=gain * image.pixels, affine=affine, slice=number) for image in ring.images]
    noises, alone = estimate_noise(Scan(tuple(images))), estimate_noise(ring)[0].sd[WALL].mean()
    assert [noises[number].sd[WALL].mean() / alone for number in range(1, 40)] == pytest.approx(levels[1:], rel=0.05)
    assert len({id(noise) for noise in noises.values()}) < 20
