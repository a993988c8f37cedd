"""Run INDI on one slice: python run_indi.py SLICE.npz OUT.npz, in an empty folder that INDI may write to.

This runs in INDI's own environment, so it imports nothing from this project. It calls the steps of INDI's program
that need no window, with the settings of INDI's template.
"""

import logging
import sys
import time
from importlib.metadata import version

import numpy as np
import pandas
from indi.extensions.image_registration import get_ref_image, get_registration_mask, registration_loop
from indi.extensions.tensor_fittings import dipy_tensor_fit
from scipy import ndimage, stats

SETTINGS = {
    "registration": "elastix_non_rigid",
    "registration_speed": "fast",
    "registration_reference_method": "best",
    "registration_mask_scale": 1.0,
    "complex_data": False,
    "debug": False,
}
MARKED = 3  # the z-score of an image's residual at which INDI's viewer colours it red, for the user to remove
LOG = logging.getLogger("INDI")


def register(table, settings):
    """Returns the table with its images registered, and the index of the image that INDI chose as the reference."""
    info = {"img_size": table["image"][0].shape}
    reference = get_ref_image(table, 0, settings, LOG)
    region = get_registration_mask(info, settings)[0]
    return registration_loop(table, reference, region, info, settings, LOG)[0], reference["index"]


def fit(table, wall, settings, method):
    """Returns the tensors (rows, columns, 3, 3) in mm²/s, and each kept image's mean residual in the wall."""
    info = {"img_size": wall.shape, "n_slices": 1}
    fitted = dipy_tensor_fit([0], table, info, settings, wall[None].astype(np.uint8), None, LOG, method, True)
    return fitted[0][0], fitted[2][0]


def fit_without_marked(table, wall, settings):
    """Remove the marked images as a user would, and look again until none is marked."""
    while True:
        tensors, residuals = fit(table, wall, settings, "NLLS")
        marked = np.abs(stats.zscore(residuals)) > MARKED
        if not marked.any():
            return tensors
        table = table[~marked]


def main(source, target):
    given = np.load(source)
    settings = SETTINGS | {"sequence_type": str(given["sequence"])}
    images = np.ascontiguousarray(given["images"])  # ITK would transpose an array in Fortran's order
    columns = {"image": list(images), "diffusion_direction": list(given["directions"])}
    columns |= {"b_value": given["b"], "b_value_original": given["b"], "bmatrix": None}
    table = pandas.DataFrame(columns | {"slice_integer": 0, "to_be_removed": False})
    register(table[:1].copy(), settings)  # ITK loads its libraries on first use, which counts as start-up

    start = time.process_time()
    table, reference = register(table, settings)
    registration = time.process_time() - start

    # The user would draw the wall where the reference shows it, and INDI then crops the images to it.
    wall = ndimage.shift(given["wall"].astype(float), given["shifts"][reference], order=1) >= 0.5
    (window,) = ndimage.find_objects(ndimage.binary_dilation(wall, iterations=3).astype(int))
    table["image"] = [image[window] for image in table["image"]]
    found = {"reference": reference, "wall": wall, "version": version("indi")}
    for name, fitter in (("default", fit_without_marked), ("robust", lambda *inputs: fit(*inputs, "RNLLS")[0])):
        start = time.process_time()
        found[name] = np.zeros((*wall.shape, 3, 3))
        found[name][window] = fitter(table, wall[window], settings)
        found[f"{name}_seconds"] = registration + time.process_time() - start
    np.savez(target, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
