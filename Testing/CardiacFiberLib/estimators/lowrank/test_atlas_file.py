import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators.lowrank.atlas import load_atlas, save_atlas
from CardiacFiberLib.estimators.lowrank.estimator import atlas_mean

STORED = Path(__file__).with_name("synthetic-atlas-v1.npz")
"""The PGD atlas of five clinic phantoms, as format 1 wrote it. It is never written again."""


def changed(folder, described=(), **arrays):
    with np.load(STORED) as file:
        content = dict(file) | arrays
    content["atlas"] = json.dumps(json.loads(str(content["atlas"])) | dict(described))
    np.savez(folder / "changed.npz", **{name: value for name, value in content.items() if value is not None})
    return folder / "changed.npz"


def test_an_atlas_of_format_1_still_opens_and_gives_its_phantoms_helix(phantom_ventricle):
    atlas = load_atlas(STORED)
    assert atlas.synthetic and "5 SYNTHETIC hearts" in atlas.summary()
    field, wall = atlas_mean(atlas, phantom_ventricle), phantom_ventricle
    assert "SYNTHETIC" in " ".join(field.notes)
    basal = wall.longitudinal > 0.6
    ends = [field.helix_angle[basal & (np.abs(wall.depth - depth) < 0.02)].mean() for depth in (0, 1)]
    assert ends == pytest.approx([65, -55], abs=8)


def test_a_saved_atlas_gives_the_same_field_and_needs_no_pickles(atlas, phantom_ventricle, tmp_path):
    save_atlas(atlas, tmp_path / "é atlas.npz")
    again = load_atlas(tmp_path / "é atlas.npz")
    before, after = (atlas_mean(each, phantom_ventricle) for each in (atlas, again))
    assert after.fiber == pytest.approx(before.fiber, abs=1e-4)
    assert after.uncertainty == pytest.approx(before.uncertainty, abs=1e-2)
    assert (again.hearts, again.extent) == (atlas.hearts, atlas.extent)
    with np.load(tmp_path / "é atlas.npz", allow_pickle=False) as file:
        assert all(values.dtype.kind in "fiU" for values in file.values())


def test_a_newer_atlas_asks_for_an_update(tmp_path):
    with pytest.raises(InputError, match="newer CardiacFiber"):
        load_atlas(changed(tmp_path, {"format_version": 2}, mean=None))


@pytest.mark.parametrize(
    "change",
    [
        {"mean": None},
        {"mean": np.zeros((3, 5, 47))},
        {"mean": np.full((3, 5, 48), np.nan)},
        {"mean": np.zeros((3, 5, 48))},
        {"variations": np.zeros(3)},
        {"residual": np.array([{}], dtype=object)},
        {"described": {"method": "svd"}},
        {"described": {"hearts": []}},
        {"described": {"extent": None}},
        {"described": {"spread": "wide"}},
        {"described": {"noise": 2}},
    ],
)
def test_an_atlas_with_a_wrong_part_is_refused(tmp_path, change):
    with pytest.raises(InputError, match=r"changed\.npz is damaged"):
        load_atlas(changed(tmp_path, **change))


def test_a_cut_or_corrupted_file_is_refused_or_read_unchanged(tmp_path):
    data, path, rng = STORED.read_bytes(), tmp_path / "damaged.npz", np.random.default_rng(0)
    good, refused = load_atlas(STORED), 0
    for place in rng.integers(len(data), size=60):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert np.array_equal(load_atlas(path).model.variations, good.model.variations)
            except InputError:
                refused += 1
    assert refused > 100


def test_other_files_are_named_as_no_atlas(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.ones(3))
    with zipfile.ZipFile(tmp_path / "large.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("mean.npy", bytes(65 * 2**20))
    for name, message in [("other", "not a CardiacFiber atlas"), ("large", "more than 64 MB"), ("none", "not a file")]:
        with pytest.raises(InputError, match=message):
            load_atlas(tmp_path / f"{name}.npz")
