"""What a module does, with or without its panel: fitting the inputs, and working with the results."""

import zlib
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..estimators.table import ESTIMATORS
from ..files.tables import WORKBOOKS
from ..files.text import plain
from ..scene.parameters import chosen_nodes
from ..scene.steps import Steps, command, task
from ..scene.views import layout
from ..settings import FitSettings, as_options
from .input_logic import SETTINGS, InputLogic
from .jobs import Job
from .packages import require, require_for

if TYPE_CHECKING:
    from ..scene.results.result_view import ResultView

_APPLIED_ON_READING = ("group", "frame")


class FitLogic(InputLogic):
    """Fits the inputs, and shows, saves and transfers the results."""

    def missing(self) -> str:
        """Say what must be done before a fit, or nothing."""
        # An atlas's mean needs no scan, but must not stand in for one that could not be read.
        needs_scan = ESTIMATORS[self.setting("method")].needs_scan
        is_optional = not needs_scan or (self.uses_atlas() and self.scan.copy is None)
        if not is_optional and not self.scan.summary:
            return "Choose a scan"
        if self.anatomy.node is None:
            if not (needs_scan and self.scan.summary):
                return "Choose an anatomy"
            if self.painting.node is not None:
                return "Finish painting the wall"
            if self.drawing.was_sought and not self.drawing.drawn():
                return "Outline the wall, or choose an anatomy"
            if problem := self.drawing.problem():
                return problem
        for landmark in self.anatomy.landmarks:
            if landmark.state in ("placing", "unfinished"):
                return f"Finish placing the {landmark.name.replace('Long', 'long')}"
        if (self.anatomy.scan_axis.state == "placed") != (self.anatomy.scan_insertion.state == "placed"):
            return "Place both the axis and the RV insertion in the scan"
        return ""

    def uses_atlas(self) -> bool:
        return bool(self.setting("atlas"))

    def fit(self, *, roi: Any = None, **settings: Any) -> "ResultView":
        """Change these settings, fit, wait, and show the result. `roi` is as for `add_rois`."""
        self.configure(**settings)
        view = self.start_fit().wait()
        if roi is not None:
            self.add_rois(roi)
        return view

    def add_rois(self, source: Any) -> None:
        """Measure the regions of a segmentation or a label map, as a node or a file, in the present result."""
        from ..scene.results.rois import with_labels

        view = self._required()
        view.set_rois(with_labels(view.result, source))

    def start_fit(self, name: str = "") -> Job:
        """Start a fit. name: of the result's folder in the scene, after the case's."""
        return self.worker.start("fit", partial(self._fit, name))

    def is_outdated(self) -> bool:
        """Whether the shown result is this case's, but of other inputs or settings than the present ones."""
        fitted = self._fitted_inputs()
        # Only an atlas's fibers depend on the insertion.
        return bool(fitted) and any(
            fitted.get(name) != value
            for name, value in self._inputs().items()
            if name != "insertion" or self.uses_atlas()
        )

    def follow_insertion(self) -> None:
        """Count the shown result's segments from where the RV insertion lies now, without a fit."""
        view, fitted, inputs = self.result, self._fitted_inputs(), self._inputs()
        if view is not None and fitted and fitted["anatomy"] == inputs["anatomy"] and inputs["insertion"]:
            point = None if inputs["insertion"] == fitted["insertion"] else inputs["insertion"][0]
            if point != view.stored.amendments.rv_insertion:
                view.move_insertion(point)

    def rejected_images(self) -> dict[int, str]:
        """Return why the shown result left out images, by their index; empty unless it is of the present scan."""
        view = self.result
        if view is None or self._fitted_inputs().get("scan") != self._inputs()["scan"]:
            return {}
        scan, alignment = view.result.scan, view.result.alignment
        if scan is None or alignment is None:
            return {}
        reasons = {(image.slice, image.volume): why for image, why in zip(scan.images, alignment.rejected, strict=True)}
        numbers = [(image.slice, image.volume) for image in self.scan.read().images]
        return {index: reasons[number] for index, number in enumerate(numbers) if reasons.get(number)}

    def open_result(self, folder: Path | str, name: str = "") -> "ResultView":
        """Bring a result folder into the scene, and show it."""
        view = self._add_result(Path(folder), name)
        self.show_result(view)
        return view

    def show_result(self, result: Any = None, **style: Any) -> None:
        """Give the views to a result or to its node; by default to the present one. `style` is as for its `show`."""
        from ..scene.results.result_view import ResultView

        view = result or self._required()
        view = view if isinstance(view, ResultView) else ResultView.of(view)
        view.show(**style)
        self.parameters.refer("Result", view.node)
        if not layout.has_views():
            return
        for node in chosen_nodes():  # an anatomy would hide the fibers, and the other module's may be of another heart
            layout.keep_out(node, layout.standard_3d_views())
        if self.case.owns(view.node) and self.anatomy.insertion.node is not None:
            layout.show_in(self.anatomy.insertion.node, [layout.MAPS[1].node, layout.IMAGE.node])

    def restore_views(self, number: int) -> bool:
        """Draw again what this module shows in the layout of this number. Returns whether it has anything for it."""
        view = self.result
        try:
            if view is not None and number in (one.number for one in layout.RESULT_LAYOUTS):
                self.show_result(aim=not view.is_shown)
            elif number in (layout.INPUTS.number, layout.PAINTING.number) and (self.scan.summary or self.anatomy.node):
                self.inputs_view.show()
            else:
                return False
        except InputError:  # its data were overwritten, which the panel says
            return False
        return True

    def start_saving(self, folder: Path | str, *, overwrite: bool = False) -> Job:
        """Write the present result's folder."""
        stored = self._required().stored
        return self.worker.start(
            "save", lambda scratch: stored.save_steps(scratch, Path(folder), overwrite), Path(folder)
        )

    def start_report(
        self,
        path: Path | str,
        *,
        reference: Path | str | None = None,
        phase: str | None = None,
        overwrite: bool = False,
    ) -> Job:
        """Write the present result's report, an HTML file. `reference` and `phase` are those of `report`."""
        require("matplotlib")
        view, study = self._required(), Path(reference) if reference else None
        options = as_options({"out": Path(path), "reference": study, "phase": phase, "overwrite": overwrite})

        def steps(folder: Path) -> Steps:
            return (yield command("report", (yield from view.stored.readable_folder(folder)), *options))

        return self.worker.start("report", steps, Path(path))

    def start_export(self, out: Path | str, *, overwrite: bool = False) -> Job:
        """Write the present result's aligned images and tensors, a folder for each slice."""
        view, options = self._required(), as_options({"out": Path(out), "overwrite": overwrite})

        def steps(folder: Path) -> Steps:
            return (yield command("export", (yield from view.stored.readable_folder(folder)), *options))

        return self.worker.start("export", steps, Path(out))

    def start_transfer(self, mesh: Path | str | None, out: Path | str, **options: Any) -> Job:
        """Put the present result on a simulator's mesh, or on its own. `options` are those of `transfer`."""
        require_for(mesh, out)
        view = None if options.get("rule") and mesh else self._required()

        def steps(folder: Path) -> Steps:
            result = view and (yield from view.stored.readable_folder(folder))
            target = Path(mesh) if mesh else result if options.get("rule") else None
            field = [] if options.get("rule") else [result]
            return (yield command("transfer", *field, *as_options({"to": target, "out": Path(out), **options})))

        return self.worker.start("transfer", steps, Path(out))

    def start_batch(self, cohort: Path | str, out: Path | str, **options: Any) -> Job:
        """Fit every case of a cohort's table. `options` are those of the command `batch`."""
        if Path(cohort).suffix.lower() in WORKBOOKS:
            require("openpyxl")

        def steps(_: Path) -> Steps:
            return (yield command("batch", Path(cohort).absolute(), *as_options({"out": Path(out), **options})))

        return self.worker.start("batch", steps, Path(out), apart=True)

    def _fit(self, name: str, folder: Path) -> Steps:
        from ..scene.tasks import RESULT_FOLDER

        if self.missing():
            raise InputError(f"{self.missing()}.")
        self.case.ensure()
        if self.anatomy.node is None and not self.drawing.drawn():
            yield from self.drawing.find(folder)
        stored = {field: self.parameters.get(field) for field in SETTINGS if field not in _APPLIED_ON_READING}
        settings = FitSettings(**stored | self.anatomy.landmark_settings())
        reads_scan = self.scan.summary and ESTIMATORS[settings.method].needs_scan
        scan, choices = self.scan.write(folder) if reads_scan else (None, None)
        anatomy = self.anatomy.write(folder) if self.anatomy.node else self.drawing.write(folder)
        inputs, files = self._inputs(), {"images": choices, "atlas": self._atlas_file(folder)}
        yield task("fit", scan=scan, anatomy=anatomy, settings=asdict(settings) | files)
        title = name or f"Fibers ({'atlas' if files['atlas'] else settings.method})"
        if earlier := len(self.case.results()):
            title += f", fit {earlier + 1}"
        return self._take_fit(self._add_result(folder / RESULT_FOLDER, f"{self.case.name}: {title}"), inputs)

    def _take_fit(self, view: "ResultView", inputs: dict[str, Any]) -> "ResultView":
        """Tie a new result to the case, and show it as the case's last result was shown."""
        if view.stored.case != self.case.name:  # it was renamed during the fit
            view.rename_case(self.case.name)
        if self.anatomy.node is None and inputs == self._inputs():  # edited outlines have other landmarks
            self.anatomy.take_proposal(vars(view.result.measures.field.ventricle.landmarks))
            inputs = self._inputs()
        before, fitted = self.result, self._fitted_inputs()
        style = asdict(before.style) if before and fitted else {}
        is_same_view = before is not None and before.is_shown and fitted.get("anatomy") == inputs["anatomy"]
        if before is not None and fitted and before.stored.amendments.rois is not None:
            old, new = (one.result.field.ventricle for one in (before, view))
            if np.array_equal(old.points, new.points):  # regions are sets of nodes
                view.set_rois(old.rois)
        self.case.claim(view.node, inputs)
        self.parameters.set(anatomy_is_next=None)
        self.show_result(view, aim=not is_same_view, **view.usable(style))
        return view

    def _add_result(self, folder: Path, name: str) -> "ResultView":
        from ..scene.results.result_view import ResultView

        return ResultView.open(folder, self.moduleName, name)

    def _inputs(self) -> dict[str, Any]:
        """Describe the present inputs in JSON's types, well enough to tell later whether they have changed."""
        from ..scene.inputs.markups import placed_points

        def points(markups: Any) -> list[Any]:
            return (placed_points(markups).round(2) + 0.0).tolist()

        anatomy = self.anatomy
        settings = {name: self.parameters.get(name) for name in SETTINGS if name not in ("case", "atlas")}
        return plain(
            {
                "settings": {name: value for name, value in settings.items() if value is not None},
                "atlas": zlib.crc32(self._atlas_name().encode()),  # a path can name a patient
                "scan": self.scan.identity,
                "choices": sorted(self.scan.choices.items()),
                "anatomy": anatomy.identity,
                "outlines": None if anatomy.node else zlib.crc32(np.rint(20 * self.drawing.points()).astype(np.int32)),
                "landmarks": [points(mark.node) for mark in anatomy.landmarks if mark is not anatomy.insertion],
                "insertion": points(anatomy.insertion.node),
            }
        )

    def _fitted_inputs(self) -> dict[str, Any]:
        node = self.parameters.reference("Result")
        return self.case.inputs_of(node) if node is not None else {}

    def _atlas_name(self) -> str:
        return self.setting("atlas") or ""

    def _atlas_file(self, folder: Path) -> Path | None:
        """Return the atlas to fit, if any. It may be written into a job's folder."""
        return self.setting("atlas")

    def _required(self) -> "ResultView":
        if self.result is None:
            raise InputError("There is no result. Fit, or open a result folder.")
        return self.result
