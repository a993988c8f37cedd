"""Outputs that replace earlier ones, and what a killed run leaves."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from CardiacFiberLib import InputError
from CardiacFiberLib.files.staging import LIST_FILE, FolderKind, check_folder, whole_file, whole_folder
from CardiacFiberLib.result.folder import RESULT

MARKER = {"results.json": '"CardiacFiber"'}
USERS = dict.fromkeys(("notes.txt", "maps/roi.nii.gz", "maps/slices/md_lesion.nii.gz", "figures/poster.png"), "mine")


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LIST_FILE)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write_result(folder, files):
    with whole_folder(folder, RESULT, overwrite=True) as partial:
        put(partial, MARKER | files)


@pytest.mark.parametrize("write_first", [write_result, put], ids=["this version", "version 1"])
def test_overwriting_removes_outdated_files_and_keeps_the_users(tmp_path, write_first):
    old = ("maps/anatomy/md.nii.gz", "maps/slices/from_slice_002_fa.nii.gz", "maps/slices_unsmoothed/fa.nii.gz")
    write_first(tmp_path, MARKER | dict.fromkeys((*old, "report.html", "example/truth.vtu"), "old"))
    put(tmp_path, USERS)
    for _ in range(2):
        write_result(tmp_path, {"maps/anatomy/md.nii.gz": "new"})
        assert content(tmp_path) == MARKER | USERS | {"maps/anatomy/md.nii.gz": "new", "example/truth.vtu": "old"}
    assert not (tmp_path / "maps" / "slices_unsmoothed").exists()


@pytest.mark.parametrize("write_first", [write_result, put], ids=["this version", "version 1"])
def test_a_users_file_with_the_name_of_a_new_one_is_not_replaced(tmp_path, write_first):
    write_first(tmp_path, MARKER | {"fibers.vtu": "old"})
    put(tmp_path, {"maps/slices/mode.nii.gz": "mine"})
    before, new = content(tmp_path), {"fibers.vtu": "new", "maps/slices/mode.nii.gz": "new"}
    with pytest.raises(InputError, match=r"mode\.nii\.gz was not written by .* kept in .*new-1"):
        write_result(tmp_path, new)
    assert content(tmp_path) == before | {f"new-1/{name}": text for name, text in (MARKER | new).items()}


@pytest.mark.parametrize("name", ["figures/maps.svg", "segments.csv", "report.html"])
def test_an_edit_that_keeps_a_files_size_and_time_stops_the_work_before_it_starts(tmp_path, name):
    write_result(tmp_path, {name: "old", "fibers.vtu": "old"})
    times = (tmp_path / name).stat()
    put(tmp_path, {name: "odd"})
    os.utime(tmp_path / name, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(InputError, match=f"{Path(name).name} .* edited"):
        check_folder(tmp_path, RESULT, overwrite=True)
    (tmp_path / name).rename(tmp_path / "mine")
    write_result(tmp_path, {name: "new"})
    assert content(tmp_path) == MARKER | {name: "new", "mine": "odd"}


def test_an_edit_is_remembered_while_other_files_are_replaced(tmp_path):
    put(tmp_path, dict.fromkeys(("marker", "page", "table", "notes"), "old"))
    (tmp_path / LIST_FILE).write_text(json.dumps({"format_version": 1, "files": ["marker", "page", "table", "notes"]}))
    for name in (LIST_FILE, "marker", "page", "notes"):  # so that the table was saved later
        os.utime(tmp_path / name, (1e9, 1e9))
    with whole_folder(tmp_path, FolderKind("marker", replaces="page"), overwrite=True) as partial:
        put(partial, {"page": "new"})
    put(tmp_path, {"notes": "odd"})
    with pytest.raises(InputError, match=r"notes .* edited .* The same holds for table\."):
        check_folder(tmp_path, FolderKind("marker", ("table",)), overwrite=True)


def test_a_file_that_is_open_in_excel_does_not_cost_the_finished_work(tmp_path, monkeypatch):
    write_result(tmp_path, {"fibers.vtu": "old", "segments.csv": "old"})
    before, rename = content(tmp_path), Path.rename

    def as_on_windows(source, target):
        if source == tmp_path / "segments.csv":
            raise PermissionError(errno.EACCES, "It is being used by another process", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    with pytest.raises(InputError, match=r"segments\.csv cannot be replaced.*Excel.*new-1"):
        write_result(tmp_path, {"fibers.vtu": "new", "segments.csv": "new"})
    assert content(tmp_path / "new-1") == MARKER | {"fibers.vtu": "new", "segments.csv": "new"}
    assert before.items() <= content(tmp_path).items()


def test_a_folder_with_only_the_systems_own_files_is_empty(tmp_path):
    clutter = dict.fromkeys((".DS_Store", "._.DS_Store", "Thumbs.db", "desktop.ini"), "")
    put(tmp_path, clutter)
    with whole_folder(tmp_path, RESULT) as partial:
        put(partial, MARKER)
    assert content(tmp_path) == MARKER | clutter


def test_an_absent_drive_is_named(monkeypatch):
    monkeypatch.setattr(Path, "absolute", lambda path: PureWindowsPath(path))
    with pytest.raises(InputError, match="no drive Q:"):
        check_folder("Q:/study/result", RESULT)


def test_a_failure_while_replacing_leaves_the_old_result(tmp_path, monkeypatch):
    write_result(tmp_path, {"fibers.vtu": "old", "maps/anatomy/md.nii.gz": "old"})
    before, rename = content(tmp_path), Path.rename

    def full_disk(source, target):
        if source.name == "fa.nii.gz":
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", full_disk)
    with pytest.raises(InputError, match="disk is full"):
        write_result(tmp_path, {"fibers.vtu": "new", "maps/slices/fa.nii.gz": "new"})
    assert content(tmp_path) == before


def test_the_next_run_removes_what_a_killed_one_left_but_not_what_another_is_writing(tmp_path):
    script = (
        "import os, sys; from CardiacFiberLib.files.staging import FolderKind, whole_folder\n"
        "with whole_folder(sys.argv[1], FolderKind('half')) as folder: (folder / 'half').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], cwd=Path(__file__).parents[3], check=False)
    assert len(list(tmp_path.glob(".*/half"))) == 1
    earlier_version, elsewhere, forgotten = (
        tmp_path / f".{owner}0123456789ab.partial" for owner in ("out.txt.00000000-1-", "1-0-", "2-0-")
    )
    for folder in (earlier_version, elsewhere, forgotten):
        folder.mkdir()
    for folder in (earlier_version, forgotten):
        os.utime(folder, (0, 0))
    with whole_folder(tmp_path / ("running" * 9), RESULT) as running:
        assert len(running.name) < 36
        with whole_file(tmp_path / "out.txt") as partial:
            partial.touch()
        assert set(tmp_path.iterdir()) == {running, elsewhere, tmp_path / "out.txt"}
