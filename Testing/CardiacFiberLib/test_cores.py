import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)
from threadpoolctl import ThreadpoolController

import CardiacFiberLib as cf
from CardiacFiberLib.simulation.phantom import make_phantom

BLAS_THREADS = (
    "from threadpoolctl import threadpool_info; "
    "print(max(one['num_threads'] for one in threadpool_info() if one['user_api'] == 'blas'))"
)


@pytest.mark.parametrize("module", ["cli", "cli.serving"])
def test_the_programs_own_processes_start_one_blas_thread(module):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    script = f"import CardiacFiberLib.{module}, scipy.linalg; {BLAS_THREADS}"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "1"


def test_a_fit_does_not_depend_on_the_threads_and_leaves_the_users_as_they_were(tmp_path, monkeypatch):
    case = cf.simulate(make_phantom("patient"), tmp_path / "scan", preset="patient", slices=2, repeats=1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = cf.fit(case.scans)

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    blas, during = ThreadpoolController().select(user_api="blas"), set()

    def threads():
        return {one["num_threads"] for one in blas.info()}

    with blas.limit(limits=2):
        shared = cf.fit(case.scans, progress=lambda *_: during.update(threads()))
        assert (during, threads()) == ({1}, {2})
    np.testing.assert_array_equal(shared.field.fiber, alone.field.fiber)
    np.testing.assert_array_equal(shared.field.uncertainty, alone.field.uncertainty)
    assert shared.summary == alone.summary
