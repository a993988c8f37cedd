"""A batch's tables and page, from finished cases."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from benchmarks.cohorts import simulated_cases, write_finished_study
from PIL import Image

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.cli.program import build_parser
from CardiacFiberLib.measures.quantities import COLUMNS
from CardiacFiberLib.study.fitter import Subprocesses
from CardiacFiberLib.study.tables import list_cases

HOSTILE = "=<script>$x$"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def finished(tmp_path, result_folder):
    cases = simulated_cases(np.random.default_rng(0), (5, 4), e2a=((18, 65), (48, 74)))
    cases = [
        replace(case, subject=f"Doe {case.subject}", group=case.group.replace("group 1", HOSTILE)) for case in cases
    ]
    return write_finished_study([replace(cases[0], name="a #1"), *cases[1:]], result_folder, tmp_path)


@pytest.fixture
def no_page(monkeypatch):
    """The page takes seconds to draw."""
    monkeypatch.setattr("CardiacFiberLib.study.page.write_study_page", lambda *_: None)


def test_a_study_finds_the_difference_in_mobility_and_shows_it(finished, monkeypatch):
    cohort, out = finished
    monkeypatch.setattr("CardiacFiberLib.study.page.MAIN_COLUMNS", {"md": COLUMNS["md"]})
    monkeypatch.setattr("CardiacFiberLib.study.page._SEGMENT_MEASURES", ())
    (out / "figures").mkdir()
    (out / "figures" / "poster.png").write_text("mine")
    (out / "s0-4-systole" / "segments.csv").write_text("segment;md\n1;1,4\n")  # as a spreadsheet saves it
    assert main(["batch", cohort, "--out", out, "--range", "e2a_mobility", -11, 77]) == 3

    subjects = rows(out / "subjects.csv")
    assert [float(row["e2a_mobility"] or 0) for row in subjects] == pytest.approx([47] * 4 + [0] + [26] * 4, abs=8)
    controls, patients = (
        row for row in rows(out / "groups.csv") if (row["measure"], row["segment"]) == ("e2a_mobility", "0")
    )
    assert (controls["n"], patients["group"], patients["reference"]) == ("4", "'" + HOSTILE, "group 0")
    assert float(patients["ci95_low"]) < -21 < float(patients["ci95_high"]) < 0 < float(patients["p"]) < 0.001
    assert all("phase" in rows(path)[0] for path in out.glob("*.csv"))
    assert not any(b"Doe " in path.read_bytes() for path in out.rglob("*.*") if path.suffix != ".png")

    page = (out / "study.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.index("s0-4-systole") < page.index("spreadsheet") < page.index("<img")
    assert page.count("data:image/jpeg") == len(re.findall('href="./', page)) == 17
    assert 'href="./a%20_1/report.html"' in page
    assert (out / "figures" / "poster.png").read_text() == "mine"
    assert Image.open(out / "figures" / "dots_systole.png").info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert {">−11<", ">77<"} <= set(
        re.findall(">.{2,3}<", (out / "figures" / "bullseyes_e2a_mobility.svg").read_text("utf-8"))
    )

    listed = list_cases(out)
    assert (listed[0].name, listed[0].folder) == ("a #1", out / "a _1")
    assert (listed[9].folder, listed[10].group) == (None, HOSTILE)


@pytest.mark.usefixtures("no_page")
def test_the_reference_group_and_the_subjects_names_are_the_users_choice(finished):
    cohort, out = finished
    done = cf.batch(cohort, out, keep=["Subject"], reference_group=HOSTILE)
    assert {outcome.status for outcome in done.outcomes} == {"kept"}
    assert rows(out / "subjects.csv")[0]["subject"] == "Doe 0-0"
    assert {(row["group"], row["reference"]) for row in rows(out / "groups.csv") if row["p"]} == {
        ("group 0", "'" + HOSTILE)
    }


@pytest.mark.usefixtures("no_page")
def test_an_annotated_table_stops_a_rerun(finished):
    cohort, out = finished
    cf.batch(cohort, out)
    annotated = (out / "cases.csv").read_bytes().replace(b"done", b"DONE")
    (out / "cases.csv").write_bytes(annotated)
    with pytest.raises(cf.InputError, match=r"cases\.csv .* edited"):
        cf.batch(cohort, out, overwrite=True)
    assert (out / "cases.csv").read_bytes() == annotated
    (out / "cases.csv").rename(out / "annotated.csv")
    assert not cf.batch(cohort, out).failed


@pytest.mark.usefixtures("no_page")
def test_only_reports_with_other_colour_ranges_are_drawn_again(finished, monkeypatch):
    cohort, out = finished
    commands = []
    monkeypatch.setattr(Subprocesses, "run", lambda _, arguments, progress: commands.append(arguments))
    for path in out.glob("s*/summary.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"ranges": {"ta": [-10, 10]}}))
    cf.batch(cohort, out, ranges={"ta": (-10, 10), "md_difference": (-1, 1)})
    (arguments,) = map(build_parser().parse_args, commands)
    assert (arguments.folder, arguments.range) == (out / "a _1", [["ta", "-10.0", "10.0"]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference_group": "healthy"}, "no group 'healthy'"),
        ({"ranges": {"md": (2, 1)}}, "lower one first"),
        ({"ranges": {"adc": (1, 2)}}, "no measure 'adc'"),
        ({}, "groups.csv was not written by"),
    ],
)
def test_a_study_is_refused_before_any_work(tmp_path, options, cause):
    (tmp_path / "cohort.csv").write_text("case,group,scan\na,control,a.nii\n")
    (tmp_path / "batch.json").write_text("{}")
    (tmp_path / "groups.csv").write_text("mine")
    with pytest.raises(cf.InputError, match=cause):
        cf.batch(tmp_path / "cohort.csv", tmp_path, **options)
    assert (tmp_path / "groups.csv").read_text() == "mine"
    assert not (tmp_path / "cases.csv").exists()
