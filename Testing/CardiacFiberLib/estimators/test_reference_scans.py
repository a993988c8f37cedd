"""Scans that were simulated apart from this program, of phantoms and of measured hearts."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.cases import Truth, scan_files, shift_error, truth_file

from CardiacFiberLib.anatomy.ventricle import RIGHT_WALL
from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.settings import FitSettings

LIMITS = {"paper-smooth": 3.0, "paper-perturbed": 3.5, "clinic": 2.5, "clinic-scar": 2.3, "dog": 9.1, "rabbit": 18.6}


def truth_of(shared, name, **options):
    ventricle = load_ventricle(shared / "scans" / name / "labels.nii.gz", **options)
    return Truth.on(ventricle, *load_samples(truth_file(name)).quadrature())


@pytest.mark.parametrize("name", LIMITS)
def test_the_default_meets_its_aims(shared, name):
    truth, scan = truth_of(shared, name), read_scan(scan_files(name))
    result = fit_scan(scan, truth.ventricle)
    error, cone, held = truth.cones(result.field)
    assert error < LIMITS[name]
    assert shift_error(name, scan, result.alignment) < 0.3
    assert cone < 3.5 * error
    assert held > 0.85
    if name == "clinic":
        row = Measures(result.field, scan, result.alignment).wall_row
        assert np.all(np.abs([row["md"] - 1.45, row["fa"] - 0.36, row["e2a"] - 25]) < [0.07, 0.03, 5])
    if name == "paper-smooth":
        published = fit_scan(scan, truth.ventricle, FitSettings(method="published", patches=5)).field
        assert truth.error(published) < 6
        assert published.parameters["diffusivities"] == pytest.approx([1.6, 1.0], rel=0.05)


def test_a_dense_volume_gives_both_walls_and_a_few_slices_leave_the_right_one_to_the_rule(shared):
    truth, scan = truth_of(shared, "dog-dense", right_wall="4"), read_scan(scan_files("dog-dense"))
    right = truth.nearest(truth.ventricle.region) == RIGHT_WALL
    dense = fit_scan(scan, truth.ventricle).field
    assert truth.error(dense) < 3
    assert truth.error(dense, right) < 4.2

    few = read_scan(scan_files("dog"))
    few = replace(few, images=tuple(image for image in few.images if image.slice == 2))
    ventricle = load_ventricle(shared / "scans" / "dog" / "labels.nii.gz", right_wall="4", mesh_size=3.5)
    sparse = fit_scan(few, ventricle)
    assert "follows a rule" in " ".join(sparse.warnings)
    assert np.all(ventricle.region[~sparse.field.measured] == RIGHT_WALL)
    assert sparse.field.uncertainty[~sparse.field.measured].mean() > 35
