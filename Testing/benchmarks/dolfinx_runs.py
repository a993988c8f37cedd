"""Running a script in the environment of the FEniCSx example."""

import json
import os
from pathlib import Path

from .frame import ROOT, Unavailable, measure

EXAMPLE = ROOT / "examples" / "fenicsx"
_PROGRAMS = Path(os.environ.get("CARDIACFIBER_DOLFINX", ROOT / "build" / "dolfinx")) / "bin"


def check_dolfinx():
    if not (_PROGRAMS / "mpiexec").exists():
        raise Unavailable("it needs the environment of examples/fenicsx in build/dolfinx, or in $CARDIACFIBER_DOLFINX")


def run_dolfinx(script, *arguments, processes=1, cache=None):
    """The JSON of the script's last line, if it prints any. Scripts that run at once each need their own `cache`."""
    # dolfinx compiles its forms with the environment's own compiler.
    variables = [f"PATH={_PROGRAMS}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS=1"]
    variables += [f"XDG_CACHE_HOME={cache}"] if cache else []
    lines = measure(["env", *variables, "mpiexec", "-n", processes, "python", script, *arguments]).output.splitlines()
    return json.loads(lines[-1]) if lines else None
