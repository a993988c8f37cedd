"""One atlas in the scene: its file, and the mode that the views show."""

import json
import shutil
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import slicer

from ...estimators.lowrank.atlas import Atlas, load_atlas
from ...files.staging import whole_file
from ...files.text import plain
from ..nodes import NodeGroup
from ..packing import pack, scratch_folder, unpack
from .layouts import PGD_MODE, POD_MODE, take_views
from .modes import FIBERS_ROLE, ModeChoice, ModeView

ATLAS_MARK = "CardiacFiber.Atlas"
"""The attribute of a node that holds an atlas. Its value is the `ModeChoice`, as JSON."""

_FILE = "atlas.npz"


class AtlasView:
    """Shows an atlas.

    `node` is the text node that holds the atlas's file. What is drawn of it lies beside it, in one folder.
    """

    def __init__(self, node: Any) -> None:
        self.node, self.group = node, NodeGroup(node)

    @classmethod
    def open(cls, path: Path | str, name: str = "") -> "AtlasView":
        """Bring an atlas file into the scene, which from then on does not need the file."""
        atlas = load_atlas(path)
        name = name or f"{atlas.model.method.upper()} atlas"
        view = cls(NodeGroup.create(f"{name} (synthetic)" if atlas.synthetic else name).owner)
        view.atlas = atlas
        with scratch_folder() as folder:
            pack(view.node, folder, [shutil.copyfile(path, folder / _FILE)])
        view.node.SetAttribute(ATLAS_MARK, "{}")
        return view

    @cached_property
    def atlas(self) -> Atlas:
        with scratch_folder() as folder:
            return load_atlas(self.write(folder))

    @cached_property
    def modes(self) -> ModeView:
        return ModeView(self.group, self.atlas)

    @property
    def choice(self) -> ModeChoice:
        return ModeChoice(**json.loads(self.node.GetAttribute(ATLAS_MARK)))

    def show_mode(self, **changes: Any) -> None:
        """Give the views to a mode. `changes` are fields of `ModeChoice`. Cameras already on it stay as they are."""
        choice = replace(self.choice, **changes)
        choice.direction(self.atlas)
        self.node.SetAttribute(ATLAS_MARK, json.dumps(plain(asdict(choice))))
        layout, fibers = PGD_MODE if self.atlas.model.method == "pgd" else POD_MODE, self.group.find(FIBERS_ROLE)
        shown = bool(changes and layout.is_shown and fibers and fibers.GetDisplayVisibility())
        if shown or take_views(layout):
            with slicer.util.RenderBlocker():
                self.modes.draw(choice, aim=not shown)

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write the atlas's .npz, whole or not at all."""
        with whole_file(path, overwrite) as partial, scratch_folder() as folder:
            shutil.copyfile(self.write(folder), partial)

    def write(self, folder: Path) -> Path:
        return unpack(self.node, folder) / _FILE
