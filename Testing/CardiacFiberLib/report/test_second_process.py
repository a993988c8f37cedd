import os
import subprocess
import sys
from functools import partial
from importlib import import_module

import pytest

from CardiacFiberLib.processes import second_process, share_calls
from CardiacFiberLib.report.page import write_report

WORK = """
import os, time

def begin(flag, first, fault=None):
    flag.write_text(str(os.getpid()))
    print("Libraries print.", flush=True)
    if fault == "error":
        raise KeyError("its own error")
    if fault == "crash" and os.getpid() != first:
        os._exit(3)
    return os.getpid()

def wait_for(flag):
    for _ in range(6000):
        if flag.exists():
            return os.getpid()
        time.sleep(0.02)
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Calls by which the first process can wait until the second has begun."""
    (tmp_path / "shared_work.py").write_text(WORK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    yield import_module("shared_work")
    del sys.modules["shared_work"]


def _share(work, flag, fault=None):
    with second_process("cores"):
        return share_calls([partial(work.begin, flag, os.getpid(), fault), partial(work.wait_for, flag)])


def test_the_second_process_takes_the_front_and_the_first_the_back(work, tmp_path):
    front, back = _share(work, tmp_path / "flag")
    assert back == os.getpid() != front


def test_what_a_crashed_process_had_taken_is_done_again(work, tmp_path):
    assert _share(work, tmp_path / "flag", "crash") == [os.getpid()] * 2


def test_an_error_in_the_second_process_reaches_the_caller(work, tmp_path):
    with pytest.raises(KeyError, match="its own error"):
        _share(work, tmp_path / "flag", "error")


@pytest.mark.parametrize(("threads", "executable"), [("1", sys.executable), ("2", "SlicerApp"), ("2", None)])
def test_no_process_starts_on_one_core_or_without_an_interpreter(monkeypatch, threads, executable):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("A process was started."))
    with second_process("cores"):
        assert share_calls([os.getpid] * 2) == [os.getpid()] * 2


def test_a_report_is_the_same_whichever_process_draws_it(work, tmp_path, phantom_result, monkeypatch):
    def some(calls, *, shared):
        chosen = [calls[0], calls[-1]]  # the 3D view and the maps
        if shared:
            begin = partial(work.begin, tmp_path / "flag", None)
            *drawn, pid, _ = share_calls([*chosen, begin, partial(work.wait_for, tmp_path / "flag")])
            assert pid != os.getpid()
        else:
            drawn = [call() for call in chosen]
        return drawn + [[]] * (len(calls) - 2)

    files = []
    for shared in (True, False):
        (folder := tmp_path / str(shared)).mkdir()
        monkeypatch.setenv("OMP_NUM_THREADS", "2" if shared else "1")
        monkeypatch.setattr(import_module("CardiacFiberLib.report.markup"), "share_calls", partial(some, shared=shared))
        write_report(phantom_result, folder / "report.html", figures=folder)
        files.append({file.name: file.read_bytes() for file in folder.iterdir()})
    assert len(files[0]) == 5 and [name for name in files[0] if files[0][name] != files[1][name]] == []
