"""One heart's anatomy in every form gives its fibers."""

from dataclasses import replace

import meshio
import numpy as np
import pytest
import SimpleITK
from benchmarks.anatomies import between_slices, cine_stack, hexahedra, mask_on_slices

from CardiacFiberLib.anatomy.building import ventricle_from_labels, ventricle_from_mesh
from CardiacFiberLib.api import fit, load_ventricle
from CardiacFiberLib.errors import InputError, RepairableError
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.mesh import Mesh, boundary_triangles
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.simulation.heart import to_heart, to_world
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

LPS = [-1, -1, 1]


def assert_same_wall(ventricle, expected, within=0.04):
    volumes, wanted = ventricle.node_volumes(), expected.node_volumes()
    assert volumes.sum() == pytest.approx(wanted.sum(), rel=within)
    assert np.allclose(volumes @ ventricle.points / volumes.sum(), wanted @ expected.points / wanted.sum(), atol=1)
    assert ventricle.landmarks.axis @ expected.landmarks.axis > 0.999


@pytest.mark.parametrize(("kind", "slices", "limit"), [("scar", 7, 9), ("scar", 1, 10), ("hypertrophic", 3, 12)])
def test_a_wall_drawn_on_the_diffusion_slices_is_enough(kind, slices, limit, error_of):
    heart = make_phantom(kind)
    scan = simulate_scan(heart, "clinic", slices=slices, repeats=1, seed=1).scan
    ventricle = ventricle_from_labels(*mask_on_slices(heart, scan), slice_thickness=8.0, mesh_size=3.0)
    field = fit_scan(scan, ventricle).field
    assert error_of(field, heart.fiber, between_slices(scan, ventricle.points)) < limit
    # Without a right ventricle in the anatomy, bright blood looks like the whole heart at another level.
    assert np.median(np.trace(field.tensor, axis1=1, axis2=2)) / 3 == pytest.approx(1.45, rel=0.05)
    if slices == 1:
        assert not ventricle.closed_apex
        assert not ventricle.aha_segment.any()
        assert np.ptp(ventricle.points @ scan.images[0].normal) == pytest.approx(8, abs=1)
        placed = ventricle_from_labels(*mask_on_slices(heart, scan), levels=(0.45, 0.55), mesh_size=3.0)
        assert set(placed.aha_segment) == set(range(7, 13))


def test_a_cine_stack_is_enough(phantom, phantom_scan, error_of):
    ventricle = ventricle_from_labels(*cine_stack(phantom, 10.0), mesh_size=3.5)
    assert error_of(fit_scan(phantom_scan.scan, ventricle).field) < 7.5


def test_a_basal_slice_that_is_only_a_c_keeps_the_wall(phantom):
    labels, affine = cine_stack(phantom, 8.0)
    whole = ventricle_from_labels(labels, affine, mesh_size=4)
    top = np.flatnonzero((labels == 1).any(axis=(0, 1))).max()
    local = to_heart(phantom.pose, to_world(affine, np.indices((*labels.shape[:2], 1)).reshape(3, -1).T))
    labels[:, :, top][((local[:, 0] < 0) & (np.abs(local[:, 1]) < 14)).reshape(labels.shape[:2])] = 0
    cut = ventricle_from_labels(labels, affine, mesh_size=4)
    assert cut.node_volumes().sum() == pytest.approx(whole.node_volumes().sum(), rel=0.08)
    assert cut.landmarks.axis @ whole.landmarks.axis > 0.995


def test_hexahedra_are_enough(phantom, phantom_scan, error_of):
    ventricle = ventricle_from_mesh(hexahedra(phantom, 2.0), mesh_size=3.5)
    assert error_of(fit_scan(phantom_scan.scan, ventricle).field) < 5.5


@pytest.mark.parametrize(("name", "scale", "options"), [("a.stl", 1, {}), ("a.vtk", 1e-3, {}), ("a.msh", 0.1, "cm")])
def test_surfaces_and_tetrahedra_from_other_programs(tmp_path, phantom, phantom_ventricle, name, scale, options):
    points, cells = phantom.mesh(3.0)
    blocks = {"triangle": boundary_triangles(cells)} if name.endswith("stl") else {"tetra": cells}
    meshio.Mesh(points * LPS * scale, blocks).write(tmp_path / name, "gmsh22" if name.endswith("msh") else None)
    assert_same_wall(load_ventricle(tmp_path / name, anatomy_unit=options or None, mesh_size=4), phantom_ventricle)


def test_a_mesh_in_the_wrong_space_is_refused_with_its_repair(tmp_path, case, phantom, error_of):
    points, cells = phantom.mesh(3.0)
    write_mesh(replace(Mesh.from_cells(points * LPS, cells)), tmp_path / "ras.vtu")
    with pytest.raises(RepairableError, match="space or unit") as refusal:
        fit(case.scans, tmp_path / "ras.vtu", mesh_size=3.5)
    assert error_of(fit(case.scans, tmp_path / "ras.vtu", mesh_size=3.5, **refusal.value.choices[0][1]).field) < 5.5


@pytest.mark.parametrize("myocardium", [None, "lv WALL"])
def test_a_segmentation_with_overlapping_layers(tmp_path, phantom_labels, phantom_ventricle, myocardium):
    labels, affine = phantom_labels
    layers = np.stack([np.isin(labels, [1, 2]), (labels == 1) + 2 * (labels == 3)], axis=-1).astype(np.uint8)
    image = SimpleITK.GetImageFromArray(layers.transpose(2, 1, 0, 3), isVector=True)
    image.SetSpacing([1.5] * 3)
    image.SetDirection(np.diag(LPS).ravel().astype(float))
    image.SetOrigin(affine[:3, 3] * LPS)
    for number, tags in enumerate([("Whole LV", "0", "1"), ("LV wall", "1", "1"), ("RV", "1", "2")]):
        for key, value in zip(("Name", "Layer", "LabelValue"), tags, strict=True):
            image.SetMetaData(f"Segment{number}_{key}", value)
    SimpleITK.WriteImage(image, tmp_path / "heart.seg.nrrd")
    assert_same_wall(load_ventricle(tmp_path / "heart.seg.nrrd", myocardium=myocardium, mesh_size=4), phantom_ventricle)


@pytest.mark.parametrize("name", ["labels.nii.gz", "heart.seg.nrrd", "heart.vtu", "heart.msh", "heart.stl"])
def test_a_damaged_file_is_named(tmp_path, case, name):
    (tmp_path / name).write_bytes(case.labels.read_bytes()[:300])
    with pytest.raises(InputError, match=name):
        load_ventricle(tmp_path / name)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n"
    (tmp_path / "huge.nrrd").write_text(header)
    with pytest.raises(InputError, match="limit"):
        load_ventricle(tmp_path / "huge.nrrd")


@pytest.mark.parametrize(("muscle", "numbers"), [(1, [1, 7]), (0, [7])])
def test_a_meshs_scar_tag_is_a_region(tmp_path, phantom, muscle, numbers):
    points, cells = phantom.mesh(3.5)
    centre = points[np.argmin(np.linalg.norm(points - phantom.rv_insertion, axis=1))]
    is_scar = np.linalg.norm(points[cells].mean(axis=1) - centre, axis=1) < 20
    write_mesh(Mesh.from_cells(points, cells, cell_data={"tags": np.where(is_scar, 7, muscle)}), tmp_path / "lv.vtu")
    ventricle = load_ventricle(tmp_path / "lv.vtu", mesh_size=3.5)
    assert [roi.number for roi in ventricle.rois] == numbers
    distance, scar = np.linalg.norm(ventricle.points - centre, axis=1), ventricle.rois[-1].nodes
    assert scar[distance < 17].all() and not scar[distance > 23].any()
