"""Steps 6 and 7: fitting every pair of patch levels, each starting from the fits of coarser ones."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...progress import Progress
from ..mlfe.patches import aicc
from .constants import CHOICES
from .lifting import Lifting
from .likelihood import CONSTANTS, Attenuations, Likelihood
from .optimiser import minimise

LEAST_THRESHOLD = np.radians(CHOICES.largest_angle_error) ** -2


@dataclass(frozen=True, eq=False)
class Fit:
    """The fit at one pair of levels: Θ and Φ in radians, (β, λ1, λ2, σ), the AICc, and the count of free directions."""

    helix: np.ndarray
    transverse: np.ndarray
    constants: np.ndarray
    aicc: float
    free: int


class Search:
    """Minimises the likelihood of one scan (Step 5) at any pair of patch levels.

    operators: A Z of each level from 1. phi_max: in radians.
    """

    def __init__(self, data: Attenuations, lifting: Lifting, operators: list[np.ndarray], phi_max: float) -> None:
        self._data, self._lifting, self._operators, self._phi_max = data, lifting, operators, phi_max
        self._coarsest = self._solve(1, 1, self._first_guess(), None)

    def threshold(self, level: int) -> float:
        """Find the threshold of section 2.5: the Hessian's least eigenvalue at `level`, at the coarser level's fit."""
        fit = self._coarsest
        for finer in range(2, level):
            fit = self._solve(finer, finer, self._start(finer, finer, fit, fit), None)
        hessian = self._likelihood(level, level).hessian(self._start(level, level, fit, fit))
        eigenvalues, vectors = np.linalg.eigh(hessian)
        return max(float(eigenvalues[~_of_constants(vectors)][0]), LEAST_THRESHOLD)

    def fit_all(self, last: tuple[int, int], threshold: float, progress: Progress) -> dict[tuple[int, int], Fit]:
        """Fit every pair of levels (k_h, k_t) up to `last` (Step 7)."""
        fits = {(1, 1): self._coarsest}
        pairs = list(product(range(1, last[0] + 1), range(1, last[1] + 1)))[1:]
        work = np.cumsum([0] + [helix**2 + transverse**2 + 20 for helix, transverse in pairs])
        for done, (helix, transverse) in zip(work, pairs, strict=False):
            progress("Searching the patch levels", done / work[-1])
            # On the map's edge only one neighbour exists, and it gives both angles.
            coarser_helix = fits[(helix - 1, transverse) if helix > 1 else (1, transverse - 1)]
            coarser_transverse = fits[(helix, transverse - 1) if transverse > 1 else (helix - 1, 1)]
            start = self._start(helix, transverse, coarser_helix, coarser_transverse)
            fits[helix, transverse] = self._solve(helix, transverse, start, threshold)
        return fits

    def _likelihood(self, helix: int, transverse: int) -> Likelihood:
        return Likelihood(self._data, self._operators[helix - 1], self._operators[transverse - 1])

    def _start(self, helix: int, transverse: int, first: Fit, second: Fit) -> np.ndarray:
        """Make a starting α as in appendix A: Θ from the first fit, Φ from the second, and the constants from both."""
        return np.r_[
            self._lifting.refine(first.helix, helix) if helix > 1 else first.helix,
            self._lifting.refine(second.transverse, transverse) if transverse > 1 else second.transverse,
            (first.constants + second.constants) / 2,
        ]

    def _first_guess(self) -> np.ndarray:
        """Choose the first α from a grid of helix angles on both surfaces, so as not to presume the helix's sign."""
        data, likelihood = self._data, self._likelihood(1, 1)
        diffusivity = max(-np.log(data.values.mean()) / data.weighting[:3].sum(axis=0).mean(), 1e-3)
        constants = [0, 0, 0, 1.3 * diffusivity, 0.85 * diffusivity, max(data.values.std(), 1e-3)]
        guesses = [np.r_[angles, constants] for angles in product(np.radians(CHOICES.start_angles), repeat=2)]
        return min(guesses, key=lambda alpha: likelihood.evaluate(alpha)[0])

    def _solve(self, helix: int, transverse: int, start: np.ndarray, threshold: float | None) -> Fit:
        """Fit one pair of levels, holding fixed the Hessian's eigenvectors whose eigenvalue is below `threshold`."""
        likelihood = self._likelihood(helix, transverse)
        bounds = likelihood.bounds(self._phi_max)
        alpha = np.clip(start, *bounds)
        # Without a threshold the start may be far off, so a second run follows with a fresh Hessian (section 2.6).
        for _ in range(2 if threshold is None else 1):
            eigenvalues, vectors = np.linalg.eigh(likelihood.hessian(alpha))
            free = _of_constants(vectors) | (eigenvalues >= (-np.inf if threshold is None else threshold))
            curvatures = np.maximum(np.abs(eigenvalues[free]), LEAST_THRESHOLD)
            alpha, value = minimise(likelihood.evaluate, alpha, vectors[:, free], curvatures, bounds)
        theta, phi, constants = likelihood.split(alpha)
        return Fit(theta, phi, constants, aicc(2 * value, len(alpha), len(self._data.values)), int(free.sum()))


def _of_constants(vectors: np.ndarray) -> np.ndarray:
    """Mark the eigenvectors (columns) that lie mostly along β, λ or σ. Section 2.5 never holds them fixed."""
    return np.abs(vectors).argmax(axis=0) >= len(vectors) - CONSTANTS
