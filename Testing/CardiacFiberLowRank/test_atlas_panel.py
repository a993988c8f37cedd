"""Building, exploring and fitting an atlas, by the panel's buttons and from the console."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from benchmarks.cohorts import write_listed_study
from SlicerHost.user import choose, click, open_scene, save_scene, wait_for

import CardiacFiberLib as cf
from CardiacFiberLib.atlas.hearts import labelled_mesh
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.scene.atlas import layouts as atlas_layouts


@pytest.fixture(scope="module")
def hearts(tmp_path_factory, phantom, phantom_ventricle):
    """Three training fields and the phantom's own, under the names that the manual uses."""
    folder = tmp_path_factory.mktemp("hearts")
    for name, endo, epi in (("heart1", 55, -45), ("heart2", 75, -50), ("heart3", 62, -68), ("sparse", 65, -55)):
        fiber = replace(phantom, endo_helix=endo, epi_helix=epi).fiber(phantom_ventricle.points)
        write_mesh(labelled_mesh(FiberField(phantom_ventricle, fiber), synthetic=True), folder / f"{name}.vtu")
    return sorted(folder.iterdir())


def run(panel, button, *answers):
    click(button, *answers)
    wait_for(panel)
    assert panel.logic.worker.job.error is None


def test_the_manuals_console_lines_run(module, hearts, monkeypatch, error_of):
    manual = (Path(module.__file__).parents[1] / "docs" / "atlases.md").read_text(encoding="utf-8")
    lines = re.search(r"```python\n(from CardiacFiberLowRank.*?)```", manual, re.S)[1]
    assert lines.strip() in textwrap.dedent(module.CardiacFiberLowRankLogic.__doc__.split("\n", 1)[1])
    monkeypatch.chdir(hearts[0].parent)
    exec(lines)
    assert cf.load_atlas("atlas.npz").synthetic
    assert error_of(cf.load_result("result").field) < 2


def test_an_atlas_is_built_explored_fitted_and_kept_in_the_scene(panel, hearts, case, tmp_path, error_of):
    build, explore = panel.atlas.ui, panel.explore.ui
    assert (build.buildButton.enabled, build.buildButton.text) == (False, "Add at least 2 hearts")
    click(panel.hearts.ui.filesButton, hearts[:3])
    run(panel, panel.hearts.ui.coordinatesButton)
    assert atlas_layouts.COORDINATES.is_shown

    click(build.buildButton)
    click(panel.atlas.status.ui.cancelButton)
    assert panel.logic.atlas is None
    build.methodBox.currentIndex = 1
    run(panel, build.buildButton)
    assert "POD atlas of 3 SYNTHETIC hearts" in build.summaryLabel.text
    fibers = panel.logic.atlas.group.find("Fibers along the mode")
    before = np.mean(np.abs(slicer.util.arrayFromModelPointData(fibers, "helix_angle")))
    explore.deviationSlider.value = 2.0
    assert abs(np.mean(np.abs(slicer.util.arrayFromModelPointData(fibers, "helix_angle"))) - before) > 0.2
    choose(explore.componentBox, "Radial")
    run(panel, explore.evaluateButton)
    assert "Training mean" in explore.errorsLabel.text

    save_scene(tmp_path / "scene.mrb")
    open_scene(tmp_path / "scene.mrb")
    panel.refresh()
    assert (explore.componentBox.currentText, explore.deviationSlider.value) == ("Radial", 2.0)
    click(build.saveButton, tmp_path / "atlas.npz")
    assert cf.load_atlas(tmp_path / "atlas.npz").model.method == "pod"
    click(panel.target.ui.filesButton, hearts[3])
    run(panel, panel.field_fit.ui.fitButton)
    assert atlas_layouts.COMPARISON.is_shown
    assert error_of(panel.logic.result.result.field) < 2

    run(panel, panel.anatomy.ui.loadButton, case.labels)
    panel.anatomy.ui.meshSizeBox.value = 4.0
    assert panel.fit.ui.fitButton.text == "Lay the atlas's mean on the anatomy"
    run(panel, panel.fit.ui.fitButton)
    assert not panel.logic.result.result.field.measured.any()
    assert error_of(panel.logic.result.result.field) < 3


def test_a_study_asks_for_its_group_and_phase_and_lists_those_hearts(panel, phantom_field, tmp_path):
    rows = [
        (f"{n}-{phase}", n, group, phase, "", "done")
        for n, group in zip("abc", ("control", "control", "HCM"), strict=True)
        for phase in ("ED", "ES")
    ]
    rows.append(("d-ES", "d", "control", "ES", "", "failed"))
    field = replace(phantom_field, tensor=None, measured=phantom_field.ventricle.longitudinal > 0.5)
    click(panel.hearts.ui.folderButton, write_listed_study(rows, [field] * len(rows), tmp_path / "study"))
    status = panel.hearts.status
    assert [button.text for button in status.buttons[:2]] == [
        "control, diastole: 2 hearts",
        "control, systole: 2 hearts",
    ]
    click(status.buttons[1])
    assert [heart.file.field.name for heart in panel.logic.hearts.all()] == ["a-ES", "b-ES"]
    assert "1 case whose fit failed" in status.ui.warningsLabel.text
    assert panel.atlas.ui.buildButton.enabled


def test_a_damaged_atlas_is_named(panel, tmp_path):
    (tmp_path / "broken.npz").write_bytes(b"PK no atlas")
    click(panel.atlas.ui.openButton, tmp_path / "broken.npz")
    assert "broken.npz" in panel.atlas.status.ui.messageLabel.text
    assert panel.logic.atlas is None
