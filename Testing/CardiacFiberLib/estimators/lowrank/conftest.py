import numpy as np
import pytest

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.estimators.lowrank.building import ModelSettings, atlas_of, member_of
from CardiacFiberLib.estimators.lowrank.heart import heart_from_field
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.meshes.grid import unit
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_family


@pytest.fixture(scope="session")
def family():
    """Six phantoms of one family and of different shapes. The last is never trained on."""
    return make_family(6, seed=11)


@pytest.fixture(scope="session")
def true_fields(family):
    ventricles = [ventricle_from_labels(*label_image(phantom, 1.5), mesh_size=3.5) for phantom in family]
    return [FiberField(wall, phantom.fiber(wall.points)) for phantom, wall in zip(family, ventricles, strict=True)]


@pytest.fixture(scope="session")
def noisy_fields(true_fields):
    """The same with 7° of noise in each direction, and random signs."""
    rng = np.random.default_rng(1)
    fields = []
    for field in true_fields:
        noisy = unit(field.fiber + rng.normal(0, np.radians(7), field.fiber.shape))
        fields.append(FiberField(field.ventricle, noisy * rng.choice([-1, 1], (len(noisy), 1))))
    return fields


@pytest.fixture(scope="session")
def members(noisy_fields):
    return [member_of(heart_from_field(field, f"heart {n}"), with_grid=True) for n, field in enumerate(noisy_fields, 1)]


@pytest.fixture(scope="session", params=["pgd", "pod"])
def atlas(request, atlases):
    return atlases[request.param]


@pytest.fixture(scope="session")
def atlases(members):
    return {method: atlas_of(members[:5], ModelSettings(method)) for method in ("pgd", "pod")}
