"""One result in the scene: its data, its nodes and what the views show of it."""

import csv
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from ...errors import InputError
from ...field.comparison import Comparison, compare_fields, node_differences
from ...field.samples import load_samples
from ...field.storage import FIBERS_FILE
from ...measures.bullseye import covered_segments
from ...measures.profile import transmural_profile
from ...measures.quantities import QUANTITIES, Quantity
from ...measures.wall import node_measures, sample_wall
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import to_vtk
from ...workflows.json_types import plain
from ...workflows.results.folder import OPTIONAL_FILES, load_result, read_description
from ...workflows.results.result import Result
from ...workflows.staging import RESULTS_FILE, whole_folder
from .. import layout, polydata
from ..charts import Curve, show_chart, show_table
from ..inputs.anatomy_nodes import world_mesh
from ..nodes import NodeGroup
from ..packing import pack, scratch_folder, unpack
from .aicc import show_aicc
from .bullseyes import show_bullseyes
from .fibers import SHAPES, Colouring, FiberView, Style
from .figures import key_figures, segment_columns
from .images import ImageView

RESULT_MARK = "CardiacFiber.Result"
"""The attribute of a node that holds a result. Its value is the name of the module that made it."""

_STYLE, _MESH = "CardiacFiber.Style", "Wall mesh"
_BLUE = (0.12, 0.35, 0.65)


class ResultView:
    """`node` is the text node that stands for the result. The others lie beside it, in one folder."""

    def __init__(self, node: Any) -> None:
        self.node, self.group = node, NodeGroup(node)

    @classmethod
    def open(cls, folder: Path | str, module: str, name: str) -> "ResultView":
        """Bring a result folder into the scene, which from then on does not need the folder."""
        contents = _read(Path(folder))
        view = cls(NodeGroup.create(name).owner)
        view._contents = contents
        pack(view.node, Path(folder), _own_files(Path(folder)))
        view.node.SetAttribute(RESULT_MARK, module)
        view._mesh()
        return view

    @cached_property
    def _contents(self) -> tuple[Result, dict[str, Any], list[dict[str, str]]]:
        with scratch_folder() as folder:
            return _read(unpack(self.node, folder))

    @property
    def result(self) -> Result:
        return self._contents[0]

    @property
    def key_figures(self) -> dict[str, str]:
        return key_figures(self._contents[1])

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All that can be coloured by: arrays (nodes,) by name."""
        data = self._mesh().GetMesh().GetPointData()
        stored = map(data.GetArray, range(data.GetNumberOfArrays()))
        return {array.GetName(): vtk_to_numpy(array) for array in stored if array.GetNumberOfComponents() == 1}

    def add_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add or replace arrays (nodes,) to colour by. The scene keeps them; the result folder does not."""
        mesh = self._mesh().GetMesh()
        for name, values in arrays.items():
            polydata.set_scalars(mesh.GetPointData(), name, values)
        mesh.Modified()

    def quantity(self, name: str) -> Quantity:
        """An array's title, range and colours."""
        if name in QUANTITIES:
            return QUANTITIES[name]
        values = self.arrays[name][np.isfinite(self.arrays[name])]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        title = name.replace("_", " ").capitalize().replace("Aha", "AHA")
        decimals = 0 if high - low > 10 else 2
        return Quantity(title, "", (low, high if high > low else low + 1), QUANTITIES["depth"].colours, decimals)

    @property
    def style(self) -> Style:
        stored = json.loads(self.node.GetAttribute(_STYLE) or "{}")
        style = Style(**stored | {"depth": tuple(stored.get("depth", Style.depth))})
        return style if style.colour in self.arrays else replace(style, colour=Style.colour)

    @property
    def image(self) -> int | None:
        """The index of the image in the slice view; None without a scan."""
        if self._images is None:
            return None
        return self._middle_image if self.style.image is None else self.style.image

    def show(self, **changes: Any) -> None:
        """Give the layout to this result, and aim its cameras. `changes` are fields of `Style`."""
        self._store_style(changes)
        if not layout.has_views():
            return
        parameters = self.result.field.parameters
        with_map = self._images is not None and parameters.get("aicc_map")
        (layout.PATCH_RESULT if with_map else layout.RESULT if self._images else layout.RESULT_WITHOUT_SCAN).show()
        with slicer.util.RenderBlocker():
            for node in slicer.util.getNodesByClass("vtkMRMLTextNode"):
                NodeGroup(node).hide()
            self._draw({"colour"}, zoom=True)
            self._fibers.aim_camera()
            show_table(self.group, "Segments", layout.TABLE, segment_columns(self._contents[2]))
            if with_map:
                show_aicc(self.group, parameters)

    def restyle(self, **changes: Any) -> None:
        """Change fields of `Style`, and redraw only what depends on them."""
        fibers = self.group.find(self._fibers.role)
        if fibers and fibers.GetDisplayVisibility() and layout.is_result_layout():
            self._store_style(changes)
            with slicer.util.RenderBlocker():
                self._draw(set(changes), zoom=False)
        else:
            self.show(**changes)

    def compare(self, other: Any) -> Comparison:
        """Map this result minus another, or a node, folder or file with fibers."""
        other = other.node if isinstance(other, ResultView) else other
        if not isinstance(other, str | Path):
            other = world_mesh(other) if other.IsA("vtkMRMLModelNode") else ResultView(other).result.field
        source = load_samples(other)
        comparison = compare_fields(self.result.field, source)
        self.add_arrays(node_differences(self.result.field, source))
        self.restyle(colour="fiber_difference")
        return comparison

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        with whole_folder(folder, overwrite, stale=OPTIONAL_FILES) as partial:
            unpack(self.node, partial)

    def _store_style(self, changes: Mapping[str, Any]) -> None:
        style, scan = replace(self.style, **changes), self.result.scan
        if style.colour not in self.arrays:
            raise InputError(f"This result has no '{style.colour}'. Colour by one of {', '.join(self.arrays)}.")
        if style.shape not in SHAPES:
            raise InputError(f"There is no shape '{style.shape}'. Choose one of {', '.join(SHAPES)}.")
        if style.image is not None and style.image not in range(len(scan.images) if scan else 0):
            raise InputError(f"This result has no image {style.image}.")
        if not (0 <= style.depth[0] <= style.depth[1] <= 1 and 0 < style.density <= 1):
            raise InputError("The depth range and the density lie between 0 and 1.")
        self.node.SetAttribute(_STYLE, json.dumps(plain(asdict(style))))

    def _draw(self, changed: set[str], *, zoom: bool) -> None:
        style = self.style
        colouring = Colouring(style.colour, self.arrays[style.colour], self.quantity(style.colour))
        if changed - {"image"}:
            self._fibers.draw(colouring, style)
        if self._images is not None and self.image is not None and changed & {"colour", "image"}:
            self._images.draw(self.image, colouring, zoom=zoom)
        if "colour" in changed:
            self._draw_statistics(colouring)

    def _draw_statistics(self, colouring: Colouring) -> None:
        field, name = self.result.field, colouring.name
        wall = sample_wall(field, None, None, {"helix_angle": field.helix_angle, name: colouring.values})
        wall = replace(wall, values={**wall.values, "depth": wall.depth})
        show_bullseyes(self.group, wall, name, colouring.quantity, self._covered)
        profile = transmural_profile(wall, name)
        curves = [Curve("Median", profile.middle, _BLUE)]
        curves += [Curve(title, v, _BLUE, True) for title, v in (("Q1", profile.low), ("Q3", profile.high))]
        axes = ("Depth, endocardium to epicardium (%)", colouring.quantity.label)
        title = "Median and quartiles in the left wall"
        show_chart(self.group, "Profile", layout.PLOT, axes, 100 * profile.depth, curves, title=title, legend=False)

    def _mesh(self) -> Any:
        """The tetrahedra with all their arrays: hidden, but there for Slicer's other modules."""
        if self.group.find(_MESH) is None:
            field, ventricle = self.result.field, self.result.field.ventricle
            arrays = node_measures(field, self.result.scan) | {"transverse_angle": field.transverse_angle}
            arrays |= {"depth": ventricle.depth, "aha_segment": ventricle.aha_segment}
            arrays |= {name: values for name, values in field.arrays.items() if values.ndim == 1}
            mesh = Mesh.from_cells(ventricle.points, ventricle.tetrahedra, point_data=arrays | {"fiber": field.fiber})
            model = self.group.node(_MESH, "vtkMRMLModelNode")
            model.CreateDefaultDisplayNodes()
            model.GetDisplayNode().SetVisibility(False)
            model.SetAndObserveMesh(to_vtk(mesh))
        return self.group.find(_MESH)

    @cached_property
    def _fibers(self) -> FiberView:
        return FiberView(self.group, self.result.field)

    @cached_property
    def _images(self) -> ImageView | None:
        scan, alignment = self.result.scan, self.result.alignment
        return ImageView(self._fibers, scan, alignment) if scan and alignment else None

    @cached_property
    def _middle_image(self) -> int:
        return self._images.middle_image() if self._images else 0

    @cached_property
    def _covered(self) -> np.ndarray:
        return covered_segments(sample_wall(self.result.field, self.result.scan, self.result.alignment, {}))


def _own_files(folder: Path) -> list[Path]:
    """Not the files that a user has added to a result folder."""
    entries = [folder / name for name in (RESULTS_FILE, FIBERS_FILE, "segments.csv", *OPTIONAL_FILES)]
    return [path for entry in entries for path in (entry, *entry.glob("*")) if path.is_file()]


def _read(folder: Path) -> tuple[Result, dict[str, Any], list[dict[str, str]]]:
    result = load_result(folder)
    with (folder / "segments.csv").open(encoding="utf-8", newline="") as file:
        return result, read_description(folder), list(csv.DictReader(file))
