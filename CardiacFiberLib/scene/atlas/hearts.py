"""The hearts that the atlas module is given, and the one whose coordinates and landmarks are shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...atlas.hearts import HeartFile, read_heart_table, with_studies
from ...atlas.tensors import is_tensor_file
from ...errors import InputError
from ...field.field import FIBERS_FILE, field_from_mesh
from ...field.samples import load_samples
from ...meshes.files import read_mesh, write_mesh
from ...meshes.mesh import Mesh
from ..inputs.anatomy_nodes import world_mesh
from ..inputs.markups import Landmark
from ..nodes import NodeGroup
from ..packing import is_packed, pack, scratch_folder, unpack
from ..parameters import Parameters
from ..results.result_view import RESULT_MARK, ResultView
from ..results.stored import StoredResult
from ..views.layout import show_in
from .comparisons import show_coordinates
from .layouts import PLACED

_FIELD_MARK = "CardiacFiber.Field"

COORDINATES_FILE = "coordinates.vtu"

_ROLE = "Coordinates"
_BLUE, _RED = (0.1, 0.4, 0.85), (0.85, 0.15, 0.15)


@dataclass(frozen=True)
class ListedHeart:
    """One heart of a `HeartList`.

    key: it stays the same whatever is added or removed. node: None for a heart on disk, which `file` then names.
    """

    key: int
    file: HeartFile
    node: Any

    @property
    def name(self) -> str:
        return self.node.GetName() if self.node else str(Path(self.file.field.parent.name, self.file.field.name))

    @property
    def lacks_anatomy(self) -> bool:
        return is_tensor_file(self.file.field) and self.file.anatomy is None


class HeartList:
    """Kept in the parameter node. Files stay on disk, and a heart whose node is deleted leaves the list."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        self._parameters, self.name = parameters, name

    def all(self) -> list[ListedHeart]:
        hearts = []
        for key, stored in self._parameters.get(self.name, {}).items():
            node = self._parameters.reference(self.name + key)
            if node is not None or stored["field"] != ".":
                hearts.append(ListedHeart(int(key), HeartFile(**stored), node))
        return hearts

    def __len__(self) -> int:
        return len(self.all())

    def add(
        self,
        sources: Any,
        *,
        alone: bool = False,
        group: str | None = None,
        phase: str | None = None,
        visit: str | None = None,
        **landmarks: Any,
    ) -> tuple[str, ...]:
        """Add one or a list of: studies, result folders, meshes, tensor volumes, .csv tables, results and model nodes.

        alone: they replace the list. group, phase, visit: which cases of a study, as for `build_atlas`.
        landmarks: fields of `HeartFile`, for each of them. Returns notes on the cases that a study did not give.
        """
        several = isinstance(sources, Sequence) and not isinstance(sources, str)
        sources, studies = with_studies(sources if several else [sources], group=group, phase=phase, visit=visit)
        found = [pair for source in sources for pair in _files_and_nodes(source)]
        if alone and len(found) > 1:
            raise InputError(f"A fit takes one field, and got {len(found)}. Choose one.")
        hearts, last = [] if alone else self.all(), self._parameters.get(f"{self.name}Count", 0)
        for key, (file, node) in enumerate(found, last + 1):
            heart = ListedHeart(key, _absolute(replace(file, **landmarks)), node)
            if any((heart.file.field, heart.node) == (other.file.field, other.node) for other in hearts):
                raise InputError(f"{heart.name} is already in the list. Give each heart once.")
            hearts.append(heart)
        self._parameters.set(**{f"{self.name}Count": last + len(found)})
        self._store(hearts)
        return tuple(note for study in studies for note in study.notes)

    def change(self, index: int, **landmarks: Any) -> None:
        """Set fields of `HeartFile` for the heart at this place in the list. None restores a default."""
        hearts = self.all()
        hearts[index] = replace(hearts[index], file=_absolute(replace(hearts[index].file, **landmarks)))
        self._store(hearts)

    def remove(self, index: int) -> None:
        hearts = self.all()
        del hearts[index]
        self._store(hearts)

    def clear(self) -> None:
        self._store([])

    def write(self, index: int, folder: Path) -> HeartFile:
        """Return a heart as files. A node is copied into `folder`, under the name by which messages then call it."""
        heart, path = self.all()[index], folder / f"heart {index + 1}"
        if heart.node is None:
            return heart.file
        if heart.node.IsA("vtkMRMLTextNode"):
            insertion: Any = heart.file.rv_insertion or StoredResult(heart.node).amendments.rv_insertion
            return replace(heart.file, field=unpack(heart.node, path), rv_insertion=insertion)
        mesh = world_mesh(heart.node)
        # Stored landmarks would not have followed the node's transform.
        labels = {name: value for name, value in mesh.field_data.items() if name == "synthetic"}
        write_mesh(replace(mesh, field_data=labels), path.with_suffix(".vtu"))
        return replace(heart.file, field=path.with_suffix(".vtu"))

    def _store(self, hearts: Sequence[ListedHeart]) -> None:
        for key in self._parameters.get(self.name, {}):
            self._parameters.refer(self.name + key)
        for heart in hearts:
            self._parameters.refer(f"{self.name}{heart.key}", heart.node)
        self._parameters.set(**{self.name: {str(heart.key): vars(heart.file) for heart in hearts}})


def keep_field(group: NodeGroup, name: str, path: Path) -> Any:
    """Move a field's .vtu out of a scratch folder into a node, which a `HeartList` takes."""
    node = group.node(name, "vtkMRMLTextNode", saved=True)
    node.SetName(name)  # the user sees it in the list, and it is saved in no file of its own
    pack(node, path.parent, [path.replace(path.with_name(FIBERS_FILE))])
    node.SetAttribute(_FIELD_MARK, "yes")
    return node


def _files_and_nodes(source: Any) -> list[tuple[HeartFile, Any]]:
    if isinstance(source, str | PathLike):
        if Path(source).suffix.lower() == ".csv":
            return [pair for row in read_heart_table(Path(source)) for pair in _files_and_nodes(row)]
        source = HeartFile(Path(source))
    if isinstance(source, HeartFile):
        if not source.field.exists():
            raise InputError(f"{source.field} does not exist. Check the path.")
        if source.field.is_dir() and not (source.field / FIBERS_FILE).is_file():
            raise InputError(
                f"{source.field} is neither a result nor a study. Choose the folder that a fit or a batch wrote."
            )
        return [(replace(source, field=source.field.absolute()), None)]
    node = source.node if isinstance(source, ResultView) else source
    if node.IsA("vtkMRMLModelNode"):
        load_samples(world_mesh(node))  # refuses a model without fibers
    elif not (node.GetAttribute(RESULT_MARK) or node.GetAttribute(_FIELD_MARK)):
        raise InputError(f"'{node.GetName()}' holds no fibers. Choose a result, or a model with a fiber array.")
    return [(HeartFile(Path()), node)]


def _absolute(file: HeartFile) -> HeartFile:
    return replace(file, anatomy=file.anatomy and file.anatomy.absolute())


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
