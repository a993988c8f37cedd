import shutil
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import ImplicitVRLittleEndian

from CardiacFiberLib.errors import InputError, RepairableError
from CardiacFiberLib.scan.formats.converter import gradient_warnings
from CardiacFiberLib.scan.groups import describe
from CardiacFiberLib.scan.reading import read_groups, read_scan
from CardiacFiberLib.scan.scan import MissingConverterError


def strip(data, k, n):
    del data.DiffusionBValue, data.DiffusionGradientOrientation


def as_siemens(data, k, n):
    """Private tags in implicit form and without their creator, as some archives pass them on."""
    data.Manufacturer = "SIEMENS"
    data.add_new(0x0019100C, "IS", int(data.DiffusionBValue))
    if data.DiffusionBValue:
        data.add_new(0x0019100E, "FD", data.DiffusionGradientOrientation)
    data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    strip(data, k, n)


@pytest.mark.parametrize("edit", [None, as_siemens])
def test_slices_follow_the_series_and_volumes_the_instances(volume, tmp_path, edit):
    stored = volume.reoriented((0, 1, 2), (1, 1, -1))
    scan = read_scan(stored.dicom(tmp_path / "examen n°1", edit=edit))
    volume.assert_is(scan)
    assert [image.pixels[0, 0] for image in scan.images] == stored.voxels[0, 0].ravel().tolist()


def with_moved_block(data, k, n):
    """Another creator holds the usual block, with numbers of its own."""
    data.Manufacturer = "SIEMENS"
    data.private_block(0x19, "AN ARCHIVE", create=True).add_new(0x0C, "IS", 7)
    block = data.private_block(0x19, "SIEMENS MR HEADER", create=True)
    block.add_new(0x0C, "IS", int(data.DiffusionBValue))
    block.add_new(0x0E, "FD", data.DiffusionGradientOrientation)
    strip(data, k, n)


def item(**values):
    data = pydicom.Dataset()
    data.update(values)
    return data


def as_converted(data):
    private = pydicom.Dataset()
    private.update({element.tag: element for element in data if element.is_private})
    return {"UnassignedPerFrameConvertedAttributesSequence": [private]}


def as_b_matrix(data):
    g = dict(zip("XYZ", data.DiffusionGradientOrientation, strict=True))
    pairs = ("XX", "XY", "XZ", "YY", "YZ", "ZZ")
    matrix = item(**{f"DiffusionBValue{i}{j}": data.DiffusionBValue * g[i] * g[j] for i, j in pairs})
    return {"MRDiffusionSequence": [item(DiffusionBValue=data.DiffusionBValue, DiffusionBMatrixSequence=[matrix])]}


def test_a_private_block_is_found_by_its_creator(volume, tmp_path):
    volume.assert_is(read_scan(volume.dicom(tmp_path, edit=with_moved_block)))


@pytest.mark.parametrize(
    ("maker", "edit", "groups", "kind"),
    [("SIEMENS", with_moved_block, as_converted, ".4"), ("Bruker BioSpin", None, as_b_matrix, ".1")],
)
def test_converted_and_b_matrix_frames_of_one_file_are_read(volume, tmp_path, maker, edit, groups, kind):
    volume = volume.but(directions=volume.directions * np.sign(volume.directions[:, :1]))
    files = [pydicom.dcmread(path) for path in sorted(volume.dicom(tmp_path / "classic", edit=edit).iterdir())]
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=data.ImagePositionPatient)], **groups(data))
        for data in files
    ]
    whole = files[0]
    whole.remove_private_tags()
    for name in ("ImagePositionPatient", "DiffusionBValue", "DiffusionGradientOrientation"):
        whole.pop(name, None)
    whole.update({"Manufacturer": maker, "SOPClassUID": whole.SOPClassUID + kind, "NumberOfFrames": len(files)})
    whole.PerFrameFunctionalGroupsSequence, whole.PixelData = frames, b"".join(data.PixelData for data in files)
    whole.save_as(tmp_path / "whole.dcm")
    scan = read_scan(tmp_path / "whole.dcm")
    # A b-matrix holds no sign.
    images = tuple(replace(image, direction=image.direction * np.sign(image.direction[0])) for image in scan.images)
    volume.assert_is(replace(scan, images=images))


@pytest.mark.parametrize(
    "resent", [{"StationName": "ARCHIVE"}, {"SOPInstanceUID": "1.2.9"}, {"InstanceNumber": 77, "SeriesNumber": 40}]
)
def test_a_copy_counts_once_whatever_its_header_says(volume, tmp_path, resent):
    for path in list(volume.dicom(tmp_path).iterdir()):
        data = pydicom.dcmread(path)
        data.update(resent)
        data.save_as(tmp_path / f"resent-{path.name}")
    scan = read_scan(tmp_path)
    volume.assert_is(scan)
    assert "second copies" in scan.notes[0]


def test_other_series_maps_and_phase_images_are_left_out(volume, tmp_path):
    one = volume.part(0, slice(0, 2))
    volume.dicom(tmp_path / "a")
    one.dicom(tmp_path / "b", 10, strip, SeriesDescription="cine")
    one.dicom(tmp_path / "b", 11, DiffusionBValue=0, SeriesDescription="survey")
    one.dicom(tmp_path / "c", 12, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"])
    one.dicom(tmp_path / "c", 13, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"])
    one.dicom(tmp_path / "c", 14, ImageType=["ORIGINAL", "PRIMARY", "P"])
    one.dicom(tmp_path / "c", 15, ImageType=["DERIVED", "PRIMARY", "M", "MOCO"])
    one.dicom(tmp_path / "c", 16, SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    shutil.copy(tmp_path / "a" / "IM8900", tmp_path / "copy")
    (tmp_path / "notes.txt").write_text("not an image")
    scan = read_scan(tmp_path)
    volume.assert_is(scan)
    assert all(words in scan.notes[0] for words in ("4 from other", "2 derived", "2 trace", "2 phase", "1 second"))


def test_repeats_with_the_same_numbers_and_identifiers_are_all_kept(volume, tmp_path):
    volume.assert_is(read_scan(volume.dicom(tmp_path, InstanceNumber=1, SOPInstanceUID="1.2", SeriesInstanceUID="1.3")))


def test_a_reference_in_a_series_of_its_own_joins_its_slice(volume, tmp_path):
    volume.part(1, slice(0, 1)).dicom(tmp_path, 1, SeriesDescription="cDTI b0")
    volume.part(1, slice(1, 9)).dicom(tmp_path, 2, SeriesDescription="cDTI b450")
    volume.assert_is(read_scan(tmp_path), 9)


def test_philips_series_share_one_intensity_scale(volume, tmp_path):
    def scale(data, k, n):
        data.PixelData = (data.pixel_array * (k + 2)).astype("<u2").tobytes()
        data.RescaleSlope, data.RescaleIntercept = 7, 0
        data.add_new(0x2005100E, "FL", k + 2)

    volume.assert_is(read_scan(volume.dicom(tmp_path, edit=scale)))


@pytest.mark.parametrize("signed", [0, 1])
def test_bits_above_the_stored_ones_are_no_signal(volume, tmp_path, signed):
    def overlay(data, k, n):
        data.PixelData = (data.pixel_array | 0xC000).astype("<u2").tobytes()
        data.BitsStored, data.HighBit, data.PixelRepresentation = 13, 12, signed

    volume.assert_is(read_scan(volume.part(0).dicom(tmp_path, edit=overlay)), 9)


def test_jpeg_compressed_files_are_decoded(volume, tmp_path):
    def compress(data, k, n):
        writer = sitk.ImageFileWriter()
        writer.SetFileName(str(tmp_path / "one.dcm"))
        writer.SetUseCompression(True)
        writer.SetCompressor("JPEG")
        writer.Execute(sitk.GetImageFromArray(data.pixel_array))
        packed = pydicom.dcmread(tmp_path / "one.dcm")
        data["PixelData"], data.file_meta.TransferSyntaxUID = packed["PixelData"], packed.file_meta.TransferSyntaxUID
        assert data.file_meta.TransferSyntaxUID.is_compressed

    folder = volume.part(0).dicom(tmp_path / "in", edit=compress)
    volume.assert_is(read_scan(folder), 9)
    (folder / "IM8895").write_bytes((folder / "IM8895").read_bytes()[:-40])
    with pytest.raises(InputError, match="IM8895 is truncated"):
        read_scan(folder)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"edit": strip, "SeriesDescription": "cine"}, "no diffusion series.*Ask for an export"),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"]}, "only trace images.*one image for each"),
        ({"DiffusionGradientOrientation": [0, 0, 0]}, "only trace images.*one image for each"),
        ({"edit": strip}, "stripped.*private tags kept"),
        ({"DiffusionGradientOrientation": None}, "stripped.*private tags kept"),
        ({"ImagePositionPatient": None}, "no position"),
    ],
)
def test_an_unusable_export_says_what_to_ask_for(volume, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(volume.part(0).dicom(tmp_path, **options))


def test_a_file_cut_anywhere_is_refused(volume, tmp_path):
    path = volume.part(0).dicom(tmp_path) / "IM8895"
    data = path.read_bytes()
    for length in range(0, len(data), 37):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="IM8895 is truncated"):
            read_scan(tmp_path)


def test_a_slice_that_lost_its_directions_is_not_dropped_in_silence(volume, tmp_path):
    scan = read_scan(volume.dicom(tmp_path, edit=lambda data, k, n: strip(data, k, n) if k == 1 else None))
    volume.assert_is(scan, 18)
    assert "9 diffusion-weighted but stripped" in scan.notes[0]


def test_only_private_conventions_need_the_converter(volume, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dcm2niix", None)
    monkeypatch.setenv("PATH", "")
    volume.assert_is(read_scan(volume.dicom(tmp_path / "philips")))
    with pytest.raises(MissingConverterError):
        read_scan(volume.dicom(tmp_path / "ge", Manufacturer="GE MEDICAL SYSTEMS"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"PatientName": "Other^Name", "PatientID": "HID-2"}),
        ({}, {"StudyInstanceUID": "1.2.4"}),
        ({"TriggerTime": 300}, {"TriggerTime": 700}),
        ({"TriggerTime": 300}, {"TriggerTime": 360}),
        ({"EchoTime": 60}, {"EchoTime": 62}),
        ({"SequenceName": "ep_b450#1"}, {"SequenceName": "tse_b450#1"}),
        ({}, {"SeriesDescription": "cDTI STEAM"}),
        ({"SeriesDescription": "cDTI rest"}, {"SeriesDescription": "cDTI Hidden stress"}),
        ({"SeriesDescription": "cDTI M0"}, {"SeriesDescription": "cDTI M2"}),
    ],
)
def test_different_scans_are_listed_and_never_pooled_unasked(volume, tmp_path, first, second):
    volume.dicom(tmp_path, 1, **first)
    volume.part(1).again(100).dicom(tmp_path, 10, **second)
    with pytest.raises(RepairableError) as caught:
        read_scan(tmp_path)
    assert [settings for _, settings in caught.value.choices] == [{"group": 1}, {"group": 2}]
    assert "hid" not in str(caught.value.choices).lower()
    volume.assert_is(read_scan(tmp_path, group=1))
    assert len(read_scan(tmp_path, group=2).images) == 9
    if "PatientID" in second:
        with pytest.raises(InputError, match="never pooled"):
            read_scan(tmp_path, group=0)
    else:
        assert len(read_scan(tmp_path, group=0).images) == 36


def test_two_phases_in_one_series_are_two_groups(volume, tmp_path):
    volume.part(0).dicom(tmp_path / "a", SeriesInstanceUID="1.3", TriggerTime=300)
    volume.part(0).dicom(tmp_path / "b", SeriesInstanceUID="1.3", TriggerTime=700)
    assert [line.split(", ", 2)[2] for line in describe(read_groups(tmp_path)[1])] == [
        "trigger time 300 ms: 1 slice, 9 images",
        "trigger time 700 ms: 1 slice, 9 images",
    ]


def test_slices_that_differ_only_as_one_scans_do_stay_together(volume, tmp_path):
    def vary(data, k, n):
        data.SeriesDescription = f"cDTI {('apex', 'mid', 'base')[k]}"
        data.SequenceName = f"ep_b{data.DiffusionBValue:.0f}#{n}"
        data.TriggerTime, data.EchoTime = 200 + 90 * k + 2.5 * n, 60 + k

    volume.assert_is(read_scan(volume.dicom(tmp_path, edit=vary)))


def test_two_phases_of_slices_taken_one_after_another_are_two_groups(volume, tmp_path):
    for series, start in ((1, 200), (10, 420)):
        volume.dicom(tmp_path, series, lambda data, k, n, start=start: setattr(data, "TriggerTime", start + 90 * k))
    assert len(read_groups(tmp_path)[1]) == 2
    volume.assert_is(read_scan(tmp_path, group=2))


def test_subjects_in_subfolders_and_a_scan_beside_its_conversion_are_groups(volume, tmp_path):
    volume.nifti(tmp_path / "cohort" / "one")
    volume.nifti(tmp_path / "cohort" / "two")
    volume.nifti(volume.dicom(tmp_path / "both"))
    assert len(read_groups(tmp_path / "cohort")[1]) == len(read_groups(tmp_path / "both")[1]) == 2
    with pytest.raises(InputError, match="no group 3"):
        read_scan(tmp_path / "both", group=3)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Limited validation for non-Axial DTI: confirm gradient vector transformation.", "not axial"),
        ("Check bvecs: expected Patient Position (0018,5100) to be 'HFS' not 'FFS'", "head first"),
        ("Saving 7 DTI gradients. GE Reorienting Hidden : please validate. isCol=1", "GE's own axes"),
        ("Saving 7 DTI gradients. Validate vectors.", "no cause"),
        ("All images appear to be a single slice - please check slice/vector orientation", None),
        ("Image Decompression is new: please validate conversions", None),
    ],
)
def test_the_converters_doubts_about_gradients_become_notes(line, reason):
    notes = gradient_warnings(f"Found 7 DICOM file(s)\nWarning: {line}\nConvert 7 DICOM as scan")
    assert [reason in note and "Hidden" not in note for note in notes] == ([True] if reason else [])


def test_a_real_series_keeps_the_converters_doubt(shared):
    assert "has not validated" in " ".join(read_scan(shared / "dicom" / "siemens-mosaic-sag").notes)
