"""INDI beside this program, on the same single slices of routine scans."""

import hashlib
import os
import shutil
import subprocess
import time
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import interpolate_lines
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.scan.gradients import fsl_axes

from ..frame import ROOT, Unavailable, table
from ..page import in_short

ORDER = 53
CASES = {
    "p41-infarct-steam": "steam",
    "p77-diastole-unfilled": "steam",
    "p58-infarct-se": "se",
    "p79-diastole-se": "se",
}
VARIABLE = "INDI_PYTHON"
RUNNER = Path(__file__).parents[1] / "run_indi.py"
KEPT = ROOT / "build" / "indi"
NEAR_PLANE = 2.0  # mm from the slice's middle within which fibers are compared
OFFSETS = np.linspace(-2.5, 2.5, 11)  # mm from where INDI's reference image shows the heart
INDI_FITS = {"default": "INDI, true mask", "robust": "INDI, true mask, robust fit"}
OUR_ANATOMIES = {"mask.nii.gz": "CardiacFiber, true mask", None: "CardiacFiber, no anatomy"}


def section(run):
    slices = [_Slice(run.shared / "routine" / case, run.scratch) for case in list(CASES)[-1 if run.quick else 0 :]]
    if not os.environ.get(VARIABLE) and not all(one.kept.exists() for one in slices):
        raise Unavailable(f"set {VARIABLE} to the Python of an environment that has INDI")
    figures = [theirs | ours for theirs, ours in zip(run.map(_indi, slices), run.map(_ours, slices), strict=True)]
    truths = np.array([[one.truth[name][one.near].mean() for name in ("md", "fa")] for one in slices])
    errors, measures = [], [["Truth", *(f"{md:.2f}, {fa:.2f}" for md, fa in truths), None, None]]
    for tool in figures[0]:
        error, md, fa, seconds = np.array([own[tool] for own in figures]).T
        errors.append([tool, *error, error.mean(), seconds.mean()])
        off = f"{100 * np.abs(md / truths[:, 0] - 1).mean():.0f} %", f"{np.abs(fa - truths[:, 1]).mean():.3f}"
        measures.append([tool, *(f"{one:.2f}, {other:.2f}" for one, other in zip(md, fa, strict=True)), *off])
    names = [one.name for one in slices]
    short = f"In single slices with their mask, {errors[2][-2]:.1f}° against INDI's {errors[0][-2]:.1f}°."
    return f"""## Comparison with INDI
{in_short(short)}

[INDI](https://github.com/ImperialCollegeLondon/INDI) {np.load(slices[0].kept)["version"]} and this program were each
given only the middle slice of {len(slices)} routine scans. INDI ran its non-rigid registration and its nonlinear tensor
fit with the settings of its template. Its user removes bad images by eye. In that user's place, the images that its
viewer marks in red were removed, again and again until none was marked; or else its robust fit (RNLLS) took all images.
A user draws the wall on INDI's registered images. So, in INDI's favour, its mask and the truth were moved within the
plane to where its error is least.

Fibers are compared at the true points within {NEAR_PLANE:g} mm of the slice's middle, at which INDI's tensors are
interpolated between the wall's pixels. INDI does not smooth them, whereas this program fits a field. The processor time
is that of one slice on one thread, without start-up or output. INDI's also leaves out its user's work.

{table(["Mean error (°)", *names, "Mean", "Processor time (s)"], errors)}

MD and FA are each program's means over the wall. INDI's are over all pixels of the mask, also those at its edges.

{table(["MD, FA", *names, "MD: mean distance", "FA: mean distance"], measures)}"""


class _Slice:
    """The middle slice of a routine scan, as files for both programs, with its truth."""

    def __init__(self, source, scratch):
        self.name, self.folder = source.name, scratch / f"indi-{source.name}"
        self.folder.mkdir()
        scan, mask = nibabel.load(source / "dwi.nii.gz"), nibabel.load(source / "slice-mask.nii.gz")
        k = scan.shape[2] // 2
        scan, mask = scan.slicer[:, :, k : k + 1], mask.slicer[:, :, k : k + 1]
        nibabel.save(scan, self.folder / "dwi.nii.gz")
        nibabel.save(mask, self.folder / "mask.nii.gz")
        for ending in ("bval", "bvec", "json"):
            shutil.copyfile(source / f"dwi.{ending}", self.folder / f"dwi.{ending}")

        self.truth, to_pixels = dict(np.load(source / "truth.npz")), np.linalg.inv(scan.affine)
        self.pixels = nibabel.affines.apply_affine(to_pixels, self.truth["points"])
        self.shifts, self.spacing = self.truth["shifts"][k] @ to_pixels[:3, :3].T, np.array(scan.header.get_zooms()[:3])
        self.near = np.abs(self.pixels[:, 2]) * self.spacing[2] < NEAR_PLANE
        self.wall = mask.get_fdata()[:, :, 0].T > 0
        inputs = {
            "images": scan.get_fdata(dtype=np.float32)[:, :, 0].T,
            "wall": self.wall,
            "b": np.loadtxt(source / "dwi.bval"),
            "directions": (fsl_axes(scan.shape[:3], scan.affine) @ np.loadtxt(source / "dwi.bvec")).T,
            "shifts": self.shifts[:, 1::-1],
            "sequence": np.array(CASES[source.name]),
        }
        np.savez(self.folder / "indi.npz", **inputs)
        # INDI takes minutes, so its output is kept for as long as its inputs and the runner stay the same.
        key = hashlib.sha256(RUNNER.read_bytes() + b"".join(values.tobytes() for values in inputs.values()))
        self.kept = KEPT / f"{self.name}-{key.hexdigest()[:16]}.npz"


def _indi(one):
    """The fiber error, MD, FA and processor time of each of INDI's fits."""
    if not one.kept.exists():
        command = [Path(os.environ[VARIABLE]).absolute(), RUNNER, "indi.npz", "found.npz"]
        subprocess.run(command, cwd=one.folder, check=True, stdout=subprocess.DEVNULL)
        KEPT.mkdir(parents=True, exist_ok=True)
        shutil.move(one.folder / "found.npz", one.kept)
    found, figures = np.load(one.kept), {}
    # Through the plane INDI corrects nothing, so it sees the level at which the heart lay in most images.
    near = np.abs(one.pixels[:, 2] + np.median(one.shifts[:, 2])) * one.spacing[2] < NEAR_PLANE
    shifts = one.shifts[found["reference"], :2] + np.array(list(product(OFFSETS, repeat=2))) / one.spacing[:2]
    for name, label in INDI_FITS.items():
        tensors = 1000 * found[name]
        best = min(_measure(tensors, one, near, shift) for shift in shifts)
        figures[label] = *best, float(found[f"{name}_seconds"])
    return figures


def _measure(tensors, one, near, shift):
    """The fiber error, MD and FA of a map of tensors in which the heart is moved by `shift` columns and rows."""
    wall = ndimage.shift(one.wall.astype(float), shift[::-1], order=1) >= 0.5
    nearest = tuple(ndimage.distance_transform_edt(~wall, return_distances=False, return_indices=True))
    components, places = tensors[nearest].reshape(*wall.shape, 9).T, (one.pixels[near, :2] + shift).T
    between = np.array([ndimage.map_coordinates(plane, places, order=1) for plane in components])
    fibers = np.linalg.eigh(between.T.reshape(-1, 3, 3))[1][..., 2]
    values = np.maximum(np.linalg.eigvalsh(tensors[wall]), 1e-9)
    fa = np.sqrt(1.5 * values.var(axis=1) / np.mean(values**2, axis=1))
    return angle_between(fibers, one.truth["fiber"][near]).mean(), values.mean(), fa.mean()


def _ours(one):
    """The same figures of this program's fits."""
    figures = {}
    for anatomy, label in OUR_ANATOMIES.items():
        start = time.process_time()
        result = cf.fit(one.folder / "dwi.nii.gz", anatomy and one.folder / anatomy)
        row, seconds = result.measures.wall_row, time.process_time() - start
        field = result.field
        weights = Locator(field.ventricle.points, field.ventricle.tetrahedra).matrix(one.truth["points"][one.near])[0]
        error = angle_between(interpolate_lines(weights, field.fiber), one.truth["fiber"][one.near]).mean()
        figures[label] = error, row["md"], row["fa"], seconds
    return figures
