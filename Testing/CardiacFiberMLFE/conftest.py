import pytest
from SlicerHost import application
from SlicerHost.fixtures import open_panel, scene, slicer_application  # noqa: F401

MODULE = "CardiacFiberMLFE"


@pytest.fixture
def panel(open_panel):  # noqa: F811
    return open_panel(MODULE)


@pytest.fixture
def module(scene):  # noqa: F811
    return application.load_module(MODULE)


@pytest.fixture
def logic(module):
    return module.CardiacFiberMLFELogic()
