"""Loading, fitting and viewing need only what Slicer bundles."""

import os
import subprocess
import sys
from pathlib import Path

# Runs as each interpreter starts, the worker's too. It refuses the product any package that Slicer lacks.
GUARD = """
import builtins, sys

BUNDLED = {"numpy", "scipy", "vtk", "vtkmodules", "SimpleITK", "pydicom", "slicer", "qt", "ctk", "SampleData"}
usual = builtins.__import__

def guarded(name, globals=None, locals=None, fromlist=(), level=0):
    top, importer = name.partition(".")[0], (globals or {}).get("__name__") or ""
    if importer.startswith("CardiacFiber") and not level and not top.startswith("CardiacFiber"):
        if top not in BUNDLED and top not in sys.stdlib_module_names:
            raise SystemExit(f"{importer} imports {name}")
    return usual(name, globals, locals, fromlist, level)

builtins.__import__ = guarded
"""
SESSION = """
import pathlib, sys
from SlicerHost import application

application.provide_imports()
application.start(pathlib.Path(sys.argv[1]))
application.open_panel("CardiacFiberLowRank")
logic = application.open_panel("CardiacFiberMLFE").logic
logic.set_scan(sys.argv[2])
logic.set_anatomy(sys.argv[3])
logic.fit(mesh_size=4).restyle(colour="uncertainty", shape="glyphs")
print("shown", flush=True)
exec("import matplotlib", {"__name__": "CardiacFiberLib"})
"""


def test_fitting_and_viewing_import_nothing_that_slicer_lacks(tmp_path, case):
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    path = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))
    command = [sys.executable, "-c", SESSION, tmp_path / "slicer", case.scans[0], case.labels]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert "shown" in done.stdout, done.stderr
    assert "CardiacFiberLib imports matplotlib" in done.stderr, "the guard was not in place"
