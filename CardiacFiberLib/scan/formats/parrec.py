"""Philips's PAR/REC export, in versions 4.1 and 4.2. nibabel reads it."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, MissingPackageError
from ...files.text import MAX_TEXT_BYTES
from ...messages import Note
from ..phases import counts_up
from ..scan import LPS_TO_RAS, ONLY_TRACE, WEIGHTING, NoDiffusionError
from ..sequence import Evidence, identify_sequence
from ..series import Series, Source, check_grid, cut_volume, reporting_damage

_MAGNITUDE = 0  # the value of image_type_mr
_TO_LPS = [2, 0, 1]  # the file lists components as anterior-posterior, foot-head, right-left
_POSITION_TOLERANCE_MM = 0.5


def is_par(path: Path) -> bool:
    """Tell by its name whether a file is the header of a PAR/REC pair."""
    return path.suffix.lower() == ".par"


def read_parrec(path: Path) -> list[Series]:
    """Read the magnitude images as one series for each cardiac phase and echo."""
    if find_spec("nibabel") is None:
        raise MissingPackageError.reading(path, "nibabel")
    from nibabel.parrec import PARRECArrayProxy

    header, affine = _read_header(path)
    sizes = [*header.get_data_shape(), 1][:4]
    check_grid(str(path), sizes)
    rows = header.image_defs[header.get_sorted_slice_indices()].reshape(sizes[3], sizes[2])
    _check_layout(path, rows, affine)
    data = rec_file(path)
    if data is None:
        raise InputError(f"{path} has no images: {path.stem}.REC must lie beside it.")
    with reporting_damage(data), data.open("rb") as file:
        # "fp" is the scaling that is proportional to the signal, and so the same in every series.
        voxels = np.asarray(PARRECArrayProxy(file, header, mmap=False, scaling="fp"), np.float32).reshape(sizes).T

    volumes = rows[:, 0]
    usable = volumes["image_type_mr"] == _MAGNITUDE
    if not usable.any():
        raise NoDiffusionError(ONLY_TRACE.format(name=path))
    notes = (
        ()
        if usable.all()
        else (Note("other_images_left_out", f"PAR/REC volumes left out as phase images or maps: {np.sum(~usable)}."),)
    )
    keys = np.column_stack([volumes["cardiac phase number"], volumes["echo number"]])
    found = []
    for key in np.unique(keys[usable], axis=0):
        own = usable & (keys == key).all(axis=1)
        b, vectors = volumes["diffusion_b_factor"][own], volumes["diffusion"][own][:, _TO_LPS]
        thickness = float(volumes["slice thickness"][0])
        images = cut_volume(str(path), voxels[own], affine, b, vectors, LPS_TO_RAS, thickness)
        found.append(Series(str(path), images, _source(header.general_info, rows[own]), notes=notes))
    return found


def rec_file(path: Path) -> Path | None:
    """Find the file that holds a PAR header's images."""
    return next(filter(Path.is_file, map(path.with_suffix, (".REC", ".rec"))), None)


def _read_header(path: Path) -> tuple[Any, np.ndarray]:
    """Read the header, and the affine from (i, j, k, 1) to RAS mm."""
    from nibabel.parrec import PARRECError, PARRECHeader, parse_PAR_header

    with reporting_damage(path), path.open(encoding="utf-8-sig", errors="replace") as file, warnings.catch_warnings():
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than {MAX_TEXT_BYTES // 10**6} MB, the limit for a text file.")
        warnings.simplefilter("ignore")  # of several repetition times, which do not matter here
        try:
            general, rows = parse_PAR_header(file)
            if not np.any(rows["diffusion_b_factor"] > WEIGHTING.unweighted_b):
                raise NoDiffusionError(f"{path} holds no diffusion series. Give the original diffusion (DTI) series.")
            if "diffusion" not in (rows.dtype.names or ()):
                raise InputError(f"{path} has no gradient directions. Export it as PAR/REC version 4.2, or as DICOM.")
            header = PARRECHeader(general, rows, strict_sort=True)
            return header, header.get_affine()
        except InputError:
            raise
        except (PARRECError, ValueError, KeyError, IndexError, AttributeError, StopIteration) as error:
            raise InputError(
                f"{path} is truncated, damaged, or not a PAR file of one complete stack. Export it again, or as DICOM."
            ) from error


def _check_layout(path: Path, rows: np.ndarray, affine: np.ndarray) -> None:
    """Refuse what nibabel would force into one even stack. rows: (volumes, slices) of the file's image table."""
    centres = rows["image offcentre"][..., _TO_LPS] @ LPS_TO_RAS
    steps = np.arange(rows.shape[1])[:, None] * affine[:3, 2]
    is_even = np.abs(centres - centres[0, 0] - steps).max() <= _POSITION_TOLERANCE_MM
    is_parallel = np.ptp(rows["image angulation"].reshape(-1, 3), axis=0).max() < 0.1
    same_weighting = all(np.allclose(rows[name], rows[name][:, :1]) for name in ("diffusion", "diffusion_b_factor"))
    if not (is_even and is_parallel and same_weighting):
        raise InputError(
            f"The slices of {path} are not one evenly spaced, parallel stack with one gradient table. "
            "Export the scan as DICOM, where each image has its own position."
        )


def _source(general: dict[str, Any], rows: np.ndarray) -> Source:
    echo_time, triggers = float(rows["echo_time"].flat[0]), rows["trigger_time"].ravel().tolist()
    label = general.get("protocol_name", "")
    echo, ambiguity = identify_sequence(Evidence(maker="Philips", names=label, echo_time=echo_time))
    return Source(
        form="PAR/REC",
        patient=general.get("patient_name", ""),
        study=general.get("exam_date", "").partition("/")[0].strip(),
        label=label,
        echo=echo,
        ambiguity=ambiguity,
        echo_time=echo_time,
        repetition_time=float(np.ravel(general.get("repetition_time", 0))[0]),
        trigger_time=None if counts_up(triggers) or not any(triggers) else float(np.median(triggers)),
        number=general.get("acq_nr"),
    )
