"""Simulated images against the signal equation."""

import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.heart import WALL
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan


def test_a_clean_image_follows_the_signal_equation_at_its_stated_shift():
    heart = make_phantom("smooth")
    simulated = simulate_scan(heart, "paper", slices=1, noise=0.0, directions=6)
    for image, shift in zip(simulated.scan.images, simulated.alignment.shifts, strict=True):
        points = image.positions().reshape(-1, 3) - shift
        wall = heart.label(points) == WALL
        expected = 100 * np.exp(-image.b * 1e-3 * (1 + 0.6 * (heart.fiber(points[wall]) @ image.direction) ** 2))
        assert np.allclose(image.pixels.ravel()[wall], expected, rtol=1e-3)
        assert not image.pixels.ravel()[~wall].any()


def test_the_background_is_rayleigh_noise_and_the_seed_decides_it():
    first, same, other = (simulate_scan(make_phantom(), slices=1, seed=seed).scan for seed in (1, 1, 2))
    assert np.mean([image.pixels[:4] for image in first.images]) == pytest.approx(7 * np.sqrt(np.pi / 2), rel=0.04)
    assert np.array_equal(first.images[3].pixels, same.images[3].pixels)
    assert not np.array_equal(first.images[3].pixels, other.images[3].pixels)


def test_any_field_is_scanned_as_asked_and_fitted_back(tmp_path, result_folder):
    case = cf.simulate(result_folder, tmp_path / "scan", slices=3, long_axis_slices=1, directions=9, pixel=3, noise=2)
    scan = read_scan(case.scans)
    assert len(scan.images) == 40
    assert np.allclose(scan.images[0].spacing, 3)
    assert cf.compare(cf.fit(case.scans, case.anatomy, mesh_size=3.5), case.truth).mean < 6


@pytest.mark.parametrize("options", [{"slices": 0}, {"noise": -1}, {"pixel": 0.001}, {"preset": "x"}, {"colour": 1}])
def test_an_impossible_scan_is_refused(tmp_path, options):
    with pytest.raises(cf.InputError):
        cf.simulate(out=tmp_path / "scan", **options)
    assert not list(tmp_path.iterdir())
