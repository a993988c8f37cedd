"""What each refinement of the default fit gains, measured by switching it off."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators import fiber_fit
from CardiacFiberLib.estimators.mlfe import correction, smooth_patches, wall_fit
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.registration import images, registered_scan, slices
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.signal import equations, footprint

from ..cases import reference, scan_and_fit, scan_files
from ..frame import table
from ..patients import fit_case

ORDER = 38
PATIENTS = ("p41-infarct-steam", "p49-dense-scar-se", "p77-diastole-steam", "p79-systole-se", "p70-systole")
REFERENCES = ("dog", "paper-perturbed")
DEEP_BREATHING = "paper-smooth, scanned anew"
_NONE = np.full((3, 3), 1e-4)


def _with(module, name, **changes):
    return patch.object(module, name, replace(getattr(module, name), **changes))


SWITCHES = {
    "Nothing": nullcontext,
    "Voxels finer than the anatomy's grid": lambda: patch.object(footprint.VoxelTable, "_sharpened", lambda _, *x: x),
    "The breathing's direction, from the anatomy": lambda: patch.object(
        registered_scan, "search_levels", lambda poses, *_: poses.motion
    ),
    "The resting position": lambda: patch.object(slices, "resting_offsets", lambda own: np.zeros((len(own), 3))),
    "Errors that a scan's edges share": lambda: _with(slices, "EDGES", scan_errors=_NONE),
    "Errors that a slice's edges share": lambda: _with(slices, "EDGES", slice_errors=_NONE),
    "A regional helix while images are registered": lambda: patch.object(images, "_with_regional_helix", lambda m: m),
    "The neighbouring tissue's anisotropy": lambda: _with(equations, "APPEARANCE", neighbour_mean_anisotropy=1e-4),
    "The variance from neighbouring tissue": lambda: patch.object(fiber_fit, "with_neighbour_variance", lambda m: m),
    "Local anisotropy in the signal model": lambda: patch.object(
        wall_fit.PatchLevels, "myocardium", lambda levels: levels.signal.myocardium
    ),
    "Angles that follow a lesion": lambda: _with(smooth_patches, "PATCHES", lesion_factor=1e-3),
    "The correction": lambda: _with(correction, "CORRECTION", typical_shares=(1e-6, 1e-6), iterations=0),
}


def section(run):
    assert run.shared
    switches, names = list(SWITCHES), (*PATIENTS, *REFERENCES, DEEP_BREATHING)
    if run.quick:
        switches, names = switches[:2], names[:1]
    found = np.reshape(run.map(_fit, list(product(switches, names))), (len(switches), len(names), 2))
    rows = []
    for switch, (errors, kept) in zip(switches, found.swapaxes(1, 2), strict=True):
        loss = errors - found[0, :, 0]
        worst = f"{loss.max():+.1f}", names[loss.argmax()]
        rows.append([switch, f"{loss.mean():+.2f}", *worst, f"{np.nanmean(kept):.0%}"])
    rows[0][1:4] = None, None, None
    return f"""## What each refinement gains

Each is switched off in turn, on {len(names)} scans that were used in tuning: routine scans and a patient with their
cine labels, the dog and the paper's phantoms. The figures are the change in the error. A refinement stays if it gains
0.2° on average, guards a worst case or keeps an infarct.

{table(["Without", "Mean", "Worst", "In", "Infarcts' change kept"], rows)}"""


def _fit(job):
    """The mean error, and the share of an infarct's change that is kept. Both are NaN for a scan that is refused."""
    switch, name = job
    with SWITCHES[switch]():
        if name in PATIENTS:
            found = fit_case("cine", name, None) or {}
            return found.get("error", np.nan), found.get("kept", np.nan)
        try:
            if name == DEEP_BREATHING:
                result, truth = scan_and_fit("smooth", "paper", seed=1)
                return truth.error(result.field), np.nan
            truth = reference(name)
            return truth.error(fit_scan(read_scan(scan_files(name)), truth.ventricle).field), np.nan
        except InputError:
            return np.nan, np.nan
