"""The heart whose coordinates are shown, with landmarks that the user can drag."""

from pathlib import Path
from typing import Any

from ...field.field import field_from_mesh
from ...meshes.files import read_mesh
from ...meshes.mesh import Mesh
from ..inputs.markups import Landmark
from ..nodes import NodeGroup
from ..packing import is_packed, pack, scratch_folder, unpack
from ..parameters import Parameters
from ..views.layout import show_in
from .hearts import HeartList
from .layouts import PLACED
from .walls import show_coordinates

COORDINATES_FILE = "coordinates.vtu"

_ROLE = "Coordinates"
_BLUE, _RED = (0.1, 0.4, 0.85), (0.85, 0.15, 0.15)


class HeartPlacement:
    """One heart at a time, of any of the module's lists."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.axis = Landmark(parameters, "Long axis of the heart", {"base": "Base", "apex": "Apex"}, _BLUE)
        self.insertion = Landmark(parameters, "RV insertion of the heart", {"rv_insertion": "RV insertion"}, _RED)
        self.landmarks = (self.axis, self.insertion)

    @property
    def group(self) -> NodeGroup | None:
        owner = self._parameters.reference(_ROLE)
        return owner and NodeGroup(owner)

    def open(self, path: Path, hearts: HeartList, key: int) -> None:
        """Show what `atlas coordinates` wrote of the heart with this key."""
        mesh = read_mesh(path)
        field, synthetic = field_from_mesh(mesh, "the heart"), "synthetic" in mesh.field_data
        if self.group is not None:
            self.group.remove()
        group = NodeGroup.create("Heart's coordinates (synthetic)" if synthetic else "Heart's coordinates")
        self._parameters.refer(_ROLE, group.owner)
        self._parameters.set(placed_heart=[hearts.name, key])
        pack(group.owner, path.parent, [path])
        for landmark in self.landmarks:
            landmark.set([getattr(field.ventricle.landmarks, name) for name in landmark.settings], proposed=True)
        self._draw(group, mesh)

    def show(self) -> bool:
        """Draw the heart again. Returns whether there is one."""
        group = self.group
        if group is None or not is_packed(group.owner):
            return False
        with scratch_folder() as folder:
            self._draw(group, read_mesh(unpack(group.owner, folder) / COORDINATES_FILE))
        return True

    def _draw(self, group: NodeGroup, mesh: Mesh) -> None:
        show_coordinates(group, field_from_mesh(mesh, "the heart"), "synthetic" in mesh.field_data)
        for landmark in self.landmarks:
            if landmark.node is not None:
                show_in(landmark.node, [view.node for view in PLACED])

    def moved(self, hearts: HeartList, key: int) -> dict[str, Any]:
        """Return the landmarks that the user has dragged, if this is the heart that is shown."""
        if self._parameters.get("placed_heart") != [hearts.name, key]:
            return {}
        placed = [landmark for landmark in self.landmarks if landmark.state == "placed"]
        return {name: point for landmark in placed for name, point in landmark.values().items()}
