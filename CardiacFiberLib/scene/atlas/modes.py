"""An atlas in the scene, and one of its modes: its functions, its pattern, and the fibers that it moves."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ...errors import InputError
from ...estimators.lowrank.atlas import Atlas, load_atlas, template_ventricle
from ...estimators.lowrank.fitting import directions
from ...estimators.lowrank.models import PgdModel
from ...estimators.wall_grid import AROUND, hats, knots, wall_coordinates
from ...field.angles import angle_between
from ...field.field import FiberField
from ...files.staging import whole_file
from ...files.text import plain
from ...measures.quantities import QUANTITIES, Quantity
from ..nodes import NodeGroup
from ..packing import pack, scratch_folder, unpack
from ..results.fibers import Colouring, FiberView, Style
from ..views.charts import Curve, show_chart
from ..views.flat import Figure
from ..views.models import INK
from .layouts import FUNCTIONS, MODE_FIBERS, MODE_IMAGE, PGD_MODE, POD_MODE, labelled, take_views

COMPONENTS = ("circumferential", "longitudinal", "radial")
FIBERS_ROLE = "Fibers along the mode"
FARTHEST = 3.0
"""Standard deviations."""

_AXES = ("t, endocardium to epicardium", "c, from the anterior RV insertion", "l, apical to basal end")
_CELLS = (100, 60)
_HEIGHT = 0.75
_RED, _GREY = (0.8, 0.2, 0.18), (0.6, 0.62, 0.66)
# Far from any patient, the schematic ventricle stays clear of nodes that show in every view.
_CENTRE = (-4000.0, 0.0, 0.0)

ATLAS_MARK = "CardiacFiber.Atlas"
"""The attribute of a node that holds an atlas. Its value is the `ModeChoice`, as JSON."""

_FILE = "atlas.npz"


@dataclass(frozen=True, kw_only=True)
class ModeChoice:
    """The mode of an atlas that is shown.

    component: of the fiber, one of `COMPONENTS`. mode, variation: from 1. deviations: how far from the mean.
    """

    component: str = "longitudinal"
    mode: int = 1
    variation: int = 1
    deviations: float = 0.0

    def direction(self, atlas: Atlas) -> np.ndarray:
        """Return (3, size) the weights one standard deviation along this variation of this mode."""
        modes, variations = atlas.model.variations.shape[1:3]
        if self.component not in COMPONENTS:
            raise InputError(f"There is no component '{self.component}'. Choose one of {', '.join(COMPONENTS)}.")
        if self.mode not in range(1, modes + 1) or self.variation not in range(1, variations + 1):
            raise InputError(f"This atlas has modes 1 to {modes}, each with variations 1 to {variations}.")
        if not abs(self.deviations) <= FARTHEST:
            raise InputError(f"A mode can be followed for at most {FARTHEST:g} standard deviations each way.")
        return atlas.model.along(COMPONENTS.index(self.component), int(self.mode) - 1, int(self.variation) - 1)


class ModeView:
    """Draws an atlas's modes, and keeps the schematic ventricle between drawings."""

    def __init__(self, group: NodeGroup, atlas: Atlas) -> None:
        self.group, self.atlas = group, atlas
        self._ventricle = template_ventricle(atlas.extent, _CENTRE)
        self._mean = self._field(np.zeros((3, atlas.model.size)))
        self._fibers = FiberView(group, self._mean, MODE_FIBERS, FIBERS_ROLE)

    def field(self, choice: ModeChoice) -> FiberField:
        return self._field(choice.deviations * choice.direction(self.atlas))

    def turn(self, choice: ModeChoice) -> float:
        """Return the mean angle in degrees by which a choice turns the fibers from the atlas's mean."""
        angles = angle_between(self.field(choice).fiber, self._mean.fiber)
        return float(np.average(angles, weights=self._ventricle.node_volumes()))

    def draw(self, choice: ModeChoice, *, aim: bool) -> None:
        field = self._fibers.field = self.field(choice)
        name = "transverse_angle" if choice.component == "radial" else "helix_angle"
        quantity = replace(QUANTITIES[name], title=labelled(QUANTITIES[name].title, self.atlas.synthetic))
        self._fibers.draw(Colouring(name, getattr(field, name), quantity), Style(shape="glyphs"))
        if aim:
            self._fibers.aim_camera()
        self._draw_functions(choice)
        self._draw_pattern(choice)

    def _field(self, weights: np.ndarray) -> FiberField:
        local = directions(self.atlas.model, weights, wall_coordinates(self._ventricle))
        return FiberField(self._ventricle, np.einsum("ni,nij->nj", local, self._ventricle.frame))

    def _functions(self, choice: ModeChoice, deviations: float) -> list[np.ndarray]:
        """Return the mode's F, G and H, or for POD its profile, each (knots,)."""
        model, weights = self.atlas.model, deviations * choice.direction(self.atlas)
        every = model.functions(weights) if isinstance(model, PgdModel) else [model.profiles(weights)]
        return [values[COMPONENTS.index(choice.component), choice.mode - 1] for values in every]

    def _draw_functions(self, choice: ModeChoice) -> None:
        names = ("F(t)", "G(c)", "H(l)") if isinstance(self.atlas.model, PgdModel) else ("Weight w(t)",)
        steps = (0, -2, 2, choice.deviations, -FARTHEST, FARTHEST)
        for axis, functions in enumerate(zip(*(self._functions(choice, step) for step in steps), strict=True)):
            places = np.linspace(0, 1, len(functions[0]) + (axis == AROUND))
            mean, low, high, chosen, *ends = (hats(axis, len(values), places) @ values for values in functions)
            curves = [Curve("Mean", mean, INK), Curve("-2 SD", low, _GREY, True), Curve("+2 SD", high, _GREY, True)]
            curves.append(Curve("Slider", chosen, _RED))
            title = labelled(f"Mode {choice.mode}, {choice.component} component", self.atlas.synthetic)
            axes = (_AXES[axis], names[axis])
            chart = show_chart(
                self.group, names[axis], FUNCTIONS[axis], axes, places, curves, title=title, legend=not axis
            )
            # A range that followed the slider would hide the very movement that it makes.
            margin = 0.05 * np.ptp(ends) + 1e-3
            chart.SetYAxisRangeAuto(False)
            chart.SetYAxisRange(np.min(ends) - margin, np.max(ends) + margin)

    def _draw_pattern(self, choice: ModeChoice) -> None:
        model = self.atlas.model
        if isinstance(model, PgdModel):
            pattern, name = np.outer(*self._functions(choice, choice.deviations)[1:]), "G(c) H(l)"
        else:
            pattern, name = model.patterns[COMPONENTS.index(choice.component), choice.mode - 1], "POD mode"
        around, along = ((knots(AROUND, count) + 0.5 / count) for count in _CELLS)
        values = hats(1, pattern.shape[0], around) @ pattern @ hats(2, pattern.shape[1], along).T
        low, high = np.floor(10 * values.min()) / 10, np.ceil(10 * values.max()) / 10
        signed = low < 0 < high
        scale = (-max(-low, high), max(-low, high)) if signed else (low, max(high, low + 0.1))
        figure = Figure(Quantity(name, "", scale, QUANTITIES["ta" if signed else "depth"].colours, 2))
        centres = np.stack(np.meshgrid(around, along, indexing="ij"), axis=-1).reshape(-1, 1, 2)
        square = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
        figure.fill((centres + square / _CELLS) * (1, _HEIGHT), values.ravel())
        figure.draw((square[[0, 1, 2, 3, 0]] + 0.5)[None] * (1, _HEIGHT))
        for place in (0, 0.5, 1):
            figure.write(f"{place:g}", place, -0.05)
            figure.write(f"{place:g}", -0.05, place * _HEIGHT)
        figure.write(_AXES[1], 0.5, -0.13)
        figure.write("Basal\n\nl\n\nApical", -0.17, _HEIGHT / 2)
        title = f"{model.method.upper()} mode {choice.mode}, {choice.component} component"
        figure.write(labelled(title, self.atlas.synthetic), 0.5, _HEIGHT + 0.07)
        figure.show(self.group, "Pattern", MODE_IMAGE, (-0.26, 1.03, -0.2, _HEIGHT + 0.14))


class AtlasView:
    """Shows an atlas.

    `node` is the text node that holds the atlas's file. What is drawn of it lies beside it, in one folder.
    """

    def __init__(self, node: Any) -> None:
        self.node, self.group = node, NodeGroup(node)

    @classmethod
    def open(cls, path: Path | str, name: str = "") -> "AtlasView":
        """Bring an atlas file into the scene, which from then on does not need the file."""
        atlas = load_atlas(path)
        name = name or f"{atlas.model.method.upper()} atlas"
        view = cls(NodeGroup.create(f"{name} (synthetic)" if atlas.synthetic else name).owner)
        view.atlas = atlas
        with scratch_folder() as folder:
            pack(view.node, folder, [shutil.copyfile(path, folder / _FILE)])
        view.node.SetAttribute(ATLAS_MARK, "{}")
        return view

    @cached_property
    def atlas(self) -> Atlas:
        with scratch_folder() as folder:
            return load_atlas(self.write(folder))

    @cached_property
    def modes(self) -> ModeView:
        return ModeView(self.group, self.atlas)

    @property
    def choice(self) -> ModeChoice:
        return ModeChoice(**json.loads(self.node.GetAttribute(ATLAS_MARK)))

    def show_mode(self, **changes: Any) -> None:
        """Give the views to a mode. `changes` are fields of `ModeChoice`. Cameras already on it stay as they are."""
        choice = replace(self.choice, **changes)
        choice.direction(self.atlas)
        self.node.SetAttribute(ATLAS_MARK, json.dumps(plain(asdict(choice))))
        layout, fibers = PGD_MODE if self.atlas.model.method == "pgd" else POD_MODE, self.group.find(FIBERS_ROLE)
        shown = bool(changes and layout.is_shown and fibers and fibers.GetDisplayVisibility())
        if shown or take_views(layout):
            with slicer.util.RenderBlocker():
                self.modes.draw(choice, aim=not shown)

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write the atlas's .npz, whole or not at all."""
        with whole_file(path, overwrite) as partial, scratch_folder() as folder:
            shutil.copyfile(self.write(folder), partial)

    def write(self, folder: Path) -> Path:
        return unpack(self.node, folder) / _FILE
