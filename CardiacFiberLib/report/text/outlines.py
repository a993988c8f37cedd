"""What the report says about where the wall's outlines came from."""

from collections.abc import Mapping
from typing import Any

from ..markup import Html, table


def origin_of_wall(checks: Mapping[str, Any]) -> list[str]:
    """Say that the wall was found automatically, and that the fit was carried to another phase, where they were."""
    sentences = []
    if "outlines" in checks:
        sentences.append("The wall was found automatically in the diffusion images.")
    if checks.get("carried"):
        sentences.append(
            "The anatomy has another shape than the heart in the scan, so the fibers were fitted in the wall that the "
            "scan shows, and carried to the anatomy by wall coordinates."
        )
    return sentences


def outline_remarks(checks: Mapping[str, Any]) -> dict[int, str]:
    """Describe each outline that was found automatically in a few words, by the number of its slice."""
    remarks = {}
    for outline in checks.get("outlines", ()):
        doubt = None if outline.get("doubt_mm") is None else f"±{outline['doubt_mm']:.1f} mm"
        remarks[outline["slice"]] = ", ".join(filter(None, (outline.get("level"), doubt)))
    return remarks


def left_out_table(checks: Mapping[str, Any]) -> Html:
    """List the slices whose wall was not found, with the reasons."""
    rows = [(f"Slice {one['slice']}", one["reason"]) for one in checks.get("outlines", ()) if one.get("reason")]
    return table(("Left out", "Reason"), rows, "facts") if rows else Html()
