"""Pixels that hold no signal: NaN, infinite, or far below zero."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from .scan import Image


def mend_pixels(name: str, slices: list[list[Image]], notes: list[str]) -> list[Image]:
    """Make the pixels of all slices finite. Returns the images, and adds to `notes` what that took.

    A lone pixel takes its neighbour's value, a region that every image of a slice lacks is a mask and becomes zero,
    and an image with a hole of its own is left out.
    """
    kept: list[Image] = []
    dropped: list[Image] = []
    mended = 0
    lowest = highest = 0.0
    for images in slices:
        extremes = np.array([(image.pixels.min(), image.pixels.max()) for image in images])
        whole = np.isfinite(extremes).all(axis=1)
        lowest, highest = extremes[whole].min(initial=lowest), extremes[whole].max(initial=highest)
        if whole.all():
            kept += images
            continue
        mask = ~np.any([np.isfinite(image.pixels) for image in images], axis=0)
        for image, is_whole in zip(images, whole, strict=True):
            pixels = image.pixels if is_whole else _filled(image.pixels, mask)
            if pixels is None:
                dropped.append(image)
            else:
                kept.append(replace(image, pixels=pixels))
                mended += not is_whole
    if len(dropped) > len(kept):
        raise InputError(f"Most images of {name} have regions of NaN or infinite pixels. Export the scan again.")
    if lowest < -0.5 * highest:
        raise InputError(
            f"{name} has pixels from {lowest:g} to {highest:g}, so it holds phase, real or overflowed values. "
            "Give the magnitude images."
        )
    if mended:
        notes.append(f"{mended} images have NaN or infinite pixels: lone ones were filled, masked regions set to 0.")
    if dropped:
        places = "; ".join(f"slice {image.slice}, volume {image.volume}" for image in dropped[:10])
        more = "; …" if len(dropped) > 10 else ""
        notes.append(f"{len(dropped)} images with regions of NaN or infinite pixels were left out ({places}{more}).")
    return kept


def _filled(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Fill lone bad pixels from their neighbours, and zero the masked regions. Returns None for any other hole."""
    from scipy import ndimage

    missing = ~np.isfinite(pixels)
    wide = ndimage.binary_opening(missing, np.ones((3, 3)))
    if missing.all() or (wide & ~mask).any() or (missing & ~mask).sum() > 0.1 * (~mask).sum():
        return None
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.where(wide, np.float32(0), pixels[tuple(nearest)])
