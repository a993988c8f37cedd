"""Visits, regions and covariates, from the cohort's table to the study's."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from benchmarks.cohorts import followed_cases, write_finished_study
from scipy import stats
from statsmodels.formula.api import ols

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.measures.quantities import COLUMNS
from CardiacFiberLib.report.markup import Gallery
from CardiacFiberLib.study.cases import CaseResult, StudyCase, measure_array
from CardiacFiberLib.study.conditions import Condition, visit_names
from CardiacFiberLib.study.subjects import make_study
from CardiacFiberLib.study.tables import subject_rows


@pytest.fixture(scope="module")
def study(tmp_path_factory, result_folder):
    cases = [case for case in followed_cases(np.random.default_rng(0), (5, 6)) if case.phase == "systole"]
    cohort, out = write_finished_study(cases, result_folder, tmp_path_factory.mktemp("followed"))
    with pytest.MonkeyPatch.context() as patch:  # most figures are left out, as they take seconds
        patch.setattr("CardiacFiberLib.study.page.MAIN_COLUMNS", {"md": COLUMNS["md"]})
        patch.setattr("CardiacFiberLib.study.page._SEGMENT_MEASURES", ())
        patch.setattr(Gallery, "show", lambda self, name, *_: f"<{name}>")
        assert main(["batch", cohort, "--out", out, "--adjust", "Age", "sex"]) == 0
    return out


def table(path, query):
    return pd.read_csv(path).fillna({"region": ""}).query(query)


def test_the_long_table_gives_the_adjusted_difference(study):
    where = "measure == 'md' and segment == 9 and visit == 'follow-up'"
    fit = ols("value ~ group + age + sex", table(study / "long.csv", where)).fit(cov_type="HC3", use_t=True)
    (row,) = table(study / "groups.csv", f"{where} and group == 'group 1'").itertuples()
    assert (row.adjusted_for, row.adjusted_n) == ("age + sex", 11)
    assert (row.adjusted_difference, row.adjusted_p) == pytest.approx((fit.params.iloc[1], fit.pvalues.iloc[1]), 0.02)
    subjects = pd.read_csv(study / "subjects.csv")
    assert subjects.age.tolist() == pd.read_csv(study / "cases.csv").query("visit == 'baseline'").age.tolist()


def test_visits_are_paired_and_their_agreement_is_given(study):
    cases = table(study / "cases.csv", "group == 'group 1'")
    first, second = (cases.fa[cases.visit == visit].to_numpy() for visit in ("baseline", "follow-up"))
    where = "group == 'group 1' and segment == 0 and visit == 'follow-up minus baseline'"
    (change,) = table(study / "changes.csv", f"{where} and measure == 'fa_difference'").itertuples()
    assert (change.between, change.n) == ("visits", 6)
    assert change.p == pytest.approx(stats.ttest_rel(second, first).pvalue, 1e-3)
    (row,) = table(study / "agreement.csv", f"{where} and measure == 'fa'").itertuples()
    limits = np.mean(second - first) + 1.96 * np.std(second - first, ddof=1) * np.array([-1, 1])
    assert [row.mean, row.loa_low, row.loa_high] == pytest.approx([np.mean([first, second]), *limits], abs=1e-4)
    assert row.icc_ci95_low < row.icc < row.icc_ci95_high


def test_an_infarct_is_compared_with_remote_muscle(study):
    rois = table(study / "rois.csv", "visit == 'baseline'")
    infarct, remote = (rois.md[rois.name == name].to_numpy() for name in ("infarct", "remote"))
    where = "measure == 'md_difference' and visit == 'baseline' and region == 'infarct minus remote'"
    (row,) = table(study / "changes.csv", where).itertuples()
    assert (row.difference, row.p) == pytest.approx(
        (np.mean(infarct - remote), stats.ttest_rel(infarct, remote)[1]), 1e-3
    )
    assert np.isnan(row.segment)


def test_the_page_tells_what_was_done(study):
    page = (study / "study.html").read_text(encoding="utf-8")
    for words in (
        "4 slices",
        "12 gradient directions",
        "aligned to each other",
        "adjusted for age and sex",
        "ICC(2,1)",
    ):
        assert words in page
    for figure in ("agreement_systole_follow-up_minus_baseline", "paired_regions_systole_baseline"):
        assert figure in page


@pytest.mark.parametrize(
    ("typed", "ordered"),
    [
        (["10", "2", "1.0", "1"], ["1", "2", "10"]),
        (["Follow-up", "Baseline", "follow up", "FOLLOWUP"], ["baseline", "follow-up"]),
        (["12 months", "1 month", "acute", "6 months"], ["acute", "1 month", "6 months", "12 months"]),
        (["5 days", "3 months"], ["5 days", "3 months"]),
        (["V2", "v 1", ""], ["v 1", "v2"]),
    ],
)
def test_the_first_visit_is_found_whatever_the_order_of_the_rows(typed, ordered):
    assert list(dict.fromkeys(visit_names(typed).values())) == ordered


def test_mobility_changes_between_visits_and_a_covariate_is_that_of_its_visit():
    def case(phase, visit, e2a, **covariates):
        result = CaseResult(measure_array({"e2a": e2a}, []), images=60)
        return replace(StudyCase(phase + visit, "", "s", phase, result), visit=visit, covariates=covariates)

    cases = [
        case("ES", "2", 60),
        case("ED", "2", 30, age=51),
        case("ES", "1", 65, age=50, sex="f"),
        case("ED", "1", 20),
    ]
    study = make_study(cases)
    (row,) = subject_rows(study)
    assert [row[f"e2a_mobility_visit_{visit}"] for visit in ("1", "2", "2_minus_1")] == [45, 30, -15]
    assert study.subjects[0].covariates(Condition.of("systole", "2")) == {"age": 51, "sex": "f"}
    assert not study.notes


def test_an_added_region_file_is_noticed(study, tmp_path):
    with (study.parent / "cohort.csv").open(newline="") as file:
        head, first, *_ = csv.reader(file)
    (tmp_path / "cohort.csv").write_text(f"{','.join(head)},roi\n{','.join(first)},scar.nii\n")
    (outcome,) = cf.batch(tmp_path / "cohort.csv", study, task=1).failed
    assert "other files" in outcome.message
