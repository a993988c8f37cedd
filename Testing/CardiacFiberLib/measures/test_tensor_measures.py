"""MD, FA, E2A and the others, as they come from the images."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.field.measures import WallTensors
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.measures.tensors import track_pixels
from CardiacFiberLib.measures.wall import point_measures
from CardiacFiberLib.scan.noise import Noise
from CardiacFiberLib.signal.tensor_fit import TensorModel, to_vectors
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import Lesion, make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan


def test_the_scalars_are_those_of_the_eigenvalues():
    values = -np.sort(-np.random.default_rng(0).uniform(0.3, 2.5, (50, 3)))
    values[:2] = [2, 1, 1], [2, 2, 1]
    axes = Rotation.random(50, 0).as_matrix()
    tensors = WallTensors(axes * values[:, None] @ axes.mT, axes[..., 0])
    assert np.allclose(tensors.eigenvalues.T, values, atol=1e-6)
    assert np.allclose(tensors.fa, np.sqrt(4.5 * values.var(axis=1) / np.sum(values**2, axis=1)))
    assert tensors.mode[:2] == pytest.approx([1, -1])


@pytest.mark.parametrize("sign", [1, -1])
def test_e2a_is_positive_towards_the_epicardium_whatever_the_fibers_sign(sign):
    # For a circumferential fiber, x = r x c = l.
    fiber, sheet = np.array([1.0, 0, 0]), np.array([0, np.cos(0.5), np.sin(0.5)])
    tensor = np.eye(3) + np.outer(fiber, fiber) + 0.3 * np.outer(sheet, sheet)
    assert WallTensors(tensor[None], sign * fiber[None]).e2a == pytest.approx([np.degrees(0.5)])


def test_the_tensor_fit_knows_its_noise_and_resists_an_outlier():
    rng, tensor = np.random.default_rng(0), np.diag([2.05, 1.35, 0.95])
    b, directions = np.repeat([50.0, 450.0], [6, 30]), Rotation.random(36, 0).as_matrix()[:, 0]
    clean = np.exp(-1e-3 * b * np.einsum("ni,ij,nj->n", directions, tensor, directions))
    signals = np.hypot(clean + rng.normal(0, 0.04, (1500, 36)), rng.normal(0, 0.04, (1500, 36)))
    model = TensorModel(b, directions)
    noise = Noise(np.full(1500, 0.04))
    fit = model.estimate(signals, noise, 1.4)
    assert fit.tensor.mean(axis=0) == pytest.approx(to_vectors(tensor), abs=0.02)
    assert np.diag(fit.covariance.mean(axis=0)) == pytest.approx(fit.tensor.var(axis=0), rel=0.15)
    signals[:, 10] *= 2
    assert model.estimate(signals, noise, 1.4).tensor.mean(axis=0) == pytest.approx(to_vectors(tensor), abs=0.04)


def test_the_summary_is_the_phantoms_tissue(plain, phantom):
    row, eigenvalues = plain.wall_row, np.linalg.eigvalsh(phantom.tensor(plain.field.ventricle.points[:1]))[0]
    assert [row["md"], row["fa"], row["e2a"]] == pytest.approx([1.45, 0.36, 25], rel=0.04, abs=0.01)
    assert [row[f"lambda{k}"] for k in (3, 2, 1)] == pytest.approx(eigenvalues, abs=0.05)
    assert abs(row["e2a_signed"]) == pytest.approx(25, abs=3)
    assert (row["caution"], plain.notes) == ("", ())


def test_wall_thickness_is_the_length_of_a_ray_through_the_wall(phantom, phantom_field):
    ventricle, steps = phantom_field.ventricle, np.arange(-12, 12, 0.1)[:, None]
    for row in Measures(phantom_field).segment_rows[:16:5]:
        own = np.flatnonzero((ventricle.aha_segment == row["segment"]) & (np.abs(ventricle.depth - 0.5) < 0.25))
        rays = ventricle.points[own, None] + steps * ventricle.frame[own, None, 2]
        assert row["wall_thickness"] == pytest.approx(24 * np.mean(phantom.label(rays.reshape(-1, 3)) == 1), abs=0.35)


def test_the_snr_is_the_low_b_signal_over_the_noise(measured):
    row = measured(slices=(0.55,), noise=4.0, shading=0.0, breathing=0.0, jitter=0.0).wall_row
    assert row["snr"] == pytest.approx(100 * np.exp(-0.05 * 1.45) / 4, rel=0.1)


def test_wall_thickness_changes_no_measure_but_anisotropy_does():
    def summary(**changes):
        heart = make_phantom("clinic", **changes)
        ventricle = ventricle_from_labels(*label_image(heart, 1.5), mesh_size=3.5)
        simulated = simulate_scan(heart, "clinic", slices=(0.5, 0.7), repeats=1, noise=3.0)
        return Measures(
            FiberField(ventricle, heart.fiber(ventricle.points)), simulated.scan, simulated.alignment
        ).wall_row

    thin, thick, weak = summary(thickness=8.0), summary(thickness=14.0), summary(diffusivities=(1.96, 1.35, 1.04))
    assert thin["md"] == pytest.approx(thick["md"], rel=0.02)
    assert thin["fa"] == pytest.approx(thick["fa"], abs=0.015)
    assert thick["fa"] - weak["fa"] == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("angle", [18.0, 62.0])
def test_sheetlets_that_lean_both_ways_keep_their_angle(measured, angle):
    measures = measured({"sheet_angle": angle, "sheet_patches": 20.0})
    assert 0.2 < np.mean(measures.pixels.values["e2a_signed"] > 0) < 0.8
    assert measures.wall_row["e2a"] == pytest.approx(angle, abs=4)
    rows = [row for row in measures.segment_rows if row["e2a_ci95"]]
    assert len(rows) >= 5
    assert sum(abs(row["e2a"] - angle) > row["e2a_ci95"] for row in rows) <= 1


def test_a_heart_without_sheetlets_has_no_e2a(measured, phantom_field):
    measures = measured({"diffusivities": (2.1, 1.125, 1.125)})
    for row in (measures.wall_row, *measures.segment_rows, *measures.slice_rows):
        assert all(value is None for name, value in row.items() if name.startswith("e2a"))
    assert measures.wall_row["fa"] == pytest.approx(0.37, abs=0.02)
    assert np.isnan(measures.pixels.values["e2a"]).all()
    tensor = np.eye(3) + phantom_field.fiber[:, :, None] * phantom_field.fiber[:, None]
    assert np.isnan(point_measures(replace(phantom_field, tensor=tensor))["e2a"]).all()


def test_seven_images_a_slice_do_not_inflate_fa(measured):
    row = measured(
        slices=(0.45, 0.6, 0.75), b_values=(0, 450), directions=(1, 6), repeats=1, dropouts=0.0, noise=2.5
    ).wall_row
    assert row["fa"] == pytest.approx(0.36, abs=0.025)
    assert row["snr"] == pytest.approx(100 / 2.5, rel=0.25)


def test_fibrosis_shows_in_its_segment_and_is_no_artefact(phantom_field):
    simulated = simulate_scan(make_phantom("fibrosis"), "clinic", slices=(0.45, 0.6))
    measures = Measures(phantom_field, simulated.scan, simulated.alignment)
    rows = [row for row in measures.segment_rows if row["md_ci95"]]
    high, low = max(rows, key=lambda row: row["md"]), min(rows, key=lambda row: row["fa"])
    assert high["name"] == low["name"] == "mid inferolateral"
    assert high["md"] - high["md_ci95"] > 1.5
    assert low["fa"] < 0.33
    assert measures.notes == ()


def test_nominal_b_values_give_no_diffusivities(plain):
    measures = Measures(plain.field, replace(plain.scan, exact_b=False), plain.alignment)
    assert all(row["md"] is row["lambda1"] is None for row in (measures.wall_row, *measures.slice_rows))
    assert measures.wall_row["fa"] == plain.wall_row["fa"]


def test_a_warp_that_is_a_translation_acts_as_a_shift(plain):
    scan, alignment = plain.scan, plain.alignment
    moves = np.random.default_rng(0).normal(0, 2, (len(scan.images), 2)) @ scan.images[0].affine[:3, :2].T / 2.5
    warps = {k: np.broadcast_to(move, (*scan.images[k].pixels.shape, 3)) for k, move in enumerate(moves)}
    warped = Measures(plain.field, scan, replace(alignment, shifts=alignment.shifts + moves, warps=warps)).wall_row
    assert [warped[name] for name in ("md", "fa")] == pytest.approx(
        [plain.wall_row[n] for n in ("md", "fa")], rel=0.015
    )


def test_a_pixel_is_followed_through_beats_that_turn_the_heart(plain):
    scan, images = plain.scan, np.flatnonzero(plain.scan.slices == 0)
    turns = np.random.default_rng(0).normal(0, 0.05, (len(scan.images), 1)) * scan.images[0].normal
    alignment = replace(plain.alignment, inplane_transforms=Rotation.from_rotvec(turns).as_matrix())
    places, points = track_pixels(scan, alignment, images, np.array([[20, 30], [41, 25]]))
    for column, index in enumerate(images):
        assert np.allclose(
            np.c_[places[:, column], [0, 0], [1, 1]] @ alignment.affine(scan, index)[:3].T, points[:, column]
        )
    assert np.allclose(np.cross(points - points[:, :1], scan.images[0].normal), 0, atol=1e-5)


def test_a_slice_across_the_base_does_not_bias_md(measured):
    row = measured(slices=(0.6, 1.0), repeats=1, b_values=(0, 450)).wall_row
    assert row["md"] == pytest.approx(1.45, rel=0.03)


@pytest.mark.parametrize(
    "reconstruction",
    [
        {"coils": 12},
        {"averages": 6, "repeats": 1, "noise": 16.0},
        {"directions": (3, 6), "repeats": 1, "slices": (0.4, 0.5, 0.6, 0.7)},
    ],
    ids=["sum of squares", "averaged", "nine images"],
)
def test_the_floor_and_few_images_bias_neither_md_nor_fa(measured, reconstruction):
    options = {"noise": 8.0, "dropouts": 0.0, "ringing": True, "shading": 0.0} | reconstruction
    row = measured(**options).wall_row
    assert row["md"] == pytest.approx(1.45, abs=min(row["md_ci95"], 0.06 * 1.45))
    assert row["fa"] == pytest.approx(0.36, abs=0.035)
    assert row["snr"] == pytest.approx(93 / options["noise"] * options.get("averages", 1) ** 0.5, rel=0.15)


def test_zero_filling_adds_no_pixels_to_the_tables_and_the_maps_stay_on_the_scans_grid(measured):
    acquired, filled = (measured(slices=(0.55,), repeats=1, zero_filling=factor) for factor in (1, 2))
    assert len(filled.pixels) == pytest.approx(len(acquired.pixels), rel=0.1)
    assert len(filled.slices[0].pixels) == pytest.approx(4 * len(acquired.slices[0].pixels), rel=0.15)
    for name in ("md", "fa", "snr"):
        assert filled.wall_row[name] == pytest.approx(acquired.wall_row[name], rel=0.05)


def test_a_dense_scar_is_neither_dropped_as_blood_nor_marked(phantom_ventricle):
    heart = make_phantom("clinic", lesion=Lesion(md_factor=1.8, fa_factor=0.65, helix_loss=35.0))
    simulated = simulate_scan(heart, "clinic", slices=(0.45, 0.6), ringing=True)
    points = phantom_ventricle.points
    measures = Measures(FiberField(phantom_ventricle, heart.fiber(points)), simulated.scan, simulated.alignment)
    pixels = measures.pixels
    truth = heart.truth(points[pixels.values["node"]])
    for zone in (truth["lesion"] > 0.9, truth["lesion"] < 0.05):
        assert pixels.where(zone).typical("md") == pytest.approx(truth["md"][zone].mean(), rel=0.05)
    assert measures.wall_row["md"] == pytest.approx(truth["md"].mean(), rel=0.04)
    assert measures.notes == ()


def test_very_bright_blood_leaves_md_within_its_interval(measured):
    row = measured(b_values=(0, 450), blood=4.0, ringing=True, slices=(0.55,)).wall_row
    assert abs(row["md"] - 1.45) < row["md_ci95"] < 0.2
