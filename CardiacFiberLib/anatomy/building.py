"""A `Ventricle` from a file, a label image or a mesh."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, RepairableError
from ..meshes.files import in_millimetres, is_mesh_file, read_mesh
from ..meshes.grid import bounds, unit
from ..meshes.mesh import Mesh
from ..messages import Note
from ..progress import Progress, silent, within
from .cavity import SolidError
from .ends import UpsideDownError
from .label_files import read_labels, read_outline_sd
from .label_image import LabelImage, label_image
from .landmarks import LANDMARKS, Point, as_point, axis_notes, find_landmarks
from .lofting import surfaces_from_stack
from .meshing import MeshedWall, mesh_wall, with_coordinates
from .right_wall import wall_thickness, with_right_wall
from .rois import wall_rois
from .roles import ROLES, cut_faces, cut_message, find_regions
from .splitting import isolate_left_wall
from .stack import CONTRADICTION, NamedSlices, Stack, find_stack, named_slices
from .surfaces import WallSurfaces, check_heart_size, surfaces_from_volume
from .ventricle import RIGHT_WALL, Landmarks, Ventricle
from .voxelising import regions_of_mesh, voxelised

LANDMARK_OPTIONS = ("base", "apex", "rv_insertion", "levels")
"""The options that `VentricleBuilder.ventricle` can change without meshing the wall again."""


@dataclass(frozen=True, kw_only=True)
class AnatomyOptions:
    """The user's settings for an anatomy. Whatever is left out is found automatically.

    myocardium, right_wall: label values such as "2,3,4", or segments' names; for a mesh, values of its region tags.
        The right wall is meshed only if given; "auto" finds it, or builds it around the right blood of a label image.
    right_wall_thickness: in mm, of a wall that is built.
    base, apex, rv_insertion: points in RAS mm.
    levels: where a ring's two ends lie, from 0 at the apex to 1 at the base.
    slice_levels: "apical", "mid" or "basal" for each drawn slice, in the label image's order.
    slice_centres: (slices, 3) a point in RAS mm on each slice that `slice_levels` names, if those are a scan's slices.
    mesh_size: about the length of an edge, in mm.
    slice_thickness: in mm, of the slices on which a mask was drawn, where the file only has their spacing.
    frame: which frame of a 4D label image to use, counted from 0.
    anatomy_unit, anatomy_space: of a mesh file, as for `in_millimetres` and `read_mesh`.
    """

    myocardium: str | int | None = None
    right_wall: str | int | None = None
    right_wall_thickness: float | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None
    slice_levels: Sequence[str] | None = None
    slice_centres: np.ndarray | None = None
    mesh_size: float | None = None
    slice_thickness: float | None = None
    frame: int | None = None
    anatomy_unit: str | None = None
    anatomy_space: str | None = None


class VentricleBuilder:
    """Builds the `Ventricle` of a label image or a mesh, and keeps the work that does not depend on the landmarks.

    The first call of `ventricle` finds the surfaces, meshes them and computes the depth. Later calls only add the other
    coordinates, and return the same nodes, tetrahedra, depth and tissues. The exception is a long axis that changes
    what is known of which end of a ring is its base: then all is built anew.

    name: the file that errors name.
    """

    def __init__(self, source: LabelImage | Mesh, options: AnatomyOptions, name: Path | str | None = None) -> None:
        self._source, self._options, self._name = source, options, name
        self._surfaces: WallSurfaces | None = None
        self._hint: np.ndarray | None = None
        self._wall: tuple[MeshedWall, WallSurfaces] | None = None
        self._wall_codes: frozenset[int] = frozenset()

    @classmethod
    def from_file(cls, path: Path | str, **options: Any) -> "VentricleBuilder":
        """Read a label image, a .seg.nrrd or a mesh file. `options` are those of `AnatomyOptions`."""
        given = AnatomyOptions(**options)
        return cls(_read(Path(path), given), given, path)

    @classmethod
    def from_labels(
        cls, labels: np.ndarray, affine: np.ndarray, name: Path | str | None = None, **options: Any
    ) -> "VentricleBuilder":
        """Take labels (i, j, k) with their affine (4, 4) to RAS mm. `options` are those of `AnatomyOptions`."""
        with naming(name):
            return cls(label_image(labels, affine), AnatomyOptions(**options), name)

    def landmarks(self) -> Landmarks:
        """Return the landmarks that `ventricle` would use, without the work of meshing."""
        with naming(self._name):
            return self._surfaces_and_landmarks(self._options)[1]

    def ventricle(self, progress: Progress = silent, **changes: Any) -> Ventricle:
        """Return the ventricle. `changes` are `LANDMARK_OPTIONS`, which replace those given at first for this call."""
        if unknown := set(changes) - set(LANDMARK_OPTIONS):
            raise TypeError(f"{min(unknown)} needs a new VentricleBuilder")
        options, source = replace(self._options, **changes), self._source
        with naming(self._name):
            progress("Finding the wall's surfaces", 0.05)
            surfaces, landmarks = self._surfaces_and_landmarks(options)
            named = self._named
            may_build = options.right_wall == "auto" and isinstance(source, LabelImage) and surfaces.whole is None
            is_drawn = surfaces.whole is not None and surfaces.right_cavity is not None
            if options.right_wall is not None and not (is_drawn or may_build):
                raise InputError(
                    "No right wall was found that encloses a cavity with the septum. Choose the label of the right "
                    "ventricle's wall, or leave the right wall out. Around a label of its blood, `right_wall='auto'` "
                    "builds one."
                )
            levels, notes = (surfaces.levels, ()) if named else _levels(surfaces, landmarks, options)
            if self._wall is None:
                self._wall = _meshed(surfaces, options, within(progress, 0.4, 0.8))
            progress("Computing wall coordinates", 0.8)
            ventricle = with_coordinates(*self._wall, landmarks, levels, named)
        if options.base is not None or options.apex is not None:
            notes += axis_notes(surfaces, landmarks)
        notes += _right_wall_notes(ventricle, options)
        if isinstance(source, LabelImage):
            grid = source.uncropped.shape, source.uncropped.affine
            ventricle = replace(ventricle, grid=grid, outline_sd=source.outline_sd)
        rois = wall_rois(self._labels, self._wall_codes, ventricle)
        return replace(ventricle, rois=rois, notes=surfaces.notes + notes + _notes(options, named, landmarks))

    @cached_property
    def _labels(self) -> LabelImage:
        return voxelised(self._source) if isinstance(self._source, Mesh) else self._source

    @cached_property
    def _stack(self) -> Stack | None:
        return find_stack(self._source) if isinstance(self._source, LabelImage) else None

    @cached_property
    def _named(self) -> NamedSlices | None:
        names = self._options.slice_levels
        return named_slices(names, self._options.slice_centres, self._stack) if names else None

    def _surfaces_and_landmarks(self, options: AnatomyOptions) -> tuple[WallSurfaces, Landmarks]:
        base, apex = as_point(options.base, "base"), as_point(options.apex, "apex")
        insertion = as_point(options.rv_insertion, "RV insertion")
        hint = self._named.to_base if self._named else None
        if base is not None and apex is not None:
            hint = base - apex
        try:
            surfaces = self._surfaces_for(hint)
            return surfaces, find_landmarks(surfaces, base, apex, insertion)
        except UpsideDownError:
            if base is None and apex is None:
                raise InputError(CONTRADICTION) from None
            ends = {"base": apex, "apex": base}
            swapped: dict[str, object] = {
                name: None if end is None else tuple(end.tolist()) for name, end in ends.items()
            }
            raise RepairableError(
                "The long axis is upside down, to judge by the wall's shape and the patient's orientation. "
                "Swap the base and the apex.",
                [("Swap base and apex", swapped)],
            ) from None

    def _surfaces_for(self, hint: np.ndarray | None) -> WallSurfaces:
        """Return the surfaces for the user's direction from apex to base; the kept ones if it would give the same."""
        if self._surfaces is not None:
            taper = self._surfaces.taper
            if taper is None or taper.base_odds(hint) == taper.base_odds(self._hint):
                return self._surfaces
        self._surfaces, self._wall, self._hint = None, None, hint
        if isinstance(self._source, Mesh):
            regions = regions_of_mesh(self._labels, *_chosen_labels(self._options))
            self._surfaces, self._wall_codes = surfaces_from_volume(regions, hint), regions.wall_codes
        else:
            found = _surfaces_from_labels(self._source, self._stack, self._options, hint, self._named)
            self._surfaces, self._wall_codes = found
        return self._surfaces


def ventricle_from_labels(
    labels: np.ndarray, affine: np.ndarray, *, progress: Progress = silent, **options: Any
) -> Ventricle:
    """Mesh the ventricle in labels (i, j, k), or (layers, i, j, k).

    affine: (4, 4) from (i, j, k, 1) to RAS mm. `options` are those of `AnatomyOptions`.
    """
    return VentricleBuilder.from_labels(labels, affine, **options).ventricle(progress)


def ventricle_from_mesh(mesh: Mesh, *, progress: Progress = silent, **options: Any) -> Ventricle:
    """Mesh anew the ventricle that a volume mesh fills or a closed surface bounds, in RAS mm.

    `options` are those of `AnatomyOptions`. This only gives a mesh its coordinates, so its tags become no regions.
    """
    return replace(VentricleBuilder(mesh, AnatomyOptions(**options)).ventricle(progress), rois=())


def _read(path: Path, options: AnatomyOptions) -> LabelImage | Mesh:
    if is_mesh_file(path):
        if options.frame is not None:
            raise InputError(f"{path} is a mesh, which has no frames. Leave the frame out.")
        return in_millimetres(read_mesh(path, options.anatomy_space), options.anatomy_unit)
    if options.anatomy_unit or options.anatomy_space:
        raise InputError(f"{path} is an image, which states its own unit and space. Leave those two settings out.")
    layers, affine, names, notes = read_labels(path, options.frame)
    with naming(path):
        return replace(label_image(layers, affine, names), notes=notes, outline_sd=read_outline_sd(path))


@contextmanager
def naming(path: Path | str | None) -> Iterator[None]:
    """Start the message of any `InputError` with the file's name, if there is a file."""
    try:
        yield
    except InputError as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


def _notes(options: AnatomyOptions, named: NamedSlices | None, landmarks: Landmarks) -> tuple[str, ...]:
    """Return notes on the options that were not used, and on an insertion that was assumed."""
    notes = []
    if options.slice_levels and named is None:
        text = "The slice levels were not used, since the wall was not drawn on those slices."
        notes.append(Note("levels_unused", text))
    if named and options.levels is not None:
        text = "The levels of the ring's ends were not used, since the slice levels were given."
        notes.append(Note("levels_unused", text))
    if landmarks.rv_source == "orientation":
        text = (
            "The anatomy shows no right ventricle, so the RV insertion comes from the patient's orientation and "
            "the AHA segments may be turned. Give `rv_insertion=` to fix them."
        )
        notes.append(Note("rv_insertion_guessed", text))
    return tuple(notes)


def _meshed(surfaces: WallSurfaces, options: AnatomyOptions, progress: Progress) -> tuple[MeshedWall, WallSurfaces]:
    """Mesh the walls that the options ask for. Also returns their surfaces, with a right wall if one was built."""
    if options.right_wall is None or surfaces.whole is not None:
        both = options.right_wall is not None
        return mesh_wall(surfaces, both=both, mesh_size=options.mesh_size, progress=progress), surfaces
    built = with_right_wall(surfaces, wall_thickness(surfaces, options.right_wall_thickness))
    wall = mesh_wall(built, both=built.whole is not None, mesh_size=options.mesh_size, progress=progress)
    # The images are matched to what was drawn, so a built wall moves no slice.
    return replace(wall, tissues=surfaces.tissues()), built


def _right_wall_notes(ventricle: Ventricle, options: AnatomyOptions) -> tuple[str, ...]:
    if ventricle.built_right_wall:
        text = (
            f"The anatomy has no right wall, so one of {ventricle.built_right_wall:g} mm was built around the right "
            "ventricle's blood. Its fibers follow a rule, and nothing is measured in it."
        )
        return (Note("right_wall_built", text),)
    if options.right_wall is not None and RIGHT_WALL not in ventricle.region:
        text = (
            "The right ventricle's cavity has collapsed or has no label, so no wall was built, and the mesh holds the "
            "left ventricle alone. For both, give an `anatomy=` with the right ventricle's blood, best in diastole."
        )
        return (Note("no_right_cavity", text),)
    if options.right_wall_thickness is not None:
        text = "`right_wall_thickness=` was not used. It holds only for a wall that `right_wall='auto'` builds."
        return (Note("right_thickness_unused", text),)
    return ()


def _chosen_labels(options: AnatomyOptions) -> tuple[str | None, str | None]:
    """Return the user's choices of the myocardium and of the right wall."""
    left, right = (None if text in (None, "auto") else str(text) for text in (options.myocardium, options.right_wall))
    return left, right


def _surfaces_from_labels(
    image: LabelImage, stack: Stack | None, options: AnatomyOptions, hint: np.ndarray | None, named: NamedSlices | None
) -> tuple[WallSurfaces, frozenset[int]]:
    """Recognise the tissues and smooth their surfaces. Also returns the wall's codes.

    A wall that the image's edge cuts off is refused.
    """
    planar = stack is not None
    regions = find_regions(stack.image if stack else image, *_chosen_labels(options), planar=planar)
    sides = np.array(regions.wall[bounds(regions.wall)].shape) * regions.grid.spacings
    check_heart_size(float(sides[: 2 if planar else 3].max()), "wall")
    wall_codes, regions = regions.wall_codes, isolate_left_wall(regions, planar=planar)
    cuts = cut_faces(regions, image.uncropped, planar=planar)
    try:
        if stack is None:
            surfaces = surfaces_from_volume(regions, hint)
        else:
            surfaces = surfaces_from_stack(regions, stack, hint, options.slice_thickness, named)
    except InputError as error:
        if cuts and not isinstance(error, UpsideDownError | SolidError):
            raise InputError(cut_message(cuts[0])) from error
        raise
    axis = unit(surfaces.grid.affine[:3, 2])
    for face in cuts:
        # A cut across the long axis is only the wall's base, or the lower end of a ring. One far off is a vessel's.
        is_sideways = abs(face.normal @ axis) < np.cos(np.radians(ROLES.end_cut_degrees))
        gaps = (face.point - surfaces.wall_points) @ face.normal
        if is_sideways and gaps.min() < ROLES.cut_reach * np.ptp(gaps):
            raise InputError(cut_message(face))
    return surfaces, wall_codes


def _levels(
    surfaces: WallSurfaces, landmarks: Landmarks, options: AnatomyOptions
) -> tuple[tuple[float, float] | None, tuple[str, ...]]:
    """Return the levels of a ring's ends in the ventricle, and a note on how they are known."""
    if surfaces.floor is None:
        unused = Note("levels_unused", "The levels were not used, since the wall has its apex.")
        return None, () if options.levels is None else (unused,)
    if options.levels is not None:
        if len(options.levels) != 2 or not 0 <= options.levels[0] < options.levels[1] <= 1:
            raise InputError(
                "The levels must be two rising numbers from 0 at the apex to 1 at the base, such as 0.3 0.7."
            )
        return (float(options.levels[0]), float(options.levels[1])), ()
    wall = surfaces.wall_points - landmarks.apex
    length = np.linalg.norm(landmarks.base - landmarks.apex)
    low, high = np.quantile(wall @ landmarks.axis, [0.002, 0.998]) / length
    radius = np.quantile(np.linalg.norm(np.cross(wall, landmarks.axis), axis=1), 0.9)
    # An axis that ends where the ring does, as the proposed one, says nothing of the rest of the ventricle.
    given = options.base is not None and options.apex is not None
    if given and low > LANDMARKS.past_ring and length > LANDMARKS.min_length * radius:
        return (float(min(low, 0.99)), float(min(high, 1))), ()
    remedy = "`slice_levels=`" if surfaces.slices else "`levels=`"
    if surfaces.levels is not None:
        text = (
            "The ring's AHA levels were estimated from its shape, taking it to lie near the "
            f"middle of the ventricle where the shape says little. Give {remedy} to fix them."
        )
        return surfaces.levels, (Note("levels_estimated", text),)
    text = (
        "The wall is a ring whose level in the ventricle is unknown, so it has no AHA segments. "
        f"Give {remedy}, or the ventricle's base and apex, to have them."
    )
    return None, (Note("levels_unknown", text),)
