"""The pytest fixtures of both modules' tests. Import them into a conftest.py."""

import re
import sys
import traceback
from pathlib import Path

import pytest
import slicer
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow

from . import application, dialogs, libraries

application.provide_imports()

# Slicer logs the first for the oblique views of earlier scenes. slicer-core lacks the second's colour table.
# The third matters only to the tests that ask for `renderer`.
_HARMLESS = re.compile("invalid orientation preset name: Reformat|GenericColors.txt can't be found|libOSMesa not found")


@pytest.fixture(scope="session")
def slicer_application(tmp_path_factory):
    if not hasattr(slicer, "app"):
        application.start(tmp_path_factory.mktemp("slicer"))
    return slicer.app


@pytest.fixture
def renderer():
    """For tests that look at a view's pixels."""
    libraries.skip_or_fail(libraries.renderer_problem())


@pytest.fixture
def scene(slicer_application, monkeypatch):
    """An empty scene. The test fails on what Slicer would only log, and on temporary files left behind."""
    slicer.mrmlScene.Clear(False)
    for record in (dialogs.answers, dialogs.messages, dialogs.opened_urls):
        record.clear()
    swallowed, log, console = [], vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    monkeypatch.setattr(sys, "excepthook", lambda *error: swallowed.extend(traceback.format_exception(*error)))
    vtkOutputWindow.SetInstance(log)
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear(False)
    vtkOutputWindow.SetInstance(console)
    assert not swallowed, "".join(swallowed)
    logged = [entry for entry in log.GetOutput().split("\n\n") if entry.strip() and not _HARMLESS.search(entry)]
    assert not logged, "\n".join(dict.fromkeys(logged))
    left = list(Path(slicer_application.temporaryPath).iterdir())
    assert not left, left


@pytest.fixture
def open_panel(scene):
    """A function from a module's name to its widget, set up and entered."""
    widgets = []

    def open_(name):
        widgets.append(application.open_panel(name))
        return widgets[-1]

    yield open_
    for widget in widgets:
        application.close_panel(widget)
