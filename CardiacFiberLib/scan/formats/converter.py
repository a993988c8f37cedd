"""Vendors' own DICOM layouts and gradient conventions, decoded by dcm2niix."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...messages import Note
from ..gradients import fsl_axes, read_bval, read_bvec
from ..phases import LIMITS
from ..scan import SLICES, Image, MissingConverterError
from ..series import cluster, cut_volume
from .dicom_header import Frame
from .nifti import is_magnitude, load_nifti

# Ignore the user's saved defaults, write no sidecar, and keep a series together whatever its trigger times.
_OPTIONS = ("-g", "i", "-b", "n", "-z", "n", "-f", "scan", "-x", "i", "--ignore_trigger_times")

_GRADIENT_WARNING = re.compile(
    r"(validat|check|confirm|ensure|bizarre|unable to determine).*(bvec|b-vec|vectors|gradient)"
    r"|gradients.*validate|dti support experimental|underspecified bmatrix|dwi vectors may have been removed"
)
_REASONS = {
    "hfs": "the patient did not lie head first and supine",
    "non-axial": "the slices are not axial",
    "negative determinant": "the slices are stored in reverse",
    "imagenumbering reversed": "the slices are stored in reverse",
    "orientation not reported": "the slices' orientation is not reported",
    "0018,1312": "the direction of phase encoding is not reported",
    "ge reorienting": "they had to be turned from GE's own axes",
    "experimental": "its support for this scanner is experimental",
    "underspecified": "the b-matrices are incomplete",
    "removed": "an anonymiser may have removed them",
    "bizarre": "the vectors are implausible",
}


def place(frame: Frame) -> bytes:
    """Return a key that the frames of one plane share."""
    return b"" if frame.affine is None else (np.round(frame.affine, 1) + 0.0).tobytes()


def batches(frames: list[Frame]) -> list[list[Frame]]:
    """Split a series into parts that dcm2niix converts whole: one cardiac phase each, with no instance number twice.

    It takes an image whose number it has seen for a duplicate, though scanners and archives number repeats so.
    """
    times = defaultdict(list)
    for frame in frames:
        times[place(frame)].append(frame.source.trigger_time or 0.0)
    phases = {place: iter(cluster(values, LIMITS.same_slice)) for place, values in times.items()}
    seen: Counter[tuple] = Counter()
    parts = defaultdict(list)
    for frame in frames:
        phase = next(phases[place(frame)])
        key = phase, frame.instance or frame.path, frame.index
        parts[phase, seen[key]].append(frame)
        seen[key] += 1
    return list(parts.values())


def convert(name: str, frames: list[Frame]) -> tuple[list[tuple[Image, Frame | None]], tuple[str, ...]]:
    """Convert a batch. Returns its images, each with its header where that is certain, and notes on the gradients.

    There are no images if dcm2niix finds no gradient table.
    """
    files = list(dict.fromkeys(frame.path for frame in frames))
    with tempfile.TemporaryDirectory(prefix="cardiacfiber-") as temporary:
        folder = Path(temporary)
        (folder / "in").mkdir()
        for number, path in enumerate(files):
            shutil.copyfile(path, folder / "in" / f"{number:06d}.dcm")
        # Relative names, since dcm2niix cannot open every path on Windows.
        run = subprocess.run(
            [_program(), *_OPTIONS, "-o", ".", "in"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        images: list[Image] = []
        converted = 0
        for path in sorted(folder.glob("*.nii")):
            if path.stem.endswith(("_ADC", "_Eq_1")):
                continue
            nifti = load_nifti(path)
            # Where it has left trace images out, it also writes the whole series.
            whole = path.with_name(f"{path.stem}_ADC.nii")
            volumes, slices = (load_nifti(whole) if whole.exists() else nifti).voxels.shape[:2]
            converted += volumes if frames[0].mosaic else volumes * slices
            if not is_magnitude(path):
                continue
            if path.with_suffix(".bvec").exists():
                b, vectors = read_bval(path.with_suffix(".bval")), read_bvec(path.with_suffix(".bvec"))
            elif all(frame.b == 0 for frame in frames):
                b, vectors = np.zeros(len(nifti.voxels)), np.zeros((len(nifti.voxels), 3))
            else:
                return [], ()
            if len(b) != len(nifti.voxels):  # it has taken volumes for slices
                converted = 0
                break
            axes = fsl_axes(nifti.voxels.shape[:0:-1], nifti.affine)
            images += cut_volume(name, nifti.voxels, nifti.affine, b, vectors, axes, frames[0].thickness)
    is_whole = not run.returncode and converted == len(frames)
    if not (is_whole and _lie_as_stated(images, frames)):
        # It makes one evenly spaced stack of whatever it gets, but it cannot misplace a single plane.
        places = defaultdict(list)
        for frame in frames:
            places[place(frame)].append(frame)
        if len(places) > 1 and len(files) == len(frames):
            parts = [convert(name, alone) for alone in places.values()]
            if all(pairs for pairs, _ in parts):
                return [pair for pairs, _ in parts for pair in pairs], tuple(n for _, notes in parts for n in notes)
        series = f"series {frames[0].source.number} of {name}"
        if is_whole:
            raise InputError(f"dcm2niix misplaces the uneven slices of {series}. Export it with a file for each image.")
        raise InputError(
            f"Images were dropped in conversion: {series} has {len(frames)}, and dcm2niix returned {converted}. "
            "The series is probably incomplete; export it again."
        )
    return _with_headers(images, frames), gradient_warnings((run.stdout + run.stderr).decode(errors="replace"))


def gradient_warnings(output: str) -> tuple[str, ...]:
    """Turn dcm2niix's doubts about a gradient table into notes. Its own lines can name a patient, so none is quoted."""
    lines = [line for line in output.lower().splitlines() if _GRADIENT_WARNING.search(line)]
    reasons = [next((words for key, words in _REASONS.items() if key in line), "it gives no cause") for line in lines]
    return tuple(
        Note(
            "gradients_not_validated",
            f"dcm2niix, which converted these files, has not validated their gradient directions: {reason}. Look at "
            "the report's check of the gradient table; `gradients=` reads the table another way.",
        )
        for reason in dict.fromkeys(reasons)
    )


def _lie_as_stated(images: list[Image], frames: list[Frame]) -> bool:
    """Tell whether each converted plane has the centre and normal of a header. A mosaic's has no slices' positions."""
    stated = np.array([_pose(frame.affine, frame.shape) for frame in frames if frame.affine is not None])
    if frames[0].mosaic or not len(stated):
        return True
    for image in {image.affine.tobytes(): image for image in images}.values():
        centre, normal = _pose(image.affine, image.pixels.shape)
        is_near = np.linalg.norm(stated[:, 0] - centre, axis=1) < SLICES.rounding * image.spacing.min()
        if not np.any(is_near & (np.abs(stated[:, 1] @ normal) > SLICES.parallel)):
            return False
    return True


def _pose(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return (2, 3) a plane's centre and normal, which do not depend on the order of its rows."""
    return np.array([affine[:3] @ [(shape[1] - 1) / 2, (shape[0] - 1) / 2, 0, 1], affine[:3, 2]])


def _with_headers(images: list[Image], frames: list[Frame]) -> list[tuple[Image, Frame | None]]:
    """Pair images with headers. Volumes follow the files' order when each file is one volume and b agrees."""
    if len({place(frame) for frame in frames}) == 1 and len({image.volume for image in images}) == len(frames):
        pairs = [(image, frames[image.volume]) for image in images]
        if all(frame.b is None or abs(frame.b - image.b) < 1 for image, frame in pairs):
            return [(replace(image, thickness=frame.thickness), frame) for image, frame in pairs]
    return [(image, None) for image in images]


def _program() -> str:
    try:
        import dcm2niix
    except ImportError:
        if program := shutil.which("dcm2niix"):
            return program
        raise MissingConverterError(
            "These DICOM files need dcm2niix, which is not installed. Install it with 'pip install dcm2niix', "
            "or convert them elsewhere and give the NIfTI files."
        ) from None
    return str(dcm2niix.bin)
