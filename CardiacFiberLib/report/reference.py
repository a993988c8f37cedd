"""The report's part on one patient against a study's reference group."""

from typing import TYPE_CHECKING

import numpy as np

from ..measures.quantities import COLUMNS
from ..plotting.bullseyes import Bullseye, draw_bullseyes
from ..plotting.scales import Z_COLUMNS, Z_LEVEL, Z_SCORE
from .markup import Gallery, Html, table, tag

if TYPE_CHECKING:
    from ..result.reference import ZScores


def z_score_parts(scores: "ZScores | None", gallery: Gallery) -> list[Html]:
    """Show the z-scores of the segments as bullseyes, and those of the whole wall as a table."""
    if scores is None:
        return []
    rows = [[name for name in names if np.isfinite(scores.z[name]).any()] for names in Z_COLUMNS.values()]
    names = [name for row in rows for name in row]
    if not names:
        return [tag("p", f"The result and the reference group ({scores.title}) have no measure in common.")]
    caption = (
        "Each segment's distance from the reference group's mean, in that group's standard deviations. A star marks a "
        "value outside the group's 95 % prediction interval, as one segment in twenty is by chance alone. Hatched "
        "segments were not measured, in this heart or in enough of the group."
    )
    figure = draw_bullseyes(*([_bullseye(scores, name) for name in row] for row in rows))
    return [
        tag("p", f"The reference group is {scores.title}."),
        *(tag("p", note, kind="problem") for note in scores.notes),
        gallery.show("z_scores", figure, "Bullseyes of the z-scores", caption),
        table(
            ["z-score", *(COLUMNS[name].short_title for name in names)],
            [["Whole wall", *(_wall(scores, name) for name in names)]],
        ),
    ]


def _bullseye(scores: "ZScores", name: str) -> Bullseye:
    return Bullseye(COLUMNS[name].short_title, Z_SCORE, scores.z[name][1:], None, scores.p[name][1:] < Z_LEVEL)


def _wall(scores: "ZScores", name: str) -> str:
    z, p = scores.z[name][0], scores.p[name][0]
    return Z_SCORE.text(z) + "*" * bool(p < Z_LEVEL) if np.isfinite(z) else "–"
