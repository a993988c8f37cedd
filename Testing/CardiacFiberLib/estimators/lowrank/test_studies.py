"""Atlases of a study: which cases it gives, and how hearts count that were measured in slices."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from benchmarks.cohorts import write_listed_study

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.atlas.hearts import HeartFile, read_heart
from CardiacFiberLib.atlas.studies import study_choices, study_hearts
from CardiacFiberLib.cli import main
from CardiacFiberLib.estimators.lowrank.building import ModelSettings, atlas_of, member_of
from CardiacFiberLib.estimators.lowrank.estimator import atlas_mean, fit_heart, in_added_wall
from CardiacFiberLib.estimators.lowrank.evaluation import coarse_scans
from CardiacFiberLib.estimators.lowrank.heart import SLICES, heart_from_field, heart_from_points
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers, fibers_from_angles
from CardiacFiberLib.field.field import MEASURED, FiberField
from CardiacFiberLib.simulation.heart import label_image, to_world

CASES = [
    # case, subject, group, phase, visit, and how it ended
    ("a-es", "a", "Control", "ES", "baseline", "done"),
    ("a-ed", "a", "", "end-diastole", "baseline", "done"),
    ("a-later", "a", "Control", "ES", "6 months", "done"),
    ("b-es", "b", "control", "systole", "", "done"),
    ("b-again", "b", "control", "systole", "baseline", "done"),
    ("c-es", "c", "control", "systole", "baseline", "failed"),
    ("d-es", "d", "control", "systole", "baseline", "excluded"),
    ("e-es", "e", "HCM", "systole", "baseline", "done"),
    ("e-ed", "e", "HCM", "diastole", "baseline", "done"),
]


def turned(field, degrees, where=True):
    helix, transverse = angles_from_fibers(field.ventricle.frame, field.fiber)
    return replace(
        field, fiber=fibers_from_angles(field.ventricle.frame, helix + np.radians(degrees) * where, transverse)
    )


def in_slices(field, levels=(0.35, 0.6, 0.85), cone=10.0):
    """The field as a fit of slices gives it, with nonsense between them."""
    measured = np.abs(field.ventricle.longitudinal[:, None] - levels).min(axis=1) < 0.05
    return replace(turned(field, 70, ~measured), measured=measured, uncertainty=np.full(len(measured), cone))


def built(fields, method="pgd"):
    hearts = [replace(heart_from_field(field), kind=SLICES) for field in fields]
    return atlas_of([member_of(heart, with_grid=method == "pod") for heart in hearts], ModelSettings(method, modes=3))


def errors(field, truth):
    return angle_between(field.fiber, truth.fiber)


@pytest.fixture(scope="module")
def study(tmp_path_factory, true_fields):
    fields = [turned(in_slices(true_fields[n % 5]), n // 5) for n in range(len(CASES))]
    return write_listed_study(CASES, fields, tmp_path_factory.mktemp("Doe") / "study")


@pytest.mark.parametrize(
    ("choice", "cases", "codes"),
    [
        ({}, "a-es b-es e-es", "atlas_first_visit atlas_one_phase atlas_groups_pooled cases_left_out"),
        ({"group": "CONTROL", "phase": "End systole", "visit": "Baseline"}, "a-es b-es", "cases_left_out"),
        ({"group": "control", "phase": "ED"}, "a-ed", ""),
        ({"visit": "6_months"}, "a-later", ""),
    ],
)
def test_a_study_gives_each_subject_once_in_one_phase_and_visit(study, choice, cases, codes):
    chosen = study_hearts(study, **choice)
    assert [folder.name for folder in chosen.folders] == cases.split()
    assert [note.code for note in chosen.notes] == codes.split()


def test_what_a_study_does_not_give_is_counted(study):
    assert study_hearts(study).notes[-1].count("1 case") == 3
    assert [(one.title, len(one.folders)) for one in study_choices(study)][-2:] == [
        ("all subjects, diastole, baseline", 2),
        ("all subjects, systole, baseline", 3),
    ]


def test_an_atlas_of_a_study_names_its_group_but_no_case(study, true_fields, tmp_path):
    assert main(["atlas", "build", study, "--group", "control", "--modes", "2", "--out", tmp_path / "atlas.npz"]) == 0
    atlas = cf.load_atlas(tmp_path / "atlas.npz")
    assert (len(atlas.hearts), atlas.description) == (2, "From a study: Control, systole, baseline.")
    assert atlas.from_slices and atlas.held_out.measurement == pytest.approx(10)
    with np.load(tmp_path / "atlas.npz") as file:
        assert not any(name in str(file["atlas"]) for name in ("Doe", "a-es", "b-es"))
    assert errors(atlas_mean(atlas, true_fields[5].ventricle), true_fields[5]).mean() < 8


def test_a_study_is_evaluated_from_its_own_slices(study, tmp_path):
    assert main(["atlas", "evaluate", study, "--method", "pod", "--no-report", "--out", tmp_path / "out"]) == 0
    with (tmp_path / "out" / "errors.csv").open() as file:
        assert {row["count"] for row in csv.DictReader(file) if row["series"] == "slices"} == {"1", "2", "3"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["build", "STUDY", "--group", "dcm"], "--group: Control, HCM"),
        (["build", "STUDY", "--phase", "stress"], "--phase: systole, diastole"),
        (["build", "STUDY", "--group", "hcm"], "gives 1 heart of HCM"),
        (["build", "CASE", "CASE", "--phase", "systole"], "among a study's cases"),
        (["coordinates", "STUDY"], "is a study"),
    ],
)
def test_a_choice_that_a_study_cannot_meet_is_explained(study, tmp_path, capsys, words, message):
    words = [{"STUDY": study, "CASE": study / "a-es"}.get(word, word) for word in words]
    assert main(["atlas", *words, "--out", tmp_path / "atlas.npz", "--json"]) == 1
    assert message in json.loads(capsys.readouterr().out.splitlines()[-1])["message"]
    assert not any(tmp_path.iterdir())


def test_a_fit_counts_only_within_its_slices(phantom_result, result_folder):
    measured = phantom_result.measures.points["fiber_source"] == MEASURED
    assert 0.2 < measured.mean() < 0.6
    for source in (phantom_result, HeartFile(result_folder), HeartFile(result_folder / "fibers.vtu")):
        heart = read_heart(source, "")
        assert heart.in_slices and heart.positions == pytest.approx(phantom_result.field.ventricle.points[measured])
    assert len(coarse_scans(heart)) == 4


def test_an_atlas_s_mean_is_no_heart_to_learn_from(atlases, true_fields):
    with pytest.raises(cf.InputError, match="no measured fibers"):
        read_heart(atlas_mean(atlases["pgd"], true_fields[0].ventricle), "the mean")


@pytest.mark.parametrize("method", ["pgd", "pod"])
def test_a_heart_counts_by_its_cones_and_only_where_it_was_measured(true_fields, method):
    sound, truth = [in_slices(field) for field in true_fields[:3]], true_fields[5]
    level = truth.ventricle.longitudinal

    def pull(field, at):
        """By how many degrees a fourth heart turns the atlas's mean at a level."""
        mean = atlas_mean(built([*sound, field], method), truth.ventricle)
        return np.array([np.median((mean.helix_angle - before.helix_angle)[np.abs(level - one) < 0.03]) for one in at])

    before = atlas_mean(built(sound, method), truth.ventricle)
    assert errors(before, truth).mean() < 7 and np.mean(errors(before, truth) < before.uncertainty) > 0.95
    assert before.uncertainty[level < 0.1].mean() > before.uncertainty[np.abs(level - 0.6) < 0.1].mean() + 5
    odd = turned(true_fields[3], 24)
    assert pull(in_slices(odd), [0.6]) == pytest.approx([6], abs=2)
    assert pull(in_slices(odd, cone=70), [0.6]) == pytest.approx([0], abs=1)
    basal, apical = pull(in_slices(odd, [0.85]), [0.85, 0.35])
    assert basal > 4 and abs(apical) < 2


def test_rings_are_placed_at_their_levels_in_a_whole_ventricle(family, true_fields):
    """Two rings are cut from a heart whose helix is turned in its basal half."""
    phantom, whole = family[0], true_fields[0].ventricle
    base, apex = whole.landmarks.base, whole.landmarks.apex

    def level(points):
        return (points - apex) @ (base - apex) / np.sum((base - apex) ** 2)

    def field(wall):
        return turned(FiberField(wall, phantom.fiber(wall.points)), 25, level(wall.points) > 0.55)

    labels, affine = label_image(phantom, 1.5, short_axis=True)
    levels = level(to_world(affine, np.indices(labels.shape).reshape(3, -1).T)).reshape(labels.shape)
    rings = [
        ventricle_from_labels(labels * (np.abs(levels - middle) < 0.1), affine, mesh_size=3.5, base=base, apex=apex)
        for middle in (0.35, 0.75)
    ]
    error = errors(atlas_mean(built(map(field, rings)), whole), field(whole))
    for middle in (0.35, 0.75):
        assert np.median(error[np.abs(level(whole.points) - middle) < 0.07]) < 4


def test_added_wall_takes_the_atlas_s_fibers_and_the_ring_keeps_its_own(atlases, true_fields):
    fitted = fit_heart(atlases["pgd"], heart_from_field(true_fields[5]))
    level = fitted.ventricle.longitudinal
    added = np.abs(level - 0.6) > 0.1
    continued = replace(turned(fitted, 30), ventricle=replace(fitted.ventricle, added=added))
    field = in_added_wall(atlases["pgd"], continued)
    assert np.array_equal(field.fiber[~added], continued.fiber[~added])
    assert errors(field, fitted)[level < 0.25].max() < 0.1
    assert (field.uncertainty >= continued.uncertainty).all()


def test_dense_samples_are_placed_as_sparse_ones_are(true_fields):
    ventricle, rng = true_fields[0].ventricle, np.random.default_rng(0)
    count = len(ventricle.tetrahedra) + 1000
    positions = rng.choice(ventricle.points, count) + rng.normal(0, 1, (count, 3))
    fibers = np.tile([0.6, 0.0, 0.8], (count, 1))
    dense, few = (heart_from_points(ventricle, positions[:n], fibers[:n], np.ones(n)) for n in (count, 3000))
    assert np.array_equal(dense.positions[: len(few.positions)], few.positions)
    assert dense.samples.local[: len(few.samples)] == pytest.approx(few.samples.local, abs=1e-3)
