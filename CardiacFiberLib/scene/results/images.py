"""One slice of a result: its maps side by side, or one diffusion image under the fibers. Both outline the wall."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from PIL import ImageColor
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkFiltersCore import vtkCutter

from ...anatomy.rois import roi_colours
from ...anatomy.ventricle import Roi
from ...field.field import interpolate_lines
from ...measures.quantities import MEASURES
from ...meshes.mesh import boundary_triangles
from ...motion.alignment import Alignment
from ...scan.planes import sample_image
from ...scan.scan import Image, Scan
from ..views import polydata
from ..views.layout import IMAGE, MAPS, View, pixel_ratio, view_size
from ..views.models import palette_of, show_coloured, show_legend, show_model
from ..views.slices import SliceStack, aim, caption, follow, set_window, show_volumes, upright_axes
from .fibers import Colouring, FiberView
from .stored import MAPPED, SliceMaps

_MAX_ACROSS = 48  # glyphs across the heart, beyond which they could not be told apart
_ANY_VALUE = (-1e6, 1e6)  # a threshold that leaves only NaN transparent
_WHITE, _YELLOW = (1.0, 1.0, 1.0), (1.0, 0.95, 0.1)
_ROI_OUTLINE = "Outline of region"
_LEGEND_WIDTH = 56  # logical pixels


def describe_image(image: Image) -> str:
    """Name an image by its numbers, which count from 0 as in images.csv."""
    return f"Slice {image.slice}, volume {image.volume}, b = {image.b:.0f}"


class ImageView:
    """Draws the slices of one result. `show_image` is called with an image's index when the user scrolls."""

    def __init__(self, fibers: FiberView, scan: Scan, alignment: Alignment, show_image: Callable[[int], Any]) -> None:
        self.fibers, self.scan, self.alignment, self._show_image = fibers, scan, alignment, show_image
        self.group, self.ventricle = fibers.group, fibers.ventricle
        self._skin = fibers.geometry.skin
        self._roi_skins: dict[Roi, Any] = {}
        # A slice is represented by an image in use, at the highest b-value, and nearest the heart's usual place.
        away = np.linalg.norm(alignment.shifts - np.median(alignment.shifts, axis=0), axis=1)
        order = np.lexsort((away, -scan.shells, ~alignment.used))
        numbers, firsts = np.unique(scan.slices[order], return_index=True)
        self._images: dict[int, int] = dict(zip(numbers.tolist(), order[firsts].tolist(), strict=True))
        affines = {number: alignment.affine(scan, index) for number, index in self._images.items()}
        self._stack = SliceStack(affines, scan.images[0].thickness)
        self.middle = self.image_through(self.ventricle.points)

    def image_through(self, points: np.ndarray) -> int:
        """Return the index of an image in use whose slice is nearest the middle of points (n, 3)."""
        centre, indices = np.append(points.mean(axis=0), 1), list(self._images.values())
        heights = [np.linalg.solve(self.alignment.affine(self.scan, index), centre)[2] for index in indices]
        return indices[np.lexsort((np.abs(heights), ~self.alignment.used[indices]))[0]]

    def draw_maps(self, index: int, maps: Mapping[int, SliceMaps], segment: int | None, *, zoom: bool) -> None:
        """Show the maps of an image's slice. zoom: fit the heart in the views, rather than keep the user's zoom."""
        number, image = self.scan.images[index].slice, self.scan.images[index]
        unused = np.full((len(MAPPED), *image.pixels.shape), np.nan)
        own = maps.get(number) or SliceMaps(index, self.alignment.affine(self.scan, index), image.pixels, unused)
        mean = self._stack.fill(self.group, "Mean image", number, own.mean, own.affine)
        set_window(mean, 0, 1.1 * float(np.percentile(own.mean, 99.5)), reset=zoom)
        axes, centre, span = self._framing(index, own.affine)

        def aim_views(*, refit: bool = True) -> None:
            for view in MAPS:
                width, height = view_size(view.node)
                pixel = 1.15 * span / min(width - _LEGEND_WIDTH, height)  # in mm
                aim(
                    view,
                    axes,
                    centre + _LEGEND_WIDTH / 2 * pixel * axes[0],
                    pixel * min(width, height) if refit else None,
                )

        for view, name, values in zip(MAPS, MAPPED, own.values, strict=True):
            follow(view)
            overlay, measure = self._overlay(view, name, number, values, own.affine), MEASURES[name]
            set_window(overlay, *measure.range, reset=zoom)
            show_volumes(view, mean, overlay, slider=True)
            show_legend(overlay, view.node, replace(measure, title=view.label), _WHITE)
        aim_views(refit=zoom)
        caption(MAPS[0], f"Slice {number}" if number in maps else f"Slice {number}, not used")
        self._show_outline("Wall on the maps", own.image, MAPS, self._skin, _WHITE, 1)
        self._show_rois(own.image)
        marked = self._skin_of(self.ventricle.aha_segment == (segment or -1))
        self._show_outline("Segment", own.image, MAPS, marked, _YELLOW, 2)
        self._stack.browse(MAPS, mean, number, lambda other: self._show_image(self._images[other]), aim_views)

    def draw_image(self, index: int, colouring: Colouring, *, zoom: bool) -> None:
        """Show one image at its registered position, under the fibers."""
        image, affine = self.scan.images[index], self.alignment.affine(self.scan, index)
        alike = np.flatnonzero((self.scan.slices == image.slice) & (self.scan.shells == self.scan.shells[index]))
        white = 1.3 * float(np.percentile([self.scan.images[other].pixels for other in alike], 99.5))
        follow(IMAGE)
        volume = self._stack.fill(self.group, "Diffusion image", image.slice, image.pixels, affine)
        set_window(volume, 0, white, reset=zoom)
        axes, centre, span = self._framing(index, affine)
        show_volumes(IMAGE, volume, slider=True)
        aim(IMAGE, axes, centre, 1.25 * span if zoom else None)
        caption(IMAGE, describe_image(image))
        self._show_outline("Wall outline", index, [IMAGE], self._skin, _WHITE, 1)
        glyphs = self._glyphs(index, affine, colouring, span)
        show_coloured(self.group, "Fibers on the image", glyphs, [IMAGE.node], colouring.quantity)
        self.group.find("Fibers on the image").GetDisplayNode().SetSliceIntersectionThickness(
            round(3 * pixel_ratio(IMAGE.node))
        )
        self._stack.browse([IMAGE], volume, image.slice, lambda other: self._show_image(self._images[other]))

    def _show_rois(self, index: int) -> None:
        """Outline each region of interest on the maps, and delete the outlines of those that are gone."""
        rois = self.ventricle.rois
        self._roi_skins = {roi: self._roi_skins.get(roi) or self._skin_of(roi.nodes) for roi in rois}
        roles = [f"{_ROI_OUTLINE} {place + 1}" for place in range(len(rois))]
        self.group.keep_only([role for role in self.group.members() if role in roles or _ROI_OUTLINE not in role])
        for role, roi, colour in zip(roles, rois, roi_colours(rois), strict=True):
            self._show_outline(role, index, MAPS, self._roi_skins[roi], np.divide(ImageColor.getrgb(colour), 255), 2)

    def _skin_of(self, nodes: np.ndarray) -> Any:
        """Return the surface of the part of the wall that has these nodes (nodes,)."""
        tetrahedra = self.ventricle.tetrahedra
        inside = tetrahedra[nodes[tetrahedra].sum(axis=1) >= 2] if nodes.any() else tetrahedra[:0]
        return polydata.polygons(self.ventricle.points, boundary_triangles(inside) if len(inside) else inside[:, :3])

    def _overlay(self, view: View, name: str, number: int, values: np.ndarray, affine: np.ndarray) -> Any:
        """Return a volume of a measure's own values, so that Slicer's data probe reads them out."""
        measure, role = MEASURES[name], f"{view.label} map"
        volume = self._stack.fill(self.group, role, number, values, affine, np.nan)
        display = volume.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetAndObserveColorNodeID(palette_of(self.group, role, measure).GetID())
            display.SetInterpolate(False)
            display.SetThreshold(*_ANY_VALUE)
            display.SetApplyThreshold(True)
        return volume

    def _framing(self, index: int, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a view's axes for a slice, the middle of the heart in its plane, and the heart's width in mm."""
        axes = upright_axes(self.scan.images[index].affine, affine)
        flat = self.ventricle.points @ axes[:2].T
        centre = np.append((flat.min(axis=0) + flat.max(axis=0)) / 2, affine[:3, 3] @ axes[2]) @ axes
        return axes, centre, float(np.ptp(flat, axis=0).max())

    def _show_outline(self, role: str, index: int, views: Sequence[View], skin: Any, colour: Any, width: int) -> None:
        affine, plane, cutter = self.alignment.affine(self.scan, index), vtkPlane(), vtkCutter()
        plane.SetOrigin(affine[:3, 3])
        plane.SetNormal(affine[:3, 2])
        cutter.SetCutFunction(plane)
        outline = polydata.filtered(cutter, skin)
        if index in self.alignment.warps and outline.GetNumberOfPoints():
            # The image is never resampled, so the outline is bent the other way.
            wall = shown = polydata.points_of(outline)
            for _ in range(20):  # half steps, since the warp to another cardiac phase is too steep for whole ones
                shown = (shown + wall - sample_image(self.alignment.warps[index], affine, shown)) / 2
            polydata.set_points(outline, shown)
        display = show_model(self.group, role, outline, [view.node for view in views], colour)
        display.SetSliceIntersectionThickness(round(width * pixel_ratio(views[0].node)))

    def _glyphs(self, index: int, affine: np.ndarray, colouring: Colouring, span: float) -> Any:
        """Draw a line on each pixel of the wall: the fiber's projection on the image's plane."""
        pixel = float(self.scan.images[index].spacing.max())
        stride = int(np.ceil(span / pixel / _MAX_ACROSS))
        positions = self.alignment.positions(self.scan, index)
        shown = (positions - self.alignment.warps.get(index, 0.0))[::stride, ::stride].reshape(-1, 3)
        positions = positions[::stride, ::stride].reshape(-1, 3)
        inside = self.fibers.geometry.locator.cells(positions) >= 0
        weights = self.fibers.geometry.locator.matrix(positions[inside])[0]
        fibers, values = interpolate_lines(weights, self.fibers.field.fiber), colouring.at(weights)
        reach = 0.48 * stride * pixel * (fibers - np.outer(fibers @ affine[:3, 2], affine[:3, 2]))
        ends = shown[inside][:, None] + np.stack([-reach, reach], axis=1)
        glyphs, used = polydata.polylines(ends, np.isfinite(values)[:, None])
        polydata.set_scalars(glyphs.GetPointData(), colouring.name, np.repeat(values, 2)[used])
        return glyphs
