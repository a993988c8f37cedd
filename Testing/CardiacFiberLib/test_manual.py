"""The manual's examples."""

import re
import shlex
from pathlib import Path

import pytest

from CardiacFiberLib.cli.program import build_parser

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks(ROOT / "docs" / "python.md", "python")[0], names)
    assert names["error"] < 10
    assert (tmp_path / "result" / "segments.csv").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_is_understood(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^(?:uv run )?cardiacfiber ([^$\n]*)$", text, flags=re.M):
        assert "run" in build_parser().parse_args(shlex.split(line, comments=True)), line
