"""The clinical measures, their files, and the report."""

import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.report.page import write_report
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan
from CardiacFiberLib.workflows.fit.pipeline import fit_scan


def measures_of(heart, **scan):
    ventricle = ventricle_from_labels(*label_image(heart, 1.5), mesh_size=3.5)
    result = fit_scan(simulate_scan(heart, "clinic", **scan).scan, ventricle)
    return Measures(result.field, result.scan, result.alignment)


def test_wall_thickness_changes_no_measure_but_anisotropy_does():
    changes = ({"thickness": 7.5}, {"thickness": 14.0}, {"thickness": 7.5, "diffusivities": (1.96, 1.35, 1.04)})
    hearts = [make_phantom("clinic", **change) for change in changes]
    thin, thick, weak = (measures_of(heart, slices=3, repeats=1, noise=3.0).wall_row for heart in hearts)
    assert thin["md"] == pytest.approx(thick["md"], rel=0.025)
    assert thin["fa"] == pytest.approx(thick["fa"], abs=0.015)
    assert thin["fa"] - weak["fa"] == pytest.approx(0.05, abs=0.015)


def test_fibrosis_shows_in_its_segment():
    rows = [row for row in measures_of(make_phantom("fibrosis")).segment_rows if row["md"]]
    high, low = max(rows, key=lambda row: row["md"]), min(rows, key=lambda row: row["fa"])
    assert high["name"] == low["name"] == "mid inferolateral"
    assert high["md"] > 1.55
    assert low["fa"] < 0.33


def test_segments_that_no_slice_covers_are_blank(phantom):
    rows = measures_of(phantom, slices=(0.55,)).segment_rows
    assert [row["segment"] for row in rows if row["md"] is not None] == list(range(7, 13))
    assert (rows[0]["source"], rows[0]["helix_angle_endo"]) == ("not covered", None)
    assert rows[7]["helix_angle_mid_ci95"] > 0


def test_the_rules_table_is_its_closed_form_and_claims_no_tensor(phantom_ventricle):
    row = Measures(fit_rule(phantom_ventricle)).wall_row
    assert [row[f"helix_angle_{layer}"] for layer in ("endo", "mid", "epi")] == pytest.approx([40, 0, -40], abs=2)
    assert row["helix_slope"] == pytest.approx(-1.2, abs=0.01)
    assert (row["md"], row["e2a"], row["source"]) == (None, None, "no scan")


def test_nominal_b_values_give_no_md(phantom_result):
    measures = Measures(phantom_result.field, replace(phantom_result.scan, exact_b=False), phantom_result.alignment)
    assert measures.wall_row["md"] is None
    assert all(row["md"] is None for row in measures.slice_rows)
    assert measures.wall_row["fa"] == pytest.approx(0.36, abs=0.03)


def test_the_maps_lie_on_the_anatomys_grid_and_on_the_slices(result_folder, phantom_labels, phantom_scan):
    image = nibabel.load(result_folder / "maps" / "anatomy" / "md.nii.gz")
    values = image.get_fdata()
    assert np.allclose(image.affine, phantom_labels[1], atol=1e-3)
    assert np.mean(np.isfinite(values) != (phantom_labels[0] == 1)) < 0.01
    assert np.nanmean(values) == pytest.approx(1.45, rel=0.05)
    for kind in ("slices", "slices_unsmoothed"):
        image = nibabel.load(result_folder / "maps" / kind / "fa.nii.gz")
        assert np.allclose(image.affine[:, [0, 1, 3]], phantom_scan.scan.images[0].affine[:, [0, 1, 3]], atol=1e-3)
        assert np.nanmean(image.get_fdata()) == pytest.approx(0.36, abs=0.04)


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path, phantom_result):
    hostile = "<script>alert(1)</script>"
    result = replace(phantom_result, warnings=(hostile,), settings={**phantom_result.settings, "phase": hostile})
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.index("&lt;script") < page.index("<img")
    assert all(source.startswith("data:") for source in re.findall(r'src="(.{5})', page))
    assert "research use only" in page.lower()
    assert "Nagler" in page


def test_a_slice_across_the_base_does_not_bias_md(phantom, phantom_labels):
    labels, affine = phantom_labels
    ventricle = ventricle_from_labels((labels == 1).astype(np.uint8), affine, mesh_size=3.5)
    scan = simulate_scan(phantom, "clinic", slices=(0.3, 0.6, 1.0), repeats=1, b_values=(0, 450), seed=0).scan
    result = fit_scan(scan, ventricle)
    assert Measures(result.field, result.scan, result.alignment).wall_row["md"] == pytest.approx(1.45, rel=0.03)
