"""Telling two cardiac phases apart by their images, where the files have no trigger times."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import ndimage

from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.scan.phases import SMALLER, split_by_shape
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scan.series import Series

from ..frame import table
from ..patients import TUNED_ON

ORDER = 45
_KINDS = ("scan", "slice", "false", "interleaved", "false waist")
SUBJECTS = {
    "Used to set the limits": TUNED_ON,
    "Others": ("p63", "p68", "p78", "p22", "p27", "p36", "p15", "p65", "p93"),
}


def section(run):
    rows = []
    for name, subjects in SUBJECTS.items():
        counts, random = Counter(), np.random.default_rng(1)
        for subject in subjects[:1] if run.quick else subjects:
            folders = sorted((run.shared / "patients").glob(f"{subject}-*"))
            for folder in folders:
                _count_one_phase(folder, counts, random)
            if len(folders) == 2:
                _count_two_phases(*folders, counts)
        rows.append([name, *(f"{counts[kind, True]} of {counts[kind, True] + counts[kind, False]}" for kind in _KINDS)])
    header = ["Subjects", "Found in the whole scan", "Found in one slice", "One phase split in error"]
    header += ["Warned of interleaved phases", "Warned of one phase in error"]
    return f"""## Cardiac phases without trigger times

Each simulated patient's diastolic and systolic scans were given as two files on one grid, with the cavities 3.5 mm
apart. To count false alarms, the images of each slice of one phase were dealt into two or more files, in the order of
acquisition or sorted by breathing, and each file was shifted by a further 3 mm (SD along each axis). For the
last two columns, each slice of a stack was a file of its own, and every second one was systolic, or none.

{table(header, rows)}"""


def _count_one_phase(folder, counts, random):
    scan, shifts = read_scan(folder / "dwi.nii.gz"), np.load(folder / "truth.npz")["shifts"]
    if scan.slices.max() > 1:
        stack = [[image for image in scan.images if image.slice == number] for number in np.unique(scan.slices)]
        moves = np.random.default_rng(2).normal(0, 1.2, (len(stack), 2))
        counts["false waist", _is_warned(list(map(_shifted, stack, moves)))] += 1
    for number in np.unique(scan.slices):
        images = [image for image in scan.images if image.slice == number and image.b > 100]
        by_breathing = sorted(images, key=lambda image: shifts[image.slice, image.volume] @ image.normal)
        for ordered in (images, by_breathing):
            for count in (2, max(len(images) // 6, 2)):
                parts = np.array_split(np.array(ordered), count)
                files = [Series("", _shifted(part, random.normal(0, 1.2, 2))) for part in parts]
                counts["false", len(split_by_shape(files)) > 1] += 1


def _count_two_phases(diastole, systole, counts):
    first, second = (read_scan(folder / "dwi.nii.gz").images for folder in (diastole, systole))
    pairs = []
    for number, shift in enumerate(_cavity_centres(diastole) - _cavity_centres(systole) + (1, -1)):
        own = tuple(image for image in first if image.slice == number)
        other = [replace(image, affine=own[0].affine) for image in second if image.slice == number]
        pairs.append((own, _shifted(other, shift)))
        counts["slice", _told_apart(*pairs[-1])] += 1
    counts["scan", _told_apart(*(sum(images, ()) for images in zip(*pairs, strict=True)))] += 1
    if len(pairs) > 2:
        counts["interleaved", _is_warned([pair[number % 2] for number, pair in enumerate(pairs)])] += 1


def _is_warned(files):
    (pooled,) = split_by_shape([Series("", images) for images in files])
    return any(note.code == "interleaved_phases" for series in pooled for note in series.notes)


def _told_apart(diastole, systole):
    parts = split_by_shape([Series("", diastole), Series("", systole)])
    return len(parts) == 2 and parts[1][0].source.shape == SMALLER


def _cavity_centres(folder):
    """(slices, 2) as row and column."""
    return np.array(
        [ndimage.center_of_mass(plane == 2) for plane in read_labels(folder / "slice-labels.nii.gz")[0][0].T]
    )


def _shifted(images, shift):
    return tuple(replace(image, pixels=ndimage.shift(image.pixels, shift, order=1, mode="nearest")) for image in images)
