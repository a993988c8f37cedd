"""The wall found in the scan alone, against the patients' labels."""

import time

import numpy as np
from scipy import ndimage

from CardiacFiberLib.anatomy.labels.files import read_labels
from CardiacFiberLib.contours.wall import NoHeartError, find_wall
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.workflows.fit.settings import FitSettings
from CardiacFiberLib.workflows.segment.anatomy import anatomy_from_outlines
from CardiacFiberLib.workflows.segment.volumes import stack_grid, wall_volumes

from ..frame import table
from .phases import SUBJECTS

ORDER = 8
_GROUPS = dict(zip(("Looked at in development", "Others"), SUBJECTS.values(), strict=True))


def section(run):
    rows, seconds = [], []
    for name, subjects in _GROUPS.items():
        folders = [folder for subject in subjects for folder in sorted((run.shared / "patients").glob(f"{subject}-*"))]
        scans = run.map(score_patient, folders[-1:] if run.quick else folders)
        dice, inner, outer, doubt = (np.hstack([scan[key] for scan in scans]) for key in ("dice", "in", "out", "doubt"))
        seconds += [scan["seconds"] for scan in scans]
        rows.append(
            [
                name,
                f"{sum(scan['found'] for scan in scans)} of {sum(scan['slices'] for scan in scans)}",
                f"{dice.mean():.3f} ({dice.min():.3f})",
                *(f"{errors.mean():+.2f} ± {errors.std():.2f}" for errors in (inner, outer)),
                f"{np.sqrt(np.mean(doubt**2)):.2f}",
                f"{np.median([abs(scan['insertion']) for scan in scans]):.0f}°",
            ]
        )
    brains = [] if run.quick else [path for path in (run.shared / "dicom").iterdir() if "indi" not in path.name]
    header = ["Subjects", "Slices found", "Dice (least)", "Endocardium", "Epicardium", "Doubt", "RV insertion"]
    return f"""## Finding the wall

The wall was found in each simulated patient's scan, and compared with the labels that ACDC's experts drew (Bernard et
al. 2018). No patient was used for training, but the first group's outlines were looked at while the simulated training
slices were designed. Dice is that of the wall, for each scan. The errors of the two surfaces are in mm, as mean ± SD
over all points, and positive outwards. The doubt is what the method itself expects that SD to be. The error of the
anterior RV insertion is the median angle around the long axis.

{table(header, rows)}

A slice takes {np.median(seconds):.1f} s of processor time. Of {len(brains)} real scans of brains,
{sum(run.map(_is_refused, brains))} are refused."""


def score_patient(folder):
    scan, truth = read_scan(folder / "dwi.nii.gz"), np.load(folder / "truth.npz")
    start = time.process_time()
    wall = find_wall(scan)
    seconds = (time.process_time() - start) / len(wall.slices)
    found = wall_volumes(wall, stack_grid(scan, wall.outlines))[0] == 1
    drawn = read_labels(folder / "slice-labels.nii.gz")[0][0] == 1
    (labels,), affine, *_ = read_labels(folder / "cine-labels.nii.gz")
    errors = [_surface_errors(one, truth["shifts"][one.slice].mean(axis=0), labels, affine) for one in wall.outlines]
    ventricle = anatomy_from_outlines(wall, scan, FitSettings()).ventricle
    axis = ventricle.landmarks.axis
    centre = np.mean([outline.centre for outline in wall.outlines], axis=0)
    own, true = (np.cross(axis, point - centre) for point in (ventricle.landmarks.rv_insertion, truth["rv_insertion"]))
    return {
        "slices": len(wall.slices),
        "found": len(wall.outlines),
        "seconds": seconds,
        "dice": 2 * np.sum(found & drawn) / (found.sum() + drawn.sum()),
        "in": np.hstack([inner for inner, _ in errors]),
        "out": np.hstack([outer for _, outer in errors]),
        "doubt": [outline.doubt for outline in wall.outlines],
        "insertion": np.degrees(np.arctan2(np.cross(true, own) @ axis, true @ own)),
        "ventricle": ventricle,
    }


def _surface_errors(outline, shift, labels, affine):
    """How far each point of the endocardium and of the epicardium lies outside the labels' surface, in mm."""
    centre, radii = outline.endocardium.mean(axis=0), np.arange(0.1, 70, 0.2)
    to_index = np.linalg.inv(affine)
    errors = []
    for curve, inside in ((outline.endocardium, labels == 2), (outline.epicardium, (labels == 1) | (labels == 2))):
        lengths = np.linalg.norm(curve - centre, axis=1, keepdims=True)
        points = centre - shift + radii[:, None, None] * (curve - centre) / lengths
        indices = np.moveaxis(points @ to_index[:3, :3].T + to_index[:3, 3], -1, 0)
        true = 0.2 * ndimage.map_coordinates(inside, indices, float, order=1).sum(axis=0)
        # A scan's last slice can lie beyond the end of the cine labels.
        errors.append((lengths[:, 0] - true)[true > 0])
    return errors


def _is_refused(path):
    try:
        find_wall(read_scan(path))
    except NoHeartError:
        return True
    return False
