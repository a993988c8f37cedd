"""The scan and the anatomy side by side, before a fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer

from ..nodes import NodeGroup, retitle
from ..views import layout
from ..views.browsing import SliceStack, upright_axes
from .anatomy_input import AnatomyInput
from .anatomy_nodes import show_surfaces
from .markups import placed_points
from .scan_input import ScanInput

_ANTERIOR_SUPERIOR = np.array([0.0, 1.0, 1.0])
_TO_BASE = np.array([0.6, -0.6, 0.5])  # in a usual chest, so that a short axis is seen from the apex


def show_slice(
    scan_input: ScanInput, number: int, scrolled: Callable[[int], Any], heart: np.ndarray, *, zoom: bool = True
) -> None:
    """Show the mean aligned image of one slice.

    scrolled: called with a slice's number when the user scrolls to it. heart: (n, 3) points to zoom to, if any.
    """
    scan = scan_input.read()
    layout.INPUTS.show()
    layout.follow(layout.SCAN)
    planes = {image.slice: image for image in scan.images}
    image, pixels = planes[number], scan_input.mean_image(number)
    stack = SliceStack({own: plane.affine for own, plane in planes.items()}, image.thickness)
    positions, white = image.positions(), float(np.percentile(pixels, 99.7))
    centre, span = positions.mean(axis=(0, 1)), float(np.max(image.spacing * pixels.shape[::-1]))
    if len(heart):
        middle = heart.mean(axis=0)
        centre = middle - ((middle - centre) @ image.normal) * image.normal
        radius = float(np.linalg.norm(np.cross(heart - middle, image.normal), axis=1).max())
        span, near = min(span, 4 * radius), np.linalg.norm(positions - centre, axis=-1) < radius
        if near.any():  # fat is often several times brighter than the wall
            white = min(white, 1.6 * float(np.percentile(pixels[near], 95)))
    volume = stack.fill_grey(NodeGroup(scan_input.copy), "Mean image", number, pixels, image.affine, white)
    retitle(volume, f"Mean of slice {number}")
    axes = upright_axes(image.affine, _ANTERIOR_SUPERIOR, _TO_BASE)
    layout.show_volume(layout.SCAN, volume, axes, centre, span if zoom else None)
    stack.browse([layout.SCAN], volume, number, scrolled)


def show_anatomy(anatomy: AnatomyInput, outlines: np.ndarray) -> None:
    """Show the anatomy in 3D with its landmarks, the base up if that is known. With none, aim at `outlines` (n, 3)."""
    layout.INPUTS.show()
    layout.clear_view(layout.ANATOMY)
    node = anatomy.node
    is_label_map = node is not None and node.IsA("vtkMRMLLabelMapVolumeNode")
    layout.composite_of(layout.SCAN).SetLabelVolumeID(node.GetID() if is_label_map else None)
    for shown in (node, *(landmark.node for landmark in anatomy.landmarks)):
        if shown is not None:
            _reveal(shown)
    if node is not None and node.IsA("vtkMRMLSegmentationNode"):
        show_surfaces(node, anatomy.preview_group, layout.ANATOMY.node)
    axis, insertion = placed_points(anatomy.axis.node), placed_points(anatomy.insertion.node)
    up, towards = np.array([0.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0])
    if len(axis) == 2 and len(insertion) == 1:
        up, towards = axis[0] - axis[1], insertion[0] - axis[1]
        towards = np.cross(np.cross(up, towards), up)
        centre, reach = axis.mean(axis=0), max(0.7 * np.linalg.norm(up), 1.5 * np.linalg.norm(insertion - axis.mean(0)))
    elif node is not None:
        bounds = [0.0] * 6
        node.GetRASBounds(bounds)
        centre, reach = np.reshape(bounds, (3, 2)).mean(axis=1), np.abs(np.diff(bounds)[::2]).max() / 2
    elif len(outlines):
        centre, reach = outlines.mean(axis=0), 0.7 * np.ptp(outlines, axis=0).max()
    else:
        return
    if np.cross(up, towards).any() and 0 < reach < 1e6:
        frame = np.array([np.cross(up, towards), up]) / np.linalg.norm([np.cross(up, towards), up], axis=1)[:, None]
        if node is None:  # seen from their side, outlines are mere lines
            towards = towards / np.linalg.norm(towards) + 0.5 * frame[1]
        layout.frame_points(layout.ANATOMY, centre + reach * np.vstack([frame, -frame]), towards, up, legend=False)


def _reveal(node: Any) -> None:
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetVisibility(True)
        if display.GetNumberOfViewNodeIDs():
            for view in (layout.ANATOMY, layout.SCAN):
                display.AddViewNodeID(view.node.GetID())
