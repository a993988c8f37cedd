"""The tagged surfaces of a result's own mesh, in each format, against a tube's closed forms."""

import json
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from benchmarks.tubes import INNER, LENGTH, OUTER, Tube
from pyfebio.mesh import Mesh as FebioMesh

import CardiacFiberLib as cf
from CardiacFiberLib.meshes.mesh import boundary_triangles, signed_volumes
from CardiacFiberLib.meshes.quality import count_pinches, dihedral_angles
from CardiacFiberLib.meshes.vtk_files import read_vtk

TAGS = {"base": 10, "lv_endocardium": 30, "epicardium": 40, "apical_cut": 50}
RING = np.pi * (OUTER**2 - INNER**2)
# The flux of (x, y, z - LENGTH / 2) out of the wall. Its sign changes with the facets' orientation.
FLUX = {
    "base": RING * LENGTH / 2,
    "lv_endocardium": -2 * np.pi * INNER**2 * LENGTH,
    "epicardium": 2 * np.pi * OUTER**2 * LENGTH,
    "apical_cut": RING * LENGTH / 2,
}


def flux(corners, origin):
    a, b, c = (corners - origin).transpose(1, 0, 2)
    return np.sum(a * np.cross(b, c)) / 2


def check(surfaces):
    assert {name: flux(corners, [0, 0, LENGTH / 2]) for name, corners in surfaces.items()} == pytest.approx(FLUX, 0.005)


@pytest.fixture(scope="module")
def field():
    return Tube().field((48, 11, 3))


@pytest.mark.parametrize("suffix", [".xdmf", ".vtu", ".vtk"])
def test_a_file_of_facets_covers_the_boundary_once(tmp_path, field, suffix):
    cf.transfer(field, out=tmp_path / f"lv{suffix}", samples=1)
    volume, facets = (meshio.read(tmp_path / f"{name}{suffix}") for name in ("lv", "lv_facets"))
    triangles, tags = facets.cells[0].data, facets.cell_data["surface"][0].ravel()
    assert json.loads((tmp_path / "lv_info.json").read_text())["surfaces"] == TAGS
    check({name: volume.points[triangles[tags == tag]] for name, tag in TAGS.items()})
    faces = np.sort(volume.cells[0].data)[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3)
    faces, counts = np.unique(faces, axis=0, return_counts=True)
    assert sorted(np.sort(triangles).tolist()) == faces[counts == 1].tolist()
    assert not list(tmp_path.glob("*sample*facets*"))


def test_opencarp_gets_each_surfaces_triangles_and_nodes(tmp_path, field):
    cf.transfer(field, out=tmp_path / "lv.lon")
    points, surfaces = np.loadtxt(tmp_path / "lv.pts", skiprows=1) / 1000, {}
    for name in TAGS:
        count, *rows = (tmp_path / f"lv_{name}.surf").read_text().splitlines()
        assert int(count) == len(rows) and all(row.startswith("Tr ") for row in rows)
        triangles = np.loadtxt(rows, int, usecols=(1, 2, 3))
        count, _, *nodes = (tmp_path / f"lv_{name}.vtx").read_text().split()
        assert int(count) == len(nodes) and set(map(int, nodes)) == set(triangles.ravel())
        surfaces[name] = points[triangles]
    check(surfaces)


def test_svmultiphysics_faces_name_their_nodes_and_elements(tmp_path, field):
    lines = cf.transfer(field, out=tmp_path / "lv.vtu", format="svmultiphysics").info["input_lines"]
    section = ElementTree.fromstring(f"<Add_mesh>{''.join(lines)}</Add_mesh>")
    volume, surfaces = meshio.read(tmp_path / section.findtext("Mesh_file_path").strip()), {}
    for entry in section.findall("Add_face"):
        face = read_vtk(tmp_path / entry.findtext("Face_file_path").strip())[0]
        nodes, cells = face.point_data["GlobalNodeID"], face.cell_data["GlobalElementID"]
        assert nodes.dtype == cells.dtype == np.int32
        assert np.array_equal(face.points, volume.points[nodes - 1])
        triangles = nodes[face.triangles()] - 1
        assert (triangles[:, :, None] == volume.cells[0].data[cells - 1, None]).any(axis=2).all()
        surfaces[entry.get("name")] = volume.points[triangles]
    check(surfaces)


def test_febio_gets_named_surfaces(tmp_path, field):
    cf.transfer(field, out=tmp_path / "lv.feb")
    mesh = ElementTree.parse(tmp_path / "lv.feb").find("Mesh")
    points = np.loadtxt([node.text for node in mesh.find("Nodes")], delimiter=",")
    rows = {surface.get("name"): [face.text for face in surface] for surface in mesh.findall("Surface")}
    check({name: points[np.loadtxt(texts, int, delimiter=",") - 1] for name, texts in rows.items()})
    for entries in mesh:  # pyfebio's time grows with the square of the entries
        del entries[5:]
    read = FebioMesh.from_xml(ElementTree.tostring(mesh)).surfaces
    assert {surface.name: len(surface.all_tri3) for surface in read} == dict.fromkeys(TAGS, 5)


def test_a_stored_result_of_the_first_format_has_its_surfaces():
    done = cf.transfer(Path(__file__).parents[1] / "result" / "synthetic-result-v1")
    assert list(done.info["surfaces"]) == ["base", "lv_endocardium", "epicardium"]
    centre = done.mesh.points.mean(axis=0)
    signs = [np.sign(flux(done.mesh.points[surface.triangles], centre)) for _, surface in done.facets.surfaces()]
    assert signs == [1, -1, 1]


def test_a_users_mesh_gets_no_surfaces(tmp_path, field):
    cf.transfer(field, out=tmp_path / "own.vtu")
    done = cf.transfer(field, tmp_path / "own.vtu", tmp_path / "out.xdmf")
    assert "surfaces" not in done.info and not (tmp_path / "out_facets.xdmf").exists()


def test_the_export_has_no_slivers_and_keeps_the_walls_shape(phantom_field):
    wall, done = phantom_field.ventricle, cf.transfer(phantom_field, at="cells")
    before, after = (dihedral_angles(points, wall.tetrahedra) for points in (wall.points, done.mesh.points))
    assert before.min() < 18 < after.min() and after.max() < 162
    reported = [done.info["elements"][f"{end}_dihedral_angle"] for end in ("min", "max")]
    assert reported == pytest.approx([after.min(), after.max()], abs=0.051)
    assert signed_volumes(done.mesh.points, wall.tetrahedra).min() > 0
    for _, surface in done.facets.surfaces():
        fluxes = [
            flux(points[surface.triangles], wall.points.mean(axis=0)) for points in (wall.points, done.mesh.points)
        ]
        assert fluxes[1] == pytest.approx(fluxes[0], rel=0.005)


def test_the_angles_of_a_cubes_corner_and_the_pinches_of_two_cells():
    assert sorted(dihedral_angles(np.eye(4, 3), np.array([[0, 1, 2, 3]]))[0]) == pytest.approx(
        [54.74] * 3 + [90] * 3, 1e-3
    )
    apart, node, edge = (boundary_triangles(np.array([[0, 1, 2, 3], [*two, 6, 7]])) for two in ([4, 5], [0, 5], [0, 1]))
    assert count_pinches(apart) == 0 and count_pinches(node) > 0 and count_pinches(edge) > 0
