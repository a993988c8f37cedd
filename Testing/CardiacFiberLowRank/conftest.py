import pytest
from SlicerHost.libraries import pytest_pycollect_makemodule, qt_problem  # noqa: F401

if not qt_problem():
    from SlicerHost import application
    from SlicerHost.fixtures import open_panel, scene, slicer_application  # noqa: F401

MODULE = "CardiacFiberLowRank"


@pytest.fixture
def panel(open_panel):
    return open_panel(MODULE)


@pytest.fixture
def module(scene):
    return application.load_module(MODULE)
