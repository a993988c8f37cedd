"""From training hearts, checked to belong together, to an atlas."""

import hashlib
from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ...cores import staged_map
from ...errors import InputError
from ...field.angles import angle_between
from ...messages import Note
from ...progress import Progress, silent
from .atlas import MAX_MODES, WHOLE, Atlas, Extent, Origin, covered_boxes, training_samples
from .completion import completed
from .fitting import Trial, measure_held_out_error
from .heart import LIMITS, Heart
from .models import Model, PgdModel, PodModel, build_pgd, build_pod
from .training import KNOTS, TrainingHeart, prepare_heart

MAX_HEARTS = 200

METHODS = (PgdModel.method, PodModel.method)
FOLDS = 8


@dataclass(frozen=True, eq=False)
class Member:
    """A training heart, reduced to what building an atlas needs.

    level_assumed: it is a ring of unknown level, which was taken as mid-ventricular.
    """

    training: TrainingHeart
    extent: Extent
    covered: np.ndarray
    origin: Origin
    name: str
    level_assumed: bool


def member_of(heart: Heart, *, with_grid: bool) -> Member:
    """Reduce a heart to a `Member`. `with_grid` is needed for POD."""
    samples, extent = training_samples(heart), Extent.of(heart.ventricle)
    depths = np.quantile(samples.coordinates[:, 0], [0.02, 0.98])
    if np.ptp(depths) < LIMITS.min_depth_span:
        raise InputError(
            f"{heart.name} has fibers at only one depth of the wall ({depths.mean():.2f}), so it cannot show how the "
            "helix turns. Give a field with at least two layers."
        )
    # Squares, since neither the fibers' signs nor the samples' order make another heart.
    signature = np.sort(np.round(samples.local**2, 4), axis=0).astype(np.float32)
    fingerprint = hashlib.sha256(signature.tobytes()).hexdigest()[:16]
    origin = Origin(heart.kind, len(samples), heart.synthetic, heart.ventricle.landmarks.rv_source, fingerprint)
    training = replace(prepare_heart(samples, with_grid=with_grid), cone=heart.cone, in_slices=heart.in_slices)
    if heart.in_slices:
        return Member(training, WHOLE, covered_boxes(samples), origin, heart.name, extent.levels is None)
    return Member(training, extent, covered_boxes(samples) | heart.complete, origin, heart.name, False)


def check_count(count: int, fewest: int, purpose: str) -> None:
    """Refuse too few or too many hearts, before any is read. `purpose` is a phrase such as "An atlas"."""
    if count < fewest:
        raise InputError(
            f"{purpose} needs at least {fewest} hearts, to learn how hearts differ, and got {count}. Add more; to put "
            "one heart's fibers on another anatomy, use `transfer`."
        )
    if count > MAX_HEARTS:
        raise InputError(f"{purpose} takes at most {MAX_HEARTS} hearts, and got {count}. Choose fewer.")


def check_population(members: Sequence[Member]) -> tuple[str, ...]:
    """Refuse hearts that do not belong together. Returns notes on those that may not."""
    for first, second in combinations(members, 2):
        if first.origin.fingerprint == second.origin.fingerprint:
            raise InputError(
                f"{first.name} and {second.name} hold the same fibers, which would make the atlas too sure of itself. "
                "Give each heart once."
            )
        if first.extent.span_of(second.extent) is None or second.extent.span_of(first.extent) is None:
            raise InputError(
                f"The hearts' coverage does not match: {first.name} is {first.extent}, and {second.name} is "
                f"{second.extent}. Build an atlas from hearts that cover the same part of the ventricle."
            )
    anywhere = np.any([member.covered for member in members], axis=0)
    for member in members:
        share = member.covered.sum() / anywhere.sum()
        if share < LIMITS.min_shared_coverage and not member.training.in_slices:
            raise InputError(
                f"The hearts' coverage does not match: {member.name} has fibers in only {share:.0%} of the wall that "
                "the others cover. Leave it out, or give its whole field."
            )
    _check_handedness(members)
    return _notes(members)


def common_extent(members: Sequence[Member]) -> Extent:
    """Return the mean extent of the training hearts."""
    extents = [member.extent for member in members]
    known = np.array([extent.levels for extent in extents if extent.levels])
    levels = tuple(known.mean(axis=0).tolist()) if len(known) == len(extents) else None
    return Extent(extents[0].closed_apex, levels, float(np.mean([extent.height for extent in extents])))


def _check_handedness(members: Sequence[Member]) -> None:
    """Refuse hearts whose helices turn in opposite senses."""
    half = KNOTS[0] // 2
    along = np.array([member.training.smooth[1].mean(axis=(1, 2)) for member in members])
    turn = along[:, :half].mean(axis=1) - along[:, half:].mean(axis=1)
    if turn.max() > LIMITS.clear_helix and turn.min() < -LIMITS.clear_helix:
        raise InputError(
            f"The helix of {members[turn.argmin()].name} turns the other way than that of {members[turn.argmax()].name}"
            ": it is left-handed at the endocardium. Check that its fibers and its anatomy are stored in the same "
            "space, or leave it out."
        )


def _notes(members: Sequence[Member]) -> tuple[str, ...]:
    notes = []
    hearts = completed([member.training for member in members])
    total = sum(heart.weight * heart.smooth for heart in hearts)
    for number, heart in enumerate(hearts, 1):
        others = total - heart.weight * heart.smooth
        apart = np.median(angle_between(heart.smooth.reshape(3, -1).T, others.reshape(3, -1).T))
        if apart > LIMITS.outlier_angle:
            text = f"Heart {number} lies {apart:.0f}° from the others' mean. Check its landmarks and its fibers."
            notes.append(Note("atlas_outlier", text))
    guessed = sum(member.origin.rv_source == "orientation" for member in members)
    if guessed:
        text = (
            f"In {guessed} of the atlas's {len(members)} hearts the RV insertion comes from the patient's "
            "orientation, so they may be turned against each other about the long axis."
        )
        notes.append(Note("atlas_rv_insertion_guessed", text))
    if assumed := sum(member.level_assumed for member in members):
        text = (
            f"In {assumed} of the atlas's {len(members)} hearts the slices' level is unknown, and was taken as "
            "mid-ventricular. To name it, fit those scans with `slice_levels=`."
        )
        notes.append(Note("atlas_level_assumed", text))
    return tuple(notes)


@dataclass(frozen=True)
class ModelSettings:
    """The kind of model to build and its numbers of modes.

    The numbers default to the paper's. Of PGD's `svd_modes`, at most one fewer than the hearts are kept.
    """

    method: str = "pgd"
    modes: int = 5
    svd_modes: int = 3

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no atlas method '{self.method}'. Choose {' or '.join(METHODS)}.")
        if not (1 <= self.modes <= MAX_MODES and 1 <= self.svd_modes <= MAX_MODES):
            raise InputError(
                f"The numbers of modes must be from 1 to {MAX_MODES}, not {self.modes} and {self.svd_modes}."
            )

    def model(self, hearts: Sequence[TrainingHeart]) -> Model:
        """Build the model from these hearts."""
        if self.method == PodModel.method:
            return build_pod(completed(hearts), self.modes)
        return build_pgd(completed(hearts), self.modes, self.svd_modes)

    def trials(self, hearts: Sequence[TrainingHeart], folds: Collection[int]) -> dict[int, Trial]:
        """Fit the hearts of these folds with a model of all the others. Returns the trials by the hearts' indices."""
        model = self.model([heart for index, heart in enumerate(hearts) if fold_of(index) not in folds])
        return {index: Trial.of(model, heart) for index, heart in enumerate(hearts) if fold_of(index) in folds}


def fold_of(index: int) -> int:
    """Return the fold with which a heart is left out. Up to `FOLDS` hearts, each has its own."""
    return index % FOLDS


def atlas_of(
    members: Sequence[Member], settings: ModelSettings, description: str = "", progress: Progress = silent
) -> Atlas:
    """Check the training hearts, cross-validate the model and build the atlas."""
    check_count(len(members), 2, "An atlas")
    notes = check_population(members)
    hearts = [member.training for member in members]
    folds = range(min(FOLDS, len(hearts)))
    stages = ["Leaving each heart out in turn"] * len(folds)
    trials = ChainMap(*staged_map(lambda fold: settings.trials(hearts, [fold]), folds, stages, progress))
    held_out = measure_held_out_error([trials[index] for index in range(len(hearts))])
    progress("Building the atlas", 1.0)
    coverage = np.sum([member.covered for member in members], axis=0)
    origins = tuple(member.origin for member in members)
    return Atlas(settings.model(hearts), held_out, common_extent(members), coverage, origins, description, notes)
