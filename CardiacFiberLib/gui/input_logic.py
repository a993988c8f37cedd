"""The half of a module's logic that takes its inputs: the case, the scan, the anatomy and the settings."""

import zlib
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ..errors import InputError
from ..scene.packing import is_packed
from ..scene.parameters import Case, Parameters
from ..scene.steps import Steps, task
from ..settings import FitSettings
from .jobs import Job, worker_of
from .packages import require_for

# Slicer imports this file each time it starts, so all that needs SciPy waits until a logic is made.
if TYPE_CHECKING:
    from ..scene.results.result_view import ResultView

TRUTH_MARK = "CardiacFiber.Truth"
"""The attribute of a model that holds an example's true fibers."""

SETTINGS = [field.name for field in fields(FitSettings) if field.name != "roi"]
"""Those that the scene keeps. Regions belong to one result, and must not pass to the next patient."""

_LANDMARK_SETTINGS = {"myocardium", "right_wall", "base", "anatomy_unit", "anatomy_space"}


class InputLogic(ScriptedLoadableModuleLogic):
    """Takes the inputs. All its state is in the scene, so the console and the panel see the same.

    Each `start_` method returns a running `Job`, whose `wait()` gives its value. Bad input raises `InputError`.
    """

    def __init__(self) -> None:
        from ..scene.inputs.anatomy import AnatomyInput
        from ..scene.inputs.drawing import Drawing
        from ..scene.inputs.inputs_view import InputsView
        from ..scene.inputs.painting import Painting
        from ..scene.inputs.scan import ScanInput

        super().__init__()
        self.parameters = Parameters(self.getParameterNode)
        self.case = Case(self.parameters)
        self.scan = ScanInput(self.parameters)
        self.anatomy = AnatomyInput(self.parameters)
        self.drawing = Drawing(self.parameters, self.scan)
        self.painting = Painting(self.scan, self.drawing)
        self.inputs_view = InputsView(self.parameters, self.scan, self.anatomy, self.drawing)
        self.worker = worker_of(self.moduleName)

    @property
    def result(self) -> "ResultView | None":
        """The result that is shown."""
        from ..scene.results.result_view import ResultView

        node = self.parameters.reference("Result")
        return node and ResultView.of(node)

    def new_case(self, name: str | None = None) -> None:
        """Put the scan, the anatomy and the result away. The results stay in the scene."""
        self.worker.cancel("scan", "outlines", "anatomy", "fit")
        self._begin_case(name, keep_anatomy=False)

    def set_scan(self, sources: Any, *, add: bool = False, keep_anatomy: bool | None = None, **settings: Any) -> str:
        """Read a file, a DICOM folder, a node or a list of them. Returns a one-line summary.

        Unless it is added to the present scan, a second scan starts a new case, which has no anatomy.
        keep_anatomy: take the anatomy into the new case. By default, only one that was chosen after the last fit.
        settings: `slice_thickness`, `group`, `phase` or `sequence`, where the scan cannot be read without them.
        """
        return self.start_scan(sources, add=add, keep_anatomy=keep_anatomy, **settings).wait()

    def start_scan(self, sources: Any, *, add: bool = False, keep_anatomy: bool | None = None, **settings: Any) -> Job:
        FitSettings(**settings)
        several = isinstance(sources, Sequence) and not isinstance(sources, str)
        keep = self.parameters.get("anatomy_is_next", False) if keep_anatomy is None else keep_anatomy
        self.worker.cancel("scan", "outlines", "fit")
        return self.worker.start(
            "scan", partial(self._take_scan, sources if several else [sources], add, keep, settings)
        )

    def set_anatomy(self, source: Any, **settings: Any) -> Any:
        """Take a segmentation, label map or model, as a node or a file, and propose its landmarks. Returns the node."""
        return self.start_anatomy(source, **settings).wait()

    def start_anatomy(self, source: Any, **settings: Any) -> Job:
        self._check(settings)
        require_for(source)
        self.worker.cancel("anatomy", "outlines", "fit")
        return self.worker.start("anatomy", partial(self._take_anatomy, source, settings))

    def start_same_anatomy(self) -> Job:
        """Take the anatomy of the case before, with its settings and the landmarks that were placed on it."""
        return self.start_anatomy(self.anatomy.set_aside_node, **self.parameters.get("set_aside", {}))

    def start_outlines(self) -> Job:
        """Find the wall in the scan, and show its outlines as curves, in place of any that are there."""
        return self.worker.start("outlines", self._find_outlines)

    def start_landmarks(self) -> Job:
        """Propose the long axis and the RV insertion again, in place of any that the user has placed."""
        if self.anatomy.node is None:
            self.anatomy.set_landmarks({"base": None, "rv_insertion": None})
            return self.worker.start("anatomy", self._propose_for_outlines)
        return self.worker.start("anatomy", partial(self.anatomy.propose, again=True))

    def configure(self, **settings: Any) -> None:
        """Change fields of `FitSettings`. None restores a default."""
        if job := self.start_configuring(**settings):
            job.wait()

    def start_configuring(self, **settings: Any) -> Job | None:
        """Do as `configure` does. Returns the job, if an input must be read again."""
        from ..scene.inputs.scan import READING_SETTINGS

        if self.scan.summary and not self.scan.has_sources:
            for name in ("group", "sequence"):
                if settings.get(name, self.setting(name)) != self.setting(name):
                    raise InputError(f"The {name} is decided as the files are read. Choose the scan's files again.")
        self._store(settings)
        job = None
        if settings.keys() & READING_SETTINGS and self.scan.copy is not None:
            self.worker.cancel("outlines", "fit")
            if "group" in settings:
                self.drawing.forget()
            job = self.worker.start("scan", self._read_scan)
        if "frame" in settings and self.anatomy.file is not None:
            job = self.start_anatomy(self.anatomy.file, **settings)
        elif settings.keys() & _LANDMARK_SETTINGS and self.anatomy.node is not None:
            job = self.worker.start("anatomy", self.anatomy.propose)
        return job

    def setting(self, name: str) -> Any:
        return self.parameters.get(name, getattr(FitSettings, name))

    def load_example(self) -> Any:
        """Generate a synthetic scan and its anatomy as a new case. Returns a model with its true fibers."""
        return self.start_example().wait()

    def start_example(self) -> Job:
        def steps(folder: Path) -> Steps:
            made = yield task("write_example")
            return (yield from self._take_example(made, folder))

        self.worker.cancel("scan", "outlines", "anatomy", "fit")
        return self.worker.start("scan", steps)

    def _take_example(self, made: dict[str, Any], folder: Path) -> Steps:
        """Make a simulated case the inputs, and return a model with its true fibers."""
        from ..meshes.files import read_mesh
        from ..scene.inputs.anatomy_nodes import add_model
        from ..scene.nodes import retitle

        self._begin_case("Synthetic example", keep_anatomy=False)
        yield from self._take_scan(made["scans"], False, False, {}, folder)
        retitle((yield from self._take_anatomy(made["anatomy"], {}, folder)), "Synthetic labels")
        self.scan.forget_files()
        self.anatomy.file = None
        truth = add_model(read_mesh(made["truth"]), "True fibers of the synthetic example")
        truth.GetDisplayNode().SetVisibility(False)
        truth.SetAttribute(TRUTH_MARK, "yes")
        return truth

    def _begin_case(self, name: str | None, *, keep_anatomy: bool) -> None:
        self.case.begin(name)
        if self.result is not None:
            self.result.hide()
        self.parameters.refer("Result")
        self.parameters.set(has_read_scan=None, anatomy_is_next=None)
        self.scan.clear()
        self.anatomy.set_landmarks(dict.fromkeys(("scan_base", "scan_rv_insertion")))
        if not keep_anatomy:
            self.anatomy.set_aside()

    def _take_scan(self, sources: Any, add: bool, keep_anatomy: bool, settings: dict[str, Any], folder: Path) -> Steps:
        copy = self.scan.copy
        if not add and (self.parameters.get("has_read_scan") or (copy is not None and is_packed(copy))):
            self._begin_case(None, keep_anatomy=keep_anatomy)
        self.case.ensure()
        self.scan.choose(sources, add=add, **settings)
        self.drawing.forget()
        return (yield from self._read_scan(folder))

    def _read_scan(self, folder: Path) -> Steps:
        before = self.parameters.get("scan_pixels")
        yield from self.scan.load(folder)
        pixels = zlib.crc32(self.scan.read().images[0].pixels.tobytes())
        if before not in (None, pixels):  # another phase has picked other images
            self.drawing.forget()
            self.scan.choices = {}
        self.parameters.set(scan_pixels=pixels)
        self.parameters.set(has_read_scan=True)
        return self.scan.summary

    def _find_outlines(self, folder: Path) -> Steps:
        yield from self.drawing.find(folder)
        yield from self._propose_for_outlines(folder)

    def _propose_for_outlines(self, folder: Path) -> Steps:
        self.scan.write(folder)
        self.drawing.write(folder)
        settings = self.anatomy.landmark_settings() | {"slice_levels": self.setting("slice_levels")}
        self.anatomy.take_proposal((yield task("find_outline_landmarks", settings=settings)))

    def _take_anatomy(self, source: Any, settings: dict[str, Any], folder: Path) -> Steps:
        if self.scan.copy is None and self.case.results() and source is not self.anatomy.node:
            self._begin_case(None, keep_anatomy=False)  # without a scan, the anatomy is the case
        self.case.ensure()
        if isinstance(source, str | PathLike):
            if self.scan.summary and Path(source).suffix.lower() == ".npz":
                self.scan.write(folder)  # INDI's masks lie on the scan's pixels
            yield from self.anatomy.load(folder, Path(source).absolute(), settings.get("frame"))
        else:
            self.anatomy.choose(source)
        self._store(settings)
        self.parameters.set(anatomy_is_next=bool(self.case.results()))
        if self.inputs_view.is_shown:
            self.drawing.set_visible(self.anatomy.node is None)
        if self.anatomy.node is not None:
            yield from self.anatomy.propose(folder)
        return self.anatomy.node

    def _check(self, settings: dict[str, Any]) -> FitSettings:
        for name in settings.keys() - SETTINGS:
            raise InputError(f"There is no setting '{name}'. Choose among {', '.join(SETTINGS)}.")
        return FitSettings(**settings)

    def _store(self, settings: dict[str, Any]) -> None:
        checked = self._check(settings)
        values = {name: None if given is None else getattr(checked, name) for name, given in settings.items()}
        self.anatomy.set_landmarks(values)
        if "images" in values and values.pop("images") is None:
            self.scan.choices = {}
        elif checked.images:
            self.scan.load_choices(checked.images)
        if "case" in values and (name := values.pop("case")):
            self._rename_case(name)
        placed = {name for landmark in self.anatomy.landmarks for name in landmark.settings}
        if checked.atlas:
            values["atlas"] = checked.atlas.absolute()
        self.parameters.set(**{name: value for name, value in values.items() if name not in placed})

    def _rename_case(self, name: str) -> None:
        from ..scene.results.result_view import ResultView

        self.parameters.set(case=name)
        for node in self.case.results():
            ResultView.of(node).rename_case(name)
