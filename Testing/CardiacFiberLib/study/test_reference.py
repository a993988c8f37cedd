"""One result against a study's reference group, and against another result."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from benchmarks.cohorts import simulated_cases, write_finished_study
from scipy import stats

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.messages import from_stored
from CardiacFiberLib.report.markup import Gallery


@pytest.fixture(scope="module")
def study(tmp_path_factory, result_folder):
    cases = simulated_cases(np.random.default_rng(0), (6, 2), missing=0)
    cohort, out = write_finished_study(cases, result_folder, tmp_path_factory.mktemp("normal"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("CardiacFiberLib.study.page.write_study_page", lambda *_: None)
        cf.batch(cohort, out)
    return out


def test_a_z_score_is_the_distance_from_the_reference_group_in_its_phase(study, result_folder):
    scores = cf.z_scores(result_folder, study, phase="ES")
    normal = pd.read_csv(study / "segments.csv").query("group == 'group 0' and phase == 'systole' and segment == 9")
    (own,) = pd.read_csv(result_folder / "segments.csv").query("segment == 9").itertuples()
    assert scores.z["md"][9] == pytest.approx(stats.zmap([own.md], normal.md, ddof=1)[0], 1e-3)
    assert scores.p["md"][9] == pytest.approx(stats.ttest_ind([own.md], normal.md).pvalue, 1e-3)
    angles = normal.helix_angle_endo % 180  # which straddle 90°
    assert scores.z["helix_angle_endo"][9] == pytest.approx((own.helix_angle_endo - angles.mean()) / angles.std(), 1e-3)
    assert np.isnan(scores.z["md"][17])
    assert scores.title == "group 0, systole, 6 subjects"


def test_the_report_shows_the_z_scores(study, result_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(Gallery, "show", lambda self, name, *_: f"figure {name}")
    assert main(["report", result_folder, "--reference", study, "--phase", "ED", "--out", tmp_path / "r.html"]) == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "figure z_scores" in page
    assert "group 0, diastole, 6 subjects" in page


def test_a_reference_of_another_sequence_or_phase_is_refused(study, phantom_result, tmp_path):
    scan = phantom_result.scan
    stronger = replace(scan, images=tuple(replace(image, b=1.33 * image.b) for image in scan.images))
    for changes, phase, cause in (
        ({}, None, "names no phase"),
        ({}, "stress", "is of stress"),
        ({"settings": {"phase": "diastole"}}, "systole", "fitted as diastole"),
        ({"scan": replace(scan, notes=(cf.Note("steam_scaled", "Scaled."),))}, "ES", "read as STEAM"),
        ({"scan": replace(scan, notes=from_stored(["STEAM: of an earlier version."]))}, "ES", "read as STEAM"),
        ({"scan": stronger}, "ES", "sequence or protocol"),
        ({"scan": None}, "ES", "holds no scan"),
    ):
        with pytest.raises(cf.InputError, match=cause):
            cf.z_scores(replace(phantom_result, **changes), study, phase=phase)
    with pytest.raises(cf.InputError, match="run its batch again"):
        cf.z_scores(phantom_result, tmp_path)


def test_compare_gives_the_change_in_the_tensor_measures(result_folder, tmp_path, capsys):
    later = shutil.copytree(result_folder, tmp_path / "later")
    segments = pd.read_csv(later / "segments.csv")
    segments.loc[segments.segment == 9, ["md", "fa", "e2a"]] += [0.3, -0.1, 7]
    segments.to_csv(later / "segments.csv", index=False)
    assert main(["compare", later, result_folder, "--out", tmp_path / "out"]) == 0
    changes = pd.read_csv(tmp_path / "out" / "comparison.csv", index_col="segment").filter(like="_difference")
    np.testing.assert_allclose(changes.loc[[0, 9, 17]], [[0, 0, 0], [0.3, -0.1, 7], [np.nan] * 3], atol=1e-4)
    assert "0.300    -0.100       7.0" in capsys.readouterr().out
    assert "Change in MD" in (tmp_path / "out" / "comparison.html").read_text(encoding="utf-8")
