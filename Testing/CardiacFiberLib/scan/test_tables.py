import csv
import re

import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.files.tables import read_rows
from CardiacFiberLib.files.text import parse_number
from CardiacFiberLib.scan.inspection import inspect_scan, read_choices, write_table
from CardiacFiberLib.scan.reading import read_scan

SPREADSHEETS = {
    "plain": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and capitals": lambda text: "\ufeff" + text.replace(",", "\t").upper(),
    "a title and empty rows": lambda text: "My table,,\n,,\n" + text.replace("\n", ",\r\n,,,\r\n"),
    "sorted": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("saved", SPREADSHEETS)
def test_choices_survive_a_spreadsheet(volume, tmp_path, saved):
    scan = read_scan(volume.nifti(tmp_path))
    write_table(path := tmp_path / "images.csv", scan, {"used": ["yes", "no", "FALSE", "1", *[""] * 23]})
    path.write_bytes(SPREADSHEETS[saved](path.read_text()).encode())
    assert read_choices(path, scan) == {0: True, 1: False, 2: False, 3: True}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("slice,volume\n0,0", "columns slice, volume, used"),
        ("slice,volume,used\n0,0,maybe", "line 2: used must be yes or no"),
        ("slice,volume,used\n3,0,no", "no slice 3, volume 0"),
        ("slice,volume,used\n0,1.5,no", "whole number"),
        ("slice,volume,used\n0,1,no\n0,1,yes", "both kept and dropped"),
        ("slice,volume,gx,used\n0,0,0,yes", "no row for slice 0, volume 1"),
        ("slice,volume,b,used\n0,1,600,no", "another scan"),
    ],
)
def test_unclear_choices_are_refused(volume, tmp_path, rows, cause):
    (tmp_path / "images.csv").write_text(rows)
    with pytest.raises(InputError, match=cause):
        read_choices(tmp_path / "images.csv", read_scan(volume.nifti(tmp_path)))


def scmr_table(b):
    rows = [f"{b[k, n]:.3f},{n},{k},800\n" for n in range(9) for k in range(3)]
    return "b_value,frame_dim_idx,slice_dim_idx,nominal_interval\n" + "".join(rows)


@pytest.mark.parametrize("saved", SPREADSHEETS)
def test_the_scmr_table_gives_each_image_its_b_value(volume, tmp_path, saved):
    b = np.maximum(volume.b, 29) * np.random.default_rng(0).uniform(0.75, 0.85, (3, 9))
    (tmp_path / "dwi.csv").write_bytes(SPREADSHEETS[saved](scmr_table(b)).encode())
    scan = read_scan(volume.nifti(tmp_path, SeriesDescription="STEAM"))
    np.testing.assert_allclose(scan.b, b.ravel(), atol=1e-3)
    assert scan.exact_b


@pytest.mark.parametrize(("order", "rows_per_frame"), [("C", 1), ("F", 1), ("F", 3)])
def test_an_scmr_table_that_calls_every_slice_0_is_matched_by_its_b_values(volume, tmp_path, order, rows_per_frame):
    def read(b):
        rows = [f"{value},{row // rows_per_frame},0,800\n" for row, value in enumerate(b.ravel(order))]
        (tmp_path / "dwi.csv").write_text("b_value,frame_dim_idx,slice_dim_idx,nominal_interval\n" + "".join(rows))
        return read_scan(volume.nifti(tmp_path))

    b = np.tile(np.maximum(volume.b, 30) * np.linspace(0.7, 0.9, 9), (3, 1))
    np.testing.assert_allclose(read(b).b, b.ravel())
    assert not read(b * [[1], [1], [1.2]]).exact_b


def test_a_table_of_nominal_b_values_is_scaled_by_its_intervals_once(volume, tmp_path):
    (tmp_path / "dwi.csv").write_text(scmr_table(np.tile(volume.b, (3, 1))))
    scaled = 0.8 * np.maximum(volume.b, 30)
    np.testing.assert_allclose(read_scan(volume.nifti(tmp_path)).b, np.tile(scaled, 3))
    (tmp_path / "dwi.csv").write_text(scmr_table(np.tile(scaled, (3, 1))))
    np.testing.assert_allclose(read_scan(volume.but(b=scaled).nifti(tmp_path)).b, np.tile(scaled, 3))
    (tmp_path / "dwi.csv").write_text(scmr_table(np.tile(volume.b, (3, 1))).replace(",800", ",None"))
    assert not read_scan(volume.nifti(tmp_path)).exact_b


def test_a_missing_short_or_foreign_scmr_table_gives_no_md(volume, tmp_path):
    path = volume.nifti(tmp_path, SeriesDescription="STEAM")
    assert not read_scan(path).exact_b
    b = np.tile(volume.b, (3, 1))
    (tmp_path / "dwi.csv").write_text(scmr_table(b).rsplit("\n", 2)[0])
    with pytest.raises(InputError, match="lists 26 images"):
        read_scan(path)
    (tmp_path / "dwi.csv").write_text(scmr_table(b[:, ::-1]))
    with pytest.raises(InputError, match="different scans"):
        read_scan(path)


def test_inspect_shows_a_scan_that_cannot_be_fitted_yet(volume, tmp_path):
    path, table = volume.nifti(tmp_path, SliceThickness=None), tmp_path / "table.csv"
    text = str(inspect_scan(path, table))
    assert text.startswith("3 slices, 8 directions, b = 0 and 450 s/mm², thickness unknown, 27 images")
    assert "`slice_thickness=`" in text
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert list(rows[0]) == ["slice", "volume", "b", "gx", "gy", "gz", "thickness"]
    np.testing.assert_allclose(
        [[float(row["g" + axis]) for axis in "xyz"] for row in rows[:9]], volume.directions, atol=1e-5
    )
    with pytest.raises(InputError, match="already exists"):
        inspect_scan(path, table)


def test_inspect_lists_groups_without_naming_anyone(volume, tmp_path):
    volume.dicom(tmp_path, 1)
    volume.part(0).dicom(tmp_path, 10, PatientID="HID-2")
    text = str(inspect_scan(tmp_path))
    assert "Group 2: patient 2, DICOM, series 10: 1 slice, 9 images" in text
    assert "hid" not in text.lower()
    assert len(inspect_scan(tmp_path, group=2).scan.images) == 9


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('case,scan,notes\na,x,"poor gating\nb,y,\nc,z,repeat\n', 2),
        ('case,scan,notes\na,x,\nb,y,"thick\nc,z,thin"\n', 3),
        ('case;scan;notes\na;x;\nb;y;"last', 3),
        ('"A title\ncase,scan,notes\na,x,\n', 1),
    ],
)
def test_a_stray_quotation_mark_is_named_by_its_line(tmp_path, text, line):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=f"line {line}: a quotation mark"):
        read_rows(tmp_path / "table.csv", ["case"] if "title" in text else ["case", "scan"])


def test_a_quoted_note_may_have_several_lines(tmp_path):
    (tmp_path / "table.csv").write_text('case,scan 1,notes\na,x,"one,\nand two"\n"b" ,y,8" coil\n')
    rows = read_rows(tmp_path / "table.csv", [("id", "case"), re.compile(r"scan_\d")])
    assert [(row.line, row.cells["notes"]) for row in rows] == [(2, "one,\nand two"), (4, '8" coil')]


@pytest.mark.parametrize("text", ["1120.5", "1120,5", "1,120.50", "1.120,50", "1\xa0120,5", "1'120.5", "\uff11120.5"])
def test_a_number_may_be_written_as_any_spreadsheet_does(text):
    assert parse_number(text) == 1120.5
