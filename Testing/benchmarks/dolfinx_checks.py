"""What dolfinx makes of the exported files. It runs in the example's environment, and prints a line of JSON.

python dolfinx_checks.py load FOLDER      reads fibers.xdmf and heart.xdmf
python dolfinx_checks.py ldrb FOLDER      compares rule.xdmf and tilted.xdmf with fenicsx-ldrb
python dolfinx_checks.py slab FOLDER      paces slab.xdmf at its middle
"""

import json
import sys
from pathlib import Path

import dolfinx
import h5py
import numpy as np
from mpi4py import MPI
from scipy.spatial import KDTree

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples" / "fenicsx"))
from eikonal import ACROSS, ALONG, Activation
from fibers import read_direction

WORLD = MPI.COMM_WORLD


def read_mesh(path):
    with dolfinx.io.XDMFFile(WORLD, path, "r") as file:
        mesh = file.read_mesh()
    mesh.topology.create_connectivity(2, 3)
    return mesh


def read_tags(mesh, path, grid, name):
    with dolfinx.io.XDMFFile(WORLD, path, "r") as file:
        return file.read_meshtags(mesh, grid, name)


def degrees_between(first, second):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), np.abs(np.sum(first * second, 1))))


def load(folder):
    """The largest angle between a loaded direction and that of the file's cell at the same position."""
    with h5py.File(folder / "fibers.h5") as file:
        centres = KDTree(file["mesh/geometry"][:][file["mesh/topology"][:]].mean(axis=1))
        stored = {name: file["cells"][name][:] for name in ("f0", "s0", "n0")}
    worst = 0.0
    for mesh in (read_mesh(folder / "heart.xdmf"), read_mesh(folder / "fibers.xdmf")):
        for name, values in stored.items():
            loaded = read_direction(mesh, folder / "fibers.h5", name)
            expected = values[centres.query(loaded.function_space.tabulate_dof_coordinates())[1]]
            worst = max(worst, degrees_between(loaded.x.array.reshape(-1, 3), expected).max())
    copied = degrees_between(values[: len(expected)], expected).mean()
    facets = read_tags(mesh, folder / "fibers_facets.xdmf", "mesh", "facet_tags")
    given = read_tags(mesh, folder / "heart.xdmf", "facet_tags", None)
    same = np.array_equal(facets.indices, given.indices) and np.array_equal(facets.values, given.values)
    cells = read_tags(mesh, folder / "fibers.xdmf", "mesh", "cell_tags").values
    tags_kept = WORLD.allreduce(bool(same and len(cells) == len(expected) and np.all(cells == 1)), MPI.LAND)
    return {"worst": WORLD.allreduce(worst, MPI.MAX), "copied": copied, "tags_kept": tags_kept}


def ldrb(folder):
    """Median angles between the ruled directions and fenicsx-ldrb's, in the left ventricle's free wall.

    The helix angle is 40° throughout, since the two rules turn it differently between the surfaces.
    """
    from ldrb import dolfinx_ldrb

    mesh = read_mesh(folder / "heart.xdmf")
    tags = read_tags(mesh, folder / "heart.xdmf", "facet_tags", None)
    angles = {}
    for beta, file in ((0, "rule.h5"), (30, "tilted.h5")):
        theirs = dolfinx_ldrb(
            mesh, "DG_0", tags, alpha_endo_lv=40, alpha_epi_lv=40, beta_endo_lv=beta, beta_epi_lv=beta
        )
        for name in ("f0", "s0", "n0"):
            ours = read_direction(mesh, folder / file, name)
            free = ours.function_space.tabulate_dof_coordinates()[:, 0] > 0
            pair = (function.x.array.reshape(-1, 3)[free] for function in (ours, getattr(theirs, name)))
            angles[f"{name} {beta}"] = np.median(degrees_between(*pair))
    return angles


def slab(folder):
    """The direction in the slab's (y, z) plane in which the wave is fastest, and its speeds along and across that."""
    mesh = read_mesh(folder / "slab.xdmf")
    activation = Activation(mesh, lambda x: np.hypot(x[1], x[2] - 25) < 0.6, cell_size=0.5)
    times = activation.solve(read_direction(mesh, folder / "slab.h5", "f0"))
    _, y, z = activation.space.tabulate_dof_coordinates().T
    place = y + 1j * (z - 25)
    ring = (np.abs(place) > 5) & (np.abs(place) < 9)
    fastest = np.angle(-np.sum(times[ring] / np.abs(place[ring]) * np.exp(2j * np.angle(place[ring])))) / 2
    turned, speeds = place * np.exp(-1j * fastest), {}
    for name, along, across in (("along", turned.real, turned.imag), ("across", turned.imag, turned.real)):
        line = ring & (np.abs(across) < 0.5)
        speeds[name] = 1 / np.polyfit(np.abs(along[line]), times[line], 1)[0]
    return {"fastest": np.degrees(fastest), **speeds, "set": [ALONG, ACROSS]}


if __name__ == "__main__":
    outcome = {"load": load, "ldrb": ldrb, "slab": slab}[sys.argv[1]](Path(sys.argv[2]))
    if WORLD.rank == 0:
        print(json.dumps(outcome))
