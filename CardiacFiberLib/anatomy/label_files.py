"""Reading label images and Slicer's segmentation files, with the uncertainty of outlines that a header states."""

import gzip
import math
import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from ..errors import Choice, InputError, RepairableError
from ..files.text import read_text
from ..messages import Note
from ..scan.formats import nrrd
from ..scan.formats.nifti import itk_affine, load_nifti

MAX_VOXELS = 600_000_000
IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")

Names = dict[tuple[int, int], str]

_HEADER_BYTES = 1 << 16


def read_labels(path: Path, frame: int | None = None) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    """Read a label image. Returns labels (layers, i, j, k), their affine to RAS mm, names by (layer, label), and notes.

    frame: which time frame of a 4D image, from 0. A `RepairableError` asks for it.
    """
    layers, affine, names, notes = read_layers(path)
    if frame is None and (names or not are_frames(layers)):
        return layers, affine, names, notes
    if names or len(layers) == 1:
        raise InputError(f"{path} has no time frames. Leave out `frame=`.")
    frame = _choose_frame(path, layers, frame)
    text = f"The anatomy is frame {frame} (counted from 0) of the label image's {len(layers)} frames."
    note = Note("anatomy_frame", text)
    return layers[frame : frame + 1], affine, names, (*notes, note)


def label_files(path: Path) -> list[Path]:
    """List the files that `read_labels` reads: the one that is given, and the data of a detached header."""
    data = None
    if nrrd.is_nrrd(path):
        data = nrrd.data_file(path)
    elif path.suffix.lower() == ".mhd" and (match := re.search(r"ElementDataFile\s*=\s*(.*\S)", read_text(path))):
        data = path.parent / match[1]
    return [path, data] if data and data.is_file() else [path]


def are_frames(layers: np.ndarray) -> bool:
    """Tell time frames from the layers in which networks write one mask for each tissue.

    Tissues are apart, or one lies within another. One wall at two times overlaps itself in part.
    """
    if len(layers) == 1:
        return False
    masks = []
    for layer in layers:
        mask = layer > 0.5
        if mask.any():
            if np.ptp(np.rint(layer[mask].astype(float))) > 0:
                return True
            masks.append(np.packbits(mask))
    for first, second in combinations(masks, 2):
        smaller, larger = sorted(_count_bits(mask) for mask in (first, second))
        common = _count_bits(first & second)
        if common > 0.1 * smaller and not 0.8 * larger > common > 0.98 * smaller:
            return True
    # A cine series that was labelled at end-diastole and end-systole alone is mostly empty.
    return 1 < len(masks) < len(layers) / 4


def _count_bits(packed: np.ndarray) -> int:
    return int(np.count_nonzero(np.unpackbits(packed)))


def _choose_frame(path: Path, frames: np.ndarray, given: int | None) -> int:
    sizes = {number: size for number, frame in enumerate(frames) if (size := np.count_nonzero(frame > 0.5))}
    if given in sizes:
        return given
    if not sizes:
        raise InputError(f"{path} is empty in all of its frames. Draw the left ventricle's wall in it.")
    first = min(sizes)
    if given is None and all(np.array_equal(frames[first], frames[number]) for number in sizes):
        return first
    hints = {max(sizes, key=sizes.__getitem__): " (largest)", min(sizes, key=sizes.__getitem__): " (smallest)"}
    choices: list[Choice] = [(f"Frame {number}{hints.get(number, '')}", {"frame": number}) for number in sizes]
    problem = f"has {len(frames)} time frames" if given is None else f"has no labels in frame {given}"
    raise RepairableError(
        f"{path} {problem}. Pick the frame of the scan's cardiac phase with `frame=`. Counted from 0, these have "
        f"labels: {', '.join(label.removeprefix('Frame ') for label, _ in choices)}.",
        choices,
    )


def read_layers(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    """Read what `read_labels` returns, with every time frame as a layer."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a label image, a .seg.nrrd or a mesh as the anatomy.")
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return _read_nifti(path)
    if path.suffix.lower() == ".npz":
        raise InputError(f"{path} has no position of its own. Give it to `fit`, with the scan that it was drawn on.")
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(
            f"{path} is not a known kind of anatomy. Give a label image (.nii, .nii.gz, .nrrd, .mha), a .seg.nrrd, "
            "INDI's mask_3c.npz or a mesh (.vtu, .vtk, .vtp, .stl, .obj, .ply)."
        )
    return _read_with_itk(path)


def _check_size(name: str, sizes: Sequence[int]) -> None:
    if not 0 < math.prod(sizes) <= MAX_VOXELS:
        raise InputError(
            f"{name} has {math.prod(sizes):,} voxels, and a segmentation may have 1 to {MAX_VOXELS:,}. "
            "Crop it to the heart, or resample it more coarsely."
        )


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    image = load_nifti(path, _check_size, keep_integers=True, subject="segmentation")
    return image.voxels.transpose(0, 3, 2, 1), image.affine, {}, image.notes


def _read_with_itk(path: Path) -> tuple[np.ndarray, np.ndarray, Names, tuple[str, ...]]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if nrrd.is_nrrd(path) else "MetaImageIO")
    try:
        reader.ReadImageInformation()
        _check_size(str(path), [*reader.GetSize(), reader.GetNumberOfComponents()])
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path} is truncated, damaged or not an image. Copy or export it again.") from error
    if image.GetDimension() != 3:
        raise InputError(f"{path} has {image.GetDimension()} dimensions. Save the segmentation of one 3D image.")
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
    unit = nrrd.length_unit(path) if nrrd.is_nrrd(path) else 1.0  # which ITK ignores
    return layers.reshape(-1, *layers.shape[-3:]), np.diag([unit, unit, unit, 1]) @ itk_affine(image), names, ()


def describe_outline_sd(sd: float) -> str:
    """Return the text that `read_outline_sd` finds in any field of a header, for an SD in mm."""
    return f"outline SD {sd:.3f} mm"


def read_outline_sd(path: Path) -> float:
    """Return the SD in mm that the header of a NIfTI, NRRD or MetaImage file states; 0 if it states none."""
    with path.open("rb") as stream:
        is_compressed = stream.read(2) == b"\x1f\x8b"
    with (gzip.open if is_compressed else open)(path, "rb") as stream:
        stated = re.search(rb"outline SD (\d\.\d+) mm", stream.read(_HEADER_BYTES))
    return float(stated[1]) if stated else 0.0
