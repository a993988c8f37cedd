"""Step 3: the unweighted signal in the whole wall, from the reference images."""

import numpy as np

from ..mlfe.patches import aicc
from .lifting import Lifting
from .voxels import Voxels

# The paper's threshold falls to zero when a corner of its own level sees no slice. Whatever it says, a combination
# of corners is held if its standard error would pass this fraction of the mean signal.
_LARGEST_ERROR = 0.1


def fit_unweighted(
    voxels: Voxels, lifting: Lifting, operators: list[np.ndarray], threshold_level: int
) -> tuple[np.ndarray, list[float]]:
    """The signal (nodes,) at the level of least AICc, and the AICc of every level (equations 9 and 10).

    operators: Z of each level from 1. threshold_level: the level whose least eigenvalue is the threshold.
    """

    def design(level: int) -> np.ndarray:
        return (voxels.interpolation @ operators[level - 1]).astype(float)

    gray, count = voxels.gray, len(voxels.gray)
    at_threshold = design(threshold_level)
    threshold = max(
        np.linalg.eigvalsh(at_threshold.T @ at_threshold)[0], gray.var() / (_LARGEST_ERROR * gray.mean()) ** 2
    )
    corners, fits, curve = np.full(2, gray.mean()), [], []
    for level in range(1, len(operators) + 1):
        matrix = design(level)
        if level > 1:
            corners = lifting.refine(corners, level)
        eigenvalues, vectors = np.linalg.eigh(matrix.T @ matrix)
        free = eigenvalues > max(threshold * (1 - 1e-6) if level > 1 else 0, 1e-6 * eigenvalues[-1] / count)
        corners = corners + vectors[:, free] @ (
            (gray - matrix @ corners) @ matrix @ vectors[:, free] / eigenvalues[free]
        )
        # Without noise the residual is rounding alone, which must not choose the level.
        variance = max(np.mean((gray - matrix @ corners) ** 2), (1e-5 * gray.mean()) ** 2)
        fits.append(corners)
        curve.append(aicc(count * (np.log(2 * np.pi * variance) + 1), len(corners) + 1, count))
    best = int(np.argmin(curve))
    return operators[best] @ fits[best], curve
