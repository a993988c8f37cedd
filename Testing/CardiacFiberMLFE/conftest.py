from pathlib import Path

import pytest
from SlicerHost.libraries import pytest_pycollect_makemodule, qt_problem  # noqa: F401

if not qt_problem():
    from SlicerHost import application
    from SlicerHost.fixtures import open_panel, renderer, scene, slicer_application  # noqa: F401

MODULE = "CardiacFiberMLFE"


@pytest.fixture
def panel(open_panel):
    return open_panel(MODULE)


@pytest.fixture
def module(scene):
    return application.load_module(MODULE)


@pytest.fixture
def logic(module):
    return module.CardiacFiberMLFELogic()


@pytest.fixture(scope="session")
def small_scene():
    """A scene of format 1, with a scan, an anatomy and a fit of three slices of the hypertrophic phantom."""
    return Path(__file__).with_name("synthetic-scene-v1.mrb")
