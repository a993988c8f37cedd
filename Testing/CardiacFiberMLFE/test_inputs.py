"""Scans and anatomies from the scene, drawn by hand, or wrong."""

import json
import shutil

import numpy as np
import slicer
from scipy.spatial.transform import Rotation
from SlicerHost.pythonqt import unwrap
from SlicerHost.user import choose, click, wait_until

from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.simulation.heart import WALL, to_heart, to_world


def fit(panel):
    panel.anatomy.ui.meshSizeBox.value = 3.5
    click(panel.fit.ui.fitButton)
    wait_until(lambda: not panel.logic.worker.busy)
    return panel.logic.result and panel.logic.result.result


def test_nodes_under_a_transform_are_fitted_where_they_are_shown(panel, shared):
    folder, volumes = shared / "scans" / "paper-perturbed", slicer.modules.volumes.logic()
    scan = volumes.AddArchetypeVolume(str(folder / "dwi.nrrd"), "dwi", 0)
    labels = volumes.AddArchetypeVolume(str(folder / "labels.nii.gz"), "labels", 1)
    move, transform = np.eye(4), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    move[:3] = np.column_stack([Rotation.from_rotvec([0.5, 0.2, -0.4]).as_matrix(), [40, -20, 10]])
    slicer.util.updateTransformMatrixFromArray(transform, move)
    for node in (scan, labels):
        node.SetAndObserveTransformNodeID(transform.GetID())
    choose(panel.scan.ui.scanSelector, scan)
    choose(panel.anatomy.ui.anatomySelector, labels)
    field = fit(panel).field
    truth = load_samples(folder / "truth.vtu").at(to_heart(move, field.ventricle.points))[0]
    assert np.median(angle_between(field.fiber, truth @ move[:3, :3].T)) < 5


def test_curves_drawn_on_the_slices_stand_in_for_a_segmentation(panel, case, phantom, phantom_scan, error_of):
    click(panel.scan.ui.filesButton, case.scans)
    scan, ui = phantom_scan.scan, panel.anatomy.ui
    turns, radii = np.exp(2j * np.pi * np.arange(10) / 10), np.arange(0, 50, 0.1)
    panel.scan.ui.sliceSlider.value = 1.0
    for number in (1, 2, 3):
        level = to_heart(phantom.pose, scan.images[15 * number].affine[:3, 3])[2]
        ray = to_world(phantom.pose, np.column_stack([radii, 0 * radii, 0 * radii + level]))
        for button, radius in zip(
            (ui.endocardiumButton, ui.epicardiumButton), radii[phantom.label(ray) == WALL][[0, -1]], strict=True
        ):
            click(button)
            curve = slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().GetActiveListID())
            for turn in radius * turns:
                curve.AddControlPointWorld(to_world(phantom.pose, np.array([turn.real, turn.imag, level])).tolist())
        click(ui.nextSliceButton)
    assert "1, 2, 3" in ui.drawingLabel.text
    click(ui.segmentButton)
    assert error_of(fit(panel).field) < 9


def test_one_click_gives_a_thickness_repairs_a_table_and_drops_an_image(panel, case, tmp_path, error_of):
    folder = shutil.copytree(case.folder, tmp_path / "case")
    (folder / "dwi.json").write_text(json.dumps({}))
    np.savetxt(folder / "dwi.bvec", np.loadtxt(folder / "dwi.bvec")[[1, 0, 2]])
    click(panel.scan.ui.filesButton, [folder / "dwi.nii.gz"])
    status = panel.scan.status.ui
    assert "slice thickness" in status.messageLabel.text
    status.thicknessBox.value = 8.0
    click(status.thicknessButton)
    assert "8 mm thick" in panel.scan.ui.summaryLabel.text

    click(panel.anatomy.ui.loadButton, case.labels)
    click(panel.scan.ui.imagesButton)
    unwrap(panel.scan.sheet.ui.table).cellClicked.emit(1, 6)
    assert "59 of 60" in panel.scan.sheet.ui.countLabel.text
    assert fit(panel) is None
    assert "gradient table does not fit" in panel.fit.status.ui.messageLabel.text
    click(panel.fit.status.buttons[0])
    wait_until(lambda: not panel.logic.worker.busy)
    result = panel.logic.result.result
    assert error_of(result.field) < 5
    assert result.alignment.rejected[21] == "dropped by the user"

    click(panel.scan.ui.filesButton, case.scans)
    assert (panel.logic.setting("gradients"), panel.logic.scan.choices) == (None, {})


def test_a_dragged_landmark_counts(panel, case, phantom):
    click(panel.anatomy.ui.loadButton, case.labels)
    opposite = to_world(phantom.pose, to_heart(phantom.pose, phantom.rv_insertion) * [-1, -1, 1])
    panel.logic.anatomy.insertion.node.SetNthControlPointPositionWorld(0, opposite.tolist())
    panel.logic.configure(method="rule")
    panel.refresh()
    assert panel.axis.ui.insertionLabel.text == "Placed by you"
    ventricle = fit(panel).field.ventricle
    assert to_heart(phantom.pose, ventricle.points)[ventricle.aha_segment == 2, 0].mean() > 15


def test_a_folder_without_a_diffusion_scan_says_so(panel, tmp_path):
    (tmp_path / "notes.txt").write_text("nothing")
    click(panel.scan.ui.dicomButton, tmp_path)
    assert "diffusion" in panel.scan.status.ui.messageLabel.text
    assert not panel.fit.ui.fitButton.enabled
