"""A result's data in the scene: its packed folder, the user's amendments, and the maps of its slices."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.ventricle import Roi
from ...files.staging import whole_folder
from ...files.text import plain
from ...measures.quantities import MEASURES
from ...measures.slices import SliceMeasures
from ...measures.study import Measures
from ...measures.tables import Row
from ...motion.alignment import Alignment
from ...motion.layout import main_shell_of
from ...result.folder import RESULT, load_with_arrays
from ...result.result import Result
from ...scan.planes import pixel_indices
from ...scan.scan import Scan
from ..amendments import UNCROPPED_FILE, Amendments, packed_rois, save_amended
from ..packing import pack, scratch_folder, unpack
from ..steps import Steps, task
from ..tasks import RESULT_FOLDER

MAPPED = ("md", "fa", "helix_angle", "e2a")

_MARGIN = 0.35  # of the wall's width on each side, which shows the right ventricle

_AMENDMENTS = "CardiacFiber.Amendments"


@dataclass(frozen=True, eq=False)
class SliceMaps:
    """One slice, cropped to the heart.

    image: the index in the scan of the image on whose pixels the maps lie.
    affine: (4, 4) from (column, row, 0, 1) to the anatomy's RAS mm.
    mean: (rows, columns) the mean of the slice's aligned images at its most used b-value.
    values: (len(MAPPED), rows, columns) the unsmoothed measures; NaN where a pixel has none.
    """

    image: int
    affine: np.ndarray
    mean: np.ndarray
    values: np.ndarray


def slice_maps(measures: Measures) -> dict[int, SliceMaps]:
    """Return the maps of each slice that has an image in use, by its number."""
    scan, alignment, points = measures.scan, measures.alignment, measures.field.ventricle.points
    if scan is None or alignment is None:
        return {}
    return {int(own.number): _maps(own, scan, alignment, points[::20]) for own in measures.slices}


def _maps(own: SliceMeasures, scan: Scan, alignment: Alignment, wall: np.ndarray) -> SliceMaps:
    reference = int(own.images[0])
    affine, shape = alignment.affine(scan, reference), np.array(scan.images[reference].pixels.shape)
    seen = pixel_indices(affine, wall)
    margin = _MARGIN * np.ptp(seen, axis=1)
    low = np.clip(seen.min(axis=1) - margin, 0, shape - 1).astype(int)
    high = np.clip(seen.max(axis=1) + margin + 2, low + 1, shape).astype(int)
    values = np.full((len(MAPPED), *shape), np.nan, np.float32)
    for layer, name in zip(values, MAPPED, strict=True):
        layer[own.pixels[:, 1], own.pixels[:, 0]] = own.samples.values.get(name, np.nan)
    affine[:3, 3] += affine[:3, :2] @ low[::-1]
    shells = scan.shells[own.images]
    mean = alignment.mean_image(scan, own.images[shells == main_shell_of(shells)], affine, tuple(high - low))
    return SliceMaps(reference, affine, mean, values[:, low[0] : high[0], low[1] : high[1]])


class FolderContents:
    """What the views need of a result folder."""

    def __init__(self, folder: Path) -> None:
        self.result, arrays = load_with_arrays(folder)
        self.is_fitted_here = (folder / UNCROPPED_FILE).exists()
        # Another folder may come from an earlier version, which stored fewer measures.
        self.measures = {name: arrays[name] for name in MEASURES if name in arrays} if self.is_fitted_here else None

    def pack(self, folder: Path, node: Any) -> None:
        """Keep the folder with a node, without the files that a user has added to it."""
        files = folder.rglob("*") if self.is_fitted_here else (folder / name for name in RESULT.files_in(folder))
        pack(node, folder, sorted(file for file in files if file.is_file()))


class StoredResult:
    """Reads a node's archive when that is first needed. `contents` saves it the trouble."""

    def __init__(self, node: Any, contents: FolderContents | None = None) -> None:
        self.node = node
        if contents is not None:
            self._contents = contents

    @property
    def amendments(self) -> Amendments:
        return Amendments(**json.loads(self.node.GetAttribute(_AMENDMENTS) or "{}"))

    def amend(self, **changes: Any) -> None:
        """Change fields of `Amendments`. Changes that the result cannot take raise an error and are not kept."""
        amendments = replace(self.amendments, **changes)
        if "rv_insertion" in changes:
            self.result = amendments.applied_to(self._contents.result)
        elif "result" in vars(self):
            self.result = Amendments(case=amendments.case).applied_to(self.result)
        self._store(amendments)

    def set_rois(self, rois: Sequence[Roi]) -> None:
        """Give the result these regions in place of its own."""
        self.result = self.result.with_rois(rois)
        self._store(replace(self.amendments, rois=packed_rois(rois)))

    def _store(self, amendments: Amendments) -> None:
        self.node.SetAttribute(_AMENDMENTS, json.dumps(plain(asdict(amendments))))

    @property
    def is_read(self) -> bool:
        """Whether the archive has been read without an error."""
        return "_contents" in vars(self)

    @property
    def roi_rows(self) -> list[Row]:
        """The rows of rois.csv: the saved ones, unless the regions were changed."""
        return (self._contents.result if self.amendments.rois is None else self.result).rois

    @cached_property
    def result(self) -> Result:
        return self.amendments.applied_to(self._contents.result)

    @property
    def case(self) -> str:
        """The case's name; empty if the fit was given none."""
        return self.result.settings.get("case") or ""

    @property
    def warnings(self) -> list[str]:
        """The fit's, but for any that an amendment has settled."""
        return [warning for warning in self._contents.result.warnings if warning in self.result.notes]

    @property
    def measured(self) -> Result:
        """The result whose `summary` and `segments` count: the saved ones, unless the RV insertion was moved."""
        return self._contents.result if self.amendments.rv_insertion is None else self.result

    @cached_property
    def maps(self) -> dict[int, SliceMaps]:
        return slice_maps(self.result.measures)

    @property
    def node_measures(self) -> dict[str, np.ndarray]:
        """The field's scalar measures (nodes,), by name."""
        return self._contents.measures or self.result.measures.whole.nodes

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        if self._contents.is_fitted_here or self.amendments != Amendments():
            with scratch_folder() as scratch:
                save_amended(unpack(self.node, scratch), Path(folder), self.amendments, overwrite=overwrite)
        else:
            with whole_folder(folder, RESULT, overwrite) as partial:
                unpack(self.node, partial)

    def save_steps(self, scratch: Path, folder: Path, overwrite: bool) -> Steps:
        """Do as `save` does, with the slow part in the worker."""
        if self._contents.is_fitted_here or self.amendments != Amendments():
            unpack(self.node, scratch / RESULT_FOLDER)
            yield task("finish_result", out=folder.absolute(), overwrite=overwrite, **asdict(self.amendments))
        else:
            self.save(folder, overwrite=overwrite)

    def readable_folder(self, scratch: Path) -> Steps:
        """Return a folder under `scratch` from which a command can read the result, with its amendments."""
        if self.amendments == Amendments():
            return unpack(self.node, scratch / RESULT_FOLDER)
        yield from self.save_steps(scratch, scratch / "amended", False)
        return scratch / "amended"

    @cached_property
    def _contents(self) -> FolderContents:
        with scratch_folder() as folder:
            return FolderContents(unpack(self.node, folder))
