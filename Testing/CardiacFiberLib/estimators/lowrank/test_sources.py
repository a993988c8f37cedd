"""Hearts as users have them. Each form must give the phantom's own fibers at the same wall coordinates."""

import nibabel
import numpy as np
import pytest

from CardiacFiberLib.atlas.hearts import HeartFile, listed_hearts, read_heart, read_heart_table, write_heart_table
from CardiacFiberLib.atlas.tensors import heart_from_tensors
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators.lowrank.heart import heart_from_field
from CardiacFiberLib.estimators.lowrank.training import prepare_heart
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.mesh import Mesh

FSL, DIPY, MRTRIX = [0, 1, 2, 4, 5, 8], [0, 1, 4, 2, 5, 8], [0, 4, 8, 1, 2, 5]


@pytest.fixture(scope="module")
def off_by(phantom_field):
    """The median angle between a heart's local components and the phantom's at the same coordinates."""
    reference = prepare_heart(heart_from_field(phantom_field).samples, with_grid=False)
    return lambda heart: np.median(angle_between(heart.samples.local, reference.smooth_at(heart.samples.coordinates)))


@pytest.fixture(scope="module")
def volume(phantom, phantom_ventricle):
    """RAS tensors (i, j, k, 3, 3) in 4 mm voxels, and their right-handed affine."""
    low, high = phantom_ventricle.points.min(axis=0), phantom_ventricle.points.max(axis=0)
    shape, affine = ((high - low) / 4 + 1).astype(int), np.diag([4.0, 4, 4, 1])
    affine[:3, 3] = low
    return phantom.tensor(low + 4.0 * np.indices(shape).reshape(3, -1).T).reshape(*shape, 3, 3) / 1000, affine


def nifti(path, volume, signs, order):
    tensors, affine = volume
    values = (tensors * np.outer(signs, signs)).reshape(*tensors.shape[:3], 9)[..., order].astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(values[:, :, :, None] if order == DIPY else values, affine), path)
    return path


@pytest.mark.parametrize(("signs", "order"), [([-1, 1, 1], FSL), ([-1, 1, 1], DIPY), ([1, 1, 1], MRTRIX)])
def test_nifti_tensors_are_read_in_each_programs_order_and_axes(
    volume, phantom_ventricle, off_by, tmp_path, signs, order
):
    heart = heart_from_tensors(nifti(tmp_path / "dti.nii", volume, signs, order), phantom_ventricle)
    assert off_by(heart) < 2 and heart.complete and heart.kind == "tensors"


def test_nrrd_tensors_are_read_in_their_measurement_frame(volume, phantom_ventricle, off_by, tmp_path):
    tensors, affine = volume
    origin = ",".join(map(str, affine[:3, 3] * [-1, -1, 1]))
    header = (
        "NRRD0005\ntype: float\ndimension: 4\nspace: left-posterior-superior\n"
        f"sizes: 9 {' '.join(map(str, tensors.shape[:3]))}\n"
        "space directions: none (-4,0,0) (0,-4,0) (0,0,4)\nkinds: 3D-matrix domain domain domain\nendian: little\n"
        f"encoding: raw\nspace origin: ({origin})\nmeasurement frame: (0,-1,0) (0,0,1) (-1,0,0)\n\n"
    )
    stored = tensors[..., [1, 2, 0], :][..., [1, 2, 0]].transpose(2, 1, 0, 3, 4)
    (tmp_path / "dti.nrrd").write_bytes(header.encode() + stored.astype("<f4").tobytes())
    assert off_by(heart_from_tensors(tmp_path / "dti.nrrd", phantom_ventricle)) < 2


def test_tensors_in_unusual_axes_are_refused_with_the_repair(volume, phantom_ventricle, off_by, tmp_path):
    path = nifti(tmp_path / "ants.nii", volume, [-1, -1, 1], DIPY)
    with pytest.raises(InputError, match="`tensor_axes='lps'`"):
        heart_from_tensors(path, phantom_ventricle)
    assert off_by(heart_from_tensors(path, phantom_ventricle, "lps")) < 2


def test_what_is_no_tensor_volume_of_this_heart_is_refused(volume, phantom_ventricle, tmp_path):
    with pytest.raises(InputError, match="4 values per voxel"):
        heart_from_tensors(nifti(tmp_path / "dwi.nii", volume, [1, 1, 1], [0, 1, 2, 3]), phantom_ventricle)
    with pytest.raises(InputError, match="not diffusion tensors"):
        heart_from_tensors(nifti(tmp_path / "mixed.nii", volume, [1, 1, 1], [1, 0, 2, 4, 8, 5]), phantom_ventricle)
    elsewhere = volume[0], volume[1] + np.outer([1, 0, 0, 0], [0, 0, 0, 500])
    with pytest.raises(InputError, match="no tensors in its segmentation"):
        heart_from_tensors(nifti(tmp_path / "far.nii", elsewhere, [-1, 1, 1], FSL), phantom_ventricle)


def test_a_mesh_of_inverted_cells_with_cell_fibers_of_any_sign_is_placed_by_its_landmarks(
    phantom, phantom_ventricle, off_by, tmp_path
):
    points, cells = phantom.mesh(3.0)
    fibers = phantom.fiber(points[cells].mean(axis=1)) * np.random.default_rng(0).choice([-2, 1], (len(cells), 1))
    write_mesh(Mesh.from_cells(points, cells[:, [1, 0, 2, 3]], cell_data={"fiber": fibers}), tmp_path / "heart.vtu")
    source = HeartFile(tmp_path / "heart.vtu", rv_insertion=phantom_ventricle.landmarks.rv_insertion, mesh_size=4)
    heart = read_heart(source, "")
    assert off_by(heart) < 2.5 and heart.complete and not heart.synthetic
    assert len(heart.samples) > 0.99 * len(cells)


def test_a_table_gives_each_heart_its_own_landmarks(tmp_path):
    for name in ("a é.vtu", "b.nii.gz", "b-wall.nrrd"):
        (tmp_path / name).touch()
    (tmp_path / "hearts.csv").write_text(
        'Pigs 2024\n\nField;Anatomy;RV insertion;Levels\na é.vtu;;"(1, -2.5, 3)";0,3 0,7\nb.nii.gz;b-wall.nrrd;;\n',
        encoding="utf-8",
    )
    first, second = listed_hearts(tmp_path / "hearts.csv", rv_insertion=(7, 8, 9))
    assert first == HeartFile(tmp_path / "a é.vtu", rv_insertion=(1, -2.5, 3), levels=(0.3, 0.7))
    assert second == HeartFile(tmp_path / "b.nii.gz", tmp_path / "b-wall.nrrd", rv_insertion=(7, 8, 9))
    write_heart_table(tmp_path / "again.csv", [first, second])
    assert read_heart_table(tmp_path / "again.csv") == [first, second]


@pytest.mark.parametrize("row", ["a.vtu,1 2,", "a.vtu,one two three,", ",1 2 3,", "a.vtu,,1 2 3"])
def test_a_bad_row_is_named_by_its_line(tmp_path, row):
    (tmp_path / "hearts.csv").write_text(f"field,rv_insertion,base\nb.vtu,,\n{row}\n")
    with pytest.raises(InputError, match="line 3"):
        read_heart_table(tmp_path / "hearts.csv")


def test_a_tensor_volume_without_its_segmentation_is_refused(tmp_path):
    with pytest.raises(InputError, match="`anatomy=` once for each"):
        listed_hearts([tmp_path / "a.nii.gz", tmp_path / "b.nii.gz"], [tmp_path / "wall.nii.gz"])
