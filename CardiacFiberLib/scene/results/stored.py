"""A result's data in the scene: its packed folder, and what the user has changed since the fit."""

import csv
import json
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...files.staging import whole_folder
from ...files.text import plain
from ...measures.quantities import MEASURES
from ...measures.writing import SEGMENTS_FILE
from ...result.folder import RESULT, load_with_arrays, read_description
from ...result.result import Result
from ...workflows.panel.draft import DRAFT_FILE, MAPS_FILE, Amendments, finish_draft
from ...workflows.panel.slice_maps import SliceMaps, load_slice_maps, slice_maps
from ...workflows.panel.tasks import RESULT_FOLDER
from ..packing import pack, scratch_folder, unpack
from ..steps import Steps, task

_AMENDMENTS = "CardiacFiber.Amendments"


class FolderContents:
    """What the views need of a result folder or a draft. `rows` are those of segments.csv, as text."""

    def __init__(self, folder: Path) -> None:
        self.result, arrays = load_with_arrays(folder)
        self.description = read_description(folder)
        if not (folder / SEGMENTS_FILE).is_file():
            raise InputError(f"{folder} has no {SEGMENTS_FILE}. Copy the whole result folder, or fit again.")
        with (folder / SEGMENTS_FILE).open(encoding="utf-8", newline="") as file:
            self.rows: list[dict[str, Any]] = list(csv.DictReader(file))
        self.is_draft = (folder / DRAFT_FILE).exists()
        # A folder may come from an earlier version, which stored fewer measures.
        self.measures = {name: arrays[name] for name in MEASURES if name in arrays} if self.is_draft else None
        self.maps = load_slice_maps(folder / MAPS_FILE) if (folder / MAPS_FILE).exists() else None

    def pack(self, folder: Path, node: Any) -> None:
        """Keep the folder with a node, without the files that a user has added to it."""
        files = folder.rglob("*") if self.is_draft else (folder / name for name in RESULT.files_in(folder))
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
        self.node.SetAttribute(_AMENDMENTS, json.dumps(plain(asdict(amendments))))

    @cached_property
    def result(self) -> Result:
        return self.amendments.applied_to(self._contents.result)

    @property
    def case(self) -> str:
        """The case's name; empty if the fit was given none."""
        return self.result.settings.get("case") or ""

    @property
    def warnings(self) -> list[str]:
        """Those of results.json, but for any that an amendment has settled."""
        settled = set(self._contents.result.notes) - set(self.result.notes)
        return [warning for warning in self._contents.description["warnings"] if warning not in settled]

    @property
    def description(self) -> dict[str, Any]:
        """The content of results.json, with the summary of the present segments."""
        if self.amendments.rv_insertion is None:
            return self._contents.description
        return self._contents.description | {"summary": self.result.measures.wall_row}

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of segments.csv. A cell is a number or its text, and empty or None where it has no value."""
        return self._contents.rows if self.amendments.rv_insertion is None else self.result.measures.segment_rows

    @cached_property
    def maps(self) -> dict[int, SliceMaps]:
        return self._contents.maps or slice_maps(self.result.measures)

    @property
    def node_measures(self) -> dict[str, np.ndarray]:
        """The field's scalar measures (nodes,), by name."""
        return self._contents.measures or self.result.measures.nodes

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        if self._contents.is_draft or self.amendments != Amendments():
            with scratch_folder() as scratch:
                finish_draft(unpack(self.node, scratch), Path(folder), self.amendments, overwrite=overwrite)
        else:
            with whole_folder(folder, RESULT, overwrite) as partial:
                unpack(self.node, partial)

    def save_steps(self, scratch: Path, folder: Path, overwrite: bool) -> Steps:
        """Do as `save` does, with the slow part in the worker."""
        if self._contents.is_draft or self.amendments != Amendments():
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
