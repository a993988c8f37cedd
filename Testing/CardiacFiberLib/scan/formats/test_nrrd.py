import bz2
import gzip
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CardiacFiberLib.errors import InputError, MissingPackageError
from CardiacFiberLib.scan.formats.nrrd import what_slicer_drops
from CardiacFiberLib.scan.reading import read_scan


def write(volume, path, *, lps=True, frame=None, list_axis=3, encoding="raw", edit=lambda header: header):
    def vector(values):
        return f"({','.join(map(str, values))})"

    def with_list(items, entry):
        return " ".join(map(str, [*items[:list_axis], entry, *items[list_axis:]]))

    space = np.array([-1, -1, 1] if lps else [1, 1, 1])
    gradients = volume.directions * space * np.sqrt(volume.b / volume.b.max())[:, None]
    lines = [
        "NRRD0005",
        "type: short",
        "dimension: 4",
        f"space: {'left-posterior-superior' if lps else 'right-anterior-superior'}",
        f"sizes: {with_list(volume.voxels.shape[:3], len(volume.b))}",
        f"thicknesses: {with_list(['nan', 'nan', 8], 'nan')}",
        f"space directions: {with_list([vector(axis * space) for axis in volume.affine[:3, :3].T], 'none')}",
        f"space origin: {vector(volume.affine[:3, 3] * space)}",
        "endian: big",
        f"encoding: {encoding}",
        f"DWMRI_b-value:={volume.b.max()}",
    ]
    if frame is not None:
        lines.append(f"measurement frame: {' '.join(map(vector, frame.T))}")
        gradients = gradients @ frame
    lines += [f"DWMRI_gradient_{n:04d}:={x} {y} {z}" for n, (x, y, z) in enumerate(gradients)]
    data = np.moveaxis(volume.voxels, 3, list_axis).astype(">i2").tobytes(order="F")
    data = {"raw": bytes, "gzip": gzip.compress, "bzip2": bz2.compress}[encoding](data)
    header = edit("\n".join(lines) + "\n")
    if path.suffix == ".nhdr":
        path.with_name("the data.raw").write_bytes(data)
        path.write_text(header + "data file: the data.raw\n")
    else:
        path.write_bytes(header.encode() + b"\n" + data)
    return path


@pytest.mark.parametrize("lps", [False, True])
@pytest.mark.parametrize("frame", [None, Rotation.from_rotvec([1, 0.2, -0.6]).as_matrix()])
@pytest.mark.parametrize(
    ("name", "list_axis", "encoding"), [("a.nrrd", 3, "raw"), ("a.nrrd", 0, "gzip"), ("a.nhdr", 2, "bzip2")]
)
def test_every_space_frame_and_layout_gives_the_same_images(volume, tmp_path, lps, frame, name, list_axis, encoding):
    shells = volume.but(b=np.array([0, 50, 450, 450, 450, 450, 450, 450, 450.0]))
    shells.assert_is(
        read_scan(write(shells, tmp_path / name, lps=lps, frame=frame, list_axis=list_axis, encoding=encoding))
    )


def test_vectors_that_are_all_short_leave_the_b_value_in_doubt(volume, tmp_path):
    volume.assert_is(read_scan(write(volume.but(directions=volume.directions * 2**0.5), tmp_path / "a.nrrd")))
    for read in (read_scan, what_slicer_drops):
        with pytest.raises(InputError, match=r"0\.75 long.*450 or for 253"):
            read(write(volume.but(directions=volume.directions * 0.75), tmp_path / "a.nrrd"))


def test_repeats_may_share_one_gradient(volume, tmp_path):
    twice = volume.but(b=volume.b[[0, 0, *range(2, 9)]], directions=volume.directions[[0, 0, *range(2, 9)]])
    path = write(
        twice, tmp_path / "a.nrrd", edit=lambda text: text.replace("DWMRI_gradient_0001:=", "DWMRI_NEX_0000:=2\n#")
    )
    twice.assert_is(read_scan(path))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("DWMRI_gradient_0008", "#", "9 volumes but 8"),
        ("DWMRI_gradient_0003", "#", "lacks the gradient of volume 3"),
        ("DWMRI_b-value", "#", "not a diffusion scan"),
        ("sizes: 12 10 3", "sizes: 12 10 4", "truncated"),
        ("sizes: 12 10 3", "sizes: 12 10 2", "more data than"),
        ("sizes: 12 10 3", "sizes: 4000 4000 3000", "too large"),
        ("sizes: 12 10 3", "sizes: 12 ten 3", "line 'sizes: 12 ten"),
        ("endian", "#", "endian"),
        ("space origin", "#", "lacks the header field"),
        ("left-posterior-superior", "scanner-xyz", "a patient's space"),
        ("type:", "measurement frame: (1,0,0) (1,0,0) (0,0,1)\ntype:", "perpendicular"),
        ("thicknesses", "#", "thickness"),
    ],
)
def test_a_faulty_header_is_refused_with_its_cause(volume, tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(write(volume, tmp_path / "a.nrrd", edit=lambda text: text.replace(old, new)))


def test_only_reading_the_voxels_needs_pynrrd(volume, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nrrd", None)
    path = write(volume, tmp_path / "a.nrrd")
    thickness, axes = what_slicer_drops(path)
    assert (thickness, axes.diagonal().tolist()) == (8, [-1, -1, 1])
    with pytest.raises(MissingPackageError, match="pip install pynrrd"):
        read_scan(path)
    write(volume, path, edit=lambda text: text.replace("DWMRI", "Segment"))
    volume.assert_is(read_scan(volume.dicom(tmp_path)))
