"""An evaluation in the scene: its files, and its errors against the number of modes and of slices."""

from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...atlas.api import EVALUATION_FOLDER, load_evaluation
from ...estimators.lowrank.building import METHODS
from ...estimators.lowrank.evaluation import BASELINES, LABELS, SERIES, Evaluation
from ...files.staging import whole_folder
from ..nodes import NodeGroup
from ..packing import pack, scratch_folder, unpack
from ..views.charts import Curve, show_chart
from ..views.models import INK, spelled
from .layouts import ERRORS, EVALUATION, labelled, take_views

_MEASURES = {"median": "Median fiber error (°)", "helix_median": "Median helix error (°)"}
_COLOURS = {"pgd": (0.12, 0.35, 0.65), "pod": (0.8, 0.2, 0.18), "mean": INK, "rule": (0.6, 0.62, 0.66)}


class EvaluationView:
    """Shows an evaluation. `node` is the text node that holds the folder of `atlas evaluate`."""

    def __init__(self, node: Any) -> None:
        self.node, self.group = node, NodeGroup(node)

    @classmethod
    def open(cls, folder: Path) -> "EvaluationView":
        evaluation = load_evaluation(folder)
        view = cls(
            NodeGroup.create("Atlas evaluation (synthetic)" if evaluation.synthetic else "Atlas evaluation").owner
        )
        view.evaluation = evaluation
        pack(view.node, folder, sorted(folder.iterdir()))
        return view

    @cached_property
    def evaluation(self) -> Evaluation:
        with scratch_folder() as folder:
            return load_evaluation(unpack(self.node, folder))

    def show(self) -> None:
        """Plot the errors as in the paper's figures 3 and 5, as means over the hearts."""
        if not take_views(EVALUATION):
            return
        evaluation = self.evaluation
        title = labelled(f"{evaluation.hearts} hearts, each left out", evaluation.synthetic)
        plots = {key: self._curves(*key) for key in product(_MEASURES, SERIES)}
        top = max(curve.values.max() for _, curves in plots.values() for curve in curves)
        for view, ((measure, series), (counts, curves)) in zip(ERRORS, plots.items(), strict=True):
            role, axes = f"{_MEASURES[measure][:-4]} by {series}", (SERIES[series], _MEASURES[measure])
            chart = show_chart(self.group, role, view, axes, counts, curves, title=title, legend=view is ERRORS[0])
            chart.SetYAxisRangeAuto(False)
            chart.SetYAxisRange(0, 1.4 * top)  # leaves the legend a corner of its own
            for number, curve in enumerate(curves):
                if len(counts) == 1 or not curve.dashed:
                    line = chart.GetNthPlotSeriesNode(number)
                    line.SetMarkerStyle(line.MarkerStyleCircle)

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Write evaluation.json and errors.csv, whole or not at all."""
        with whole_folder(folder, EVALUATION_FOLDER, overwrite) as partial:
            unpack(self.node, partial)

    def _curves(self, measure: str, series: str) -> tuple[np.ndarray, list[Curve]]:
        tables = {name: rows for name in METHODS if len(rows := self.evaluation.curve(series, name, measure))}
        counts = next(iter(tables.values()))[:, 0]
        curves = [Curve(LABELS[name], rows[:, 1], _COLOURS[name]) for name, rows in tables.items()]
        for name in BASELINES:
            level = self.evaluation.curve("unfitted", name, measure)[0, 1]
            curves.append(Curve(spelled(LABELS[name]), np.full(len(counts), level), _COLOURS[name], True))
        return counts, curves
