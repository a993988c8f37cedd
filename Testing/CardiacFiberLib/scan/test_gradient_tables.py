import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.scan.gradients import describe, directions_of, readings, reread
from CardiacFiberLib.scan.reading import read_scan

LPS = np.array([-1, -1, 1])


def text(table, separator=" ", end="\n"):
    return "".join(separator.join(f"{value:.6f}" for value in row) + end for row in table)


FORMS = {
    "commas": lambda table: text(table, ","),
    "commas and spaces": lambda table: text(table, ", "),
    "tabs, CRLF and a BOM": lambda table: "\ufeff" + text(table, "\t", "\r\n"),
    "blank lines": lambda table: "\n" + text(table, "  ", " \n\n"),
    "decimal commas": lambda table: text(table, ";").replace(".", ","),
    "a title and a comment": lambda table: "Gradient table, 9 volumes\n# 3 T\n" + text(table),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("columns", [False, True])
def test_a_table_reads_the_same_however_it_was_saved(volume, tmp_path, form, columns):
    path = volume.nifti(tmp_path)
    for ending, table in ((".bval", volume.b[None]), (".bvec", volume.bvecs.T)):
        (tmp_path / f"dwi{ending}").unlink()
        (tmp_path / f"dwi{ending}s").write_bytes(FORMS[form](table.T if columns else table).encode())
    volume.assert_is(read_scan(path))


WRITERS = {
    "NIfTI": lambda volume, folder: volume.nifti(folder),
    "DICOM": lambda volume, folder: volume.dicom(folder),
    "a file for each shell": lambda volume, folder: [
        volume.part(k, part).nifti(folder, f"{k}-{part.start}") for k in range(3) for part in (slice(0, 2), slice(2, 9))
    ],
}


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("bval_has_shells", [False, True])
def test_shells_coded_in_vector_length_count_once(volume, tmp_path, bval_has_shells, write):
    true = volume.but(b=np.array([0, 50, 450, 450, 450, 450, 450, 450, 450.0]))
    coded = true.but(
        b=true.b if bval_has_shells else volume.b, directions=true.directions * np.sqrt(true.b / 450)[:, None]
    )
    true.assert_is(read_scan(WRITERS[write](coded, tmp_path)))


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("lengths", [np.arange(9)[:, None], 0.75])
def test_vectors_of_ambiguous_length_are_refused(volume, tmp_path, lengths, write):
    with pytest.raises(InputError, match="Scale them to length 1"):
        read_scan(WRITERS[write](volume.but(directions=volume.directions * lengths), tmp_path))


def test_a_zero_vector_at_high_b_costs_its_volume_but_not_in_a_reference(volume, tmp_path):
    directions = volume.directions.copy()
    directions[4] = 0
    holed = volume.but(b=np.maximum(volume.b, 100), directions=directions)
    scan = read_scan(holed.nifti(tmp_path))
    holed.assert_is(scan, 24)
    assert [image.volume for image in scan.images[:8]] == [0, 1, 2, 3, 5, 6, 7, 8]
    assert "zero gradient vector" in scan.notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda v: v.but(b=v.b[:-1]), "9 volumes but 8 b-values"),
        (lambda v: v.but(directions=v.directions[:-1]), "9 volumes but 8 gradient directions"),
        (lambda v: v.but(voxels=v.voxels[..., :-2]), "7 volumes but 9 b-values"),
        (lambda v: v.but(directions=v.directions * 0), "zero gradient vector"),
        (lambda v: v.but(directions=v.directions * np.nan), "NaN"),
        (lambda v: v.but(b=v.b * np.nan), "NaN"),
        (lambda v: v.but(b=-v.b), "negative"),
        (lambda v: v.but(b=v.b * 1e6), "another unit"),
        (lambda v: v.but(b=v.b / 1000), "another unit"),
        (lambda v: v.but(directions=v.directions[[0, 1, 2, 3, 1, 2, 3, 1, 2]]), "too few gradient directions: 3"),
        (lambda v: v.but(directions=np.array([[np.cos(a), np.sin(a), 0] for a in range(9)])), "in a plane"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(volume, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(change(volume).nifti(tmp_path))


def test_a_truncated_or_missing_table_is_refused(volume, tmp_path):
    path = volume.nifti(tmp_path)
    (tmp_path / "dwi.bvec").write_text(text(volume.bvecs.T)[:-30])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)
    (tmp_path / "dwi.bvec").unlink()
    with pytest.raises(InputError, match=r"dwi\.bvec must lie beside"):
        read_scan(path)


def repairs(scan, volume):
    truth = np.tile(volume.directions, (3, 1))
    return [
        r for r in readings(scan) if np.all(np.abs((directions_of(scan, r) * truth).sum(axis=1))[scan.b > 0] > 0.9999)
    ]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("spoil", "reading"),
    [
        (lambda v: v.bvecs * [-1, 1, 1], "-x,y,z"),
        (lambda v: v.bvecs * [-1, -1, 1], "x,y,-z"),
        (lambda v: v.bvecs[:, [1, 0, 2]], "y,x,z"),
        (lambda v: v.bvecs[:, [1, 2, 0]] * [1, 1, -1], "-z,x,y"),
        (lambda v: v.directions * LPS, "scanner:x,y,z"),
        (lambda v: v.directions, "scanner:-x,-y,z"),
    ],
)
def test_one_reading_undoes_a_mistake_in_the_users_file(volume, tmp_path, spoil, reading, mirrored):
    stored = volume.reoriented((1, 0, 2), (1, 1, 1)) if mirrored else volume
    path = stored.nifti(tmp_path)
    np.savetxt(tmp_path / "dwi.bvec", spoil(stored))
    scan = read_scan(path)
    assert repairs(scan, volume) == [reading]
    mended = reread(scan, reading)
    np.testing.assert_array_equal(mended.directions, directions_of(scan, reading))
    assert describe(reading) in mended.notes[-1]


@pytest.mark.parametrize(
    ("spoil", "reading"),
    [
        (lambda v: v.directions * [1, -1, 1], "x,-y,z"),
        (lambda v: v.directions @ v.axes * LPS, "image:x,y,z"),
        (lambda v: (v.directions @ v.axes * [1, 1, -1]) @ v.axes.T, "slice:x,y,-z"),
    ],
)
def test_dicom_directions_can_be_mended_in_the_patients_axes_and_the_images(volume, tmp_path, spoil, reading):
    assert repairs(read_scan(volume.but(directions=spoil(volume)).dicom(tmp_path)), volume) == [reading]


def test_readings_that_come_to_the_same_are_listed_once(volume, tmp_path):
    assert len(readings(read_scan(volume.but(affine=np.diag([2, 2, 9, 1.0])).nifti(tmp_path)))) == 23


def test_readings_are_put_in_words():
    assert describe(" -X, y, z") == describe("x,-y,-z") == "flip x"
    assert describe("y,x,-z") == "swap x and y, then flip z"
    assert describe("scanner:-x,-y,z") == "take the table in the scanner's frame (RAS)"
    with pytest.raises(InputError, match="once each"):
        describe("x,x,z")


def test_a_bad_cell_in_the_first_row_is_not_taken_for_a_header(volume, tmp_path):
    path = volume.nifti(tmp_path)
    rows = [",".join(f"{value:.6f}" for value in row) for row in volume.bvecs]
    (tmp_path / "dwi.bvec").write_text("\n".join(["n/a,0,0", *rows[1:]]))
    with pytest.raises(InputError, match="line 1: 'n/a,0,0'"):
        read_scan(path)
