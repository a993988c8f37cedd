"""The tables, their averages and the maps."""

import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.estimators.wall_noise import Component, WallNoise
from CardiacFiberLib.field.correspondence import WallLayout
from CardiacFiberLib.field.field import INFERRED
from CardiacFiberLib.measures.quantities import COLUMNS, MEASURES, SHARES, key_figures
from CardiacFiberLib.measures.samples import Groups
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.measures.wall import column_values, covered_segments
from CardiacFiberLib.report.page import write_report


@pytest.mark.parametrize("seed", range(3))
def test_grouped_averages_are_those_of_each_group_alone(seed):
    rng = np.random.default_rng(seed)
    label, values = rng.choice([1, 2, 4], 300), rng.uniform(0, 90, 300)
    values[rng.random(300) < 0.1] = np.nan
    groups = Groups(label, 6, 1.0 + label, np.zeros(300), {"e2a": values, "md": values})
    for name, average in (("e2a", np.nanmedian), ("md", np.nanmean)):
        wanted = [average(values[label == k]) if k in label else np.nan for k in range(6)]
        assert groups.average(name) == pytest.approx(wanted, nan_ok=True)


def test_every_measure_of_the_table_has_its_columns_and_maps(plain, result_folder):
    assert all(plain.wall_row[name] is not None for name in COLUMNS)
    assert list(plain.segment_rows[0]) == list(plain.wall_row)
    assert {path.name.split(".")[0] for path in (result_folder / "maps").glob("slices*/*")} >= set(MEASURES) - set(
        SHARES
    )
    assert key_figures({"fa": 0.361, "md": None, "e2a": 24.6, "snr": 20}) == {"FA": "0.36", "|E2A|": "25°"}


def test_what_no_slice_covers_is_blank_and_inferred_everywhere(measured):
    measures = measured(slices=(0.55,))
    rows, middle = measures.segment_rows, np.isin(np.arange(1, 18), range(7, 13))
    assert np.array_equal(np.isfinite(column_values(rows, "md")), middle)
    assert np.array_equal(covered_segments(measures.wall), middle)
    assert (rows[0]["source"], rows[0]["helix_angle_endo"]) == ("not covered", None)
    assert rows[7]["helix_angle_mid_ci95"] > 0
    nodes = middle[measures.field.ventricle.aha_segment - 1]
    image = measures.scan.images[0]
    heights = np.abs((measures.field.ventricle.points - image.affine[:3, 3]) @ image.normal)
    assert np.all(measures.points["fiber_source"][~nodes | (heights > 7)] == INFERRED)
    assert np.all(measures.points["fiber_source"][nodes & (heights < 2)] != INFERRED)


def test_the_rules_table_is_its_closed_form_and_claims_no_tensor(phantom_ventricle):
    row = Measures(fit_rule(phantom_ventricle)).wall_row
    assert [row[f"helix_angle_{layer}"] for layer in ("endo", "mid", "epi")] == pytest.approx([40, 0, -40], abs=2)
    assert row["helix_slope"] == pytest.approx(-1.2, abs=0.01)
    assert (row["md"], row["e2a"], row["source"]) == (None, None, "no scan")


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
    result = replace(phantom_result, notes=(hostile,), settings={**phantom_result.settings, "phase": hostile})
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.index("&lt;script") < page.index("<img")
    assert all(source.startswith("data:") for source in re.findall(r'src="(.{5})', page))
    assert "research use only" in page.lower()
    assert "Nagler" in page


def with_errors(field, length_mm, depth_length):
    parameters = {"error_correlation": [{"share": 1.0, "length_mm": length_mm, "depth_length": depth_length}]}
    return replace(field, uncertainty=np.full(len(field.fiber), 20.0), parameters=parameters)


def test_an_error_that_the_whole_wall_shares_does_not_average_out(phantom_field):
    row = Measures(with_errors(phantom_field, 1e6, 1e6)).wall_row
    assert [row["helix_angle_endo_ci95"], row["ta_ci95"]] == pytest.approx(2 * [20 * 1.96 / 2.448], rel=0.01)
    assert row["helix_slope_ci95"] < 1e-3


def test_an_angles_interval_is_the_scatter_of_its_mean_over_random_fields(phantom_field):
    measures = Measures(with_errors(phantom_field, 15.0, 0.4))
    cells = measures.cells.where((measures.cells.layer_numbers == 0) & (np.arange(len(measures.cells)) % 5 == 0))
    place = np.column_stack([cells.circumferential, cells.longitudinal, cells.depth, cells.region])
    noise, rng = (
        WallNoise(WallLayout(phantom_field.ventricle), [Component(1, 15.0, 0.4)], place),
        np.random.default_rng(0),
    )
    errors = 20 / 2.448 * np.hstack([noise.draw(rng) for _ in range(150)])
    for row, own in ((measures.wall_row, cells.segment > 0), (measures.segment_rows[7], cells.segment == 8)):
        means = np.average(errors[own], axis=0, weights=cells.weight[own])
        assert row["helix_angle_endo_ci95"] == pytest.approx(1.96 * means.std(), rel=0.15)


def test_a_segment_that_only_a_slices_fringe_reaches_is_not_covered(measured):
    measures = measured(slices=(0.65,), repeats=1, breathing=0.0)
    rows = [row for row in measures.segment_rows if row["coverage"] > 0.01]
    assert len(rows) > 9
    assert [row["source"] for row in rows].count("scan") == 6
