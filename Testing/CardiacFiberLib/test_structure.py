"""The order of the packages, and what is shipped."""

import ast
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "CardiacFiberLib"
ORDER = [
    "files", "scan", "meshes", "anatomy", "field", "motion", "segmentation", "signal", "registration", "estimators",
    "simulation", "measures", "plotting", "report", "result", "transfer", "study", "atlas", "scene", "gui", "cli",
]  # fmt: skip


def imports(path):
    """The dotted names that a file imports as it runs, with relative ones resolved."""
    package, tree = path.relative_to(ROOT).parent.parts, ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(node, "test", ast.Pass()))]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            yield from ([*start, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_those_before_it(package):
    later = ORDER[ORDER.index(package) + 1 :]
    foreign = {"scene": {"qt", "ctk"}, "gui": set()}.get(package, {"slicer", "qt", "ctk"}) | {"PySide6"}
    for path in (LIBRARY / package).rglob("*.py"):
        for name in imports(path):
            assert name[0] not in foreign, path
            assert not (name[0] == LIBRARY.name and name[1] in later), (path, name)


def test_every_package_has_its_place():
    assert {path.parent.name for path in LIBRARY.glob("*/__init__.py")} == set(ORDER)


def test_only_the_command_line_names_options_in_its_messages():
    for path in LIBRARY.rglob("*.py"):
        if path.parent.name == "cli":
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            # A single word is an argument of a command that the program runs.
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
                assert not re.search(r"(?<![\w`-])--[a-z]", node.value), (path, node.value)


def test_the_extension_installs_every_file():
    kinds = set(re.findall(r"CardiacFiberLib/\*(\.\w+)", (ROOT / "CMakeLists.txt").read_text()))
    assert {path.suffix for path in LIBRARY.rglob("*.*")} - {".pyc"} == kinds
    for module in (ROOT / "CardiacFiberMLFE", ROOT / "CardiacFiberLowRank"):
        files = {path.relative_to(module).as_posix() for path in module.rglob("*.*") if path.suffix != ".pyc"}
        assert files - {"CMakeLists.txt"} <= set((module / "CMakeLists.txt").read_text().split())
        assert [path.stem for path in module.glob("*.py")] == [module.name]
    assert json.loads((ROOT / "CardiacFiber.json").read_text())["category"] == "Cardiac"


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv, to build the wheel")
def test_the_wheel_runs_the_readmes_demo_outside_the_checkout(tmp_path):
    subprocess.run(["uv", "build", "--wheel", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    demo = re.search(r"^uv run cardiacfiber (demo [^#\n]*)", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)[1]
    script = f"import CardiacFiberLib.cli as cli; print(cli.__file__); cli.main({[*demo.split(), '--json']})"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert lines[0].startswith(str(tmp_path))
    assert json.loads(lines[-1])["error"] < 6
    assert (tmp_path / "demo" / "report.html").stat().st_size > 100_000
