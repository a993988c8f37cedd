"""From files to fibers, by the panel's buttons and from the console."""

import json
import os

import numpy as np
import pytest
import slicer
from SlicerHost import application, dialogs
from SlicerHost.user import choose, click, open_scene, save_scene, wait_until

import CardiacFiberLib as cf
from CardiacFiberLib.scene import layout


def test_the_self_test(module):
    module.CardiacFiberMLFETest().runTest()
    assert slicer.util.getNode("Fibers (mlfe)")
    assert "Synthetic cardiac diffusion scan" in [sample["sampleName"] for sample in application.samples]


def test_three_buttons_lead_from_files_to_fibers_and_a_saved_scene_fits_again(panel, case, error_of, tmp_path):
    fit = panel.fit.ui.fitButton
    assert (fit.enabled, fit.text) == (False, "Choose a scan and an anatomy")
    click(panel.scan.ui.filesButton, case.scans)
    assert panel.scan.ui.summaryLabel.text.startswith("4 slices, 12 directions")
    assert (fit.enabled, fit.text) == (False, "Choose an anatomy")
    click(panel.anatomy.ui.loadButton, case.labels)
    assert panel.axis.ui.axisLabel.text.startswith("Proposed")
    panel.anatomy.ui.meshSizeBox.value = 3.5
    panel.method.ui.phiMaxBox.value = 15.0
    click(fit)
    assert (fit.enabled, fit.text) == (False, "Fitting…")
    wait_until(lambda: fit.enabled)
    first = panel.logic.result.result.field
    assert error_of(first) < 5
    assert "Helix angle" in panel.results.ui.figuresLabel.text

    choose(panel.results.ui.colourBox, "FA")
    save_scene(tmp_path / "scene.mrb")
    open_scene(tmp_path / "scene.mrb")
    panel.refresh()
    assert (panel.method.ui.phiMaxBox.value, panel.results.ui.colourBox.currentText) == (15.0, "FA")
    assert slicer.app.layoutManager().layout == layout.PATCH_RESULT.number
    assert panel.logic.result.group.find("Fibers").GetMesh().GetNumberOfCells() > 0
    click(fit)
    wait_until(lambda: fit.enabled)
    assert panel.logic.result.node.GetName() != "Fibers (mlfe)"
    assert cf.compare(panel.logic.result.result, first).mean < 0.1


def test_a_result_is_restyled_saved_reported_and_compared(panel, result_folder, tmp_path):
    ui = panel.results.ui
    click(ui.openButton, result_folder)
    view = panel.logic.result
    choose(ui.shapeBox, "Glyphs")
    counts = [view.group.find("Fibers").GetMesh().GetNumberOfCells()]
    ui.depthRange.setValues(0.0, 30.0)
    counts.append(view.group.find("Fibers").GetMesh().GetNumberOfCells())
    assert 0 < counts[1] < 0.6 * counts[0]
    assert np.median(slicer.util.arrayFromModelPointData(view.group.find("Fibers"), "helix_angle")) > 30
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    assert len({hierarchy.GetItemParent(hierarchy.GetItemByDataNode(n)) for n in view.group.members().values()}) == 1

    click(ui.saveButton, tmp_path / "saved")
    assert (tmp_path / "saved" / "fibers.vtu").read_bytes() == (result_folder / "fibers.vtu").read_bytes()
    click(ui.otherFolderButton, tmp_path / "saved")
    assert "differ by 0.0°" in panel.results.compare_status.ui.messageLabel.text
    click(ui.reportButton, tmp_path / "report.html")
    wait_until(lambda: not panel.logic.worker.busy)
    assert dialogs.opened_urls == [str(tmp_path / "report.html")]
    assert "Nagler" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_transfer_and_batch_run_from_the_panel(panel, result_folder, case, tmp_path):
    click(panel.results.ui.openButton, result_folder)
    transfer = panel.results.transfer
    choose(transfer.ui.formatBox, "openCARP")
    for source, name, share in (("Measured, with the rule elsewhere", "a", 1), ("The rule alone", "b", 0)):
        choose(transfer.ui.sourceBox, source)
        click(transfer.ui.transferButton, tmp_path / name)
        wait_until(lambda: not panel.logic.worker.busy)
        assert f"{name}.lon" in transfer.status.ui.messageLabel.text
        assert np.loadtxt(tmp_path / f"{name}_measured.dat").mean() == pytest.approx(share)

    (tmp_path / "cohort.csv").write_text(f"case,anatomy,mesh_size\na,{case.labels},5\nb,none.nii,5\n", encoding="utf-8")
    batch = panel.batch
    panel.logic.configure(method="rule", endo_angle=75, myocardium="9")
    click(batch.ui.cohortButton, tmp_path / "cohort.csv")
    assert batch.ui.batchButton.text == "Choose a study folder"
    click(batch.ui.outButton, tmp_path / "study")
    batch.ui.reportCheck.checked = False
    click(batch.ui.batchButton)
    wait_until(lambda: not panel.logic.worker.busy)
    assert "1 fitted, 0 done before, 1 failed" in batch.status.ui.messageLabel.text
    assert json.loads((tmp_path / "study" / "a" / "results.json").read_text())["settings"]["endo_angle"] == 75


@pytest.mark.parametrize("end", ["cancel", "close", "crash"])
def test_a_fit_that_is_ended_leaves_nothing(panel, case, end):
    panel.logic.set_scan(case.scans)
    panel.logic.set_anatomy(case.labels)
    panel.refresh()
    click(panel.fit.ui.fitButton)
    job, status = panel.logic.worker.job, panel.fit.status.ui
    wait_until(lambda: job.fraction > 0.1)
    assert status.progressBar.value >= 10
    if end == "cancel":
        click(status.cancelButton)
    elif end == "close":
        slicer.mrmlScene.Clear(False)
    else:
        os.kill(job.pid, 9)
        wait_until(lambda: not job.running)
        assert "ended abruptly" in status.messageLabel.text
    assert not job.running
    assert not job.folder.exists()
    assert panel.logic.result is None
