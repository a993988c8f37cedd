"""The time of a refit in Slicer, from the button to the views."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

from ..frame import Unavailable, measure, table

ORDER = 82


def section(run):
    if sys.platform != "linux" or find_spec("slicer") is None:
        raise Unavailable("it needs Linux, and the tests' stand-in for Slicer")
    sessions = []
    for number in range(1 if run.quick else 3):
        command = [sys.executable, Path(__file__).parents[1] / "refit_session.py", run.scratch / f"refits-{number}"]
        sessions.append(json.loads(measure([*command, "--quick"] if run.quick else command).output.splitlines()[-1]))
    found, rows = sessions[0], []
    for anatomy, title in (("labels", "First fit, on the labels"), ("outlines", "First fit, on the found outlines")):
        changes = [_median(runs) for runs in zip(*(session[anatomy] for session in sessions), strict=True)]
        first = changes[0]
        for own in changes:
            share = own["seconds"] / first["seconds"]
            difference = f"{own['difference']:.2f}°" if own["change"] else None
            name = own["change"] or f"**{title}**"
            rows.append([name, own["seconds"], f"{100 * share:.0f} %", own["worker"], own["slicer"], difference])
    header = ["Change", "Seconds", "Share of the first fit", "Worker", "Slicer", "Angle to a fit from scratch"]
    memory = found["memory"]
    return f"""## Refits in Slicer

The example is fitted in the tests' stand-in for Slicer, and then changed in one way after another. Each time runs from
the press of the Fit button until the views and the panel hold the result, and the share compares those times. They
leave out the graphics card's drawing, and the first fit does not include reading the scan or finding the outlines. The
columns Worker and Slicer give the processor seconds of the two processes. Each fit from scratch has a new worker.
The figures are medians of three runs. A dropped image, a moved axis or a changed outline needs a new registration, so
it costs a whole fit.

{table(header, rows)}

Moving the RV insertion needs no fit, and updates the segments in {found["insertion"]["seconds"]:.1f} s.
The worker holds {memory[0]:.0f} MB after the first of {len(memory)} further refits,
and {memory[-1]:.0f} MB after the last."""


def _median(runs):
    return sorted(runs, key=lambda own: own["seconds"])[len(runs) // 2]
