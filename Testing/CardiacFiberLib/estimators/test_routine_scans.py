"""The two clinical protocols, in diseased hearts: from the simulator, and from the reference data."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.patients import fit_case

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import draw_patient
from CardiacFiberLib.simulation.scanner import simulate_scan


@pytest.mark.parametrize(("preset", "kind", "seed"), [("steam", "infarct", 31), ("spin-echo", "dense-scar", 32)])
def test_the_field_keeps_an_infarct(preset, kind, seed):
    heart = replace(draw_patient(seed, preset, kind=kind, systole=True), fine_variation=0.0)
    ventricle = ventricle_from_labels(*label_image(heart, 1.2), mesh_size=2.5)
    scan = simulate_scan(heart, preset, slices=(0.56,), seed=seed).scan
    field, truth, image = fit_scan(scan, ventricle).field, heart.truth(ventricle.points), scan.images[0]
    in_slice = np.abs((ventricle.points - image.affine[:3, 3]) @ image.normal) < 4
    core, remote = in_slice & (truth["lesion"] > 0.8), in_slice & (truth["lesion"] < 0.05)

    true_fibers, inner = heart.fiber(ventricle.points), ventricle.depth < 1 / 3
    true_helix = np.degrees(angles_from_fibers(ventricle.frame, true_fibers)[0])
    bias = (field.helix_angle - true_helix + 90) % 180 - 90
    change, lost = (one[core & inner].mean() - one[remote & inner].mean() for one in (truth["helix_angle"], bias))
    assert change < -15
    assert 0.7 < 1 + lost / change < 1.3

    md = np.trace(field.tensor, axis1=1, axis2=2) / 3
    assert [md[core].mean(), md[remote].mean()] == pytest.approx(
        [truth["md"][one].mean() for one in (core, remote)], 0.1
    )
    assert np.mean((angle_between(field.fiber, true_fibers) < field.uncertainty)[in_slice]) > 0.85


@pytest.mark.parametrize(("anatomy", "name"), [("cine", "p41-infarct-steam"), ("mask", "p49-dense-scar-se")])
def test_infarcts_that_other_code_simulated(shared, tmp_path, anatomy, name):
    found = fit_case(anatomy, name, tmp_path)
    assert found["error"] < (6.8 if anatomy == "cine" else 9)
    assert found["kept"] > 0.7
    assert min(found["held"], found["held_in_scar"]) > 0.85
    if anatomy == "cine":  # with a mask, an infarcted heart's cones are wider than need be; see docs/validation.md
        assert found["cone"] < 3 * found["error"]
    assert found["intervals"].max() < 10
