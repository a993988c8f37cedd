"""The exported fibers in a running simulator, across cardiac phases, and as random fields."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.mapping import RULE_SPREAD, Rule, carry_field
from CardiacFiberLib.field.samples import load_field
from CardiacFiberLib.meshes.mesh import HEXAHEDRON, Mesh

from ..dolfinx_runs import EXAMPLE, check_dolfinx, run_dolfinx
from ..frame import ROOT, cardiacfiber, measure, table
from ..tubes import Tube

ORDER = 70
SLAB_ANGLE = 35.0
"""Degrees from the y axis towards the z axis of the slab's file."""


def section(run):
    check_dolfinx()
    assert run.shared
    folder = run.scratch / "simulators"
    folder.mkdir()

    def check(name, processes=1):
        return run_dolfinx(Path(__file__).parents[1] / "dolfinx_checks.py", name, folder, processes=processes)

    heart, fibers, picture = folder / "heart.xdmf", folder / "fibers.xdmf", folder / "activation.png"
    scan = cf.simulate(None, folder / "scan", phantom="scar", preset="clinic")
    cf.fit(scan.scans, scan.anatomy, folder / "result", report=False)
    run_dolfinx(EXAMPLE / "make_mesh.py", heart)
    measure(
        cardiacfiber("transfer", folder / "result", "--to", heart, "--out", fibers, "--samples", 3 if run.quick else 20)
    )
    paced = run_dolfinx(EXAMPLE / "activate.py", heart, fibers, picture, processes=2)
    if not run.quick:
        shutil.copyfile(picture, ROOT / "Resources" / "Screenshots" / "activation.png")
    serial, parallel = check("load"), check("load", 2)
    assert serial["tags_kept"] and parallel["tags_kept"]
    for name, angle in (("rule", None), ("tilted", -30)):
        cf.transfer(None, heart, folder / f"{name}.xdmf", rule=True, endo_angle=40, epi_angle=40, sheet_angle=angle)
    ruled = check("ldrb")
    _write_slab(folder / "slab.xdmf")
    slab = check("slab")
    assert abs(slab["fastest"] - SLAB_ANGLE) < 3, slab
    last = paced["last_samples_ms"]
    rows = [
        ["Loaded directions against the file's, at worst, in serial", f"{serial['worst']:.1f}°"],
        ["The same on two MPI processes", f"{parallel['worst']:.1f}°"],
        ["A plain copy of the array on two processes, on average", f"{parallel['copied']:.0f}°"],
        ["Ruled `f0`, `s0` and `n0` against fenicsx-ldrb's, at a helix angle of 40° (medians)", _triad(ruled, 0)],
        ["The same with `--sheet-angle -30` and β = 30°", _triad(ruled, 30)],
        [f"Fastest direction in a slab whose fibers lie at {SLAB_ANGLE:.0f}°", f"{slab['fastest']:.1f}°"],
        [
            "Speeds along and across that, set to {} and {} mm/ms".format(*slab["set"]),
            f"{slab['along']:.2f} and {slab['across']:.2f}",
        ],
        ["Last activation with the measured fibers", f"{paced['last_measured_ms']:.0f} ms"],
        [f"The same in {len(last)} samples", f"{min(last):.0f} to {max(last):.0f} ms"],
        ["The same with fenicsx-ldrb's fibers", f"{paced['last_ldrb_ms']:.0f} ms"],
        ["Mean difference between measured and ldrb", f"{paced['mean_difference_ms']:.1f} ms"],
        ["Mean standard deviation over the samples", f"{paced['mean_sd_ms']:.1f} ms"],
    ]
    return f"""## Simulators

The [example](simulators.md#fenicsx) runs in dolfinx on {paced["nodes"]:,} nodes, with a simulated scan of the scar
phantom. No other simulator has been run.

{table(["Check", "Result"], rows)}

{_tube()}

{_rule_cone(run.shared)}"""


def _triad(angles, beta):
    return ", ".join(f"{angles[f'{name} {beta}']:.1f}°" for name in ("f0", "s0", "n0"))


def _write_slab(path):
    """A slab of cubes within a wall whose fibers all point one way."""
    field, angle = Tube().field(), np.radians(SLAB_ANGLE)
    fibers = np.tile([0, -np.cos(angle), np.sin(angle)], (len(field.fiber), 1))  # RAS, and the file is LPS
    shape = (3, 41, 41)
    points = np.indices(shape).reshape(3, -1).T * [1.5, 0.5, 0.5] + [27.5, -10, 15]
    corners = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])
    first = np.indices(np.subtract(shape, 1)).reshape(3, -1, 1)
    slab = Mesh.from_cells(points, np.ravel_multi_index(tuple(first + corners.T[:, None]), shape), HEXAHEDRON)
    cf.transfer(replace(field, fiber=fibers), slab, path, mapping="position", unit="mm")


def _tube():
    systole, diastole = Tube(inner=14.0, stretch=0.85), Tube()
    wall = diastole.ventricle((96, 13, 7))
    done = cf.transfer(systole.field((96, 13, 7)), Mesh.from_cells(wall.points, wall.tetrahedra), at="cells")
    error = angle_between(done.directions.fiber, diastole.fiber(done.mesh.centres())).mean()
    undeformed = angle_between(carry_field(systole.field(), wall).fiber, diastole.fiber(wall.points)).mean()
    return (
        "An incompressible tube relaxes from an inner radius of 14 mm to 25 mm, and lengthens by 18 %. On a plain mesh "
        f"of the relaxed tube,\nthe transferred fibers are on average {error:.1f}° from the closed form. If they kept "
        f"their angles, that would be {undeformed:.1f}°."
    )


def _rule_cone(shared):
    shares = {}
    for name in ("dog", "rabbit", *(f"pig{number}-exvivo" for number in range(1, 9))):
        field = load_field(shared / "hearts" / f"{name}.vtu", mesh_size=3.0)
        wall = field.ventricle
        within = angle_between(field.fiber, Rule().directions(wall.frame, wall.depth)[0]) <= RULE_SPREAD.cone(
            wall.depth
        )
        shares[name] = 100 * np.average(within, weights=wall.node_volumes())
    dog, rabbit, *pigs = shares.values()
    return (
        f"The cone of a ruled fiber holds the measured one in {dog:.0f} % of the dog's left wall, on which it was set. "
        f"It does so in\n{min(pigs):.0f} % to {max(pigs):.0f} % of the eight ex-vivo pigs' walls, "
        f"and in {rabbit:.0f} % of the noisy rabbit's."
    )
