"""What a study needs of each result beyond its tables: summary.json, and a small picture of the outlines."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...files.json_types import write_json
from ...measures.bullseye import covered_segments
from ...measures.profile import transmural_profile
from ...measures.study import Measures
from ...report.figures.slice_view import slice_views
from ...report.figures.thumbnail import write_thumbnail
from ...report.scales import Ranges
from ...report.subject import is_synthetic
from ...study.cases import PROFILE_DEPTHS
from .result import Result

SUMMARY_FILE = "summary.json"
THUMBNAIL_FILE = "outlines.jpg"

_FORMAT_VERSION = 1


def write_summary(result: Result, ranges: Ranges, folder: Path) -> None:
    """Write both files into a folder that exists. `ranges` are the colour ranges of the result's report."""
    measures = result.measures
    content = {
        "format_version": _FORMAT_VERSION,
        "warnings": result.warnings,
        "synthetic": is_synthetic(result),
        "helix_profile": _helix_profile(measures).round(2),
        "ranges": ranges,
    }
    write_json(folder / SUMMARY_FILE, content)
    if views := slice_views(measures):
        write_thumbnail(views, folder / THUMBNAIL_FILE)


def read_summary(folder: Path) -> dict[str, Any]:
    """Read a result's summary.json. It is empty for a result of the first version, which has none."""
    try:
        content = json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))
        return content if content["format_version"] == _FORMAT_VERSION else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _helix_profile(measures: Measures) -> np.ndarray:
    """Compute the median helix angle at `PROFILE_DEPTHS`, over the segments that slices cover."""
    wall = measures.wall
    if "coverage" in wall.values and wall.segment.any() and (covered := covered_segments(wall)).any():
        wall = wall.only("helix_angle").where((wall.segment > 0) & covered[wall.segment - 1])
    profile = transmural_profile(wall)
    if not len(profile.depth):
        return np.full(len(PROFILE_DEPTHS), np.nan)
    return np.interp(PROFILE_DEPTHS, profile.depth, profile.middle)
