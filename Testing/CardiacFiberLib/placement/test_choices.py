"""The user's choices of images, after the placement."""

from dataclasses import replace

import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.placement.placed_scan import locate_slices, refine_placement


@pytest.fixture(scope="module")
def placed(phantom_scan, phantom_ventricle):
    return refine_placement(locate_slices(phantom_scan.scan, phantom_ventricle))


def test_a_coarse_image_is_not_trusted_if_one_of_its_parts_is_dropped(placed):
    owner = placed.coarse.owner.copy()
    owner[6] = 5
    chosen = replace(placed, coarse=replace(placed.coarse, owner=owner)).with_choices({5: False, 6: True})
    assert placed.model.trusted[5]
    assert not chosen.model.trusted[5]
    assert chosen.rejected[5:7] == ("dropped by the user", "")


def test_dropping_every_image_is_refused(placed):
    with pytest.raises(InputError, match="No image is left"):
        placed.with_choices(dict.fromkeys(range(len(placed.rejected)), False))
