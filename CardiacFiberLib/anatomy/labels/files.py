"""Reading label images and Slicer's segmentation files."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...scan.formats.nifti_file import load_nifti

MAX_VOXELS = 600_000_000

Names = dict[tuple[int, int], str]


def read_labels(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    """Label values (layers, i, j, k), their affine to RAS mm, the names by (layer, label value), and notes."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a label image, a .seg.nrrd or a mesh as the anatomy.")
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return _read_nifti(path)
    if path.suffix.lower() not in (".nrrd", ".nhdr", ".mha", ".mhd"):
        raise InputError(
            f"{path} is not a known kind of anatomy. Give a label image (.nii, .nii.gz, .nrrd, .mha), a .seg.nrrd "
            "or a mesh (.vtu, .vtk, .vtp, .stl, .obj, .ply)."
        )
    return _read_with_itk(path)


def _check_size(name: str, sizes: Sequence[int]) -> None:
    if not 0 < math.prod(sizes) <= MAX_VOXELS:
        raise InputError(
            f"{name} has {math.prod(sizes):,} voxels, and a segmentation may have 1 to {MAX_VOXELS:,}. "
            "Crop it to the heart, or resample it more coarsely."
        )


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    image = load_nifti(path, _check_size)
    affine = image.affine.copy()
    notes: tuple[str, ...] = ()
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    # Some tools write a matrix of directions alone. Slicer then takes the voxel size from the header, too.
    if np.allclose(steps, 1) and np.all(image.spacings > 0) and not np.allclose(steps, image.spacings, rtol=0.01):
        affine[:3, :3] *= image.spacings
        notes = ("The segmentation's position matrix contradicts its voxel size; the voxel size was used.",)
    return image.voxels.transpose(0, 3, 2, 1), affine, {}, notes


def _read_with_itk(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    try:
        reader.ReadImageInformation()
        _check_size(str(path), [*reader.GetSize(), reader.GetNumberOfComponents()])
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path} is truncated, damaged or not an image. Copy or export it again.") from error
    if image.GetDimension() != 3:
        raise InputError(f"{path} has {image.GetDimension()} dimensions. Save the segmentation of one 3D image.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()])
    affine[:2] *= -1
    tags: dict[str, str] = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    names = {}
    for key, name in tags.items():
        if match := re.fullmatch(r"(Segment(\d+)_)Name", key):
            # Files from before Slicer 4.11 have a layer for each segment, and say neither.
            place = tags.get(match[1] + "Layer", str(match[2])), tags.get(match[1] + "LabelValue", "1")
            if not all(text.strip().isdecimal() for text in place):
                raise InputError(f"{path} gives no valid layer and label for segment '{name}'. Save it again.")
            names[int(place[0]), int(place[1])] = name
    layers = SimpleITK.GetArrayFromImage(image).T
    return layers.reshape(-1, *layers.shape[-3:]), affine, names, ()
