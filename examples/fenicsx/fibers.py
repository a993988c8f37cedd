"""Load the directions that `cardiacfiber transfer` wrote as dolfinx functions, in serial or under MPI."""

import dolfinx
import h5py
import numpy as np
from scipy.spatial import KDTree


def read_direction(mesh: dolfinx.mesh.Mesh, h5_file: str, name: str) -> dolfinx.fem.Function:
    """Read the cell array "f0", "s0" or "n0". The mesh may come from the exported file or the one given to --to."""
    space = dolfinx.fem.functionspace(mesh, ("DG", 0, (3,)))
    direction = dolfinx.fem.Function(space, name=name)
    with h5py.File(h5_file, "r") as file:
        in_file_order = file["cells"][name][:]
    # dolfinx reorders the cells as it reads them, so a plain copy would be wrong.
    direction.x.array.reshape(-1, 3)[space.dofmap.list[:, 0]] = in_file_order[mesh.topology.original_cell_index]
    return direction


def sample_direction(direction: dolfinx.fem.Function, h5_file: str, name: str) -> None:
    """Fill a function on a coarser mesh of the same wall. Each of its points gets the nearest exported cell's vector.

    A coarse cell spans half of the wall, so a single fiber for it would lose most of the helix.
    """
    with h5py.File(h5_file, "r") as file:
        corners, vectors = file["mesh/geometry"][:][file["mesh/topology"][:]], file["cells"][name][:]
    distances, nearest = KDTree(corners.mean(axis=1)).query(direction.function_space.tabulate_dof_coordinates())
    if distances.mean() > np.ptp(corners, axis=1).mean():
        raise ValueError(f"The wall in {h5_file} is not where the mesh is. Export both from the same anatomy.")
    direction.x.array[:] = vectors[nearest].ravel()
