"""A real scanner's PAR header from nibabel's test data, with made-up pixels, against dcm2niix's reading of it."""

import re
import subprocess
from pathlib import Path

import dcm2niix
import nibabel
import numpy as np
import pytest

from CardiacFiberLib.errors import InputError, RepairableError
from CardiacFiberLib.scan.reading import read_scan

SAMPLES = Path(nibabel.__file__).parent / "tests" / "data"
PHASE, INDEX, OFFCENTRE, TRIGGER, B, NUMBERS, VECTOR = 3, 6, 19, 32, 33, 41, 45  # columns of the image table


def write_pair(folder, edit=lambda rows: rows, head=lambda text: text, sample="DTI.PAR"):
    lines = (SAMPLES / sample).read_text().splitlines()
    table = [number for number, line in enumerate(lines) if re.match(r"\s*\d", line)]
    rows = edit([lines[number].split() for number in table])
    for index, row in enumerate(rows):
        row[INDEX] = str(index)
    lines[table[0] : table[-1] + 1] = ["  " + " ".join(row) for row in rows]
    (folder / "scan.PAR").write_text(head("\n".join(lines)) + "\n")
    np.random.default_rng(0).integers(1, 4000, (len(rows), int(rows[0][9]), int(rows[0][10])), "<u2").tofile(
        folder / "scan.REC"
    )
    return folder / "scan.PAR"


def as_diffusion(rows):
    """Seven weighted volumes and an unweighted one, with the geometry of these rows."""
    vectors = np.random.default_rng(1).normal(size=(7, 3))
    made = []
    for number, vector in [*enumerate(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 1), (7, np.zeros(3))]:
        for row in map(list, rows):
            row[B], row[NUMBERS : NUMBERS + 2] = ("500", ["2", str(number)]) if vector.any() else ("0", ["1", "7"])
            row[VECTOR : VECTOR + 3] = [f"{part:.3f}" for part in vector]
            made.append(row)
    return made


def diffusion_head(text):
    text = re.sub(r"(gradient orients\s*:\s*)\d+", r"\g<1>7", text)
    text = re.sub(r"(diffusion values\s*:\s*)\d+", r"\g<1>2", text)
    return re.sub(r"(Diffusion +<.*:\s*)0", r"\g<1>1", text)


@pytest.mark.parametrize(
    "pose", [None, "tra_-30AP_10RL_20FH_SENSE_14", "cor_20APtrans_15RLrot_SENSE_15", "sag_15FH_SENSE_12"]
)
def test_positions_directions_and_pixels_agree_with_dcm2niix(tmp_path, pose):
    oblique = (as_diffusion, diffusion_head, f"Phantom_EPI_3mm_{pose}_1.PAR") if pose else ()
    scan = read_scan(write_pair(tmp_path, *oblique), sequence="spin-echo")
    subprocess.run([dcm2niix.bin, "-g", "i", "-f", "other", "-o", tmp_path, tmp_path / "scan.PAR"], check=True)
    other = read_scan(tmp_path / "other.nii", slice_thickness=2, sequence="spin-echo")
    assert (len(scan.images), scan.images[0].thickness) == (len(other.images), 3 if pose else 10)
    for image in scan.images[::9]:
        # The pixels are random, so they identify the image and the way it is stored.
        pairs = [(one, step) for one in other.images for step in (1, -1)]
        (twin, step), *_ = [(one, step) for one, step in pairs if np.allclose(one.pixels[::step][0], image.pixels[0])]
        np.testing.assert_allclose(twin.positions()[::step], image.positions(), atol=0.1)
        assert twin.b == image.b
        assert image.b == 0 or abs(twin.direction @ image.direction) > np.cos(np.radians(0.5))


def test_two_cardiac_phases_in_one_file_are_two_groups(tmp_path):
    def twice(rows):
        later = [[*row[:PHASE], "2", *row[PHASE + 1 : TRIGGER], "700", *row[TRIGGER + 1 :]] for row in rows]
        return [[*row[:TRIGGER], "300", *row[TRIGGER + 1 :]] for row in rows] + later

    write_pair(tmp_path, twice, lambda text: re.sub(r"(cardiac phases\s*:\s*)1", r"\g<1>2", text))
    (tmp_path / "survey.PAR").write_text((SAMPLES / "T2.PAR").read_text())
    (tmp_path / "survey.REC").touch()
    (tmp_path / "motion.par").write_text("0 0 0 0 0 0")
    with pytest.raises(RepairableError, match="trigger time 700 ms: 10 slices"):
        read_scan(tmp_path)
    assert len(read_scan(tmp_path, phase="systole").images) == 70


def test_an_incomplete_or_uneven_export_is_refused(tmp_path):
    def move_one_slice(rows):
        return [[*row[:OFFCENTRE], "55", *row[OFFCENTRE + 1 :]] if row[0] == "3" else row for row in rows]

    with pytest.raises(InputError, match="evenly spaced"):
        read_scan(write_pair(tmp_path, move_one_slice))
    with pytest.raises(InputError, match=r"scan\.PAR is truncated"):
        read_scan(write_pair(tmp_path, lambda rows: rows[:-3]))
    path = write_pair(tmp_path)
    path.with_suffix(".REC").write_bytes(b"\0" * 100)
    with pytest.raises(InputError, match=r"scan\.REC is truncated"):
        read_scan(path)
    path.with_suffix(".REC").unlink()
    with pytest.raises(InputError, match="must lie beside it"):
        read_scan(path)
    with pytest.raises(InputError, match="no gradient directions"):
        read_scan(SAMPLES / "DTIv40.PAR")
