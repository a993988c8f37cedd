"""Hearts with known fibers, scans of them, and how far a fit is from the truth."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.anatomy.ventricle import Ventricle
from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import interpolate_lines
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.field_heart import FieldHeart
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

from .frame import SHARED

MEASURED = {"dog": "dog", "dog-dense": "dog", "rabbit": "rabbit"}
"""The reference scans of measured hearts, and the mesh that holds each one's fibers."""


@dataclass(frozen=True, eq=False)
class Truth:
    """True fibers (n, 3) at positions (n, 3) in a ventricle's wall, with their volumes and the weights of its nodes."""

    ventricle: Ventricle
    positions: np.ndarray
    fibers: np.ndarray
    volumes: np.ndarray
    weights: object

    @classmethod
    def on(cls, ventricle, positions, fibers, volumes):
        # A sample of the wall gives its mean to a hundredth of a degree.
        some = np.random.default_rng(0).permutation(len(positions))[:40_000]
        weights, distance = Locator(ventricle.points, ventricle.tetrahedra).matrix(positions[some])
        near = distance < 1
        return cls(ventricle, positions[some][near], fibers[some][near], volumes[some][near], weights[near])

    def errors(self, field):
        return angle_between(interpolate_lines(self.weights, field.fiber), self.fibers)

    def mean(self, values, where=slice(None)):
        return float(np.average(values[where], weights=self.volumes[where]))

    def error(self, field, where=slice(None)):
        return self.mean(self.errors(field), where)

    def cones(self, field):
        """The mean error, the mean cone, and the share of the wall whose cone holds the truth."""
        errors, cones = self.errors(field), self.weights @ field.uncertainty
        return self.mean(errors), self.mean(cones), self.mean(errors <= cones)

    def nearest(self, node_values):
        return node_values[np.asarray(self.weights.argmax(axis=1)).ravel()]


@cache
def phantom(kind, **changes):
    """A closed-form heart, and its truth on the ventricle made from its 1 mm label image."""
    heart = make_phantom(kind, **changes)
    ventricle = ventricle_from_labels(*label_image(heart, 1.0))
    corners = ventricle.points[ventricle.tetrahedra]
    volumes = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / 6
    centres = corners.mean(axis=1)
    return heart, Truth.on(ventricle, centres, heart.fiber(centres), volumes)


@cache
def reference(name, right_wall=None):
    """A reference scan's truth, on the ventricle made from its labels."""
    ventricle = load_ventricle(SHARED / "scans" / name / "labels.nii.gz", right_wall=right_wall)
    return Truth.on(ventricle, *load_samples(truth_file(name)).quadrature())


@cache
def measured_heart(name):
    """The dog or the rabbit, to be scanned anew, and its truth."""
    truth = reference(name)
    layers, affine = read_labels(SHARED / "scans" / name / "labels.nii.gz")[:2]
    labels = layers[0].astype(np.uint8), affine
    return FieldHeart(truth_file(name), labels, landmarks=truth.ventricle.landmarks), truth


def any_heart(name):
    return measured_heart(name) if name in MEASURED else phantom(name)


def truth_file(name) -> Path:
    return SHARED / "hearts" / f"{MEASURED[name]}.vtu" if name in MEASURED else SHARED / "scans" / name / "truth.vtu"


def scan_files(name) -> list[Path]:
    folder = SHARED / "scans" / name
    files = [path for path in sorted(folder.iterdir()) if path.name.endswith((".nii.gz", ".nrrd")) or path.is_dir()]
    return [path for path in files if path.name != "labels.nii.gz"]


def write_phantom_mesh(heart, cells, path, *, with_fibers=False):
    """Write a phantom's wall as at least so many tetrahedra. Returns their number."""
    size = 4.0 * np.cbrt(len(heart.mesh(4.0)[1]) / cells)
    while len((mesh := heart.mesh(size))[1]) < cells:
        size *= 0.97
    write_mesh(Mesh.from_cells(*mesh, point_data={"fiber": heart.fiber(mesh[0])} if with_fibers else {}), path)
    return len(mesh[1])


def scan_and_fit(name, preset, method="mlfe", **acquisition):
    """The result of a new scan of one of `any_heart`, and the truth on its ventricle."""
    heart, truth = any_heart(name)
    scan = simulate_scan(heart, preset, **acquisition).scan
    return fit_scan(scan, truth.ventricle, FitSettings(method=method)), truth


def shift_error(name, scan, alignment):
    """The median distance in mm between the true and the found shifts of a reference scan's images in use."""
    rows = np.loadtxt(SHARED / "scans" / name / "true-shifts.csv", delimiter=",", skiprows=1)
    true = {(int(row[0]), int(row[1])): row[2:] for row in rows}
    wanted = np.array([true[image.slice, image.volume] for image in scan.images])
    return float(np.median(np.linalg.norm(alignment.shifts - wanted, axis=1)[alignment.used]))
