"""Writing an anatomy's node for the worker, as it lies in the world."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ...anatomy.labels.label_image import MAX_LABELS
from ...anatomy.labels.outline_sd import describe_outline_sd
from ...errors import InputError
from ...meshes.files import write_mesh
from ...scan.scan import LPS_TO_RAS
from ...workflows.panel.tasks import list_segments, whole_labels
from ..views.browsing import matrix_of
from .anatomy_nodes import (
    LABELMAP,
    LARGE_VOXELS,
    affine_of,
    labels_of,
    new_segmentation,
    outline_sd_of,
    segment_names,
    to_world,
    world_mesh,
)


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
