"""Correcting the outlines with the Segment Editor's tools.

The wall is drawn as a segmentation with one plane for each slice, since the editor's brush is one plane deep. What the
user has changed is then traced back into the outlines. All others stay as they were, with their uncertainty.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from scipy import ndimage

from ...anatomy.voxelising import polygon_interior
from ...errors import InputError
from ..nodes import NodeGroup, groups_in_scene, remove_node
from ..views import layout
from ..views.slices import SliceStack, aim, caption, follow, set_window, show_volumes, upright_axes
from .anatomy_nodes import new_segmentation
from .drawing import PAINTED, SURFACES, Drawing
from .markups import stop_placing
from .scan import ScanInput

_MEANS, _HEART = "Mean images", "CardiacFiber.Heart"
_SIDE = 256  # pixels, across twice the heart's width
_RAYS = 32  # the control points of a traced outline
_MIN_OVERLAP = 0.9  # of a painted region and its traced outline, which differ if the region is no disc


@dataclass(frozen=True, eq=False)
class _Plane:
    """A square of one slice. origin: (3,) pixel (0, 0) in RAS mm. steps: (2, 3) the mm along its two array axes."""

    number: int
    origin: np.ndarray
    steps: np.ndarray

    def world(self, pixels: np.ndarray) -> np.ndarray:
        return self.origin + pixels @ self.steps

    def mask(self, curve: np.ndarray) -> np.ndarray:
        """Return the pixels within a closed curve (n, 3)."""
        pixels = np.clip((curve - self.origin) @ np.linalg.pinv(self.steps), 0, _SIDE - 1)
        return polygon_interior(pixels, np.array([_SIDE, _SIDE]))


class Painting:
    """The outlines' stay in the Segment Editor, from `begin` until `finish` or `discard`."""

    def __init__(self, scan: ScanInput, drawing: Drawing) -> None:
        self._scan, self._drawing = scan, drawing

    @property
    def node(self) -> Any:
        """The segmentation; None unless the user is painting."""
        return self._scan.copy and NodeGroup(self._scan.copy).find(PAINTED)

    def begin(self, number: int) -> Any:
        """Make the segmentation unless there is one, and show it on slice `number`. Returns the volume to paint on."""
        stop_placing()
        if self.node is None:
            self._make_segmentation()
        planes, volume = self._planes(), self._mean_volume()
        layout.PAINTING.show()
        for group in groups_in_scene():
            group.hide()
        self.node.GetDisplayNode().SetViewNodeIDs([layout.SCAN.node.GetID()])
        self.node.GetDisplayNode().SetVisibility(True)
        affine, place = self._affine(), [plane.number for plane in planes].index(number)
        right, up = affine[:3, :2].T / np.linalg.norm(affine[:3, 0])
        follow(layout.SCAN)
        show_volumes(layout.SCAN, volume, slider=True)
        caption(layout.SCAN, "")
        centre = affine[:3] @ (_SIDE / 2, _SIDE / 2, place, 1)
        aim(layout.SCAN, np.array([right, up, np.cross(right, up)]), centre, _SIDE * np.linalg.norm(affine[:3, 0]))
        return volume

    def finish(self) -> None:
        """Trace what was changed into the outlines, and delete the segmentation. An error changes nothing."""
        if self.node is None:
            return
        volume, painted = self._mean_volume(), np.zeros((_SIDE, _SIDE, len(self._planes())), bool)
        for segment in self.node.GetSegmentation().GetSegmentIDs():
            painted |= slicer.util.arrayFromSegmentBinaryLabelmap(self.node, segment, volume).T > 0
        traced, cleared = {}, []
        for plane, wall in zip(self._planes(), np.moveaxis(painted, 2, 0), strict=True):
            before = self._regions(plane)
            if np.array_equal(wall, before[1] & ~before[0]):
                continue
            if not wall.any():
                cleared.append(plane.number)
                continue
            for surface, old, (region, curve) in zip(SURFACES, before, _ring(wall, plane.number), strict=True):
                if not np.array_equal(region, old):
                    traced[plane.number, surface] = plane.world(curve)
        for number in cleared:
            self._drawing.clear(number)
        for (number, surface), points in traced.items():
            self._drawing.set(number, surface, points)
        self.discard()

    def discard(self) -> None:
        for role in (_MEANS, PAINTED):
            if node := self._scan.copy and NodeGroup(self._scan.copy).find(role):
                remove_node(node)

    def _make_segmentation(self) -> None:
        points = np.concatenate([outline.epicardium for outline in self._drawing.outlines()])
        node = NodeGroup(self._scan.copy).node(PAINTED, "vtkMRMLSegmentationNode", saved=True)
        middle, normal = points.mean(axis=0), self._stack().normal
        radius = np.linalg.norm(np.cross(points - middle, normal), axis=1).max()
        node.SetAttribute(_HEART, json.dumps([*middle, radius]))
        walls = np.stack([outer & ~inner for inner, outer in map(self._regions, self._planes())], axis=-1)
        made = new_segmentation(walls[None].astype(np.uint8), self._affine(), [(0, 1, "Left wall")])
        node.GetSegmentation().DeepCopy(made.GetSegmentation())
        node.GetDisplayNode().SetOpacity2DFill(0.25)

    def _regions(self, plane: _Plane) -> np.ndarray:
        """Return (2, side, side) the masks within a slice's endocardium and epicardium; empty if it has none."""
        for outline in self._drawing.outlines():
            if outline.slice == plane.number:
                return np.array([plane.mask(outline.endocardium), plane.mask(outline.epicardium)])
        return np.zeros((2, _SIDE, _SIDE), bool)

    def _stack(self) -> SliceStack:
        return SliceStack(self._affines(), self._scan.read().images[0].thickness)

    def _affines(self) -> dict[int, np.ndarray]:
        return {number: image.affine for number, image in self._drawing.planes().items()}

    def _planes(self) -> list[_Plane]:
        """Return a square around the heart in each slice's own plane, in their order along the normal."""
        *middle, radius = json.loads(self.node.GetAttribute(_HEART))
        affines, planes = self._affines(), []
        for number in self._stack().numbers:
            axes = upright_axes(affines[number])
            centre = middle - ((middle - affines[number][:3, 3]) @ axes[2]) * axes[2]
            planes.append(_Plane(number, centre - 2 * radius * (axes[0] + axes[1]), 4 * radius / _SIDE * axes[:2]))
        return planes

    def _affine(self) -> np.ndarray:
        """Return (4, 4) from the segmentation's voxels to RAS mm. It is even, whatever the slices' gaps and tilts."""
        first, stack, affine = self._planes()[0], self._stack(), np.eye(4)
        normal = np.cross(*first.steps) / np.linalg.norm(np.cross(*first.steps))
        affine[:3] = np.column_stack(
            [*first.steps, np.copysign(stack.step, normal @ stack.normal) * normal, first.origin]
        )
        return affine

    def _mean_volume(self) -> Any:
        if volume := NodeGroup(self._scan.copy).find(_MEANS):
            return volume
        affines, means = self._affines(), []
        for plane in self._planes():
            affine, points = affines[plane.number], plane.world(np.indices((_SIDE, _SIDE)).T)
            pixels = (points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
            means.append(ndimage.map_coordinates(self._scan.mean_image(plane.number), pixels.T[1::-1], order=1).T)
        volume = NodeGroup(self._scan.copy).node(_MEANS, "vtkMRMLScalarVolumeNode")
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(self._affine()))
        slicer.util.updateVolumeFromArray(volume, np.array(means, np.float32))
        heart = np.array(means)[:, _SIDE // 4 : -_SIDE // 4, _SIDE // 4 : -_SIDE // 4]
        set_window(volume, 0, 1.6 * float(np.percentile(heart, 95)), reset=True)
        return volume


def _ring(wall: np.ndarray, number: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the mask and the outline (n, 2) in pixels of a painted wall's cavity, and of all that the wall bounds."""
    problem = InputError(
        f"The wall of slice {number} is not a closed ring. Close it in the Segment Editor, or erase it there."
    )
    filled = ndimage.binary_fill_holes(wall)
    holes, count = ndimage.label(filled & ~wall)
    if not count:
        raise problem
    cavity = ndimage.binary_fill_holes(holes == 1 + np.argmax(np.bincount(holes.ravel())[1:]))
    parts = ndimage.label(filled)[0]
    centre, turns = np.argwhere(cavity).mean(axis=0), 2 * np.pi * np.arange(_RAYS) / _RAYS
    directions, step = np.column_stack([np.cos(turns), np.sin(turns)]), 0.25
    rays = centre + np.arange(step / 2, _SIDE, step)[:, None, None] * directions
    found = []
    for region in (cavity, parts == parts[cavity][0]):
        radii = step * ndimage.map_coordinates(region.astype(float), rays.T, order=1).sum(axis=1)
        outline = np.clip(centre + radii[:, None] * directions, 0, _SIDE - 1)
        inside = polygon_interior(outline, np.array(wall.shape))
        if np.sum(inside & region) < _MIN_OVERLAP * np.sum(inside | region):
            raise problem
        found.append((region, outline))
    return found
