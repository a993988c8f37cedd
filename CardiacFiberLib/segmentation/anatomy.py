"""A `Ventricle` from the scan alone, or from outlines that were found in it earlier."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.building import LANDMARK_OPTIONS, VentricleBuilder, naming
from ..anatomy.labels.contours import WALL, labels_from_contours
from ..anatomy.landmarks import Point
from ..anatomy.ventricle import Landmarks, Ventricle
from ..errors import InputError
from ..inputs import anatomy_options
from ..messages import Note
from ..progress import Progress, silent
from ..scan.gradients import reread
from ..scan.inspection import read_choices
from ..scan.scan import Scan
from ..settings import FitSettings
from .constants import CONSTANTS
from .outline import Outline
from .outlines_file import read_outlines
from .stacking import stacked
from .volumes import stack_grid
from .wall import FoundWall, find_wall

AUTOMATIC_NOTE = Note(
    "outlines_automatic",
    "The wall was found automatically. Look at its outlines in the report. To correct them, run "
    "`cardiacfiber segment`, edit its labels and give them as `anatomy=`.",
)

_FOR_OTHER_ANATOMIES = ("myocardium", "right_wall", "frame", "anatomy_unit", "anatomy_space", "scan_base")


@dataclass(frozen=True, eq=False)
class FoundAnatomy:
    """A ventricle, and the outlines through which its surfaces pass."""

    ventricle: Ventricle
    wall: FoundWall

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know, including each slice that was left out."""
        return self.ventricle.notes

    @property
    def doubt(self) -> float:
        """The root mean square of the outlines' doubts, in mm."""
        return self.ventricle.outline_sd

    def records(self) -> list[dict[str, Any]]:
        """Describe each slice for a result's `checks["outlines"]`."""
        records: list[dict[str, Any]] = [
            {"slice": one.slice, "found": True, "doubt_mm": one.doubt, "level": self._level(one), "reason": ""}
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
        self._wall, self._notes = wall, (*notes, *left_out_notes(wall))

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

    def axis_notes(self, base: Point | None, apex: Point | None) -> tuple[str, ...]:
        """Return the notes that question a user's long axis, without the work of meshing."""
        return self._builder.axis_notes(base, apex)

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
    wall: FoundWall, scan: Scan, settings: FitSettings, progress: Progress = silent, notes: tuple[str, ...] = ()
) -> FoundAnatomy:
    """Mesh the wall through outlines, with the user's landmarks and slice levels where the settings have them."""
    return OutlinedWall(wall, scan, settings, notes).anatomy(settings, progress)


def left_out_notes(wall: FoundWall) -> tuple[str, ...]:
    """Name the slices that have no outline, with one note for each reason."""
    notes = []
    for reason in dict.fromkeys(wall.left_out.values()):
        numbers = [str(number) for number, own in sorted(wall.left_out.items()) if own == reason]
        subject = f"Slice {numbers[0]} was" if len(numbers) == 1 else f"Slices {', '.join(numbers)} were"
        notes.append(
            Note(
                "slices_left_out",
                f"{subject} left out: {reason}. To use more slices, outline them and give that as `anatomy=`.",
            )
        )
    return tuple(notes)


def _insertion_notes(wall: FoundWall, landmarks: Landmarks) -> tuple[str, ...]:
    """Warn of an RV insertion that the slice nearest to it shows poorly."""
    nearest = min(wall.outlines, key=lambda one: abs((one.centre - landmarks.rv_insertion) @ landmarks.axis))
    if landmarks.rv_source != "anatomy" or nearest.insertion_sd <= CONSTANTS.usual_insertion_sd:
        return ()
    return (
        Note(
            "rv_insertion_guessed",
            "The RV insertion comes from a right ventricle that the images show poorly "
            f"(±{nearest.insertion_sd:.0f}°), so the AHA segments may be turned. Check it on the outlines, and give "
            "`rv_insertion=` to correct it.",
        ),
    )


def _check_settings(scan: Scan, settings: FitSettings) -> None:
    for name in _FOR_OTHER_ANATOMIES:
        if getattr(settings, name) is not None:
            raise InputError(f"`{name}=` describes a label image or a mesh. Give that as `anatomy=`, or leave it out.")
    anatomy_options(settings, scan)  # refuses a wrong number of slice levels
