"""The wall's outlines on the scan's slices, as curves that the user can drag, copy or draw."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ...errors import InputError
from ...files.text import plain
from ...scan.scan import Image
from ...segmentation.outlines import OUTLINES_FILE, FoundWall, Outline, read_outlines, write_outlines
from ..nodes import NodeGroup, remove_node
from ..parameters import Parameters
from ..steps import Steps, task
from ..views import layout
from .markups import is_as_proposed, is_being_placed, placed_points, record_proposal, start_placing, stop_placing
from .scan import ScanInput

SURFACES = {"Endocardium": (0.95, 0.3, 0.25), "Epicardium": (0.2, 0.8, 0.4)}

_CURVE = "vtkMRMLMarkupsClosedCurveNode"
_FOUND = "CardiacFiber.Outlines"
_SD_KEY = "doubt"  # what saved scenes call `Outline.position_sd`
_CONTROL_POINTS = 10  # few enough to drag, and enough for a spline to follow an outline within a fraction of a pixel
PAINTED = "Painted wall"
"""The role, in the scan's group, of the segmentation that stands for the outlines in the Segment Editor."""


class Drawing:
    """Holds the wall's outlines. They belong to the scan, and go when another scan is chosen."""

    def __init__(self, parameters: Parameters, scan_input: ScanInput) -> None:
        self._parameters, self._scan = parameters, scan_input

    def curve(self, number: int, surface: str) -> Any:
        """Return the closed curve of a slice and one of `SURFACES`, and make it if it is missing."""
        curve = NodeGroup(self._scan.copy).node(f"{surface} {number}", _CURVE, saved=True)
        display = curve.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetSelectedColor(SURFACES[surface])
            display.SetPropertiesLabelVisibility(False)
            display.SetGlyphScale(2.0)
            display.SetLineThickness(0.25)
            display.SetFillVisibility(False)
            display.SetViewNodeIDs([layout.SCAN.node.GetID()] if layout.SCAN.node else [])
        return curve

    def curves(self) -> list[Any]:
        nodes = NodeGroup(self._scan.copy).members().values() if self._scan.copy else ()
        return [node for node in nodes if node.IsA(_CURVE)]

    def drawn(self) -> dict[int, dict[str, Any]]:
        """Return the curves that have at least three points, by slice and surface."""
        curves: dict[int, dict[str, Any]] = {}
        for role, node in NodeGroup(self._scan.copy).members().items() if self._scan.copy else ():
            surface, _, number = role.partition(" ")
            if surface in SURFACES and len(placed_points(node)) >= 3:
                curves.setdefault(int(number), {})[surface] = node
        return dict(sorted(curves.items()))

    def points(self) -> np.ndarray:
        """Return (n, 3) the control points of all curves, in RAS mm."""
        return np.concatenate([np.empty((0, 3)), *map(placed_points, self.curves())])

    def problem(self) -> str:
        """Say which curve is missing beside its partner, if any."""
        for number, own in self.drawn().items():
            for surface in SURFACES.keys() - own.keys():
                return f"Draw the {surface.lower()} of slice {number}, or clear that slice"
        return ""

    @property
    def was_sought(self) -> bool:
        """Whether the wall has been looked for in this scan, with or without success."""
        return bool(self._scan.copy and self._scan.copy.GetAttribute(_FOUND))

    def left_out(self) -> dict[int, str]:
        """Say why each slice without outlines has none."""
        reasons = {int(number): reason for number, reason in self._found().get("left_out", {}).items()}
        numbers = set(range(self._parameters.get("slice_count", 0))) - self.drawn().keys()
        return {number: reasons.get(number, "it has no outlines") for number in sorted(numbers)}

    def planes(self) -> dict[int, Image]:
        """Return an image of each slice by its number, placed as its mean image must be to lie under the outlines."""
        offsets, planes = self._found().get("offsets", {}), {}
        for number, image in {image.slice: image for image in self._scan.read().images}.items():
            affine = image.affine.copy()
            affine[:3, 3] += offsets.get(str(number), 0.0)
            planes[number] = replace(image, affine=affine)
        return planes

    def find(self, folder: Path) -> Steps:
        """Find the wall in every slice, and replace all curves by its outlines."""
        copy, choices = self._scan.copy, self._scan.write(folder)[1]
        try:
            settings = {"images": choices, "gradients": self._parameters.get("gradients")}
            offsets = (yield task("find_outlines", settings=settings))["offsets"]
        except InputError as error:
            copy.SetAttribute(_FOUND, json.dumps(self._found()))
            error.args = (f"{error} The buttons here let you draw it.",)
            raise
        wall = read_outlines(folder / OUTLINES_FILE, self._scan.read())
        self.clear()
        outlines = {one.slice: vars(one) | {_SD_KEY: one.position_sd} for one in wall.outlines}
        copy.SetAttribute(
            _FOUND, json.dumps(plain({"outlines": outlines, "left_out": wall.left_out, "offsets": offsets}))
        )
        for outline in wall.outlines:
            for surface, points in zip(SURFACES, outline.curves, strict=False):
                self.set(outline.slice, surface, _evenly_spaced(points, _CONTROL_POINTS), proposed=True)

    def forget(self) -> None:
        """Delete the curves and what was found, since the scan now has other slices."""
        self.clear()
        if self._scan.copy:
            if painted := NodeGroup(self._scan.copy).find(PAINTED):
                remove_node(painted)
            self._scan.copy.RemoveAttribute(_FOUND)

    def is_edited(self) -> bool:
        return not all(map(is_as_proposed, self.curves()))

    def is_being_drawn(self) -> bool:
        return any(map(is_being_placed, self.curves()))

    def set_visible(self, visible: bool) -> None:
        for curve in self.curves():
            curve.GetDisplayNode().SetViewNodeIDs([layout.SCAN.node.GetID()])
            curve.GetDisplayNode().SetVisibility(visible)

    def place(self, number: int, surface: str) -> None:
        """Let the user click this curve anew."""
        stop_placing()
        start_placing(self.curve(number, surface))

    def copy(self, source: int, target: int) -> None:
        """Give slice `target` the curves of slice `source`, moved along the normal into its plane."""
        stop_placing()
        curves = self.drawn().get(source)
        if not curves:
            raise InputError(f"Slice {source} has no outlines to copy. Draw them first.")
        plane = next(image for image in self._scan.read().images if image.slice == target)
        for surface, curve in curves.items():
            points = placed_points(curve)
            points -= np.outer((points - plane.affine[:3, 3]) @ plane.normal, plane.normal)
            self.set(target, surface, points)

    def clear(self, number: int | None = None) -> None:
        """Delete the curves of one slice, which leaves it out of the wall, or of all."""
        if self.is_being_drawn():
            stop_placing()
        for role, node in NodeGroup(self._scan.copy).members().items() if self._scan.copy else ():
            if node.IsA(_CURVE) and number in (None, int(role.split()[-1])):
                remove_node(node)

    def outlines(self) -> list[Outline]:
        """Return the present outlines. A curve that was not touched gives the found one, which has more detail."""
        if not self.drawn() or self.problem():
            raise InputError(f"{self.problem() or 'Draw the endocardium and the epicardium on at least one slice'}.")
        outlines = []
        for number, curves in self.drawn().items():
            found = self._found().get("outlines", {}).get(str(number), {})
            inner, outer = (
                np.array(found[surface.lower()])
                if found and is_as_proposed(curves[surface])
                else _points(curves[surface])
                for surface in SURFACES
            )
            right = np.array(found["right_ventricle"]) if found.get("right_ventricle") else None
            position_sd, is_doubtful = found.get(_SD_KEY, 0.0), found.get("may_cut_outflow", False)
            outlines.append(Outline(number, inner, outer, position_sd, right, may_cut_outflow=is_doubtful))
        return outlines

    def write(self, folder: Path) -> Path:
        """Write the outlines as an anatomy."""
        write_outlines(folder / OUTLINES_FILE, FoundWall(tuple(self.outlines()), self.left_out(), ()))
        return folder / OUTLINES_FILE

    def set(self, number: int, surface: str, points: np.ndarray, *, proposed: bool = False) -> None:
        """Give a curve these control points (n, 3) in RAS mm."""
        curve = self.curve(number, surface)
        with slicer.util.NodeModify(curve):
            curve.RemoveAllControlPoints()
            for point in points.tolist():
                curve.AddControlPointWorld(point)
        record_proposal(curve, proposed)

    def _found(self) -> dict[str, Any]:
        return json.loads(self._scan.copy.GetAttribute(_FOUND)) if self.was_sought else {}


def _evenly_spaced(curve: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 3) points at equal distances along a closed curve (n, 3)."""
    closed = np.vstack([curve, curve[:1]])
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1)))
    places = np.arange(count) * along[-1] / count
    return np.column_stack([np.interp(places, along, coordinate) for coordinate in closed.T])


def _points(curve: Any) -> np.ndarray:
    return slicer.util.arrayFromMarkupsCurvePoints(curve, True)[:-1].astype(float)
