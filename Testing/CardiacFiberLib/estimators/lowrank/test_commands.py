import csv
import json

import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.atlas.api import load_evaluation
from CardiacFiberLib.atlas.hearts import HeartFile, read_heart
from CardiacFiberLib.cli import main
from CardiacFiberLib.estimators.lowrank.building import ModelSettings, atlas_of, member_of
from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.field.field import field_to_mesh
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.mesh import VERTEX, Mesh
from CardiacFiberLib.scan.formats.nifti import write_nifti
from CardiacFiberLib.simulation.heart import label_image


@pytest.fixture(scope="module")
def files(noisy_fields, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cœurs de Doe")
    for number, field in enumerate(noisy_fields):
        write_mesh(field_to_mesh(field), folder / f"Doe {number}.vtu")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def built(files):
    path = files[0].with_name("atlas.npz")
    assert (
        main(["atlas", "build", *files[:4], "--modes", "3", "--synthetic", "--description", "Phantoms", "--out", path])
        == 0
    )
    return path


def test_an_atlas_records_its_origin_but_no_file_name(built):
    atlas = cf.load_atlas(built)
    assert (atlas.model.method, atlas.model.modes, atlas.model.svd_modes, len(atlas.hearts)) == ("pgd", 3, 3, 4)
    assert atlas.synthetic and atlas.description == "Phantoms" and (atlas.coverage == 4).all()
    with np.load(built) as file:
        assert "Doe" not in str(file["atlas"])


def test_a_fit_is_a_result_like_any_other(built, files, true_fields, tmp_path):
    assert main(["atlas", "fit", built, files[5], "--out", tmp_path / "fit"]) == 0
    assert mean_error(tmp_path / "fit", true_fields[5]) < 3
    result = cf.load_result(tmp_path / "fit")
    assert result.field.parameters["median_difference_after"] < result.field.parameters["median_difference_before"]
    assert "SYNTHETIC" in (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert "Doe" not in (tmp_path / "fit" / "results.json").read_text()
    assert read_heart(HeartFile(tmp_path / "fit"), "").synthetic


def test_a_few_bare_points_are_completed_on_an_anatomy(built, family, true_fields, tmp_path):
    truth = true_fields[5]
    some = np.flatnonzero(np.abs(truth.ventricle.longitudinal - 0.6) < 0.1)[::9]
    cloud = Mesh.from_cells(
        truth.ventricle.points[some], np.arange(len(some))[:, None], VERTEX, point_data={"fiber": truth.fiber[some]}
    )
    write_mesh(cloud, tmp_path / "points.vtu")
    write_nifti(tmp_path / "labels.nii.gz", *label_image(family[5], 1.5))
    result = cf.fit_atlas(built, tmp_path / "points.vtu", anatomy=tmp_path / "labels.nii.gz", mesh_size=3.5)
    assert mean_error(result.field, truth) < 4
    assert 0.1 < result.field.measured.mean() < 0.5


def test_an_evaluation_gives_both_figures_and_both_baselines(files, tmp_path):
    assert main(["atlas", "evaluate", *files[:3], "--method", "pod", "--synthetic", "--out", tmp_path / "out"]) == 0
    evaluation = load_evaluation(tmp_path / "out")
    summary = evaluation.summary()
    assert summary["pod"]["median"] < summary["mean"]["median"] < summary["rule"]["median"]
    for series in ("modes", "slices"):
        curve = evaluation.curve(series, "pod", "helix_median")
        assert curve[:8, 0].tolist() == list(range(1, 9)) and curve[-1, 1] < curve[0, 1]
    assert 0.85 < evaluation.curve("whole", "pod", "within_cone")[0, 1] < 0.995
    with (tmp_path / "out" / "errors.csv").open() as file:
        assert {row["synthetic"] for row in csv.DictReader(file)} == {"yes"}
    assert "3 synthetic hearts" in (tmp_path / "out" / "evaluation.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("verb", "count", "options", "message"),
    [
        ("build", 1, [], "at least 2 hearts"),
        ("evaluate", 2, [], "at least 3 hearts"),
        ("build", 2, ["--method", "pca"], "pgd or pod"),
        ("build", 2, ["--modes", "0"], "from 1 to 20"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(files, tmp_path, capsys, verb, count, options, message):
    assert main(["atlas", verb, *files[:count], *options, "--out", tmp_path / "atlas.npz", "--json"]) == 1
    assert message in json.loads(capsys.readouterr().out.splitlines()[-1])["message"]
    assert not any(tmp_path.iterdir())


def test_an_atlas_is_not_replaced_unasked(built, files):
    with pytest.raises(cf.InputError, match="already exists"):
        cf.build_atlas(files[:2], built)


def test_pigs_left_out_are_fitted_within_twelve_degrees(shared):
    paths = sorted((shared / "hearts").glob("pig*-exvivo.vtu"))
    pigs = [member_of(read_heart(HeartFile(path), ""), with_grid=True) for path in paths]
    for method in ("pgd", "pod"):
        atlas = atlas_of(pigs, ModelSettings(method))
        assert not atlas.extent.closed_apex
        assert atlas.held_out.errors.mean() < 12 < atlas.held_out.mean_errors.mean() < 17
