"""`segment`, and the anatomy of a fit that was given none."""

import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.files.staging import LIST_FILE
from CardiacFiberLib.inputs import read_anatomy
from CardiacFiberLib.scan.scan import Scan
from CardiacFiberLib.segmentation.anatomy import OutlinedWall, anatomy_from_outlines, stack_grid, wall_volumes
from CardiacFiberLib.segmentation.outlines import FoundWall, read_outlines
from CardiacFiberLib.simulation.heart import to_heart, to_world

COARSE = cf.FitSettings(mesh_size=4.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, case):
    out = tmp_path_factory.mktemp("segmented") / "wall"
    assert main(["segment", *case.scans, "--out", out]) == 0
    return out


def depth_error(ventricle, phantom):
    true = phantom.shape.coordinates(to_heart(phantom.pose, ventricle.points))[0]
    return np.abs(ventricle.depth - true).mean()


def test_the_labels_lie_on_the_scans_grid_and_show_its_tissues(folder, case, phantom):
    labels, mean, scan = (
        nibabel.load(path) for path in (folder / "labels.nii.gz", folder / "mean.nii.gz", *case.scans)
    )
    assert labels.shape == mean.shape == scan.shape[:3]
    assert np.allclose(labels.affine, scan.affine, atol=1e-3)
    found = np.asarray(labels.dataobj)[:, :, 1:]
    true = phantom.label(to_world(scan.affine, np.argwhere(found >= 0) + np.array([0, 0, 1]))).reshape(found.shape)
    for label, least in ((1, 0.88), (2, 0.93), (3, 0.65)):
        assert 2 * np.sum((found == label) & (true == label)) / (np.sum(found == label) + np.sum(true == label)) > least
    # The purest pixels of the wall have its signal at b = 450.
    brightest = np.quantile(mean.get_fdata()[:, :, 1:][found == 1], 0.75)
    assert brightest == pytest.approx(100 * np.exp(-0.45 * 1.45), rel=0.1)


def test_a_loaded_result_is_saved_with_its_outlines_but_not_with_the_users_files(folder, result_folder, tmp_path):
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LIST_FILE}
    first = replace(cf.load_result(result_folder), outline_files=files).save(tmp_path / "first", report=False)
    (first / "outlines" / "Smith.txt").write_text("a remark")
    loaded = cf.load_result(first)
    shutil.rmtree(first)
    second = loaded.save(tmp_path / "second", report=False)
    assert len(files) == 4
    assert {path.name: path.read_bytes() for path in (second / "outlines").iterdir()} == files


def test_the_labels_are_an_anatomy(folder, phantom_scan, phantom):
    ventricle = read_anatomy(folder / "labels.nii.gz", COARSE, phantom_scan.scan).ventricle()
    assert ventricle.landmarks.axis @ phantom.pose[:3, 2] > 0.98
    assert depth_error(ventricle, phantom) < 0.15
    found = read_outlines(folder / "outlines.json", phantom_scan.scan)
    assert ventricle.outline_sd == pytest.approx(found.outline_sd, abs=0.002)
    assert ventricle.outline_sd > 0.3


def test_the_outlines_give_the_wall_its_axis_its_insertion_and_its_levels(folder, phantom_scan, phantom):
    found = OutlinedWall.from_file(folder / "outlines.json", phantom_scan.scan, COARSE).anatomy(COARSE)
    assert depth_error(found.ventricle, phantom) < 0.1
    x, y, _ = to_heart(phantom.pose, found.ventricle.landmarks.rv_insertion)
    assert np.degrees(np.arctan2(y, x)) % 360 == pytest.approx(240, abs=12)
    assert [record["level"] for record in found.records()][2:] == ["mid", "basal"]


def test_uneven_and_tilted_slices_keep_their_places_and_the_users_levels(folder, phantom_scan, phantom):
    outlines = read_outlines(folder / "outlines.json", phantom_scan.scan).outlines[-3:]
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(np.radians(5) * phantom.pose[:3, 0]).as_matrix()
    move[:3, 3] = outlines[2].centre - move[:3, :3] @ outlines[2].centre - 7 * phantom.pose[:3, 2]
    curves = {name: to_world(move, getattr(outlines[2], name)) for name in ("endocardium", "epicardium")}
    outlines = (*outlines[:2], replace(outlines[2], **curves, right_ventricle=None))
    images = [replace(one, affine=move @ one.affine) if one.slice == 3 else one for one in phantom_scan.scan.images]
    scan, wall = Scan(tuple(images)), FoundWall(outlines, {0: "it is blurred"}, ())

    grid = stack_grid(scan, outlines)
    labels = wall_volumes(wall, grid)[0]
    for outline in outlines:
        plane = int(np.mean(grid.slabs[outline.slice]))
        centre = to_world(grid.affine, np.r_[np.argwhere(np.isin(labels[:, :, plane], (1, 2))).mean(axis=0), plane])
        assert np.linalg.norm(centre - outline.centre) < 1.2
    found = anatomy_from_outlines(wall, scan, replace(COARSE, slice_levels=("apical", "mid", "mid", "basal")))
    assert [record["level"] for record in found.records()] == [None, "mid", "mid", "basal"]
    assert "Slice 0 was left out: it is blurred" in found.ventricle.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"slice_levels": ("mid",)}, "names 1 level, but the scan has 4"), ({"myocardium": "2"}, "`myocardium=`")],
)
def test_settings_that_do_not_suit_a_found_wall_are_refused(phantom_scan, settings, message):
    with pytest.raises(cf.InputError, match=message):
        OutlinedWall.found_in(phantom_scan.scan, cf.FitSettings(**settings))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content.pop("format"), "not an outlines file"),
        (lambda content: content.update(version=2), "later version"),
        (lambda content: content.update(outlines=[]), "no outline"),
        (lambda content: content["outlines"][0].update(epicardium=[[0, 0]]), "damaged"),
        (lambda content: content["outlines"][-1].update(slice=0), "another scan"),
    ],
)
def test_a_bad_outlines_file_is_refused_with_its_cause(tmp_path, folder, phantom_scan, spoil, message):
    content = json.loads((folder / "outlines.json").read_text())
    spoil(content)
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(cf.InputError, match=message):
        read_outlines(tmp_path / "bad.json", phantom_scan.scan)


def test_an_earlier_output_is_not_replaced_unasked(folder, case):
    with pytest.raises(cf.InputError, match="`overwrite=True`"):
        cf.segment(case.scans, folder)


def test_a_patients_wall_matches_the_experts_labels(tmp_path, shared):
    patient = shared / "patients" / "p64-systole"
    paths = cf.segment(patient / "dwi.nii.gz", tmp_path / "wall").labels, patient / "slice-labels.nii.gz"
    found, drawn = (nibabel.load(path).get_fdata() == 1 for path in paths)
    assert 2 * np.sum(found & drawn) / (found.sum() + drawn.sum()) > 0.9


@pytest.mark.parametrize("kept", [slice(-1, None), slice(-2, None), slice(None)])
def test_a_swapped_base_and_apex_are_refused_however_few_the_slices(folder, phantom_scan, phantom, kept):
    wall = read_outlines(folder / "outlines.json", phantom_scan.scan)
    settings = replace(COARSE, base=tuple(phantom.apex), apex=phantom.base)
    with pytest.raises(cf.InputError, match="upside down"):
        anatomy_from_outlines(replace(wall, outlines=wall.outlines[kept]), phantom_scan.scan, settings)


def test_the_levels_of_the_short_axis_slices_are_enough_after_a_long_axis_slice(folder, phantom_scan):
    images = phantom_scan.scan.images
    across = [replace(one, affine=one.affine[:, [0, 2, 1, 3]]) for one in images if one.slice == 0]
    scan = Scan((*across, *(replace(one, slice=one.slice + 1) for one in images)))
    outlines = read_outlines(folder / "outlines.json", phantom_scan.scan).outlines[-3:]
    wall = FoundWall(tuple(replace(one, slice=one.slice + 1) for one in outlines), {}, ())
    found = anatomy_from_outlines(wall, scan, replace(COARSE, slice_levels=("apical", "apical", "mid", "basal")))
    assert [record["level"] for record in found.records()] == ["apical", "mid", "basal"]


def test_a_tilted_long_axis_is_questioned_and_the_true_one_is_not(folder, phantom_scan, phantom):
    wall = OutlinedWall.from_file(folder / "outlines.json", phantom_scan.scan, COARSE)
    base, apex, aside = np.array(phantom.base), phantom.apex, phantom.pose[:3, 1]

    def notes(base, apex):
        return wall.anatomy(replace(COARSE, base=base, apex=apex)).ventricle.notes

    assert "axis_questioned" not in [note.code for note in notes(base, apex)]
    assert any("outside the cavity" in note for note in notes(base + 17 * aside, apex + 17 * aside))
    assert any("is tilted by 2" in note for note in notes(base + 22 * aside, apex - 22 * aside))


def test_an_uncertain_insertion_is_named_until_the_user_gives_one(folder, phantom_scan, phantom):
    clear = read_outlines(folder / "outlines.json", phantom_scan.scan)
    assert 3 < clear.outlines[-2].insertion_sd < 15
    blurred = replace(clear, outlines=tuple(replace(one, insertion_sd=25.0) for one in clear.outlines))
    wall = OutlinedWall(blurred, phantom_scan.scan, COARSE)
    assert any("(±25°)" in note for note in wall.anatomy(COARSE).ventricle.notes)
    given = replace(COARSE, rv_insertion=tuple(phantom.rv_insertion))
    assert not any("RV insertion" in note for note in wall.anatomy(given).ventricle.notes)
