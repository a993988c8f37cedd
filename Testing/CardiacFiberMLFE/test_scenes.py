"""Saving scenes and opening them, as Slicer's own dialogs do it."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
import slicer
from SlicerHost.user import choose, offered, open_scene, save_scene_as_files

import CardiacFiberLib as cf
from CardiacFiberLib.scene import packing
from CardiacFiberLib.scene.results.result_view import ResultView
from CardiacFiberLib.scene.views import layout
from CardiacFiberLib.scene.views.slices import composite_of
from CardiacFiberLib.simulation.phantom import make_phantom


@pytest.fixture
def two_patients(panel, small_scene, tmp_path):
    """Two result folders, whose FA is 0.11 and 0.22."""
    open_scene(small_scene)
    for name, fa in (("first", 0.11), ("second", 0.22)):
        panel.logic.result.save(tmp_path / name)
        description = json.loads((tmp_path / name / "results.json").read_text())
        description["summary"]["fa"] = fa
        (tmp_path / name / "results.json").write_text(json.dumps(description))
    return tmp_path / "first", tmp_path / "second"


def fa_of(name):
    return ResultView(slicer.util.getNode(name)).key_figures["FA"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_scene_opens_whole(panel, error_of, version):
    open_scene(Path(__file__).with_name(f"synthetic-scene-v{version}.mrb"))
    assert error_of(panel.logic.result.result.field, make_phantom("hypertrophic").fiber) < 8
    assert (panel.method.ui.phiMaxBox.value, panel.results.ui.colourBox.currentText) == (15.0, "FA")
    assert len(panel.logic.scan.read().images) == 36
    assert panel.fit.ui.fitButton.enabled
    assert panel.logic.result.is_shown
    choose(panel.results.ui.shapeBox, "Glyphs")
    assert panel.logic.result.group.find("Fibers").GetMesh().GetNumberOfCells() > 0
    if version > 1:
        assert panel.case.ui.nameEdit.text == panel.logic.result.stored.case == "Synthetic"
        assert not panel.logic.is_outdated()
        layer = panel.logic.anatomy.node.GetSegmentation().GetLayerDataObject(0)
        layer.SetScalarComponentFromDouble(*layer.GetExtent()[::2], 0, 1)
        layer.Modified()
        assert panel.logic.is_outdated()


def test_scenes_saved_as_files_in_one_folder_keep_each_patients_own_data(panel, two_patients, tmp_path):
    for folder in two_patients:
        panel.logic.open_result(folder, folder.name)
    save_scene_as_files(tmp_path / "saved" / "both.mrml")
    kinds = sorted(re.sub(r" ?[0-9a-f]{6}", "", path.stem) for path in (tmp_path / "saved").glob("*.vt?"))
    assert kinds == ["stored files"] * 4 + ["wall mesh"]  # the scan, three results, and the mesh of the old scene
    assert not re.search(
        'layoutName="CardiacFiberHA"[^>]* orientation="Reformat"', (tmp_path / "saved" / "both.mrml").read_text()
    )
    slicer.mrmlScene.Clear(False)
    panel.logic.open_result(two_patients[1], "first")
    save_scene_as_files(tmp_path / "saved" / "other.mrml")

    open_scene(tmp_path / "saved" / "both.mrml")
    assert (fa_of("first"), fa_of("second")) == ("0.11", "0.22")
    assert len(panel.logic.scan.read().images) == 36

    archives = [ResultView(slicer.util.getNode(name)).group.find(packing.ROLE) for name in ("first", "second")]
    shutil.copyfile(*(node.GetStorageNode().GetFileName() for node in archives))
    open_scene(tmp_path / "saved" / "both.mrml")
    assert "was overwritten" in panel.results.status.ui.messageLabel.text
    assert not panel.results.ui.details.visible
    assert composite_of(layout.BULLSEYES).GetBackgroundVolumeID() is None


def test_format_1_is_refused_where_files_replaced_each_other(panel, two_patients, small_scene, tmp_path):
    for name in ("Fibers (a)", "Fibers (b)"):
        archive = panel.logic.open_result(two_patients[1], name).group.find(packing.ROLE)
        archive.SetAttribute(packing.VERSION, "1")
    for name in ("Fibers (a)", "Fibers (b)"):
        with pytest.raises(cf.InputError, match="was overwritten"):
            fa_of(name)

    # With one fit, the result's file replaced the scan's. The result is then certainly its own.
    zipfile.ZipFile(small_scene).extractall(tmp_path)
    folder = tmp_path / small_scene.stem
    shutil.copyfile(folder / "Data" / "Stored files_1.vtk", folder / "Data" / "Stored files.vtk")
    open_scene(folder / f"{small_scene.stem}.mrml")
    assert "was overwritten" in panel.scan.status.ui.messageLabel.text
    assert panel.fit.ui.fitButton.text == "Choose a scan"
    assert "Helix angle" in panel.results.ui.figuresLabel.text


def test_a_scene_can_be_opened_without_closing_the_present_one(panel, small_scene, tmp_path):
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode")
    save_scene_as_files(tmp_path / "foreign" / "foreign.mrml")
    scene_file = tmp_path / "foreign" / "foreign.mrml"
    scene_file.write_text(re.sub(r"<ScriptedModule.*?</ScriptedModule>", "", scene_file.read_text(), flags=re.S))
    open_scene(small_scene)
    first = panel.logic.anatomy.node
    open_scene(scene_file, close=False)
    assert panel.logic.anatomy.node is panel.anatomy.ui.anatomySelector.currentNode() is first is not None

    open_scene(small_scene, close=False)
    anatomy = panel.logic.anatomy
    assert anatomy.node is panel.anatomy.ui.anatomySelector.currentNode()
    assert anatomy.node not in (None, first)
    assert (anatomy.axis.state, anatomy.insertion.state) == ("proposed", "proposed")
    assert offered(panel.anatomy.ui.anatomySelector) == [first, anatomy.node]
    assert panel.logic.result.is_shown

    slicer.mrmlScene.RemoveNode(anatomy.node)
    slicer.app.processEvents()
    assert anatomy.node is panel.anatomy.ui.anatomySelector.currentNode() is None
