"""Reading the pixels of DICOM files."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian, RLELossless

from .dicom_header import Frame, PlainPixels, damaged

_RESCALING = ("RescaleSlope", "RescaleIntercept", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")


def read_signals(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Read each frame's pixels as (rows, columns) float32, scaled to the signal."""
    decode = lru_cache(maxsize=1)(_decode)
    for frame in frames:
        stored = _read_plain(frame, frame.plain) if frame.plain else decode(frame.path)[frame.index]
        slope, intercept = frame.scale
        yield stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _read_plain(frame: Frame, place: PlainPixels) -> np.ndarray:
    try:
        values = np.fromfile(frame.path, place.dtype, math.prod(frame.shape), offset=place.offset).reshape(frame.shape)
    except (OSError, ValueError) as error:
        raise damaged(frame.path) from error
    # The unused bits may hold anything, such as an overlay.
    return values << place.unused_bits >> place.unused_bits


def _decode(path: Path) -> np.ndarray:
    """Decode all of a file's pixels as (frames, rows, columns), before any rescaling."""
    try:
        dataset = pydicom.dcmread(path, force=True)
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        pixels = _through_itk(dataset) if syntax.is_compressed and syntax != RLELossless else dataset.pixel_array
        return pixels.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    except Exception as error:  # both decoders fail on damaged bytes in many ways
        raise damaged(path) from error


def _through_itk(dataset: pydicom.Dataset) -> np.ndarray:
    """Decode the JPEG family with ITK. pydicom needs plug-ins for it, which Slicer lacks."""
    import tempfile

    import SimpleITK as sitk

    # Without these ITK would rescale, and by the first frame's factors alone.
    for name in _RESCALING:
        dataset.pop(name, None)
    dataset.remove_private_tags()
    with tempfile.TemporaryDirectory() as folder:
        dataset.save_as(plain := Path(folder) / "image.dcm")
        return sitk.GetArrayFromImage(sitk.ReadImage(str(plain), imageIO="GDCMImageIO"))
