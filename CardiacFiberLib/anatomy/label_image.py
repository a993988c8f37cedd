"""A segmentation in memory: one number per voxel, whatever labels, names and overlaps its file had."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from ..errors import InputError
from ..meshes.grid import Grid, bounds

MAX_LABELS = 250


@dataclass(frozen=True)
class Segment:
    """A tissue that the user can choose by its label value `number` or its `name`. It covers these `codes`."""

    number: int | None
    name: str | None
    codes: frozenset[int]

    def __str__(self) -> str:
        return str(self.number) if self.name is None else f"'{self.name}'"


@dataclass(frozen=True, eq=False)
class LabelImage:
    """A segmentation, cropped to what is drawn.

    codes: uint8 on `grid`; 0 is the background, and each way in which segments overlap has a code of its own.
    uncropped: the grid of the image as it was given.
    outline_sd: as in `Ventricle`.
    """

    codes: np.ndarray
    grid: Grid
    segments: tuple[Segment, ...]
    uncropped: Grid
    notes: tuple[str, ...] = ()
    outline_sd: float = 0.0

    def within(self, box: tuple[slice, ...]) -> "LabelImage":
        """Return a part of the image. The slices may have steps."""
        codes = np.ascontiguousarray(self.codes[box])
        start, steps = np.array([[side.start or 0, side.step or 1] for side in box]).T
        return replace(self, codes=codes, grid=self.grid.part(start, codes.shape, steps))

    def coarse(self, across: int) -> "LabelImage":
        """Keep every n-th voxel, so that about `across` of them remain along the longest side."""
        spacings = self.grid.spacings
        steps = np.maximum(np.round((spacings * self.codes.shape).max() / across / spacings), 1).astype(int)
        return self.within(
            tuple(slice((size - 1) % step // 2, None, step) for size, step in zip(self.codes.shape, steps, strict=True))
        )

    def mask(self, codes: frozenset[int] | set[int]) -> np.ndarray:
        """Return the mask of the voxels that have one of the codes."""
        # For the few codes of a tissue, comparisons are several times faster than a lookup table.
        chosen = np.zeros_like(self.codes, bool)
        for code in codes:
            chosen |= self.codes == int(code)
        return chosen

    def choose(self, choice: str, role: str) -> frozenset[int]:
        """Return the codes of segments given by name, or as a list of names and label values."""
        whole = self._matching(choice)
        words = [choice] if whole else [word for word in re.split(r"[,;+]|(?<=\d)\s+(?=\d)", choice) if word.strip()]
        codes: set[int] = set()
        for word in words or [choice]:
            found = self._matching(word)
            if len(found) != 1:
                problem = "names several segments" if found else "is empty or not in the segmentation"
                raise InputError(f"The {role} '{word.strip()}' {problem}. Choose among {self.listing()}.")
            if not found[0].codes:
                raise InputError(f"The {role}, segment {found[0]}, is empty. Draw it, or choose another segment.")
            codes |= found[0].codes
        return frozenset(codes)

    def listing(self) -> str:
        """List the segments that are not empty, for a message."""
        return ", ".join(str(segment) for segment in self.segments if segment.codes)

    def _matching(self, word: str) -> list[Segment]:
        word = word.strip()
        named = [segment for segment in self.segments if segment.name == word]
        word = word.strip("'\" ").casefold()
        named = named or [s for s in self.segments if s.name is not None and s.name.strip().casefold() == word]
        if named or not re.fullmatch(r"-?\d{1,18}(\.0*)?", word):
            return named
        return [segment for segment in self.segments if segment.number == int(word.partition(".")[0])]


def label_image(
    layers: np.ndarray, affine: np.ndarray, names: Mapping[tuple[int, int], str] | None = None
) -> LabelImage:
    """Convert label values (i, j, k) or (layers, i, j, k) to a `LabelImage`, cropped to what is drawn.

    affine: (4, 4) from (i, j, k, 1) to RAS mm. names: of the segments, by (layer, label value).
    """
    if layers.ndim not in (2, 3, 4) or layers.dtype.kind not in "buif":
        raise InputError(f"The segmentation must be a 3D array of label values, not {layers.dtype} {layers.shape}.")
    layers = np.atleast_3d(layers)
    layers = layers[None] if layers.ndim == 3 else layers
    affine = np.asarray(affine, float)
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.cond(affine[:3, :3]) > 1e4:
        raise InputError("The segmentation has no valid position or voxel size. Export it again.")
    drawn = reduce(np.logical_or, map(_drawn, layers))
    if not drawn.any():
        raise InputError("The segmentation is empty. Draw the left ventricle's wall in it, or choose another one.")
    box = bounds(drawn)
    codes, contents = np.zeros_like(drawn[box], np.uint8), [frozenset[tuple[int, int]]()]
    for number, layer in enumerate(layers):
        codes, contents = _overlaid(codes, contents, layer[box], number)
    keys = sorted(set().union(*contents) | set(names or ()))
    segments = tuple(
        Segment(
            # Layers of one mask each, as networks write them, are told apart by their place.
            key[1] if names or len(layers) == 1 else key[0] + 1,
            (names or {}).get(key),
            frozenset(code for code, content in enumerate(contents) if key in content),
        )
        for key in keys
    )
    grid = Grid(drawn.shape, affine)
    return LabelImage(codes, grid.cropped(box), segments, grid)


def _drawn(layer: np.ndarray) -> np.ndarray:
    """Return the mask of the voxels that hold a label, whose value does not round to 0."""
    if layer.dtype.kind != "f":
        return layer != 0
    drawn = layer > 0.5
    drawn |= layer < -0.5
    return drawn


def _overlaid(
    codes: np.ndarray, contents: list[frozenset[tuple[int, int]]], layer: np.ndarray, number: int
) -> tuple[np.ndarray, list[frozenset[tuple[int, int]]]]:
    """Add a layer to the codes. `contents` lists the (layer, label value) pairs that each code stands for."""
    # Only the runs of equal voxels are looked at, in the order of their storage. A CT has a hundred times fewer runs.
    order: Literal["F", "C"] = "F" if codes.flags.fnc else "C"
    old, new = codes.ravel(order), layer.ravel(order)
    starts = np.r_[0, 1 + np.flatnonzero((old[1:] != old[:-1]) | (new[1:] != new[:-1]))]
    runs, drawn = old[starts], _drawn(new[starts]) & np.isfinite(new[starts])
    labels = np.rint(new[starts[drawn]].astype(np.float64)) + 0.0
    values = np.unique(labels)
    if len(values) <= MAX_LABELS:
        pairs = runs[drawn].astype(np.int32) * 256 + np.searchsorted(values, labels)
        present = np.flatnonzero(np.bincount(pairs))
    if len(values) > MAX_LABELS or len(contents) + len(present) > MAX_LABELS + 1:
        raise InputError(
            f"The segmentation holds more than {MAX_LABELS} different values, so it looks like an image. "
            "Give a label map, in which each tissue has one number."
        )
    runs[drawn] = len(contents) + np.searchsorted(present, pairs)
    contents = contents + [contents[pair // 256] | {(number, int(values[pair % 256]))} for pair in present]
    left = np.bincount(runs, minlength=len(contents))
    contents = [content if count else frozenset() for content, count in zip(contents, left, strict=True)]
    return np.repeat(runs, np.diff(starts, append=old.size)).reshape(codes.shape, order=order), contents
