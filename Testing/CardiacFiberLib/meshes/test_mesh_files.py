"""Mesh files as other programs write them.

The files named cubes-* hold two unit cubes side by side along x, tagged 5 and 6, and the face at x = 0, tagged 10.
Gmsh 4.15 and dolfinx 0.11 wrote them. In the Gmsh files both cubes are also in the group 1.
"""

import errno
import shutil
from pathlib import Path

import meshio
import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.meshes.files import mesh_files, read_mesh, write_mesh
from CardiacFiberLib.meshes.gmsh import write_gmsh
from CardiacFiberLib.meshes.mesh import Mesh, signed_volumes
from CardiacFiberLib.meshes.xdmf import write_xdmf

HERE = Path(__file__).parent
GMSH = ["cubes-version-2.msh", "cubes-partitioned.msh", "cubes-partitioned-binary.msh"]
TETRAHEDRON = Mesh.from_cells(np.tri(4, 3, -1), np.array([[0, 1, 2, 3]]))

ABAQUS = """*Heading
** Two tetrahedra, as Abaqus/CAE lays a file out
*Part, name=Heart
*Node
 10, 0., 0., 0.
 20, 1., 0., 0.
** a remark among the nodes
 30, 0., 1., 0.
*include, input=more.inp
*Element, type=S3
 1, 10, 20, 30
*Element, type=C3D4H
 7, 10, 20, 30, 40
*element, type=c3d4, elset=Right
 8, 20, 30, 40, 50
*Elset, elset=All, generate
 7, 8, 1
*Elset, elset=Left
 7,
*Solid Section, elset=LEFT, material=Muscle
*Solid Section, elset=Right, material=Muscle
*End Part
*Assembly, name=Assembly
*Instance, name=Heart-1, part=Heart
*End Instance
*Node
 10, 9., 9., 9.
*End Assembly
"""


@pytest.fixture
def abaqus(tmp_path):
    (tmp_path / "more.inp").write_text("*Node\n 40, 0., 0., 1.\n 50, 1., 1., 1.\n")
    (tmp_path / "heart.inp").write_text(ABAQUS)
    return tmp_path / "heart.inp"


@pytest.mark.parametrize("name", [*GMSH, "cubes-dolfinx.xdmf"])
def test_each_cell_is_read_once_with_its_own_tag(name):
    mesh = read_mesh(HERE / name, "RAS")
    assert signed_volumes(mesh.points, mesh.tetrahedra()[0]).sum() == pytest.approx(2)
    x = mesh.centres()[:, 0]
    assert np.array_equal(mesh.cell_data[mesh.tags_name()][mesh.solid], np.where(x < 1, 5, 6)[mesh.solid])
    facet_tags = mesh.cell_data.get("Facet tags", mesh.cell_data[mesh.tags_name()])
    assert np.array_equal(facet_tags == 10, (mesh.cell_types == 5) & (x < 1e-9))


def test_a_volume_in_two_groups_is_not_doubled(shared):
    assert len(read_mesh(shared / "faults" / "two-groups.msh").cell_types) == 1824


@pytest.mark.parametrize("name", GMSH)
def test_gmsh_views_belong_to_the_right_nodes_and_elements(tmp_path, name):
    mesh = read_mesh(HERE / name)
    mesh.point_data["here"], mesh.cell_data["here"] = mesh.points, mesh.centres()
    write_gmsh(HERE / name, mesh, ["here"], tmp_path / name)
    back = read_mesh(tmp_path / name)
    assert np.allclose(back.point_data["here"], mesh.points)
    assert np.allclose(back.cell_data["here"], mesh.centres())
    assert (tmp_path / name).read_bytes().startswith((HERE / name).read_bytes().rstrip())
    if "version-2" in name:  # the view has the repeated elements too
        view, stored = np.loadtxt((tmp_path / name).read_text().splitlines()[-97:-1]), meshio.read(HERE / name)
        assert np.allclose(view[:, 1:], stored.points[stored.cells[-1].data].mean(axis=1))


def test_abaqus_regions_are_its_sections(abaqus):
    mesh = read_mesh(abaqus, "RAS")
    assert mesh.points.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]
    assert mesh.connectivity.tolist() == [0, 1, 2, 3, 1, 2, 3, 4]
    assert mesh.cell_data["region_tag"].tolist() == [2, 1]


@pytest.mark.parametrize("sets", ["*Elset, elset=Wall\n left", "*Elset, elset=A\n Left,\n*Elset,\n elset=Wall\n 7, a"])
def test_an_abaqus_section_may_name_a_set_of_sets(abaqus, sets):
    abaqus.write_text(ABAQUS.replace("*Solid Section, elset=LEFT", f"{sets}\n*Solid Section, elset=Wall"))
    assert read_mesh(abaqus).cell_data["region_tag"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("system", "unit_x", "unit_y"),
    [
        ("5, 6, 7", [6, 6, 7], [5, 7, 7]),
        ("5, 6, 7, 5, 9, 8", [5, 7, 7], [4, 6, 7]),
        ("5., 6., 7., 5., 6., 9.\n 8., 6., 1.", [5, 6, 8], [6, 6, 7]),
    ],
)
def test_abaqus_nodes_are_in_the_last_system_before_them(abaqus, system, unit_x, unit_y):
    text = ABAQUS.replace("name=Heart\n", f"name=Heart\n*System\n{system}\n")
    abaqus.write_text(text.replace("*include", "*System\n*include"))
    assert np.allclose(read_mesh(abaqus, "RAS").points, [[5, 6, 7], unit_x, unit_y, [0, 0, 1], [1, 1, 1]])


def test_abaqus_nodes_and_elements_may_lie_in_other_files(abaqus):
    whole, nodes, elements = read_mesh(abaqus), abaqus.with_name("my nodes.txt"), abaqus.with_name("elements.txt")
    nodes.write_text("40, 0., 0., 1.\n50, 1., 1., 1.")
    elements.write_text("8, 20, 30, 40, 50\n")
    text = ABAQUS.replace("*include, input=more.inp", '*Node, nset=Included, INPUT="my nodes.txt"')
    abaqus.write_text(text.replace("elset=Right\n 8, 20, 30, 40, 50", "input=elements.txt, elset=Right"))
    np.testing.assert_equal(vars(read_mesh(abaqus)), vars(whole))
    assert mesh_files(abaqus) == [abaqus, nodes, elements]


@pytest.mark.parametrize("name", ["wedge.msh", "wedge.inp", "wedge.xdmf", "wedge.vtu"])
def test_a_wedge_has_vtks_orientation_from_every_format(tmp_path, name):
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]], float)  # as in Gmsh's manual
    meshio.Mesh(points, {"wedge": [range(6)]}).write(tmp_path / name, "gmsh22" if "msh" in name else None)
    mesh = read_mesh(tmp_path / name)
    assert mesh.connectivity.tolist() == [0, 2, 1, 3, 5, 4]
    write_xdmf(mesh, tmp_path / "out.xdmf")
    assert meshio.read(tmp_path / "out.xdmf").cells[0].data.tolist() == [list(range(6))]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("*End Instance", "5., 0., 0.\n*End Instance", "assembly moves"),
        ("*Assembly", "*Part, name=Other\n*End Part\n*Assembly", "several parts"),
        ("more.inp", "gone.inp", "gone.inp, which is missing"),
        ("C3D4H", "C3D15", "type C3D15"),
        ("*Element, type=S3", "*Ngen\n 10, 20\n*Element, type=S3", "Ngen"),
        ("*Node\n 10, 0.", "*Node, system=C\n 10, 0.", "Cartesian"),
        ("30, 40, 50", "30, 40, 60", "damaged"),
    ],
)
def test_an_abaqus_file_that_would_be_misread_is_refused(abaqus, old, new, message):
    abaqus.write_text(ABAQUS.replace(old, new))
    with pytest.raises(InputError, match=f"heart.inp .*{message}"):
        read_mesh(abaqus)


@pytest.mark.parametrize("name", [*GMSH, "cubes-dolfinx.xdmf"])
def test_a_file_that_is_cut_short_is_named(tmp_path, name, capfd):
    content = (HERE / name).read_bytes()
    for share in (0, 0.1, 0.5, 0.9):
        (tmp_path / name).write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=f"{name} is damaged"):
            read_mesh(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_xdmf_needs_its_numbers(tmp_path):
    path = Path(shutil.copy(HERE / "cubes-dolfinx.xdmf", tmp_path))
    with pytest.raises(InputError, match=r"cubes-dolfinx\.h5, which is missing"):
        read_mesh(path)
    path.with_suffix(".h5").write_bytes((HERE / "cubes-dolfinx.h5").read_bytes()[:3000])
    with pytest.raises(InputError, match="HDF5 file that is damaged"):
        read_mesh(path)


def test_an_announced_size_past_the_limit_is_refused(tmp_path):
    (tmp_path / "huge.msh").write_text(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n9000000000\n$EndNodes\n$Elements\n1\n$EndElements\n"
    )
    (tmp_path / "huge.xdmf").write_text((HERE / "cubes-dolfinx.xdmf").read_text().replace('"45 3"', '"9000000000 3"'))
    for name in ("huge.msh", "huge.xdmf"):
        with pytest.raises(InputError, match="9,000,000,000 nodes or cells"):
            read_mesh(tmp_path / name)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_a_full_disk_raises_an_error(tmp_path, suffix):
    (tmp_path / f"full{suffix}").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        write_mesh(TETRAHEDRON, tmp_path / f"full{suffix}")
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_vtk_reads_every_kind_of_array_that_is_written(tmp_path, space):
    rng, count = np.random.default_rng(0), 150_001  # more than one piece of base64
    arrays = {f'{kind} <&"é>': rng.integers(0, 100, count).astype(kind) for kind in ("i1", "u2", ">i4", "i8", "f4")}
    arrays |= {"vector": rng.random((3, count)).T, "flag": rng.random(count) < 0.5}
    texts = {"one": "é", "two": np.array(["a", "bc"]), "byte": np.ones(1, np.uint8)}
    mesh = Mesh.from_cells(
        rng.random((count, 3)), np.array([[0, 1, 2, 3]]), point_data=arrays, field_data=texts, space=space
    )
    write_mesh(mesh, tmp_path / "all.vtu")
    back = read_mesh(tmp_path / "all.vtu")
    assert back.space == space
    np.testing.assert_equal((back.points, back.point_data, back.field_data), (mesh.points, arrays, texts))


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_meshio_reads_what_is_written(tmp_path, suffix):
    write_mesh(TETRAHEDRON, tmp_path / f"one{suffix}")
    back = meshio.read(tmp_path / f"one{suffix}")
    assert np.array_equal(back.points, TETRAHEDRON.points * [-1, -1, 1])
    assert back.cells[0].data.tolist() == [[0, 1, 2, 3]]
