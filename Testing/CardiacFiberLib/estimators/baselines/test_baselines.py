"""Voxelwise tensors and their interpolation."""

import pytest

from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.scanner import simulate_scan


@pytest.mark.parametrize(("method", "limit"), [("clti", 7), ("voxelwise", 10)])
def test_a_baseline_is_right_where_it_measures_a_still_heart(method, limit, phantom, phantom_ventricle, error_of):
    scan = simulate_scan(phantom, "clinic", noise=2.0, repeats=1, breathing=0.0).scan
    field = fit_scan(scan, phantom_ventricle, FitSettings(method=method)).field
    assert error_of(field, where=True if field.measured is None else field.measured) < limit
    assert method == "clti" or 0.2 < field.measured.mean() < 0.7
