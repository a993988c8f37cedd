"""An atlas, the part of the ventricle that it describes, and its file: an .npz with a JSON description."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Landmarks, Ventricle
from ...errors import InputError
from ...meshes.grid import unit
from ...meshes.mesh import VOXEL, Mesh
from ...messages import from_stored, to_stored
from ...signal.wall import axis_distances
from ...version import __version__
from ..wall_grid import cell_numbers, knots
from .fitting import RESIDUAL_KNOTS, HeldOutError
from .heart import LIMITS, SLICES, Heart
from .models import VARIATIONS, Model, PgdModel, PodModel
from .training import GRID, KNOTS, LENGTH, RADIUS, WallSamples, meridian

BOXES = (1, 8, 6)
"""The boxes in depth, around and along the wall in which the hearts' coverage is counted."""

FORMAT = "CardiacFiber atlas"
FORMAT_VERSION = 1
MAX_MODES = 20
MAX_BYTES = 64 * 2**20

_HELD_OUT_NUMBERS = ("misfit", "spread", "noise", "measurement")

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, MemoryError, ValueError, LookupError, TypeError,
    AttributeError,
)  # fmt: skip

_TEMPLATE_NODES = (5, 48, 24)
_THICKNESS = 10.0  # mm, of the template's wall
_MID_LEVEL = 0.55  # where a single slice is usually planned


@dataclass(frozen=True)
class Extent:
    """The stretch of a ventricle that the longitudinal coordinate runs over.

    closed_apex: False for a ring.
    levels: where a ring's ends lie, from 0 at the apex to 1 at the base; None if that is unknown.
    height: the wall's length along the axis, over its radius. It tells rings of unknown level apart.
    """

    closed_apex: bool
    levels: tuple[float, float] | None
    height: float

    @classmethod
    def of(cls, ventricle: Ventricle) -> "Extent":
        """Return the extent of a ventricle's left wall."""
        wall = ventricle.region == LEFT_WALL
        height = np.ptp(ventricle.points[wall] @ ventricle.landmarks.axis) / axis_distances(ventricle)[wall].mean()
        levels = (0.0, 1.0) if ventricle.closed_apex else ventricle.levels
        return cls(bool(ventricle.closed_apex), levels, float(height))

    def __str__(self) -> str:
        if self.closed_apex:
            return "a whole ventricle"
        if self.levels:
            return f"a ring from level {self.levels[0]:.2f} to {self.levels[1]:.2f}"
        return f"a ring of unknown level, {self.height:.1f} times as high as its radius"

    def span_of(self, other: "Extent") -> tuple[float, float] | None:
        """Return this extent's longitudinal coordinate at the other's two ends; None if it cannot hold the other."""
        if other.closed_apex and not self.closed_apex:
            return None
        if self.levels and other.levels:
            low, high = self.levels
            if other.levels[0] >= low - LIMITS.level_tolerance and other.levels[1] <= high + LIMITS.level_tolerance:
                start, end, first, last = _along_wall(np.array([low, high, *other.levels]))
                return (first - start) / (end - start), (last - start) / (end - start)
            # The same slices cover more of a short ventricle than of a long one, and their levels are often estimates.
            if abs(np.mean(other.levels) - np.mean(self.levels)) > 1.5 * LIMITS.level_tolerance:
                return None
        alike = not self.closed_apex and 1 / LIMITS.height_ratio <= self.height / other.height <= LIMITS.height_ratio
        return (0.0, 1.0) if alike else None

    def place(self, ventricle: Ventricle, coordinates: np.ndarray) -> np.ndarray:
        """Convert a ventricle's coordinates (n, 3) to this extent's."""
        other = Extent.of(ventricle)
        span = self.span_of(other)
        if span is None:
            unplaced = not other.levels and self.levels
            remedy = "Say where the ring lies with `levels=`" if unplaced else "Use an atlas of that part of the heart"
            raise InputError(f"The atlas covers {self}, but the anatomy is {other}. {remedy}.")
        return coordinates * [1, 1, span[1] - span[0]] + [0, 0, span[0]]


WHOLE = Extent(True, (0.0, 1.0), LENGTH / RADIUS)


def with_level(ventricle: Ventricle) -> Ventricle:
    """Take a ring whose level is unknown as mid-ventricular, where slices are planned."""
    if ventricle.closed_apex or ventricle.levels:
        return ventricle
    half = Extent.of(ventricle).height / WHOLE.height / 2
    return replace(ventricle, levels=(max(_MID_LEVEL - half, 0.0), min(_MID_LEVEL + half, 1.0)))


def training_samples(heart: Heart) -> WallSamples:
    """Return a heart's samples in an atlas's coordinates. Slices are placed in a whole ventricle by their levels."""
    if not heart.in_slices:
        return heart.samples
    return replace(heart.samples, coordinates=WHOLE.place(with_level(heart.ventricle), heart.samples.coordinates))


def covered_boxes(samples: WallSamples) -> np.ndarray:
    """Return the mask (8, 6) of the boxes around and along the wall that hold any of the samples."""
    return np.bincount(cell_numbers(BOXES, samples.coordinates), minlength=np.prod(BOXES)).reshape(BOXES[1:]) > 0


def _along_wall(levels: np.ndarray) -> np.ndarray:
    """Convert levels along the axis to the longitudinal coordinate of half an ellipsoid like a ventricle."""
    angle = np.linspace(0, np.pi / 2, 65)
    height, radius = 1 - np.cos(angle), np.sin(angle) / 2.8
    path = np.r_[0, np.cumsum(np.hypot(np.diff(height), np.diff(radius)))]
    return np.interp(levels, height, path / path[-1])


@dataclass(frozen=True)
class Origin:
    """One training heart, without its name or path.

    kind: that of its `Heart`.
    fingerprint: of its samples, to tell whether two atlases share a heart.
    rv_source: where its RV insertion came from.
    """

    kind: str
    samples: int
    synthetic: bool
    rv_source: str
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Atlas:
    """A low-rank model of fibers, with what is known of its accuracy and of its training hearts.

    extent: the stretch of the ventricle that it describes.
    coverage: (8, 6) how many hearts had fibers in each box around and along the wall.
    description: where the hearts came from, in the builder's words.
    notes: what a user of the atlas should know.
    """

    model: Model
    held_out: HeldOutError
    extent: Extent
    coverage: np.ndarray
    hearts: tuple[Origin, ...]
    description: str = ""
    notes: tuple[str, ...] = ()
    program_version: str = __version__

    @property
    def synthetic(self) -> bool:
        return any(heart.synthetic for heart in self.hearts)

    @property
    def from_slices(self) -> bool:
        """Whether any of its hearts was measured in a few slices only."""
        return any(heart.kind == SLICES for heart in self.hearts)

    def __repr__(self) -> str:
        return f"<Atlas: {self.summary()}>"

    def summary(self) -> str:
        """Describe the atlas in one line for the user."""
        model, made = self.model, sum(heart.synthetic for heart in self.hearts)
        hearts = {0: "hearts", len(self.hearts): "SYNTHETIC hearts"}.get(made, f"hearts ({made} SYNTHETIC)")
        variations = f" x {model.svd_modes} SVD modes" if isinstance(model, PgdModel) else ""
        scope = f"{self.extent} from slices" if self.from_slices else self.extent
        return (
            f"{model.method.upper()} atlas of {len(self.hearts)} {hearts}, {model.modes} modes{variations}, covering "
            f"{scope}. Median error on a heart left out: {self.held_out.errors.mean():.1f}° fitted, "
            f"{self.held_out.mean_errors.mean():.1f}° unfitted."
        )


def save_atlas(atlas: Atlas, path: Path) -> None:
    """Write an atlas as a compressed .npz without pickles."""
    held_out = asdict(atlas.held_out)
    described = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "program_version": atlas.program_version,
        "method": atlas.model.method,
        "synthetic": atlas.synthetic,
        "description": atlas.description,
        "hearts": [asdict(heart) for heart in atlas.hearts],
        "extent": asdict(atlas.extent),
        **{name: held_out.pop(name) for name in _HELD_OUT_NUMBERS},
        "notes": to_stored(atlas.notes),
    }
    arrays = {name: values.astype(np.float32) for name, values in (asdict(atlas.model) | held_out).items()}
    with path.open("wb") as file:
        np.savez_compressed(file, atlas=np.array(json.dumps(described)), coverage=atlas.coverage, **arrays)


def load_atlas(path: Path | str) -> Atlas:
    """Read an atlas file, and check every part of it."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the .npz that `atlas build` wrote.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than {MAX_BYTES >> 20} MB, so it is no atlas. Check the path."
                )
        with np.load(path, allow_pickle=False) as file:
            described = json.loads(str(file["atlas"])) if "atlas" in file else {}
            if described.get("format") != FORMAT:
                raise InputError(f"{path} is not a CardiacFiber atlas. Give the .npz that `atlas build` wrote.")
            if described["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} is an atlas of format {described['format_version']}, from a newer CardiacFiber; this one "
                    f"reads format {FORMAT_VERSION}. Update CardiacFiber."
                )
            return _atlas(described, file)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not an atlas ({error}). Copy or build it again.") from error


def _atlas(described: dict[str, Any], file: Any) -> Atlas:
    """Build an atlas from a file's description and arrays, raising ValueError for any that is impossible."""

    def array(name: str, *shape: int) -> np.ndarray:
        values = file[name].astype(float)
        if values.shape != shape or not values.size or not np.isfinite(values).all():
            raise ValueError(f"its array '{name}' has a wrong shape or values that are not numbers")
        return values

    modes, variations = file["variations"].shape[1:3]
    if modes > MAX_MODES or variations > MAX_MODES:
        raise ValueError(f"it has more than {MAX_MODES} modes")
    model: Model
    if described["method"] == PgdModel.method:
        model = PgdModel(array("mean", 3, modes, sum(KNOTS)), array("variations", 3, modes, variations, sum(KNOTS)))
    elif described["method"] == PodModel.method:
        profiles = array("mean", 3, modes, GRID[0]), array("variations", 3, modes, VARIATIONS, GRID[0])
        model = PodModel(array("patterns", 3, modes, *GRID[1:]), *profiles)
    else:
        raise ValueError("its method is neither PGD nor POD")
    if not model.mean.any():
        raise ValueError("its mean is zero")

    hearts = tuple(Origin(**heart) for heart in described["hearts"])
    extent = described["extent"]
    # Earlier versions built no atlas from slices, and stored no cone of their measurement.
    misfit, spread, noise, cone = (float(({"measurement": 0} | described)[name]) for name in _HELD_OUT_NUMBERS)
    height = float(extent["height"])
    levels = extent["levels"] and (float(extent["levels"][0]), float(extent["levels"][1]))
    rising = not levels or levels[0] < levels[1]
    if not (
        0 <= misfit <= 90 and 1 <= spread < np.inf and 0 <= noise < 1 and 0 <= cone <= 90 and height > 0 and rising
    ):
        raise ValueError("its description holds impossible numbers")
    errors = array("errors", len(hearts)), array("mean_errors", len(hearts))
    return Atlas(
        model,
        HeldOutError(array("residual", *RESIDUAL_KNOTS.values()), *errors, misfit, spread, noise, cone),
        Extent(bool(extent["closed_apex"]), levels, height),
        array("coverage", *BOXES[1:]).astype(int),
        hearts,
        str(described["description"]),
        from_stored(map(str, described["notes"])),
        str(described["program_version"]),
    )


def template_ventricle(extent: Extent, centre: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> Ventricle:
    """Build half an ellipsoid, or a cylinder for a ring, whose base lies about `centre` and faces superior.

    An atlas has no anatomy of its own, so it is drawn on this one.
    """
    depth, around, along = np.reshape(np.meshgrid(*map(knots, range(3), _TEMPLATE_NODES), indexing="ij"), (3, -1))
    radius, height, slope = _meridian(extent, along)
    outward = np.column_stack([np.cos(2 * np.pi * around), np.sin(2 * np.pi * around), 0 * around])
    up = np.array([0.0, 0.0, 1.0])
    longitudinal = unit(slope[:, :1] * outward + slope[:, 1:] * up)
    circumferential = np.cross(up, outward)
    radial = np.cross(circumferential, longitudinal)
    points = centre + radius[:, None] * outward + height[:, None] * up + _THICKNESS * (depth[:, None] - 0.5) * radial

    node = np.arange(len(points)).reshape(_TEMPLATE_NODES)
    corners = [np.roll(node, (-i, -j, -k), (0, 1, 2))[:-1, :, :-1].ravel() for k, j, i in product((0, 1), repeat=3)]
    tetrahedra = Mesh.from_cells(points, np.column_stack(corners), VOXEL).tetrahedra()[0]
    base = np.array(centre, float)
    return Ventricle(
        points=points,
        tetrahedra=tetrahedra,
        depth=depth,
        circumferential=around,
        longitudinal=along,
        frame=np.stack([circumferential, longitudinal, radial], axis=1),
        aha_segment=np.zeros(len(points), int),
        region=np.full(len(points), LEFT_WALL),
        landmarks=Landmarks(base, base + height.min() * up, base + np.array([RADIUS, 0, 0]), "anatomy"),
        closed_apex=extent.closed_apex,
        levels=None if extent.closed_apex else extent.levels,
    )


def _meridian(extent: Extent, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mid-wall's radius and height (n,) at longitudinal coordinates (n,), and their slopes (n, 2)."""
    if extent.closed_apex:
        return meridian(along)
    return np.full(len(along), RADIUS), extent.height * RADIUS * (along - 1), np.tile([0.0, 1.0], (len(along), 1))
