"""Looking up the values of a DICOM frame, in classic and enhanced files alike."""

from functools import cache
from typing import Any

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

Decoded = dict[tuple, Any]

_PHILIPS_FRAME = 0x2005140F
_GROUPS = (
    "PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "MRDiffusionSequence",
    "MREchoSequence", "MRImageFrameTypeSequence", "CardiacSynchronizationSequence",
    "PixelValueTransformationSequence", "FrameContentSequence", _PHILIPS_FRAME,
)  # fmt: skip


class Fields:
    """Looks a tag up in a frame's own functional groups, then in the shared ones, then in the file.

    decoded: values by their stored bytes. The files of a series repeat most values, and decoding is slow.
    """

    def __init__(self, dataset: Dataset, groups: list[Dataset], decoded: Decoded) -> None:
        self.decoded = decoded
        places = [item for group in groups for name in _GROUPS for item in _items(group, name)]
        for name in ("DiffusionGradientDirectionSequence", "DiffusionBMatrixSequence"):
            places += [item for place in [*places, dataset] for item in _items(place, name)]
        self.places = [(set(map(int, place.keys())), place) for place in [*places, dataset]]

    def value(self, *tags: str | int) -> Any:
        for tag in map(_number, tags):
            for present, place in self.places:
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

    def text(self, *tags: str | int) -> str:
        return " ".join(str(value) for tag in tags if (value := self.value(tag)) is not None)

    def numbers(self, tag: str | int, raw: str | None = None) -> np.ndarray:
        """Return a tag's numbers. `raw` is the type of a private tag's bytes, which archives can leave undecoded."""
        value = self.value(tag)
        if isinstance(value, bytes):
            value = np.frombuffer(value, raw) if raw else value.decode("ascii").strip("\0 ").split("\\")
        return np.array([] if value is None else value, dtype=float).ravel()

    def number(self, *tags: str | int, raw: str | None = None) -> float | None:
        return next((float(values[0]) for tag in tags if len(values := self.numbers(tag, raw))), None)

    def words(self, *tags: str) -> set[str]:
        value = self.value(*tags) or []
        return {str(word).upper() for word in (value if isinstance(value, MultiValue) else [value])}


@cache
def _number(tag: str | int) -> int:
    return int(Tag(tag))


def _items(dataset: Dataset, tag: Any) -> list[Dataset]:
    element = dataset.get(_number(tag))
    return list(element.value[:1]) if element is not None and element.VR == "SQ" else []
