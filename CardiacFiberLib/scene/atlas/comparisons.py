"""A heart's coordinates side by side, a fit beside its measured field, and an evaluation's errors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from scipy import sparse

from ...atlas.api import EVALUATION_FOLDER, load_evaluation
from ...errors import InputError
from ...estimators.lowrank.building import METHODS
from ...estimators.lowrank.evaluation import BASELINES, LABELS, SERIES, Evaluation
from ...field.angles import angle_between
from ...field.field import FiberField, nearest_nodes
from ...files.staging import whole_folder
from ...measures.quantities import QUANTITIES, Quantity
from ...measures.samples import transmural_profile
from ...measures.wall import sample_wall
from ..nodes import NodeGroup
from ..packing import pack, scratch_folder, unpack
from ..results.fibers import Colouring, FiberView, Style
from ..results.result_view import ResultView
from ..views.charts import Curve, show_chart
from ..views.layout import View
from ..views.models import INK, spelled
from .layouts import COMPARED, COMPARISON, COORDINATES, ERRORS, EVALUATION, PLACED, PROFILES, labelled, take_views

_SOLID = Style(shape="surface")
_MEASURED, _FITTED = (0.45, 0.47, 0.5), (0.12, 0.35, 0.65)

_MEASURES = {"median": "Median fiber error (°)", "helix_median": "Median helix error (°)"}
_COLOURS = {"pgd": (0.12, 0.35, 0.65), "pod": (0.8, 0.2, 0.18), "mean": INK, "rule": (0.6, 0.62, 0.66)}


class _Around(Colouring):
    """The circumferential coordinate, which must not be averaged across its jump from 1 to 0."""

    def at(self, weights: sparse.csr_matrix) -> np.ndarray:
        nearest = self.values[nearest_nodes(weights)]
        turn = np.angle((weights @ np.exp(2j * np.pi * self.values)) * np.exp(-2j * np.pi * nearest))
        return np.clip(nearest + turn / (2 * np.pi), 0, 1)


def show_coordinates(group: NodeGroup, field: FiberField, synthetic: bool) -> None:
    """Show the wall coordinates as in the paper's figure 1a, beside the helix angle of the heart's own fibers."""

    def coordinate(title: str) -> Quantity:
        return replace(QUANTITIES["depth"], title=title)

    ventricle = field.ventricle
    colourings = [
        Colouring("depth", ventricle.depth, coordinate("Transmural t")),
        _Around("circumferential", ventricle.circumferential, coordinate("Circumferential c")),
        Colouring("longitudinal", ventricle.longitudinal, coordinate("Longitudinal l")),
        _helix(field, "Helix angle"),
    ]
    if take_views(COORDINATES):
        _show_walls(group, field, dict(zip(PLACED, colourings, strict=True)), synthetic)


def show_comparison(view: ResultView) -> None:
    """Show the measured and fitted fields as in the paper's figure 4, with their profiles. Grey is not measured."""
    fitted, synthetic = view.result.field, view.result.synthetic
    if not has_measured_field(view):
        raise InputError("This result was not fitted to a measured field, so there is none to show beside it.")
    given = FiberField(fitted.ventricle, fitted.arrays["given_fiber"])
    measured = _helix(given, "Measured helix angle")
    known = np.isfinite(measured.values)
    difference = np.where(known, angle_between(given.fiber, fitted.fiber), np.nan)
    apart = Colouring("fiber_difference", difference, QUANTITIES["fiber_difference"])
    if not take_views(COMPARISON):
        return
    colourings = [measured, _helix(fitted, "Fitted helix angle"), apart]
    _show_walls(view.group, fitted, dict(zip(COMPARED, colourings, strict=True)), synthetic)
    curves = []
    for name, field, colour in (("Measured", given, _MEASURED), ("Fitted", fitted, _FITTED)):
        wall = sample_wall(fitted, {"helix_angle": np.where(known, field.helix_angle, np.nan)})
        profile = transmural_profile(wall, "helix_angle")
        curves.append(Curve(name, profile.middle, colour))
    axes = ("Depth, endocardium to epicardium (%)", QUANTITIES["helix_angle"].label)
    title = labelled("Median where measured", synthetic)
    show_chart(view.group, "Measured and fitted", PROFILES, axes, 100 * profile.depth, curves, title=title)


def has_measured_field(view: ResultView) -> bool:
    return "given_fiber" in view.result.field.arrays


def _helix(field: FiberField, title: str) -> Colouring:
    values = np.where(field.fiber.any(axis=1), field.helix_angle, np.nan)
    return Colouring("helix_angle", values, replace(QUANTITIES["helix_angle"], title=title))


def _show_walls(group: NodeGroup, field: FiberField, colourings: Mapping[View, Colouring], synthetic: bool) -> None:
    wall = FiberView(group, field)
    with slicer.util.RenderBlocker():
        for view, colouring in colourings.items():
            wall.view, wall.role = view, colouring.quantity.title
            quantity = replace(colouring.quantity, title=labelled(wall.role, synthetic))
            wall.draw(replace(colouring, quantity=quantity), _SOLID)
            wall.aim_camera()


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
