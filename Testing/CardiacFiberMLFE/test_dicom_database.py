"""Scans from Slicer's DICOM database."""

import numpy as np
import pytest
import slicer
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from SlicerHost import application, dicom
from SlicerHost.user import click, click_item, wait_for, wait_until


def write_series(folder, study, number, description, *, weighted=True, **tags):
    """One slice, as a file for each of nine images."""
    uid, random = generate_uid(), np.random.default_rng(number)
    for index in range(9):
        direction, data = random.normal(size=3), Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.set_pixel_data(random.integers(1, 200, (16, 16), np.uint16), "MONOCHROME2", 16)
        data.update({"SOPClassUID": MRImageStorage, "Modality": "MR", "Manufacturer": "Philips"})
        data.update({"PatientName": f"Patient^{study}", "PatientID": str(study), "StudyDate": f"2020010{study}"})
        data.update({"StudyInstanceUID": f"1.2.{study}", "SeriesInstanceUID": uid, "SeriesDescription": description})
        data.update({"SeriesNumber": number, "InstanceNumber": index + 1, "ImageType": ["ORIGINAL", "PRIMARY", "M"]})
        data.update({"SliceThickness": 8, "PixelSpacing": [2, 2], "ImagePositionPatient": [0, 0, 10 * number]})
        data.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "EchoTime": 70} | tags)
        if weighted:
            data.DiffusionBValue = 450.0 if index else 0.0
            data.DiffusionGradientOrientation = (direction / np.linalg.norm(direction)).tolist()
        data.save_as(folder / f"{study}-{number}-{index}.dcm", enforce_file_format=True)
    return uid


@pytest.fixture
def series(tmp_path, monkeypatch):
    """A heart's study with two diffusion series and a cine, a later one of a brain, and one without diffusion."""
    made = {
        "mid": write_series(tmp_path, 1, 1, "dti_m2", NominalInterval=1000),
        "base": write_series(tmp_path, 1, 2, "dti_m2", BodyPartExamined="HEART"),
        "cine": write_series(tmp_path, 1, 3, "cine sax", weighted=False),
        "brain": write_series(tmp_path, 2, 4, "dti", BodyPartExamined="BRAIN"),
        "knee": write_series(tmp_path, 3, 5, "t2", weighted=False),
    }
    monkeypatch.setattr(slicer, "dicomDatabase", None, raising=False)
    dicom.import_files(sorted(tmp_path.iterdir()))
    return made


def test_the_browser_the_list_and_a_loaded_volume_each_give_the_scan(panel, series):
    others = dicom.load_series(list(series.values()))
    assert others == [series[name] for name in ("cine", "brain", "knee")]
    assert application.selected_modules[-1] == "CardiacFiberMLFE"
    wait_for(panel)
    assert panel.logic.scan.summary.startswith("2 slices, 16 directions")
    assert "No left ventricle was found" in panel.anatomy.outlines.status.ui.messageLabel.text
    assert panel.fit.ui.fitButton.text == "Outline the wall, or choose an anatomy"

    click(panel.scan.ui.databaseButton)
    ui = panel.scan.picker.ui
    wait_until(lambda: ui.stateLabel.text.startswith("Choose"))
    rows = [ui.studyList.item(row).text() for row in range(ui.studyList.count)]
    assert rows == ["Patient 2, 20200102, 1 diffusion series", "Patient 1, 20200101, 2 diffusion series"]
    click_item(ui.studyList, 0)
    click(ui.loadButton)
    wait_for(panel)
    assert (panel.logic.scan.summary[:7], panel.logic.case.name) == ("1 slice", "Case 2")

    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    file = slicer.dicomDatabase.filesForSeries(series["base"])[0]
    volume.SetAttribute("DICOM.instanceUIDs", slicer.dicomDatabase.fileValue(file, "0008,0018"))
    panel.logic.set_scan(volume)
    assert panel.logic.scan.read().images[0].affine[2, 3] == 20
