"""The commands, their exit statuses, and what they leave behind."""

import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.field.angles import angle_between


def rule(case, out, *options):
    return main(["fit", "--method", "rule", "--anatomy", case.labels, "--mesh-size", 5, "--out", out, *options])


def test_a_result_is_not_replaced_unasked_and_the_users_files_stay(tmp_path, case, capsys):
    assert rule(case, tmp_path / "out", "--no-report") == 0
    (tmp_path / "out" / "notes.txt").write_text("mine")
    before = (tmp_path / "out" / "fibers.vtu").read_bytes()
    assert rule(case, tmp_path / "out", "--endo-angle", 80) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "out" / "fibers.vtu").read_bytes() == before
    assert rule(case, tmp_path / "out", "--endo-angle", 80, "--overwrite", "--no-report") == 0
    assert cf.load_result(tmp_path / "out").field.helix_angle.max() == pytest.approx(80, abs=0.1)
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_things_is_never_overwritten(tmp_path, case):
    (tmp_path / "results.json").write_text("{}")
    assert rule(case, tmp_path, "--overwrite") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["fit", "none.nii.gz", "--anatomy", "none.nii.gz", "--out", "out"], 1, "none.nii.gz"),
        (["fit", "--out", "out"], 1, "needs a diffusion scan"),
        (["fit", "dwi.nii.gz"], 2, "--out"),
        (["report", "."], 1, "not a result folder"),
        (["compare", "a.vtu", "b.vtu"], 1, "a.vtu"),
        (["batch", "none.csv", "--out", "out"], 1, "none.csv"),
        (["transfer", "--out", "a.vtu"], 1, "--rule"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == status
    message = capsys.readouterr().err
    assert cause in message
    assert "Traceback" not in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("encoding", "expected"), [("cp1252", "-40° 10^-³ mm²/s Zoë"), ("ascii", "-40 deg 10^-3 mm2/s Zoe")]
)
def test_a_pipe_without_unicode_keeps_the_signs(monkeypatch, encoding, expected):
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BytesIO(), encoding))
    assert main(["report", "−40° 10⁻³ mm²/s Zoë"]) == 1
    assert str(Path(expected)) in sys.stderr.buffer.getvalue().decode(encoding)


@pytest.fixture
def ctrl_c_enabled():
    """A test run started in the background ignores Ctrl-C, and its child processes would inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_enabled")
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("stage", ["Meshing the wall", "Writing the result"])
def test_ctrl_c_leaves_nothing(tmp_path, case, stage):
    arguments = ["fit", "--method", "rule", "--anatomy", case.labels, "--out", tmp_path / "out", "--json"]
    with subprocess.Popen([sys.executable, "-m", "CardiacFiberLib", *arguments], stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if json.loads(line).get("stage") == stage)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.readlines()[-1])["event"] == "cancelled"
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


def test_a_saved_result_reads_back_the_same(result_folder, phantom_result):
    result = cf.load_result(result_folder)
    assert angle_between(result.field.fiber, phantom_result.field.fiber).max() < 0.05
    assert np.allclose(result.field.tensor, phantom_result.field.tensor, atol=1e-5)
    assert np.allclose(result.alignment.shifts, phantom_result.alignment.shifts, atol=1e-4)
    assert result.field.parameters["patches"] == phantom_result.field.parameters["patches"]


def test_a_newer_result_asks_for_an_update(tmp_path, result_folder):
    folder = shutil.copytree(result_folder, tmp_path / "newer")
    description = json.loads((folder / "results.json").read_text())
    (folder / "results.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(cf.InputError, match="newer"):
        cf.load_result(folder)
