"""What a DICOM file says about each of its frames, in classic and enhanced files alike."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ...errors import InputError
from ..scan import LPS_TO_RAS, check_size
from ..sequence import Evidence, identify_sequence
from ..series import Source, main_direction, plane_affine

Decoded = dict[tuple, Any]


class Private(NamedTuple):
    """A private tag as its vendor writes it, and its creator in capitals. An archive may move it to another block."""

    tag: int
    creator: str


Key = str | Private

_DIFFUSION_GROUP = "MRDiffusionSequence"
_GROUPS = (
    "PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", _DIFFUSION_GROUP,
    "MREchoSequence", "MRImageFrameTypeSequence", "CardiacSynchronizationSequence",
    "PixelValueTransformationSequence", "FrameContentSequence", "MRTimingAndRelatedParametersSequence",
    "UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence",
    Private(0x2005140F, "PHILIPS MR IMAGING DD 005"),
)  # fmt: skip


class Fields:
    """Looks a tag up in a frame's own functional groups, then in the shared ones, then in the file.

    decoded: values by their stored bytes. The files of a series repeat most values, and decoding is slow.
    """

    def __init__(self, dataset: Dataset, groups: list[Dataset], decoded: Decoded) -> None:
        self.decoded = decoded
        self.has_diffusion_group = any(_items(group, _DIFFUSION_GROUP) for group in groups)
        places = [item for group in groups for name in _GROUPS for item in _items(group, name)]
        for name in ("DiffusionGradientDirectionSequence", "DiffusionBMatrixSequence"):
            places += [item for place in [*places, dataset] for item in _items(place, name)]
        self.places = [(set(map(int, place.keys())), place) for place in [*places, dataset]]

    def value(self, *keys: Key) -> Any:
        for key in keys:
            for present, place in self.places:
                tag = _tag(key, place, present)
                if tag in present and (value := self._decode(place, tag)) is not None:
                    return value
        return None

    def _decode(self, place: Dataset, tag: int) -> Any:
        stored = place.get_item(tag)
        key = (tag, stored.VR, stored.is_little_endian, stored.value) if isinstance(stored, RawDataElement) else None
        if key is not None and key in self.decoded:
            return self.decoded[key]
        value = None if place[tag].is_empty else place[tag].value
        if key is not None:
            self.decoded[key] = value
        return value

    def text(self, *tags: Key) -> str:
        return " ".join(str(value) for tag in tags if (value := self.value(tag)) is not None)

    def numbers(self, tag: Key, raw: str | None = None) -> np.ndarray:
        """Return a tag's numbers. `raw` is the type of a private tag's bytes, which archives can leave undecoded."""
        value = self.value(tag)
        if isinstance(value, bytes):
            value = np.frombuffer(value, raw) if raw else value.decode("ascii").strip("\0 ").split("\\")
        return np.array([] if value is None else value, dtype=float).ravel()

    def number(self, *tags: Key, raw: str | None = None) -> float | None:
        return next((float(values[0]) for tag in tags if len(values := self.numbers(tag, raw))), None)

    def words(self, *tags: str) -> set[str]:
        value = self.value(*tags) or []
        return {str(word).upper() for word in (value if isinstance(value, MultiValue) else [value])}


def _tag(key: Key, dataset: Dataset, present: Iterable[int]) -> int:
    """Find a key's tag in a dataset. A private one keeps its usual block if its creator has been removed."""
    if isinstance(key, str):
        return _public_tag(key)
    group = key.tag & 0xFFFF0000
    for creator in [tag for tag in present if 0x10 <= tag - group <= 0xFF]:
        if str(dataset[creator].value).strip().upper() == key.creator:
            return group + ((creator - group) << 8) + (key.tag & 0xFF)
    return key.tag


@cache
def _public_tag(keyword: str) -> int:
    return int(Tag(keyword))


def _items(dataset: Dataset, key: Key) -> list[Dataset]:
    element = dataset.get(_tag(key, dataset, dataset.keys()))
    return list(element.value[:1]) if element is not None and element.VR == "SQ" else []


_PIXEL_DATA = 0x7FE00010
_SIEMENS_B, _SIEMENS_DIRECTIONALITY, _SIEMENS_DIRECTION, _SIEMENS_B_MATRIX = (
    Private(tag, "SIEMENS MR HEADER") for tag in (0x0019100C, 0x0019100D, 0x0019100E, 0x00191027)
)
_PHILIPS_B = Private(0x20011003, "PHILIPS IMAGING DD 001")
_PHILIPS_SCALE, *_PHILIPS_DIRECTION = (
    Private(tag, "PHILIPS MR IMAGING DD 001") for tag in (0x2005100E, 0x200510B0, 0x200510B1, 0x200510B2)
)
_GE_GAINS = Private(0x0019108A, "GEMS_ACQU_01"), Private(0x0019108B, "GEMS_ACQU_01")
_GE_B, _UIH_B = Private(0x00431039, "GEMS_PARM_01"), Private(0x00651009, "IMAGE PRIVATE HEADER")
# Outside enhanced MR's diffusion group, these keep directions in places or frames of their own, which dcm2niix knows.
_OWN_CONVENTIONS = re.compile(r"^GE|GENERAL ELECTRIC|CANON|TOSHIBA|UIH|UNITED|BRUKER|HITACHI|FUJI|MEDISO")
_MAPS = {"ADC", "EADC", "FA", "COLFA", "EXP", "TENSOR", "TENSOR_B0", "CALC_BVALUE", "ADC_UNSPECIFIED", "FA_UNSPECIFIED"}
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
_MR_CLASSES = ("1.2.840.10008.5.1.4.1.1.4", "1.2.840.10008.5.1.4.1.1.4.1", "1.2.840.10008.5.1.4.1.1.4.4")


@dataclass(frozen=True)
class PlainPixels:
    """Where a frame's uncompressed pixels start in its file, their type, and how many high bits are not in use."""

    offset: int
    dtype: str
    unused_bits: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame:
    """One frame's header.

    kind: "magnitude", "trace", "map" or "phase" (real and imaginary parts too).
    b, direction: None where the header has none that is read here. The direction is in RAS.
    named_diffusion: whether the image's type or names say that it is diffusion-weighted.
    needs_converter: whether only dcm2niix can be trusted with its layout or directions.
    scale: slope and intercept from stored values to signal.
    interval: its heartbeat's length in ms. clock: when it was taken, in s after midnight.
    plain: None where the pixels need a decoder.
    """

    path: Path
    index: int
    series_uid: str
    instance: int | None
    order: tuple[float, ...]
    source: Source
    kind: str
    derived: bool
    shape: tuple[int, int]
    affine: np.ndarray | None
    thickness: float
    b: float | None
    direction: np.ndarray | None
    named_diffusion: bool
    needs_converter: bool
    has_private_tags: bool
    mosaic: bool
    maker: str
    interval: float | None
    clock: float | None
    comment: str
    scale: tuple[float, float]
    truncated: bool
    plain: PlainPixels | None


def read_frames(path: Path, decoded: Decoded | None = None) -> list[Frame]:
    """Read the headers of a file's MR frames. A report, a screenshot or another modality has none.

    decoded: one dictionary for all files of a scan, which makes reading them faster.
    """
    decoded = {} if decoded is None else decoded
    try:
        dataset = pydicom.dcmread(path, defer_size=1024, force=True)
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        # A file can be cut off in the middle of this very value.
        if kind and not any(known.startswith(kind) for known in _MR_CLASSES):
            return []
        if "SeriesInstanceUID" not in dataset and "PixelData" not in dataset:
            raise EOFError
        shared = list(dataset.get("SharedFunctionalGroupsSequence", []))
        own = [[group] for group in dataset.get("PerFrameFunctionalGroupsSequence", [])] or [[]]
        truncated = _is_truncated(path, dataset)
        frames = [Fields(dataset, group + shared, decoded) for group in own]
        return [_frame(path, index, dataset, fields, truncated) for index, fields in enumerate(frames)]
    except InputError:
        raise
    except Exception as error:  # pydicom fails on damaged bytes in many ways
        raise damaged(path) from error


def damaged(path: Path) -> InputError:
    """Make the error for a file that cannot be parsed."""
    return InputError(f"{path} is truncated or damaged. Copy or export it again, or take it out of the folder.")


def _unread_pixels(dataset: Dataset) -> DataElement | RawDataElement | None:
    """Return the element of the pixels as it was parsed. Looking it up by its tag would load them."""
    return next((element for element in reversed(list(dataset.values())) if element.tag == _PIXEL_DATA), None)


def _is_truncated(path: Path, dataset: Dataset) -> bool:
    pixels = _unread_pixels(dataset)
    if pixels is None:
        return True
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if syntax and syntax.is_transfer_syntax and (syntax.is_compressed or syntax.is_deflated):
        return False
    return getattr(pixels, "value_tell", 0) + getattr(pixels, "length", 0) > path.stat().st_size


def _frame(path: Path, index: int, dataset: Dataset, fields: Fields, truncated: bool) -> Frame:
    maker = fields.text("Manufacturer").upper()
    types = fields.words("FrameType", "ImageType")
    shape = int(fields.number("Rows") or 0), int(fields.number("Columns") or 0)
    count = int(fields.number("NumberOfFrames") or 1)
    check_size(str(path), count, count * math.prod(shape), max(shape))
    source = _source(fields, maker)
    b, direction = _diffusion(fields, maker)
    mosaic = bool(types & {"MOSAIC", "VFRAME"})
    names = f"{source.sequence} {source.label} {' '.join(types)} {fields.text('AcquisitionContrast')}"
    instance = fields.number("InstanceNumber")
    clock = _clock(fields)
    return Frame(
        path=path,
        index=index,
        series_uid=fields.text("SeriesInstanceUID"),
        instance=None if instance is None else int(instance),
        order=(source.number or 0, instance or 0, fields.number("AcquisitionNumber") or 0, clock or 0),
        source=source,
        kind=_kind(fields, types, source.label),
        derived="DERIVED" in types,
        shape=shape,
        affine=_affine(path, fields),
        thickness=fields.number("SliceThickness") or math.nan,
        b=b,
        direction=direction,
        named_diffusion=re.search(r"(?i)diff|dti|dwi|tensor|ep_b\d", names) is not None,
        needs_converter=mosaic or (_OWN_CONVENTIONS.search(maker) is not None and not fields.has_diffusion_group),
        has_private_tags=any(tag.is_private for tag in dataset.keys()),  # noqa: SIM118 (iterating would decode)
        mosaic=mosaic,
        interval=fields.number("RRIntervalTimeNominal", "NominalInterval"),
        maker=maker,
        clock=clock,
        comment=fields.text("ImageComments"),
        scale=_scale(fields, maker),
        truncated=truncated,
        plain=_plain_pixels(dataset, fields, index, math.prod(shape)),
    )


def _plain_pixels(dataset: Dataset, fields: Fields, index: int, count: int) -> PlainPixels | None:
    """Locate 16-bit little-endian pixels, which scanners write, so that the file need not be parsed twice."""
    stored = _unread_pixels(dataset)
    bits, used = fields.number("BitsAllocated"), int(fields.number("BitsStored") or 0)
    if (
        dataset.file_meta.get("TransferSyntaxUID") not in (ImplicitVRLittleEndian, ExplicitVRLittleEndian)
        or not isinstance(stored, RawDataElement)
        or (bits, fields.number("SamplesPerPixel")) != (16, 1)
        or not 0 < used <= 16
        or stored.length < 2 * count * (index + 1)
    ):
        return None
    dtype = "<i2" if fields.number("PixelRepresentation") else "<u2"
    return PlainPixels(stored.value_tell + 2 * count * index, dtype, 16 - used)


def _source(fields: Fields, maker: str) -> Source:
    sequence = fields.text("SequenceName", "PulseSequenceName")
    label, comment = fields.text("SeriesDescription", "ProtocolName"), fields.text("ImageComments")
    echo_time = fields.number("EffectiveEchoTime", "EchoTime")
    number = fields.number("SeriesNumber")
    evidence = Evidence(
        maker=maker,
        names=f"{sequence} {label}",
        comment=comment,
        coded=fields.text("ScanningSequence", "EchoPulseSequence", "ScanOptions"),
        echo_time=echo_time,
        field=fields.number("MagneticFieldStrength"),
    )
    echo, ambiguity = identify_sequence(evidence)
    return Source(
        form="DICOM",
        patient=fields.text("PatientID", "PatientName", "PatientBirthDate"),
        study=fields.text("StudyInstanceUID"),
        sequence=sequence,
        label=label,
        echo=echo,
        ambiguity=ambiguity,
        gain=_gain(fields, maker),
        echo_time=echo_time,
        repetition_time=fields.number("RepetitionTime"),
        flip_angle=fields.number("FlipAngle"),
        trigger_time=fields.number("NominalCardiacTriggerDelayTime", "TriggerTime"),
        number=None if number is None else int(number),
    )


def _gain(fields: Fields, maker: str) -> str:
    # Philips scales each series for display by a factor of its own, and only its private slope undoes that.
    if "PHILIPS" in maker and not fields.number(_PHILIPS_SCALE, raw="<f4"):
        is_scaled = fields.value("RescaleSlope", "RealWorldValueMappingSequence") is not None
        return fields.text("SeriesInstanceUID", "SeriesNumber") if is_scaled else ""
    return fields.text(*_GE_GAINS) if maker.startswith("GE") else ""


def _clock(fields: Fields) -> float | None:
    text = fields.text("FrameAcquisitionDateTime")[8:] or fields.text("AcquisitionTime")
    time = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", text or fields.text("AcquisitionDateTime")[8:])
    return 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3]) if time else None


def _kind(fields: Fields, types: set[str], label: str) -> str:
    if (types | fields.words("ComplexImageComponent")) & _NOT_MAGNITUDE:
        return "phase"
    if types & _MAPS or any("MAP" in word or "ANISO" in word for word in types):
        return "map"
    if types & {"TRACEW", "TRACE", "ISOTROPIC", "DIFFUSION_ISO"}:
        return "trace"
    return "map" if "DERIVED" in types and re.search(r"(?i)(?<![a-z])(e?adc|(col)?fa)(?![a-z])", label) else "magnitude"


def _affine(path: Path, fields: Fields) -> np.ndarray | None:
    origin, cosines = fields.numbers("ImagePositionPatient"), fields.numbers("ImageOrientationPatient")
    spacing = fields.numbers("PixelSpacing")
    if (len(origin), len(cosines), len(spacing)) != (3, 6, 2):
        return None
    across, down = cosines.reshape(2, 3) * spacing[::-1, None] @ LPS_TO_RAS
    try:
        return plane_affine(str(path), LPS_TO_RAS @ origin, across, down)
    except InputError:
        return None  # refused later, if the frame turns out to be needed


def _diffusion(fields: Fields, maker: str) -> tuple[float | None, np.ndarray | None]:
    """Read the b-value and the direction in RAS, from the standard's tags or a vendor's. Either can be None."""
    b = fields.number("DiffusionBValue")
    direction = fields.numbers("DiffusionGradientOrientation")
    matrix = np.array([fields.number(f"DiffusionBValue{axes}") or 0 for axes in ("XX", "XY", "XZ", "YY", "YZ", "ZZ")])
    if b is None and matrix.any():
        b = float(matrix[[0, 3, 5]].sum())
    if "SIEMENS" in maker:
        b = fields.number(_SIEMENS_B) if b is None else b
        direction = direction if direction.any() else fields.numbers(_SIEMENS_DIRECTION, "<f8")
        matrix = matrix if matrix.any() else fields.numbers(_SIEMENS_B_MATRIX, "<f8")
    elif "PHILIPS" in maker:
        b = fields.number(_PHILIPS_B, raw="<f4") if b is None else b
        if not len(direction):
            direction = np.concatenate([fields.numbers(tag, "<f4") for tag in _PHILIPS_DIRECTION])
    elif b is None and _OWN_CONVENTIONS.search(maker):
        b = fields.number(_GE_B, _UIH_B) if not isinstance(fields.value(_UIH_B), bytes) else None
    directionality = fields.text("DiffusionDirectionality")
    if "SIEMENS" in maker:
        directionality += fields.text(_SIEMENS_DIRECTIONALITY)
    sequence = fields.text("SequenceName")
    if "ISOTROPIC" in directionality or re.search(r"ep_b\d+t$", sequence):
        return b, np.zeros(3)
    if b is None and (sequence.endswith("ep_b0") or "NONE" in directionality):
        return 0.0, None
    if not direction.any() and len(matrix) == 6 and matrix.any():
        direction = main_direction(matrix)
    return b, LPS_TO_RAS @ direction if len(direction) == 3 else None


def _scale(fields: Fields, maker: str) -> tuple[float, float]:
    slope, intercept = fields.number("RescaleSlope") or 1.0, fields.number("RescaleIntercept") or 0.0
    # Philips' public scaling is for display, and differs between series; its private one gives the signal.
    private = fields.number(_PHILIPS_SCALE, raw="<f4") if "PHILIPS" in maker else None
    return (1 / private, intercept / (slope * private)) if private else (slope, intercept)
