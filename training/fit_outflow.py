"""Fit the `WEIGHTS` of `segmentation/outflow.py` by logistic regression, and print them."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from CardiacFiberLib.segmentation.outflow import sector_features

from .slices.basal import KINDS, traced_slice

SEEDS = range(400)
_PRECISION = 0.01  # of the weights' prior


def fit_weights(features: np.ndarray, is_outflow: np.ndarray) -> np.ndarray:
    """Fit to features (slices, sectors, weights). A slice's odds are the sum of its sectors' odds."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        sectors = features @ weights
        odds = logsumexp(sectors, axis=1)
        slope = np.einsum("n,ns,nsw->w", expit(odds) - is_outflow, softmax(sectors, axis=1), features)
        misfit = np.sum(np.logaddexp(0, odds) - is_outflow * odds)
        return misfit + _PRECISION * weights @ weights / 2, slope + _PRECISION * weights

    return minimize(loss, np.zeros(features.shape[2]), jac=True).x


if __name__ == "__main__":
    traced = ((kind, *traced_slice(kind, seed, turns=2)) for kind in KINDS for seed in SEEDS)
    rings = [(sector_features(maps, outline), kind == "outflow tract") for kind, maps, outline in traced if outline]
    print(fit_weights(*map(np.array, zip(*rings, strict=True))).round(2).tolist())
