"""A record of the files and settings of each case's fit. A resumed batch uses it to notice a changed case."""

import glob
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..anatomy.label_files import label_files
from ..errors import InputError
from ..files.staging import digest, fingerprint
from ..files.text import write_json
from ..inputs import anatomy_files, load_scan
from ..result.folder import RESULTS_FILE
from ..scan.phases import phase_named
from ..scan.reading import scan_files
from ..settings import FitSettings
from .cohort import Case

RECORD_FILE = "case.json"

_FORMAT_VERSION = 2
_OTHER_SETTINGS, _OTHER_FILES = "was made with other settings", "was made from other files"
_NOT_OURS = "was not made by this batch"


@dataclass(frozen=True)
class Input:
    """The files of one role, such as the scan. Paths can name a patient, so only digests are kept.

    typed: of the row's cells. files: for each path, of all that is read for it; None if that is absent.
    """

    typed: str
    files: list[str | None]

    def matches(self, fitted: "Input") -> bool:
        """Compare with the input of a fit. Files that were archived since count as unchanged, if named as before."""
        if all(self.files):
            return self.files == fitted.files
        return self.typed == fitted.typed and {*self.files} <= {*fitted.files, None}


Inputs = dict[str, Input]


def read_inputs(case: Case) -> Inputs:
    """Fingerprint the files that a fit of the case would read, by their roles."""
    *scans, anatomy = case.typed
    inputs = {"scan": Input(_text_digest(scans), [_fingerprint(path, _scan_files) for path in case.scans])}
    if case.anatomy:
        inputs["anatomy"] = Input(_text_digest(anatomy), [_fingerprint(case.anatomy, anatomy_files)])
    for role, path in (("images", case.settings.images), ("atlas", case.settings.atlas)):
        if path:
            inputs[role] = Input(_text_digest(path.name), [_fingerprint(path, lambda file: [file])])
    if roi := case.settings.roi:
        inputs["roi"] = Input(_text_digest(roi.name), [_fingerprint(roi, label_files)])
    return inputs


def are_present(inputs: Inputs) -> bool:
    """Tell whether the case can be fitted again, as none of its files has been archived."""
    return all(all(one.files) for one in inputs.values())


def write_record(case: Case, inputs: Inputs, folder: Path) -> None:
    """Record that the result in `folder` was made from these inputs."""
    record = {
        "format_version": _FORMAT_VERSION,
        "result": digest(folder / RESULTS_FILE),
        "settings": _settings(case),
        "inputs": {role: asdict(one) for role, one in inputs.items()},
    }
    write_json(folder / RECORD_FILE, record)


def what_changed(case: Case, inputs: Inputs, folder: Path, *, strict: bool = False) -> str | None:
    """Say how the result in `folder` differs from the one that the case asks for. Returns None if it does not.

    strict: do not trust a record of the first format, which missed some changes.
    """
    try:
        stored = json.loads((folder / RECORD_FILE).read_text(encoding="utf-8"))
        if stored["format_version"] == 1:
            if strict or not _matches_first_format(case, stored, are_present(inputs)):
                return _OTHER_FILES
        elif stored["result"] != digest(folder / RESULTS_FILE):
            return _NOT_OURS
        elif inputs.keys() != stored["inputs"].keys() or not all(
            one.matches(Input(**stored["inputs"][role])) for role, one in inputs.items()
        ):
            return _OTHER_FILES
        if stored["settings"] | {"phase": None} != _settings(case) | {"phase": None}:
            return _OTHER_SETTINGS
        fitted_as = phase_named(stored["settings"].get("phase") or "")
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return _NOT_OURS
    # A phase is only a name, unless it is one by which the images are chosen or checked.
    if phase_named(case.settings.phase or "") in (None, fitted_as):
        return None
    if fitted_as is not None:
        return f"was fitted as {fitted_as}"
    if case.scans and all(inputs["scan"].files):
        load_scan(case.scans, case.settings)  # refuses a phase that the files contradict
    return None


def scan_key(case: Case, inputs: Inputs, folder: Path) -> str:
    """Identify the images of a finished case, wherever their files lie. It is empty for a case without a scan."""
    scan = inputs["scan"]
    if not all(scan.files):
        stored = json.loads((folder / RECORD_FILE).read_text(encoding="utf-8"))
        scan = Input(**stored["inputs"]["scan"]) if "inputs" in stored else scan
    files = sorted(map(str, scan.files)) if all(scan.files) else scan.typed
    phase = phase_named(case.phase) if case.shares_scan else None
    return _text_digest([files, case.settings.group, phase]) if case.scans else ""


def _settings(case: Case) -> dict[str, Any]:
    """Give the settings that differ from the defaults. The case's name is left out, as it changes no result."""
    defaults = FitSettings(case=case.settings.case).recorded()
    return {name: value for name, value in case.settings.recorded().items() if value != defaults[name]}


def _scan_files(path: Path) -> list[Path]:
    try:
        return scan_files([path])
    except InputError:  # a wildcard also matches the files that go with the images
        return [path]


def _fingerprint(path: Path, files_of: Callable[[Path], list[Path]]) -> str | None:
    try:
        return fingerprint(files_of(path))
    except (InputError, OSError, ValueError):  # if a fit is needed, it names the cause
        return None


def _text_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _matches_first_format(case: Case, stored: dict[str, Any], present: bool) -> bool:
    """Compare with a record of format 1, which guessed a file's companions by their names."""
    if not present:
        return stored["paths"] == _text_digest(case.typed)
    return stored["files"] == _text_digest([sorted(_first_format_digests(path)) for path in case.files])


def _first_format_digests(path: Path) -> Iterator[str]:
    texts = (".bval", ".bvals", ".bvec", ".bvecs", ".json", ".csv", ".nhdr")
    if path.is_file():
        stem = Path(path.name.removesuffix(".gz")).stem
        endings = (*texts, ".raw", ".img", ".hdr", ".zraw", ".pts", ".elem")
        beside = path.parent.glob(f"{glob.escape(stem)}.*")
        yield digest(path)
        yield from (digest(file) for file in beside if file.name[len(stem) :].removesuffix(".gz").lower() in endings)
    for file in path.rglob("*"):
        if file.is_file() and not file.name.startswith(".") and file.name not in ("Thumbs.db", "desktop.ini"):
            with file.open("rb") as stream:
                start = hashlib.sha256(stream.read(4096)).hexdigest()
            yield digest(file) if file.suffix.lower() in texts else f"{file.stat().st_size} {start}"
