"""Pairing cases by subject, and the rows of subjects.csv and groups.csv."""

from dataclasses import replace

import numpy as np
import pytest

from CardiacFiberLib import InputError
from CardiacFiberLib.messages import Note
from CardiacFiberLib.scan.protocol import Protocol
from CardiacFiberLib.study.cases import COLUMN_INDEX, CaseResult, StudyCase, measure_array
from CardiacFiberLib.study.comparisons import compare_groups
from CardiacFiberLib.study.quality import trouble
from CardiacFiberLib.study.subjects import make_study
from CardiacFiberLib.study.tables import group_rows, subject_rows


def case(name, group="", subject="", phase="", images=60, used=60, warnings=(), excluded=False, **measures):
    values = measure_array(measures, [{"segment": 9, **{key: value + 1 for key, value in measures.items()}}])
    result = CaseResult(values, images=images, images_used=used, warnings=warnings)
    return StudyCase(name, group, subject, phase, result, excluded=excluded)


def wall_rows(study):
    rows = group_rows(study, compare_groups(study))
    return {(row["group"], row["phase"], row["measure"]): row for row in rows if row["segment"] == 0}


@pytest.mark.parametrize(
    ("systole", "diastole"),
    [("systole", "diastole"), ("ES", "ed"), ("End-Systole", "DIASTOLE"), ("mid systole", "late-diastole")],
)
def test_mobility_is_systole_minus_diastole_whatever_their_spelling_and_order(systole, diastole):
    study = make_study([case("a", "", "Doe", systole, e2a=65), case("b", "", "doe ", diastole, e2a=18)])
    (row,) = subject_rows(study)
    assert (row["e2a_mobility"], row["e2a_systole"], row["e2a_diastole"]) == (47, 65, 18)
    assert (row["e2a_mobility_segment_9"], row["e2a_systole_segment_9"]) == (47, 66)
    assert (row["cases"], row["phase"]) == ("a + b", "diastole + systole")
    assert "doe" not in str(row).lower()
    assert next(subject_rows(study, named=True))["subject"] == "Doe"


@pytest.mark.parametrize(("first", "second"), [("rest", "stress"), ("early systole", "late systole")])
def test_other_phases_are_paired_without_a_mobility_and_angles_wrap(first, second):
    cases = [
        case("a", "", "1", first, e2a=20, helix_angle_endo=85),
        case("b", "", "1", second, e2a=50, helix_angle_endo=-87),
    ]
    (row,) = subject_rows(make_study(cases))
    difference = f"{second} minus {first}".replace(" ", "_")
    assert (row["e2a_mobility"], row[f"e2a_{difference}"], row[f"helix_angle_endo_{difference}"]) == (None, 30, 8)


def test_the_unit_is_the_subject():
    cases = [case(f"a{n}", "Control", "a", "ES", md=md) for n, md in enumerate((1.0, 1.1, 1.2))]
    cases += [case("b", "control.", "b", "ES", md=1.5), case("b2", "", "b", "ED", md=1.4)]
    cases += [case("c", "HCM", "c", "ES", md=1.6), case("d", "HCM", "d", "ES", md=2.0)]
    study = make_study(cases)
    rows = wall_rows(study)
    control, patients = rows["Control", "systole", "md"], rows["HCM", "systole", "md"]
    assert [control[key] for key in ("n", "mean", "sd", "q1")] == pytest.approx([2, 1.3, 0.08**0.5, 1.2])
    # With two degrees of freedom, p = 1 - t / √(t² + 2).
    t = 0.5 / 0.08**0.5
    assert (patients["difference"], float(patients["p"])) == pytest.approx((0.5, 1 - t / np.hypot(t, 2**0.5)), 1e-3)
    assert rows["Control", "systole minus diastole", "md_difference"]["n"] == 1
    assert "a0 + a1 + a2" in study.notes[0]
    assert wall_rows(make_study(cases, "hcm"))["Control", "systole", "md"]["difference"] == pytest.approx(-0.5)
    with pytest.raises(InputError, match="Control, HCM"):
        make_study(cases, "healthy")


def test_each_case_that_is_left_out_has_its_reason_and_changes_no_number():
    cases = [
        case("kept", "A", "1", md=1.4),
        StudyCase("failed", "A", "2", problem="No heart."),
        case("excluded", "A", "3", excluded=True, md=9),
        case("assumed", "A", "4", images=None, md=9),
        case("nowhere", "", "5", md=9),
        *(case(f"twice {group}", group, "6", md=9) for group in "AB"),
    ]
    study = make_study(cases)
    causes = ("No heart", "exclude", "assumed", "no group", "groups A and B", "groups A and B")
    assert all(cause in study.left_out[one.name] for one, cause in zip(cases[1:], causes, strict=True))
    assert [(row["n"], row["mean"]) for row in wall_rows(study).values()] == [(1, 1.4)]


def test_the_same_images_in_both_phases_are_noticed():
    study = make_study([case(phase, "", "1", phase, e2a=40) for phase in ("ES", "ED")])
    assert "same measures in ES + ED" in study.notes[0]


def test_cases_that_were_analysed_in_different_ways_are_noticed():
    usual = case("a", md=1.4)
    other = replace(usual.result, method="clti", program_version="0.0.1", automatic_outlines=True)
    methods, versions, outlines = make_study([usual, StudyCase("b", result=other)]).notes
    assert ("clti, mlfe" in methods, "0.0.1 fitted 1 of the 2" in versions, "in 1 of 2" in outlines) == (True,) * 3
    assert not make_study([usual]).notes


@pytest.mark.parametrize(
    ("sequence", "b", "codes"),
    [("spin-echo", 500, []), ("spin-echo", 600, ["mixed_b_values"]), ("steam", 450, ["mixed_sequences"])],
)
def test_cases_with_different_protocols_are_noticed(sequence, b, codes):
    protocols = [Protocol("spin-echo", 3, 2.3, 8, (100, 450), 18), Protocol(sequence, 3, 2.3, 8, (100, b), 18)]
    cases = [StudyCase(str(n), result=replace(case("").result, protocol=one)) for n, one in enumerate(protocols)]
    assert [note.code for note in make_study(cases).notes] == codes


def test_the_worst_cases_come_first():
    cases = [
        StudyCase("failed"),
        case("doubtful", warnings=(Note("flat_helix", "Look."),), snr=20, uncertainty=6),
        case("noisy", snr=4, uncertainty=20),
        case("rejected", used=45, snr=20, uncertainty=6),
        case("warned", warnings=tuple(Note("own_axis", text) for text in "abcdefgh"), snr=20, uncertainty=6),
        case("good", warnings=(Note("steam_scaled", "A remark."),) * 9, snr=20, uncertainty=6),
    ]
    assert np.all(np.diff([trouble(one) for one in cases]) < 0)


def test_one_scan_counts_once():
    def of(scan, *labels, **options):
        return replace(case(*labels, md=1.0, **options), scan=scan)

    cases = [of("x", "a", "control"), of("x", "copy", "control"), of("y", "b", "control"), of("y", "c", "patient")]
    cases += [of("z", "d", "control", excluded=True), of("z", "e", "patient")]
    study = make_study(cases)
    assert [one.label for one in study.subjects if one.values] == ["a", "e"]
    assert "same scan as a" in study.left_out["copy"]
    assert not make_study([of("x", "a", "", "s", "rest"), of("x", "b", "", "s", "rest")]).left_out


def test_a_converted_scan_is_known_by_its_pixels_and_an_earlier_result_by_its_files():
    def of(name, files, pixels):
        one = case(name, "control", md=1.0)
        return replace(one, scan=files, result=replace(one.result, scan_digest=pixels))

    cases = [of("a", "dicom", "x"), of("converted", "nifti", "x"), of("earlier", "nifti", ""), of("b", "other", "y")]
    assert make_study(cases).left_out.keys() == {"converted", "earlier"}


def test_tensor_measures_of_few_pixels_are_not_compared():
    rows = [{"segment": 1, "caution": "fat", "md": "1.2"}, {"segment": 2, "caution": "fat; few pixels", "md": "1.9"}]
    values = measure_array({"md": 1.4}, [row | {"helix_angle_endo": "40"} for row in rows])
    np.testing.assert_equal(values[:3, COLUMN_INDEX["md"]], [1.4, 1.2, np.nan])
    assert values[2, COLUMN_INDEX["helix_angle_endo"]] == 40
