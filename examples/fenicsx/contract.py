"""Fill and contract a ventricle once with each file's fibers, and compare the twists. It runs in one process.

python contract.py twist.png coarse.xdmf measured.xdmf rule.xdmf
"""

import json
import sys
from pathlib import Path

import dolfinx
import numpy as np
from drawing import draw_twist
from fibers import sample_direction
from mechanics import Ventricle
from mpi4py import MPI
from twist import LEVELS, LongAxis, rotations


def main(picture: Path, mesh_file: Path, *fiber_files: Path) -> None:
    with dolfinx.io.XDMFFile(MPI.COMM_SELF, mesh_file, "r") as file:
        mesh = file.read_mesh()
    mesh.topology.create_connectivity(2, 3)
    with dolfinx.io.XDMFFile(MPI.COMM_SELF, mesh_file.with_stem(f"{mesh_file.stem}_facets"), "r") as file:
        facet_tags = file.read_meshtags(mesh, "mesh")
    surfaces = json.loads(mesh_file.with_name(f"{mesh_file.stem}_info.json").read_text())["surfaces"]
    if set(surfaces) != {"base", "lv_endocardium", "epicardium"}:
        sys.exit(f"{mesh_file} is not a left ventricle alone, closed at its apex. Fit it with --whole-ventricle.")

    points = mesh.geometry.x
    triangles = {name: dolfinx.mesh.entities_to_geometry(mesh, 2, facet_tags.find(surfaces[name])) for name in surfaces}
    axis = LongAxis.of(points, points[np.unique(triangles["base"])])
    levels = axis.local(points)[:, 2] / axis.length
    cell_of = np.empty(len(points), np.int32)
    cell_of[mesh.geometry.dofmap] = np.arange(len(mesh.geometry.dofmap))[:, None]

    ventricle, shapes, turns, summary = Ventricle(mesh, facet_tags, surfaces), {}, {}, {}
    for file in fiber_files:
        print(f"Solving with the fibers of {file}", file=sys.stderr)
        sample_direction(ventricle.fiber, str(file.with_suffix(".h5")), "f0")
        beat = ventricle.beat()
        shapes[file.stem] = [axis.local(points + displacement.eval(points, cell_of)) for displacement in beat]
        turns[file.stem] = rotations(levels, *shapes[file.stem])
        filled, contracted = map(ventricle.cavity_ml, beat)
        summary[file.stem] = {
            "twist_degrees": turns[file.stem][0] - turns[file.stem][-1],
            "end_diastolic_ml": filled,
            "end_systolic_ml": contracted,
        }
    draw_twist(np.concatenate(list(triangles.values())), shapes, LEVELS, turns, picture)
    print(json.dumps({"cells": len(mesh.geometry.dofmap), "fibers": summary}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
