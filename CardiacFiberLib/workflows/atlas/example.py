"""`atlas example`: a synthetic population to build an atlas from, and one more heart to fit it to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...anatomy.building import ventricle_from_labels
from ...field.field import FiberField
from ...files.staging import FolderKind, whole_folder
from ...meshes.files import write_mesh
from ...meshes.grid import unit
from ...progress import Progress, silent
from ...simulation.heart import label_image
from ...simulation.phantom import Phantom, make_family
from ...simulation.scanner import simulate_scan
from ..simulate import SIMULATION, SimulatedCase, write_case
from .hearts import labelled_mesh

HEARTS = 5
NOISE = 7.0
"""Degrees, in each of the two directions across a fiber."""
TARGET_FILE = "synthetic-target.vtu"

_EXAMPLE = FolderKind(TARGET_FILE, unlisted=rf"synthetic-\w+\.vtu|{SIMULATION.unlisted}")


@dataclass(frozen=True)
class AtlasExample:
    """The example's files: noisy fields to build from (`hearts`), one more to fit, and that heart's two-slice scan."""

    hearts: tuple[Path, ...]
    target: Path
    case: SimulatedCase


def write_atlas_example(
    out: Path | str, *, seed: int = 0, overwrite: bool = False, progress: Progress = silent
) -> AtlasExample:
    """Write a family of phantoms of different shapes into the folder `out`, whole or not at all."""
    out, family, rng = Path(out), make_family(HEARTS + 1, seed), np.random.default_rng(seed)
    names = [*(f"synthetic-{number + 1}.vtu" for number in range(HEARTS)), TARGET_FILE]
    with whole_folder(out, _EXAMPLE, overwrite) as folder:
        for index, (phantom, name) in enumerate(zip(family, names, strict=True)):
            progress(f"Generating synthetic heart {index + 1} of {len(family)}", 0.8 * index / len(family))
            write_mesh(labelled_mesh(_noisy_field(phantom, rng), synthetic=True), folder / name)
        progress("Simulating a scan of the last heart", 0.8)
        case = write_case(family[-1], simulate_scan(family[-1], "clinic", slices=2, seed=seed), folder)
    return AtlasExample(tuple(out / name for name in names[:-1]), out / TARGET_FILE, case.moved_to(out))


def _noisy_field(phantom: Phantom, rng: np.random.Generator) -> FiberField:
    ventricle = ventricle_from_labels(*label_image(phantom, 1.5), mesh_size=3.0)
    fiber = phantom.fiber(ventricle.points)
    return FiberField(ventricle, unit(fiber + rng.normal(0, np.radians(NOISE), fiber.shape)))
