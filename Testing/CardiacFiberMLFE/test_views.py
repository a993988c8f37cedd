"""A result's views under the mouse, and the panel's size."""

import numpy as np
import pytest
import slicer
import vtk
from SlicerHost import application, views
from SlicerHost.user import choose, open_scene, panel_picture, resize_view, use_mouse, view_widget

from CardiacFiberLib.anatomy.aha import BULLSEYE
from CardiacFiberLib.measures.quantities import MEASURES
from CardiacFiberLib.scene.atlas import layouts as atlas_layouts
from CardiacFiberLib.scene.results.figures import BOUNDS, PITCH
from CardiacFiberLib.scene.views import layout
from CardiacFiberLib.scene.views.models import colours_of
from CardiacFiberLib.scene.views.slices import composite_of, show_volumes


@pytest.fixture
def view(panel, small_scene):
    open_scene(small_scene)
    return panel.logic.result


def shown_slice(view):
    return view.result.scan.images[view.image].slice


def value_under(slice_view, point):
    """The foreground's value at a point in RAS mm, as Slicer's data probe reads it."""
    volume = slicer.mrmlScene.GetNodeByID(composite_of(slice_view).GetForegroundVolumeID())
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.GetRASToIJKMatrix(matrix)
    return slicer.util.arrayFromVolume(volume)[tuple(np.rint(matrix.MultiplyPoint([*point, 1])[2::-1]).astype(int))]


def place_of(view, segment, bullseye=0):
    """The pixel (x, y from the bottom) in a segment's middle."""
    inner, outer, first, last = BULLSEYE[segment - 1]
    middle = (inner + outer) / 2 * np.exp(1j * np.radians((first + last) / 2)) + PITCH * bullseye
    x, y = view.figure.pixel_of([middle.real, middle.imag])
    return x, layout.BULLSEYES.node.GetDimensions()[1] - y


def test_the_wheel_and_the_slider_go_through_the_slices_of_all_four_maps(view):
    seen = []
    for event in ["MouseWheelForward"] * 2 + ["MouseWheelBackward"] * 3:
        use_mouse(layout.MAPS[1], (100, 100), event)
        seen.append(shown_slice(view))
    assert seen in ([2, 2, 1, 0, 0], [0, 0, 1, 2, 2])

    slider = slicer.app.layoutManager().sliceWidget(layout.MAPS[3].tag).sliceLogic()
    ends, step = [0.0, 0.0], vtk.reference(0.0)
    slider.GetSliceOffsetRangeResolution(ends, step)
    assert ends[1] - ends[0] == pytest.approx(2 * step.get())
    slider.SetSliceOffset(np.mean(ends) + 1)
    assert shown_slice(view) == 1

    ventricle, affine = view.result.field.ventricle, view.stored.maps[1].affine
    in_plane = np.abs((ventricle.points - affine[:3, 3]) @ affine[:3, 2]) < 2
    middle = ventricle.points[in_plane & (np.abs(ventricle.depth - 0.5) < 0.2)]
    md, fa, helix, _ = (np.median([value_under(one, point) for point in middle]) for one in layout.MAPS)
    assert (md, fa) == pytest.approx((1.45, 0.36), rel=0.2)
    assert abs(helix) < 25


def test_the_bullseyes_answer_a_click_have_every_number_and_stay_flat_and_whole(view):
    for segment, bullseye, number in ((2, -1, 2), (10, 0, 1), (5, 1, 2)):  # the slices count from the apex
        use_mouse(layout.BULLSEYES, place_of(view, segment, bullseye), "LeftButtonPress", "LeftButtonRelease")
        assert (view.style.segment, shown_slice(view)) == (segment, number)
    assert view.group.find("Segment").GetMesh().GetNumberOfCells() > 0
    table = view_widget(layout.TABLE).tableView()
    assert table.item(table.currentRow(), 0).text() == "5 basal inferolateral"
    assert all(table.columnWidth(n) >= table.sizeHintForColumn(n) for n in range(table.columnCount()))
    use_mouse(layout.BULLSEYES, "LeftButtonPress", "LeftButtonRelease")
    assert (view.style.segment, table.selectedItems()) == (None, [])

    rows = [row for row in view.stored.measured.segments if row["source"] == "scan"]
    numbers = [MEASURES["fa"].text(float(row[f"fa_{layer}"])) for layer in ("endo", "mid", "epi") for row in rows]
    assert len(rows) >= 12
    assert [text for text, *_ in view.figure.labels if text[:2] == "0."] == numbers

    node = layout.BULLSEYES.node
    before = slicer.util.arrayFromVTKMatrix(node.GetXYToRAS())
    for button in ("LeftButton", "MiddleButton", "RightButton"):
        use_mouse(layout.BULLSEYES, (20, 20), f"{button}Press", (90, 70), (160, 30), f"{button}Release")
    use_mouse(layout.BULLSEYES, "MouseWheelForward")
    np.testing.assert_allclose(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), before)

    for size in ((1300, 960), (500, 700)):
        resize_view(layout.BULLSEYES, *size)
        corners = view.figure.pixel_of(np.reshape(BOUNDS, (2, 2)).T)
        assert np.all((corners >= 0) & (corners <= size))
        assert np.ptp(corners[:, 0]) > 0.7 * size[0]
        assert node.GetFieldOfView()[:2] == pytest.approx(size)


def test_the_views_show_the_colours_of_the_values(view, renderer):
    x, y = np.rint(place_of(view, 8)).astype(int)
    fa = float(next(row for row in view.stored.measured.segments if row["segment"] == 8)["fa_mid"])
    around = view_widget(layout.BULLSEYES).pixels()[::-1][y - 8 : y + 9, x - 8 : x + 9].reshape(-1, 3)
    np.testing.assert_allclose(np.median(around, axis=0), 255 * colours_of(MEASURES["fa"], np.array([fa]))[0], atol=3)

    pixels = view_widget(layout.MAPS[0]).pixels()[:, :220].reshape(-1, 3).astype(int)
    coloured = np.median(pixels[np.ptp(pixels, axis=1) > 30], axis=0)
    np.testing.assert_allclose(coloured, 255 * colours_of(MEASURES["md"], np.array([1.45]))[0], atol=20)

    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    usual = layout.View("1", "vtkMRMLViewNode", "1")
    assert view.group.find("Fibers").GetDisplayNode().GetVisibility(usual.node.GetID())
    assert np.mean(view_widget(usual).pixels()[..., 2] < 145) > 0.01  # the background is light blue


def test_a_result_and_its_warnings_fit_a_laptops_screen(panel, view, monkeypatch):
    monkeypatch.setattr(type(view.stored), "warnings", ["A long warning about this scan. " * 6] * 5)
    choose(panel.results.ui.viewsBox, "Fit details")
    assert layout.PATCH_RESULT.is_shown
    assert panel.results.ui.warningsArea.visible
    assert panel_picture(panel.parent).height() <= 750
    assert "φmax 15°" in panel.ui.methodStep.text
    assert panel.ui.methodStep.collapsed
    panel.ui.methodStep.collapsed = False
    assert panel.method.ui.phiMaxBox.visible
    assert panel.method.ui.patchesBox.visible


def test_every_layout_fits_beside_the_panel_on_a_laptop(panel, open_panel):
    open_panel("CardiacFiberLowRank")
    for one in (*layout.LAYOUTS, *atlas_layouts.LAYOUTS):
        one.show()
        for view in set(one.views) & {layout.SCAN, layout.IMAGE, *layout.MAPS}:
            show_volumes(view, None, slider=True)
        slicer.app.layoutManager().setLayout(one.number)
        assert slicer.app.layoutManager().least_width <= 1366 - 560, one.number


def test_the_maps_lie_as_the_scan_does_zoom_together_and_keep_the_users_window(panel, view):
    def turn(one):
        return slicer.util.arrayFromVTKMatrix(one.node.GetSliceToRAS())[:3, :3]

    panel.logic.inputs_view.show()
    scanned = turn(layout.SCAN)
    panel.logic.show_result()
    landmarks = view.result.field.ventricle.landmarks
    view.move_insertion((landmarks.base + landmarks.apex - landmarks.rv_insertion).tolist())
    before = layout.MAPS[3].node.GetFieldOfView()[1]
    use_mouse(layout.MAPS[0], (100, 100), "RightButtonPress", (100, 60), "RightButtonRelease")
    mean = view.group.find("Mean image").GetDisplayNode()
    mean.SetWindowLevel(77, 33)
    use_mouse(layout.MAPS[1], (100, 100), "MouseWheelForward")
    assert (mean.GetWindow(), mean.GetLevel()) == (77, 33)
    heights = [one.node.GetFieldOfView()[1] for one in layout.MAPS]
    assert heights == pytest.approx([heights[0]] * 4, rel=0.01)
    assert abs(heights[3] / before - 1) > 0.05
    for one in layout.MAPS:
        np.testing.assert_allclose(turn(one), scanned, atol=0.05)
        assert not view_widget(one).cornerAnnotation().GetVisibility()
    assert np.isnan(slicer.util.arrayFromVolume(view.group.find("MD map"))[:, 0, 0]).all()


def test_each_view_has_one_legend_of_one_size_also_for_the_next_result(panel, view, result_folder, monkeypatch):
    def widths():
        widgets = map(view_widget, (layout.FIBERS, *layout.MAPS))
        return [[legend.GetWidth() * widget.width() for legend in widget.legends()] for widget in widgets]

    first = np.array(widths())
    assert first.shape == (5, 1)
    panel.logic.new_case()
    monkeypatch.setattr(views.ViewWidget, "ratio", 2)
    panel.logic.open_result(result_folder).restyle(colour=view.style.colour)
    resize_view(layout.FIBERS, 1300, 960)
    np.testing.assert_allclose(widths(), first)


def test_the_views_come_back_after_the_segment_editor_and_go_back_with_the_scene(panel, small_scene):
    manager, usual = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
    open_scene(small_scene)
    manager.setLayout(usual)
    panel.logic.show_result()
    maps = [composite_of(one).GetForegroundVolumeID() for one in layout.MAPS]
    slicer.mrmlScene.RemoveNode(panel.logic.anatomy.node)
    slicer.util.selectModule("SegmentEditor")
    assert composite_of(layout.MAPS[0]).GetForegroundVolumeID() is None
    slicer.app.processEvents()
    assert manager.layout == usual
    slicer.util.selectModule("CardiacFiberMLFE")
    assert layout.MAP_RESULT.is_shown
    assert [composite_of(one).GetForegroundVolumeID() for one in layout.MAPS] == maps
    slicer.mrmlScene.Clear(False)
    assert manager.layout == usual


def test_no_other_hearts_anatomy_or_landmarks_show_in_the_views(panel, view, small_scene):
    def shown(views):
        kinds = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode")
        nodes = [node for kind in kinds for node in slicer.util.getNodesByClass(kind)]
        return {node for node in nodes for one in views if node.GetDisplayNode().GetVisibility(one.node.GetID())}

    anatomy = panel.logic.anatomy
    panel.logic.inputs_view.show()
    other = application.load_module("CardiacFiberLowRank").CardiacFiberLowRankLogic()
    other.configure(base=(0, 0, 40), apex=(0, 0, -40))
    open_scene(small_scene, close=False)
    assert shown(layout.MAP_RESULT.views) <= {anatomy.insertion.node}
    assert anatomy.node not in shown([layout.View("1", "vtkMRMLViewNode", "1")])
    panel.logic.inputs_view.show()
    assert shown(layout.INPUTS.views) == {anatomy.node, anatomy.axis.node, anatomy.insertion.node}
    other.inputs_view.show()
    assert shown(layout.INPUTS.views) == {other.anatomy.axis.node}
    assert composite_of(layout.SCAN).GetBackgroundVolumeID() is None
