"""Looking up the values of a DICOM frame, in classic and enhanced files alike."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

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
