"""A scene that an earlier version saved, with a fit of three slices of the hypertrophic phantom."""

from pathlib import Path

from SlicerHost.user import choose, open_scene

from CardiacFiberLib.simulation.phantom import make_phantom


def test_a_scene_of_format_1_opens_whole(panel, error_of):
    open_scene(Path(__file__).with_name("synthetic-scene-v1.mrb"))
    panel.refresh()
    assert error_of(panel.logic.result.result.field, make_phantom("hypertrophic").fiber) < 8
    assert (panel.method.ui.phiMaxBox.value, panel.results.ui.colourBox.currentText) == (15.0, "FA")
    assert len(panel.logic.scan.read().images) == 36
    assert panel.fit.ui.fitButton.enabled
    choose(panel.results.ui.shapeBox, "Glyphs")
    assert panel.logic.result.group.find("Fibers").GetMesh().GetNumberOfCells() > 0
