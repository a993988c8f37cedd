"""Regions of interest in the panel."""

import numpy as np
import pytest
import slicer
from SlicerHost.user import choose, click, open_scene, save_scene, type_text

import CardiacFiberLib as cf
from CardiacFiberLib.scene.inputs.anatomy_nodes import add_segmentation
from CardiacFiberLib.scene.inputs.markups import stop_placing
from CardiacFiberLib.scene.views import layout


def test_a_region_is_drawn_on_the_maps_or_picked_and_stays_with_the_result(panel, small_scene, tmp_path):
    open_scene(small_scene)
    view, ui = panel.logic.result, panel.results.rois.ui
    type_text(ui.nameEdit, "<Infarct>")
    click(ui.drawButton)
    number = view.result.scan.images[view.image].slice
    maps = view.stored.maps[number]
    rows, columns = np.nonzero(np.isfinite(maps.values[0]))
    edge = int(np.median(columns)) + 0.5
    curve = slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().GetActiveListID())
    for column, row in [(0, 0), (edge, 0), (edge, rows.max() + 2), (0, rows.max() + 2)]:
        curve.AddControlPointWorld((maps.affine @ [column, row, 0, 1])[:3].tolist())
    stop_placing()
    panel.refresh()
    (drawn,) = view.result.rois
    assert curve.GetScene() is None and "&lt;Infarct&gt;" in ui.tableLabel.text
    assert drawn["fa"] == pytest.approx(np.nanmean(maps.values[1][:, : int(edge) + 1]), abs=0.02)
    own = next(one for one in view.result.measures.slices if one.number == number)
    held = view.result.field.ventricle.rois[0].nodes[own.samples.values["node"]]
    assert held.sum() == pytest.approx(np.sum(columns < edge), rel=0.1)
    assert view.group.find("Outline of region 1").GetMesh().GetNumberOfPoints()

    affine = np.diag([100.0, 100, 100, 1])
    affine[:3, 3] = view.result.field.ventricle.points.mean(axis=0) - 100
    choose(ui.labelsSelector, add_segmentation(np.ones((1, 3, 3, 3), np.uint8), affine, [(0, 1, "All")], "Labels"))
    table = slicer.mrmlScene.GetNodeByID(layout.TABLE.node.GetTableNodeID())
    assert [table.GetCellText(row, 0) for row in range(2)] == ["Region: 1 All", "Region: 101 <Infarct>"]

    save_scene(tmp_path / "scene.mrb")
    open_scene(tmp_path / "scene.mrb")
    type_text(ui.nameEdit, "All")
    click(ui.removeButton, True)
    panel.logic.result.save(tmp_path / "result")
    (saved,) = cf.load_result(tmp_path / "result").rois
    assert (saved["name"], saved["fa"]) == ("<Infarct>", pytest.approx(drawn["fa"], abs=1e-3))
