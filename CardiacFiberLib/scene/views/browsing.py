"""Going through a scan's slices with a slice view's own mouse wheel, keys and slider.

Slicer steps through the planes of one evenly spaced volume, but a cardiac scan's slices can have uneven gaps, and each
lies where its own breath put it. So the volume that is shown has a plane for each slice, of which only the present one
is filled and truly placed. When the user steps to another plane, that slice is drawn in its own place.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ..nodes import NodeGroup, display_of
from .layout import View
from .slices import composite_of, follow, zoom

_WINDOW = "CardiacFiber.Window"
_ANTERIOR_SUPERIOR = np.array([0.0, 1.0, 1.0])
_TO_BASE = np.array([0.6, -0.6, 0.5])  # in a usual chest, so that a short axis is seen from the apex


class SliceStack:
    """The order of slices along their normal.

    affines: by slice number, (4, 4) from (column, row, 0, 1) to RAS mm, with the unit normal as the third column.
    thickness: in mm, the step where the slices have no spacing.
    """

    def __init__(self, affines: Mapping[int, np.ndarray], thickness: float) -> None:
        self.normal = next(iter(affines.values()))[:3, 2]
        heights = {number: float(affine[:3, 3] @ self.normal) for number, affine in affines.items()}
        self.numbers = sorted(heights, key=heights.__getitem__)
        gaps = np.diff(sorted(heights.values()))
        self.step = max(float(np.median(gaps)) if len(gaps) else 0.0, thickness)

    def fill(
        self, group: NodeGroup, role: str, number: int, pixels: np.ndarray, affine: np.ndarray, blank: float = 0.0
    ) -> Any:
        """Return the group's volume of this role, with one slice's pixels (rows, columns), and `blank` elsewhere."""
        place, pose = self.numbers.index(number), affine.copy()
        pose[:3, 2] *= self.step if affine[:3, 2] @ self.normal >= 0 else -self.step
        pose[:3, 3] -= place * pose[:3, 2]
        voxels = np.full((len(self.numbers), *pixels.shape), blank, np.float32)
        voxels[place] = pixels
        volume = group.node(role, "vtkMRMLScalarVolumeNode")
        display_of(volume).SetAutoWindowLevel(False)
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(pose))
        slicer.util.updateVolumeFromArray(volume, voxels)
        return volume

    def browse(
        self,
        views: Sequence[View],
        volume: Any,
        number: int,
        show: Callable[[int], Any],
        resized: Callable[[], Any] = lambda: None,
    ) -> None:
        """Zoom and pan the views together, and call `show` with the number of a slice that the user scrolls to."""
        sizes = {view: view.node.GetDimensions() for view in views}

        def moved(view: View) -> None:
            node = view.node
            if not volume.GetScene() or composite_of(view).GetBackgroundVolumeID() != volume.GetID():
                return
            origin = slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())[:, 3]
            place = np.linalg.solve(matrix_of(volume.GetIJKToRASMatrix), origin)[2]
            if abs(place - self.numbers.index(number)) > 0.01:
                show(self.numbers[int(np.clip(round(place), 0, len(self.numbers) - 1))])
            elif node.GetDimensions() != sizes[view]:
                sizes[view] = node.GetDimensions()
                resized()
            else:
                for other in set(views) - {view}:
                    zoom(other, min(node.GetFieldOfView()[:2]), node.GetXYZOrigin())

        for view in views:
            follow(view, partial(moved, view))


def set_window(volume: Any, low: float, high: float, *, reset: bool) -> None:
    """Set a volume's range of brightness or colour. One that the user has set stays, unless `reset` is given."""
    display = volume.GetDisplayNode()

    def window() -> str:
        return f"{display.GetWindow():.6g} {display.GetLevel():.6g}"

    if reset or display.GetAttribute(_WINDOW) in (None, window()):
        display.SetWindowLevelMinMax(low, max(high, low + 1e-6))
        display.SetAttribute(_WINDOW, window())


def matrix_of(getter: Any) -> np.ndarray:
    """Return (4, 4) from a method that fills in a VTK matrix."""
    matrix = vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def upright_axes(scanned: np.ndarray, placed: np.ndarray | None = None) -> np.ndarray:
    """Return rows right, up and towards the viewer, along the axes of an image: anterior up, and seen from the apex.

    scanned: (4, 4) the image's affine in the scanner, which alone decides, so that all views of a slice agree.
    placed: its affine where it is shown, if it has been moved.
    """
    scanned, placed = (affine[:3, :3].T for affine in (scanned, scanned if placed is None else placed))
    upward = scanned[:2] @ _ANTERIOR_SUPERIOR / np.linalg.norm(scanned[:2], axis=1)
    side = int(np.argmax(np.abs(upward)))
    top = np.copysign(1, upward[side]) * placed[side] / np.linalg.norm(placed[side])
    towards = -placed[2] if scanned[2] @ _TO_BASE > 0 else placed[2]
    return np.array([np.cross(top, towards), top, towards])
