"""Scans and anatomies from the scene, drawn by hand, or wrong."""

import json
import shutil
import zipfile

import nibabel
import numpy as np
import pytest
import slicer
from scipy.spatial import distance
from scipy.spatial.transform import Rotation
from SlicerHost import application
from SlicerHost.pythonqt import unwrap
from SlicerHost.user import (
    choose,
    click,
    drop,
    open_scene,
    pixel_of,
    reach,
    save_scene,
    use_mouse,
    view_widget,
    wait_for,
)

from CardiacFiberLib.anatomy.label_files import describe_outline_sd, read_labels, read_outline_sd
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.scan.formats.nifti import write_nifti
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scene.inputs.anatomy_nodes import add_segmentation, write_anatomy
from CardiacFiberLib.scene.inputs.markups import placed_points
from CardiacFiberLib.scene.views import layout
from CardiacFiberLib.simulation.heart import WALL, to_heart, to_world


def fit(panel):
    wait_for(panel)
    panel.anatomy.ui.meshSizeBox.value = 3.5
    click(panel.fit.ui.fitButton)
    wait_for(panel)
    return panel.logic.result and panel.logic.result.result


def test_nodes_under_a_transform_are_taken_where_they_are_shown(panel, shared):
    folder, volumes = shared / "scans" / "paper-perturbed", slicer.modules.volumes.logic()
    scan = volumes.AddArchetypeVolume(str(folder / "dwi.nrrd"), "dwi", 0)
    labels = volumes.AddArchetypeVolume(str(folder / "labels.nii.gz"), "labels", 1)
    move, transform = np.eye(4), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    move[:3] = np.column_stack([Rotation.from_rotvec([0.5, 0.2, -0.4]).as_matrix(), [40, -20, 10]])
    slicer.util.updateTransformMatrixFromArray(transform, move)
    for node in (scan, labels):
        node.SetAndObserveTransformNodeID(transform.GetID())
    choose(panel.anatomy.ui.anatomySelector, labels)
    choose(panel.scan.ui.scanSelector, scan)
    wait_for(panel)
    for shown, read in zip(panel.logic.scan.read().images, read_scan(folder / "dwi.nrrd").images, strict=True):
        np.testing.assert_array_equal(shown.pixels, read.pixels)
        np.testing.assert_allclose(shown.positions(), to_world(move, read.positions()), atol=1e-3)
        np.testing.assert_allclose(shown.direction, move[:3, :3] @ read.direction, atol=1e-5)
        assert (shown.b, shown.thickness) == pytest.approx((read.b, read.thickness), rel=1e-4)
    panel.logic.configure(method="rule")
    field = fit(panel).field
    truth = load_samples(folder / "truth.vtu").at(to_heart(move, field.ventricle.points))[0]
    assert np.median(angle_between(field.fiber, truth @ move[:3, :3].T)) < 12  # the rule is 9° off in this phantom


def test_the_outlines_are_found_corrected_and_fitted(panel, case, phantom, phantom_scan, error_of, tmp_path):
    click(panel.scan.ui.filesButton, case.scans)
    wait_for(panel)
    drawing, ui, slider = panel.logic.drawing, panel.anatomy.outlines.ui, panel.scan.ui.sliceSlider
    assert {1, 2, 3} <= drawing.drawn().keys()
    assert not panel.ui.anatomyStep.collapsed
    inner, outer = (placed_points(curve) for curve in drawing.drawn()[2].values())
    assert len(inner) == len(outer) == 10
    assert np.all(phantom.label((inner + outer) / 2) == WALL)
    assert panel.logic.anatomy.insertion.state == "proposed"

    slider.value = 2.0
    click(ui.copyButton)
    copied = placed_points(drawing.drawn()[3]["Epicardium"])
    image = phantom_scan.scan.images[45]
    np.testing.assert_allclose((copied - image.affine[:3, 3]) @ image.normal, 0, atol=1e-3)
    np.testing.assert_allclose(np.cross(copied - outer, image.normal), 0, atol=1e-3)
    click(ui.clearButton)
    assert "Slice 3 is left out" in ui.notesLabel.text

    turns, radii = np.exp(2j * np.pi * np.arange(10) / 10), np.arange(0, 50, 0.1)
    level = to_heart(phantom.pose, image.affine[:3, 3])[2]
    ray = to_world(phantom.pose, np.column_stack([radii, 0 * radii, 0 * radii + level]))
    borders = radii[phantom.label(ray) == WALL][[0, -1]]
    for button, radius in zip((ui.endocardiumButton, ui.epicardiumButton), borders, strict=True):
        click(button)
        assert "Click six to ten points" in ui.sliceLabel.text
        curve = slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().GetActiveListID())
        for turn in radius * turns:
            curve.AddControlPointWorld(to_world(phantom.pose, np.array([turn.real, turn.imag, level])).tolist())
    click(ui.nextButton)
    assert not drawing.is_being_drawn()
    slider.value = 1.0
    use_mouse(layout.SCAN, (50, 50), "MouseWheelForward")
    assert slider.value in (0, 2)
    assert error_of(fit(panel).field) < 9
    panel.logic.result.stored.save(tmp_path / "saved")
    assert {path.name for path in (tmp_path / "saved/outlines").iterdir()} == {"outlines.json", "labels.nii.gz"}


def test_the_segment_editor_changes_only_the_outline_that_is_painted(panel, case):
    click(panel.scan.ui.filesButton, case.scans)
    wait_for(panel)
    drawing, status = panel.logic.drawing, panel.anatomy.outlines.status
    found = {outline.slice: outline for outline in drawing.outlines()}
    editor, painted = application.module_widgets["SegmentEditor"], found[2]

    def edit(*dabs):
        panel.scan.ui.sliceSlider.value = 2.0
        click(panel.anatomy.outlines.ui.editorButton)
        for dab in dabs:
            editor.editor.paint(layout.SCAN, *dab)
        slicer.app.processEvents()
        click(editor.layout.itemAt(0).widget())
        assert application.selected_modules[-1] == "CardiacFiberMLFE"
        return [
            (outline.slice, name)
            for outline in drawing.outlines()
            for name in ("endocardium", "epicardium", "position_sd")
            if not np.array_equal(getattr(outline, name), getattr(found[outline.slice], name))
        ]

    outer = painted.epicardium[0]
    mid_wall = (outer + min(painted.endocardium, key=lambda point: np.linalg.norm(point - outer))) / 2
    assert edit((mid_wall, 2)) == []
    assert (panel.logic.anatomy.node, layout.INPUTS.is_shown) == (None, True)

    assert edit((mid_wall, 12, 0)) == []
    assert "slice 2 is not a closed ring" in status.ui.messageLabel.text
    assert not panel.fit.ui.fitButton.enabled
    click(status.buttons[1])

    assert edit((outer, 4)) == [(2, "epicardium")]
    traced = next(outline for outline in drawing.outlines() if outline.slice == 2).epicardium
    moved = distance.cdist(traced, np.linspace(painted.epicardium, np.roll(painted.epicardium, 1, 0), 9).reshape(-1, 3))
    assert moved.min(axis=1).max() == pytest.approx(4, abs=1)
    assert np.median(moved.min(axis=1)) < 0.25
    assert np.linalg.norm(traced[moved.min(axis=1).argmax()] - outer) < 5


def test_the_long_axis_lands_where_it_is_clicked_and_a_tilted_one_is_questioned(panel, small_scene, renderer):
    open_scene(small_scene)
    click(panel.axis.ui.axisButton)
    axis = panel.logic.anatomy.axis
    own = axis.proposal
    slicer.modules.cameras.logic().GetViewActiveCameraNode(layout.ANATOMY.node).GetCamera().Elevation(27)
    view_widget(layout.ANATOMY).pixels()
    for end in own:
        use_mouse(layout.ANATOMY, pixel_of(layout.ANATOMY, end), "LeftButtonPress", "LeftButtonRelease")
    assert axis.state == "placed"
    np.testing.assert_allclose(placed_points(axis.node), own, atol=0.5)
    assert not panel.axis.ui.doubtLabel.visible

    start = pixel_of(layout.LONG_AXIS[0], own[1])
    sideways = np.linalg.norm(start - pixel_of(layout.LONG_AXIS[0], own[0])) * np.tan(np.radians(20))
    view_widget(layout.LONG_AXIS[0]).pixels()
    use_mouse(layout.LONG_AXIS[0], start, "LeftButtonPress", start + np.array([sideways, 0]), "LeftButtonRelease")
    assert "20° from the wall's own" in panel.axis.ui.doubtLabel.text
    for view in layout.LONG_AXIS:
        plane = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3]
        np.testing.assert_allclose((placed_points(axis.node) - plane[:, 3]) @ plane[:, 2], 0, atol=1e-3)


@pytest.mark.parametrize("reader", ["panel", "Slicer"])
def test_labels_keep_the_stated_uncertainty_of_their_outlines(logic, phantom_labels, tmp_path, reader):
    path = tmp_path / "Jane Doe.nii.gz"
    write_nifti(path, *phantom_labels, remark=describe_outline_sd(0.7))
    if reader == "panel":
        node = logic.set_anatomy(path)
        save_scene(tmp_path / "scene.mrb")
        with zipfile.ZipFile(tmp_path / "scene.mrb") as saved:
            assert not [name for name in saved.namelist() if b"Jane" in name.encode() + saved.read(name)]
    else:
        node = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "labels", 1)
    assert read_outline_sd(write_anatomy(node, tmp_path)) == 0.7


def test_a_dropped_scan_or_result_is_opened_and_other_files_are_left_to_slicer(panel, module, case, result_folder):
    assert not drop(module, case.labels, case.folder)
    assert drop(module, *case.folder.iterdir())
    assert panel.logic.worker.job.wait().startswith("4 slices")
    panel.logic.worker.cancel()
    assert drop(module, result_folder)
    assert panel.logic.result.is_shown
    assert result_folder.name not in panel.logic.result.node.GetName().split(": ")


def test_one_click_gives_a_thickness_repairs_a_table_and_drops_an_image(panel, case, tmp_path, error_of):
    folder = shutil.copytree(case.folder, tmp_path / "case")
    (folder / "dwi.json").write_text(json.dumps({}))
    np.savetxt(folder / "dwi.bvec", np.loadtxt(folder / "dwi.bvec")[[1, 0, 2]])
    click(panel.anatomy.ui.loadButton, case.labels)
    click(panel.scan.ui.filesButton, [folder / "dwi.nii.gz"])
    wait_for(panel)
    status = panel.scan.status.ui
    assert "slice thickness" in status.messageLabel.text
    status.thicknessBox.value = 8.0
    click(status.thicknessButton)
    wait_for(panel)
    assert "8 mm thick" in panel.scan.ui.summaryLabel.text

    click(panel.scan.ui.imagesButton)
    unwrap(panel.scan.sheet.ui.table).cellClicked.emit(1, 6)
    assert "59 of 60" in panel.scan.sheet.ui.countLabel.text
    assert fit(panel) is None
    assert "gradient table does not fit" in panel.fit.status.ui.messageLabel.text
    click(panel.fit.status.buttons[0])
    wait_for(panel)
    result = panel.logic.result.result
    assert error_of(result.field) < 5
    assert result.alignment.rejected[21] == "dropped by the user"

    click(panel.scan.ui.filesButton, case.scans)
    assert (panel.logic.setting("gradients"), panel.logic.scan.choices) == (None, {})


def test_a_frame_is_asked_for_and_a_placed_landmark_counts(panel, phantom_labels, phantom, tmp_path):
    labels, affine = phantom_labels
    frames = np.stack([np.roll(labels, 4, axis=0), 0 * labels, labels], axis=-1).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(frames, affine), tmp_path / "cine.nii.gz")
    click(panel.anatomy.ui.loadButton, tmp_path / "cine.nii.gz")
    wait_for(panel)
    assert [button.text[:7] for button in panel.anatomy.status.buttons] == ["Frame 0", "Frame 2"]
    click(panel.anatomy.status.buttons[1])
    wait_for(panel)
    apex = to_heart(phantom.pose, placed_points(panel.logic.anatomy.axis.node)[1])
    assert np.hypot(*apex[:2]) < 2

    click(panel.axis.ui.insertionButton)
    assert panel.axis.ui.insertionLabel.text == "Click it in a view"
    opposite = to_world(phantom.pose, to_heart(phantom.pose, phantom.rv_insertion) * [-1, -1, 1])
    panel.logic.anatomy.insertion.node.AddControlPointWorld(opposite.tolist())
    panel.logic.configure(method="rule")
    ventricle = fit(panel).field.ventricle
    assert panel.axis.ui.insertionLabel.text == "Placed by you"
    assert to_heart(phantom.pose, ventricle.points)[ventricle.aha_segment == 2, 0].mean() > 15


def test_a_large_segmentation_is_handed_over_where_it_lies_and_gets_a_coarse_preview(panel, tmp_path):
    labels, affine = np.zeros((1, 160, 150, 140), np.uint8), np.diag([0.5, -0.6, 0.7, 1])
    labels[0, 20:60, 30:50, 100:130] = 7
    node = add_segmentation(labels, affine, [(0, 7, "Muscle é")], "large")
    move, transform = np.eye(4), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    move[:3] = np.column_stack([Rotation.from_rotvec([0.5, 0.2, -0.4]).as_matrix(), [40, -20, 10]])
    slicer.util.updateTransformMatrixFromArray(transform, move)
    node.SetAndObserveTransformNodeID(transform.GetID())
    layers, written, names, _ = read_labels(write_anatomy(node, tmp_path))
    np.testing.assert_array_equal(layers, labels)
    np.testing.assert_allclose(written, move @ affine, atol=1e-5)
    assert names == {(0, 7): "Muscle é"}

    panel.logic.anatomy.choose(node)
    panel.logic.inputs_view.show()
    assert not node.GetSegmentation().ContainsRepresentation("Closed surface")
    bounds = panel.logic.anatomy.preview_group().find("Segment 0").GetMesh().GetBounds()
    np.testing.assert_allclose(bounds, [9.75, 29.75, -29.7, -17.7, 69.65, 90.65], atol=0.8)


def test_a_folder_without_a_diffusion_scan_says_so(panel, tmp_path):
    (tmp_path / "notes.txt").write_text("nothing")
    click(panel.scan.ui.dicomButton, tmp_path)
    wait_for(panel)
    assert f"{tmp_path} holds no diffusion series" in panel.scan.status.ui.messageLabel.text
    assert not panel.fit.ui.fitButton.enabled


def test_a_built_right_wall_offers_its_thickness(panel, case):
    ui = panel.anatomy.ui
    panel.logic.set_anatomy(case.labels)
    wait_for(panel)
    reach(ui.rightWallBox)
    assert not ui.rightThicknessBox.visible
    choose(ui.rightWallBox, "Find or build it")
    wait_for(panel)
    assert ui.rightThicknessBox.visible  # the step, which the user has unfolded, stays so
    ui.rightThicknessBox.value = 5.0
    wait_for(panel)
    assert [panel.logic.setting(name) for name in ("right_wall", "right_wall_thickness")] == ["auto", 5.0]
