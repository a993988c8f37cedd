"""The worker process: how it ends, and what it leaves."""

import os
import shutil
import tomllib
from importlib import metadata, util
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import pytest
import slicer
from SlicerHost import application, dialogs
from SlicerHost.user import click, open_scene, wait_until

from CardiacFiberLib.errors import InputError, MissingPackageError
from CardiacFiberLib.gui import packages


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("end", ["cancel", "close", "crash"])
def test_a_fit_that_is_ended_leaves_nothing(panel, small_scene, end):
    open_scene(small_scene)
    before = panel.logic.result.node
    click(panel.fit.ui.fitButton)
    job, status = panel.logic.worker.job, panel.fit.status.ui
    wait_until(lambda: job.fraction > 0.05)
    pid = job.process.pid
    assert status.progressBar.value >= 5
    if end == "cancel":
        click(status.cancelButton)
    elif end == "close":
        slicer.mrmlScene.Clear(False)
    else:
        os.kill(pid, 9)
        wait_until(lambda: not job.running)
        assert "ended abruptly" in status.messageLabel.text
    assert not job.running
    assert not is_running(pid)
    assert not list(Path(slicer.app.temporaryPath).iterdir())
    assert panel.logic.parameters.reference("Result") is (None if end == "close" else before)


def test_a_worker_that_is_slow_to_start_never_gets_a_cancelled_job(logic, tmp_path, monkeypatch):
    """Its process id is not known yet, so it cannot be killed, and it would write into a folder that is gone."""
    launcher, begun, gate, ended = (tmp_path / name for name in ("PythonSlicer", "begun", "gate", "ended"))
    late = f'until [ -e "{gate}" ]; do sleep 0.05; done; "{shutil.which("PythonSlicer")}" "$@"; touch "{ended}"'
    launcher.write_text(f"#!/bin/sh\n(touch '{begun}'; {late}) &\nwait\n")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    job = logic.start_example()
    wait_until(begun.exists)  # on a busy machine the launcher could be killed before it has a child
    logic.worker.stop()
    gate.touch()
    wait_until(ended.exists)
    assert not job.running
    assert not list(Path(slicer.app.temporaryPath).iterdir())


def test_one_question_installs_all_missing_packages_and_pins_the_others(panel, small_scene, tmp_path, monkeypatch):
    missing, old, calls, find_spec, version = (
        {"matplotlib", "nrrd"},
        {"h5py": "3.9.1"},
        [],
        util.find_spec,
        metadata.version,
    )

    def pip_install(arguments):
        """As in Slicer 5.10, which shows no dialog when pip fails."""
        calls.append((arguments[:3], Path(arguments[-1]).read_text()))
        if len(calls) == 1:
            raise CalledProcessError(1, "pip install")
        missing.clear()
        old.clear()

    monkeypatch.setattr(packages.util, "find_spec", lambda name: None if name in missing else find_spec(name))
    monkeypatch.setattr(metadata, "version", lambda name: old.get(name) or version(name))
    monkeypatch.setattr(slicer.util, "pip_install", pip_install)
    open_scene(small_scene)
    click(panel.results.ui.reportButton, True)
    assert "could not be installed" in dialogs.messages[-1]
    assert "without a network" in panel.results.status.ui.messageLabel.text
    click(panel.results.ui.reportButton, True, "")
    assert calls[1][0] == ["pynrrd>=1.1", "h5py>=3.11", "matplotlib>=3.8"]
    assert f"numpy=={np.__version__}\n" in calls[1][1]
    assert "h5py" not in calls[1][1]
    assert not panel.results.status.has_error


def test_an_outdated_package_is_asked_for_and_not_used(logic, tmp_path, monkeypatch):
    project = tomllib.loads((application.REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert {">=".join(package) for package in packages.PACKAGES.values()} <= set(project["dependencies"])
    scan, version = tmp_path / "dwi.nrrd", metadata.version
    scan.write_text("NRRD0005\nDWMRI_b-value:=450\n\n")
    with monkeypatch.context() as patch:
        patch.setattr(metadata, "version", lambda name: "0.4.3" if name == "pynrrd" else version(name))
        with pytest.raises(MissingPackageError, match=r"too old a version: pynrrd>=1\.1"):
            logic.set_scan(scan)
    with pytest.raises(InputError) as refusal:  # once it is upgraded, the file is read, and found to be empty
        logic.set_scan(scan)
    assert refusal.type is InputError
    assert "pynrrd" not in str(refusal.value)
