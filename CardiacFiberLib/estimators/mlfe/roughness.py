"""The fibers' roughness on a smaller scale than the patches, which the patches must not mistake for their own.

Each cell's coefficients differ from the patches' by a normal error with the covariance s·Σ, where Σ holds the typical
variances and s maximises the evidence. Integrating that error out turns a cell's equations H and g into
(I + s·HΣ)⁻¹ H and (I + s·HΣ)⁻¹ g. So no cell tells more about the patches than its own roughness allows, however many
pixels it has. On a smooth heart s is near zero, and nothing changes.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ...forward.equations import CellEquations
from .constants import PATCHES


def with_roughness(equations: CellEquations) -> CellEquations:
    """Integrate the roughness out of the `equations` of a converged fit of the patches."""
    sd = np.radians(PATCHES.typical_sd_degrees).ravel()
    information, vectors = np.linalg.eigh(equations.hessian * sd * sd[:, None])
    information = np.maximum(information, 1e-9)
    scores = np.einsum("cik,ci->ck", vectors, equations.gradient * sd)
    candidates = np.logspace(-4, 1, 41)
    roughness = mean_variance(scores.ravel() ** 2 / information.ravel(), information.ravel(), candidates)
    kept = 1 / (1 + PATCHES.correlated_cells * roughness * information)
    back = vectors / sd[:, None] * equations.hessian.any(axis=(1, 2), keepdims=True)
    return replace(
        equations,
        hessian=back * (information * kept)[:, None] @ back.transpose(0, 2, 1),
        gradient=np.einsum("cik,ck->ci", back, scores * kept),
    )


def mean_variance(squares: np.ndarray, information: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Estimate a prior variance v from the `squares` (n, ...) of normal scores with the variances 1 + v·`information`.

    Returns (...) the posterior's geometric mean over the `candidates` (k, ...). Unlike the most probable candidate, it
    does not jump when the data change a little.
    """
    expected = 1 + candidates[:, None] * information
    weights = special.softmax(-np.sum(np.log(expected) + squares / expected, axis=1) / 2, axis=0)
    return np.exp(np.sum(weights * np.log(candidates), axis=0))
