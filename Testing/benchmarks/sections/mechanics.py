"""From a three-slice scan alone to a ventricle that fills and contracts in dolfinx."""

import shutil
from dataclasses import replace

import numpy as np

import CardiacFiberLib as cf
from CardiacFiberLib.cores import thread_map

from ..dolfinx_runs import EXAMPLE, check_dolfinx, run_dolfinx
from ..frame import ROOT, table
from ..page import in_short

ORDER = 71
FIBERS = {
    "measured": "Measured",
    "rule": "The rule, +60° to −60°",
    "true": "The phantom's own, by wall coordinates",
    "mirrored": "Measured, with the helix mirrored",
}


def section(run):
    check_dolfinx()
    folder = run.scratch / "mechanics"
    folder.mkdir()
    case = cf.simulate(None, folder / "scan", phantom="patient", preset="patient", slices=3)
    field = cf.fit(case.scans, whole_ventricle=True).field
    cf.transfer(cf.fit(case.scans, whole_ventricle=True, method="rule", mesh_size=6), out=folder / "coarse.xdmf")
    cf.transfer(field, out=folder / "measured.xdmf")
    cf.transfer(None, field, folder / "rule.xdmf", rule=True)
    cf.transfer(case.truth, field, folder / "true.xdmf", mapping="coordinates")
    cf.transfer(_mirrored(field), out=folder / "mirrored.xdmf")

    def contract(names):
        files = [folder / f"{name}.xdmf" for name in ("coarse", *names)]
        return run_dolfinx(EXAMPLE / "contract.py", folder / f"{names[0]}.png", *files, cache=folder / names[0])

    first, second = thread_map(contract, [("measured", "rule"), ("true", "mirrored")])
    beats = first["fibers"] | second["fibers"]
    twist = {name: beat["twist_degrees"] for name, beat in beats.items()}
    # A normal helix turns the apex counterclockwise. The wall is not its own mirror image, so the sizes differ.
    assert twist["measured"] > 0 and twist["rule"] > 0 and -1.5 < twist["mirrored"] / twist["measured"] < -0.5, twist
    if not run.quick:
        shutil.copyfile(folder / "measured.png", ROOT / "Resources" / "Screenshots" / "twist.png")
    rows = [
        [
            title,
            f"{twist[name]:+.1f}°".replace("-", "−"),
            *(round(beats[name][f"end_{phase}_ml"]) for phase in ("diastolic", "systolic")),
        ]
        for name, title in FIBERS.items()
    ]
    short = (
        f"From a three-slice scan alone, a ventricle twists by {twist['measured']:.0f}° in fenicsx-pulse, and by "
        f"{-twist['mirrored']:.0f}° the other way with its helix mirrored."
    )
    return f"""## Mechanics
{in_short(short)}

The [example](simulators.md#fenicsx) fits three simulated slices with no anatomy, and completes the ventricle. It then
fills and contracts that in fenicsx-pulse, on {first["cells"]:,} quadratic tetrahedra. The twist is the apex's rotation
minus the base's, counterclockwise as seen from the apex. The loads and the material are fitted to no heart.

{table(["Fibers", "Twist", "Filled cavity (ml)", "Contracted cavity (ml)"], rows)}"""


def _mirrored(field):
    """The field with every helix angle negated."""
    along = field.ventricle.frame[:, 1]
    fiber = field.fiber - 2 * along * np.sum(field.fiber * along, axis=1, keepdims=True)
    return replace(field, fiber=fiber, tensor=None)
