"""The manual: its worked examples are run, its other commands are parsed, and its links are followed.

A page's worked example is the code under its heading that has the word "example". test_structure.py runs the README's,
and the modules' tests run those that need Slicer.
"""

import csv
import hashlib
import io
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import h5py
import meshio
import nibabel
import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.cli.program import build_parser

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def text_of(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def section(name, heading):
    """The text under the first heading that has this word, up to the next heading."""
    return re.search(rf"^##+ [^\n]*{heading}[^\n]*\n(.*?)(?=^##+ |\Z)", text_of(name), re.M | re.S | re.I)[1]


def named_in(table):
    """The names in the first column of a table."""
    return [name for cell in re.findall(r"^\|([^|]*)", table, re.M) for name in re.findall("`(.*?)`", cell)]


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def printed_errors(example):
    return [float(number) for number in re.findall(r"Mean fiber difference: ([\d.]+)°", example.printed)]


@pytest.fixture(scope="module")
def run_command(tmp_path_factory):
    """Run a line of a shell example. Pages share their first lines, so a repeat gets a copy of the earlier output."""
    earlier = {}

    def run(line):
        program, *words = shlex.split(line, comments=True)
        assert program == "cardiacfiber"
        words = [str(path) for word in words for path in (sorted(Path().glob(word)) if "[" in word else [word])]
        # A file's companions, such as a .bvec, lie in its folder.
        inputs = {Path(Path(word).parts[0]) for word in words if Path(word).exists()}
        files = sorted(path for place in inputs for path in (place, *place.rglob("*")) if path.is_file())
        key = *words, *(hashlib.sha256(path.read_bytes()).digest() for path in files)
        if key not in earlier:
            before, output = set(Path.cwd().iterdir()), io.StringIO()
            with redirect_stdout(output), redirect_stderr(output):
                status = main(words)
            assert status == (1 if "# refused" in line else 0), output.getvalue()
            store = tmp_path_factory.mktemp("command")
            for path in set(Path.cwd().iterdir()) - before:
                path.rename(store / path.name)
            earlier[key] = store, output.getvalue()
        store, printed = earlier[key]
        shutil.copytree(store, Path.cwd(), dirs_exist_ok=True)
        print(printed)

    return run


@pytest.fixture
def example(run_command, tmp_path, monkeypatch):
    """Run a page's example in an empty folder. Gives what it `printed`, and the `variables` of its Python code."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        text, variables, output = section(name, "example"), {}, io.StringIO()
        with redirect_stdout(output):
            for block in BLOCK.finditer(text):
                language, code = block.groups()
                if language == "sh":
                    for line in code.splitlines():
                        run_command(line)
                elif language == "python":
                    exec(code, variables)
                elif language == "csv":  # the text before it names the file
                    Path(re.findall(r"`(\w+\.csv)`", text[: block.start()])[-1]).write_text(code, encoding="utf-8")
        for language, code in BLOCK.findall(text):
            if language == "text":
                assert all(line in output.getvalue() for line in code.splitlines())
        return SimpleNamespace(printed=output.getvalue(), variables=variables)

    return run


def test_command_line(example):
    (error,) = printed_errors(example("command-line"))
    assert error < 9
    assert np.unique(nibabel.load("automatic/outlines/labels.nii.gz").dataobj).tolist() == [0, 1, 2, 3]


def test_python(example):
    variables = example("python").variables
    assert variables["helix"] == pytest.approx(40, abs=6)
    assert variables["error"] < 5.5
    assert variables["md"]["mid anterior"] == pytest.approx(1.45, abs=0.15)
    assert np.linalg.norm(variables["fibers"], axis=1) == pytest.approx(np.ones(100))
    assert f"{variables['md']['mid anterior']:.2f}" in [text.get_text() for text in variables["left"].texts]
    variables["plt"].close("all")
    listed = {*named_in(section("python", "Functions")), *named_in(section("python", "Objects"))}
    assert {re.split(r"[(.]", name)[0] for name in listed} == set(cf.__all__)
    for name in named_in(section("python", "Results")):
        eval(f"result.{name}", variables)
    assert all(callable(getattr(cf, call.split("(")[0])) for call in named_in(section("python", "Functions")))


def test_results(example, tmp_path):
    assert "mid inferolateral" in example("results").printed
    files = named_in(section("results", "Files"))
    assert {path.name for path in Path("result").iterdir()} == {name.rstrip("/") for name in files}
    arrays = set(named_in(section("results", "Arrays"))) - {"measured", "added_wall", "…_direction"}
    assert arrays <= set(meshio.read("result/fibers.vtu").point_data)
    compared = re.findall(r"`(\w+\.\w+)`", section("results", "Compare"))
    assert {path.name for path in Path("difference").iterdir()} == {*compared, "cardiacfiber-files.json"}
    for path in Path("result").glob("*.*"):
        assert not any(name in path.read_bytes() for name in (b"dwi.nii", b"labels.nii", bytes(tmp_path.parent)))


def test_cohorts(example):
    example("cohorts")
    (subject,) = rows("study/subjects.csv")
    assert float(subject["e2a_mobility"]) == pytest.approx(20, abs=5)
    assert set(named_in(section("cohorts", "subjects.csv"))) <= set(subject)
    assert set(named_in(section("cohorts", "groups.csv"))) == set(rows("study/groups.csv")[0])
    assert all(Path("study", name).exists() for name in named_in(section("cohorts", "folder")))


def test_atlases(example):
    example("atlases")
    assert cf.load_atlas("atlas.npz").description == "From a study: control, diastole."
    rule = cf.fit(anatomy="diastole/labels.nii.gz", method="rule")
    ruled, *errors = (cf.compare(field, "diastole/truth.vtu").mean for field in (rule, "one-slice", "no-scan"))
    assert max(errors) < ruled


def test_scans(example):
    assert "3 slices, 15 directions, b = 50 and 450 s/mm², 8 mm thick, 108 images" in example("scans").printed
    assert len(rows("images.csv")) == 108


def test_simulation(example):
    (error,) = printed_errors(example("simulation"))
    assert error < 5.5
    assert len(rows("scan/true-shifts.csv")) == nibabel.load("scan/dwi.nii.gz").shape[3] * 3


def test_segmentation(example):
    example("segmentation")
    assert {path.name for path in Path("wall").iterdir()} >= set(named_in(section("segmentation", "example")))
    assert np.unique(nibabel.load("wall/labels.nii.gz").dataobj).tolist() == [0, 1, 2, 3]
    assert cf.compare("outlined", "scan/truth.vtu").mean < 9


def test_anatomy(example):
    example("anatomy")
    assert [int(row["segment"]) for row in rows("outlined/segments.csv") if row["source"] == "scan"] == [*range(1, 17)]


def test_checks(example):
    assert "--gradients=-x,y,z" in example("checks").printed
    assert cf.compare("result", "scan/truth.vtu").mean < 5.5


def test_methods(example):
    default, clti = printed_errors(example("methods"))
    assert default < clti


def test_measures(example):
    md, interval = np.array(re.findall(r"([\d.]+) ± ([\d.]+)", example("measures").printed), float).T
    assert len(md) >= 12
    assert md.mean() == pytest.approx(1.45, abs=0.05)
    assert np.mean(np.abs(md - 1.45) <= interval) > 0.8


def test_regions(example):
    measured = example("regions").variables["measured"]
    assert [row["name"] for row in rows("measured/rois.csv")] == ["label 1", "label 2"]
    assert [row["md"] for row in measured.rois] == pytest.approx([1.45, 1.45], abs=0.08)


def test_simulators(example):
    example("simulators")
    with h5py.File("fibers.h5") as file:
        frames = np.stack([file["cells"][name][:] for name in ("f0", "s0", "n0")], axis=1)
    assert len(frames) == len(meshio.read("scan/truth.vtu").cells[0])
    assert np.abs(frames @ frames.transpose(0, 2, 1) - np.eye(3)).max() < 1e-5
    assert len(list(Path().glob("fibers_sample*.xdmf"))) == 2


def test_every_page_about_the_library_has_its_example_tested():
    others = {"README", "CHANGELOG", "slicer", "tutorial", "development", "validation"}
    assert {page.stem for page in PAGES if f"test_{page.stem.replace('-', '_')}" not in globals()} == others


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_is_understood(page):
    code = "".join(code for language, code in BLOCK.findall(page.read_text(encoding="utf-8")) if language == "sh")
    for line in re.findall(r"^(?:uv run )?cardiacfiber ([^$\n]*)$", code.replace("\\\n", " "), flags=re.M):
        assert "run" in build_parser().parse_args(shlex.split(line, comments=True)), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], (file, anchor)
