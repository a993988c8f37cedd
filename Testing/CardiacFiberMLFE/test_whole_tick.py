"""The tick that completes a ring to a whole ventricle."""

import numpy as np
import pytest
from SlicerHost.user import click, open_scene, save_scene, wait_for

import CardiacFiberLib as cf
from CardiacFiberLib.scene.inputs.markups import placed_points


def test_one_tick_completes_the_wall_of_a_scan_alone(panel, case, tmp_path):
    click(panel.scan.ui.filesButton, case.scans)
    wait_for(panel)
    panel.logic.drawing.clear(0)
    panel.anatomy.ui.meshSizeBox.value = 3.5
    panel.anatomy.ui.wholeCheck.checked = True
    click(panel.fit.ui.fitButton)
    wait_for(panel)
    view = panel.logic.result
    wall, ring = view.result.field.ventricle, view.result.ring_field.ventricle
    assert wall.closed_apex and not ring.closed_apex and set(view.arrays["aha_segment"]) == set(range(1, 18))
    assert "inferred" in panel.results.ui.figuresLabel.text and view.arrays["added_wall"].any()
    assert panel.fit.ui.fitButton.text == "Fit"
    # An axis that reached the inferred ends would, once dragged, pass them off as the user's own.
    proposed = placed_points(panel.logic.anatomy.axis.node)
    assert np.allclose(proposed, [ring.landmarks.base, ring.landmarks.apex], atol=0.01)

    maps = view.stored.maps[2]
    corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * maps.mean.shape[::-1]
    view.draw_roi("Slice", np.column_stack([corners, np.zeros(4), np.ones(4)]) @ maps.affine[:3].T)
    panel.logic.configure(rv_insertion=2 * ring.points.mean(axis=0) - ring.landmarks.rv_insertion)
    wait_for(panel)
    save_scene(tmp_path / "scene.mrb")
    open_scene(tmp_path / "scene.mrb")
    panel.logic.result.save(tmp_path / "result")
    saved = cf.load_result(tmp_path / "result")
    assert panel.anatomy.ui.wholeCheck.checked and saved.ring_field.ventricle.landmarks.rv_source == "user"
    assert saved.rois[0]["fa"] == pytest.approx(np.nanmean(maps.values[1]), abs=0.02)
