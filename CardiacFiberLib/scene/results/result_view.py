"""One result in the scene: its nodes, and what the views show of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from ...anatomy.aha import NAMES
from ...anatomy.rois import ROI_TAGS, roi_tags
from ...anatomy.ventricle import Roi
from ...errors import InputError
from ...field.comparison import Comparison, compare_fields, node_differences
from ...field.samples import load_samples
from ...files.text import plain
from ...measures.quantities import QUANTITIES, Quantity
from ...measures.samples import WallSamples, transmural_profile
from ...measures.wall import sample_wall
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import to_vtk
from ...result.reference import ZScores, z_scores
from ...result.result import Result
from .. import packing
from ..inputs.anatomy_nodes import world_mesh
from ..nodes import NodeGroup, display_of, groups_in_scene, unique_name
from ..views import layout, polydata
from ..views.charts import Curve, show_chart, show_table
from ..views.flat import Figure
from ..views.slices import empty_views
from .fibers import SHAPES, VIEWS, Colouring, FiberView, Style, WallGeometry
from .figures import BOUNDS, bullseyes, key_figures, rows_with_numbers, segment_columns, show_aicc, z_score_bullseyes
from .images import ImageView
from .rois import with_curve
from .stored import FolderContents, StoredResult

RESULT_MARK = "CardiacFiber.Result"
"""The attribute of a node that holds a result. Its value is the name of the module that made it."""

_STYLE, _MESH = "CardiacFiber.Style", "Wall mesh"
_BLUE = (0.12, 0.35, 0.65)
_MIN_PLOT_SPAN = 0.25  # of a quantity's colour scale, so that a flat profile looks flat


class ResultView:
    """Shows a result, and lets the user restyle, compare and save it.

    `node` is the text node that stands for the result. The others lie beside it, in one folder.
    """

    # Unpacking a result is slow, and keeping every one unpacked would fill the memory.
    _shown: ClassVar["ResultView | None"] = None
    _unshown: ClassVar["ResultView | None"] = None

    def __init__(self, node: Any, contents: FolderContents | None = None) -> None:
        self.node, self.group, self.stored = node, NodeGroup(node), StoredResult(node, contents)
        self.figure: Figure | None = None  # the bullseyes, as they were last drawn
        self._walls: dict[str, WallSamples] = {}

    @classmethod
    def of(cls, node: Any) -> "ResultView":
        """Return a node's view. The panel, the console and the mouse share the one that was shown last."""
        for view in (cls._shown, cls._unshown):
            if view is not None and view.node is node:
                return view
        cls._unshown = cls(node)
        return cls._unshown

    @classmethod
    def release(cls) -> None:
        """Free the unpacked data, once the scene is closed."""
        cls._shown = cls._unshown = WallGeometry.latest = None

    @classmethod
    def open(cls, folder: Path | str, module: str, name: str = "") -> "ResultView":
        """Bring a result folder into the scene, which from then on does not need the folder.

        name: by default the case's that was given to the fit, and never the folder's, which can name a patient.
        """
        contents = FolderContents(Path(folder))
        name = name or ": ".join(filter(None, [contents.result.settings.get("case"), "Opened result"]))
        view = cls(NodeGroup.create(name).owner, contents)
        contents.pack(Path(folder), view.node)
        view.node.SetAttribute(RESULT_MARK, module)
        return view

    @property
    def result(self) -> Result:
        return self.stored.result

    @property
    def key_figures(self) -> dict[str, str]:
        return key_figures(self.stored.measured)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All that can be coloured by: arrays (nodes,) by name."""
        data = self._mesh().GetMesh().GetPointData()
        stored = map(data.GetArray, range(data.GetNumberOfArrays()))
        return {array.GetName(): vtk_to_numpy(array) for array in stored if array.GetNumberOfComponents() == 1}

    def add_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add or replace arrays (nodes,) to colour by. The scene keeps them; the result folder does not."""
        self._set_arrays(arrays)
        model = self._mesh()
        if not model.GetSaveWithScene():
            model.SetSaveWithScene(True)
            model.SetName(unique_name(_MESH))
            display_of(model)

    def quantity(self, name: str) -> Quantity:
        """Return an array's title, range and colours."""
        if name in QUANTITIES:
            return QUANTITIES[name]
        # VTK's range leaves out NaN, and runs backwards if nothing else is there.
        low, high = self._mesh().GetMesh().GetPointData().GetArray(name).GetFiniteRange()
        if low > high:
            low, high = 0.0, 1.0
        title = "Region" if name == ROI_TAGS else name.replace("_", " ").capitalize().replace("Aha", "AHA")
        decimals = 0 if high - low > 10 else 2
        return Quantity(title, "", (low, high if high > low else low + 1), QUANTITIES["depth"].colours, decimals)

    @property
    def style(self) -> Style:
        stored = json.loads(self.node.GetAttribute(_STYLE) or "{}")
        style = Style(**stored | {"depth": tuple(stored.get("depth", Style.depth))})
        return (
            style
            if self._mesh().GetMesh().GetPointData().HasArray(style.colour)
            else replace(style, colour=Style.colour)
        )

    @property
    def image(self) -> int | None:
        """The index of the image whose slice is shown; None without a scan."""
        chosen = self.style.image
        return self._images.middle if self._images is not None and chosen is None else chosen

    @property
    def is_shown(self) -> bool:
        return self._shown is self and layout.has_views() and self._layout.is_shown

    def show(self, *, aim: bool = True, **changes: Any) -> None:
        """Give the layout to this result. `changes` are fields of `Style`.

        aim: False keeps the cameras and the zoom as the user has set them, if the layout is already shown.
        """
        self._store_style(changes)
        ResultView._shown, ResultView._unshown = self, None
        if not layout.has_views():
            return
        aim = aim or not self._layout.is_shown
        self._layout.show()
        groups = groups_in_scene()
        others = [group for group in groups if group.owner.GetAttribute(RESULT_MARK) and group.owner is not self.node]
        # Only the result that is shown has drawings, which are large and can be made again.
        with slicer.util.RenderBlocker(), self.group.taking_over(others, [packing.ROLE, _MESH]):
            for group in groups:
                group.hide()
            self._draw({"colour", "views" if aim else "image"})
            if aim:
                self._fibers.aim_camera(self.style.segment)
                layout.centre_standard_views(self.result.field.ventricle.points)
            if self._layout is layout.PATCH_RESULT:
                show_aicc(self.group, self.result.field.parameters)

    def hide(self) -> None:
        """Take the result out of every view."""
        self.group.hide()
        empty_views(layout.RESULT_VIEWS)
        ResultView._shown = None

    def restyle(self, **changes: Any) -> None:
        """Change fields of `Style`, and redraw only what depends on them."""
        if self.is_shown and changes.get("views", self.style.views) == self.style.views:
            self._store_style(changes)
            with slicer.util.RenderBlocker():
                self._draw(set(changes))
        else:
            self.show(**changes)

    def usable(self, style: Mapping[str, Any]) -> dict[str, Any]:
        """Return those fields of another result's `Style` that this result can take."""
        count = len(self.result.scan.images) if self.result.scan else 0
        fits = {"colour": style.get("colour") in self.arrays, "image": style.get("image") in range(count)}
        return {name: value for name, value in style.items() if fits.get(name, True)}

    def go_to_segment(self, segment: int) -> None:
        """Mark an AHA segment, show the slice nearest its middle, and turn it to the front."""
        ventricle = self.result.field.ventricle
        if segment in ventricle.aha_segment:
            points = ventricle.points[ventricle.aha_segment == segment]
            self.restyle(segment=segment, image=self._images and self._images.image_through(points))
            if self.is_shown:
                self._fibers.aim_camera(segment)

    def rename_case(self, case: str) -> None:
        """Give the result, its report and its folder in the scene another case's name."""
        name = self.node.GetName().rpartition(": ")[2]
        self.stored.amend(case=case)
        self.group.rename(f"{case}: {name}")
        if self.is_shown:
            self._draw({"segment"})

    def move_insertion(self, point: list[float] | None) -> None:
        """Count the AHA segments from another RV insertion in RAS mm, or from the fit's own. The fibers stay."""
        self.stored.amend(rv_insertion=point)
        ventricle = self.result.field.ventricle
        self._set_arrays({"aha_segment": ventricle.aha_segment})
        self._fibers.ventricle = ventricle
        if self._images is not None:
            self._images.ventricle = ventricle
        if self.is_shown:
            self._draw({"segment", "colour"} if self.style.colour == "aha_segment" else {"segment"})

    def set_rois(self, rois: Sequence[Roi]) -> None:
        """Measure and show these regions in place of the result's own."""
        style = self.style
        self.stored.set_rois(rois)
        if rois:
            self._set_arrays({ROI_TAGS: roi_tags(rois)})
        else:
            self._mesh().GetMesh().GetPointData().RemoveArray(ROI_TAGS)
        if self._images is not None:
            self._images.ventricle = self.result.field.ventricle
        if self.is_shown:
            self._draw({"segment", "colour"} if style.colour == ROI_TAGS else {"segment"})

    def draw_roi(self, name: str, curve: np.ndarray) -> None:
        """Add to the region of this name the wall within a closed curve (n, 3), in RAS mm on a slice's maps."""
        self.set_rois(with_curve(self.result, name, np.asarray(curve, float)))

    def compare(self, other: Any) -> Comparison:
        """Map this result minus another, or a node, folder or file with fibers."""
        if isinstance(other, ResultView):
            other = other.result.field
        elif not isinstance(other, str | Path):
            other = world_mesh(other) if other.IsA("vtkMRMLModelNode") else ResultView.of(other).result.field
        source = load_samples(other)
        comparison = compare_fields(self.result.field, source)
        self.add_arrays(node_differences(self.result.field, source))
        self.restyle(colour="fiber_difference")
        return comparison

    def show_z_scores(
        self, reference: Path | str, *, phase: str | None = None, columns: Sequence[str] = ("md", "fa", "e2a")
    ) -> ZScores:
        """Show the z-scores of up to three columns in the bullseyes, until the colour or the segment changes."""
        scores = z_scores(self.stored.measured, reference, phase=phase)
        if not self.is_shown:
            self.show()
        if self.is_shown:
            self.figure = z_score_bullseyes(scores, columns)
            self.figure.show(self.group, "Bullseyes", layout.BULLSEYES, BOUNDS)
        return scores

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        self.stored.save(folder, overwrite=overwrite)

    @property
    def _layout(self) -> layout.Layout:
        if self._images is None:
            return layout.RESULT_WITHOUT_SCAN
        if self.style.views == "maps":
            return layout.MAP_RESULT
        return layout.PATCH_RESULT if self.result.field.parameters.get("aicc_map") else layout.RESULT

    def _set_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        mesh = self._mesh().GetMesh()
        for name, values in arrays.items():
            polydata.set_scalars(mesh.GetPointData(), name, values)
        mesh.Modified()
        self._walls.clear()

    def _toggle_segment(self, segment: int) -> None:
        if segment == self.style.segment:
            self.restyle(segment=None)
        else:
            self.go_to_segment(segment)

    def _store_style(self, changes: Mapping[str, Any]) -> None:
        scan = self.result.scan
        style = replace(self.style, **changes)
        if style.colour not in self.arrays:
            raise InputError(f"This result has no '{style.colour}'. Colour by one of {', '.join(self.arrays)}.")
        for name, choices in (("shape", SHAPES), ("views", VIEWS)):
            if getattr(style, name) not in choices:
                raise InputError(f"There is no {name} '{getattr(style, name)}'. Choose one of {', '.join(choices)}.")
        if style.image is not None and style.image not in range(len(scan.images) if scan else 0):
            raise InputError(f"This result has no image {style.image}.")
        if style.segment not in (None, *range(1, 18)):
            raise InputError("The AHA segments are numbered from 1 to 17.")
        if not (0 <= style.depth[0] <= style.depth[1] <= 1 and 0 < style.density <= 1):
            raise InputError("The depth range and the density lie between 0 and 1.")
        self.node.SetAttribute(_STYLE, json.dumps(plain(asdict(style))))

    def _draw(self, changed: set[str]) -> None:
        style, images, image = self.style, self._images, self.image
        colouring = Colouring(style.colour, self.arrays[style.colour], self.quantity(style.colour))
        if changed - {"image", "segment"}:
            self._fibers.draw(colouring, style)
        if images is not None and image is not None:
            if style.views == "maps" and changed & {"views", "image", "segment"}:
                images.draw_maps(image, self.stored.maps, style.segment, zoom="views" in changed)
            elif style.views == "details" and changed & {"colour", "image"}:
                images.draw_image(image, colouring, zoom="views" in changed)
        if changed & {"colour", "segment"}:
            self._draw_statistics(colouring, style.segment)
            rois = zip(self.result.field.ventricle.rois, self.stored.roi_rows, strict=True)
            rows: list[Mapping[str, Any]] = [row | {"segment": 0, "name": f"Region: {roi.title}"} for roi, row in rois]
            rows += rows_with_numbers(self.stored.measured.segments)
            marked = next((index for index, row in enumerate(rows) if row["segment"] == style.segment), None)
            show_table(self.group, "Segments", layout.TABLE, segment_columns(rows), marked)

    def _draw_statistics(self, colouring: Colouring, segment: int | None) -> None:
        field, name, quantity = self.result.field, colouring.name, colouring.quantity
        if name not in self._walls:
            wall = sample_wall(field, {"helix_angle": field.helix_angle, name: colouring.values})
            self._walls = {name: replace(wall, values={**wall.values, "depth": wall.depth})}
        wall = self._walls[name]
        # The views' font has Latin-1 only. The panel shows any name.
        title = self.stored.case if all(ord(letter) < 256 for letter in self.stored.case) else ""
        self.figure = bullseyes(
            wall, self.stored.measured.segments, name, quantity, title, segment, self._toggle_segment
        )
        self.figure.show(self.group, "Bullseyes", layout.BULLSEYES, BOUNDS)
        profile = transmural_profile(wall.where(wall.segment == segment) if segment else wall, name)
        curves = [Curve("Median", profile.middle, _BLUE)]
        curves += [Curve(label, v, _BLUE, True) for label, v in (("Q1", profile.low), ("Q3", profile.high))]
        axes = ("Depth, endo to epi (%)", quantity.label)
        title = f"Median and quartiles, {NAMES[segment - 1] if segment else 'left wall'}"
        span = _MIN_PLOT_SPAN * (quantity.range[1] - quantity.range[0])
        depth = 100 * profile.depth
        show_chart(self.group, "Profile", layout.PLOT, axes, depth, curves, title=title, legend=False, min_span=span)

    def _mesh(self) -> Any:
        """Return the tetrahedra with all their arrays: hidden, but there for Slicer's other modules."""
        field, ventricle = self.result.field, self.result.field.ventricle
        model = self.group.find(_MESH)
        if model is None or model.GetMesh() is None or model.GetMesh().GetNumberOfPoints() != len(ventricle.points):
            arrays = self.stored.node_measures | {"transverse_angle": field.transverse_angle}
            arrays |= {"depth": ventricle.depth, "aha_segment": ventricle.aha_segment}
            arrays |= {} if ventricle.added is None else {"added_wall": ventricle.added.astype(np.float32)}
            arrays |= {ROI_TAGS: roi_tags(ventricle.rois)} if ventricle.rois else {}
            arrays |= {name: values for name, values in field.arrays.items() if values.ndim == 1}
            mesh = Mesh.from_cells(ventricle.points, ventricle.tetrahedra, point_data=arrays | {"fiber": field.fiber})
            model = self.group.node(_MESH, "vtkMRMLModelNode")
            model.GetDisplayNode().SetVisibility(False)
            model.SetAndObserveMesh(to_vtk(mesh))
        return model

    @cached_property
    def _fibers(self) -> FiberView:
        return FiberView(self.group, self.result.field)

    @cached_property
    def _images(self) -> ImageView | None:
        scan, alignment = self.result.scan, self.result.alignment
        if scan is None or alignment is None:
            return None
        return ImageView(self._fibers, scan, alignment, lambda index: self.restyle(image=index))
