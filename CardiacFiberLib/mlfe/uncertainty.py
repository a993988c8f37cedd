"""How far the true fiber may lie from the estimate."""

import numpy as np
from scipy import sparse

from ..forward.chart import depth_basis
from ..forward.signal_model import SignalModel
from .correction import Correction


def angle_variances(
    signal: SignalModel, patch_covariances: np.ndarray, correction: Correction, to_nodes: sparse.csr_array
) -> np.ndarray:
    ventricle, nodes = signal.wall.ventricle, signal.wall.nodes
    basis = depth_basis(ventricle.depth[nodes].astype(float))

    def at_nodes(c):
        k = c.shape[-1]
        return np.einsum(
            "najk,nj,nk->na",
            (to_nodes @ c.reshape(len(c), -1)).reshape(-1, 2, k, k),
            basis[:, :k],
            basis[:, :k],
            optimize=True,
        )

    gap = 1.5**0.5 * signal.myocardium.tensor[1]
    return at_nodes(patch_covariances) + at_nodes(correction.covariances[:, 4:]) / (2 * gap**2)


def cone(variances: np.ndarray) -> np.ndarray:
    """(nodes,) degrees: the 95 % radius of a normal error with `variances` (nodes, 2) in rad² along its axes."""
    return np.minimum(np.degrees(np.sqrt(3.84 * variances.max(axis=1) + 2.15 * variances.min(axis=1))), 90)
