"""Fit the example in the tests' Slicer host, change one thing at a time, and print what each refit cost as JSON."""

import json
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
from SlicerHost import application

application.provide_imports()

import slicer  # noqa: E402

import CardiacFiberLib as cf  # noqa: E402


def worker_use(logic):
    """Return the worker's processor seconds so far, and its resident memory in MB. This needs Linux."""
    fields = Path(f"/proc/{logic.worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def timed(logic, action):
    """Time an action until the panel has answered it too."""
    slicer.app.processEvents()
    start, own, worker = time.perf_counter(), time.process_time(), worker_use(logic)[0]
    action()
    slicer.app.processEvents()
    seconds, own = time.perf_counter() - start, time.process_time() - own
    return {"seconds": seconds, "slicer": own, "worker": worker_use(logic)[0] - worker}


def press_fit(panel):
    before = panel.logic.result
    panel.fit.ui.fitButton.click()
    view = panel.logic.worker.job.wait()
    if view is before or not view.is_shown or panel.logic.is_outdated():
        raise RuntimeError("The views do not hold the new result.")


def drag(markups, index, step):
    place = np.add(markups.GetNthControlPointPositionWorld(index), step)
    markups.SetNthControlPointPositionWorld(index, place.tolist())


def refit(panel, changes):
    """Fit, and refit after each change. A change is a pair of functions, which make it and undo it.

    The fits from scratch come last, each in a new worker, so that the refits follow each other as a user's do.
    """
    logic = panel.logic
    rows, fields = [{"change": None, **timed(logic, lambda: press_fit(panel))}], []
    for name, (change, _) in changes.items():
        change()
        rows.append({"change": name, **timed(logic, lambda: press_fit(panel))})
        fields.append(logic.result.result.field)
    for row, field, (_, undo) in reversed(list(zip(rows[1:], fields, changes.values(), strict=True))):
        logic.worker.stop()
        row["difference"] = cf.compare(logic.fit().result.field, field).mean
        undo()
    return rows


def setting(logic, **settings):
    """Return the functions that make a change of settings, and that undo it."""
    return lambda: logic.configure(**settings), lambda: logic.configure(**dict.fromkeys(settings))


def dragging(markups, step):
    """Return the functions that drag a node's first point, and that drag it back."""
    return lambda: drag(markups, 0, step), lambda: drag(markups, 0, -np.array(step))


def main(folder, quick):
    application.start(folder)
    panel = application.open_panel("CardiacFiberMLFE")
    logic = panel.logic
    logic.load_example()
    changes = {
        "φ_max from 20° to 15°": setting(logic, phi_max=15),
        "Π from 9 to 6": setting(logic, patches=6),
        "One image dropped": (
            lambda: setattr(logic.scan, "choices", {20: False}),
            lambda: logic.configure(images=None),
        ),
        "The base of the long axis dragged by 3 mm": dragging(logic.anatomy.axis.node, [2, 2, 1]),
    }
    found = {"labels": refit(panel, dict(list(changes.items())[: 1 if quick else None])), "memory": []}
    for number in range(2 if quick else 8):
        logic.fit(phi_max=10 + number)
        found["memory"].append(worker_use(logic)[1])
    found["insertion"] = timed(logic, lambda: drag(logic.anatomy.insertion.node, 0, [6, 6, 0]))
    if logic.result.stored.amendments.rv_insertion is None:
        raise RuntimeError("The segments have not followed the RV insertion.")

    logic.worker.stop()
    logic.configure(phi_max=None)
    logic.set_anatomy(None)
    logic.start_outlines().wait()
    curves = list(logic.drawing.drawn().values())
    curve = curves[len(curves) // 2]["Epicardium"]
    outward = np.subtract(curve.GetNthControlPointPositionWorld(0), curve.GetNthControlPointPositionWorld(5))
    change = dragging(curve, 1.5 * outward / np.linalg.norm(outward))
    found["outlines"] = refit(panel, {"One point of an outline dragged by 1.5 mm": change})
    application.close_panel(panel)
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--quick" in sys.argv)
