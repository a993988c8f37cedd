"""The scan and the anatomy side by side, before a fit."""

from typing import Any

import numpy as np
import slicer

from ...motion.averaging import mean_image
from .. import layout
from ..nodes import NodeGroup
from ..results.images import fill_volume, upright_axes
from .anatomy_input import AnatomyInput
from .markups import placed_points
from .scan_input import ScanInput

_ANTERIOR_SUPERIOR = np.array([0.0, 1.0, 1.0])
_TO_BASE = np.array([0.6, -0.6, 0.5])  # in a usual chest, so that a short axis is seen from the apex


def show_slice(scan_input: ScanInput, number: int, *, zoom: bool = True) -> None:
    """The mean aligned image of one slice."""
    scan = scan_input.read()
    layout.INPUTS.show()
    image = scan.images[int(np.argmax(scan.slices == number))]
    pixels = mean_image(scan, number, [index for index, keep in scan_input.choices.items() if not keep])
    white = float(np.percentile(pixels, 99.7))
    volume = fill_volume(NodeGroup(scan_input.copy), "Mean image", pixels, image.affine, image.thickness, white)
    volume.SetName(f"Mean of slice {number}")
    axes = upright_axes(image.affine, _ANTERIOR_SUPERIOR, _TO_BASE)
    span = float(np.max(image.spacing * pixels.shape[::-1]))
    layout.show_volume(layout.SCAN, volume, axes, image.positions().mean(axis=(0, 1)), span if zoom else None)


def show_anatomy(anatomy: AnatomyInput) -> None:
    """The anatomy in 3D with its landmarks, the base up if that is known."""
    layout.INPUTS.show()
    layout.clear_view(layout.ANATOMY)
    node = anatomy.node
    if node is None:
        return
    if node.IsA("vtkMRMLSegmentationNode"):
        node.CreateClosedSurfaceRepresentation()
    elif node.IsA("vtkMRMLLabelMapVolumeNode"):
        layout.composite_of(layout.SCAN).SetLabelVolumeID(node.GetID())
    for shown in (node, *(landmark.node for landmark in anatomy.landmarks if landmark.node)):
        _reveal(shown)
    axis, insertion = placed_points(anatomy.axis.node), placed_points(anatomy.insertion.node)
    up, towards = np.array([0.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0])
    if len(axis) == 2 and len(insertion) == 1:
        up, towards = axis[0] - axis[1], insertion[0] - axis[1]
        towards = np.cross(np.cross(up, towards), up)
        centre, reach = axis.mean(axis=0), max(0.7 * np.linalg.norm(up), 1.5 * np.linalg.norm(insertion - axis.mean(0)))
    else:
        bounds = [0.0] * 6
        node.GetRASBounds(bounds)
        centre, reach = np.reshape(bounds, (3, 2)).mean(axis=1), np.abs(np.diff(bounds)[::2]).max() / 2
    if np.cross(up, towards).any() and 0 < reach < 1e6:
        frame = np.array([np.cross(up, towards), up]) / np.linalg.norm([np.cross(up, towards), up], axis=1)[:, None]
        layout.frame_points(layout.ANATOMY, centre + reach * np.vstack([frame, -frame]), towards, up, legend=False)


def _reveal(node: Any) -> None:
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetVisibility(True)
        if display.GetNumberOfViewNodeIDs():
            for view in (layout.ANATOMY, layout.SCAN):
                display.AddViewNodeID(view.node.GetID())
