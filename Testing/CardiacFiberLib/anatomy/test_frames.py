import nibabel
import numpy as np
import pytest

from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.errors import InputError, RepairableError

RADIUS = np.hypot(*(np.indices((30, 30, 3))[:2] - 15))
NOTHING = np.zeros_like(RADIUS)


def ring(inner, outer):
    return (inner <= RADIUS) & (outer > RADIUS)


def saved(folder, *volumes):
    nibabel.save(nibabel.Nifti1Image(np.stack(volumes, -1).astype(np.uint8), np.eye(4)), folder / "labels.nii")
    return folder / "labels.nii"


@pytest.mark.parametrize("blood", [0, 2])
def test_a_cine_label_image_asks_for_its_frame(tmp_path, blood):
    diastole, systole = ring(10, 14) + blood * ring(0, 10), ring(7, 12) + blood * ring(0, 7)
    path = saved(tmp_path, NOTHING, diastole, NOTHING, systole)
    for frame in (None, 2, 9):
        with pytest.raises(RepairableError, match="`frame=`") as caught:
            read_labels(path, frame)
        assert [settings for _, settings in caught.value.choices] == [{"frame": 1}, {"frame": 3}]
    np.testing.assert_array_equal(read_labels(path, 3)[0], [systole])


def test_one_mask_for_each_tissue_and_a_lone_frame_need_no_answer(tmp_path):
    assert len(read_labels(saved(tmp_path, ring(14, 99), ring(10, 14), ring(0, 10)))[0]) == 3
    assert len(read_labels(saved(tmp_path, ring(0, 14), ring(0, 10)))[0]) == 2
    labels = ring(10, 14) + 2 * ring(0, 10)
    np.testing.assert_array_equal(read_labels(saved(tmp_path, NOTHING, labels))[0], [labels])
    with pytest.raises(InputError, match="no time frames"):
        read_labels(saved(tmp_path, labels), 1)
