"""The Matérn correlation against its general form."""

import numpy as np
import pytest
from scipy.special import gamma, kv

from CardiacFiberLib.matern import matern


def test_it_is_the_bessel_form_of_order_three_halves():
    first, second = np.random.default_rng(0).normal(0, 10, (2, 8, 3))
    scaled = np.sqrt(2 * 1.5) * np.linalg.norm(first[:, None] - second, axis=-1) / 12
    assert matern(first, second, 12) == pytest.approx(2**-0.5 / gamma(1.5) * scaled**1.5 * kv(1.5, scaled))
