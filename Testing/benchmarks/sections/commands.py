"""The time of every command through each interface, on a small input and on one ten times as large."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

from CardiacFiberLib.settings import as_options
from CardiacFiberLib.simulation.api import simulate
from CardiacFiberLib.simulation.phantom import draw_patient, make_family

from ..cases import write_phantom_mesh
from ..frame import Unavailable, cardiacfiber, measure, table

ORDER = 81
SEED = 2700
CELLS = 50_000
SIZES = {
    "simulate": "images",
    "inspect": "images",
    "segment": "images",
    "fit": "images",
    "report": "images",
    "export": "images",
    "compare": "cells",
    "transfer": "cells",
    "batch": "cases",
    "atlas build": "cells",
    "atlas fit": "cells",
    "atlas evaluate": "cells",
}


def section(run):
    if sys.platform != "linux" or find_spec("slicer") is None:
        raise Unavailable("it needs Linux, and the tests' stand-in for Slicer")
    columns, memory = [], []
    for factor in (1,) if run.quick else (1, 10):
        inputs = _write_inputs(run.scratch / f"commands-{factor}", factor)
        costs = {name: measure(cardiacfiber(*name.split(), *words)) for name, words in _command_lines(inputs).items()}
        sessions = (
            [sys.executable, Path(__file__).parents[1] / "command_session.py", kind] for kind in ("python", "panel")
        )
        found = [json.loads(measure([*session, inputs]).output.splitlines()[-1]) for session in sessions]
        columns.append([{name: cost.seconds for name, cost in costs.items()}, *found])
        memory.append(costs)
    rows = [
        [
            f"`{name}`",
            size,
            *(
                " / ".join(f"{one[name]:.1f}" for one in pair) if name in pair[0] else None
                for pair in zip(*columns, strict=True)
            ),
            " / ".join(f"{costs[name].gigabytes:.2f}" for costs in memory),
        ]
        for name, size in SIZES.items()
    ]
    return f"""## Every command

Each cell has the seconds on a small input, and on one ten times as large. The inputs are simulated hearts that nothing
was tuned on: a spin-echo scan of three slices with 63 or 630 images, meshes of {CELLS:,} or {10 * CELLS:,} cells, and a
cohort of one or ten small scans. An atlas is built from three meshes, and evaluated on four.

The command line's times include start-up, and the memory is that of its largest process. Python runs the commands in
this order in one session. The panels run in the tests' stand-in for Slicer, until the views hold the outcome; their
first command starts the worker. `fit` and the atlases' commands draw no report here, whereas `batch` draws its page.

{table(["Command", "Ten times the", "Command line", "Python", "Panel", "GB"], rows)}"""


def _write_inputs(folder, factor):
    acquisition = {"preset": "spin-echo", "slices": 3, "seed": SEED}
    simulate(draw_patient(SEED), folder, repeats=factor, **acquisition)
    (folder / "simulate.json").write_text(json.dumps({"phantom": "patient", "repeats": factor, **acquisition}))
    write_phantom_mesh(draw_patient(SEED), factor * CELLS, folder / "mesh.vtu")
    for number, heart in enumerate([draw_patient(SEED), *make_family(3, SEED)]):
        write_phantom_mesh(heart, factor * CELLS, folder / f"heart-{number}.vtu", with_fibers=True)
    rows = ["case,scan,anatomy"]
    for number in range(1, factor + 1):
        simulate(draw_patient(SEED + number), folder / f"c{number}", repeats=1, **acquisition)
        rows.append(f"c{number},c{number}/dwi.nii.gz,c{number}/labels.nii.gz")
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder


def _command_lines(inputs):
    scan, labels, hearts = inputs / "dwi.nii.gz", inputs / "labels.nii.gz", sorted(inputs.glob("heart-*.vtu"))
    out = inputs / "shell"
    result, atlas = out / "result", out / "atlas.npz"
    return {
        "simulate": ["--out", out / "scan", *as_options(json.loads((inputs / "simulate.json").read_text()))],
        "inspect": [scan],
        "segment": [scan, "--out", out / "outlines"],
        "fit": [scan, "--anatomy", labels, "--out", result, "--no-report"],
        "report": [result],
        "export": [result, "--out", out / "images"],
        "compare": [result, hearts[0]],
        "transfer": [result, "--to", inputs / "mesh.vtu", "--out", out / "fibers.vtu"],
        "batch": [inputs / "cohort.csv", "--out", out / "study"],
        "atlas build": [*hearts[1:], "--out", atlas],
        "atlas fit": [atlas, hearts[0], "--out", out / "fitted", "--no-report"],
        "atlas evaluate": [*hearts, "--out", out / "evaluation", "--no-report"],
    }
