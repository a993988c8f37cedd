"""How bright each tissue is in each image. None of it says anything about fibers, but all of it must be fitted."""

import numpy as np

from .noise import robust_deviation
from .pixels import Pixels, runs_of

SECTORS = 10
# How much neighbouring sectors may differ, as a share of the wall's signal: for the wall, and for other tissue.
_WALL_STEP, _OTHER_STEP = 0.05, 0.5


class Brightness:
    """Each tissue's level by station, shell and sector around the wall, times a gain per image.

    The sectors take up coil shading and whatever borders the heart: fat, liver, an unlabelled ventricle.

    levels: (groups, tissues, SECTORS), where a group is one shell of one station; the wall first, the
        surroundings last.
    gains: (images, 2) for the wall and for everything else.
    free_gains: (images,) the wall's gain as each image alone would have it.
    """

    def __init__(self, groups: np.ndarray, shells: np.ndarray, tissues: int) -> None:
        self.groups, self._shells = groups, shells
        self.levels = np.zeros((groups.max() + 1, tissues, SECTORS), np.float32)
        self.gains = np.ones((len(groups), 2), np.float32)
        self.free_gains = np.ones(len(groups))
        self.gain_errors = np.full(len(groups), np.inf)
        self.support = np.zeros((len(self.levels), SECTORS))

    def watch(self, pixels: Pixels) -> None:
        """Use these pixels from now on."""
        self._image = pixels.image
        self._runs = runs_of(self.groups[pixels.image])
        away = (pixels.bearing * SECTORS - np.arange(SECTORS, dtype=np.float32)[:, None] + SECTORS / 2) % SECTORS
        self._sectors = np.maximum(1 - np.abs(away - SECTORS / 2), 0)

    def at_pixels(self) -> np.ndarray:
        """(tissues, n) each tissue's brightness at each pixel."""
        levels = np.concatenate([self.levels[group] @ self._sectors[:, run] for group, run in self._runs.items()], 1)
        levels[0] *= self.gains[self._image, 0]
        levels[1:] *= self.gains[self._image, 1]
        return levels

    def fit_levels(self, amounts: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
        """Fit `target` (n,) as the tissues' `amounts` (tissues, n) times their brightness."""
        tissues = len(amounts)
        amounts = amounts * self.gains.T[np.minimum(np.arange(tissues), 1)][:, self._image]
        ring = 2 * np.eye(SECTORS) - np.roll(np.eye(SECTORS), 1, 0) - np.roll(np.eye(SECTORS), -1, 0)
        penalty = np.kron(np.diag([_WALL_STEP**-2] + [_OTHER_STEP**-2] * (tissues - 1)), ring)
        faint = 0.02 * float(np.abs(target).mean()) + 1e-12
        for group, run in self._runs.items():
            design = (amounts[:, None, run] * self._sectors[:, run]).reshape(tissues * SECTORS, -1)
            weighted = design * weights[run]
            normal, right = (weighted @ design.T).astype(float), (weighted @ target[run]).astype(float)
            self.support[group] = normal[:SECTORS, :SECTORS].sum(axis=1)
            if self.support[group].sum() <= 0:
                continue
            typical = max(right[:SECTORS].sum() / self.support[group].sum(), faint)
            # A tissue that these images hardly show keeps the level that it had.
            damping = 0.25 / typical**2
            normal += penalty / typical**2 + damping * np.eye(len(normal))
            solution = np.linalg.solve(normal, right + damping * self.levels[group].ravel())
            self.levels[group] = np.maximum(solution, 0).reshape(tissues, SECTORS)

    def fit_gains(self, parts: np.ndarray, residual: np.ndarray, weights: np.ndarray) -> None:
        """Rescale each image's two `parts` (2, n) of the signal, as far as the scan's images truly differ."""
        for kind, part in enumerate(parts):
            gain = self.gains[:, kind].astype(float)
            information = np.bincount(self._image, weights * part * part, len(gain)) / gain**2 + 1e-9
            free = gain + np.bincount(self._image, weights * part * residual, len(gain)) / gain / information
            seen = information > 100
            for group in np.unique(self.groups[seen]):
                members = self.groups == group
                free[members] += 1 - np.median(free[members & seen])
            spread = np.zeros(len(gain))
            for shell in np.unique(self._shells[seen]):
                members = self._shells == shell
                total = robust_deviation(free[members & seen] - 1) ** 2
                spread[members] = max(total - np.median(1 / information[members & seen]), 0)
            if kind == 0:
                self.free_gains, self.gain_errors = free, np.sqrt(spread + 1 / information)
            # An image far out of line, as after a dropout, takes its own gain.
            spread[seen & ((free - 1) ** 2 > 16 * (spread + 1 / information))] = 1
            fitted = np.clip(1 + (free - 1) * spread / (spread + 1 / information), 0.05, 20)
            residual = residual - part * (fitted / gain - 1).astype(np.float32)[self._image]
            self.gains[:, kind] = fitted
