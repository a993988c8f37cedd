"""Cohorts."""

import csv
import shutil

import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.workflows.batch.cohort import read_cohort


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
    assert "--overwrite" in done.failed[0].message


def test_a_task_of_a_job_array_fits_its_own_case_only(tmp_path, case):
    (tmp_path / "cohort.csv").write_text(f"case,anatomy\na,{case.labels}\nb,{case.labels}\n", encoding="utf-8")
    done = cf.batch(tmp_path / "cohort.csv", tmp_path / "study", task=2, method="rule", mesh_size=5, report=False)
    assert done.table is None
    assert [path.name for path in (tmp_path / "study").iterdir() if path.is_dir()] == ["b"]


@pytest.mark.parametrize(
    "text",
    [
        "case,scan,anatomy,slice_thickness\nP 1,a.nii,b.nii,7.5\n",
        "\ufeffCase;Scan;Anatomy;Slice thickness (mm)\r\nP 1;a.nii;b.nii;7,5\r\n;;;\r\n",
        'My study\n\n CASE \tanatomy\tscan\tslice-thickness\n\n"P 1"\t b.nii\ta.nii\t7.5\n',
    ],
)
def test_a_cohort_is_read_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "cohort.csv").write_text(text, encoding="utf-8", newline="")
    (one,), _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings())
    assert (one.name, one.scans, one.anatomy) == ("P 1", (tmp_path / "a.nii",), tmp_path / "b.nii")
    assert one.settings.slice_thickness == 7.5


def test_a_cases_name_stays_inside_the_study_and_is_its_own(tmp_path):
    (tmp_path / "cohort.csv").write_text("case,scan,anatomy\n../up,a,b\n")
    assert "/" not in read_cohort(tmp_path / "cohort.csv", cf.FitSettings())[0][0].folder
    (tmp_path / "cohort.csv").write_text("case,scan,anatomy\nA,a,b\na,c,d\n")
    with pytest.raises(cf.InputError, match="share a folder"):
        read_cohort(tmp_path / "cohort.csv", cf.FitSettings())


def test_an_unclosed_quote_names_its_line_and_drops_no_case(tmp_path, capsys):
    (tmp_path / "cohort.csv").write_text('case,scan,notes\na,a.nii,"poor gating\nb,b.nii,\nc,c.nii,repeat\n')
    assert main(["batch", tmp_path / "cohort.csv", "--out", tmp_path / "study"]) == 1
    assert "line 2" in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


def test_a_row_has_its_own_settings_and_needs_no_anatomy(tmp_path):
    text = "case,group,scan,scan_group,sequence,frame,slice levels,exclude\n"
    text += "NA,2,a,1,STEAM,8,apical; mid,\nb,1,b,,,,,moved\n"
    (tmp_path / "cohort.csv").write_text(text)
    (first, second), _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings(group=3))
    own = {"case": "NA", "group": 1, "sequence": "steam", "frame": 8, "slice_levels": ("apical", "mid")}
    assert (first.settings, first.group, first.anatomy, first.excluded) == (cf.FitSettings(**own), "2", None, False)
    assert (second.settings.group, second.group, second.excluded) == (3, "1", True)


@pytest.mark.parametrize("column", ["anatomie", "Mask", "labels"])
def test_outlines_under_another_column_name_are_not_passed_over(tmp_path, column):
    (tmp_path / "cohort.csv").write_text(f"case,scan,{column}\na,a.nii,b.nii\n")
    with pytest.raises(cf.InputError, match="Rename it to anatomy"):
        read_cohort(tmp_path / "cohort.csv", cf.FitSettings())


def test_a_subject_names_its_cases_only_on_request(tmp_path):
    (tmp_path / "cohort.csv").write_text("subject,phase,scan\nDoe,ED,a\nDoe,ES,b\n")
    for keep, names in (((), ["case-001", "case-002"]), (["subject"], ["Doe-ED", "Doe-ES"])):
        assert [case.name for case in read_cohort(tmp_path / "cohort.csv", cf.FitSettings(), keep)[0]] == names
