"""Segmentations, label maps and meshes as nodes, and writing them for the worker as they lie in the world."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkPolyDataNormals, vtkTriangleFilter
from vtkmodules.vtkFiltersGeneral import vtkTransformFilter

from ...anatomy.label_files import describe_outline_sd, read_outline_sd
from ...anatomy.label_image import MAX_LABELS
from ...errors import InputError
from ...meshes.files import read_mesh, write_mesh
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import from_vtk, to_vtk
from ...scan.scan import LPS_TO_RAS
from ..nodes import NodeGroup, unique_name
from ..steps import Steps, task
from ..tasks import LABELS_FILE, MESH_FILE, list_segments, whole_labels
from ..views import polydata
from ..views.models import show_model
from ..views.polydata import filtered
from ..views.slices import matrix_of

ANATOMY_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode", "vtkMRMLModelNode")

_COLOURS = ((0.8, 0.38, 0.35), (0.93, 0.76, 0.42), (0.42, 0.6, 0.82), (0.5, 0.72, 0.52), (0.68, 0.52, 0.76))
_OUTLINE_SD = "CardiacFiber.OutlineSD"
LABELMAP = "Binary labelmap"
LARGE_VOXELS = 3_000_000  # Slicer's own smooth surfaces take about half a second at this size
_PREVIEW_VOXELS, _MOST_SURFACES = 1_000_000, 20

Segments = Sequence[tuple[int, int, str]]
"""Each segment's layer, label value and name."""


def load_anatomy(folder: Path, path: Path, frame: int | None) -> Steps:
    """Make a node from a file, which is read as the command line reads it. Returns it and the reader's notes.

    The node does not get the file's name, which can name a patient and would be saved with the scene.
    """
    read = yield task("read_anatomy", file=path, frame=frame)
    if (folder / MESH_FILE).exists():
        return add_model(read_mesh(folder / MESH_FILE), "Anatomy mesh"), read["notes"]
    layers = np.load(folder / LABELS_FILE).transpose(0, 3, 2, 1)
    node = add_segmentation(layers, np.array(read["affine"]), read["segments"], "Anatomy labels")
    node.SetAttribute(_OUTLINE_SD, str(read["outline_sd"]))
    return node, read["notes"]


def outline_sd_of(node: Any) -> float:
    """Return the SD in mm that the file of a node's labels stated for their outlines, and keep it with the node."""
    if node.GetAttribute(_OUTLINE_SD) is None:  # Slicer's own readers drop it
        file = node.GetStorageNode() and node.GetStorageNode().GetFullNameFromFileName()
        node.SetAttribute(_OUTLINE_SD, str(read_outline_sd(Path(file)) if file and Path(file).is_file() else 0.0))
    return float(node.GetAttribute(_OUTLINE_SD))


def add_model(mesh: Mesh, name: str) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", unique_name(name))
    node.SetAndObserveMesh(to_vtk(mesh))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetColor(_COLOURS[0])
    node.GetDisplayNode().SetOpacity(0.35)
    node.GetDisplayNode().SetVisibility2D(True)
    return node


def add_segmentation(layers: np.ndarray, affine: np.ndarray, segments: Segments, name: str) -> Any:
    """Add a segmentation of whole-number labels (layers, i, j, k)."""
    node = new_segmentation(layers, affine, segments)
    node.SetName(unique_name(name))
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity3D(0.3)
    node.GetDisplayNode().SetOpacity2DFill(0.1)
    return node


def segment_names(node: Any) -> list[str]:
    """List what can be chosen as a wall: a segmentation's names, or a label map's values."""
    if node.IsA("vtkMRMLSegmentationNode"):
        segments = node.GetSegmentation()
        return [segments.GetNthSegment(n).GetName() for n in range(segments.GetNumberOfSegments())]
    if node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetImageData():
        labels = slicer.util.arrayFromVolume(node)
        return [f"{value:g}" for value in np.unique(labels[labels != 0])[:MAX_LABELS]]
    return []


def label_images(node: Any) -> list[Any]:
    """Return the VTK images of a segmentation's layers or of a label map; none for a model."""
    if node.IsA("vtkMRMLSegmentationNode"):
        segments = node.GetSegmentation()
        images = [segments.GetLayerDataObject(n, LABELMAP) for n in range(segments.GetNumberOfLayers(LABELMAP))]
    else:
        images = [node.GetImageData()] if node.IsA("vtkMRMLLabelMapVolumeNode") else []
    return [image for image in images if image and image.GetNumberOfPoints()]


def show_surfaces(node: Any, preview: Callable[[], NodeGroup], view: Any) -> None:
    """Show labels in 3D. A label map, or a segmentation as large as a CT's, gets a stand-in in `preview()`."""
    parts = []  # each one's labels, affine, value and colour
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        for name, colour in zip(segment_names(node), cycle(_COLOURS)):
            parts.append((slicer.util.arrayFromVolume(node), matrix_of(node.GetIJKToRASMatrix), float(name), colour))
    elif sum(image.GetNumberOfPoints() for image in label_images(node)) <= LARGE_VOXELS:
        node.CreateClosedSurfaceRepresentation()
    elif not (segments := node.GetSegmentation()).ContainsRepresentation("Closed surface"):
        for segment in map(segments.GetNthSegment, range(segments.GetNumberOfSegments())):
            if not (image := segment.GetRepresentation(LABELMAP)).IsEmpty():
                parts.append((labels_of(image), affine_of(image), segment.GetLabelValue(), segment.GetColor()))
    for number, (labels, affine, value, colour) in enumerate(parts[:_MOST_SURFACES]):
        group, role = preview(), f"Segment {number}"
        show_model(group, role, coarse_surface(labels, affine, value), [view], colour).SetOpacity(0.3)
        group.find(role).SetAndObserveTransformNodeID(node.GetTransformNodeID())
        group.find(role).SetSelectable(True)  # so that a click lands on it


def coarse_surface(labels: np.ndarray, affine: np.ndarray, value: float) -> Any:
    """Return the surface of one value of labels (k, j, i), whose affine takes (i, j, k, 1) to RAS mm."""
    step = int(np.ceil(np.cbrt(labels.size / _PREVIEW_VOXELS)))
    mask = np.pad(labels[::step, ::step, ::step] == value, 1).astype(np.uint8)
    coarse, contour = vtkImageData(), vtkFlyingEdges3D()
    coarse.SetDimensions(mask.shape[::-1])
    coarse.GetPointData().SetScalars(numpy_to_vtk(mask.ravel(), deep=True))
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    surface = filtered(contour, coarse)
    indices = step * (polydata.points_of(surface) - 1)
    normals = vtkPolyDataNormals()
    normals.SplittingOff()
    return filtered(normals, polydata.set_points(surface, indices @ affine[:3, :3].T + affine[:3, 3]))


def world_mesh(node: Any) -> Mesh:
    """Return a model's mesh, with its arrays, after its parent transforms."""
    data = node.GetMesh()
    if data is None or not data.GetNumberOfCells():
        raise InputError(f"The model '{node.GetName()}' is empty. Choose another one.")
    move = vtkTransformFilter()
    move.SetTransform(to_world(node))
    move.TransformAllInputVectorsOn()
    data = filtered(move, data) if node.GetParentTransformNode() else data
    return from_vtk(filtered(vtkTriangleFilter(), data) if data.IsA("vtkPolyData") else data)


def labels_of(image: Any) -> np.ndarray:
    """Return (k, j, i) the voxels of a segmentation's layer."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def affine_of(image: Any) -> np.ndarray:
    """Return (4, 4) from an index (i, j, k, 1) of `labels_of` to RAS mm. A layer's extent need not start at zero."""
    affine = matrix_of(image.GetImageToWorldMatrix)
    affine[:3, 3] += affine[:3, :3] @ image.GetExtent()[::2]
    return affine


def new_segmentation(layers: np.ndarray, affine: np.ndarray, segments: Segments) -> Any:
    node, converter = slicer.vtkMRMLSegmentationNode(), slicer.vtkSegmentationConverter
    for number, labels in enumerate(layers):
        image = slicer.vtkOrientedImageData()
        image.SetDimensions(labels.shape)
        image.GetPointData().SetScalars(numpy_to_vtk(labels.ravel("F"), deep=True))
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(affine))
        geometry = converter.SerializeImageGeometry(image)
        node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
        for _, value, name in (segment for segment in segments if segment[0] == number):
            segment = slicer.vtkSegment()
            segment.SetName(name)
            segment.SetColor(_COLOURS[node.GetSegmentation().GetNumberOfSegments() % len(_COLOURS)])
            segment.SetLabelValue(value)
            segment.AddRepresentation(LABELMAP, image)
            node.GetSegmentation().AddSegment(segment)
    return node


def to_world(node: Any) -> vtkGeneralTransform:
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def write_anatomy(node: Any, folder: Path) -> Path:
    """Write a node as it lies in the world, at its own resolution and in its whole extent."""
    if node.IsA("vtkMRMLModelNode"):
        write_mesh(world_mesh(node), folder / "anatomy.vtu")
        return folder / "anatomy.vtu"
    if not segment_names(node):
        raise InputError(f"'{node.GetName()}' is empty. Draw the left ventricle's wall in it, or choose another one.")
    path, transform = folder / "anatomy.seg.nrrd", node.GetParentTransformNode()
    remark = describe_outline_sd(outline_sd_of(node))
    is_linear = transform is None or transform.IsTransformToWorldLinear()
    pose = matrix_of(transform.GetMatrixTransformToWorld) if transform and is_linear else np.eye(4)
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        labels, affine = whole_labels(slicer.util.arrayFromVolume(node)), matrix_of(node.GetIJKToRASMatrix)
        if is_linear:
            return _write_labels(labels, pose @ affine, {}, remark, path)
        if len(segments := list_segments(labels.T[None], {})) > MAX_LABELS:
            raise InputError(f"'{node.GetName()}' has {len(segments)} values, so it is no label map. Choose another.")
        copy = new_segmentation(labels.T[None], affine, segments)
    elif is_linear and (image := _only_large_layer(node.GetSegmentation())):
        # Slicer's own writer would hold up the window for seconds.
        members = map(node.GetSegmentation().GetNthSegment, range(node.GetSegmentation().GetNumberOfSegments()))
        names = {segment.GetLabelValue(): segment.GetName() for segment in members}
        return _write_labels(labels_of(image), pose @ affine_of(image), names, remark, path)
    else:
        copy = slicer.vtkMRMLSegmentationNode()
        copy.GetSegmentation().DeepCopy(node.GetSegmentation())
        _make_labelmap_the_source(copy.GetSegmentation())
    if transform:
        copy.ApplyTransform(to_world(node))
    copy.GetSegmentation().GetNthSegment(0).SetTag("CardiacFiber", remark)
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetScene(slicer.mrmlScene)
    storage.SetUseCompression(False)
    storage.SetFileName(str(path))
    if not storage.WriteData(copy):
        raise InputError(f"'{node.GetName()}' could not be written to Slicer's temporary folder. Check the disk space.")
    return path


def _only_large_layer(segments: Any) -> Any:
    """Return the one label image that holds all segments, if there is one and it is large."""
    if segments.GetSourceRepresentationName() != LABELMAP or segments.GetNumberOfLayers(LABELMAP) != 1:
        return None
    image = segments.GetLayerDataObject(0, LABELMAP)
    return image if image.GetNumberOfPoints() > LARGE_VOXELS else None


def _write_labels(labels: np.ndarray, affine: np.ndarray, names: Mapping[int, str], remark: str, path: Path) -> Path:
    """Write labels (k, j, i) as a .seg.nrrd, with the segments' names by label value and a remark in its header."""
    import SimpleITK

    image, lps = SimpleITK.GetImageFromArray(labels), LPS_TO_RAS @ affine[:3]
    spacings = np.linalg.norm(lps[:, :3], axis=0)
    image.SetSpacing(spacings.tolist())
    image.SetDirection((lps[:, :3] / spacings).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    image.SetMetaData("CardiacFiber", remark)
    for number, (value, name) in enumerate(names.items()):
        for key, text in (("Name", name), ("Layer", "0"), ("LabelValue", str(value))):
            image.SetMetaData(f"Segment{number}_{key}", text)
    SimpleITK.WriteImage(image, str(path))
    return path


def _make_labelmap_the_source(segments: Any) -> None:
    if segments.GetSourceRepresentationName() != LABELMAP:
        # The reference geometry is often the diffusion scan's, which would coarsen and crop the surfaces.
        segments.SetConversionParameter(slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName(), "")
        segments.CreateRepresentation(LABELMAP, True)
        segments.SetSourceRepresentationName(LABELMAP)
