"""Simulated cohorts whose cases are tables of numbers, with no scan behind them."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np

from CardiacFiberLib import FitSettings
from CardiacFiberLib.field.angles import wrapped
from CardiacFiberLib.field.field import FIBERS_FILE, INFERRED, MEASURED, field_to_mesh
from CardiacFiberLib.measures.quantities import COLUMNS
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.result.folder import PROFILE_DEPTHS
from CardiacFiberLib.study.case_record import read_inputs, write_record
from CardiacFiberLib.study.cases import COLUMN_INDEX, IS_AXIAL, CaseResult, StudyCase
from CardiacFiberLib.study.cohort import read_cohort
from CardiacFiberLib.study.subjects import make_study

_LOW, _HIGH = np.transpose([column.measure.range for column in COLUMNS.values()])
_MEANS = (_LOW + _HIGH) / 2
_MEANS[COLUMN_INDEX["helix_angle_endo"]] = 88  # so that some subjects pass 90°, and read as -90°
_MEANS[COLUMN_INDEX["helix_angle_epi"]] = -45
_SD = (_HIGH - _LOW) / 40


def simulated_cases(rng, sizes, spreads=(1, 1), e2a=None, missing=0.1):
    """Two phases of each subject in groups of these `sizes`, with the same true means.

    A subject's values share an offset over its phases and segments, as real ones do. spreads: each group's relative
    SD. e2a: each group's true |E2A| in diastole and systole. missing: the share of segments that a case lacks.
    """
    cases = []
    for group, (size, spread) in enumerate(zip(sizes, spreads, strict=True)):
        for number in range(size):
            subject, offset = f"{group}-{number}", rng.normal(size=len(COLUMNS))
            for place, phase in enumerate(("diastole", "systole")):
                noise = offset + 0.5 * rng.normal(size=len(COLUMNS)) + rng.normal(size=(18, len(COLUMNS)))
                noise[0] = noise[1:].mean(axis=0)
                values = _MEANS + spread * _SD * noise
                if e2a:
                    values[:, COLUMN_INDEX["e2a"]] += e2a[group][place] - _MEANS[COLUMN_INDEX["e2a"]]
                values[1:][rng.random(17) < missing] = np.nan
                profile = rng.normal(60, 4) - rng.normal(115, 8) * PROFILE_DEPTHS
                result = CaseResult(np.where(IS_AXIAL, wrapped(values), values), profile, 100, 98)
                cases.append(StudyCase(f"s{subject}-{phase}", f"group {group}", subject, phase, result))
    return cases


def aged_cases(rng, sizes, spreads):
    """Like `simulated_cases`, but the second group is 12 years older, and every measure rises with age and with sex."""
    cases, people = [], {}
    for case in simulated_cases(rng, sizes, spreads, missing=0):
        person = {"age": round(rng.normal(45 if case.group == "group 0" else 57, 10)), "sex": str(rng.choice([*"fm"]))}
        person = people.setdefault(case.subject, person)
        values = case.result.values + _SD * ((person["age"] - 50) / 10 + 0.5 * (person["sex"] == "m"))
        result = replace(case.result, values=np.where(IS_AXIAL, wrapped(values), values))
        cases.append(replace(case, result=result, covariates=person))
    return cases


def followed_cases(rng, sizes):
    """Like `aged_cases`, at two visits. The second group has an infarct whose MD is a fifth above the remote wall's."""
    cases = []
    for case in aged_cases(rng, sizes, (1, 1)):
        for visit in ("baseline", "follow-up"):
            values = case.result.values + 0.5 * _SD * rng.normal(size=case.result.values.shape)
            regions = {}
            if case.group == "group 1":
                values[[7, 8], COLUMN_INDEX["md"]] *= 1.2
                regions = {"infarct": values[[7]], "remote": values[[11]]}
            result = replace(case.result, values=np.where(IS_AXIAL, wrapped(values), values), regions=regions)
            cases.append(replace(case, name=f"{case.name}-{visit}", visit=visit, result=result))
    return cases


def write_finished_study(cases, result_folder, folder):
    """Write `folder`/cohort.csv, and in `folder`/study a copy of a result's small files with each case's numbers."""
    visit = ["visit"] if cases[0].visit else []
    rows = [("case", "group", "subject", "phase", "scan", *visit, *cases[0].covariates)]
    for n, case in enumerate(cases):
        further = [*[case.visit][: len(visit)], *case.covariates.values()]
        rows.append((case.name, case.group, case.subject, case.phase, f"gone/{n}.nii", *further))
    _write_csv(folder / "cohort.csv", rows)
    description, summary = (json.loads((result_folder / name).read_text()) for name in ("results.json", "summary.json"))
    del description["checks"]["scan_digest"]  # the copies stand for different scans
    with (result_folder / "segments.csv").open(newline="") as file:
        segments = list(csv.DictReader(file))
    for case, listed in zip(cases, read_cohort(folder / "cohort.csv", FitSettings())[0], strict=True):
        own = folder / "study" / listed.folder
        own.mkdir(parents=True)
        numbers = [
            {name: None if np.isnan(value) else value for name, value in zip(COLUMNS, row, strict=True)}
            for row in case.result.values.round(4).tolist()
        ]
        table = [row | numbers[int(row["segment"])] for row in segments]
        _write_csv(own / "segments.csv", [table[0], *(row.values() for row in table)])
        (own / "results.json").write_text(json.dumps(description | {"summary": description["summary"] | numbers[0]}))
        (own / "summary.json").write_text(json.dumps(summary | {"helix_profile": case.result.profile.tolist()}))
        for name in ("slices.csv", "outlines.jpg"):
            shutil.copy(result_folder / name, own)
        if regions := [
            {"roi": number, "name": name} | dict(zip(COLUMNS, values[0].round(4).tolist(), strict=True))
            for number, (name, values) in enumerate(case.result.regions.items(), 1)
        ]:
            _write_csv(own / "rois.csv", [regions[0], *(row.values() for row in regions)])
        (own / "images.npz").hardlink_to(result_folder / "images.npz")
        for name in ("fibers.vtu", "report.html"):
            (own / name).touch()
        write_record(listed, read_inputs(listed), own)
    (folder / "study" / "batch.json").write_text("{}")
    return folder / "cohort.csv", folder / "study"


def write_listed_study(rows, fields, folder):
    """Write a study's tables of cases and subjects, and each case's field with its `measured` nodes as its slices.

    rows: case, subject, group, phase, visit, and "done", "failed" or "excluded".
    """
    folder.mkdir()
    outcomes, blank = [], np.full((18, len(COLUMNS)), np.nan)
    for (name, subject, group, phase, visit, end), field in zip(rows, fields, strict=True):
        result = None if end == "failed" else CaseResult(blank, images=100, images_used=100)
        outcomes.append(
            (StudyCase(name, group, subject, phase, result, excluded=end == "excluded", visit=visit), field)
        )
    study = make_study([case for case, _ in outcomes])
    table = [("case", "group", "visit", "phase", "status", "problem", "folder", "left_out")]
    for case, field in outcomes:
        status = "done" if case.result else "failed"
        table.append(
            (case.name, case.group, case.visit, case.phase, status, "", case.name, study.left_out.get(case.name))
        )
        (folder / case.name).mkdir()
        source = np.where(field.measured, MEASURED, INFERRED).astype(np.uint8)
        write_mesh(
            field_to_mesh(replace(field, measured=None), {"fiber_source": source}), folder / case.name / FIBERS_FILE
        )
    _write_csv(folder / "cases.csv", table)
    _write_csv(folder / "subjects.csv", [("cases", "group"), *((one.label, one.group) for one in study.subjects)])
    (folder / "batch.json").write_text("{}")
    return folder


def _write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
