"""The user's choices of images."""

import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.placement.placed_scan import locate_slices, refine_placement


def test_dropping_every_image_is_refused(phantom_scan, phantom_ventricle):
    scan = phantom_scan.scan
    with pytest.raises(InputError, match="No image is left"):
        refine_placement(locate_slices(scan, phantom_ventricle, range(len(scan.images))))
