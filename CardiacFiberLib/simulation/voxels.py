"""What the voxels of a slice contain, and the signal that they give."""

from dataclasses import dataclass

import numpy as np

from .body import TISSUES, Body
from .heart import LEFT_BLOOD, RIGHT_BLOOD, RIGHT_WALL, WALL, Heart, to_heart

WALL_SIGNAL = 100.0
_BLOOD_SIGNAL = 260.0
# Flow dephases blood far faster than diffusion would.
_BLOOD_DIFFUSIVITY = 9.0


@dataclass(frozen=True, eq=False)
class Content:
    """The tissues in each voxel of one image.

    pixel, tensor, weight: of each sample in muscle, (samples,), (samples, 3, 3) and (samples,). The weight is the
        share of a voxel that the sample stands for, times its brightness.
    blood: (pixels,) the fraction of blood. others: (pixels, tissues) likewise of `TISSUES`, times their texture.
    """

    pixel: np.ndarray
    tensor: np.ndarray
    weight: np.ndarray
    blood: np.ndarray
    others: np.ndarray

    @property
    def muscle(self) -> np.ndarray:
        """The fraction (pixels,) of muscle, times its brightness."""
        return np.bincount(self.pixel, self.weight, len(self.blood))

    def heart_signal(self, b: float, direction: np.ndarray, blood_gain: np.ndarray | float) -> np.ndarray:
        """Sum the Stejskal-Tanner signal S₀ exp(-b gᵀDg) of muscle and blood over each voxel. Returns (pixels,)."""
        diffusivity = self.tensor.reshape(-1, 9) @ np.outer(direction, direction).ravel()
        muscle = np.bincount(self.pixel, self.weight * np.exp(-1e-3 * b * diffusivity), len(self.blood))
        return WALL_SIGNAL * muscle + blood_gain * _BLOOD_SIGNAL * np.exp(-1e-3 * b * _BLOOD_DIFFUSIVITY) * self.blood

    def other_signal(self, b: float) -> np.ndarray:
        """Sum the signal of the tissues around the heart over each voxel. Returns (pixels,)."""
        signals = [tissue.brightness * np.exp(-1e-3 * b * tissue.diffusivity) for tissue in TISSUES]
        return WALL_SIGNAL * self.others @ signals


def sample_voxels(heart: Heart, body: Body | None, centres: np.ndarray, offsets: np.ndarray) -> Content:
    """Read the tissues at `offsets` (samples, 3) from each voxel's centre (pixels, 3), both in RAS mm."""
    count, share = len(centres), 1 / len(offsets)
    local = to_heart(heart.pose, centres)
    reach = np.abs(offsets @ heart.pose[:3, :3]).max(axis=0)
    near = np.all((local >= heart.extent[0] - reach) & (local <= heart.extent[1] + reach), axis=1)
    read = np.flatnonzero(near) if body is None else np.arange(count)
    points = (centres[read, None] + offsets).reshape(-1, 3)
    pixel = np.repeat(read, len(offsets))
    labels = np.zeros(len(points), np.uint8)
    labels[near[pixel]] = heart.label(points[near[pixel]])
    wall = (labels == WALL) | (labels == RIGHT_WALL)
    blood = (labels == LEFT_BLOOD) | (labels == RIGHT_BLOOD)
    tensors = heart.tensor(points[wall])
    if body is None:
        pool = share * np.bincount(pixel[blood], minlength=count)
        return Content(pixel[wall], tensors, np.full(len(tensors), share), pool, np.zeros((count, len(TISSUES))))

    voxel = body.voxels(points)
    weight = share * body.brightness[voxel]
    added = np.where(blood, body.inner_muscle[voxel], (labels == 0) & body.right_wall[voxel])
    muscle = np.r_[np.flatnonzero(wall), np.flatnonzero(added)]
    others = np.bincount(
        pixel * len(TISSUES) + body.tissue[voxel], weight * ((labels == 0) & ~added), count * len(TISSUES)
    )
    return Content(
        pixel[muscle],
        np.concatenate([tensors, body.muscle_tensors(points[added], blood[added])]),
        weight[muscle],
        share * np.bincount(pixel[blood & ~added], minlength=count),
        others.reshape(count, -1),
    )


def voxel_offsets(affine: np.ndarray, thickness: float, count: int) -> np.ndarray:
    """Spread 1, 5 or 21 samples through a voxel. Returns (count, 3) offsets from its centre in RAS mm.

    They form a lattice in which no two share a coordinate, so that 21 resolve an edge as a grid of many more would.
    """
    steps = {1: (0, 0, 0), 5: (2, 3, 1), 21: (8, 5, 1)}[count]
    unit = ((np.arange(count)[:, None] * np.array(steps) + count // 2) % count - count // 2) / count
    return unit * [1, 1, thickness] @ affine[:3, :3].T
