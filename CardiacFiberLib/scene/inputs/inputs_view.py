"""The scan, the anatomy and two views along its long axis, before a fit."""

from contextlib import suppress
from typing import Any

import numpy as np
import slicer

from ...anatomy.voxelising import WALL, labels_from_contours
from ...errors import InputError
from ...meshes.grid import axes_about, unit
from ...segmentation.outlines import stacked
from ..nodes import NodeGroup
from ..parameters import Parameters
from ..views import layout
from ..views.models import show_model
from ..views.slices import SliceStack, aim, caption, empty_views, follow, set_window, show_volumes, upright_axes
from .anatomy import AnatomyInput
from .anatomy_nodes import coarse_surface, show_surfaces
from .drawing import Drawing
from .markups import placed_points, stop_placing
from .scan import ScanInput

_PREVIEW, _FLESH = "Outlined wall", (0.8, 0.38, 0.35)


class InputsView:
    """Gives the views to a module's inputs."""

    def __init__(self, parameters: Parameters, scan: ScanInput, anatomy: AnatomyInput, drawing: Drawing) -> None:
        self._parameters, self._scan, self._anatomy, self._drawing = parameters, scan, anatomy, drawing
        self._previewed = np.empty((0, 3))  # the outlines' points when their wall was last drawn
        self._aimed_at = np.empty((0, 3))  # the ends of the axis that the long-axis views hold

    @property
    def slice(self) -> int:
        """The number of the slice whose mean image is shown; at first the middle one."""
        last = self._parameters.get("slice_count", 1) - 1
        return min(self._parameters.get("shown_slice", last // 2), last)

    @property
    def is_shown(self) -> bool:
        """Whether the views show these inputs, and not those of the other module."""
        return layout.INPUTS.is_shown and layout.SCAN.node.GetAttribute("CardiacFiber.Case") == self._case

    def show(self) -> None:
        """Show the inputs and nothing else, and aim all views at the heart."""
        if not layout.has_views():
            return
        layout.INPUTS.show()
        layout.SCAN.node.SetAttribute("CardiacFiber.Case", self._case)
        node = self._anatomy.node
        empty_views(layout.INPUTS.views)
        for view in (layout.SCAN, *layout.LONG_AXIS):
            show_volumes(view, None, labels=self._label_map)
        for shown in filter(None, (node, *(landmark.node for landmark in self._anatomy.landmarks))):
            # An insertion is projected on a slice view, and in a long-axis view would seem to lie in the cavity.
            own = [layout.SCAN, layout.ANATOMY] if shown.IsA("vtkMRMLMarkupsFiducialNode") else layout.INPUTS.views
            layout.show_in(shown, [view.node for view in own] + layout.standard_3d_views())
        if node is not None and not node.IsA("vtkMRMLModelNode"):
            show_surfaces(node, self._anatomy.preview_group, layout.ANATOMY.node)
        self._drawing.set_visible(node is None)
        self._preview_outlines()
        self._aim_at_heart()
        if self._scan.summary:
            self._show_slice(zoom=True)

    def go_to(self, number: int) -> None:
        """Show a slice. That ends the drawing of a curve, which must stay in one plane."""
        if self._drawing.is_being_drawn():
            stop_placing()
        self._parameters.set(shown_slice=number)
        if not self.is_shown:
            self.show()
        elif self._scan.summary:
            self._show_slice(zoom=False)

    def follow_edits(self) -> None:
        """Redraw the outlined wall, and turn the long-axis views as little as it takes to hold both ends."""
        if not self.is_shown:
            return
        if not np.array_equal(self._drawing.points(), self._previewed):
            self._preview_outlines()
        ends = placed_points(self._anatomy.axis.node)
        if len(ends) < 2 or np.array_equal(ends, self._aimed_at) or not np.any(ends[0] - ends[1]):
            return
        self._aimed_at, axis = ends, unit(ends[0] - ends[1])
        for view in layout.LONG_AXIS:
            _, up, towards, centre = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3].T
            towards = unit(towards - (towards @ axis) * axis)
            up = unit(up - (up @ towards) * towards)
            aim(
                view,
                np.array([np.cross(up, towards), up, towards]),
                centre + ((ends[0] - centre) @ towards) * towards,
                None,
            )

    @property
    def _case(self) -> str:
        return f"{self._parameters.node.GetSingletonTag()} {self._parameters.get('case_id')}"

    @property
    def _label_map(self) -> Any:
        node = self._anatomy.node
        return node if node is not None and node.IsA("vtkMRMLLabelMapVolumeNode") else None

    def _show_slice(self, *, zoom: bool) -> None:
        """Show the mean aligned image of the present slice."""
        planes, number = self._drawing.planes(), self.slice
        image, pixels = planes[number], self._scan.mean_image(number)
        stack = SliceStack({own: plane.affine for own, plane in planes.items()}, image.thickness)
        positions, white = image.positions(), float(np.percentile(pixels, 99.7))
        centre, span = positions.mean(axis=(0, 1)), float(np.max(image.spacing * pixels.shape[::-1]))
        if self._anatomy.node is None and len(heart := self._drawing.points()):
            middle = heart.mean(axis=0)
            centre = middle - ((middle - centre) @ image.normal) * image.normal
            radius = float(np.linalg.norm(np.cross(heart - middle, image.normal), axis=1).max())
            span, near = min(span, 4 * radius), np.linalg.norm(positions - centre, axis=-1) < radius
            if near.any():  # fat is often several times brighter than the wall
                white = min(white, 1.6 * float(np.percentile(pixels[near], 95)))
        follow(layout.SCAN)
        volume = stack.fill(NodeGroup(self._scan.copy), "Mean image", number, pixels, image.affine)
        set_window(volume, 0, white, reset=zoom)
        layout.SCAN.node.SetUseLabelOutline(True)
        show_volumes(layout.SCAN, volume, labels=self._label_map, slider=True)
        aim(layout.SCAN, upright_axes(image.affine), centre, span if zoom else None)
        caption(layout.SCAN, f"Slice {number}, mean image")
        stack.browse([layout.SCAN], volume, number, self.go_to)

    def _preview_outlines(self) -> None:
        """Draw the wall through the outlines, to place the landmarks on. Unfinished outlines give none."""
        self._previewed = self._drawing.points()
        if self._scan.copy is None:
            return
        group = NodeGroup(self._scan.copy)
        if model := group.find(_PREVIEW):
            model.GetDisplayNode().SetVisibility(False)
        if self._anatomy.node is None:
            with suppress(InputError):
                labels, affine = labels_from_contours([one.curves[:2] for one in stacked(self._drawing.outlines())])
                views = [view.node for view in (layout.ANATOMY, *layout.LONG_AXIS)]
                display = show_model(group, _PREVIEW, coarse_surface(labels.T, affine, WALL), views, _FLESH)
                display.SetOpacity(0.3)
                display.SetVisibility2D(True)
                display.SetSliceDisplayModeToIntersection()
                group.find(_PREVIEW).SetSelectable(True)  # so that a click lands on it

    def _aim_at_heart(self) -> None:
        """Show the heart with its base up, if that is known, in 3D and in two planes at right angles."""
        layout.clear_view(layout.ANATOMY)
        node, outlines = self._anatomy.node, self._drawing.points()
        ends, insertion = placed_points(self._anatomy.axis.node), placed_points(self._anatomy.insertion.node)
        self._aimed_at = ends
        axes = np.array([[0.0, 1.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])  # to the front, across, and up
        if len(ends) == 2 and np.any(ends[0] - ends[1]):
            centre, up = ends.mean(axis=0), unit(ends[0] - ends[1])
            across = np.cross(up, insertion[0] - centre) if len(insertion) else np.zeros(3)
            reach = max(0.7 * np.linalg.norm(ends[0] - ends[1]), 1.5 * np.linalg.norm(across))
            across = unit(across) if across.any() else axes_about(up)[:, 0]
            axes = np.array([np.cross(across, up), across, up])
        elif node is not None:
            bounds = [0.0] * 6
            node.GetRASBounds(bounds)
            centre, reach = np.reshape(bounds, (3, 2)).mean(axis=1), np.abs(np.diff(bounds)[::2]).max() / 2
        elif len(outlines):
            centre, reach = outlines.mean(axis=0), 0.7 * np.ptp(outlines, axis=0).max()
        else:
            return
        if 0 < reach < 1e6:
            front, across, up = axes
            layout.frame_points(layout.ANATOMY, centre + reach * np.vstack([axes, -axes]), front, up, legend=False)
            aim(layout.SCAN, np.array([across, front, np.cross(across, front)]), centre, 2 * reach)
            for view, right in zip(layout.LONG_AXIS, (across, -front), strict=True):
                aim(view, np.array([right, up, np.cross(right, up)]), centre, 2 * reach)
