"""The Python interface: objects in place of files, signatures, and a result in a notebook."""

import ast
import csv
import inspect
import json
from dataclasses import fields, replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from matplotlib.figure import Figure

import CardiacFiberLib as cf
from CardiacFiberLib.settings import FitKeywords
from CardiacFiberLib.simulation.acquisition import Acquisition, AcquisitionKeywords


def test_a_nibabel_image_gives_the_ventricle_of_its_file(phantom_labels, phantom_ventricle):
    labels, affine = phantom_labels
    wall = cf.load_ventricle(nibabel.Nifti1Image(labels.astype(float), affine), mesh_size=3.5)
    assert wall.points == pytest.approx(phantom_ventricle.points, abs=1e-2)
    assert cf.fit(anatomy=wall, method="rule").field.ventricle is wall
    with pytest.raises(cf.InputError, match=r"^The label image"):
        cf.fit(anatomy=nibabel.Nifti1Image(np.zeros((9, 9, 9), np.uint8), np.eye(4)), method="rule")


def test_what_an_object_would_ignore_is_refused(phantom_scan, phantom_ventricle):
    scan = phantom_scan.scan
    with pytest.raises(cf.InputError, match=r"`slice_thickness=`.*read_scan"):
        cf.fit(scan, phantom_ventricle, slice_thickness=5)
    with pytest.raises(cf.InputError, match=r"`rv_insertion=`.*load_ventricle"):
        cf.fit(scan, phantom_ventricle, rv_insertion=(1, 2, 3))
    with pytest.raises(cf.InputError, match="from_arrays"):
        cf.fit(np.ones((4, 4, 1, 7)), phantom_ventricle)
    with pytest.raises(cf.InputError, match="Nifti1Image"):
        cf.fit(scan, np.ones((4, 4, 4)))


@pytest.mark.parametrize(
    ("function", "typed", "meant"),
    [("fit", "metod", "method"), ("load_ventricle", "meshsize", "mesh_size"), ("transfer", "sheet", "sheets")],
)
def test_a_mistyped_keyword_is_answered_with_the_right_one(function, typed, meant):
    assert meant in inspect.signature(getattr(cf, function)).parameters
    with pytest.raises(cf.InputError, match=f"'{typed}'. Did you mean '{meant}'"):
        getattr(cf, function)(**{typed: 1})


def test_type_checkers_see_every_setting_and_every_public_name():
    assert set(FitKeywords.__annotations__) == {field.name for field in fields(cf.FitSettings)}
    assert set(AcquisitionKeywords.__annotations__) == {field.name for field in fields(Acquisition)}
    imports = [node for node in ast.walk(ast.parse(Path(cf.__file__).read_text())) if isinstance(node, ast.ImportFrom)]
    seen = {name.asname: f"{node.module}.{name.name}" for node in imports for name in node.names if name.asname}
    assert seen == cf._PUBLIC


def test_a_results_tables_are_those_of_its_files(phantom_result, result_folder):
    loaded = cf.load_result(result_folder)
    assert loaded.summary == json.loads((result_folder / "results.json").read_text())["summary"]
    assert loaded.summary == pytest.approx(phantom_result.summary)
    with (result_folder / "segments.csv").open(encoding="utf-8") as file:
        assert list(phantom_result.segments[0]) == next(csv.reader(file))
    for stored, row in zip(loaded.segments, phantom_result.segments, strict=True):
        assert stored == pytest.approx(row, abs=1e-4)


def test_objects_are_short_in_a_notebook(phantom_result):
    result = replace(phantom_result, settings={"case": "<b>"}, notes=("A < B.",))
    assert all(len(repr(one)) < 200 for one in (result, result.scan, result.field, result.field.ventricle))
    page = result._repr_html_()
    assert all(words in page for words in ("&lt;b&gt;", "A &lt; B.", f"<td>{result.summary['fa']:.2f}</td>"))


@pytest.mark.parametrize("projection", [None, "polar"])
def test_a_bullseye_has_the_anterior_wall_on_top_and_the_septum_on_the_left(phantom_result, projection):
    result = replace(phantom_result)
    vars(result)["segments"] = [{"segment": number, "md": number / 10} for number in range(1, 18)]
    axes = Figure().add_subplot(projection=projection)
    assert result.plot_bullseye("md", axes, limits=(0, 2)) is axes
    places = {text.get_text(): text.get_position() for text in axes.texts}
    assert places["0.10"] == pytest.approx((0.5, 0.9375))
    assert places["1.40"] == pytest.approx((0.3125, 0.5))
    assert axes.figure.axes[1].get_ylim() == (0, 2)
    with pytest.raises(cf.InputError, match="helix_angle_endo"):
        result.plot_bullseye("helix", axes)
