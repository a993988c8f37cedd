"""The routine protocols, the scanner's reconstruction and infarcts, each against its closed form."""

import numpy as np
import pytest
from scipy.special import gamma

from CardiacFiberLib.simulation.acquisition import make_acquisition
from CardiacFiberLib.simulation.heart import WALL, to_world
from CardiacFiberLib.simulation.phantom import draw_patient, make_phantom
from CardiacFiberLib.simulation.scanner import reconstruct, simulate_scan


def pure_noise(**options):
    acquisition = make_acquisition(**options)
    return reconstruct(np.zeros((96, 96)), np.ones((96, 96)), acquisition, np.random.default_rng(0))


@pytest.mark.parametrize("coils", [1, 12])
def test_the_floor_of_a_sum_of_squares_is_the_mean_of_a_chi_distribution(coils):
    assert pure_noise(coils=coils).mean() == pytest.approx(np.sqrt(2) * gamma(coils + 0.5) / gamma(coils), rel=0.02)


def test_averaging_magnitudes_lowers_the_noise_but_not_the_floor():
    one, six = pure_noise(), pure_noise(averages=6)
    assert six.mean() == pytest.approx(one.mean(), rel=0.02)
    assert six.std() == pytest.approx(one.std() / np.sqrt(6), rel=0.04)


def test_zero_filling_keeps_the_acquired_pixels_and_their_places():
    plain, filled = (simulate_scan(make_phantom(), slices=1, directions=3, zero_filling=n).scan for n in (1, 2))
    assert np.allclose(filled.images[1].pixels[::2, ::2], plain.images[1].pixels, atol=1e-3)
    assert np.allclose(filled.images[1].positions()[::2, ::2], plain.images[1].positions())


def test_the_images_of_a_breath_hold_share_their_shift():
    options = {"slices": 1, "repeats": 3, "jitter": 0.0, "pixel": 8.0, "muscles": False, "neighbours": False}
    simulated = simulate_scan(make_phantom("clinic"), "steam", texture=0.0, **options)
    assert simulated.scan.b.tolist() == 3 * ([150] + 6 * [600])
    shifts = simulated.alignment.shifts.reshape(3, 7, 3)
    assert np.ptp(shifts, axis=1).max() == 0
    assert np.ptp(shifts, axis=0).max() > 0.5


def test_a_dense_scar_is_thin_and_has_the_stated_tissue():
    scarred, healthy = make_phantom("dense-scar"), make_phantom("patient")
    nu, phi = (np.array([value]) for value in scarred.lesion.centre)
    inner, outer = (to_world(healthy.pose, healthy.shape.position(np.array([depth]), nu, phi)) for depth in (0.0, 1.0))
    across = inner + np.linspace(0, 1, 200)[:, None] * (outer - inner)
    assert np.mean(scarred.label(across) == WALL) == pytest.approx(0.65, abs=0.02)
    sick, well = scarred.truth(inner), healthy.truth(inner)
    assert [sick[name] / well[name] for name in ("md", "fa")] == pytest.approx([1.8, 0.5], rel=1e-3)
    assert sick["helix_angle"] - well["helix_angle"] == pytest.approx(-35, abs=1)
    assert make_phantom("subendocardial").truth(np.vstack([inner, outer]))["lesion"] == pytest.approx([1, 0], abs=1e-3)


def test_a_patient_keeps_the_helix_and_the_muscle_in_systole():
    relaxed, contracted = (draw_patient(3, "steam", systole=systole) for systole in (False, True))
    assert contracted.shape.thickness > 1.25 * relaxed.shape.thickness
    assert contracted.endo_helix == relaxed.endo_helix
    truth = contracted.truth(contracted.mesh(8.0)[0])
    assert [truth["md"].mean(), truth["fa"].mean()] == pytest.approx([1.10, 0.56], abs=0.005)
