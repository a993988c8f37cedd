"""A `Ventricle` and a label image from the scan alone, or from outlines that were found in it earlier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ..anatomy.building import LANDMARK_OPTIONS, VentricleBuilder, naming
from ..anatomy.ventricle import Landmarks, Ventricle
from ..anatomy.voxelising import BLOOD, RIGHT_BLOOD, WALL, labels_from_contours, polygon_interior, slice_planes
from ..errors import InputError
from ..inputs import anatomy_options
from ..messages import Note
from ..motion.layout import Layout
from ..progress import Progress, silent
from ..scan.gradients import reread
from ..scan.inspection import read_choices
from ..scan.scan import Scan
from ..settings import FitSettings
from .outlines import CONSTANTS, FoundWall, Outline, read_outlines, stacked
from .wall import find_wall

_FOR_OTHER_ANATOMIES = (
    "myocardium",
    "right_wall",
    "right_wall_thickness",
    "frame",
    "anatomy_unit",
    "anatomy_space",
    "scan_base",
)

AUTOMATIC_NOTE = Note(
    "outlines_automatic",
    "The wall was found automatically. Look at its outlines in the report. To correct them, edit the labels in the "
    "result's folder outlines, save them under a new name, and give that as `anatomy=`.",
)


@dataclass(frozen=True, eq=False)
class FoundAnatomy:
    """A ventricle, and the outlines through which its surfaces pass."""

    ventricle: Ventricle
    wall: FoundWall

    def records(self) -> list[dict[str, Any]]:
        """Describe each slice for a result's `checks["outlines"]`."""
        records: list[dict[str, Any]] = [
            {"slice": one.slice, "found": True, "doubt_mm": one.position_sd, "level": self._level(one), "reason": ""}
            for one in self.wall.outlines
        ]
        records += [
            {"slice": number, "found": False, "doubt_mm": None, "level": None, "reason": reason}
            for number, reason in self.wall.left_out.items()
        ]
        return sorted(records, key=lambda record: record["slice"])

    def _level(self, outline: Outline) -> str | None:
        heights = np.abs((self.ventricle.points - outline.centre) @ outline.normal)
        segment = np.median(self.ventricle.aha_segment[np.argsort(heights)[:100]])
        return None if segment < 1 else "basal" if segment < 7 else "mid" if segment < 13 else "apical"


class OutlinedWall:
    """Builds the ventricle through a scan's outlines. Like `VentricleBuilder`, it is quick for new landmarks.

    notes: those that come first among the ventricle's. name: the file that errors name.
    """

    def __init__(
        self, wall: FoundWall, scan: Scan, settings: FitSettings, notes: tuple[str, ...] = (), name: Path | None = None
    ) -> None:
        outlines = stacked(wall.outlines)
        thickness = next(image.thickness for image in scan.images if image.slice == outlines[0].slice)
        options: dict[str, Any] = anatomy_options(settings, scan) | {"myocardium": WALL, "slice_thickness": thickness}
        if settings.slice_levels:
            places = [outline.slice for outline in outlines]
            if len(settings.slice_levels) <= scan.slices.max():
                # Only the short-axis slices are named, and each of those is known by a point in its plane.
                places = [
                    int(np.abs((options["slice_centres"] - one.centre) @ one.normal).argmin()) for one in outlines
                ]
            options["slice_levels"] = [settings.slice_levels[place] for place in places]
            options["slice_centres"] = np.array([outline.centre for outline in outlines])
        with naming(name):
            # These labels are several times finer than the scan's pixels, so they keep the outlines' precision.
            labels, affine = labels_from_contours([outline.curves for outline in outlines], thickness)
            # On the scan's own grid, the fit knows that the wall was drawn on the images, and its maps lie over them.
            self._grid = stack_grid(scan, outlines)
        self._builder = VentricleBuilder.from_labels(labels, affine, name, **options)
        self._wall, self._notes = wall, (*notes, *slice_notes(wall))

    @classmethod
    def found_in(cls, scan: Scan, settings: FitSettings, progress: Progress = silent) -> "OutlinedWall":
        """Find the wall in a scan as it was read. Raises `NoHeartError` if it shows no heart."""
        _check_settings(scan, settings)
        return cls(wall_of(scan, settings, progress), scan, settings, (AUTOMATIC_NOTE,))

    @classmethod
    def from_file(cls, path: Path, scan: Scan, settings: FitSettings) -> "OutlinedWall":
        """Read an outlines file of this scan."""
        _check_settings(scan, settings)
        return cls(read_outlines(path, scan), scan, settings, name=path)

    def landmarks(self) -> Landmarks:
        """Return the landmarks that `anatomy` would use, without the work of meshing."""
        return self._builder.landmarks()

    def anatomy(self, settings: FitSettings, progress: Progress = silent) -> FoundAnatomy:
        """Mesh the wall. Only the `LANDMARK_OPTIONS` are taken from these settings."""
        ventricle = self._builder.ventricle(progress, **{name: getattr(settings, name) for name in LANDMARK_OPTIONS})
        notes = (*self._notes, *ventricle.notes, *_insertion_notes(self._wall, ventricle.landmarks))
        grid = self._grid.shape, self._grid.affine
        return FoundAnatomy(replace(ventricle, notes=notes, grid=grid, outline_sd=self._wall.outline_sd), self._wall)


def wall_of(scan: Scan, settings: FitSettings, progress: Progress = silent) -> FoundWall:
    """Find the wall, with the user's reading of the gradient table and without the images that they dropped."""
    choices = read_choices(settings.images, scan) if settings.images else {}
    dropped = [index for index, used in choices.items() if not used]
    return find_wall(reread(scan, settings.gradients) if settings.gradients else scan, progress, dropped)


def anatomy_from_outlines(
    wall: FoundWall, scan: Scan, settings: FitSettings, notes: tuple[str, ...] = ()
) -> FoundAnatomy:
    """Mesh the wall through outlines, with the user's landmarks and slice levels where the settings have them."""
    return OutlinedWall(wall, scan, settings, notes).anatomy(settings)


def slice_notes(wall: FoundWall) -> tuple[str, ...]:
    """Name the slices that have no outline, with one note for each reason, and those that may cut the outflow tract."""
    notes = []
    for reason in dict.fromkeys(wall.left_out.values()):
        numbers = [str(number) for number, own in sorted(wall.left_out.items()) if own == reason]
        subject = f"Slice {numbers[0]} was" if len(numbers) == 1 else f"Slices {', '.join(numbers)} were"
        text = f"{subject} left out: {reason}. To use more slices, outline them and give that as `anatomy=`."
        notes.append(Note("slices_left_out", text))
    if numbers := [str(outline.slice) for outline in wall.outlines if outline.may_cut_outflow]:
        text = (
            f"Slice{'s' * (len(numbers) > 1)} {', '.join(numbers)} may cut the outflow tract: the thinnest part of the "
            "outlined wall may be blood and vessel wall, or else a scar. Do not take the values there, usually in the "
            "basal septal and anterior segments, for muscle's until you have looked at the outline. If it crosses the "
            "tract, erase that slice from the outlines or labels, and give those as `anatomy=`."
        )
        notes.append(Note("outflow_tract", text))
    return tuple(notes)


def _insertion_notes(wall: FoundWall, landmarks: Landmarks) -> tuple[str, ...]:
    """Warn of an RV insertion that the slice nearest to it shows poorly."""
    nearest = min(wall.outlines, key=lambda one: abs((one.centre - landmarks.rv_insertion) @ landmarks.axis))
    if landmarks.rv_source != "anatomy" or nearest.insertion_sd <= CONSTANTS.usual_insertion_sd:
        return ()
    text = (
        "The RV insertion comes from a right ventricle that the images show poorly "
        f"(±{nearest.insertion_sd:.0f}°), so the AHA segments may be turned. Check it on the outlines, and give "
        "`rv_insertion=` to correct it."
    )
    return (Note("rv_insertion_guessed", text),)


def _check_settings(scan: Scan, settings: FitSettings) -> None:
    for name in _FOR_OTHER_ANATOMIES:
        if getattr(settings, name) is not None:
            raise InputError(f"`{name}=` describes a label image or a mesh. Give that as `anatomy=`, or leave it out.")
    anatomy_options(settings, scan)  # refuses a wrong number of slice levels


@dataclass(frozen=True, eq=False)
class StackGrid:
    """A grid (columns, rows, planes) through the short-axis slices.

    affine: (4, 4) from its indices to RAS mm. slabs: the planes that each slice fills, by slice number.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    slabs: dict[int, range]


def stack_grid(scan: Scan, outlines: Sequence[Outline]) -> StackGrid:
    """Lay a grid on the pixels of the first outlined slice. For a regular stack it is the scan's own grid.

    Unevenly spaced slices get thinner planes, with empty ones in the gaps. Of slices at one place, one is kept.
    """
    images = {image.slice: image for image in scan.images}
    outlines = stacked(outlines)
    first, size = images[outlines[0].slice], max(outline.radius for outline in outlines)
    origin, normal = first.affine[:3, 3], first.normal
    heights = {outline.slice: float((outline.centre - origin) @ normal) for outline in outlines}
    for index in np.unique(Layout.of(scan).slice_groups, return_index=True)[1]:
        image = scan.images[index]
        if abs(cosine := image.normal @ normal) > np.cos(np.radians(CONSTANTS.max_tilt)):
            height = float((image.affine[:3, 3] - outlines[0].centre) @ image.normal / cosine)
            if all(abs(height - other) > CONSTANTS.same_place * size for other in heights.values()):
                heights.setdefault(image.slice, height)
    places = np.array(list(heights.values()))
    gaps = np.diff(np.sort(places))
    even = len(gaps) > 0 and np.ptp(gaps) < 0.01 * gaps.mean()
    step, planes, reach = slice_planes(places, None if even else min(first.thickness, size), 2 * size)
    affine = first.affine.copy()
    affine[:3, 3] += (places.min() - reach * step) * normal
    affine[:3, 2] *= step
    slabs = {number: range(plane, plane + 2 * reach + 1) for number, plane in zip(heights, planes, strict=True)}
    return StackGrid((*first.pixels.shape[::-1], int(planes.max()) + 2 * reach + 1), affine, slabs)


def wall_volumes(wall: FoundWall, grid: StackGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels, the low-b mean and the high-b mean on the grid."""
    labels = np.zeros(grid.shape, np.uint8)
    low, high = np.zeros((2, *grid.shape), np.float32)
    pixels = np.moveaxis(np.indices(grid.shape[:2]), 0, -1) @ grid.affine[:3, :2].T + grid.affine[:3, 3]
    for maps in wall.slices:
        if slab := grid.slabs.get(maps.numbers[0]):
            points = pixels + np.mean(slab) * grid.affine[:3, 2]
            shown = maps.shows(points.reshape(-1, 3)).reshape(grid.shape[:2])
            for volume, image in ((low, maps.low), (high, maps.high)):
                values = ndimage.map_coordinates(image, maps.indices(points), mode="nearest")
                volume[:, :, slab] = (shown * np.maximum(values, 0))[:, :, None]
    for outline in wall.outlines:
        if slab := grid.slabs.get(outline.slice):
            labels[:, :, slab] = _labels(outline, grid.affine, grid.shape[:2])[:, :, None]
    return labels, low, high


def _labels(outline: Outline, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    to_index = np.linalg.inv(affine)[:2]
    # A margin holds the parts of a curve that leave the image.
    margin = max(shape)
    masks = [
        polygon_interior(curve @ to_index[:, :3].T + to_index[:, 3] + margin, np.add(shape, 2 * margin))
        for curve in outline.curves
    ]
    return np.select(masks, [BLOOD, WALL, RIGHT_BLOOD][: len(masks)])[margin:-margin, margin:-margin]
