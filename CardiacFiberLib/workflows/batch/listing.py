"""The cases of a finished study, for a program or the panel that wants to open them."""

import csv
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError

CASES_FILE = "cases.csv"
STUDY_PAGE = "study.html"


@dataclass(frozen=True)
class ListedCase:
    """A row of cases.csv. `folder` is None if the case failed, for the reason in `problem`."""

    name: str
    group: str
    phase: str
    folder: Path | None
    problem: str


def list_cases(study: Path | str) -> list[ListedCase]:
    """Read a study's cases.csv. The cases are in the order of the cohort's rows."""
    study = Path(study)
    try:
        with (study / CASES_FILE).open(encoding="utf-8-sig", newline="") as file:
            return [_listed(study, row) for row in csv.DictReader(file, restval="")]
    except (OSError, KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{study} has no {CASES_FILE} as a batch writes it. Run the batch to its end.") from error


def _listed(study: Path, row: dict[str, str]) -> ListedCase:
    # The table has an apostrophe before text that a spreadsheet would take for a formula.
    name, group, phase, own = (row.get(key, "").removeprefix("'") for key in ("case", "group", "phase", "folder"))
    folder = study / Path(own).name if row["status"] == "done" else None
    return ListedCase(name, group, phase, folder, row["problem"])
