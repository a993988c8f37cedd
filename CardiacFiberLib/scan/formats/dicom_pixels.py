"""The stored values of a DICOM file."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian, RLELossless

from .dicom_header import damaged


def read_pixels(path: Path) -> np.ndarray:
    """(frames, rows, columns) as stored, before any rescaling."""
    try:
        dataset = pydicom.dcmread(path, force=True)
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        pixels = _through_itk(dataset) if syntax.is_compressed and syntax != RLELossless else dataset.pixel_array
        return pixels.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    except Exception as error:  # both decoders fail on damaged bytes in many ways
        raise damaged(path) from error


def _through_itk(dataset: pydicom.Dataset) -> np.ndarray:
    """pydicom decodes the JPEG family only through plug-ins, which Slicer lacks; ITK has the decoders built in."""
    import tempfile

    import SimpleITK as sitk

    # Without these ITK would rescale, and by the first frame's factors alone.
    for name in (
        "RescaleSlope",
        "RescaleIntercept",
        "SharedFunctionalGroupsSequence",
        "PerFrameFunctionalGroupsSequence",
    ):
        dataset.pop(name, None)
    dataset.remove_private_tags()
    with tempfile.TemporaryDirectory() as folder:
        dataset.save_as(plain := Path(folder) / "image.dcm")
        return sitk.GetArrayFromImage(sitk.ReadImage(str(plain), imageIO="GDCMImageIO"))
