"""Regions of interest, and the shares of the helix angle's three bands."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.measures.quantities import SHARES
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.result.result import Result
from CardiacFiberLib.scan.formats.nifti import write_nifti


def halves(centre, normal, size=60):
    """Label 1 on the side of a plane that its normal points to, and 7 on the other, on an oblique mirrored grid."""
    across = np.linalg.svd(normal[None])[2][1:]
    affine = np.eye(4)
    affine[:3, :3] = 3 * np.column_stack([normal, across[0], np.cross(across[0], normal)])
    affine[:3, 3] = centre - affine[:3, :3] @ np.full(3, (size - 1) / 2)
    return np.where(np.indices((size,) * 3)[0] >= size / 2, 1, 7).astype(np.uint8), affine


@pytest.fixture(scope="module")
def cut(phantom_ventricle):
    """A plane along the long axis, as a point and a normal."""
    normal = np.cross(phantom_ventricle.landmarks.axis, [1.0, 0.2, 0.1])
    return phantom_ventricle.points.mean(axis=0), normal / np.linalg.norm(normal)


def test_the_shares_of_a_linear_helix_are_the_volumes_between_its_depths(phantom_ventricle):
    result = cf.fit(anatomy=phantom_ventricle, method="rule", endo_angle=80, epi_angle=-40)
    depth, volumes = phantom_ventricle.depth[phantom_ventricle.tetrahedra].mean(axis=1), phantom_ventricle.cell_volumes
    wanted = np.histogram(depth, [0, 50 / 120, 110 / 120, 1], weights=volumes)[0] / volumes.sum()
    assert [result.summary[name] for name in SHARES] == pytest.approx(wanted, abs=0.01)
    assert all(sum(row[name] for name in SHARES) == pytest.approx(1) for row in result.segments)


def test_regions_get_their_own_tissue_through_the_registration(phantom_scan, phantom_field, cut):
    """Every image is darkened on one side of a plane in the heart, which raises MD there by a known amount."""
    scan, alignment, (centre, normal) = phantom_scan.scan, phantom_scan.alignment, cut
    images = []
    for index, image in enumerate(scan.images):
        side = (alignment.positions(scan, index) - centre) @ normal > 0
        images.append(replace(image, pixels=image.pixels * np.exp(-0.4e-3 * image.b * side)))
    plain = Result(phantom_field, replace(scan, images=tuple(images)), alignment, {}, {}, ())
    lesion, remote = plain.measure(nibabel.Nifti1Image(*halves(centre, normal))).rois
    assert (lesion["roi"], remote["roi"], remote["name"]) == (1, 7, "label 7")
    assert (lesion["md"], remote["md"]) == pytest.approx((1.85, 1.45), rel=0.04)
    assert lesion["volume_ml"] + remote["volume_ml"] == pytest.approx(phantom_field.ventricle.cell_volumes.sum() / 1000)
    assert list(lesion)[2:] == list(plain.segments[0])[2:]
    assert plain.rois == []


def test_labels_on_the_scans_pixels_follow_the_heart_to_an_anatomy_elsewhere(phantom_scan, phantom_field):
    scan, alignment, offset = phantom_scan.scan, phantom_scan.alignment, np.array([30.0, -20, 10])
    ventricle = replace(phantom_field.ventricle, points=phantom_field.ventricle.points + offset)
    moved = replace(alignment, shifts=alignment.shifts - offset, centre=alignment.centre + offset)
    result = Result(replace(phantom_field, ventricle=ventricle), scan, moved, {}, {}, ())
    own = result.measures.slices[1]
    image, middle = scan.images[own.images[0]], np.median(own.pixels[:, 0])
    labels = (np.indices(image.pixels.T.shape)[0] > middle).astype(np.uint8)[..., None]
    roi = result.measure(nibabel.Nifti1Image(labels, image.affine * [1, 1, image.thickness, 1])).field.ventricle.rois[0]
    assert np.mean(roi.nodes[own.samples.values["node"]] == (own.pixels[:, 0] > middle)) > 0.95


def test_overlapping_segments_keep_their_names_and_nodes_in_a_saved_result(phantom_result, cut, tmp_path):
    labels, affine = halves(*cut)
    image = SimpleITK.GetImageFromArray(np.stack([labels.T > 0, labels.T == 1], axis=-1).astype(np.uint8))
    image.SetSpacing([3.0] * 3)
    image.SetOrigin((affine[:3, 3] * [-1, -1, 1]).tolist())
    image.SetDirection((affine[:3, :3] * [[-1], [-1], [1]] / 3).ravel().tolist())
    for layer, name in enumerate(["All", "=Scar, dense"]):
        for key, value in {"Name": name, "Layer": str(layer), "LabelValue": "1"}.items():
            image.SetMetaData(f"Segment{layer}_{key}", value)
    SimpleITK.WriteImage(image, tmp_path / "rois.seg.nrrd")
    measured = phantom_result.measure(tmp_path / "rois.seg.nrrd")
    loaded = cf.load_result(measured.save(tmp_path / "result", report=False))
    whole, scar = loaded.field.ventricle.rois
    assert whole.nodes.all() and 0.3 < scar.nodes.mean() < 0.7
    assert [(row["roi"], row["name"]) for row in loaded.rois] == [(1, "All"), (2, "=Scar, dense")]
    assert loaded.rois[0]["md"] == pytest.approx(phantom_result.summary["md"], abs=0.01)
    again = Measures(loaded.field, loaded.scan, loaded.alignment).roi_rows
    assert again[1]["fa"] == pytest.approx(measured.rois[1]["fa"], abs=1e-3)
    with (tmp_path / "result" / "rois.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["All", "'=Scar, dense"]


def test_a_scars_label_in_the_anatomy_is_a_region(phantom_labels, phantom_ventricle, cut):
    (labels, affine), (centre, normal) = phantom_labels, cut
    heights = (nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(labels.shape), 0, -1)) - centre) @ normal
    ventricle = ventricle_from_labels(np.where((labels == 1) & (heights > 20), 5, labels), affine, mesh_size=3.5)
    wall, scar = ventricle.rois
    assert (wall.number, scar.number, phantom_ventricle.rois) == (1, 5, ())
    assert np.all(wall.nodes != scar.nodes)
    assert np.mean(scar.nodes == ((ventricle.points - centre) @ normal > 20)) > 0.98


def test_a_blood_pool_that_overlaps_the_walls_surface_is_not_measured(phantom_result, phantom_labels):
    labels, affine = phantom_labels
    moved = affine + np.outer([0.7, 0.7, 0.7, 0], [0, 0, 0, 1])
    wall, blood, _ = phantom_result.measure(nibabel.Nifti1Image(labels, moved)).rois
    assert wall["md"] == pytest.approx(1.45, abs=0.05)
    assert (blood["volume_ml"], blood["md"], blood["source"]) == (0, None, "not covered")


@pytest.mark.parametrize(("value", "away", "cause"), [(0, 0, "is empty"), (1, 500, "No label of")])
def test_labels_that_cannot_be_meant_are_refused_by_name(phantom_ventricle, cut, tmp_path, value, away, cause):
    labels, affine = halves(cut[0] + away, cut[1])
    write_nifti(tmp_path / "wrong.nii.gz", labels * value, affine)
    with pytest.raises(cf.InputError, match=cause) as refusal:
        cf.fit(anatomy=phantom_ventricle, out=tmp_path / "out", method="rule", roi=tmp_path / "wrong.nii.gz")
    assert "wrong.nii.gz" in str(refusal.value) and not (tmp_path / "out").exists()


def test_regions_reach_a_simulators_mesh_as_tags(phantom_result, cut, tmp_path):
    (centre, normal), ventricle = cut, phantom_result.field.ventricle
    measured = phantom_result.measure(nibabel.Nifti1Image(*halves(centre, normal)))
    wanted = np.where((ventricle.points[ventricle.tetrahedra].mean(axis=1) - centre) @ normal > 0, 1, 7)
    done = cf.transfer(measured)
    assert np.mean(done.mesh.cell_data["roi"] == wanted) > 0.97
    assert done.info["rois"] == [{"roi": 1, "name": "label 1"}, {"roi": 7, "name": "label 7"}]
    cf.transfer(measured, out=tmp_path / "own.lon")
    assert np.mean(np.loadtxt(tmp_path / "own.elem", skiprows=1, usecols=5) == 100 + wanted) > 0.95
    cf.transfer(measured, to=Mesh.from_cells(ventricle.points, ventricle.tetrahedra), out=tmp_path / "users.lon")
    assert np.all(np.loadtxt(tmp_path / "users.elem", skiprows=1, usecols=5) == 1)
    assert np.mean(np.loadtxt(tmp_path / "users_roi.dat") == wanted) > 0.95
