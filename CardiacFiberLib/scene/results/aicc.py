"""The map of the corrected Akaike criterion over the patch levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...measures.quantities import QUANTITIES, Quantity
from ..nodes import NodeGroup
from ..views.flat import Figure
from ..views.layout import AICC

_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def show_aicc(group: NodeGroup, parameters: Mapping[str, Any]) -> None:
    """Show the AICc with a row per helix level and a column per transverse level, and frame the chosen cell."""
    criterion = np.array(parameters["aicc_map"], float)
    excess = criterion - np.nanmin(criterion)
    # The coarsest levels can be worse by orders of magnitude, and would leave one colour for all the others.
    top = max(float(np.nanpercentile(excess, 75)), 4.0)
    unit = 4 * 10 ** np.floor(np.log10(top / 4))
    scale = (0, float(unit * np.ceil(top / unit)))
    figure = Figure(Quantity("Excess AICc", "", scale, QUANTITIES["depth"].colours[::-1]))
    rows, columns = criterion.shape
    cell = 1 / max(rows, columns)
    centres = np.stack(np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5), axis=-1).reshape(-1, 1, 2)
    figure.fill(cell * (centres + 0.96 * _SQUARE), excess.ravel())
    every = 1 + max(rows, columns) // 13
    for level in range(0, columns, every):
        figure.write(str(level + 1), cell * (level + 0.5), -0.06)
    for level in range(0, rows, every):
        figure.write(str(level + 1), -0.06, cell * (level + 0.5))
    figure.write("Transverse level kt", cell * columns / 2, -0.17)
    figure.write("Helix\nlevel\nkh", -0.22, cell * rows / 2)
    helix, transverse = parameters["patches"]
    figure.draw(cell * (np.array([transverse, helix]) - 0.5 + _SQUARE[[0, 1, 2, 3, 0]])[None], width=2.5)
    figure.write(f"Chosen: kh = {helix}, kt = {transverse}", cell * columns / 2, cell * rows + 0.08)
    figure.show(group, "AICc map", AICC, (-0.32, 1.0, -0.22, 1.13))
