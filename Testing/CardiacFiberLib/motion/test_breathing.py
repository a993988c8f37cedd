"""The resting position, from breathing whose true one is known."""

import numpy as np
import pytest

from CardiacFiberLib.motion.breathing import images_per_breath, resting_offsets

DIRECTION = np.array([0.6, 0.0, -0.8])


def centred(depths):
    return [np.outer(own - own.mean(), DIRECTION) for own in depths]


@pytest.mark.parametrize("sign", [-1, 1])
def test_free_breathing_rests_at_one_level_in_all_slices(sign):
    depths = sign * 10 * np.sin(np.random.default_rng(1).uniform(0, np.pi, (30, 80))) ** 6
    levels = depths.mean(axis=1) + resting_offsets(centred(depths)) @ DIRECTION
    assert levels.std() < 0.3 * depths.mean(axis=1).std()
    assert levels.mean() == pytest.approx(np.median(depths), abs=0.3)


def test_breath_holds_keep_their_mean_and_count_once():
    holds = np.random.default_rng(2).normal(0, 2, (40, 3, 9)).repeat(7, axis=2)
    offsets = np.array([resting_offsets(centred(depths)) for depths in holds])
    assert np.linalg.norm(offsets, axis=2).mean() < 0.1
    assert 4 < np.mean([images_per_breath(depths - depths.mean(axis=1, keepdims=True)) for depths in holds]) < 8


def test_a_still_heart_is_at_rest():
    assert not resting_offsets([np.zeros((7, 3)), np.zeros((0, 3))]).any()
