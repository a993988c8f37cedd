"""Leave-one-heart-out errors against the number of modes and of slices: the paper's figures 3 and 5."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations
from typing import Any

import numpy as np

from ...cores import allowed_cores, thread_map
from ...field.angles import angle_between, fibers_from_angles
from ...messages import Note
from ...processes import second_process, share_calls
from ...progress import Progress, silent, within
from .atlas import training_samples
from .building import FOLDS, Member, ModelSettings, check_count, check_population, fold_of
from .completion import completed
from .fitting import HeldOutError, Posterior, directions, fit_samples, measure_held_out_error, misfit
from .heart import Heart
from .models import PgdModel
from .training import TrainingHeart, WallSamples, quantile

VOXEL = np.array([2.5, 2.5, 8.0])
SCORED_MODES = 8
SCORED_SVD_MODES = 5
SCORED_SLICES = 11
SCORED_SAMPLES = 10_000
_STRAY_SHARE = 0.1
LABELS = {"pgd": "PGD", "pod": "POD", "mean": "Training mean", "rule": "Rule, 60° to −60°"}
BASELINES = ("mean", "rule")
SERIES = {"modes": "Modes", "svd_modes": "SVD modes of PGD", "slices": "Slices of 2.5 x 2.5 x 8 mm"}


@dataclass(frozen=True)
class Score:
    """One estimate's error over one held-out heart's wall, in degrees, weighted by volume.

    series: what `count` counts: "modes", "svd_modes" or "slices"; or "whole" for the atlas as asked for, fitted to the
        whole field; or "unfitted".
    method: "pgd" or "pod"; unfitted also "mean", the other hearts' mean field, and "rule".
    heart: its place among those given, from 1.
    within_cone: the share of the wall where the 95 % cone holds the heart's fiber; None if there is no cone.
    """

    series: str
    method: str
    count: int
    heart: int
    median: float
    mean: float
    helix_median: float
    within_cone: float | None


@dataclass(frozen=True)
class Evaluation:
    """All scores of a leave-one-out evaluation, whether any heart was synthetic, and notes on the hearts."""

    scores: tuple[Score, ...]
    synthetic: bool
    notes: tuple[str, ...]

    @property
    def hearts(self) -> int:
        return max(score.heart for score in self.scores)

    def curve(self, series: str, method: str, measure: str = "median") -> np.ndarray:
        """Return rows (counts, 4): a count, and the mean, least and greatest of a `Score`'s measure over the hearts."""
        chosen = [score for score in self.scores if (score.series, score.method) == (series, method)]
        rows = []
        for count in sorted({score.count for score in chosen}):
            values = np.array([getattr(score, measure) for score in chosen if score.count == count], float)
            rows.append([count, values.mean(), values.min(), values.max()])
        return np.reshape(rows, (-1, 4))

    def summary(self) -> dict[str, dict[str, float]]:
        """Return each method's median fiber error, median helix error and mean error, averaged over the hearts."""
        rows = {}
        for method in LABELS:
            series = "unfitted" if method in BASELINES else "whole"
            if len(self.curve(series, method)):
                measures = ("median", "helix_median", "mean")
                rows[method] = {name: float(self.curve(series, method, name)[0, 1]) for name in measures}
        return rows


def coarse_scans(heart: Heart) -> list[WallSamples]:
    """Sample the heart as 1, 2, ... evenly spread short-axis slices of `VOXEL` mm would, as long as they fit.

    A heart that was measured in slices gives its own instead, from the middle one outwards.
    """
    landmarks = heart.ventricle.landmarks
    across = np.cross(landmarks.axis, landmarks.rv_insertion - landmarks.apex)
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, np.cross(landmarks.axis, across), landmarks.axis])
    places = (heart.positions - landmarks.apex) @ axes
    pixel = np.unique(np.floor(places[:, :2] / VOXEL[:2]) @ [1, 1e6], return_inverse=True)[1]
    if heart.in_slices:
        samples, number = training_samples(heart), _slice_numbers(places[:, 2])
        voxel = pixel * SCORED_SLICES + number
        return [
            samples.take(number <= last).merged(voxel[number <= last])
            for last in np.unique(number[number < SCORED_SLICES])
        ]
    heights = (heart.ventricle.points - landmarks.apex) @ landmarks.axis
    scans = []
    for count in range(1, int(np.clip(np.ptp(heights) // VOXEL[2], 1, SCORED_SLICES)) + 1):
        pitch = np.ptp(heights) / count
        number, offset = np.divmod(places[:, 2] - heights.min(), pitch)
        inside = (np.abs(offset - pitch / 2) <= VOXEL[2] / 2) & (number < count)
        if not inside.any():
            break
        scans.append(heart.samples.take(inside).merged((pixel * count + number)[inside]))
    return scans


def _slice_numbers(heights: np.ndarray) -> np.ndarray:
    """Number the slices that samples at these heights (n,) lie in, from the middle. Stray ones get `SCORED_SLICES`."""
    numbers = np.full(len(heights), SCORED_SLICES)
    for number in range(SCORED_SLICES):
        left = numbers == SCORED_SLICES
        if left.mean() < _STRAY_SHARE:
            break
        middle = np.quantile(heights[left], 0.5, method="lower")
        middle = np.median(heights[left & (np.abs(heights - middle) <= VOXEL[2])])
        numbers[left & (np.abs(heights - middle) <= 0.6 * VOXEL[2])] = number
    return numbers


def leave_one_out(
    members: Sequence[Member],
    scans: Sequence[Sequence[WallSamples]],
    models: Sequence[ModelSettings],
    progress: Progress = silent,
) -> Evaluation:
    """Score every heart with atlases built from the others alone. `scans` holds each heart's `coarse_scans`."""
    check_count(len(members), 3, "An evaluation")
    notes = check_population(members)
    slices = min(map(len, scans))
    hearts = [member.training for member in members]
    held_out = _errors_of_the_others(hearts, models, within(progress, 0, 0.55))
    calls = [
        partial(
            _scores,
            hearts,
            index,
            settings,
            held_out[settings, fold_of(index)],
            scans[index][:slices],
            settings is models[0],
        )
        for index in range(len(hearts))
        for settings in models
    ]
    scores = chain(*_shared(calls, "Scoring each heart", within(progress, 0.55, 1)))
    if any(member.training.in_slices for member in members):
        text = (
            "Hearts from scans are scored only within their slices, and against their own fit, which is smoother than "
            "the true fibers. These errors rank the methods, and are lower than those against the truth."
        )
        notes += (Note("scored_in_slices", text),)
    return Evaluation(tuple(scores), any(member.origin.synthetic for member in members), notes)


def _errors_of_the_others(
    hearts: Sequence[TrainingHeart], models: Sequence[ModelSettings], progress: Progress
) -> dict[tuple[ModelSettings, int], HeldOutError]:
    """Cross-validate each model among the hearts outside each fold, for the priors and cones of that fold's fits.

    A model without two folds serves both of them.
    """
    folds = range(min(FOLDS, len(hearts)))
    jobs = [(settings, pair) for pair in combinations(folds, 2) for settings in models]
    trials = defaultdict(list)
    done = _shared(
        [partial(settings.trials, hearts, pair) for settings, pair in jobs], "Calibrating the cones", progress
    )
    for (settings, pair), found in zip(jobs, done, strict=True):
        for index, trial in found.items():
            trials[settings, sum(pair) - fold_of(index)].append(trial)
    errors = thread_map(measure_held_out_error, trials.values())
    # The held-out fibers are as noisy as the others', so the cones that should hold them keep that noise.
    return {key: replace(error, noise=0.0, measurement=0.0) for key, error in zip(trials, errors, strict=True)}


def _shared(calls: Sequence[Callable[[], Any]], stage: str, progress: Progress) -> list[Any]:
    """Share the calls with a second process. Their arrays are too small for threads to gain much."""
    own = len(calls) / min(allowed_cores(), 2)
    reports = [partial(progress, stage, min(done / own, 1)) for done in reversed(range(len(calls)))]
    with second_process("estimators.lowrank.evaluation"):
        return share_calls(list(map(_Reported, calls, reports)))


@dataclass(frozen=True)
class _Reported:
    """A call that first reports the progress. The second process gets the bare call."""

    call: Callable[[], Any]
    report: Callable[[], None]

    def __call__(self) -> Any:
        self.report()
        return self.call()

    def __reduce__(self) -> tuple[type, tuple[Callable[[], Any]]]:
        return partial, (self.call,)


def _scores(
    hearts: Sequence[TrainingHeart],
    index: int,
    settings: ModelSettings,
    held_out: HeldOutError,
    scans: Sequence[WallSamples],
    with_baselines: bool,
) -> list[Score]:
    """Score one heart with an atlas of the others."""
    scorer, others = _Scorer(index + 1, hearts[index].samples), [*hearts[:index], *hearts[index + 1 :]]
    return [*(scorer.baselines(others) if with_baselines else ()), *scorer.fits(others, settings, held_out, scans)]


class _Scorer:
    """Scores the estimates of one held-out heart."""

    def __init__(self, number: int, samples: WallSamples) -> None:
        self.number, self.samples, self.truth = number, samples, samples.thinned(SCORED_SAMPLES)

    def baselines(self, others: Sequence[TrainingHeart]) -> Iterator[Score]:
        at, hearts = self.truth.coordinates, completed(others)
        yield self._score("unfitted", "mean", 0, np.sum([one.weight * one.smooth_at(at) for one in hearts], axis=0))
        frames = np.broadcast_to(np.eye(3), (len(at), 3, 3))
        yield self._score("unfitted", "rule", 0, fibers_from_angles(frames, np.radians(60 - 120 * at[:, 0])))

    def fits(
        self,
        others: Sequence[TrainingHeart],
        settings: ModelSettings,
        held_out: HeldOutError,
        scans: Sequence[WallSamples],
    ) -> Iterator[Score]:
        """Score an atlas of the others: unfitted, fitted to the whole field and to each scan, and with fewer modes."""
        at, method = self.truth.coordinates, settings.method
        # Modes are found one after another, so a model of fewer is the start of a model of more.
        most = max(SCORED_MODES, settings.modes)
        wide = replace(settings, modes=most, svd_modes=max(SCORED_SVD_MODES, settings.svd_modes)).model(others)
        model = wide.truncated(settings.modes, settings.svd_modes)
        prior = Posterior.prior(model)
        yield self._score("unfitted", method, 0, directions(model, prior.weights, at), held_out.cones(model, prior, at))
        for count, data in enumerate([self.samples, *scans]):
            fit = fit_samples(model, data, held_out.unexplained)
            cones = held_out.cones(model, fit, at, misfit(model, fit.weights, data))
            yield self._score("slices" if count else "whole", method, count, directions(model, fit.weights, at), cones)

        smaller = [("modes", n, wide.truncated(n, settings.svd_modes)) for n in range(1, most + 1)]
        if isinstance(wide, PgdModel):
            smaller += [("svd_modes", k, wide.truncated(settings.modes, k)) for k in range(1, wide.svd_modes + 1)]
        for series, count, part in smaller:
            weights = fit_samples(part, self.samples, held_out.unexplained).weights
            yield self._score(series, method, count, directions(part, weights, at))

    def _score(self, series: str, method: str, count: int, local: np.ndarray, cones: np.ndarray | None = None) -> Score:
        truth, volumes = self.truth.local, self.truth.weights
        error = angle_between(local, truth)
        helix = angle_between(local * [1, 1, 0], truth * [1, 1, 0])
        held = None if cones is None else float(np.average(error <= cones, weights=volumes))
        median, mean = quantile(error, volumes, 0.5), float(np.average(error, weights=volumes))
        return Score(series, method, count, self.number, median, mean, quantile(helix, volumes, 0.5), held)
