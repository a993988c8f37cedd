import pytest

from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan


@pytest.fixture(scope="session")
def measured(phantom_field):
    """A function that scans the phantom, with other `tissue` if given, and measures it at its true position."""

    def measure(tissue=None, slices=(0.45, 0.6), **acquisition):
        simulated = simulate_scan(make_phantom("clinic", **tissue or {}), "clinic", slices=slices, **acquisition)
        field = FiberField(phantom_field.ventricle, phantom_field.fiber, uncertainty=5 + 0 * phantom_field.helix_angle)
        return Measures(field, simulated.scan, simulated.alignment)

    return measure


@pytest.fixture(scope="session")
def plain(measured):
    """The measures of two mid-ventricular slices without artefacts."""
    return measured()
