"""What a module does, with or without its panel."""

from collections.abc import Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ..errors import InputError
from ..scene import layout
from ..scene.parameters import Parameters
from ..workflows.fit.arguments import as_options, fit_arguments
from ..workflows.fit.settings import FitSettings
from .worker import Job, Worker

# Slicer imports this file each time it starts, so all that needs SciPy waits until a logic is made.
if TYPE_CHECKING:
    from ..scene.results.result_view import ResultView

TRUTH_MARK = "CardiacFiber.Truth"
"""The attribute of a model that holds an example's true fibers."""

_LAST_FIT = "LastFit"
_FIELDS = [field.name for field in fields(FitSettings)]


class FitLogic(ScriptedLoadableModuleLogic):
    """All its state is in the scene, so the console and the panel see the same inputs, settings and results.

    Each `start_` method returns a running `Job`, whose `wait()` gives its value. Bad input raises `InputError`.
    """

    def __init__(self) -> None:
        from ..scene.inputs.anatomy_input import AnatomyInput
        from ..scene.inputs.drawing import Drawing
        from ..scene.inputs.scan_input import ScanInput
        from ..scene.results.result_view import ResultView

        super().__init__()
        self._view_class = ResultView
        self.parameters = Parameters(self.getParameterNode)
        self.scan = ScanInput(self.parameters)
        self.anatomy = AnatomyInput(self.parameters)
        self.drawing = Drawing(self.scan)
        self.worker = Worker()
        self._result: ResultView | None = None

    def set_scan(self, sources: Any, *, add: bool = False, **settings: Any) -> str:
        """Read a file, a DICOM folder, a node or a list of them. Returns a one-line summary.

        settings: `slice_thickness` or `group`, where the scan cannot be read without them.
        """
        several = isinstance(sources, Sequence) and not isinstance(sources, str)
        FitSettings(**settings)
        if not add:
            self.anatomy.set_landmarks(dict.fromkeys(("scan_base", "scan_rv_insertion")))
        self.scan.choose(sources if several else [sources], add=add, **settings)
        return self.scan.summary

    def set_anatomy(self, source: Any, **settings: Any) -> Any:
        """Take a segmentation, label map or model, as a node or a file, and propose its landmarks. Returns the node."""
        self.anatomy.choose(Path(source) if isinstance(source, PathLike) else source)
        self._store(settings)
        if self.anatomy.node is not None:
            self.anatomy.propose()
        return self.anatomy.node

    def configure(self, **settings: Any) -> None:
        """Change fields of `FitSettings`. None restores a default."""
        self._store(settings)
        if settings.keys() & {"slice_thickness", "group"} and self.scan.copy is not None:
            self.scan.copy.RemoveNodeReferenceIDs(_LAST_FIT)
            self.scan.reread()
        rereads = {"myocardium", "right_wall", "base", "anatomy_unit", "anatomy_space"}
        if settings.keys() & rereads and self.anatomy.node is not None:
            self.anatomy.propose()

    def setting(self, name: str) -> Any:
        return self.parameters.get(name, getattr(FitSettings, name))

    def missing(self) -> str:
        """What must be done before a fit, or nothing."""
        # An atlas's mean needs no scan, but must not stand in for one that could not be read.
        optional = self.setting("method") == "rule" or (self.uses_atlas() and self.scan.copy is None)
        wanted = ["a scan"] * (not optional and not self.scan.summary) + ["an anatomy"] * (not self.anatomy.node)
        if wanted:
            return f"Choose {' and '.join(wanted)}"
        for landmark in self.anatomy.landmarks:
            if landmark.state == "unfinished":
                return f"Finish placing the {landmark.name.replace('Long', 'long')}"
        if (self.anatomy.scan_axis.state == "placed") != (self.anatomy.scan_insertion.state == "placed"):
            return "Place both the axis and the RV insertion in the scan"
        return ""

    def uses_atlas(self) -> bool:
        return bool(self.setting("atlas"))

    def fit(self, **settings: Any) -> "ResultView":
        """Change these settings, fit, wait, and show the result."""
        self.configure(**settings)
        return self.start_fit().wait()

    def start_fit(self, name: str = "") -> Job:
        """name: of the result's folder in the scene."""
        if self.missing():
            raise InputError(f"{self.missing()}.")
        stored = {field: self.parameters.get(field) for field in _FIELDS if field != "group"}
        settings = FitSettings(**stored | self.anatomy.landmark_settings())

        def prepare(folder: Path) -> list[str]:
            scan, choices = self.scan.write(folder) if self.scan.summary and settings.method != "rule" else (None, None)
            files = replace(settings, images=choices, atlas=self._atlas_file(folder))
            return fit_arguments([scan] if scan else [], self.anatomy.write(folder), folder / "result", files)

        def finish(folder: Path, _: dict[str, Any]) -> "ResultView":
            view = self.open_result(
                folder / "result", name or f"Fibers ({'atlas' if settings.atlas else settings.method})"
            )
            if source is not None and source is self.scan.copy:
                source.SetNodeReferenceID(_LAST_FIT, view.node.GetID())
            return view

        source = self.scan.copy
        return self.worker.start(prepare, finish)

    def rejected_images(self) -> dict[int, str]:
        """Why the shown result left out images, by their index; empty unless it is the present scan's last fit."""
        view, copy = self.result, self.scan.copy
        if not (view and copy and copy.GetNodeReference(_LAST_FIT) is view.node):
            return {}
        scan, alignment = view.result.scan, view.result.alignment
        if scan is None or alignment is None:
            return {}
        reasons = {(image.slice, image.volume): why for image, why in zip(scan.images, alignment.rejected, strict=True)}
        numbers = [(image.slice, image.volume) for image in self.scan.read().images]
        return {index: reasons[number] for index, number in enumerate(numbers) if reasons.get(number)}

    def load_example(self) -> Any:
        """Generate the paper's phantom as the scan and the anatomy. Returns a model with its true fibers."""
        return self.start_example().wait()

    def start_example(self) -> Job:
        return self.worker.start(
            lambda folder: ["simulate", f"--out={folder / 'example'}"], lambda _, made: self._take_example(made)
        )

    def _take_example(self, made: dict[str, Any]) -> Any:
        """Make a simulated case the inputs, and return a model with its true fibers."""
        from ..meshes.files import read_mesh
        from ..scene.inputs.anatomy_nodes import add_model

        self.set_scan(made["scans"])
        self.set_anatomy(made["anatomy"]).SetName(slicer.mrmlScene.GenerateUniqueName("Synthetic example"))
        truth = add_model(read_mesh(made["truth"]), "True fibers of the synthetic example")
        truth.GetDisplayNode().SetVisibility(False)
        truth.SetAttribute(TRUTH_MARK, "yes")
        return truth

    @property
    def result(self) -> "ResultView | None":
        """The result that is shown."""
        node = self.parameters.reference("Result")
        if self._result is None or self._result.node is not node:
            self._result = node and self._view_class(node)
        return self._result

    def open_result(self, folder: Path | str, name: str = "") -> "ResultView":
        """Bring a result folder into the scene, and show it."""
        view = self._view_class.open(folder, self.moduleName, name or Path(folder).absolute().name)
        self.show_result(view)
        return view

    def show_result(self, result: Any = None) -> None:
        """Give the views to a result or to its node; by default to the present one."""
        view = result or self._required()
        view = view if isinstance(view, self._view_class) else self._view_class(view)
        view.show()
        self._result = view
        self.parameters.refer("Result", view.node)
        for node in (self.anatomy.node, *(landmark.node for landmark in self.anatomy.landmarks)):
            if node is not None:
                layout.keep_out_of_results(node)

    def start_report(self, path: Path | str, *, overwrite: bool = False) -> Job:
        """Write the present result's report, an HTML file. Needs matplotlib."""
        return self._start_on_result("report", Path(path), {"overwrite": overwrite})

    def start_transfer(self, mesh: Path | str | None, out: Path | str, **options: Any) -> Job:
        """Put the present result on a simulator's mesh, or on its own. `options` are those of `transfer`."""
        if not options.get("rule"):
            return self._start_on_result("transfer", Path(out), {"to": Path(mesh) if mesh else None, **options})

        def prepare(folder: Path) -> list[str]:
            if not mesh:
                self._required().save(folder / "result")
            return ["transfer", *as_options({"to": Path(mesh or folder / "result"), "out": Path(out), **options})]

        return self.worker.start(prepare, lambda _, outcome: outcome, Path(out))

    def start_batch(self, cohort: Path | str, out: Path | str, **options: Any) -> Job:
        """Fit every case of a CSV file. `options` are those of the command `batch`."""
        arguments = ["batch", str(Path(cohort).absolute()), *as_options({"out": Path(out), **options})]
        return self.worker.start(lambda _: arguments, lambda _, outcome: outcome, Path(out))

    def _start_on_result(self, verb: str, out: Path, options: dict[str, Any]) -> Job:
        view = self._required()

        def prepare(folder: Path) -> list[str]:
            view.save(folder / "result")
            return [verb, str(folder / "result"), *as_options({"out": out, **options})]

        return self.worker.start(prepare, lambda _, outcome: outcome, out)

    def _atlas_file(self, folder: Path) -> Path | None:
        """The atlas to fit, if any. It may be written into a job's folder."""
        return self.setting("atlas")

    def _required(self) -> "ResultView":
        if self.result is None:
            raise InputError("There is no result. Fit, or open a result folder.")
        return self.result

    def _store(self, settings: dict[str, Any]) -> None:
        for name in settings.keys() - _FIELDS:
            raise InputError(f"There is no setting '{name}'. Choose among {', '.join(_FIELDS)}.")
        checked = FitSettings(**settings)
        values = {name: None if given is None else getattr(checked, name) for name, given in settings.items()}
        self.anatomy.set_landmarks(values)
        if "images" in values and values.pop("images") is None:
            self.scan.choices = {}
        elif checked.images:
            self.scan.load_choices(checked.images)
        placed = {name for landmark in self.anatomy.landmarks for name in landmark.settings}
        if checked.atlas:
            values["atlas"] = checked.atlas.absolute()
        self.parameters.set(**{name: value for name, value in values.items() if name not in placed})
