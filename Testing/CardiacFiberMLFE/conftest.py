from types import SimpleNamespace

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


@pytest.fixture(scope="session")
def case(tmp_path_factory, phantom, phantom_scan, phantom_labels):
    """The small scan and its labels as files, in a folder with a space and an accent in its name."""
    from CardiacFiberLib.scan.nifti import write_scan
    from CardiacFiberLib.scan.nifti_file import write_nifti

    folder = tmp_path_factory.mktemp("case") / "Zoë 01"
    folder.mkdir()
    write_nifti(folder / "labels.nii.gz", *phantom_labels)
    return SimpleNamespace(folder=folder, scans=write_scan(phantom_scan.scan, folder), labels=folder / "labels.nii.gz")
