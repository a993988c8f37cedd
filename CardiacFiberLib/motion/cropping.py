"""The part of a scan's images that shows the heart."""

from dataclasses import replace

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..scan.scan import Scan
from .alignment import Alignment

_MARGIN = 0.3  # of the wall's size on each side, which shows the right ventricle


def crop_to_heart(scan: Scan, alignment: Alignment, ventricle: Ventricle) -> tuple[Scan, Alignment]:
    """Crop the images to the heart. The pixels keep their places, and a slice's images keep one shape."""
    wall = ventricle.points[:: max(len(ventricle.points) // 2000, 1)]
    margin = _MARGIN * np.ptp(wall, axis=0).max()
    images, warps, used = list(scan.images), {}, alignment.used
    for number in np.unique(scan.slices):
        indices = np.flatnonzero(scan.slices == number)
        first = images[indices[0]]
        trusted = indices[used[indices]] if used[indices].any() else indices
        back = np.linalg.inv([alignment.affine(scan, index) for index in trusted.tolist()])[:, :2]
        pixels, shifts = wall @ back[0, :, :3].T, back[:, :, 3]
        size = np.array(first.pixels.shape[::-1])
        low = np.nan_to_num(pixels.min(axis=0) + shifts.min(axis=0) - margin / first.spacing)
        high = np.nan_to_num(pixels.max(axis=0) + shifts.max(axis=0) + margin / first.spacing, nan=size.max())
        low = np.clip(low, 0, np.maximum(size - 2, 0)).astype(int)
        high = np.maximum(np.minimum(high + 2, size), low + 2).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        affine = first.affine.copy()
        affine[:3, 3] += affine[:3, :2] @ low
        for index in indices.tolist():
            images[index] = replace(images[index], pixels=images[index].pixels[window], affine=affine)
            if index in alignment.warps:
                warps[index] = alignment.warps[index][window]
    return replace(scan, images=tuple(images)), replace(alignment, warps=warps)
