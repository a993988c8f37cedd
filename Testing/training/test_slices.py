"""The slices on which the network is trained."""

import numpy as np
from scipy.special import expit

from CardiacFiberLib.segmentation.network import CAVITY, SOLID, anisotropy_terms, predict
from training.slices.canvas import fiber_anisotropy
from training.slices.examples import draw_example


def test_the_five_components_give_the_traceless_part_of_the_diffusivity():
    vectors = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    fiber, gradient = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    diffusivity = np.sum(fiber_anisotropy(*fiber) * anisotropy_terms(*gradient), axis=0)
    assert np.allclose(diffusivity, np.sum(fiber * gradient, axis=0) ** 2 - 1 / 3, atol=1e-6)


def test_the_shipped_weights_belong_to_these_slices():
    rng = np.random.default_rng(12345)
    overlap = total = 0
    for _ in range(20):
        inputs, targets = draw_example(rng)
        found, true = ((maps[SOLID] > 0.5) & (maps[CAVITY] < 0.5) for maps in (expit(predict(inputs)), targets))
        overlap, total = overlap + 2 * np.sum(found & true), total + found.sum() + true.sum()
    assert overlap / total > 0.88
