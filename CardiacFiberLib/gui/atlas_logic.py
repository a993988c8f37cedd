"""What the atlas module does, with or without its panel."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..scene.atlas.layouts import COMPARISON, COORDINATES, EVALUATION, PGD_MODE, POD_MODE
from ..scene.nodes import NodeGroup
from ..scene.steps import Steps, command
from ..settings import as_options
from .jobs import Job
from .logic import FitLogic
from .packages import require_for

# Slicer imports this file each time it starts, so all that needs SciPy waits until it is used.
if TYPE_CHECKING:
    from ..estimators.lowrank.building import ModelSettings
    from ..scene.atlas.comparisons import EvaluationView
    from ..scene.atlas.hearts import HeartList
    from ..scene.atlas.modes import AtlasView
    from ..scene.results.result_view import ResultView


class AtlasLogic(FitLogic):
    """Builds, evaluates and fits atlases.

    `hearts` lists the hearts to build from, and `target` the measured field to fit. `fit` fits the scan.
    """

    def __init__(self) -> None:
        from ..scene.atlas.hearts import HeartList, HeartPlacement

        super().__init__()
        self.hearts, self.target = HeartList(self.parameters, "Hearts"), HeartList(self.parameters, "Target")
        self.placement = HeartPlacement(self.parameters)
        self._views: dict[str, Any] = {}

    def start_example(self) -> Job:
        """Generate five synthetic hearts, and a sixth as the target, the scan and the anatomy."""
        from ..scene.atlas.hearts import keep_field

        def steps(folder: Path) -> Steps:
            made = yield command("atlas", "example", f"--out={folder / 'example'}")
            group, paths = NodeGroup.create("Synthetic hearts"), map(Path, made["hearts"])
            self.hearts.clear()
            self.hearts.add([keep_field(group, f"Synthetic heart {n}", path) for n, path in enumerate(paths, 1)])
            self.target.add(keep_field(group, "Synthetic heart to fit", Path(made["target"])), alone=True)
            return (yield from self._take_example(made, folder))

        return self.worker.start("scan", steps)

    def start_coordinates(self, index: int = 0, hearts: "HeartList | None" = None) -> Job:
        """Show the coordinates and landmarks of a heart of `hearts`, or of another list. The value is its notes."""
        from ..scene.atlas.hearts import COORDINATES_FILE

        listed = self.hearts if hearts is None else hearts
        self._keep_moved_landmarks()
        key = listed.all()[index].key

        def steps(folder: Path) -> Steps:
            outcome = yield command("atlas", "coordinates", *_heart_arguments(listed, index, folder, COORDINATES_FILE))
            self.placement.open(folder / COORDINATES_FILE, listed, key)
            return outcome["notes"]

        return self.worker.start("atlas", steps)

    @property
    def recipe(self) -> "ModelSettings":
        from ..estimators.lowrank.building import ModelSettings

        return ModelSettings(**self.parameters.get("recipe", {}))

    def set_recipe(self, *, description: str | None = None, **changes: Any) -> None:
        """Change `method`, `modes` or `svd_modes`, or the `description` of where the hearts came from."""
        self.parameters.set(recipe=asdict(replace(self.recipe, **changes)))
        if description is not None:
            self.parameters.set(description=description)

    def missing_hearts(self, fewest: int) -> str:
        """Say what must be done before work that needs at least `fewest` hearts, or nothing."""
        hearts = self.hearts.all()
        for number, heart in enumerate(hearts, 1):
            if heart.lacks_anatomy:
                return f"Choose the segmentation of heart {number}"
        return f"Add at least {fewest} hearts" if len(hearts) < fewest else ""

    def build(self, **recipe: Any) -> "AtlasView":
        """Change the recipe as `set_recipe` does, build from the hearts, wait, and show the first mode."""
        self.set_recipe(**recipe)
        return self.start_build().wait()

    def start_build(self) -> Job:
        options = asdict(self.recipe) | {"description": self.parameters.get("description")}
        return self._start_on_hearts("build", 2, options, "atlas.npz", lambda path: self._open_atlas(path, ""))

    @property
    def atlas(self) -> "AtlasView | None":
        """The atlas that is shown and fitted."""
        from ..scene.atlas.modes import AtlasView

        return self._view("Atlas", AtlasView)

    def open_atlas(self, path: Path | str) -> "AtlasView":
        """Bring an atlas file into the scene, and show its first mode."""
        return self._open_atlas(Path(path), Path(path).stem)

    def choose_atlas(self, node: Any) -> None:
        """Take another of the scene's atlases, or None."""
        self.parameters.refer("Atlas", node)
        if self.atlas is not None:
            self.atlas.show_mode()

    def evaluate(self, **recipe: Any) -> "EvaluationView":
        """Leave each heart out in turn with both models, wait, and show the error curves."""
        self.set_recipe(**recipe)
        return self.start_evaluation().wait()

    def start_evaluation(self) -> Job:
        from ..scene.atlas.comparisons import EvaluationView

        def finish(folder: Path) -> "EvaluationView":
            view = self._views["Evaluation"] = EvaluationView.open(folder)
            self.parameters.refer("Evaluation", view.node)
            view.show()
            return view

        options = asdict(self.recipe) | {"method": None, "no_report": True}
        return self._start_on_hearts("evaluate", 3, options, "evaluation", finish)

    @property
    def evaluation(self) -> "EvaluationView | None":
        """The last evaluation."""
        from ..scene.atlas.comparisons import EvaluationView

        return self._view("Evaluation", EvaluationView)

    def missing_field(self) -> str:
        """Say what must be done before fitting a measured field, or nothing."""
        if self.atlas is None:
            return "Build or open an atlas"
        if not len(self.target):
            return "Choose a measured field"
        return "Choose the tensors' segmentation" if self.target.all()[0].lacks_anatomy else ""

    def fit_field(self, source: Any = None, **landmarks: Any) -> "ResultView":
        """Fit a measured field, by default the `target`, wait, and show both. `landmarks` are those of `HeartFile`."""
        if source is not None:
            self.target.add(source, alone=True, **landmarks)
        elif landmarks and len(self.target):
            self.target.change(0, **landmarks)
        return self.start_field_fit().wait()

    def start_field_fit(self) -> Job:
        atlas = self._required_atlas(self.missing_field())
        require_for(self.target.all()[0].file.field, self.target.all()[0].file.anatomy)
        self._keep_moved_landmarks()

        def steps(folder: Path) -> Steps:
            heart = _heart_arguments(self.target, 0, folder, "result")
            yield command("atlas", "fit", atlas.write(folder), *heart, "--no-report")
            view = self.open_result(folder / "result", _result_name(atlas))
            self.show_comparison()
            return view

        return self.worker.start("field fit", steps)

    def show_comparison(self) -> None:
        """Show the present result beside the field that it was fitted to, and their difference."""
        from ..scene.atlas.comparisons import show_comparison

        show_comparison(self._required())

    def restore_views(self, number: int) -> bool:
        with suppress(InputError):  # the panel says why
            if number in (PGD_MODE.number, POD_MODE.number) and self.atlas is not None:
                self.atlas.show_mode()
            elif number == EVALUATION.number and self.evaluation is not None:
                self.evaluation.show()
            elif number == COMPARISON.number:
                self.show_comparison()
            elif number == COORDINATES.number:
                return self.placement.show()
            else:
                return super().restore_views(number)
            return True
        return False

    def uses_atlas(self) -> bool:
        return True

    def missing(self) -> str:
        return "Build or open an atlas" if self.atlas is None else super().missing()

    def start_configuring(self, **settings: Any) -> Job | None:
        """Change fields of `FitSettings`. An `atlas` file is opened."""
        if path := settings.pop("atlas", None):
            self.open_atlas(path)
        return super().start_configuring(**settings)

    def start_fit(self, name: str = "") -> Job:
        """Fit the atlas to the scan or, without one, lay its mean on the anatomy."""
        view = self._required_atlas(self.missing())
        return super().start_fit(name or _result_name(view))

    def _atlas_name(self) -> str:
        return self.atlas.node.GetName() if self.atlas else ""

    def _atlas_file(self, folder: Path) -> Path:
        return self._required_atlas(self.missing()).write(folder)

    def _open_atlas(self, path: Path, name: str) -> "AtlasView":
        from ..scene.atlas.modes import AtlasView

        view = self._views["Atlas"] = AtlasView.open(path, name)
        self.choose_atlas(view.node)
        return view

    def _required_atlas(self, missing: str) -> "AtlasView":
        if missing or self.atlas is None:
            raise InputError(f"{missing}.")
        return self.atlas

    def _view(self, role: str, kind: Callable[[Any], Any]) -> Any:
        """Return a view of the node with this role. It is kept, since it holds what is slow to unpack."""
        node, view = self.parameters.reference(role), self._views.get(role)
        if view is None or view.node is not node:
            view = self._views[role] = node and kind(node)
        return view

    def _start_on_hearts(
        self, verb: str, fewest: int, options: dict[str, Any], out: str, finish: Callable[[Path], Any]
    ) -> Job:
        from ..atlas.hearts import write_heart_table

        if missing := self.missing_hearts(fewest):
            raise InputError(f"{missing}.")
        self._keep_moved_landmarks()
        require_for(*(path for heart in self.hearts.all() for path in (heart.file.field, heart.file.anatomy)))

        def steps(folder: Path) -> Steps:
            write_heart_table(folder / "hearts.csv", [self.hearts.write(n, folder) for n in range(len(self.hearts))])
            yield command("atlas", verb, folder / "hearts.csv", *as_options(options | {"out": folder / out}))
            return finish(folder / out)

        return self.worker.start("atlas", steps)

    def _keep_moved_landmarks(self) -> None:
        """Store the landmarks that were dragged in the views, so that the next job uses them."""
        for hearts in (self.hearts, self.target):
            for index, heart in enumerate(hearts.all()):
                if moved := self.placement.moved(hearts, heart.key):
                    hearts.change(index, **moved)


def _heart_arguments(hearts: "HeartList", index: int, folder: Path, out: str) -> list[str]:
    options = dict(vars(hearts.write(index, folder)))
    return [str(options.pop("field")), *as_options(options | {"out": folder / out})]


def _result_name(atlas: "AtlasView") -> str:
    method = atlas.atlas.model.method.upper()
    return f"Fibers (synthetic {method} atlas)" if atlas.atlas.synthetic else f"Fibers ({method} atlas)"
