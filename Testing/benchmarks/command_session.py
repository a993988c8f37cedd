"""Time every command in one Python session or in the panels: python command_session.py python|panel FOLDER.

The folder holds the inputs of the section `commands`. The seconds are printed as JSON.
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))


def python_commands(inputs, out):
    import CardiacFiberLib as cf

    scan, labels, hearts = inputs / "dwi.nii.gz", inputs / "labels.nii.gz", sorted(inputs.glob("heart-*.vtu"))
    result, atlas = out / "result", out / "atlas.npz"
    return {
        "simulate": lambda: cf.simulate(out=out / "scan", **json.loads((inputs / "simulate.json").read_text())),
        "inspect": lambda: cf.inspect(scan),
        "segment": lambda: cf.segment(scan, out / "outlines"),
        "fit": lambda: cf.fit(scan, labels, result, report=False),
        "report": lambda: cf.report(result),
        "export": lambda: cf.export(result, out / "images"),
        "compare": lambda: cf.compare(result, hearts[0]),
        "transfer": lambda: cf.transfer(result, inputs / "mesh.vtu", out / "fibers.vtu"),
        "batch": lambda: cf.batch(inputs / "cohort.csv", out / "study"),
        "atlas build": lambda: cf.build_atlas(hearts[1:], atlas),
        "atlas fit": lambda: cf.fit_atlas(atlas, hearts[0], out / "fitted", report=False),
        "atlas evaluate": lambda: cf.evaluate_atlas(hearts, out / "evaluation", report=False),
    }


def panel_commands(inputs, out):
    from SlicerHost import application

    application.provide_imports()
    application.start(out / "slicer")
    fits, atlases = (application.open_panel(name).logic for name in ("CardiacFiberMLFE", "CardiacFiberLowRank"))
    hearts = sorted(inputs.glob("heart-*.vtu"))

    def fit():
        fits.set_anatomy(inputs / "labels.nii.gz")
        fits.fit()

    def build():
        atlases.hearts.add(hearts[1:])
        atlases.build()

    def evaluate():
        atlases.hearts.add(hearts[:1])
        atlases.evaluate()

    return {
        "inspect": lambda: fits.set_scan(inputs / "dwi.nii.gz"),
        "segment": lambda: fits.start_outlines().wait(),
        "fit": fit,
        "report": lambda: fits.start_report(out / "report.html").wait(),
        "compare": lambda: fits.result.compare(hearts[0]),
        "transfer": lambda: fits.start_transfer(inputs / "mesh.vtu", out / "fibers.vtu").wait(),
        "batch": lambda: fits.start_batch(inputs / "cohort.csv", out / "study").wait(),
        "atlas build": build,
        "atlas fit": lambda: atlases.fit_field(hearts[0]),
        "atlas evaluate": evaluate,
    }


def main(interface, inputs):
    out, seconds = inputs / interface, {}
    out.mkdir()
    for name, command in {"python": python_commands, "panel": panel_commands}[interface](inputs, out).items():
        start = time.perf_counter()
        command()
        seconds[name] = time.perf_counter() - start
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
