"""What a section of the validation page is given: data, cores, a stopwatch and tables."""

import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from CardiacFiberLib.cores import available_cores

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CORES = available_cores()

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), "1")

# A process inherits its parent's peak memory, so a small one starts the command and measures it.
_STOPWATCH = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds, use = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
if done.returncode:
    sys.exit(done.stderr[-3000:] or f"status {done.returncode}")
unit = 1 if sys.platform == "darwin" else 1024
print(json.dumps([seconds, use.ru_utime + use.ru_stime, use.ru_maxrss * unit / 1e9, done.stdout]))
"""


class Unavailable(Exception):
    """A section cannot be measured on this machine. The page keeps what it had."""


@dataclass(frozen=True, eq=False)
class Run:
    """scratch: a folder that is removed afterwards. quick: a small trial, whose figures are not for the page."""

    scratch: Path
    quick: bool = False

    @property
    def shared(self) -> Path:
        if not (SHARED / "scans").is_dir():
            raise Unavailable("it needs the reference data in ../shared, which is not part of the repository")
        return SHARED

    def map(self, function: Callable, items: Iterable) -> list:
        """A top-level function's value for each item, a process to a core. Put the slowest items first."""
        if self.quick:
            return [function(item) for item in items]
        context = multiprocessing.get_context("spawn")
        with patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(CORES, context) as pool:
            return list(pool.map(function, items))


@dataclass(frozen=True)
class Cost:
    """Wall time, processor time, the peak resident memory of the largest process, and what was printed."""

    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str


def cardiacfiber(*arguments: object) -> list[str]:
    """The command line with these arguments."""
    return [sys.executable, "-m", "CardiacFiberLib", *map(str, arguments)]


def measure(command: Sequence[object]) -> Cost:
    """Run a command in the checkout, from start-up to exit."""
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", _STOPWATCH, *words], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
    return Cost(*json.loads(done.stdout))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table. Floats get one decimal, and None a dash."""

    def line(cells):
        texts = ("–" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
