"""Outputs that replace earlier ones, and what a killed run leaves."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from CardiacFiberLib import InputError
from CardiacFiberLib.workflows.own_files import LIST_FILE
from CardiacFiberLib.workflows.results.folder import OPTIONAL_FILES
from CardiacFiberLib.workflows.staging import whole_file, whole_folder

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
    with whole_folder(folder, overwrite=True, stale=OPTIONAL_FILES) as partial:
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
    before = content(tmp_path)
    with pytest.raises(InputError, match=r"mode\.nii\.gz was not written by"):
        write_result(tmp_path, {"fibers.vtu": "new", "maps/slices/mode.nii.gz": "new"})
    assert content(tmp_path) == before


def test_a_figure_that_the_user_has_edited_is_neither_replaced_nor_removed(tmp_path):
    write_result(tmp_path, {"figures/maps.svg": "old", "figures/maps.png": "old"})
    put(tmp_path, {"figures/maps.svg": "edited"})
    with pytest.raises(InputError, match=r"maps\.svg .* edited"):
        write_result(tmp_path, {"figures/maps.svg": "new"})
    write_result(tmp_path, {})
    assert content(tmp_path) == MARKER | {"figures/maps.svg": "edited"}


def test_other_outputs_keep_the_users_files_in_their_subfolders(tmp_path):
    put(tmp_path, {"marker": "old", "part/a": "old", "part/mine": "mine", "page.html": "old"})
    with whole_folder(tmp_path, True, "marker", stale=["page.html", "part"]) as partial:
        put(partial, {"marker": "new", "part/a": "new"})
    assert content(tmp_path) == {"marker": "new", "part/a": "new", "part/mine": "mine"}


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
        "import os, sys; from CardiacFiberLib.workflows.staging import whole_folder\n"
        "with whole_folder(sys.argv[1]) as folder: (folder / 'half').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], cwd=Path(__file__).parents[3], check=False)
    assert len(list(tmp_path.glob(".killed.*/half"))) == 1
    first_version, elsewhere, forgotten = (
        tmp_path / f".out.txt.{owner}0123456789ab.partial" for owner in ("", "00000000-1-", "00000000-2-")
    )
    for folder in (first_version, elsewhere, forgotten):
        folder.mkdir()
    os.utime(forgotten, (0, 0))
    with whole_folder(tmp_path / "running") as running:
        with whole_file(tmp_path / "out.txt") as partial:
            partial.touch()
        assert set(tmp_path.iterdir()) == {running, elsewhere, tmp_path / "out.txt"}
