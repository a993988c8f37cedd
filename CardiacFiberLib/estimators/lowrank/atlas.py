"""An atlas and its file: one .npz of plain arrays, with a JSON description."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...version import __version__
from .cones import RESIDUAL_KNOTS, HeldOutError
from .coverage import BOXES, Extent
from .models.pgd import PgdModel
from .models.pod import VARIATIONS, PodModel
from .models.training import GRID, KNOTS

FORMAT = "CardiacFiber atlas"
FORMAT_VERSION = 1
MAX_MODES = 20
MAX_BYTES = 64 * 2**20

_HELD_OUT_NUMBERS = ("misfit", "spread", "noise")


@dataclass(frozen=True)
class Origin:
    """One training heart, without its name or path.

    kind: "result", "mesh" or "tensors".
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

    model: PgdModel | PodModel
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

    def summary(self) -> str:
        """Describe the atlas in one line for the user."""
        model, made = self.model, sum(heart.synthetic for heart in self.hearts)
        hearts = {0: "hearts", len(self.hearts): "SYNTHETIC hearts"}.get(made, f"hearts ({made} SYNTHETIC)")
        variations = f" x {model.svd_modes} SVD modes" if isinstance(model, PgdModel) else ""
        return (
            f"{model.method.upper()} atlas of {len(self.hearts)} {hearts}, {model.modes} modes{variations}, covering "
            f"{self.extent}. Median error on a heart left out: {self.held_out.errors.mean():.1f}° fitted, "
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
        "notes": atlas.notes,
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


_DAMAGE = (
    zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, MemoryError, ValueError, LookupError, TypeError,
    AttributeError,
)  # fmt: skip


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
    model: PgdModel | PodModel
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
    misfit, spread, noise = (float(described[name]) for name in _HELD_OUT_NUMBERS)
    height = float(extent["height"])
    levels = extent["levels"] and (float(extent["levels"][0]), float(extent["levels"][1]))
    rising = not levels or levels[0] < levels[1]
    if not (0 <= misfit <= 90 and 1 <= spread < np.inf and 0 <= noise < 1 and height > 0 and rising):
        raise ValueError("its description holds impossible numbers")
    errors = array("errors", len(hearts)), array("mean_errors", len(hearts))
    return Atlas(
        model,
        HeldOutError(array("residual", *RESIDUAL_KNOTS.values()), *errors, misfit, spread, noise),
        Extent(bool(extent["closed_apex"]), levels, height),
        array("coverage", *BOXES[1:]).astype(int),
        hearts,
        str(described["description"]),
        tuple(map(str, described["notes"])),
        str(described["program_version"]),
    )
