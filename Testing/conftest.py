from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
