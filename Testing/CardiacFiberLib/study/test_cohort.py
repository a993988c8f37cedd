"""Reading a cohort's table."""

from dataclasses import replace
from datetime import datetime

import openpyxl
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.study.cohort import read_cohort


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


@pytest.mark.parametrize("column", ["Name", "id", "ID", "Patient name"])
def test_only_the_column_case_names_a_case(tmp_path, column):
    (tmp_path / "cohort.csv").write_text(f"{column},scan\nDoe,a\n")
    (one,), _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings())
    assert one.name == "case-001"
    assert "Doe" not in repr(one)


def test_exclude_is_read_as_spreadsheets_save_it(tmp_path):
    kept = ["", "0", "0.0", "0,00", "FALSCH", "FAUX", "False", "=FALSE()", "nein", "No.", "n/a"]
    excluded = ["1.0", "WAHR", "x", "no gating", "moved"]
    (tmp_path / "cohort.csv").write_text("scan;exclude\n" + "".join(f"a;{cell}\n" for cell in kept + excluded))
    cases, _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings())
    assert [case.excluded for case in cases] == [False] * len(kept) + [True] * len(excluded)
    (tmp_path / "cohort.csv").write_text("scan;exclude\na;hapana\nb;ndiyo\n")
    with pytest.raises(cf.InputError, match="excludes every case"):
        read_cohort(tmp_path / "cohort.csv", cf.FitSettings())


def test_a_wildcard_passes_over_the_attribute_files_of_macos(tmp_path):
    for name in ("a.nii.gz", "._a.nii.gz"):
        (tmp_path / name).touch()
    (tmp_path / "cohort.csv").write_text("scan\n*.nii.gz\n")
    assert read_cohort(tmp_path / "cohort.csv", cf.FitSettings())[0][0].scans == (tmp_path / "a.nii.gz",)


def test_a_subject_names_its_cases_only_on_request(tmp_path):
    (tmp_path / "cohort.csv").write_text("subject,phase,scan\nDoe,ED,a\nDoe,ES,b\n")
    for keep, names in (((), ["case-001", "case-002"]), (["subject"], ["Doe-ED", "Doe-ES"])):
        assert [case.name for case in read_cohort(tmp_path / "cohort.csv", cf.FitSettings(), keep)[0]] == names


@pytest.mark.parametrize("cell", ["1.5 -2 3", "1.5, -2, 3", "(1.5,-2,3)", "1,5; -2; 3", "'1,5 −2 3"])
def test_a_point_is_read_as_people_type_it(tmp_path, cell):
    (tmp_path / "cohort.csv").write_text(f'case,scan,rv_insertion\na,a.nii,"{cell}"\nb,b.nii,1 2\n', encoding="utf-8")
    (good, bad), _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings())
    assert good.settings.rv_insertion == (1.5, -2, 3)
    assert "3 numbers" in bad.problem


def test_only_rows_that_leave_the_choice_of_images_to_their_phase_share_a_scan(tmp_path):
    rows = ["ED,a,", "end-systole,a,", "ED,b,1", "ES,b,2", "ED,c,", "ES,d,", "ES,e,", "systole,e,"]
    (tmp_path / "cohort.csv").write_text("\n".join(["phase,scan,scan_group", *rows]))
    cases, _ = read_cohort(tmp_path / "cohort.csv", cf.FitSettings())
    assert [case.shares_scan for case in cases] == [True] * 2 + [False] * 6


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_gives_what_its_csv_file_gives(tmp_path):
    (tmp_path / "c.csv").write_text("case,group,visit,scan,age,exclude\n7,A,1,a.nii,51.5,no\n8,A,2,b.nii,,yes\n")
    rows = [["Study"], [], ["Case", "Group", "Visit", "Scan", "Age", "Exclude"], [7, "A", 1.0, "a.nii", 51.5, False]]
    book = workbook(tmp_path / "c.xlsx", notes=[["x"]], cohort=[*rows, [8, None, 2, " b.nii", None, True]])
    book["cohort"].merge_cells("B4:B5")
    book.save(tmp_path / "c.xlsx")
    text, sheet = (read_cohort(tmp_path / name, cf.FitSettings(), adjust=["age"]) for name in ("c.csv", "c.xlsx"))
    assert sheet[1] == text[1]
    assert [replace(case, labels={}) for case in sheet[0]] == [replace(case, labels={}) for case in text[0]]
    assert [(case.group, case.visit, case.covariates) for case in sheet[0]] == [
        ("A", "1", {"age": 51.5}),
        ("A", "2", {}),
    ]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"a": [["scan"], ["x"]], "b": [["scan"], ["y"]]}, "several sheets: a, b"),
        ({"a": [["scan", "exclude"], ["x", "=1>0"]]}, "cell B2"),
        ({"a": [["scan", "visit"], ["x", datetime(2020, 3, 4)]]}, "line 2: the visit is a date"),
        (None, "no workbook"),
    ],
)
def test_a_workbook_in_doubt_is_refused(tmp_path, sheets, cause):
    (tmp_path / "c.xlsx").write_text("scan\nx\n")
    if sheets:
        workbook(tmp_path / "c.xlsx", **sheets)
    with pytest.raises(cf.InputError, match=cause):
        read_cohort(tmp_path / "c.xlsx", cf.FitSettings())


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["51", "fifty", "48"], "line 3: age is 'fifty'"),
        (["51 y", "50 y", "48 y"], "without a unit"),
        (["M", "male", "F"], "both 'm' and 'male'"),
        (["", "NA", "-"], "is empty"),
    ],
)
def test_a_covariate_is_numbers_or_categories(tmp_path, cells, cause):
    (tmp_path / "c.csv").write_text("scan,age\n" + "".join(f"x,{cell}\n" for cell in cells))
    with pytest.raises(cf.InputError, match=cause):
        read_cohort(tmp_path / "c.csv", cf.FitSettings(), adjust="age")
