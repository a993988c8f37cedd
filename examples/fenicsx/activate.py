"""Pace the heart once with the measured fibers, once with each of their samples, and once with fenicsx-ldrb's.

python activate.py heart.xdmf fibers.xdmf activation.png      (or with `mpiexec -n 2` before it)
"""

import json
import sys
from pathlib import Path

import dolfinx
import ldrb
import numpy as np
from drawing import draw
from eikonal import Activation
from fibers import read_direction
from mpi4py import MPI

PACING_SITE = np.array([5.0, -31.0, -30.0])
EPICARDIUM = 40


def main(mesh_file: Path, fibers_file: Path, picture: Path) -> None:
    with dolfinx.io.XDMFFile(MPI.COMM_WORLD, mesh_file, "r") as file:
        mesh = file.read_mesh()
        mesh.topology.create_connectivity(2, 3)
        facet_tags = file.read_meshtags(mesh, "facet_tags")
    activation = Activation(mesh, lambda x: np.linalg.norm(x.T - PACING_SITE, axis=1) < 4, cell_size=2.5)

    angles = {"alpha_endo_lv": 60, "alpha_epi_lv": -60, "beta_endo_lv": 0, "beta_epi_lv": 0}
    ruled = activation.solve(ldrb.dolfinx_ldrb(mesh, "DG_0", facet_tags, **angles).f0)
    files = [fibers_file.with_suffix(".h5"), *sorted(fibers_file.parent.glob(f"{fibers_file.stem}_sample*.h5"))]
    fitted = [activation.solve(read_direction(mesh, str(file), "f0")) for file in files]

    # The first process gathers every node's position and times, and the epicardium's triangles.
    nodes, owned = activation.space.dofmap.index_map, slice(activation.space.dofmap.index_map.size_local)
    table = np.column_stack([activation.space.tabulate_dof_coordinates(), ruled, *fitted])[owned]
    facets = facet_tags.find(EPICARDIUM)
    corners = [dolfinx.fem.locate_dofs_topological(activation.space, 2, [facet], remote=False) for facet in facets]
    triangles = nodes.local_to_global(np.ravel(corners).astype(np.int32)).reshape(-1, 3)
    tables, triangles = mesh.comm.gather(table), mesh.comm.gather(triangles)
    if mesh.comm.rank == 0:
        table = np.concatenate(tables)
        points, ruled, measured, samples = table[:, :3], table[:, 3], table[:, 4], table[:, 5:]
        draw(points, np.concatenate(triangles), measured, ruled, samples, picture)
        summary = {
            "nodes": len(points),
            "last_measured_ms": measured.max(),
            "last_ldrb_ms": ruled.max(),
            "last_samples_ms": samples.max(axis=0).tolist(),
            "mean_difference_ms": np.abs(measured - ruled).mean(),
            "mean_sd_ms": samples.std(axis=1, ddof=1).mean(),
        }
        print(json.dumps(summary))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
