"""Which label is which tissue, on shapes in closed form."""

import numpy as np
import pytest

from CardiacFiberLib.anatomy.label_image import label_image
from CardiacFiberLib.anatomy.roles import find_regions
from CardiacFiberLib.anatomy.splitting import isolate_left_wall
from CardiacFiberLib.errors import RepairableError

X, Y, _ = np.indices((70, 50, 1)) * 2.0 - np.reshape([85, 49, 0], (3, 1, 1, 1))
LEFT, RIGHT = np.hypot(X, Y), np.hypot(X + 25, Y)
BLOOD, WALL = LEFT < 22, (LEFT >= 22) & (LEFT < 32)
RIGHT_BLOOD, RIGHT_WALL = (RIGHT < 36) & (LEFT >= 32), (RIGHT >= 36) & (RIGHT < 40) & (LEFT >= 32)


def regions_of(labels):
    return find_regions(label_image(labels.astype(np.uint8), np.diag([2, 2, 8, 1.0])), None, None, planar=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_tissues_are_known_by_shape_and_a_scar_is_wall(seed):
    scar = WALL & (X > 20) & (LEFT < 28)
    values = np.random.default_rng(seed).permutation(200)[:5] + 1
    regions = regions_of(np.select([scar, WALL, BLOOD, RIGHT_BLOOD, RIGHT_WALL], values))
    found = regions.wall, regions.blood, regions.right_cavity, regions.right_wall
    assert [mask.sum() for mask in found] == [mask.sum() for mask in (WALL, BLOOD, RIGHT_BLOOD, RIGHT_WALL)]


def test_two_walls_alike_are_left_to_the_user():
    with pytest.raises(RepairableError, match="Both 1 and 2") as refusal:
        regions_of(np.concatenate([WALL, 2 * WALL]))
    assert [choice for _, choice in refusal.value.choices] == [{"myocardium": "1"}, {"myocardium": "2"}]


def test_a_right_wall_with_the_left_walls_label_is_told_apart():
    regions = isolate_left_wall(regions_of(WALL | RIGHT_WALL), planar=True)
    assert regions.wall.sum() == pytest.approx(WALL.sum(), rel=0.05)
    assert regions.right_wall.sum() == pytest.approx(RIGHT_WALL.sum(), rel=0.2)
