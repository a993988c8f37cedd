"""Segmentations, label maps and meshes as nodes, and as files in world coordinates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeneral import vtkTransformFilter

from ...anatomy.labels.files import read_labels
from ...anatomy.labels.label_image import label_image
from ...errors import InputError
from ...meshes.files import is_mesh_file, read_mesh, write_mesh
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import from_vtk, to_vtk
from ..polydata import filtered
from .scan_nodes import matrix_of

ANATOMY_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode", "vtkMRMLModelNode")

_COLOURS = ((0.8, 0.38, 0.35), (0.93, 0.76, 0.42), (0.42, 0.6, 0.82), (0.5, 0.72, 0.52), (0.68, 0.52, 0.76))


def load_anatomy(path: Path) -> tuple[Any, tuple[str, ...]]:
    """A node from a file, read as the command line reads it, and the reader's notes."""
    name = path.name.split(".")[0] or "Anatomy"
    if is_mesh_file(path):
        return add_model(read_mesh(path), name), ()
    layers, affine, names, notes = read_labels(path)
    return add_segmentation(layers, affine, names, name), notes


def add_model(mesh: Mesh, name: str) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", slicer.mrmlScene.GenerateUniqueName(name))
    node.SetAndObserveMesh(to_vtk(mesh))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetColor(_COLOURS[0])
    node.GetDisplayNode().SetOpacity(0.35)
    node.GetDisplayNode().SetVisibility2D(True)
    return node


def add_segmentation(layers: np.ndarray, affine: np.ndarray, names: Mapping[tuple[int, int], str], name: str) -> Any:
    """From label values (layers, i, j, k), with the segments' names by (layer, value)."""
    node = _segmentation(layers, affine, names)
    node.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity3D(0.3)
    node.GetDisplayNode().SetOpacity2DFill(0.1)
    return node


def segment_names(node: Any) -> list[str]:
    """What can be chosen as a wall: a segmentation's names, or a label map's values."""
    if node.IsA("vtkMRMLSegmentationNode"):
        segments = node.GetSegmentation()
        return [segments.GetNthSegment(n).GetName() for n in range(segments.GetNumberOfSegments())]
    if node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetImageData():
        labels = slicer.util.arrayFromVolume(node)
        return [f"{value:g}" for value in np.unique(labels[labels != 0])[:250]]
    return []


def world_mesh(node: Any) -> Mesh:
    """A model's mesh, with its arrays, after its parent transforms."""
    data = node.GetMesh()
    if data is None or not data.GetNumberOfCells():
        raise InputError(f"The model '{node.GetName()}' is empty. Choose another one.")
    move = vtkTransformFilter()
    move.SetTransform(_to_world(node))
    move.TransformAllInputVectorsOn()
    data = filtered(move, data) if node.GetParentTransformNode() else data
    return from_vtk(filtered(vtkTriangleFilter(), data) if data.IsA("vtkPolyData") else data)


def write_anatomy(node: Any, folder: Path) -> Path:
    """Write a node as it lies in the world, at its own resolution and in its whole extent."""
    if node.IsA("vtkMRMLModelNode"):
        write_mesh(world_mesh(node), folder / "anatomy.vtu")
        return folder / "anatomy.vtu"
    if not segment_names(node):
        raise InputError(f"'{node.GetName()}' is empty. Draw the left ventricle's wall in it, or choose another one.")
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        copy = _segmentation(slicer.util.arrayFromVolume(node).T[None], matrix_of(node.GetIJKToRASMatrix), {})
    else:
        copy = slicer.vtkMRMLSegmentationNode()
        copy.GetSegmentation().DeepCopy(node.GetSegmentation())
        _make_labelmap_the_source(copy.GetSegmentation())
    if node.GetParentTransformNode():
        copy.ApplyTransform(_to_world(node))
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetScene(slicer.mrmlScene)
    storage.SetFileName(str(folder / "anatomy.seg.nrrd"))
    if not storage.WriteData(copy):
        raise InputError(f"'{node.GetName()}' could not be written to Slicer's temporary folder. Check the disk space.")
    return folder / "anatomy.seg.nrrd"


def _make_labelmap_the_source(segments: Any) -> None:
    labelmap = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
    if segments.GetSourceRepresentationName() != labelmap:
        # The reference geometry is often the diffusion scan's, which would coarsen and crop the surfaces.
        segments.SetConversionParameter(slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName(), "")
        segments.CreateRepresentation(labelmap, True)
        segments.SetSourceRepresentationName(labelmap)


def _segmentation(layers: np.ndarray, affine: np.ndarray, names: Mapping[tuple[int, int], str]) -> Any:
    label_image(layers, affine, names)  # refuses what is no segmentation
    node, converter = slicer.vtkMRMLSegmentationNode(), slicer.vtkSegmentationConverter
    for number, layer in enumerate(layers):
        labels = layer if layer.dtype.kind in "iu" else np.rint(np.nan_to_num(layer, posinf=0, neginf=0)).astype(int)
        values = sorted({*np.unique(labels[labels != 0]).tolist(), *(v for own, v in names if own == number)})
        kind = np.result_type(*(np.min_scalar_type(value) for value in (0, *values)))
        image = slicer.vtkOrientedImageData()
        image.SetDimensions(labels.shape)
        image.GetPointData().SetScalars(numpy_to_vtk(labels.astype(kind).ravel("F"), deep=True))
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(affine))
        geometry = converter.SerializeImageGeometry(image)
        node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
        for value in values:
            segment = slicer.vtkSegment()
            segment.SetName(names.get((number, value), f"Label {value if len(layers) == 1 else number + 1}"))
            segment.SetColor(_COLOURS[node.GetSegmentation().GetNumberOfSegments() % len(_COLOURS)])
            segment.SetLabelValue(value)
            segment.AddRepresentation(converter.GetSegmentationBinaryLabelmapRepresentationName(), image)
            node.GetSegmentation().AddSegment(segment)
    return node


def _to_world(node: Any) -> vtkGeneralTransform:
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform
