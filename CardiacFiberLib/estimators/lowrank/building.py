"""From training hearts to an atlas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ...progress import Progress, silent
from .atlas import MAX_MODES, Atlas
from .cones import HeldOutError, measure_held_out_error
from .models.pgd import PgdModel, build_pgd
from .models.pod import PodModel, build_pod
from .models.training import TrainingHeart
from .population import Member, check_count, check_population, common_extent

METHODS = (PgdModel.method, PodModel.method)
FOLDS = 8


@dataclass(frozen=True)
class Recipe:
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

    def model(self, hearts: Sequence[TrainingHeart]) -> PgdModel | PodModel:
        """Build the model from these hearts."""
        if self.method == PodModel.method:
            return build_pod(hearts, self.modes)
        return build_pgd(hearts, self.modes, self.svd_modes)

    def cross_validate(self, hearts: Sequence[TrainingHeart], progress: Progress = silent) -> HeldOutError:
        """Fit each heart with a model of the others. Past `FOLDS` hearts, several are left out together."""
        models = []
        for fold in range(min(FOLDS, len(hearts))):
            progress("Leaving each heart out in turn", fold / min(FOLDS, len(hearts)))
            models.append(self.model([heart for index, heart in enumerate(hearts) if index % FOLDS != fold]))
        return measure_held_out_error([(models[index % FOLDS], heart.samples) for index, heart in enumerate(hearts)])


def atlas_of(members: Sequence[Member], recipe: Recipe, description: str = "", progress: Progress = silent) -> Atlas:
    """Check the training hearts, cross-validate the model and build the atlas."""
    check_count(len(members), 2, "An atlas")
    notes = check_population(members)
    hearts = [member.training for member in members]
    held_out = recipe.cross_validate(hearts, progress)
    progress("Building the atlas", 1.0)
    coverage = np.sum([member.covered for member in members], axis=0)
    origins = tuple(member.origin for member in members)
    return Atlas(recipe.model(hearts), held_out, common_extent(members), coverage, origins, description, notes)
