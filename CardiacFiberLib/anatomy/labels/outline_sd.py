"""The uncertainty of outlines that were found automatically, as a label file's header states it."""

import gzip
import re
from pathlib import Path

_HEADER_BYTES = 1 << 16


def describe_outline_sd(sd: float) -> str:
    """Return the text that `read_outline_sd` finds in any field of a header, for an SD in mm."""
    return f"outline SD {sd:.3f} mm"


def read_outline_sd(path: Path) -> float:
    """Return the SD in mm that the header of a NIfTI, NRRD or MetaImage file states; 0 if it states none."""
    with path.open("rb") as stream:
        is_compressed = stream.read(2) == b"\x1f\x8b"
    with (gzip.open if is_compressed else open)(path, "rb") as stream:
        stated = re.search(rb"outline SD (\d\.\d+) mm", stream.read(_HEADER_BYTES))
    return float(stated[1]) if stated else 0.0
