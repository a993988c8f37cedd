"""Recognising cardiac diffusion series in Slicer's DICOM database, from a few headers of each."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import slicer

from ...errors import InputError

STUDY, _MODALITY = "0020,000D", "0008,0060"
_NAMES = ("0018,0015", "0008,103E", "0018,1030", "0008,1030")  # body part, series, protocol and study
_SCAN_OPTIONS, _SYNCHRONISATION, _INTERVAL = "0018,0022", "0018,9037", "0018,1062"

_CARDIAC_WORDS = re.compile(r"heart|cardi|myoc|herz|c[oœ]e?ur|\bcmr|cdti|cdwi|\bsax?\b|short.?axis", re.IGNORECASE)
_FILES_SAMPLED = 5


def is_diffusion(files: Sequence[str]) -> bool:
    """Whether a series has original diffusion-weighted images, as against maps or another sequence."""
    from ...scan.formats.dicom_header import read_frames

    if not files or slicer.dicomDatabase.fileValue(files[0], _MODALITY) != "MR":
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom warns of every small breach of the standard
        for file in files[:: max(len(files) // _FILES_SAMPLED, 1)]:
            try:
                frames = read_frames(Path(file))
            except (InputError, OSError):
                continue  # reading the scan will name a damaged file
            if any(frame.kind == "magnitude" and (frame.b or frame.named_diffusion) for frame in frames):
                return True
    return False


def is_cardiac(files: Sequence[str]) -> bool:
    """Whether a series is named as one of the heart, or was triggered by the heartbeat."""

    def value(tag: str) -> str:
        return slicer.dicomDatabase.fileValue(files[0], tag).strip()

    if _CARDIAC_WORDS.search(" ".join(map(value, _NAMES)).replace("_", " ")):
        return True
    is_gated = bool({"CG", "CT", "PPG"} & set(value(_SCAN_OPTIONS).split("\\")))
    return is_gated or value(_SYNCHRONISATION) not in ("", "NONE") or value(_INTERVAL).strip("0.") != ""


def diffusion_series(study: str) -> list[list[str]]:
    """Return the files of each diffusion series of a study; only the cardiac ones, if it has any."""
    database = slicer.dicomDatabase
    found = [list(database.filesForSeries(series)) for series in database.seriesForStudy(study)]
    found = [files for files in found if is_diffusion(files)]
    return [files for files in found if is_cardiac(files)] or found
