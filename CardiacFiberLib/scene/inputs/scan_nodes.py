"""Diffusion images from Slicer's nodes, in world coordinates."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from ...errors import InputError
from ...progress import silent
from ...scan.formats.nrrd import what_slicer_drops
from ...scan.reading import find_series
from ...scan.series import Series, cut_volume
from ..views.browsing import matrix_of

_VOLUME = "vtkMRMLDiffusionWeightedVolumeNode"
_SEQUENCE = "vtkMRMLSequenceNode"


def series_of(node: Any) -> list[Series]:
    """Read the images of a diffusion volume, or of a diffusion file that Slicer loaded as a sequence."""
    name, stored = f"'{node.GetName()}'", _file_of(node)
    if node.IsA(_VOLUME) and node.GetImageData():
        found = [_volume_series(name, node, stored)]
    elif node.IsA(_SEQUENCE) and stored:
        # A sequence drops the measurement frame and any table beside the file, so only the file can be trusted.
        found = find_series(name, [stored], silent)
    else:
        raise InputError(f"{name} has no gradient table. Give the scan's own files or DICOM folder instead.")
    world = _rigid_pose(name, node)
    turn = world[:3, :3]

    def moved(image: Any) -> Any:
        return replace(
            image, affine=world @ image.affine, direction=turn @ image.direction, table_axes=turn @ image.table_axes
        )

    return [replace(series, images=tuple(map(moved, series.images))) for series in found]


def fingerprint(nodes: Sequence[Any]) -> list[float]:
    """Return numbers that change when a node is moved or edited, and that survive saving the scene."""
    numbers: list[float] = []
    for node in nodes:
        numbers += _rigid_pose(f"'{node.GetName()}'", node).ravel().tolist()
        if node.IsA(_VOLUME) and node.GetImageData():
            b, vectors = _table(node)
            numbers += [zlib.crc32(slicer.util.arrayFromVolume(node)), *matrix_of(node.GetIJKToRASMatrix).ravel()]
            numbers += [*np.sqrt(b) / 100, *vectors.ravel(), *matrix_of(node.GetMeasurementFrameMatrix).ravel()]
    return numbers


def dicom_files_of(node: Any) -> list[Path]:
    """Return the files of a series that Slicer's DICOM browser loaded as plain volumes, without its gradients."""
    if node.IsA(_VOLUME) or not getattr(slicer, "dicomDatabase", None):
        return []
    volumes = [node.GetNthDataNode(n) for n in range(node.GetNumberOfDataNodes())] if node.IsA(_SEQUENCE) else []
    uids = [uid for one in (node, *volumes) for uid in (one.GetAttribute("DICOM.instanceUIDs") or "").split()]
    database = slicer.dicomDatabase
    first = uids and database.fileForInstance(uids[0])
    return [Path(file) for file in database.filesForSeries(database.seriesForFile(first))] if first else []


def _volume_series(name: str, node: Any, stored: Path | None) -> Series:
    frame, thickness = matrix_of(node.GetMeasurementFrameMatrix)[:3, :3], np.nan
    if stored and stored.suffix.lower() in (".nrrd", ".nhdr"):
        # Slicer keeps no slice thickness, and takes a missing measurement frame for RAS even in an LPS file.
        thickness, axes = what_slicer_drops(stored)
        if np.allclose(frame, np.eye(3)) and axes is not None:
            frame = axes
    voxels = np.moveaxis(np.atleast_3d(slicer.util.arrayFromVolume(node)), -1, 0).astype(np.float32)
    if voxels.ndim != 4:
        raise InputError(f"{name} holds a single volume. Give a scan with at least six gradient directions.")
    return Series(name, cut_volume(name, voxels, matrix_of(node.GetIJKToRASMatrix), *_table(node), frame, thickness))


def _table(node: Any) -> tuple[np.ndarray, np.ndarray]:
    return vtk_to_numpy(node.GetBValues()).copy(), vtk_to_numpy(node.GetDiffusionGradients()).reshape(-1, 3).copy()


def _file_of(node: Any) -> Path | None:
    name = node.GetStorageNode() and node.GetStorageNode().GetFullNameFromFileName()
    return Path(name) if name and Path(name).is_file() else None


def _rigid_pose(name: str, node: Any) -> np.ndarray:
    if node.IsA(_SEQUENCE):  # what the user sees and moves is its proxy
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(node)
        node = browser and browser.GetProxyNode(node)
    transform = node and node.GetParentTransformNode()
    if not transform:
        return np.eye(4)
    if transform.IsTransformToWorldLinear():
        world = matrix_of(transform.GetMatrixTransformToWorld)
        if np.allclose(world[:3, :3] @ world[:3, :3].T, np.eye(3), atol=2e-3):
            return world
    raise InputError(
        f"{name} is under a transform that stretches or bends it, which gradient directions cannot follow. "
        "Take the scan out of the transform, and put the anatomy under its inverse."
    )
