"""`export`: each slice's aligned images, mask and tensors, as other diffusion programs read them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..anatomy.rois import roi_tags
from ..anatomy.ventricle import Roi
from ..errors import InputError
from ..files.staging import PROGRAM, FolderKind, check_folder, whole_folder
from ..files.text import write_json
from ..measures.aligned import AlignedImages
from ..progress import Progress, silent
from ..scan.formats.nifti import write_nifti, write_scan
from ..scan.gradients import fsl_axes
from ..settings import keywords
from ..version import __version__
from .folder import load_result
from .result import Result

EXPORT_FILE = "export.json"

EXPORT = FolderKind(EXPORT_FILE, signed=True)
_FORMAT_VERSION = 1
_MRTRIX_ORDER = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


@keywords()
def export(
    result: Result | Path | str, out: Path | str, *, overwrite: bool = False, progress: Progress = silent
) -> list[Path]:
    """Write a folder `slice_N` in `out` for each slice that a result, or its folder, has measured. Returns them."""
    check_folder(out, EXPORT, overwrite)
    progress("Reading the result", 0.0)
    name, fitted = ("This result", result) if isinstance(result, Result) else (result, load_result(result))
    slices = [own for own in fitted.measures.slices if len(own.wall)]
    if not slices:
        raise InputError(f"{name} has no images of the wall, since no scan was fitted. Give the result of a scan.")
    listed = {}
    with whole_folder(out, EXPORT, overwrite) as partial:
        for place, own in enumerate(slices):
            progress("Writing the slices", 0.5 + 0.5 * place / len(slices))
            images = AlignedImages.of(fitted.measures, own)
            _write_slice(images, fitted.measures.field.ventricle.rois, partial / f"slice_{own.number}")
            listed[f"slice_{own.number}"] = {"volumes": [images.scan.images[index].volume for index in images.indices]}
        versions = {"program": PROGRAM, "program_version": __version__, "format_version": _FORMAT_VERSION}
        write_json(partial / EXPORT_FILE, {**versions, "slices": listed})
    return [Path(out) / folder for folder in listed]


def _write_slice(images: AlignedImages, rois: tuple[Roi, ...], folder: Path) -> None:
    scan, own = images.scan, images.measured
    first, affine = scan.images[own.images[0]], _square_affine(images)
    shape = (*first.pixels.shape[::-1], 1)
    stack = images.at(np.indices(shape[:2]).reshape(2, -1).T).reshape(*shape[:2], -1).T
    aligned = [
        replace(scan.images[index], pixels=pixels, affine=affine, direction=direction)
        for index, pixels, direction in zip(images.indices, stack, images.directions, strict=True)
    ]
    write_scan(replace(scan, images=tuple(aligned)), folder)
    affine = affine * [1, 1, first.thickness, 1]

    def write(name: str, pixels: np.ndarray, values: np.ndarray) -> None:
        volume = np.zeros((*shape, *values.shape[1:]), values.dtype)
        volume[pixels[:, 0], pixels[:, 1], 0] = values
        write_nifti(folder / f"{name}.nii.gz", volume, affine)

    write("wall", own.wall, np.ones(len(own.wall), np.uint8))
    masked = own.pixels if len(own.pixels) else own.wall
    write("mask", masked, np.ones(len(masked), np.uint8))
    if not len(own.pixels):
        return
    tensors, axes = 1e-3 * images.tensors, fsl_axes(shape, affine)
    write("tensor", own.pixels, tensors[:, *_MRTRIX_ORDER])
    write("tensor_dipy", own.pixels, (axes.T @ tensors @ axes)[:, *np.tril_indices(3)])
    if rois:
        write("rois", own.pixels, roi_tags(rois)[own.samples.values["node"]])


def _square_affine(images: AlignedImages) -> np.ndarray:
    """Place the slice in the anatomy with perpendicular axes, since many programs refuse a heartbeat's slight shear.

    The axes are left-handed. Only then do FSL and MRtrix take a .bvec along the voxel axes, as DIPY's users do.
    """
    own = images.measured
    affine = images.alignment.affine(images.scan, own.images[0])
    middle, spacing = own.wall.mean(axis=0), np.linalg.norm(affine[:3, :2], axis=0)
    centre = affine[:3, :2] @ middle + affine[:3, 3]
    left, _, right = np.linalg.svd(affine[:3, :2] / spacing, full_matrices=False)
    sides = left @ right
    affine[:3, :3] = np.column_stack([sides * spacing, np.cross(sides[:, 1], sides[:, 0])])
    affine[:3, 3] = centre - affine[:3, :2] @ middle
    return affine
