"""INDI's masks, which have no geometry of their own and lie on the pixels of the scan that they were drawn on."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..scan.scan import LPS_TO_RAS, Image, Scan

WALL, REST_OF_HEART, BLOOD = 1, 2, 3  # INDI has the first two; `BLOOD` is the part of the second inside the wall

_ARRAY = "mask_3c"
_SLICE_FILE = re.compile(r"(.*_slice_)(\d+)\.npz")
_MAX_BYTES = 1_000_000_000
_POSITION_TOLERANCE_MM = 0.2
_CLEAR_MARGIN = 0.02  # of `_edge_agreement`; on simulated patients the wrong order never led by more than 0.005


def is_indi_mask(path: Path) -> bool:
    """Tell by its name whether an anatomy is meant as one of INDI's masks."""
    return path.suffix.lower() == ".npz"


def read_indi_mask(path: Path, scan: Scan | None) -> tuple[np.ndarray, np.ndarray]:
    """Place a mask on a scan's pixels. Returns labels (i, j, k) and their affine to RAS mm.

    path: a file with the masks of all slices, or any one of a session's files for single slices.
    """
    if scan is None:
        raise InputError(
            f"{path} has no position of its own, and lies on the pixels of the scan that it was drawn on. "
            "Give that scan too, with a method that reads it, or give a label image."
        )
    planes = list({image.slice: image for image in scan.images}.values())
    masks = _read_masks(path, len(planes))
    to_pixels = _pixel_transform(path, masks.shape[1:], planes[0].pixels.shape)
    order = _order_by_position(planes)
    # NIfTI files store rows from the bottom up, and FSL's gradient axes, alone among the formats, are left-handed.
    if planes[0].table_axes is not None and np.linalg.det(planes[0].table_axes) < 0:
        masks = masks[:, ::-1]
        # INDI counts a NIfTI file's slices from its last, but the mask may as well have been drawn on the DICOM files.
        orders = list(dict.fromkeys([order, tuple(reversed(range(len(planes))))]))
        if len(orders) > 1:
            order = _better_order(path, scan, masks, orders)
    layers, affine = _common_grid(path, [planes[number] for number in order])
    labels = np.zeros((*masks.shape[:0:-1], layers.max() + 1), np.uint8)
    for layer, mask in zip(layers, masks, strict=True):
        inside = ndimage.binary_fill_holes(mask == WALL) & (mask == REST_OF_HEART)
        labels[:, :, layer] = np.where(inside, BLOOD, mask).T
    return labels, affine @ to_pixels


def slice_files(path: Path) -> dict[int, Path]:
    """Find a session's files for single slices, by their numbers, from any one of them. Another file has none."""
    named = _SLICE_FILE.fullmatch(path.name)
    if named is None:
        return {}
    matches = [(file, _SLICE_FILE.fullmatch(file.name)) for file in sorted(path.parent.iterdir())]
    return {int(match[2]): file for file, match in matches if match and match[1] == named[1]}


def _read_masks(path: Path, count: int) -> np.ndarray:
    """Read (slices, rows, columns) labels in INDI's order. A slice that has no file of its own stays empty."""
    masks = _read_array(path)
    if masks.ndim == 2 and (files := slice_files(path)):
        if max(files) >= count:
            raise InputError(f"{files[max(files)]} is for a slice that the scan lacks. Give the scan it was drawn on.")
        slices = [_read_array(files[number]) if number in files else np.zeros_like(masks) for number in range(count)]
        if len({mask.shape for mask in slices}) > 1:
            raise InputError(f"The masks beside {path} differ in size. Keep only those of one INDI session there.")
        return np.array(slices)
    masks = masks.reshape(-1, *masks.shape[-2:])
    if len(masks) != count:
        raise InputError(
            f"{path} has {len(masks)} slices and the scan has {count}. Give the very slices that INDI was given."
        )
    return masks


def _read_array(path: Path) -> np.ndarray:
    """Read the labels alone. The file's other entries are pickled, and would run code if they were read."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(f"{_ARRAY}.npy").file_size > _MAX_BYTES:
                raise InputError(f"{path} holds more than {_MAX_BYTES // 10**9} GB, the limit for a mask.")
            with archive.open(f"{_ARRAY}.npy") as file:
                values = np.lib.format.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is not a file. Check the path.") from None
    except KeyError:
        raise InputError(f"{path} is not a mask from INDI: it has no array {_ARRAY}. Give a label image.") from None
    except (OSError, ValueError, EOFError, MemoryError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or its {_ARRAY} is no array of numbers. Copy it again.") from error
    known = values.dtype.kind in "buif" and np.isin(values, (0, WALL, REST_OF_HEART)).all()
    if values.ndim not in (2, 3) or not values.size or not known:
        raise InputError(f"{path} is not a mask from INDI, whose slices hold only 0, 1 and 2. Give a label image.")
    return values.astype(np.uint8)


def _pixel_transform(path: Path, mask_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> np.ndarray:
    """Return (4, 4) from the mask's indices to the scan's. INDI's upsampling keeps the corner pixels in place."""
    factor = mask_shape[0] // image_shape[0]
    if mask_shape != (factor * image_shape[0], factor * image_shape[1]):
        raise InputError(
            f"{path} has {mask_shape[1]} x {mask_shape[0]} pixels, and the scan {image_shape[1]} x {image_shape[0]}. "
            "Give the uncropped mask from INDI's session folder, with the scan that it was drawn on."
        )
    down, across = (np.array(image_shape) - 1) / np.maximum(np.array(mask_shape) - 1, 1)
    return np.diag([across, down, 1, 1])


def _order_by_position(planes: list[Image]) -> tuple[int, ...]:
    """Order slices as INDI does for DICOM: by falling z in LPS, or else by y or x where slices share a z."""
    positions = np.round([LPS_TO_RAS @ plane.affine[:3, 3] for plane in planes], 1)
    axis = next((axis for axis in (2, 1) if len(set(positions[:, axis])) == len(planes)), 0)
    return tuple(np.argsort(-positions[:, axis]).tolist())


def _better_order(path: Path, scan: Scan, masks: np.ndarray, orders: list[tuple[int, ...]]) -> tuple[int, ...]:
    """Choose the order of slices in which the masks' outlines clearly follow the images' edges better."""
    weighted = [image for image in scan.images if image.b > 0.5 * scan.b.max()]
    means = [
        np.mean([one.pixels for one in weighted if one.slice == number] or [image.pixels], axis=0)
        for number, image in {image.slice: image for image in scan.images}.items()
    ]
    drawn = [place for place, mask in enumerate(masks) if np.any(mask == WALL)]
    scores = [sum(_edge_agreement(means[order[place]], masks[place]) for place in drawn) for order in orders]
    if np.ptp(scores) < _CLEAR_MARGIN * len(drawn):
        raise InputError(
            f"{path} does not say in which order its slices lie, and the images do not show it. "
            "Leave the anatomy out, so that the wall is found in the scan, or give a label image."
        )
    return orders[int(np.argmax(scores))]


def _edge_agreement(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the share, from 0 to 1, of the image's squared gradient near the outline that points across it."""
    wall = ndimage.zoom((mask == WALL).astype(float), np.divide(image.shape, mask.shape), order=1)
    normal, gradient = np.array(np.gradient(ndimage.gaussian_filter(wall, 0.7))), np.array(np.gradient(image))
    weight = np.linalg.norm(normal, axis=0)
    across = np.sum(normal * gradient, axis=0) ** 2 / np.maximum(weight, 1e-9)
    return float(across.sum() / max(np.sum(weight * gradient**2), 1e-30))


def _common_grid(path: Path, planes: list[Image]) -> tuple[np.ndarray, np.ndarray]:
    """Return each slice's layer, and the affine of the coarsest grid that has a layer at every slice."""
    first = planes[0]
    affine = first.affine.copy()
    if len(planes) == 1:
        affine[:3, 2] *= first.thickness
        return np.zeros(1, int), affine
    offsets = np.array([plane.affine[:3, 3] for plane in planes]) - affine[:3, 3]
    twist = max(np.abs(plane.affine[:3, :2] - affine[:3, :2]).max() for plane in planes) * max(first.pixels.shape)
    length = float(offsets[-1] @ first.normal)
    if length and twist < _POSITION_TOLERANCE_MM and len({plane.pixels.shape for plane in planes}) == 1:
        for steps in range(len(planes) - 1, len(planes) + int(abs(length) / _POSITION_TOLERANCE_MM)):
            layers = np.rint(offsets @ first.normal / length * steps).astype(int)
            affine[:3, 2] = offsets[-1] / steps
            misfit = np.linalg.norm(offsets - layers[:, None] * affine[:3, 2], axis=1).max()
            if misfit <= _POSITION_TOLERANCE_MM and np.all(np.diff(layers) > 0):
                return layers, affine
    raise InputError(
        f"{path} cannot be placed, since the scan's slices are not one parallel stack. "
        "Leave the anatomy out, so that the wall is found in the scan, or give a label image."
    )
