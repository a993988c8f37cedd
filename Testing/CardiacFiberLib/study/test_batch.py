"""Fitting the cases of a cohort."""

import csv
import shutil

import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_batch_survives_a_bad_case_resumes_and_notices_changes(tmp_path, case, monkeypatch):
    monkeypatch.setattr("CardiacFiberLib.study.page.write_study_page", lambda *_: None)  # tested with the study
    shutil.copytree(case.folder, tmp_path / "Doe")
    cohort, out = tmp_path / "cohort.csv", tmp_path / "study"
    text = (
        "case,scan,anatomy,method,group,Patient name\n"
        "a,Doe/dwi.nii.gz,Doe/labels.nii.gz,,=1+1,Doe\n"
        "b,Roe/dwi.nii.gz,Doe/labels.nii.gz,,control,Roe\n"
        "c,,Doe/labels.nii.gz,rule,control,Doe\n"
    )
    cohort.write_text(text)
    assert main(["batch", cohort, "--out", out, "--mesh-size", 4, "--no-report"]) == 3
    assert [row["status"] for row in rows(out / "cases.csv")] == ["done", "failed", "done"]
    table = rows(out / "segments.csv")
    assert [row["case"] for row in table] == ["a"] * 17 + ["c"] * 17
    assert table[0]["group"] == "'=1+1"
    assert float(table[8]["md"]) == pytest.approx(1.45, rel=0.06)
    assert cf.load_result(out / "c").settings["case"] == "c"
    assert not any(name in path.read_text() for name in ("Doe", "Roe") for path in out.rglob("*.[cj]s*"))

    cohort.write_text(
        text.replace("Roe/dwi.nii.gz,Doe/labels.nii.gz,", ",Doe/labels.nii.gz,rule").replace("c,,", "c,Doe/dwi.nii.gz,")
    )
    done = cf.batch(cohort, out, mesh_size=4, report=False)
    assert [outcome.status for outcome in done.outcomes] == ["kept", "fitted", "failed"]
    assert "`overwrite=True`" in done.failed[0].message


def test_a_task_of_a_job_array_fits_its_own_case_only(tmp_path, case):
    (tmp_path / "cohort.csv").write_text(f"case,anatomy\na,{case.labels}\nb,{case.labels}\n", encoding="utf-8")
    done = cf.batch(tmp_path / "cohort.csv", tmp_path / "study", task=2, method="rule", mesh_size=5, report=False)
    assert done.table is None
    assert [path.name for path in (tmp_path / "study").iterdir() if path.is_dir()] == ["b"]


def test_one_scan_is_not_fitted_as_both_cardiac_phases(tmp_path, case):
    (tmp_path / "cohort.csv").write_text(f"phase,scan\nED,{case.scans[0]}\nES,{case.scans[0]}\n", encoding="utf-8")
    (outcome,) = cf.batch(tmp_path / "cohort.csv", tmp_path / "study", task=1, report=False).outcomes
    assert "no two cardiac phases" in outcome.message
    assert not outcome.folder.exists()
