"""One diffusion image at its registered position, under the fibers and the wall's outline."""

from typing import Any

import numpy as np
import slicer
from scipy import ndimage
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkFiltersCore import vtkCutter

from ...field.interpolation import interpolate_lines, unit
from ...meshes.mesh import boundary_triangles
from ...motion.alignment import Alignment
from ...scan.scan import Image, Scan
from .. import polydata
from ..layout import IMAGE, show_volume
from ..models import show_coloured, show_model
from ..nodes import NodeGroup
from .fibers import Colouring, FiberView

_MOST_ACROSS = 48  # glyphs across the heart, beyond which they could not be told apart


def describe_image(image: Image) -> str:
    """Numbered from 0, as in images.csv."""
    return f"Slice {image.slice}, volume {image.volume}, b = {image.b:.0f}"


def fill_volume(
    group: NodeGroup, role: str, pixels: np.ndarray, affine: np.ndarray, thickness: float, white: float
) -> Any:
    """A volume of one image (rows, columns), whose grey scale runs from 0 to `white`."""
    volume = group.node(role, "vtkMRMLScalarVolumeNode")
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(affine * (1, 1, thickness, 1)))
    slicer.util.updateVolumeFromArray(volume, pixels[None].astype(np.float32))
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevelMinMax(0, max(white, 1e-6))
    return volume


def upright_axes(affine: np.ndarray, up: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Rows right, up and towards the viewer, along an image's own axes and as near the wanted ones as those allow."""
    sides = unit(affine[:3, :2].T)
    top = max([*sides, *-sides], key=lambda side: side @ up)
    towards = -affine[:3, 2] if affine[:3, 2] @ away > 0 else affine[:3, 2]
    return np.array([np.cross(top, towards), top, towards])


class ImageView:
    """Draws the images of one result."""

    def __init__(self, fibers: FiberView, scan: Scan, alignment: Alignment) -> None:
        self.fibers, self.scan, self.alignment = fibers, scan, alignment
        self.ventricle = fibers.ventricle
        self._skin = polydata.polygons(self.ventricle.points, boundary_triangles(self.ventricle.tetrahedra))

    def middle_image(self) -> int:
        """A diffusion-weighted image in use, through the middle of the wall."""
        centre = np.append(self.ventricle.points.mean(axis=0), 1)
        heights = [np.linalg.solve(self.alignment.affine(self.scan, n), centre)[2] for n in range(len(self.scan.b))]
        return int(np.lexsort((np.abs(heights), -self.scan.shells, ~self.alignment.used))[0])

    def draw(self, index: int, colouring: Colouring, *, zoom: bool) -> None:
        """zoom: fit the heart in the view, rather than keep the user's zoom."""
        group, image, affine = self.fibers.group, self.scan.images[index], self.alignment.affine(self.scan, index)
        alike = np.flatnonzero((self.scan.slices == image.slice) & (self.scan.shells == self.scan.shells[index]))
        white = float(np.percentile([self.scan.images[other].pixels for other in alike], 99.5))
        volume = fill_volume(group, "Diffusion image", image.pixels, affine, image.thickness, 1.3 * white)
        volume.SetName(describe_image(image))

        landmarks, points = self.ventricle.landmarks, self.ventricle.points
        anterior = unit(np.cross(np.cross(landmarks.axis, landmarks.rv_insertion - landmarks.apex), landmarks.axis))
        axes = upright_axes(affine, anterior + 2 * landmarks.axis, landmarks.axis)
        flat = points @ axes[:2].T
        span = float(np.ptp(flat, axis=0).max())
        centre = np.append((flat.min(axis=0) + flat.max(axis=0)) / 2, affine[:3, 3] @ axes[2]) @ axes
        show_volume(IMAGE, volume, axes, centre, 1.25 * span if zoom else None)

        outline = show_model(group, "Wall outline", self._outline(index, affine), IMAGE.node, (1, 1, 1))
        outline.SetSliceIntersectionThickness(1)
        glyphs = self._glyphs(index, affine, colouring, span)
        show_coloured(group, "Fibers on the image", glyphs, IMAGE.node, colouring.quantity, legend=False)
        group.find("Fibers on the image").GetDisplayNode().SetSliceIntersectionThickness(3)

    def _outline(self, index: int, affine: np.ndarray) -> Any:
        plane, cutter = vtkPlane(), vtkCutter()
        plane.SetOrigin(affine[:3, 3])
        plane.SetNormal(affine[:3, 2])
        cutter.SetCutFunction(plane)
        outline = polydata.filtered(cutter, self._skin)
        if index in self.alignment.warps and outline.GetNumberOfPoints():
            # The image is never resampled, so the outline is bent the other way.
            wall = shown = polydata.points_of(outline)
            for _ in range(3):
                pixels = np.linalg.solve(affine[:3, :3], (shown - affine[:3, 3]).T)[1::-1]
                warp = np.moveaxis(self.alignment.warps[index], -1, 0)
                shown = wall - np.transpose([ndimage.map_coordinates(w, pixels, order=1, mode="nearest") for w in warp])
            polydata.set_points(outline, shown)
        return outline

    def _glyphs(self, index: int, affine: np.ndarray, colouring: Colouring, span: float) -> Any:
        """A line on each pixel of the wall: the fiber's shadow on the image's plane."""
        pixel = float(self.scan.images[index].spacing.max())
        stride = int(np.ceil(span / pixel / _MOST_ACROSS))
        positions = self.alignment.positions(self.scan, index)
        shown = (positions - self.alignment.warps.get(index, 0.0))[::stride, ::stride].reshape(-1, 3)
        positions = positions[::stride, ::stride].reshape(-1, 3)
        inside = self.fibers.locator.cells(positions) >= 0
        weights = self.fibers.locator.matrix(positions[inside])[0]
        fibers, values = interpolate_lines(weights, self.fibers.field.fiber), colouring.at(weights)
        reach = 0.48 * stride * pixel * (fibers - np.outer(fibers @ affine[:3, 2], affine[:3, 2]))
        ends = shown[inside][:, None] + np.stack([-reach, reach], axis=1)
        glyphs, used = polydata.polylines(ends, np.isfinite(values)[:, None])
        polydata.set_scalars(glyphs.GetPointData(), colouring.name, np.repeat(values, 2)[used])
        return glyphs
