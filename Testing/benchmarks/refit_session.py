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

import CardiacFiberLib as cf  # noqa: E402
from CardiacFiberLib.gui.worker import Worker  # noqa: E402


def worker_use(logic):
    """The worker's processor seconds so far, and its resident memory in MB. This needs Linux."""
    fields = Path(f"/proc/{logic.worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf(
        "SC_PAGE_SIZE"
    ) / 1e6


def timed(logic, action):
    start, own, worker = time.perf_counter(), time.process_time(), worker_use(logic)[0]
    action()
    seconds, own = time.perf_counter() - start, time.process_time() - own
    return {"seconds": seconds, "slicer": own, "worker": worker_use(logic)[0] - worker}


def difference_from_scratch(logic):
    """The mean angle between the shown result and a fit in a new worker."""
    refit, kept = logic.result.result, logic.worker
    logic.worker = Worker()
    try:
        return cf.compare(logic.fit().result, refit).mean
    finally:
        logic.worker.stop()
        logic.worker = kept


def drag(markups, index, step):
    markups.SetNthControlPointPositionWorld(
        index, np.add(markups.GetNthControlPointPositionWorld(index), step).tolist()
    )


def measure(logic, changes):
    rows = [{"change": None, **timed(logic, logic.fit)}]
    for name, change in changes.items():
        change()
        rows.append({"change": name, **timed(logic, logic.fit), "difference": difference_from_scratch(logic)})
    return rows


def main(folder, quick):
    application.start(folder)
    logic = application.load_module("CardiacFiberMLFE").CardiacFiberMLFELogic()
    logic.load_example()
    changes = {
        "φ_max from 20° to 15°": lambda: logic.configure(phi_max=15),
        "Π from 9 to 6": lambda: logic.configure(patches=6),
        "One image dropped": lambda: setattr(logic.scan, "choices", {20: False}),
        "The base of the long axis dragged by 3 mm": lambda: drag(logic.anatomy.axis.node, 0, [2, 2, 1]),
    }
    found = {"labels": measure(logic, dict(list(changes.items())[: 1 if quick else None]))}
    drag(logic.anatomy.insertion.node, 0, [6, 6, 0])
    found["insertion"] = timed(logic, logic.follow_insertion)
    found["memory"] = []
    for number in range(2 if quick else 8):
        logic.fit(phi_max=10 + number)
        found["memory"].append(worker_use(logic)[1])

    logic.worker.stop()
    logic.configure(phi_max=None, patches=None, images=None)
    logic.set_anatomy(None)
    logic.start_outlines().wait()
    curves = list(logic.drawing.drawn().values())
    curve = curves[len(curves) // 2]["Epicardium"]
    outward = np.subtract(curve.GetNthControlPointPositionWorld(0), curve.GetNthControlPointPositionWorld(5))
    step = 1.5 * outward / np.linalg.norm(outward)
    found["outlines"] = measure(logic, {"One point of an outline dragged by 1.5 mm": lambda: drag(curve, 0, step)})
    logic.worker.stop()
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--quick" in sys.argv)
