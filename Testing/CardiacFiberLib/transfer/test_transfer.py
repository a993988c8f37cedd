"""Fibers on the user's mesh, read back by other programs' readers."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from benchmarks.anatomies import hexahedra
from benchmarks.tubes import Tube
from pyfebio.mesh import Mesh as FebioMesh
from scipy.spatial.transform import Rotation

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import VentricleBuilder
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.field import field_to_mesh
from CardiacFiberLib.meshes.files import read_mesh, write_mesh
from CardiacFiberLib.meshes.mesh import Mesh, signed_volumes
from CardiacFiberLib.simulation.heart import to_heart
from CardiacFiberLib.transfer.settings import TransferKeywords, TransferSettings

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
    done = cf.transfer(phantom_field, mesh_file, tmp_path / "sv.vtu", format="svmultiphysics")
    names = [ElementTree.fromstring(line).text.strip() for line in done.info["input_lines"]]
    arrays = [meshio.read(tmp_path / name).cell_data["FIB_DIR"][0] for name in names]
    assert arrays[0].dtype == np.float64
    check(*arrays)
    cf.transfer(phantom_field, mesh_file, tmp_path / "fenics.vtu", format="fenics")
    check(*(meshio.read(tmp_path / "fenics.vtu").cell_data[name][0] for name in ("f0", "s0")))


def test_an_opencarp_bath_gets_no_zero_vector_in_svmultiphysics(tmp_path):
    field = Tube().field()
    cf.transfer(field, out=tmp_path / "carp.lon")
    vectors = np.loadtxt(tmp_path / "carp.lon", skiprows=1)
    vectors[:5] = 0
    np.savetxt(tmp_path / "carp.lon", vectors, header="2", comments="")
    done = cf.transfer(field, tmp_path / "carp.pts", tmp_path / "sv.vtu", format="svmultiphysics")
    axes = [meshio.read(tmp_path / f"sv{part}.vtu").cell_data["FIB_DIR"][0] for part in ("", "_sheet", "_normal")]
    assert np.allclose(np.linalg.det(np.stack(axes, axis=1)), 1, atol=1e-5)
    assert "5 elements are openCARP's bath" in " ".join(done.info["warnings"])


def test_two_formats_of_one_name_each_keep_their_info(tmp_path):
    field = Tube().field()
    for name, overwrite in (("lv.xdmf", False), ("lv.feb", False), ("lv.feb", True), ("lv.xdmf", True)):
        assert all(file.is_file() for file in cf.transfer(field, out=tmp_path / name, overwrite=overwrite).files)
    formats = {path.name: json.loads(path.read_text())["format"] for path in tmp_path.glob("*.json")}
    assert formats == {"lv_info.json": "fenics", "lv_feb_info.json": "febio"}


def test_febio(tmp_path, phantom_field, mesh, mesh_file, check):
    cf.transfer(phantom_field, mesh_file, tmp_path / "heart.feb")
    root = ElementTree.parse(tmp_path / "heart.feb").getroot()
    assert [part.tag for part in root] == ["Module", "Material", "Mesh", "MeshDomains", "MeshData"]
    materials = {material.get("name"): material.get("id") for material in root.find("Material")}
    assert materials == {"region3": "1", "region7": "2"}
    assert {domain.get("mat") for domain in root.find("MeshDomains")} == set(materials)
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
    shape = replace(phantom.shape, radius=22.0, length=66.0, thickness=9.0)
    other = replace(
        phantom, shape=shape, base=(200, 0, 50), axis=tuple(Rotation.random(random_state=2).apply([0, 0, 1]))
    )
    done = cf.transfer(phantom_field, hexahedra(other, 2.0), rv_insertion=other.rv_insertion, phase="diastole")
    assert (done.info["mapping"], done.info["other_phase"], done.info["mirror_image"]) == ("coordinates", False, False)
    assert done.info["counts"]["mapped"] > 0.9 * len(done.mesh.points)
    assert not done.mesh.point_data["measured"].any()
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


def test_xdmf_keeps_the_order_and_the_tags(tmp_path, phantom_field, mesh, check):
    cells, tags = mesh.cells[0].data, mesh.cell_data["tags"][0]
    meshio.Mesh(
        mesh.points, [("tetra", cells), ("triangle", cells[:5, :3])], cell_data={"tags": [tags, np.arange(5)]}
    ).write(tmp_path / "heart.xdmf")
    done = cf.transfer(phantom_field, tmp_path / "heart.xdmf", tmp_path / "out.xdmf")
    back, facets = meshio.read(tmp_path / "out.xdmf"), meshio.read(tmp_path / "out_facets.xdmf")
    assert np.array_equal(back.points, mesh.points)
    assert np.array_equal(back.cells[0].data, cells)
    assert np.array_equal(back.cell_data["tags"][0], tags)
    check(back.cell_data["f0"][0], back.cell_data["s0"][0])
    assert np.array_equal(facets.cells[0].data, cells[:5, :3])
    assert facets.cell_data["tags"][0].tolist() == [0, 1, 2, 3, 4]
    assert sum(done.info["counts"].values()) == len(cells)


def test_an_abaqus_mesh_is_a_target(tmp_path, phantom_field, mesh, check):
    tags = mesh.cell_data["tags"][0]
    sets = {"apex": [np.flatnonzero(tags == 3)], "base": [np.flatnonzero(tags == 7)]}
    meshio.Mesh(mesh.points, mesh.cells, cell_sets=sets).write(tmp_path / "heart.inp")
    cf.transfer(phantom_field, tmp_path / "heart.inp", tmp_path / "out.vtu", at="cells")
    back = meshio.read(tmp_path / "out.vtu").cell_data
    assert np.array_equal(back["region_tag"][0], np.where(tags == 3, 1, 2))
    check(back["fiber"][0], back["sheet"][0])


@pytest.mark.parametrize("suffix", [".xdmf", ".inp"])
def test_xdmf_and_abaqus_meshes_are_anatomies(tmp_path, phantom, mesh, suffix):
    meshio.Mesh(mesh.points, mesh.cells).write(tmp_path / f"heart{suffix}")
    landmarks = VentricleBuilder.from_file(tmp_path / f"heart{suffix}").landmarks()
    assert np.linalg.norm([landmarks.apex - phantom.apex, landmarks.base - phantom.base], axis=1).max() < 2


@pytest.mark.parametrize("name", ["out.xdmf", "out.vtu"])
def test_a_ruled_sheet_lies_in_the_wall_for_fenics_alone(tmp_path, name):
    field = replace(Tube().field(), tensor=None)
    plain = cf.transfer(field, at="cells")
    cf.transfer(field, out=tmp_path / name, format="fenics")
    outward = Tube().frame(plain.mesh.centres())[:, 2]
    arrays = meshio.read(tmp_path / name).cell_data
    assert np.abs(np.sum(arrays["s0"][0] * LPS * outward, axis=1)).max() < 0.01
    assert np.sum(arrays["n0"][0] * LPS * outward, axis=1).min() > 0.9
    assert np.sum(plain.directions.sheet * outward, axis=1).min() > 0.9


def test_a_small_mesh_that_overlaps_the_wall_in_centimetres_is_asked_about(tmp_path, phantom_field):
    wall = phantom_field.ventricle
    points = (wall.points + np.array([3, 3, 0])) / 10
    write_mesh(Mesh.from_cells(points, wall.tetrahedra), tmp_path / "small.vtu")
    with pytest.raises(cf.RepairableError, match="mouse") as raised:
        cf.transfer(phantom_field, tmp_path / "small.vtu", tmp_path / "out.lon")
    assert [settings for _, settings in raised.value.choices] == [{"unit": "mm"}, {"unit": "cm"}]


@pytest.mark.parametrize("moved", [False, True])
def test_a_mirror_image_is_named(tmp_path, moved):
    def onto(signs):
        points = wall.points * signs + (200 if moved else 0)
        around = wall.circumferential * np.prod(signs) % 1
        cells = wall.tetrahedra[:, [0, 2, 1, 3] if np.prod(signs) < 0 else [0, 1, 2, 3]]
        other = replace(wall, points=points, tetrahedra=cells, circumferential=around)
        write_mesh(field_to_mesh(replace(field, ventricle=other)), tmp_path / "other.vtu")
        return cf.transfer(field, tmp_path / "other.vtu").info

    field = Tube().field()
    wall = field.ventricle
    twisted_bulge = 5 * np.cos(2 * np.pi * (2 * wall.circumferential + 0.7 * wall.longitudinal))
    wall = replace(wall, points=wall.points + twisted_bulge[:, None] * wall.frame[:, 2] + [40, 0, 0])
    field = replace(field, ventricle=wall)
    assert "mirror image" in " ".join(onto([-1, 1, 1])["warnings"])
    copy = onto([1, 1, 1])
    assert (copy["mirror_image"], copy["counts"]["measured"]) == (False, len(wall.points))


def test_the_segments_that_no_slice_covers_are_inferred(phantom_result):
    scan, alignment, wall = phantom_result.scan, phantom_result.alignment, phantom_result.field.ventricle
    heights = np.array([image.affine[:3, 3] @ scan.images[0].normal for image in scan.images])
    apical = np.abs(heights - wall.landmarks.apex @ scan.images[0].normal) < 35
    alignment = replace(alignment, rejected=tuple(np.where(apical, "left out", alignment.rejected)))
    arrays = cf.transfer(replace(phantom_result, alignment=alignment)).mesh.point_data
    for segment, marks in ((17, {(0, 4)}), (8, {(0, 4), (1, 1)})):
        own = wall.aha_segment == segment
        assert set(zip(arrays["measured"][own], arrays["fiber_source"][own], strict=True)) == marks


def test_only_fibers_within_the_slices_are_exported_as_measured(tmp_path, result_folder, phantom_scan):
    folder = shutil.copytree(result_folder, tmp_path / "result", ignore=shutil.ignore_patterns("maps"))
    mesh = read_mesh(folder / "fibers.vtu")
    mesh.point_data["fiber_source"][:] = 1  # as earlier versions stored it
    write_mesh(mesh, folder / "fibers.vtu")
    measured = cf.transfer(folder).mesh.point_data["measured"] == 1
    slabs = zip(phantom_scan.scan.images, phantom_scan.alignment.shifts, strict=True)
    heights = np.array([(mesh.points + shift - image.affine[:3, 3]) @ image.normal for image, shift in slabs])
    nearest = np.abs(np.median(heights.reshape(4, -1, len(measured)), axis=1)).min(axis=0)  # the slices are 8 mm thick
    assert not measured[nearest > 7].any()
    assert measured[nearest < 1].mean() > 0.9


def test_a_result_of_version_1_gives_samples_and_sources():
    done = cf.transfer(Path(__file__).parents[1] / "result" / "synthetic-result-v1", samples=40)
    errors = angle_between(np.array([sample.fiber for sample in done.samples]), done.directions.fiber)
    assert np.mean(errors <= done.directions.uncertainty) == pytest.approx(0.95, abs=0.025)
    assert done.info["counts"]["measured"] > 0


def test_sheets_that_are_only_noise_give_way_to_the_rule(tmp_path):
    field = Tube().field()
    write_mesh(field_to_mesh(field, {"e2a": np.full(len(field.fiber), np.nan)}), tmp_path / "fit.vtu")
    info = cf.transfer(tmp_path / "fit.vtu").info
    assert info["sheets"] == "ruled"
    assert "no sheetlets" in " ".join(info["warnings"])


def test_an_info_file_in_the_way_is_refused_before_any_work(tmp_path):
    (tmp_path / "out_info.json").write_text("{}")
    with pytest.raises(cf.InputError, match="out_info"):
        cf.transfer(tmp_path / "no-such-result", out=tmp_path / "out.lon")


def test_the_mesh_may_be_a_ventricle_or_a_field_in_memory(phantom_field):
    for to in (phantom_field.ventricle, phantom_field):
        done = cf.transfer(phantom_field, to)
        assert angle_between(done.directions.fiber, phantom_field.fiber).max() < 0.1
    assert repr(done) == f"<Transfer by position to nodes: {len(phantom_field.fiber):,} measured>"


def test_a_mistyped_keyword_is_answered_with_the_right_one(phantom_field):
    assert set(TransferKeywords.__annotations__) == set(vars(TransferSettings()))
    with pytest.raises(cf.InputError, match="Did you mean 'sheets'"):
        cf.transfer(phantom_field, sheet="rule")
    with pytest.raises(cf.InputError, match="Did you mean 'rv_insertion'"):
        cf.build_atlas([], rv_insertions=(0, 0, 0))
