"""Regions of interest in the routine infarcts, and what DIPY makes of the exported images."""

import nibabel
import numpy as np
from scipy.spatial import KDTree

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between

from ..frame import SHARED, Unavailable, table

ORDER = 2.5
INFARCTS = ("p41-infarct-steam", "p49-dense-scar-se", "p58-infarct-se")
ZONES = {1: "core", 3: "remote"}


def section(run):
    try:
        import dipy  # noqa: F401
    except ImportError:
        raise Unavailable("it needs DIPY, from the dependency group benchmark") from None
    names = [name for name in INFARCTS if (run.shared / "routine" / name).is_dir()]
    cases = [(name, False) for name in names] + [(names[0], True)]
    found = run.map(measure_case, [(*case, run.scratch / f"regions-{place}") for place, case in enumerate(cases)])
    zones = [row for (_, mirrored), (rows, _) in zip(cases, found, strict=True) if not mirrored for row in rows]
    header = ["Scan", "Zone", "MD", "FA", "Right-handed share", "True", "Left-handed share", "True"]
    exported = [
        [name + ", stored mirrored" * mirrored, *one[1]] for (name, mirrored), one in zip(cases, found, strict=True)
    ]
    return f"""## Regions of interest

The three transmural infarcts of the routine scans, fitted with cine labels, and with their zones on the cine's grid as
`--roi`. MD and FA are given against the truth within the slices, and the shares with their 95 % intervals.

{table(header, zones)}

`export` then wrote each result's slices, which are all oblique. These are the mean fiber errors in degrees within the
exported masks: of the exported tensors, which are those of the unsmoothed maps, and of DIPY's default tensor fit to the
exported images.

{table(["Scan", "Exported tensors", "DIPY"], exported)}"""


def measure_case(job):
    name, mirrored, out = job
    folder = SHARED / "routine" / name
    truth, zones = np.load(folder / "truth.npz"), nibabel.load(folder / "zones.nii.gz")
    scan = mirrored_scan(folder) if mirrored else folder / "dwi.nii.gz"
    result = cf.fit(scan, folder / "cine-labels.nii.gz", roi=folder / "zones.nii.gz")
    voxels = np.rint(nibabel.affines.apply_affine(np.linalg.inv(zones.affine), truth["points"])).astype(int)
    zone, rows = np.asarray(zones.dataobj)[*voxels.T] * truth["in_slice"], []
    for row in (row for row in result.rois if row["roi"] in ZONES):
        md, fa, helix = (truth[key][zone == row["roi"]] for key in ("md", "fa", "helix_angle"))
        rows.append([name, ZONES[row["roi"]], f"{row['md'] / md.mean() - 1:+.1%}", f"{row['fa'] - fa.mean():+.3f}"])
        for key, held in (("right_handed_share", helix > 30), ("left_handed_share", helix < -30)):
            rows[-1] += [f"{row[key]:.2f} ± {row[f'{key}_ci95']:.2f}", f"{held.mean():.2f}"]
    errors = [fiber_errors(one, KDTree(truth["points"]), truth["fiber"]) for one in cf.export(result, out)]
    return rows, np.hstack(errors).mean(axis=1).tolist()


def mirrored_scan(folder):
    """The same scan with its first axis reversed. FSL's vectors stay as they are."""
    image = nibabel.load(folder / "dwi.nii.gz").slicer[::-1]
    table = {"bvals": np.loadtxt(folder / "dwi.bval"), "bvecs": np.loadtxt(folder / "dwi.bvec").T}
    return cf.Scan.from_arrays(image.get_fdata(), image.affine, thickness=8, **table)


def fiber_errors(folder, tree, fibers):
    """The angles (2, pixels) to the truth of a slice's exported tensors, and of DIPY's from its images."""
    from dipy.core.gradients import gradient_table
    from dipy.io.gradients import read_bvals_bvecs
    from dipy.reconst.dti import TensorModel

    image, mask = nibabel.load(folder / "dwi.nii.gz"), nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    bvals, bvecs = read_bvals_bvecs(str(folder / "dwi.bval"), str(folder / "dwi.bvec"))
    fit = TensorModel(gradient_table(bvals, bvecs=bvecs)).fit(image.get_fdata(), mask=mask)
    axes = image.affine[:3, :3] / np.linalg.norm(image.affine[:3, :3], axis=0)
    tensors = nibabel.load(folder / "tensor.nii.gz").get_fdata()[mask][:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    true = fibers[tree.query(nibabel.affines.apply_affine(image.affine, np.argwhere(mask)))[1]]
    return [angle_between(one, true) for one in (np.linalg.eigh(tensors)[1][..., 2], fit.evecs[mask][..., 0] @ axes.T)]
