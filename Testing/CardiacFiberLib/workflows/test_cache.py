"""A refit repeats only the stages whose inputs changed."""

import shutil

from CardiacFiberLib.workflows.fit.cache import StageCache, file_key, settings_key
from CardiacFiberLib.workflows.fit.settings import FitSettings


def test_a_stage_is_computed_again_only_for_another_key():
    cache, computed = StageCache(), []
    for key in "aaba":
        assert (
            cache.get("stage", lambda key=key: key, lambda key=key: computed.append(key) or key.upper()) == key.upper()
        )
    assert computed == ["a", "b", "a"]


def test_a_scans_key_follows_its_gradient_table_and_not_its_folder(case, tmp_path):
    copy = shutil.copytree(case.folder, tmp_path / "copy") / case.scans[0].name
    assert file_key([copy]) == file_key(case.scans[:1])
    table = next(copy.parent.glob("*.bval"))
    table.write_text(table.read_text().replace("450", "500"))
    assert file_key([copy]) != file_key(case.scans[:1])


def test_settings_enter_a_key_unless_they_are_left_out():
    assert settings_key(FitSettings(phi_max=5), ["phi_max"]) == settings_key(FitSettings(), ["phi_max"])
    assert settings_key(FitSettings(mesh_size=3), ["phi_max"]) != settings_key(FitSettings(), ["phi_max"])
