"""Which images of a scan share a voxel shape, and which share a place."""

from dataclasses import dataclass

import numpy as np

from ..scan.scan import Image, Scan

_MIN_IN_GROUP = 6
_NO_SPECIAL_DIRECTION = np.array([1, 2**0.5, np.pi])


@dataclass(frozen=True, eq=False)
class Layout:
    """stacks: (images,) numbers the groups of parallel images with one voxel size.
    slice_groups: (images,) numbers the groups that show the same level of the heart. A group is one slice, unless the
        scanner moved the slice along with the breathing.
    """

    stacks: np.ndarray
    slice_groups: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "Layout":
        _, first, plane, counts = np.unique(scan.slices, return_index=True, return_inverse=True, return_counts=True)
        planes = [scan.images[index] for index in first]
        leaders: list[Image] = []
        stack = np.empty(len(planes), int)
        for number, image in enumerate(planes):
            stack[number] = next((k for k, leader in enumerate(leaders) if _alike(image, leader)), len(leaders))
            if stack[number] == len(leaders):
                leaders.append(image)

        group, count = np.empty(len(planes), int), 0
        for number, leader in enumerate(leaders):
            members = np.flatnonzero(stack == number)
            heights = np.array([planes[member].affine[:3, 3] @ leader.normal for member in members])
            held, previous = 0, -np.inf
            for place in np.argsort(heights):
                if held >= _MIN_IN_GROUP and heights[place] - previous > leader.thickness / 2:
                    count, held = count + 1, 0
                group[members[place]], previous = count, heights[place]
                held += counts[members[place]]
            count += 1
        return cls(stack[plane], group[plane])


def main_shell_of(shells: np.ndarray) -> int:
    """Choose among the images' `shells` (n,) that with the most images, and of equals the highest."""
    counts = np.bincount(shells)
    return int(np.flatnonzero(counts == counts.max())[-1])


def image_axes(image: Image) -> np.ndarray:
    """Return orthonormal rows (3, 3) along the image's two sides and its normal, however it is stored."""
    sides = (image.affine[:3, :2] / image.spacing).T
    first = sides[np.argmax(np.abs(sides @ _NO_SPECIAL_DIRECTION))]
    first, normal = (axis * np.sign(axis @ _NO_SPECIAL_DIRECTION) for axis in (first, image.normal))
    return np.stack([first, np.cross(normal, first), normal])


def _alike(image: Image, other: Image) -> bool:
    # A voxel turned by a few degrees holds the same tissue.
    parallel = abs(image.normal @ other.normal) > np.cos(np.radians(3))
    sizes = [np.r_[np.sort(each.spacing), each.thickness] for each in (image, other)]
    return bool(parallel and np.allclose(sizes[0], sizes[1], rtol=0.05))
