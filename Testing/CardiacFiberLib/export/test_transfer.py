"""Fibers on the user's mesh, read back by other programs' readers."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from benchmarks.anatomies import hexahedra
from pyfebio.mesh import Mesh as FebioMesh
from scipy.spatial.transform import Rotation

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.meshes.mesh import Mesh, signed_volumes
from CardiacFiberLib.simulation.heart import to_heart

LPS = np.array([-1, -1, 1])


@pytest.fixture(scope="module")
def mesh(phantom):
    """The phantom's own tetrahedra in LPS, shuffled, with two region tags."""
    points, cells = phantom.mesh(3.5)
    cells = np.random.default_rng(0).permutation(cells)
    tags = np.where(to_heart(phantom.pose, points[cells].mean(axis=1))[:, 2] > -40, 7, 3)
    return meshio.Mesh(points * LPS, {"tetra": cells}, cell_data={"tags": [tags]})


@pytest.fixture
def mesh_file(tmp_path, mesh):
    mesh.write(tmp_path / "heart.vtu")
    return tmp_path / "heart.vtu"


@pytest.fixture
def check(phantom, mesh):
    def check_(fiber, sheet, *, per_cell=True):
        places = mesh.points[mesh.cells[0].data].mean(axis=1) if per_cell else mesh.points
        assert np.median(angle_between(np.array(fiber) * LPS, phantom.fiber(places * LPS))) < 1.5
        assert np.allclose(np.linalg.norm([fiber, sheet], axis=2), 1, atol=1e-5)
        assert np.allclose(np.sum(np.multiply(fiber, sheet), axis=1), 0, atol=1e-5)

    return check_


@pytest.mark.parametrize("scale", [1, 1e-3, 0.1])
def test_order_unit_and_tags_are_kept(tmp_path, phantom_field, mesh, check, scale):
    meshio.Mesh(mesh.points * scale, mesh.cells, cell_data=mesh.cell_data).write(tmp_path / "heart.vtu")
    cf.transfer(phantom_field, tmp_path / "heart.vtu", tmp_path / "out.vtu", phase="end systole")
    back = meshio.read(tmp_path / "out.vtu")
    assert np.array_equal(back.points, mesh.points * scale)
    assert np.array_equal(back.cells[0].data, mesh.cells[0].data)
    assert np.array_equal(back.cell_data["tags"], mesh.cell_data["tags"])
    check(back.point_data["fiber"], back.point_data["sheet"], per_cell=False)
    assert np.allclose(
        back.point_data["normal"], np.cross(back.point_data["fiber"], back.point_data["sheet"]), atol=1e-5
    )
    info = json.loads((tmp_path / "out_info.json").read_text())
    assert (info["mapping"], info["measured_phase"], info["sheets"]) == ("position", "end systole", "measured")


@pytest.mark.parametrize("cubes", [False, True])
def test_a_mesh_in_place_loses_under_half_a_degree(result_folder, phantom, error_of, cubes):
    done = cf.transfer(
        result_folder, hexahedra(phantom, 2.0) if cubes else Mesh.from_cells(*phantom.mesh(2.0)), at="cells"
    )
    volumes = None if cubes else signed_volumes(*phantom.mesh(2.0))
    after = np.average(angle_between(done.directions.fiber, phantom.fiber(done.mesh.centres())), weights=volumes)
    assert done.info["mapping"] == "position"
    assert after < error_of(cf.load_result(result_folder).field) + 0.5


def test_opencarp(tmp_path, phantom_field, mesh, mesh_file, check):
    meshtool = pytest.importorskip("pymeshtool", reason="openCARP's meshtool has no wheel for this platform")
    cf.transfer(phantom_field, mesh_file, tmp_path / "carp.lon")
    back = meshtool.Mesh(str(tmp_path / "carp"), format=meshtool.MeshInputFormat.carp_txt)
    assert np.allclose(back.points, 1000 * mesh.points, atol=0.1)
    assert np.array_equal(back.element_tags, mesh.cell_data["tags"][0])
    check(*np.reshape(back.fibers, (-1, 2, 3)).transpose(1, 0, 2))

    cf.transfer(phantom_field, tmp_path / "carp.pts", tmp_path / "again.lon")
    assert (tmp_path / "again.elem").read_bytes() == (tmp_path / "carp.elem").read_bytes()
    check(*np.loadtxt(tmp_path / "again.lon", skiprows=1).reshape(-1, 2, 3).transpose(1, 0, 2))


def test_svmultiphysics_and_fenics(tmp_path, phantom_field, mesh_file, check):
    cf.transfer(phantom_field, mesh_file, tmp_path / "sv.vtu", format="svmultiphysics")
    arrays = [meshio.read(tmp_path / name).cell_data["FIB_DIR"][0] for name in ("sv.vtu", "sv_sheet.vtu")]
    assert arrays[0].dtype == np.float64
    check(*arrays)
    cf.transfer(phantom_field, mesh_file, tmp_path / "fenics.vtu", format="fenics")
    check(*(meshio.read(tmp_path / "fenics.vtu").cell_data[name][0] for name in ("f0", "s0")))


def test_febio(tmp_path, phantom_field, mesh, mesh_file, check):
    cf.transfer(phantom_field, mesh_file, tmp_path / "heart.feb")
    root = ElementTree.parse(tmp_path / "heart.feb").getroot()
    axes = np.zeros((2, len(mesh.cells[0]), 3))
    for domain in root.findall("Mesh/Elements"):
        for entry in root.find(f"MeshData/ElementData[@type='mat_axis'][@elem_set='{domain.get('name')}']"):
            axes[:, int(domain[int(entry.get("lid")) - 1].get("id")) - 1] = [axis.text.split(",") for axis in entry]
    check(*axes)

    # pyfebio's time grows with the square of the entries, so it gets the first few of each list.
    for entries in [*root.find("Mesh"), *root.find("MeshData")]:
        del entries[20:]
    geometry = FebioMesh.from_xml(ElementTree.tostring(root.find("Mesh")))
    first = geometry.elements[0].all_elements[0]
    assert sorted(map(int, first.text.split(","))) == sorted(mesh.cells[0].data[first.id - 1] + 1)


@pytest.mark.parametrize("binary", [False, True])
def test_gmsh(tmp_path, phantom_field, mesh, check, binary):
    tags = dict.fromkeys(("gmsh:physical", "gmsh:geometrical"), mesh.cell_data["tags"])
    meshio.Mesh(mesh.points, mesh.cells, cell_data=tags).write(tmp_path / "heart.msh", "gmsh22", binary=binary)
    cf.transfer(phantom_field, tmp_path / "heart.msh", tmp_path / "out.msh")
    back = meshio.read(tmp_path / "out.msh")
    assert np.array_equal(back.cell_data["gmsh:physical"], mesh.cell_data["tags"])
    check(back.point_data["fiber"], back.point_data["sheet"], per_cell=False)


def test_another_pose_and_shape_keep_the_angles(phantom, phantom_field):
    shape = replace(phantom.shape, radius=20.0, length=74.0, thickness=12.0)
    other = replace(
        phantom, shape=shape, base=(200, 0, 50), axis=tuple(Rotation.random(random_state=2).apply([0, 0, 1]))
    )
    done = cf.transfer(phantom_field, hexahedra(other, 2.0), rv_insertion=other.rv_insertion, phase="diastole")
    assert done.info["mapping"] == "coordinates"
    assert "diastole" in " ".join(done.info["warnings"])
    assert np.median(angle_between(done.directions.fiber, other.fiber(done.mesh.points))) < 5


def test_fibers_outside_the_wall_are_kept_and_marked(tmp_path, phantom, phantom_field, mesh):
    atrium = (phantom.base + 25 * phantom.pose[:3, 2] + 4 * np.tri(4, 3, -1)) * LPS
    cells = np.vstack([mesh.cells[0].data, len(mesh.points) + np.arange(4)])
    fibers = {"fiber": [np.tile([0, 0.6, 0.8], (len(cells), 1))]}
    meshio.Mesh(np.vstack([mesh.points, atrium]), {"tetra": cells}, cell_data=fibers).write(tmp_path / "heart.vtu")
    cf.transfer(phantom_field, tmp_path / "heart.vtu", tmp_path / "out.vtu", at="cells")
    back = meshio.read(tmp_path / "out.vtu").cell_data
    assert np.allclose(back["fiber"][0][-1], [0, 0.6, 0.8])
    assert back["measured"][0].tolist() == [1] * (len(cells) - 1) + [0]


def test_the_rule_alone_has_the_angles_asked_for(tmp_path, phantom, mesh, mesh_file):
    done = cf.transfer(None, mesh_file, tmp_path / "rule.vtu", rule=True, endo_angle=30, epi_angle=30)
    basal = to_heart(phantom.pose, mesh.points * LPS)[:, 2] > -10
    assert np.median(np.abs(done.directions.fiber[basal] @ phantom.pose[:3, 2])) == pytest.approx(0.5, abs=0.02)
    assert not meshio.read(tmp_path / "rule.vtu").cell_data["measured"][0].any()
    with pytest.raises(cf.InputError, match="overwrite"):
        cf.transfer(None, mesh_file, mesh_file, rule=True)
