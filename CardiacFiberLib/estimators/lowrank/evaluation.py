"""Leave-one-heart-out errors against the number of modes and of slices: the paper's figures 3 and 5."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...field.angles import angle_between, fibers_from_angles
from ...progress import Progress, silent
from .building import Member, ModelSettings, check_count, check_population
from .fitting import Posterior, directions, fit_samples, misfit
from .heart import Heart
from .models import PgdModel
from .training import WallSamples, quantile

VOXEL = np.array([2.5, 2.5, 8.0])
SCORED_MODES = 8
SCORED_SVD_MODES = 5
SCORED_SLICES = 11
SCORED_SAMPLES = 10_000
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
    """Sample the heart as 1, 2, ... evenly spread short-axis slices of `VOXEL` mm would, as long as they fit."""
    landmarks = heart.ventricle.landmarks
    across = np.cross(landmarks.axis, landmarks.rv_insertion - landmarks.apex)
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, np.cross(landmarks.axis, across), landmarks.axis])
    places = (heart.positions - landmarks.apex) @ axes
    pixel = np.unique(np.floor(places[:, :2] / VOXEL[:2]) @ [1, 1e6], return_inverse=True)[1]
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
    scores: list[Score] = []
    for index, member in enumerate(members):
        others = [other for other in members if other is not member]
        trial = _Trial(index + 1, member.training.samples)
        scores += trial.baselines(others)
        for step, settings in enumerate(models):
            done = (index + step / len(models)) / len(members)
            progress(f"{settings.method.upper()} without heart {index + 1} of {len(members)}", done)
            scores += trial.fits(others, settings, scans[index][:slices])
    return Evaluation(tuple(scores), any(member.origin.synthetic for member in members), notes)


class _Trial:
    """Scores the estimates of one held-out heart."""

    def __init__(self, number: int, samples: WallSamples) -> None:
        self.number, self.samples, self.truth = number, samples, samples.thinned(SCORED_SAMPLES)

    def baselines(self, others: Sequence[Member]) -> Iterator[Score]:
        at = self.truth.coordinates
        yield self._score("unfitted", "mean", 0, np.mean([other.training.smooth_at(at) for other in others], axis=0))
        frames = np.broadcast_to(np.eye(3), (len(at), 3, 3))
        yield self._score("unfitted", "rule", 0, fibers_from_angles(frames, np.radians(60 - 120 * at[:, 0])))

    def fits(self, others: Sequence[Member], settings: ModelSettings, scans: Sequence[WallSamples]) -> Iterator[Score]:
        """Score an atlas of the others: unfitted, fitted to the whole field and to each scan, and with fewer modes."""
        hearts, at, method = [other.training for other in others], self.truth.coordinates, settings.method
        # The held-out fibers are as noisy as the others', so the cones that should hold them keep that noise.
        model, held_out = settings.model(hearts), replace(settings.cross_validate(hearts), noise=0.0)
        prior = Posterior.prior(model)
        yield self._score("unfitted", method, 0, directions(model, prior.weights, at), held_out.cones(model, prior, at))
        for count, data in enumerate([self.samples, *scans]):
            fit = fit_samples(model, data, held_out.unexplained)
            cones = held_out.cones(model, fit, at, misfit(model, fit.weights, data))
            yield self._score("slices" if count else "whole", method, count, directions(model, fit.weights, at), cones)

        # Modes are found one after another, so a model of fewer is the start of a model of more.
        most = max(SCORED_MODES, settings.modes)
        wide = replace(settings, modes=most, svd_modes=max(SCORED_SVD_MODES, settings.svd_modes)).model(hearts)
        if isinstance(wide, PgdModel):
            smaller = [("modes", n, wide.truncated(n, settings.svd_modes)) for n in range(1, most + 1)]
            smaller += [("svd_modes", k, wide.truncated(settings.modes, k)) for k in range(1, wide.svd_modes + 1)]
        else:
            smaller = [("modes", n, wide.truncated(n)) for n in range(1, most + 1)]  # type: ignore[misc]
        for series, count, part in smaller:
            weights = fit_samples(part, self.samples, held_out.unexplained).weights
            yield self._score(series, method, count, directions(part, weights, at))

    def _score(self, series: str, method: str, count: int, local: np.ndarray, cones: np.ndarray | None = None) -> Score:
        truth, volumes = self.truth.local, self.truth.weights
        error = angle_between(local, truth)
        helix = angle_between(local * [1, 1, 0], truth * [1, 1, 0])
        within = None if cones is None else float(np.average(error <= cones, weights=volumes))
        median, mean = quantile(error, volumes, 0.5), float(np.average(error, weights=volumes))
        return Score(series, method, count, self.number, median, mean, quantile(helix, volumes, 0.5), within)
