"""The error that the anatomy alone leaves, on the patients' labels."""

from itertools import product

import nibabel
import numpy as np

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers, fibers_from_angles
from CardiacFiberLib.field.field import interpolate_coordinates, interpolate_frames, nearest_nodes
from CardiacFiberLib.meshes.locator import Locator

from ..frame import table
from ..patients import is_tuned_on

ORDER = 35

FORMS = ("cine labels", "labels on the scan's slices", "the wall alone on those slices")


def section(run):
    folders = sorted(path for path in (run.shared / "patients").iterdir() if path.is_dir())
    folders = folders[:2] if run.quick else folders
    found = np.array(run.map(_measure, folders))
    tuned = np.array([is_tuned_on(folder.name) for folder in folders])
    rows = []
    for (number, form), (name, chosen) in product(enumerate(FORMS), (("tuned on", tuned), ("others", ~tuned))):
        error, outside, tilt, insertion, same = found[chosen, number].T
        agreement = f"{np.nanmean(same):.0%}" if number and not np.isnan(same).all() else None
        figures = [error.mean(), error.max(), f"{outside.mean():.1%}", tilt.max(), np.median(insertion), agreement]
        rows.append([form, f"{chosen.sum()} {name}", *figures])
    header = ["Anatomy", "Scans", "Mean error", "Worst scan", "Wall missed", "Worst axis", "RV insertion", "Same third"]
    return f"""## The anatomy alone

No diffusion image is used here. The anatomies are real (ACDC; Bernard et al., IEEE TMI 37(11), 2018), and their fibers
are simulated. The error is that of the best smooth helix in the mesh's own depth and frame, with no transverse angle,
so it shows what the labels' pixels and gaps cost a fit. "Wall missed" is the share of the true wall between the outer
slices that lies more than 1 mm outside the mesh. The axis is compared with the slices' normal, and the insertion's
median error is an angle about the axis; without a right ventricle it comes from the patient's orientation. "Same third"
is the share of the wall whose estimated level, apical, mid or basal, equals that from the cine labels.
Angles are degrees.

{table(header, rows)}"""


def _measure(folder):
    truth = np.load(folder / "truth.npz")
    cine, slices = (nibabel.load(folder / f"{name}-labels.nii.gz") for name in ("cine", "slice"))
    normal = slices.affine[:3, 2] / np.linalg.norm(slices.affine[:3, 2])
    drawn, middle = np.asarray(slices.dataobj), truth["points"].mean(axis=0)
    rows, thirds = [], []
    for labels, affine in (np.asarray(cine.dataobj), cine.affine), (drawn, slices.affine), (drawn == 1, slices.affine):
        ventricle = ventricle_from_labels(labels, affine, slice_thickness=8.0)
        weights, distance = Locator(ventricle.points, ventricle.tetrahedra).matrix(truth["points"])
        thirds.append((ventricle.aha_segment[nearest_nodes(weights)] - 1) // 6)
        marks = ventricle.landmarks
        found, true = (np.cross(normal, point - middle) for point in (marks.rv_insertion, truth["rv_insertion"]))
        same = np.mean(thirds[-1] == thirds[0]) if ventricle.aha_segment.any() else np.nan
        error = _helix_error(ventricle, weights, truth["fiber"])
        rows.append([error, np.mean(distance > 1), _degrees(marks.axis, normal), _degrees(found, true), same])
    return rows


def _helix_error(ventricle, weights, fiber):
    """The mean error of a helix angle that is quartic in depth, and whose mean and slope vary slowly over the wall."""
    frames = interpolate_frames(weights, ventricle)
    around, along, depth = interpolate_coordinates(weights, ventricle)
    across, turn = 2 * depth - 1, 2 * np.pi * around
    # The helix may pass ±90° at the surfaces, so its angle is taken nearest to the rule's.
    helix = (angles_from_fibers(frames, fiber)[0] + across + np.pi / 2) % np.pi - np.pi / 2 - across
    regional = np.column_stack([along, np.cos(turn), np.sin(turn), np.cos(2 * turn), np.sin(2 * turn)])
    design = np.column_stack([np.vander(across, 5), regional, regional * across[:, None]])
    return angle_between(fibers_from_angles(frames, design @ np.linalg.lstsq(design, helix)[0]), fiber).mean()


def _degrees(first, second):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))
