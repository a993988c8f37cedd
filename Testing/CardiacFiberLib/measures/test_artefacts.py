"""Artefacts that recur in every repeat are corrected or marked."""

from dataclasses import replace

import numpy as np
import pytest

from CardiacFiberLib.measures.artefacts import LossRegression, Neighbourhoods, find_artefacts
from CardiacFiberLib.measures.slices import RESTORED_LOSS
from CardiacFiberLib.measures.study import Measures


def marked(measures, word):
    return [row for row in measures.segment_rows if word in row["caution"]]


def test_a_loss_along_the_long_axis_is_found_and_corrected(measured):
    measures = measured(axial_loss=0.2)
    row = measures.wall_row
    assert measures.images.loss == pytest.approx(-np.log(0.8) / 0.45, rel=0.15)
    assert [row["md"], row["fa"]] == pytest.approx([1.45, 0.36], rel=0.04)
    assert abs(row["e2a"] - 25) < row["e2a_ci95"] < 11
    assert row["caution"] == "signal loss"
    assert "long axis" in measures.notes[0]
    refitted = replace(measures.field, parameters={RESTORED_LOSS: measures.images.loss})
    assert Measures(refitted, measures.scan, measures.alignment).images.loss_angle < 7 < measures.images.loss_angle
    assert Measures(measures.field, measures.images.scan, measures.alignment).images.loss == 0


def test_segments_under_fat_are_marked_and_their_intervals_hold(measured):
    measures = measured(residual_fat=0.3)
    low = [row for row in measures.segment_rows if row["md"] and row["md"] < 1.3]
    assert low
    assert all("fat" in row["caution"] and row["md"] + row["md_ci95"] > 1.45 for row in low)
    assert len(marked(measures, "fat")) < len([row for row in measures.segment_rows if row["md"]])
    assert str(low[0]["segment"]) in measures.notes[0]


def test_a_distorted_wall_is_marked_and_its_cones_are_widened(measured, plain):
    measures = measured(local_distortion=4.0)
    rows = marked(measures, "distortion")
    assert rows
    assert all("infer" in row["name"] for row in rows)
    assert max(row["helix_angle_mid_ci95"] for row in rows) > 8
    cones, segment = measures.field_with_wider_cones().uncertainty, measures.field.ventricle.aha_segment
    assert cones[segment == 11].max() > 25
    assert cones[segment == 8].mean() < 5.5
    assert plain.field_with_wider_cones() is plain.field


def artefacts_with(measures, **values):
    around = Neighbourhoods(
        [own.samples.values["cell"] for own in measures.slices], [measures.scan.images[0].spacing] * 2
    )
    return find_artefacts(replace(measures.pixels, values={**measures.pixels.values, **values}), around)


def test_a_low_md_is_fat_only_if_the_anisotropy_is_low_too(plain):
    values, fall = plain.pixels.values, np.where(plain.pixels.segment == 11, 0.75, 1)
    tensor, gap = fall[:, None, None] * values["tensor"], fall * values["fiber_gap"]
    assert not artefacts_with(plain, tensor=tensor)["fat"].any()
    assert artefacts_with(plain, tensor=tensor, fiber_gap=gap)["fat"][fall < 1].mean() > 0.7


def test_noise_is_not_taken_for_distortion(plain):
    values, noise = plain.pixels.values, np.random.default_rng(0).normal(size=(2, len(plain.pixels)))
    noisy = {
        "helix_angle": values["helix_angle"] + 30 * noise[0],
        "fa": values["fa"] * (1 + 0.3 * noise[1]),
    }
    assert not artefacts_with(plain, **noisy)["helix_offset"].any()


def test_an_anisotropy_that_follows_the_helix_in_one_sector_only_is_no_loss(plain):
    pixels, ventricle = plain.pixels, plain.field.ventricle
    axis = ventricle.frame[pixels.values["node"]] @ ventricle.landmarks.axis
    for where, expected in ((pixels.circumferential < 1, True), (pixels.circumferential < 0.25, False)):
        tensor = pixels.values["tensor"] + (0.6 * where)[:, None, None] * axis[:, :, None] * axis[:, None]
        changed = replace(pixels, values={**pixels.values, "tensor": tensor})
        assert LossRegression(changed, ventricle).shows_loss() == expected
