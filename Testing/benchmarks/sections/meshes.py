"""The meshes of both ventricles that routine labels give, and the fibers in a right wall that was built."""

import hashlib

import nibabel
import numpy as np

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.facets import tag_facets
from CardiacFiberLib.anatomy.ventricle import RIGHT_WALL
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.meshes.mesh import signed_volumes
from CardiacFiberLib.meshes.quality import count_pinches, dihedral_angles
from CardiacFiberLib.meshes.smoothing import without_slivers

from ..cases import Truth, scan_files, truth_file
from ..frame import SHARED, table
from ..patients import case_names, figures, fit_cases, folder_of

ORDER = 68
FITTED = ("p12-diastole-se", "p41-infarct-steam", "p74-systole-se", "p80-diastole-steam")
RIGHT_BLOOD = 3


def section(run):
    names = {}
    for name in (*case_names("routine"), *case_names("patients")) if run.shared else ():
        names.setdefault(hashlib.sha256(labels_of(name)[0].tobytes()).digest(), name)
    chosen, fitted = list(names.values())[: 2 if run.quick else None], FITTED[: 1 if run.quick else None]
    meshes = run.map(measure_mesh, chosen)
    built = [one for one in meshes if one]
    sound, filled, before, smallest, largest = np.transpose(built)
    rows = [
        ["With an open right cavity", f"{len(built)} of {len(meshes)}"],
        ["Sound", f"{sound.sum():.0f} of {len(built)}"],
        ["Right blood that lies in the mesh", f"{np.median(filled):.1%}, at most {filled.max():.1%}"],
        ["Smallest dihedral angle of any fit's mesh", f"{before.min():.1f}°"],
        ["Dihedral angles of all exported meshes", f"{smallest.min():.1f}° to {largest.max():.1f}°"],
    ]
    alone = fit_cases(run, [("cine", name) for name in fitted])
    pairs = [
        [
            name,
            *(
                f"{one[key]:.{digits}f}"
                for key, digits in (("error", 1), ("md", 3))
                for one in (alone["cine", name], both)
            ),
        ]
        for name, both in zip(fitted, run.map(fit_both, fitted), strict=True)
    ]
    error, cone, held = dog_right_wall()
    return f"""## Meshes for mechanics

Each distinct set of cine labels of the routine and the patients' scans was meshed with `--right-wall auto`, which
builds the right wall. A mesh is sound if its volumes are positive, its boundary nowhere touches itself, and each
endocardium and the epicardium is one piece without a hole or a handle. The wall's construction was developed on these
labels.

{table(["Meshes of both ventricles", ""], rows)}

The left wall's mean fiber error in degrees, and its MD, without and with the built wall:

{table(["Scan", "Error, alone", "With it", "MD, alone", "With it"], pairs)}

The dog's scan was fitted without its right wall's label. That wall is 10 mm thick, so the built one fills only its
inner third. There the fibers are {error:.0f}° off, and their cones of {cone:.0f}° hold {held:.0%} of the truth. The
cones' allowance for an unknown thickness was added after this heart had shown the need."""


def labels_of(name):
    image = nibabel.load(folder_of(name) / "cine-labels.nii.gz")
    return np.asarray(image.dataobj), image.affine


def measure_mesh(name):
    """Whether it is sound, the share of the right blood in it, and its angles. None without a right wall."""
    ventricle = cf.load_ventricle(folder_of(name) / "cine-labels.nii.gz", right_wall="auto")
    if RIGHT_WALL not in ventricle.region:
        return None
    facets, cells = tag_facets(ventricle), ventricle.tetrahedra
    points = without_slivers(ventricle.points, cells, facets.triangles, facets.tags)
    surfaces = {name: surface.triangles for name, surface in facets.surfaces()}
    floor = surfaces.get("apical_cut", [])
    # A disc has the Euler number 1, and a tube that reaches a ring's lower end 0.
    sides = [surfaces[name] for name in ("lv_endocardium", "rv_endocardium", "epicardium")]
    whole = all(euler_number(side) == (not np.isin(side, floor).any()) for side in sides)
    sound = whole and not count_pinches(facets.triangles) and signed_volumes(points, cells).min() > 0
    labels, affine = labels_of(name)
    blood = nibabel.affines.apply_affine(affine, np.argwhere(labels == RIGHT_BLOOD)[::7])
    before, after = (dihedral_angles(nodes, cells) for nodes in (ventricle.points, points))
    return sound, np.mean(ventricle.locator.cells(blood) >= 0), before.min(), after.min(), after.max()


def euler_number(triangles):
    edges = np.sort([triangles, np.roll(triangles, 1, axis=1)], axis=0).astype(np.int64)
    return len(np.unique(triangles)) - len(np.unique(edges[0] << 32 | edges[1])) + len(triangles)


def fit_both(name):
    folder = folder_of(name)
    return figures(name, cf.fit(folder / "dwi.nii.gz", folder / "cine-labels.nii.gz", right_wall="auto"))


def dog_right_wall():
    """The mean error, the mean cone and the share of the truth that the cones hold, in the built wall."""
    image = nibabel.load(SHARED / "scans" / "dog" / "labels.nii.gz")
    labels = np.asarray(image.dataobj)
    without_wall = nibabel.Nifti1Image(labels * (labels <= RIGHT_BLOOD), image.affine)
    field = cf.fit(scan_files("dog"), without_wall, right_wall="auto").field
    truth = Truth.on(field.ventricle, *load_samples(truth_file("dog")).quadrature())
    errors, cones = truth.errors(field), truth.weights @ field.uncertainty
    return [truth.mean(values, truth.nearest(field.ventricle.is_built)) for values in (errors, cones, errors <= cones)]
