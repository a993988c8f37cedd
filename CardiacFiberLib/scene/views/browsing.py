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

from ..nodes import NodeGroup
from .layout import View, composite_of, follow


class SliceStack:
    """The order of slices along their normal.

    affines: by slice number, (4, 4) from (column, row, 0, 1) to RAS mm, with the unit normal as the third column.
    thickness: in mm, the step where the slices have no spacing.
    """

    def __init__(self, affines: Mapping[int, np.ndarray], thickness: float) -> None:
        self._normal = next(iter(affines.values()))[:3, 2]
        heights = {number: float(affine[:3, 3] @ self._normal) for number, affine in affines.items()}
        self.numbers = sorted(heights, key=heights.__getitem__)
        gaps = np.diff(sorted(heights.values()))
        self._step = max(float(np.median(gaps)) if len(gaps) else 0.0, thickness)

    def fill(
        self, group: NodeGroup, role: str, number: int, pixels: np.ndarray, affine: np.ndarray, blank: float
    ) -> Any:
        """Return the group's volume of this role, with one slice's pixels (rows, columns), and `blank` elsewhere."""
        place, pose = self.numbers.index(number), affine.copy()
        pose[:3, 2] *= self._step if affine[:3, 2] @ self._normal >= 0 else -self._step
        pose[:3, 3] -= place * pose[:3, 2]
        voxels = np.full((len(self.numbers), *pixels.shape), blank, np.float32)
        voxels[place] = pixels
        volume = group.node(role, "vtkMRMLScalarVolumeNode")
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(pose))
        slicer.util.updateVolumeFromArray(volume, voxels)
        volume.CreateDefaultDisplayNodes()
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        return volume

    def fill_grey(
        self, group: NodeGroup, role: str, number: int, pixels: np.ndarray, affine: np.ndarray, white: float
    ) -> Any:
        """Do as `fill` does, for an image whose grey scale runs from 0 to `white`."""
        volume = self.fill(group, role, number, pixels, affine, 0.0)
        volume.GetDisplayNode().SetWindowLevelMinMax(0, max(white, 1e-6))
        return volume

    def browse(self, views: Sequence[View], volume: Any, number: int, show: Callable[[int], Any]) -> None:
        """Call `show` with a slice's number when the user moves one of the views off the plane of slice `number`."""

        def moved(view: View) -> None:
            if not volume.GetScene() or composite_of(view).GetBackgroundVolumeID() != volume.GetID():
                return
            origin = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:, 3]
            place = np.linalg.solve(matrix_of(volume.GetIJKToRASMatrix), origin)[2]
            if abs(place - self.numbers.index(number)) > 0.01:
                show(self.numbers[int(np.clip(round(place), 0, len(self.numbers) - 1))])

        for view in views:
            follow(view, partial(moved, view))


def matrix_of(getter: Any) -> np.ndarray:
    """Return (4, 4) from a method that fills in a VTK matrix."""
    matrix = vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def upright_axes(affine: np.ndarray, up: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Return rows right, up and towards the viewer, along those axes of an image that are nearest the wanted ones."""
    sides = affine[:3, :2].T / np.linalg.norm(affine[:3, :2], axis=0)[:, None]
    top = max([*sides, *-sides], key=lambda side: side @ up)
    towards = -affine[:3, 2] if affine[:3, 2] @ away > 0 else affine[:3, 2]
    return np.array([np.cross(top, towards), top, towards])
