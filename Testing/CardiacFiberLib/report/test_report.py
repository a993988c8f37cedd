"""A result's report and its figures."""

import base64
import html
import io
import json
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

import CardiacFiberLib as cf
from CardiacFiberLib.cli.console import Console, with_options
from CardiacFiberLib.cli.scan_commands import describe_result
from CardiacFiberLib.messages import Note, in_words
from CardiacFiberLib.plotting.curves import draw_profiles
from CardiacFiberLib.plotting.scales import checked_ranges, colour_scales
from CardiacFiberLib.plotting.slice_view import SIZE, slice_views
from CardiacFiberLib.plotting.style import colours
from CardiacFiberLib.report.markup import Gallery
from CardiacFiberLib.report.page import write_report
from CardiacFiberLib.result.folder import redraw_report, save_result
from CardiacFiberLib.result.result import Result


def _texts(axes):
    labels = [*axes.texts, *(axes.get_yticklabels() if axes.axison else ())]
    return [axes.get_title(), axes.get_title("left"), *(label.get_text() for label in labels)]


@pytest.fixture
def figure_texts(monkeypatch):
    """The texts of each figure by its name. Only the tensor bullseyes are rendered, which saves seconds."""
    texts, show = {}, Gallery.show

    def record(gallery, name, figure, description, caption):
        texts[name] = [text for axes in figure.axes for text in _texts(axes) if text]
        return show(gallery, name, figure, description, caption) if name == "tensor_bullseyes" else caption

    monkeypatch.setattr(Gallery, "show", record)
    return texts


def test_the_report_shows_its_case_its_outlines_and_its_rejected_images(
    tmp_path, phantom_result, figure_texts, monkeypatch
):
    scan = phantom_result.scan
    reasons = ["no wall" if image.slice == 0 else "" for image in scan.images]
    reasons[44] = reasons[-1] = "signal dropout"
    monkeypatch.setattr(sys.modules[write_report.__module__], "MAX_SLICES", 2)  # slices 1 and 3 get a montage
    outlines = [{"slice": 0, "reason": "No ring of tissue was seen."}, {"slice": 1, "level": "mid", "doubt_mm": 0.62}]
    result = replace(
        phantom_result,
        alignment=replace(phantom_result.alignment, rejected=tuple(reasons)),
        settings={**phantom_result.settings, "case": "<b>7</b>"},
        checks={"outlines": outlines, "carried": {"phase": "diastole"}},
    )
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h1>Cardiac fiber report: &lt;b&gt;7&lt;/b&gt;</h1>" in page
    assert all(words in page for words in ("found automatically", "carried to the anatomy", "No ring of tissue"))
    assert figure_texts["outlines"][:4] == ["Slice 0", "not used", "Slice 1", "mid, ±0.6 mm"]
    assert figure_texts["rejected"] == [f"Slice 2, volume {scan.images[44].volume}, b = 450", "signal dropout"]
    assert "Slice 3: 1 of 15 images rejected" in page
    sheet = Image.open(io.BytesIO(base64.b64decode(re.findall('jpeg;base64,([^"]*)', page)[-1])))
    kept, rejected = (sheet.getpixel((40, y)) for y in (1, sheet.height - 2))
    assert rejected[0] > rejected[1] + 100 and abs(kept[0] - kept[1]) < 20


def test_a_report_is_redrawn_with_the_users_ranges_as_svg_and_png(tmp_path, result_folder, figure_texts):
    folder = shutil.copytree(result_folder, tmp_path / "result", ignore=shutil.ignore_patterns("maps"))
    redraw_report(folder, ranges={"MD": ("1.25", 1.75)})
    assert {"1.25", "1.75"} <= set(figure_texts["maps"])
    assert {"1.25", "1.75"} <= set(re.findall(">(.{4})<", (folder / "figures/tensor_bullseyes.svg").read_text("utf-8")))
    image = Image.open(folder / "figures" / "tensor_bullseyes.png")
    assert (image.width, round(image.info["dpi"][0])) == (3000, 300)
    assert json.loads((folder / "summary.json").read_text())["ranges"] == {"md": [1.25, 1.75]}


def test_every_output_has_the_same_warnings_and_names_the_version_that_fitted(
    tmp_path, phantom_result, monkeypatch, capsys
):
    monkeypatch.setattr(Gallery, "show", lambda *_: "")
    monkeypatch.setattr("CardiacFiberLib.measures.study.Measures.notes", ("Fat overlaps the wall.",))
    field = phantom_result.field
    flat = replace(field, fiber=field.ventricle.frame[:, 0], tensor=None)
    notes = (Note("deformed", "From the scan."), Note("steam_scaled", "A mere remark."))
    result = replace(phantom_result, field=flat, notes=notes, program_version="0.0.7")
    assert [warning.split()[0] for warning in result.warnings] == ["From", "Fat", "The"]
    save_result(result, tmp_path / "result", report=False)
    monkeypatch.setattr("CardiacFiberLib.measures.study.Measures.notes", ("Only in the cropped images.",))
    assert cf.load_result(tmp_path / "result").warnings == result.warnings
    codes = [note.code for note in cf.load_result(tmp_path / "result").messages]
    assert codes == ["deformed", "steam_scaled", "other", "flat_helix"]
    assert json.loads((tmp_path / "result" / "results.json").read_text())["warnings"] == list(result.warnings)
    describe_result(tmp_path / "result", Console())
    assert capsys.readouterr().err.splitlines() == [f"Warning: {with_options(warning)}" for warning in result.warnings]
    page = html.unescape(cf.report(tmp_path / "result").read_text(encoding="utf-8"))
    assert "".join(f"<li>{in_words(warning)}</li>" for warning in result.warnings) + "</ul>" in page.replace("\n", "")
    assert "<h3>Notes</h3><ul><li>A mere remark.</li></ul>" in page
    assert "<span>Synthetic</span>" in page
    assert "The analysis used CardiacFiber 0.0.7;" in page

    (tmp_path / "result" / "report.html").write_text("annotated")
    with pytest.raises(cf.InputError, match=r"report\.html .* edited"):
        cf.report(tmp_path / "result")


def test_a_page_saved_into_a_result_goes_with_that_result(tmp_path, phantom_field, monkeypatch):
    monkeypatch.setattr(
        sys.modules[write_report.__module__], "write_report", lambda _, path, **__: path.write_text("page")
    )
    result = Result(replace(phantom_field, tensor=None), None, None, {}, {}, ())
    save_result(result, tmp_path, report=False)
    assert cf.report(tmp_path, tmp_path / "report.html").is_file()
    save_result(result, tmp_path, overwrite=True, report=False)
    assert not (tmp_path / "report.html").exists()


def test_a_measure_without_values_gets_no_profile(phantom_result):
    wall, pixels = (
        replace(one, values={**one.values, "e2a": np.full(len(one), np.nan)})
        for one in (phantom_result.measures.wall, phantom_result.measures.pixels)
    )
    labels = [axes.get_ylabel() for axes in draw_profiles(wall, pixels, colour_scales({})).axes]
    assert [label.split()[0] for label in labels] == ["Helix", "TA", "MD", "FA"]


def test_the_ends_of_a_narrowed_helix_scale_have_different_colours():
    scale = colour_scales(checked_ranges({"helix_angle": (-60, 60)}))["helix_angle"]
    (_, _, blue), (red, _, _) = colours(scale, np.array([-75.0, 75.0]))
    assert (blue, red) == (to_rgb("#2c63b8")[2], to_rgb("#e04a2f")[0])


def test_the_outlines_lie_on_the_wall_of_the_mean_image(phantom_result, result_folder):
    views = slice_views(phantom_result.measures)
    thumbnail = np.asarray(Image.open(result_folder / "outlines.jpg"), float)
    assert thumbnail.shape == (SIZE, 4 * SIZE, 3)
    for view, tile in zip(views[1:], np.split(thumbnail, 4, axis=1)[1:], strict=True):
        image, wall = view.image[::2, ::2], (view.depth > 0) & (view.depth < 1)
        assert np.percentile(image[wall], 2) > 0.22
        assert np.median(image[view.depth < -0.3]) < 0.22
        coloured = (tile[..., 0] - tile[..., 2] > 50)[::2, ::2]
        assert np.abs(np.abs(view.depth[coloured] - 0.5) - 0.5).mean() < 0.08
