"""Atlases of five noisy phantoms, fitted to a sixth."""

from dataclasses import replace

import numpy as np
import pytest

from CardiacFiberLib.anatomy.ventricle import RIGHT_WALL
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators.lowrank.atlas import Extent, save_atlas
from CardiacFiberLib.estimators.lowrank.building import ModelSettings, atlas_of, check_population, member_of
from CardiacFiberLib.estimators.lowrank.estimator import atlas_mean, fit_heart
from CardiacFiberLib.estimators.lowrank.evaluation import coarse_scans, leave_one_out
from CardiacFiberLib.estimators.lowrank.heart import heart_from_field
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers, fibers_from_angles
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.scanner import simulate_scan


def scored(field, truth):
    """The mean error, and the share of the wall whose cone holds the truth."""
    error, volumes = angle_between(field.fiber, truth.fiber), truth.ventricle.node_volumes()
    return np.average(error, weights=volumes), np.average(error <= field.uncertainty, weights=volumes)


def with_helix(field, change):
    helix, transverse = angles_from_fibers(field.ventricle.frame, field.fiber)
    return FiberField(field.ventricle, fibers_from_angles(field.ventricle.frame, change(helix), transverse))


def only(field, where):
    return FiberField(field.ventricle, field.fiber * where[:, None])


def test_a_noisy_field_is_denoised_with_honest_cones(atlas, noisy_fields, true_fields):
    fitted = fit_heart(atlas, heart_from_field(noisy_fields[5]))
    error, held = scored(fitted, true_fields[5])
    assert error < 3 and held > 0.85
    assert fitted.uncertainty.mean() < 4 * error
    assert fitted.measured.all()
    assert fitted.arrays["difference"] == pytest.approx(angle_between(fitted.fiber, noisy_fields[5].fiber), abs=1e-3)


def test_the_mean_is_marked_as_not_measured_and_is_less_sure_than_a_fit(atlas, noisy_fields, true_fields):
    mean = atlas_mean(atlas, true_fields[5].ventricle)
    error, held = scored(mean, true_fields[5])
    assert error < 7 and held > 0.8
    assert not mean.measured.any()
    assert mean.uncertainty.mean() > fit_heart(atlas, heart_from_field(noisy_fields[5])).uncertainty.mean()


def test_one_slab_is_completed_and_the_rest_is_marked(atlas, noisy_fields, true_fields):
    level = noisy_fields[5].ventricle.longitudinal
    fitted = fit_heart(atlas, heart_from_field(only(noisy_fields[5], np.abs(level - 0.5) < 0.06)))
    assert scored(fitted, true_fields[5])[0] < scored(atlas_mean(atlas, fitted.ventricle), true_fields[5])[0]
    assert fitted.measured[np.abs(level - 0.5) < 0.05].all() and not fitted.measured[level > 0.8].any()
    assert np.isnan(fitted.arrays["difference"][level > 0.8]).all()
    assert fitted.uncertainty[level > 0.9].mean() > fitted.uncertainty[fitted.measured].mean()


def test_a_heart_unlike_the_atlas_gets_a_warning_and_wider_cones(atlas, true_fields):
    around = true_fields[5].ventricle.circumferential
    strange = with_helix(true_fields[5], lambda helix: helix + 0.35 * np.sin(8 * np.pi * around))
    fitted = fit_heart(atlas, heart_from_field(strange))
    assert any("unlike the atlas" in note for note in fitted.notes)
    assert scored(fitted, strange)[1] > 0.9


def test_a_mirrored_heart_is_not_passed_off_as_a_normal_one(atlas, true_fields):
    mirrored = with_helix(true_fields[5], np.negative)
    with pytest.raises(InputError, match="cannot describe this heart"):
        fit_heart(atlas, heart_from_field(mirrored))


def test_the_right_wall_is_left_to_the_rule(atlases, true_fields):
    ventricle = true_fields[5].ventricle
    right = ventricle.circumferential > 0.9
    field = atlas_mean(atlases["pgd"], replace(ventricle, region=np.where(right, RIGHT_WALL, ventricle.region)))
    assert field.helix_angle[right] == pytest.approx(60 - 120 * ventricle.depth[right], abs=1e-3)
    assert (field.uncertainty[right] == 90).all() and field.uncertainty[~right].max() < 45


@pytest.fixture(scope="module")
def two_slices(family, true_fields):
    """Three scans, since the noise of one changes either error by more than the atlas gains."""
    scans = [simulate_scan(family[5], "clinic", slices=2, repeats=1, seed=seed).scan for seed in range(3)]
    return scans, [scored(fit_scan(scan, true_fields[5].ventricle).field, true_fields[5])[0] for scan in scans]


def test_two_slices_with_an_atlas_beat_two_without(atlas, two_slices, true_fields, tmp_path):
    save_atlas(atlas, tmp_path / "atlas.npz")
    (scans, errors_without), settings = two_slices, FitSettings(atlas=tmp_path / "atlas.npz")
    fields = [fit_scan(scan, true_fields[5].ventricle, settings).field for scan in scans]
    errors, held = np.transpose([scored(field, true_fields[5]) for field in fields])
    assert errors.mean() < min(7, np.mean(errors_without))
    assert held.min() > 0.8
    assert 0.1 < fields[0].measured.mean() < 0.8


WHOLE, RING = Extent(True, (0.0, 1.0), 3.5), Extent(False, None, 0.7)


@pytest.mark.parametrize(
    ("atlas_extent", "heart_extent"),
    [
        (RING, WHOLE),
        (WHOLE, RING),
        (RING, Extent(False, None, 2.0)),
        (Extent(False, (0.3, 0.6), 0.7), Extent(False, (0.6, 0.9), 0.7)),
    ],
)
def test_an_atlas_does_not_hold_a_part_that_it_has_not_seen_or_cannot_place(atlas_extent, heart_extent):
    assert atlas_extent.span_of(heart_extent) is None


def test_a_ring_of_known_level_takes_its_own_part_of_a_whole_atlas(true_fields):
    ventricle = true_fields[5].ventricle
    marks = ventricle.landmarks
    level = (ventricle.points - marks.apex) @ marks.axis / np.linalg.norm(marks.base - marks.apex)
    ends = [ventricle.longitudinal[np.abs(level - end) < 0.02].mean() for end in (0.35, 0.7)]
    assert WHOLE.span_of(Extent(False, (0.35, 0.7), 1.0)) == pytest.approx(ends, abs=0.05)


def test_a_ring_of_unknown_level_is_asked_for_it(atlases, true_fields):
    with pytest.raises(InputError, match="`levels=`"):
        atlas_mean(atlases["pgd"], replace(true_fields[5].ventricle, closed_apex=False))


def test_where_no_training_heart_had_fibers_the_atlas_says_so(noisy_fields, true_fields):
    basal = [heart_from_field(only(field, field.ventricle.longitudinal > 0.52)) for field in noisy_fields[:2]]
    atlas = atlas_of([member_of(heart, with_grid=False) for heart in basal], ModelSettings())
    field = atlas_mean(atlas, true_fields[5].ventricle)
    assert (field.uncertainty[field.ventricle.longitudinal < 0.45] == 90).all()
    assert field.uncertainty[field.ventricle.longitudinal > 0.55].max() < 45
    assert any("extrapolated" in note for note in field.notes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: FiberField(replace(f.ventricle, closed_apex=False), f.fiber), "coverage does not match.*a ring"),
        (lambda f: only(f, f.ventricle.longitudinal > 0.7), "coverage does not match: odd has fibers in only 33%"),
        (lambda f: with_helix(f, np.negative), "helix of odd turns the other way"),
        (lambda f: only(f, f.ventricle.depth < 0.05), "only one depth"),
    ],
)
def test_hearts_that_do_not_belong_together_are_refused(members, noisy_fields, spoil, message):
    with pytest.raises(InputError, match=message):
        check_population([*members[:2], member_of(heart_from_field(spoil(noisy_fields[5]), "odd"), with_grid=False)])


def test_a_heart_given_twice_is_refused_whatever_its_signs(members, noisy_fields):
    again = heart_from_field(FiberField(noisy_fields[0].ventricle, -noisy_fields[0].fiber), "again")
    with pytest.raises(InputError, match="heart 1 and again hold the same fibers"):
        check_population([*members[:2], member_of(again, with_grid=False)])


def test_coarse_scans_hold_eight_millimetre_slices(true_fields):
    ventricle = true_fields[0].ventricle
    scans, length = coarse_scans(heart_from_field(true_fields[0])), np.ptp(ventricle.points @ ventricle.landmarks.axis)
    assert len(scans) == min(length // 8, 11)
    share = scans[3].weights.sum() / ventricle.node_volumes().sum()
    assert share == pytest.approx(4 * 8 / length, rel=0.15)


def test_a_heart_left_out_has_no_part_in_its_own_atlas(members, true_fields):
    around = true_fields[5].ventricle.circumferential
    marked = heart_from_field(with_helix(true_fields[5], lambda helix: helix + 0.4 * np.sin(10 * np.pi * around)))
    population = [*members[:2], member_of(marked, with_grid=True)]
    evaluation = leave_one_out(population, [[]] * 3, [ModelSettings("pgd"), ModelSettings("pod")])
    left_out = [score.median for score in evaluation.scores if score.series == "whole" and score.heart == 3]
    assert len(left_out) == 2 and min(left_out) > 12
    for method in ("pgd", "pod"):
        atlas = atlas_of(population, ModelSettings(method))
        assert atlas.held_out.errors[2] > 12
        assert fit_heart(atlas, marked).parameters["median_difference_after"] < 6
