"""Noticing that a finished case's files or settings have changed."""

import hashlib
import json
import shutil

import meshio
import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.study.case_record import read_inputs, scan_key, what_changed, write_record
from CardiacFiberLib.study.cohort import read_cohort


class Study:
    """Cases in one folder. Their files only have to be found, not read."""

    def __init__(self, folder):
        self.folder = folder
        for name in ("scan/data.nii", "scan/bvals", "scan/bvecs", "par/a.PAR", "par/a.REC", "results.json"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(name * 1000)
        meshio.Mesh(np.tri(4, 3, -1), {"tetra": [range(4)]}).write(folder / "heart.xdmf")

    def case(self, scan="scan/data.nii", phase="", anatomy="heart.xdmf"):
        (self.folder / "cohort.csv").write_text(f"scan,anatomy,phase\n{scan},{anatomy},{phase}\n", encoding="utf-8")
        (case,), _ = read_cohort(self.folder / "cohort.csv", cf.FitSettings())
        return case, read_inputs(case), self.folder

    def edit(self, name):
        content = (self.folder / name).read_bytes()
        (self.folder / name).write_bytes(content[:-1] + b"!")


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.mark.parametrize(
    ("scan", "changed"),
    [
        ("scan/data.nii", "scan/bvals"),
        ("scan", "scan/bvecs"),
        ("scan", "scan/data.nii"),
        ("par/a.PAR", "par/a.REC"),
        ("par/*", "par/a.REC"),
        ("scan", "heart.h5"),
        ("scan", "results.json"),
    ],
)
def test_a_change_to_any_file_that_is_read_is_noticed(study, scan, changed):
    write_record(*study.case(scan))
    (study.folder / "scan" / "notes.txt").write_text("mine")
    assert what_changed(*study.case(scan)) is None
    study.edit(changed)
    assert what_changed(*study.case(scan))


def test_a_change_to_another_slices_mask_is_noticed(study):
    for number in range(2):
        (study.folder / f"mask_slice_0{number}.npz").write_text("mask")
    write_record(*study.case(anatomy="mask_slice_00.npz"))
    study.edit("mask_slice_01.npz")
    assert what_changed(*study.case(anatomy="mask_slice_00.npz")) == "was made from other files"


def test_an_archived_scan_hides_no_other_change(study):
    write_record(*study.case())
    key = scan_key(*study.case())
    (study.folder / "scan").rename(study.folder / "moved")
    for scan in ("scan/data.nii", "moved/data.nii"):
        assert (what_changed(*study.case(scan)), scan_key(*study.case(scan))) == (None, key)
    assert scan_key(*study.case("par/a.PAR")) != key
    assert what_changed(*study.case("other/data.nii")) == "was made from other files"
    study.edit("heart.h5")
    assert what_changed(*study.case()) == "was made from other files"


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [("ED", "diastole", None), ("rest", "baseline", None), ("t1", "systole", None), ("ED", "ES", "fitted as diastole")],
)
def test_a_phase_may_be_renamed_but_not_swapped(study, case, old, new, change):
    write_record(*study.case(case.scans[0], old))
    assert what_changed(*study.case(case.scans[0], new)) == (change and f"was {change}")


def test_a_record_of_format_1_keeps_its_case(study):
    def digest(value):
        return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value).encode()).hexdigest()

    names = ["scan/data.nii", "heart.xdmf"]
    files = digest([[digest((study.folder / name).read_bytes())] for name in names])
    record = {"format_version": 1, "settings": {}, "paths": digest(names), "files": files}
    (study.folder / "case.json").write_text(json.dumps(record))
    assert what_changed(*study.case()) is None
    assert what_changed(*study.case(), strict=True)
    study.edit("scan/data.nii")
    assert what_changed(*study.case())
    shutil.rmtree(study.folder / "scan")
    assert what_changed(*study.case()) is None
