"""A scan as NIfTI files, each with its .bval, .bvec and .json, and for STEAM the SCMR export's .csv."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..heartbeat import steam
from ..heartbeat.sequence import Evidence, identify_sequence, is_siemens
from ..scan import Image, Scan
from ..series import STEAM, Series, Source, cut_volume
from ..stacks import regular_stacks
from ..tables.text import parse_number, read_text
from . import fsl
from .nifti_file import load_nifti, write_nifti

_ENDING = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
_NOMINAL, _SYNTHETIC = "NominalBValues", "Synthetic"


def is_nifti(path: Path) -> bool:
    """Tell by its name whether a file is a NIfTI image."""
    return _ENDING.search(path.name) is not None


def companion(path: Path, *endings: str) -> Path | None:
    """Find the file beside a NIfTI that has its name and one of `endings`, in lower or upper case."""
    stems = _ENDING.sub("", path.name), path.name
    names = [stem + case for stem in stems for ending in endings for case in (ending, ending.upper())]
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def table_file(path: Path, kind: str) -> Path | None:
    """Find a NIfTI's "bval" or "bvec" file. FSL's bare `bvals` and `bvecs` serve one named `data` or `dwi`."""
    bare = path.with_name(kind + "s")
    takes_bare = _ENDING.sub("", path.name).lower() in ("data", "dwi") and bare.is_file()
    return companion(path, f".{kind}", f".{kind}s", f".{kind}.txt", f"_{kind}s.txt") or (bare if takes_bare else None)


def is_magnitude(path: Path) -> bool:
    """Tell a scan from the phase images and maps that a converter writes beside it."""
    types = {str(word).upper() for word in np.ravel(_Sidecar(path).get("imagetype", []))}
    named = re.search(r"(_ph|_real|_imaginary|_ADC)$|_part-(phase|real|imag)", _ENDING.sub("", path.name))
    return not named and not types & {"P", "PHASE", "REAL", "IMAGINARY", "ADC", "FA", "COLFA", "TRACEW"}


def read_nifti(path: Path) -> Series:
    """Read one NIfTI file's images. Their thickness comes from the sidecar, as NIfTI holds only the spacing."""
    bval, bvec = table_file(path, "bval"), table_file(path, "bvec")
    if bval is None or bvec is None:
        wanted = " and ".join(_ENDING.sub(end, path.name) for end, at in ((".bval", bval), (".bvec", bvec)) if not at)
        raise InputError(
            f"{path} has no gradient table: {wanted} must lie beside it. "
            "If it is a diffusion scan, convert it again with dcm2niix, or give the DICOM folder."
        )
    b, vectors, sidecar = fsl.read_bval(bval), fsl.read_bvec(bvec), _Sidecar(path)
    nifti = load_nifti(path)
    axes = fsl.table_axes(nifti.voxels.shape[:0:-1], nifti.affine)
    thickness = sidecar.number("SliceThickness") or math.nan
    images = cut_volume(str(path), nifti.voxels, nifti.affine, b, vectors, axes, thickness, nifti.slice_axis)
    series = Series(
        str(path),
        images,
        sidecar.source(),
        notes=nifti.notes,
        synthetic=sidecar.text(_SYNTHETIC).lower() == "true",
    )
    table = companion(path, ".csv")
    if table and steam.is_scmr_table(table):
        siemens = is_siemens(sidecar.text("Manufacturer"))
        values = steam.read_scmr_table(series, table, sidecar.text("ImageComments"), siemens)
        return replace(series, source=replace(series.source, echo=STEAM, doubt=""), steam=values)
    return series


def write_scan(scan: Scan, folder: Path) -> list[Path]:
    """Write dwi.nii.gz with its table and sidecar, and return the NIfTI files.

    Slices that differ in grid, spacing or gradient table go into several numbered files.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stacks = regular_stacks(scan, alike=lambda one, other: np.array_equal(_table(one), _table(other)))
    paths = []
    for number, stack in enumerate(stacks, 1):
        stem = "dwi" if len(stacks) == 1 else f"dwi-{number:0{len(str(len(stacks)))}d}"
        by_volume = zip(*stack.slices, strict=True)
        voxels = np.array([[image.pixels for image in volume] for volume in by_volume], np.float32).T
        paths.append(folder / f"{stem}.nii.gz")
        write_nifti(paths[-1], voxels, stack.affine)
        table = _table(stack.slices[0])
        vectors = np.linalg.solve(fsl.table_axes(voxels.shape[:3], stack.affine), table[:, 1:].T)
        np.savetxt(folder / f"{stem}.bval", table[None, :, 0], fmt="%.10g")
        np.savetxt(folder / f"{stem}.bvec", vectors, fmt="%.8f")
        sidecar = {"SliceThickness": float(stack.slices[0][0].thickness)}
        sidecar |= {flag: True for flag, holds in ((_NOMINAL, not scan.exact_b), (_SYNTHETIC, scan.synthetic)) if holds}
        (folder / f"{stem}.json").write_text(json.dumps(sidecar, indent=2) + "\n", encoding="utf-8")
    return paths


def _table(images: list[Image]) -> np.ndarray:
    return np.array([[image.b, *image.direction] for image in images])


class _Sidecar(dict[str, Any]):
    """The BIDS fields beside a NIfTI, by name in lower case; none where there is no such file."""

    def __init__(self, nifti: Path) -> None:
        self.path = companion(nifti, ".json")
        if self.path is None:
            return
        try:
            # Some versions of dcm2niix leave control characters in text fields.
            fields = json.loads(read_text(self.path), strict=False)
        except json.JSONDecodeError as error:
            raise InputError(f"{self.path}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
        if not isinstance(fields, dict):
            raise InputError(f'{self.path} must hold one JSON object, such as {{"SliceThickness": 8}}.')
        self.update({re.sub(r"[\s_]", "", name.lower()): value for name, value in fields.items()})

    def text(self, *names: str) -> str:
        return " ".join(str(self[name.lower()]) for name in names if self.get(name.lower()))

    def number(self, name: str, unit: str = "mm") -> float | None:
        text = self.text(name)
        try:
            value = math.nan if text in ("", "n/a") else parse_number(text.removesuffix(unit))
        except ValueError:
            raise InputError(f"{self.path}: {name} must be a number, not '{text[:40]}'.") from None
        return value if math.isfinite(value) else None

    def source(self) -> Source:
        echo_time, number = self.number("EchoTime"), self.number("SeriesNumber")
        repetition_time = self.number("RepetitionTime", unit="s")
        # BIDS asks for seconds, but people type ms, and dcm2niix has written trigger times in ms.
        if echo_time is not None and echo_time < 1:
            echo_time *= 1000
        if repetition_time is not None and repetition_time < 100:
            repetition_time *= 1000
        # Without Philips's own slope, each file keeps a scale of its own.
        is_scaled = self.get("philipsscaleslope") and self.get("usephilipsfloatnotdisplayscaling", True)
        has_own_scale = "PHILIPS" in self.text("Manufacturer").upper() and not is_scaled
        evidence = Evidence(
            maker=self.text("Manufacturer"),
            names=self.text(
                "SequenceName", "PulseSequenceName", "PulseSequenceDetails", "SeriesDescription", "ProtocolName"
            ),
            comment=self.text("ImageComments"),
            coded=self.text("ScanningSequence", "ScanOptions", "PulseSequenceType"),
            echo_time=echo_time,
            field=self.number("MagneticFieldStrength", unit="T"),
        )
        echo, doubt = (STEAM, "") if self.text("MixingTime", _NOMINAL) else identify_sequence(evidence)
        trigger = self.number("TriggerDelayTime") or self.number("TriggerTime")
        return Source(
            form="NIfTI",
            patient=self.text("PatientID", "PatientName"),
            study=self.text("StudyInstanceUID"),
            sequence=self.text("SequenceName", "PulseSequenceName"),
            label=self.text("SeriesDescription", "ProtocolName"),
            echo=echo,
            doubt=doubt,
            gain=str(number or self.path) if has_own_scale else "",
            echo_time=echo_time,
            repetition_time=repetition_time,
            flip_angle=self.number("FlipAngle", unit="°"),
            trigger_time=None if trigger is None else trigger * (1000 if trigger < 3 else 1),
            number=None if number is None else int(number),
        )
