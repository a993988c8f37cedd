"""Step 3: the unweighted signal in the whole wall, from the reference images."""

import numpy as np

from ..mlfe.patches import aicc
from .constants import CHOICES
from .lifting import Lifting
from .voxels import Voxels


def fit_unweighted(
    voxels: Voxels, lifting: Lifting, operators: list[np.ndarray], threshold_level: int
) -> tuple[np.ndarray, list[float]]:
    """Fit the unweighted signal. Returns it (nodes,) at the level of least AICc, and the AICc of every level.

    At each level, the corner values s minimise |gray - A Z s|² (equations 9 and 10). They start from the level below,
    and move only along the eigenvectors of (A Z)ᵀ A Z whose eigenvalue exceeds the threshold.

    operators: Z of each level from 1. threshold_level: the level whose least eigenvalue is the threshold.
    """

    def design(level: int) -> np.ndarray:
        return (voxels.interpolation @ operators[level - 1]).astype(float)

    gray, count = voxels.gray, len(voxels.gray)
    at_threshold = design(threshold_level)
    floor = gray.var() / (CHOICES.largest_signal_error * gray.mean()) ** 2
    threshold = max(np.linalg.eigvalsh(at_threshold.T @ at_threshold)[0], floor)
    corners, fits, curve = np.full(2, gray.mean()), [], []
    for level in range(1, len(operators) + 1):
        matrix = design(level)
        if level > 1:
            corners = lifting.refine(corners, level)
        eigenvalues, vectors = np.linalg.eigh(matrix.T @ matrix)
        free = eigenvalues > max(threshold * (1 - 1e-6) if level > 1 else 0, 1e-6 * eigenvalues[-1] / count)
        basis = vectors[:, free]
        corners = corners + basis @ ((gray - matrix @ corners) @ matrix @ basis / eigenvalues[free])
        # Without noise the residual is rounding alone, which must not choose the level.
        variance = max(np.mean((gray - matrix @ corners) ** 2), (1e-5 * gray.mean()) ** 2)
        fits.append(corners)
        curve.append(aicc(count * (np.log(2 * np.pi * variance) + 1), len(corners) + 1, count))
    best = int(np.argmin(curve))
    return operators[best] @ fits[best], curve
