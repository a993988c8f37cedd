"""The manual's console lines load, fit and view with only what Slicer bundles."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import CardiacFiberLib as cf

# Runs as each interpreter starts, the worker's too. It refuses the product any package that Slicer lacks.
GUARD = """
import builtins, sys

BUNDLED = {"numpy", "scipy", "vtk", "vtkmodules", "SimpleITK", "pydicom", "PIL"}
BUNDLED |= {"slicer", "qt", "ctk", "SampleData", "DICOMLib"}
sys.modules |= dict.fromkeys(["nibabel", "nrrd", "meshio", "h5py", "dcm2niix", "matplotlib", "openpyxl"])  # absent
usual = builtins.__import__

def guarded(name, globals=None, locals=None, fromlist=(), level=0):
    top, importer = name.partition(".")[0], (globals or {}).get("__name__") or ""
    if importer.startswith("CardiacFiber") and not level and not top.startswith("CardiacFiber"):
        if top not in BUNDLED and top not in sys.stdlib_module_names:
            raise ModuleNotFoundError(f"{importer} imports {name}", name=top)
    return usual(name, globals, locals, fromlist, level)

builtins.__import__ = guarded
"""
SESSION = """
import pathlib, sys
from SlicerHost import application

application.provide_imports()
application.start(pathlib.Path(sys.argv[1]))
application.open_panel("CardiacFiberLowRank")
application.open_panel("CardiacFiberMLFE")
exec(sys.argv[2])
logic.result.restyle(colour="uncertainty", shape="glyphs")
print("shown", flush=True)
exec("import matplotlib", {"__name__": "CardiacFiberLib"})
"""


def test_the_manuals_console_lines_run_and_import_nothing_that_slicer_lacks(module, tmp_path, case, error_of):
    manual = (Path(module.__file__).parents[1] / "docs" / "slicer.md").read_text(encoding="utf-8")
    lines = re.search(r"```python\n(from CardiacFiberMLFE.*?)```", manual, re.S)[1]
    assert lines.strip() in textwrap.dedent(module.CardiacFiberMLFELogic.__doc__.split("\n", 1)[1])
    folder = shutil.copytree(case.folder, tmp_path / "case")
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    path = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))
    command = [sys.executable, "-c", SESSION, tmp_path / "slicer", lines]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert "shown" in done.stdout, done.stderr
    assert "CardiacFiberLib imports matplotlib" in done.stderr, "the guard was not in place"
    assert error_of(cf.load_result(folder / "result").field) < 5
