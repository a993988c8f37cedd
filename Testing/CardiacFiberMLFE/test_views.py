"""A result's views under the mouse, and the panel's size."""

import numpy as np
import pytest
import slicer
import vtk
from SlicerHost import application
from SlicerHost.user import choose, open_scene, panel_picture, resize_view, use_mouse, view_widget

from CardiacFiberLib.anatomy.aha import BULLSEYE
from CardiacFiberLib.measures.quantities import MEASURES
from CardiacFiberLib.scene.results.bullseyes import BOUNDS, PITCH
from CardiacFiberLib.scene.views import layout
from CardiacFiberLib.scene.views.models import colours_of


@pytest.fixture
def view(panel, small_scene):
    open_scene(small_scene)
    return panel.logic.result


def shown_slice(view):
    return view.result.scan.images[view.image].slice


def value_under(slice_view, point):
    """The foreground's value at a point in RAS mm, as Slicer's data probe reads it."""
    volume = slicer.mrmlScene.GetNodeByID(layout.composite_of(slice_view).GetForegroundVolumeID())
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

    rows = [row for row in view.stored.rows if row["source"] == "scan"]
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
    fa = float(next(row for row in view.stored.rows if row["segment"] == "8")["fa_mid"])
    around = view_widget(layout.BULLSEYES).pixels()[::-1][y - 8 : y + 9, x - 8 : x + 9].reshape(-1, 3)
    np.testing.assert_allclose(np.median(around, axis=0), 255 * colours_of(MEASURES["fa"], np.array([fa]))[0], atol=3)

    pixels = view_widget(layout.MAPS[0]).pixels()[:, :220].reshape(-1, 3).astype(int)
    coloured = np.median(pixels[np.ptp(pixels, axis=1) > 30], axis=0)
    np.testing.assert_allclose(coloured, 255 * colours_of(MEASURES["md"], np.array([1.45]))[0], atol=20)

    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    usual = layout.View("1", "vtkMRMLViewNode", "1")
    assert view.group.find("Fibers").GetDisplayNode().GetVisibility(usual.node.GetID())
    assert np.mean(view_widget(usual).pixels()[..., 2] < 145) > 0.01  # the background is light blue


def test_a_result_and_its_warnings_fit_a_laptops_screen(panel, view):
    view.stored._contents.description["warnings"] = ["A long warning about this scan. " * 6] * 5
    choose(panel.results.ui.viewsBox, "Fit details")
    assert layout.PATCH_RESULT.is_shown
    assert panel.results.ui.warningsArea.visible
    assert panel_picture(panel.parent).height() <= 750
    assert "φmax 15°" in panel.ui.methodStep.text
    assert panel.ui.methodStep.collapsed
    panel.ui.methodStep.collapsed = False
    assert panel.method.ui.phiMaxBox.visible
    assert panel.method.ui.patchesBox.visible


def test_the_other_modules_landmarks_stay_out_of_a_results_views(panel, view):
    other = application.load_module("CardiacFiberLowRank").CardiacFiberLowRankLogic()
    other.configure(base=(0, 0, 40), apex=(0, 0, -40))
    display = other.anatomy.axis.node.GetDisplayNode()
    assert display.IsDisplayableInView(layout.FIBERS.node.GetID())
    panel.logic.show_result()
    assert not any(display.IsDisplayableInView(one.node.GetID()) for one in (layout.FIBERS, *layout.MAPS))
