"""What the host needs of the system. Tests that need a missing library are skipped, except in CI, where they fail."""

import ctypes
import os
from functools import cache
from importlib import import_module

import pytest

_REMEDY = "On Debian or Ubuntu, .ci/run installs it."


@cache
def qt_problem():
    """Say why Qt cannot be loaded, or nothing."""
    try:
        import_module("PySide6.QtWidgets")
        import_module("PySide6.QtUiTools")
    except ImportError as error:
        return f"the panels need a system library of Qt's ({error}). {_REMEDY}"
    return ""


@cache
def renderer_problem():
    """Say why the views cannot be drawn, or nothing. VTK would end the process if it tried."""
    for name in ("libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so"):
        try:
            ctypes.CDLL(name)
        except OSError:
            continue
        return ""
    return f"checking the views' pixels needs the system's OSMesa. {_REMEDY}"


def skip_or_fail(problem):
    if problem and os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(f"In CI no test may be skipped, but {problem}", pytrace=False)
    if problem:
        pytest.skip(problem, allow_module_level=True)


class _ModuleWithoutQt(pytest.Module):
    def collect(self):
        skip_or_fail(qt_problem())


def pytest_pycollect_makemodule(module_path, parent):
    """Import this hook into a conftest.py, so that its tests are not even imported without Qt."""
    return _ModuleWithoutQt.from_parent(parent, path=module_path) if qt_problem() else None
