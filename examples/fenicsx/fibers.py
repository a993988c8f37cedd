"""Load the directions that `cardiacfiber transfer` wrote as dolfinx functions, in serial or under MPI."""

import dolfinx
import h5py


def read_direction(mesh: dolfinx.mesh.Mesh, h5_file: str, name: str) -> dolfinx.fem.Function:
    """Read the cell array "f0", "s0" or "n0". The mesh may come from the exported file or the one given to --to."""
    space = dolfinx.fem.functionspace(mesh, ("DG", 0, (3,)))
    direction = dolfinx.fem.Function(space, name=name)
    with h5py.File(h5_file, "r") as file:
        in_file_order = file["cells"][name][:]
    # dolfinx reorders the cells as it reads them, so a plain copy would be wrong.
    direction.x.array.reshape(-1, 3)[space.dofmap.list[:, 0]] = in_file_order[mesh.topology.original_cell_index]
    return direction
