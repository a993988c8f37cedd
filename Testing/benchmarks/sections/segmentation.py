"""The wall found in the scan alone, against the patients' labels."""

import time

import numpy as np
from scipy import ndimage

from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.motion.breathing import resting_offsets
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.segmentation.anatomy import anatomy_from_outlines, stack_grid, wall_volumes
from CardiacFiberLib.segmentation.wall import NoHeartError, find_wall
from CardiacFiberLib.settings import FitSettings

from ..frame import table
from ..page import in_short

ORDER = 8
_CORE = 1  # of an infarct's zones


def section(run):
    routine = [path for path in sorted((run.shared / "routine").glob("p*")) if path.name.endswith(("-steam", "-se"))]
    groups = {
        "Routine scans": routine,
        "Other patients, diastole": sorted((run.shared / "patients").glob("p*-diastole")),
        "Other patients, systole": sorted((run.shared / "patients").glob("p*-systole")),
    }
    rows, everything = [], []
    for name, folders in groups.items():
        scans = run.map(score_patient, folders[2:3] if run.quick else folders)
        dice, inner, outer, sd = (np.hstack([scan[key] for scan in scans]) for key in ("dice", "in", "out", "sd"))
        everything += scans
        rows.append(
            [
                name,
                f"{sum(scan['found'] for scan in scans)} of {sum(scan['slices'] for scan in scans)}",
                f"{dice.mean():.3f} ({dice.min():.3f})",
                *(f"{errors.mean():+.2f} ± {errors.std():.2f}" for errors in (inner, outer)),
                f"{np.sqrt(np.mean(sd**2)):.2f}",
                "{:.0f}° ({:.0f}°)".format(*np.quantile([abs(scan["insertion"]) for scan in scans], [0.5, 1])),
            ]
        )
    inner, outer, core = (np.hstack([scan[key] for scan in everything]) for key in ("in", "out", "core"))
    brains = [] if run.quick else [path for path in (run.shared / "dicom").iterdir() if "indi" not in path.name]
    header = ["Scans", "Slices found", "Dice (least)", "Endocardium", "Epicardium", "Stated SD", "RV insertion (worst)"]
    short = f"On the routine scans, the wall's Dice score is {rows[0][2].split()[0]}."
    return f"""## Finding the wall
{in_short(short)}

The wall was found in each simulated patient's scan, and compared with the labels that ACDC's experts drew (Bernard et
al. 2018). No patient was used for training, but the outlines of all except five subjects of the routine scans were
looked at while the simulated training slices were designed. Dice is that of the wall, for each scan. The errors of the
two surfaces are in mm, as mean ± SD over all points, and positive outwards. The stated SD is what the method itself
expects that SD to be. The error of the anterior RV insertion is the median angle around the long axis.

{table(header, rows)}

In the infarcts' cores the mean error is {inner[core].mean():+.2f} mm at the endocardium and
{outer[core].mean():+.2f} mm at the epicardium.
A slice takes {np.median([scan["seconds"] for scan in everything]):.1f} s of processor time.
Of {len(brains)} real scans of brains, {sum(run.map(_is_refused, brains))} are refused."""


def score_patient(folder):
    scan, truth = read_scan(folder / "dwi.nii.gz"), np.load(folder / "truth.npz")
    start = time.process_time()
    wall = find_wall(scan)
    seconds = (time.process_time() - start) / len(wall.slices)
    found = wall_volumes(wall, stack_grid(scan, wall.outlines))[0] == 1
    drawn = read_labels(next(folder.glob("slice-*.nii.gz")))[0][0] == 1
    (labels,), affine, *_ = read_labels(folder / "cine-labels.nii.gz")
    zones = read_labels(folder / "zones.nii.gz")[0][0] if (folder / "zones.nii.gz").exists() else 0 * labels
    # An outline shows the heart at its mean level, and at its resting position within the plane.
    means, normal = truth["shifts"].mean(axis=1), scan.images[0].normal
    rests = resting_offsets(truth["shifts"] - means[:, None])
    shifts = means + rests - np.outer(rests @ normal, normal)
    errors = [_surface_errors(one, shifts[one.slice], labels, zones == _CORE, affine) for one in wall.outlines]
    inner, outer, core = np.hstack(errors)
    ventricle = anatomy_from_outlines(wall, scan, FitSettings()).ventricle
    axis = ventricle.landmarks.axis
    centre = np.mean([outline.centre for outline in wall.outlines], axis=0)
    own, true = (np.cross(axis, point - centre) for point in (ventricle.landmarks.rv_insertion, truth["rv_insertion"]))
    return {
        "slices": len(wall.slices),
        "found": len(wall.outlines),
        "seconds": seconds,
        "dice": 2 * np.sum(found & drawn) / (found.sum() + drawn.sum()),
        "in": inner,
        "out": outer,
        "core": core > 0,
        "sd": [outline.position_sd for outline in wall.outlines],
        "insertion": np.degrees(np.arctan2(np.cross(true, own) @ axis, true @ own)),
        "ventricle": ventricle,
    }


def _surface_errors(outline, shift, labels, core, affine):
    """How many mm the endocardium and the epicardium lie outside the labels' on each ray, and if it meets the core."""
    centre, radii = outline.endocardium.mean(axis=0), np.arange(0.1, 70, 0.2)
    to_index = np.linalg.inv(affine)

    def against(curve, mask):
        """Each point's distance from the centre, and the length of its ray that lies in the mask."""
        lengths = np.linalg.norm(curve - centre, axis=1, keepdims=True)
        points = centre - shift + radii[:, None, None] * (curve - centre) / lengths
        indices = np.moveaxis(points @ to_index[:3, :3].T + to_index[:3, 3], -1, 0)
        return lengths[:, 0], 0.2 * ndimage.map_coordinates(mask, indices, float, order=1).sum(axis=0)

    inner, true_inner = against(outline.endocardium, labels == 2)
    outer, true_outer = against(outline.epicardium, (labels == 1) | (labels == 2))
    errors = np.array([inner - true_inner, outer - true_outer, against(outline.epicardium, core)[1] > 1])
    # A scan's last slice can lie beyond the end of the cine labels.
    return errors[:, true_inner > 0]


def _is_refused(path):
    try:
        find_wall(read_scan(path))
    except NoHeartError:
        return True
    return False
