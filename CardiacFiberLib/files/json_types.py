"""Converting values to JSON's types, and writing them."""

import json
import math
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any


def plain(value: Any) -> Any:
    """Convert arrays and tuples to lists, paths to text, and NaN and infinity, which JSON lacks, to `None`."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value


def write_json(path: Path, content: Any) -> None:
    """Write `plain(content)` as an indented JSON file."""
    path.write_text(json.dumps(plain(content), indent=1) + "\n", encoding="utf-8")
