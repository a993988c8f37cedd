"""From files to fibers, by the panel's buttons and from the console."""

import json

import numpy as np
import slicer
from SlicerHost import application, dialogs
from SlicerHost.user import choose, click, open_scene, save_scene, type_text, wait_for

import CardiacFiberLib as cf
from CardiacFiberLib.scene.views import layout
from CardiacFiberLib.simulation.heart import to_heart, to_world


def test_the_self_test(module):
    module.CardiacFiberMLFETest().runTest()
    assert slicer.util.getNode("Synthetic example: Fibers (mlfe)")
    assert "Synthetic cardiac diffusion scan" in [sample["sampleName"] for sample in application.samples]
    assert 'href="file:' in slicer.modules.cardiacfibermlfe.helpText


def test_three_buttons_lead_from_files_to_fibers_and_a_refit_equals_a_fresh_fit(panel, case, phantom_result, tmp_path):
    fit = panel.fit.ui.fitButton
    assert (fit.enabled, fit.text) == (False, "Choose a scan")
    type_text(panel.case.ui.nameEdit, "Study 7")
    click(panel.anatomy.ui.loadButton, case.labels)
    assert (fit.enabled, fit.text) == (False, "Reading the anatomy…")
    click(panel.scan.ui.filesButton, case.scans)
    wait_for(panel)
    assert panel.ui.scanStep.text.startswith("1. Scan: 4 slices, 12 directions")
    assert panel.axis.ui.axisLabel.text.startswith("Proposed")
    panel.anatomy.ui.meshSizeBox.value = 3.5
    click(fit)
    assert (fit.enabled, fit.text) == (False, "Fitting…")
    wait_for(panel)
    assert cf.compare(panel.logic.result.result, phantom_result).mean < 1
    assert "Study 7" in panel.results.ui.figuresLabel.text
    assert fit.text == "Fit"

    pid = panel.logic.worker.process.pid
    choose(panel.results.ui.colourBox, "FA")
    panel.method.ui.phiMaxBox.value = 15.0
    assert fit.text == "Fit again, with the changes"
    assert "have changed since this fit" in panel.results.ui.warningsLabel.text
    camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(layout.FIBERS.node)
    camera.SetParallelScale(17)
    click(fit)
    wait_for(panel)
    view = panel.logic.result
    refit = view.result
    assert (view.node.GetName(), camera.GetParallelScale()) == ("Study 7: Fibers (mlfe), fit 2", 17)
    assert view.group.find("Fibers").GetMesh().GetPointData().GetScalars().GetName() == "fa"
    np.testing.assert_allclose(view.arrays["fa"], refit.measures.nodes["fa"], atol=1e-4)
    assert (panel.logic.worker.process.pid, refit.settings["phi_max"]) == (pid, 15)

    save_scene(tmp_path / "scene.mrb")
    open_scene(tmp_path / "scene.mrb")
    assert (panel.method.ui.phiMaxBox.value, panel.results.ui.colourBox.currentText, fit.text) == (15.0, "FA", "Fit")
    assert cf.compare(panel.logic.fit().result, refit).mean < 0.2
    assert panel.logic.worker.process.pid != pid


def test_another_scan_is_another_case(panel, case, phantom, tmp_path):
    logic = panel.logic
    logic.set_scan(case.scans)
    labels = logic.set_anatomy(case.labels, myocardium="1")
    first = logic.fit(method="rule", mesh_size=5)
    opposite = to_world(phantom.pose, to_heart(phantom.pose, phantom.rv_insertion) * [-1, -1, 1])
    logic.anatomy.insertion.node.SetNthControlPointPositionWorld(0, opposite.tolist())
    slicer.app.processEvents()
    ventricle = first.result.field.ventricle
    assert to_heart(phantom.pose, ventricle.points)[ventricle.aha_segment == 2, 0].mean() > 15
    assert (logic.worker.busy, panel.fit.ui.fitButton.text) == (False, "Fit")
    type_text(panel.case.ui.nameEdit, "Control 3")
    click(panel.results.ui.saveButton, tmp_path / "saved")
    wait_for(panel)
    saved = cf.load_result(tmp_path / "saved")
    assert saved.settings["case"] == "Control 3"
    np.testing.assert_array_equal(saved.field.ventricle.aha_segment, ventricle.aha_segment)

    type_text(panel.case.ui.nameEdit, "Control 4")
    click(panel.case.status.buttons[0])
    assert (first.node.GetName(), logic.case.name) == ("Control 3: Fibers (rule)", "Control 4")
    logic.set_scan(case.scans)
    assert (logic.case.name, logic.anatomy.node) == ("Control 4", None)
    click(panel.anatomy.ui.sameButton)
    wait_for(panel)
    assert (logic.anatomy.node, logic.setting("myocardium")) == (labels, "1")
    assert panel.axis.ui.insertionLabel.text == "Placed by you"
    choose(panel.results.ui.resultSelector, first.node)
    assert "not fitted from the scan of “Control 4”" in panel.results.ui.warningsLabel.text

    click(panel.scan.ui.filesButton, case.scans)
    assert (logic.anatomy.node, logic.anatomy.axis.node, logic.anatomy.insertion.node, logic.result) == (None,) * 4
    assert panel.case.ui.nameEdit.text == "Case 1"
    assert not (panel.fit.ui.fitButton.enabled or panel.results.ui.saveButton.visible)
    assert not first.group.find("Fibers").GetDisplayVisibility()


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
    assert f"Saved in {tmp_path / 'saved'}" == panel.results.status.ui.messageLabel.text
    assert (tmp_path / "saved" / "fibers.vtu").read_bytes() == (result_folder / "fibers.vtu").read_bytes()
    click(ui.otherFolderButton, tmp_path / "saved")
    assert "differ by 0.0°" in panel.results.compare_status.ui.messageLabel.text
    click(ui.reportButton, tmp_path / "report.html")
    wait_for(panel)
    assert dialogs.opened_urls == [str(tmp_path / "report.html")]
    assert "Nagler" in (tmp_path / "report.html").read_text(encoding="utf-8")
    click(ui.exportButton, tmp_path / "images")
    wait_for(panel)
    assert len(list((tmp_path / "images").glob("slice_*/tensor.nii.gz"))) == len(view.result.measures.slices) > 0


def test_transfer_and_batch_run_from_the_panel(panel, result_folder, case, tmp_path):
    click(panel.results.ui.openButton, result_folder)
    transfer = panel.results.transfer
    choose(transfer.ui.formatBox, "openCARP")
    for source, name, is_measured in (("Measured, with the rule elsewhere", "a", True), ("The rule alone", "b", False)):
        choose(transfer.ui.sourceBox, source)
        click(transfer.ui.transferButton, tmp_path / name)
        wait_for(panel)
        assert f"{name}.lon" in transfer.status.ui.messageLabel.text
        assert np.loadtxt(tmp_path / f"{name}_measured.dat").any() == is_measured

    choose(transfer.ui.formatBox, "FEniCSx (XDMF)")
    choose(transfer.ui.sourceBox, "Measured, with the rule elsewhere")
    choose(transfer.ui.sheetsBox, "rule")
    transfer.ui.samplesBox.value = 2
    click(transfer.ui.transferButton, tmp_path / "c")
    wait_for(panel)
    assert {path.stem for path in tmp_path.glob("c*.xdmf")} == {"c", "c_facets", "c_sample001", "c_sample002"}

    (tmp_path / "cohort.csv").write_text(f"case,anatomy,mesh_size\na,{case.labels},5\nb,none.nii,5\n", encoding="utf-8")
    batch = panel.batch
    choose(panel.method.ui.methodBox, "Rule, without a scan")
    assert (panel.method.ui.endoAngleBox.enabled, panel.method.ui.phiMaxBox.enabled) == (True, False)
    panel.logic.configure(endo_angle=75, myocardium="9")
    click(batch.ui.cohortButton, tmp_path / "cohort.csv")
    assert batch.ui.batchButton.text == "Choose a study folder"
    click(batch.ui.outButton, tmp_path / "study")
    batch.ui.reportCheck.checked = False
    click(batch.ui.batchButton)
    wait_for(panel)
    assert "1 fitted, 0 done before, 1 failed" in batch.status.ui.messageLabel.text
    assert json.loads((tmp_path / "study" / "a" / "results.json").read_text())["settings"]["endo_angle"] == 75
    click(batch.ui.pageButton)
    assert dialogs.opened_urls == [str(tmp_path / "study" / "study.html")]
    click(batch.ui.caseButton)
    assert panel.logic.result.result.settings["endo_angle"] == 75
    choose(batch.ui.caseBox, "b")
    click(batch.ui.caseButton)
    assert "b has no result" in batch.status.ui.warningsLabel.text
