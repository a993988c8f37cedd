"""Make a mesh of two ventricles with Gmsh, and save it with its tags as dolfinx does. It stands for your own mesh.

python make_mesh.py heart.xdmf
"""

import sys

import dolfinx
import gmsh
import numpy as np
from dolfinx.io.gmsh import model_to_mesh
from mpi4py import MPI

EDGE_MM = 2.5
SURFACES = {"base": 10, "rv": 20, "lv": 30, "epi": 40}
"""The facet tags that fenicsx-ldrb expects."""
# Each ellipsoid's centre on the x axis, and its three radii, in mm.
LEFT_INSIDE, LEFT_OUTSIDE = (0, (24, 24, 82)), (0, (33.5, 33.5, 88))
RIGHT_INSIDE, RIGHT_OUTSIDE = (-20, (34, 27, 62)), (-20, (38.5, 31.5, 66.5))


def half_ellipsoid(x: float, radii: tuple[float, float, float]) -> list[tuple[int, int]]:
    """Make the part below z = 0 of an ellipsoid about the point (x, 0, 0)."""
    ellipsoid = [(3, gmsh.model.occ.addSphere(x, 0, 0, 1))]
    gmsh.model.occ.dilate(ellipsoid, x, 0, 0, *radii)
    return gmsh.model.occ.cut(ellipsoid, [(3, gmsh.model.occ.addBox(-100, -100, 0, 200, 200, 100))])[0]


def surface_name(patch: int) -> str:
    """Tell which of `SURFACES` a meshed patch belongs to."""
    points = gmsh.model.mesh.getNodes(2, patch, includeBoundary=True)[1].reshape(-1, 3)
    if points[:, 2].min() > -1e-3:
        return "base"
    for name, (x, radii) in (("lv", LEFT_INSIDE), ("rv", RIGHT_INSIDE)):
        if np.linalg.norm((points - [x, 0, 0]) / radii, axis=1).max() < 1.01:
            return name
    return "epi"


def main(path: str) -> None:
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMax", EDGE_MM)
    shapes = gmsh.model.occ
    right_blood = shapes.cut(half_ellipsoid(*RIGHT_INSIDE), half_ellipsoid(*LEFT_OUTSIDE))[0]
    outside = shapes.fuse(half_ellipsoid(*LEFT_OUTSIDE), half_ellipsoid(*RIGHT_OUTSIDE))[0]
    wall = shapes.cut(outside, half_ellipsoid(*LEFT_INSIDE) + right_blood)[0]
    shapes.synchronize()
    gmsh.model.mesh.generate(3)
    gmsh.model.addPhysicalGroup(3, [volume for _, volume in wall], 1)
    patches = [patch for _, patch in gmsh.model.getEntities(2)]
    for name, tag in SURFACES.items():
        gmsh.model.addPhysicalGroup(2, [patch for patch in patches if surface_name(patch) == name], tag)

    made = model_to_mesh(gmsh.model, MPI.COMM_WORLD, 0)
    with dolfinx.io.XDMFFile(MPI.COMM_WORLD, path, "w") as file:
        file.write_mesh(made.mesh)
        for name, tags in (("cell_tags", made.cell_tags), ("facet_tags", made.facet_tags)):
            tags.name = name
            file.write_meshtags(tags, made.mesh.geometry)


if __name__ == "__main__":
    main(sys.argv[1])
