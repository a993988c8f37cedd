"""The user's choices of images."""

import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.registration.registered_scan import register_images, register_slices


def test_dropping_every_image_is_refused(phantom_scan, phantom_ventricle):
    scan = phantom_scan.scan
    with pytest.raises(InputError, match="No image is left"):
        register_images(register_slices(scan, phantom_ventricle, range(len(scan.images))))
