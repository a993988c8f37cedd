import os
from pathlib import Path

import pytest

# The tests run a process to a core, so further threads would only get in each other's way.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "LP_NUM_THREADS"):
    os.environ.setdefault(name, "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share costly fixtures in one process, and leave the quick ones to even out the end."""
    quick = ("export", "field", "scan")
    items.sort(key=lambda item: any(folder in quick for folder in item.path.parts[-3:-1]))
    for item in items:
        group = "atlases" if item.path.parent.name == "lowrank" else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def shared():
    """The folder of reference scans, hearts and segmentations beside the checkout."""
    if not (SHARED / "scans").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the repository")
    return SHARED


@pytest.fixture(scope="session")
def phantom():
    """A heart in closed form with a 9.5 mm wall, regional variation, MD 1.45, FA 0.36 and sheetlets at 25°."""
    from CardiacFiberLib.simulation.phantom import make_phantom

    return make_phantom("clinic")


@pytest.fixture(scope="session")
def phantom_labels(phantom):
    """The phantom's labels (1 wall, 2 left blood, 3 right blood) in 1.5 mm voxels, and their affine."""
    from CardiacFiberLib.simulation.heart import label_image

    return label_image(phantom, 1.5)


@pytest.fixture(scope="session")
def phantom_ventricle(phantom_labels):
    """A coarse mesh of the phantom, made from its labels."""
    from CardiacFiberLib.anatomy.building import ventricle_from_labels

    return ventricle_from_labels(*phantom_labels, mesh_size=3.5)


@pytest.fixture(scope="session")
def phantom_field(phantom, phantom_ventricle):
    """The true fibers and tensors at that mesh's nodes."""
    from CardiacFiberLib.field.field import FiberField

    points = phantom_ventricle.points
    return FiberField(phantom_ventricle, phantom.fiber(points), tensor=phantom.tensor(points))


@pytest.fixture(scope="session")
def phantom_scan(phantom):
    """A small clinic scan of the phantom, 4 slices of 15 images, as `.scan`, with its true shifts as `.alignment`."""
    from CardiacFiberLib.simulation.scanner import simulate_scan

    return simulate_scan(phantom, "clinic", slices=4, directions=12, repeats=1, noise=3.0, dropouts=0.0)


@pytest.fixture(scope="session")
def phantom_result(phantom_scan, phantom_ventricle):
    """The default fit of that scan on that mesh."""
    from CardiacFiberLib.pipeline import fit_scan

    return fit_scan(phantom_scan.scan, phantom_ventricle)


@pytest.fixture(scope="session")
def result_folder(tmp_path_factory, phantom_result):
    """That fit as a folder, without a report. Tests must not change it."""
    from CardiacFiberLib.result.folder import save_result

    folder = tmp_path_factory.mktemp("fitted") / "result"
    save_result(phantom_result, folder, report=False)
    return folder


@pytest.fixture(scope="session")
def error_of(phantom):
    """A function from a field to its mean error against the phantom, or against another function of points."""
    import numpy as np

    from CardiacFiberLib.field.angles import angle_between

    def error(field, fiber=phantom.fiber, where=True):
        errors = angle_between(field.fiber, fiber(field.ventricle.points))
        return np.average(errors, weights=field.ventricle.node_volumes() * where)

    return error


@pytest.fixture(scope="session")
def case(tmp_path_factory, phantom_scan, phantom_labels):
    """The small scan and its labels as files, in a folder with a space and an accent in its name."""
    from types import SimpleNamespace

    from CardiacFiberLib.scan.formats.nifti import write_nifti, write_scan

    folder = tmp_path_factory.mktemp("case") / "Zoë 01"
    folder.mkdir()
    write_nifti(folder / "labels.nii.gz", *phantom_labels)
    return SimpleNamespace(folder=folder, scans=write_scan(phantom_scan.scan, folder), labels=folder / "labels.nii.gz")
