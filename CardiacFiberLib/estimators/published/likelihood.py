"""Steps 4 and 5: the negative log-likelihood J of the attenuations, with its analytic gradient and Hessian.

    J = n/2 log(2πσ²) + Σ (γ - μ)² / (2σ²),    μ = exp(-E),    E = λ2 tr B + (λ1 - λ2) fᵀBf

γ is a voxel's attenuation, B its b-matrix and f its fiber. The fiber's helix angle is ϑ = τ A Z Θ, with
τ = 1 + β (t - t²) at the depth t, and its transverse angle is φ = A Z Φ. The parameters are α = [Θ, Φ, β, λ1, λ2, σ],
with the corners' angles Θ and Φ in radians, and the diffusivities in 10⁻³ mm²/s.
"""

from dataclasses import dataclass

import numpy as np

CONSTANTS = 4
"""How many parameters hold for the whole wall: β, λ1, λ2 and σ, which are the last in α."""

_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Attenuations:
    """The measurements of equation 11.

    values: (n,) γ, the weighted signal over the unweighted one.
    weighting: (6, n) the entries cc, ll, rr, cl, cr, lr of each voxel's b-matrix in its wall frame, less the
        reference's, in 10³ s/mm².
    curvature: (n,) t - t² of equation 5.
    """

    values: np.ndarray
    weighting: np.ndarray
    curvature: np.ndarray


class Likelihood:
    """Evaluates J (equation 15) for one pair of patch levels, given their operators A Z: (n, κ_h) and (n, κ_t)."""

    def __init__(self, data: Attenuations, helix: np.ndarray, transverse: np.ndarray) -> None:
        self._data, self._helix, self._transverse = data, helix, transverse
        self._trace = data.weighting[:3].sum(axis=0)

    def split(self, alpha: np.ndarray) -> list[np.ndarray]:
        """Split α into Θ, Φ and the constants."""
        return np.split(alpha, [self._helix.shape[1], len(alpha) - CONSTANTS])

    def bounds(self, phi_max: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper limits of α (equations 16 to 19). `phi_max` is in radians."""
        angles = np.r_[np.full(self._helix.shape[1], np.pi / 2), np.full(self._transverse.shape[1], phi_max)]
        return np.r_[-angles, -4, 1e-6, 1e-6, 1e-5], np.r_[angles, np.full(CONSTANTS, np.inf)]

    def evaluate(self, alpha: np.ndarray) -> tuple[float, np.ndarray]:
        """Compute J and its gradient by α."""
        at = _State(self, alpha)
        count, squares = len(at.residual), _dot(at.residual, at.residual)
        value = count / 2 * np.log(2 * np.pi * at.sigma**2) + squares / (2 * at.sigma**2)
        gradient = self._exponent_gradient(at, at.residual * at.mean) / at.sigma**2
        return float(value), np.r_[gradient, count / at.sigma - squares / at.sigma**3]

    def hessian(self, alpha: np.ndarray) -> np.ndarray:
        """Compute J's second derivatives by α, as a symmetric matrix.

        With r = γ - μ, they are σ⁻² Σ (μ² - rμ) E'E'ᵀ + rμ E'' for all parameters but σ. In the short names below,
        e is a derivative of E, and h, t and l stand for derivatives by ϑ, by φ and by (λ1, λ2).
        """
        at = _State(self, alpha)
        first, second = at.residual * at.mean, at.mean * (at.mean - at.residual)
        hh, ht, tt = (first * at.anisotropy * term for term in at.second_derivatives())
        eh, et = at.anisotropy * at.by_helix, at.anisotropy * at.by_transverse
        hh, ht, tt = hh + second * eh * eh, ht + second * eh * et, tt + second * et * et
        by_beta = at.linear * self._data.curvature
        exponents = np.stack([at.along, self._trace - at.along], axis=1)
        signs = np.array([1, -1], dtype=first.dtype)
        hl, tl = (
            (second * e)[:, None] * exponents + (first * q)[:, None] * signs
            for e, q in ((eh, at.by_helix), (et, at.by_transverse))
        )
        helix_rest = np.column_stack([hh * at.tau * by_beta + first * eh * self._data.curvature, at.tau[:, None] * hl])
        transverse_rest = np.column_stack([ht * by_beta, tl])

        h = slice(self._helix.shape[1])
        t, constants = slice(h.stop, -CONSTANTS), slice(-CONSTANTS, -1)
        upper = np.zeros((len(alpha), len(alpha)))
        upper[h, h] = _weighted_product(self._helix, hh * at.tau**2, self._helix)
        upper[h, t] = _weighted_product(self._helix, ht * at.tau, self._transverse)
        upper[t, t] = _weighted_product(self._transverse, tt, self._transverse)
        upper[h, constants] = self._helix.T @ helix_rest
        upper[t, constants] = self._transverse.T @ transverse_rest
        upper[-4, constants] = _dot(hh, by_beta**2), *(by_beta @ hl)
        upper[-3:-1, -3:-1] = _weighted_product(exponents, second, exponents)
        upper /= at.sigma**2
        upper[:-1, -1] = -2 * self._exponent_gradient(at, first) / at.sigma**3
        upper[-1, -1] = 3 * _dot(at.residual, at.residual) / at.sigma**4 - len(first) / at.sigma**2
        return np.triu(upper) + np.triu(upper, 1).T

    def _exponent_gradient(self, at: "_State", weights: np.ndarray) -> np.ndarray:
        """Sum weights · ∂E/∂α over the voxels, for all parameters but σ."""
        helix, transverse = weights * at.anisotropy * at.by_helix, weights * at.anisotropy * at.by_transverse
        along = _dot(weights, at.along)
        constants = _dot(helix, at.linear * self._data.curvature), along, _dot(weights, self._trace) - along
        return np.r_[(helix * at.tau) @ self._helix, transverse @ self._transverse, constants]


class _State:
    """The model at every voxel for one α: μ as `mean`, fᵀBf as `along`, and its derivatives by the two angles."""

    def __init__(self, likelihood: Likelihood, alpha: np.ndarray) -> None:
        data, precision = likelihood._data, likelihood._helix.dtype
        theta, phi, constants = likelihood.split(alpha)
        beta, axial, radial, self.sigma = map(float, constants)
        self.anisotropy = axial - radial
        self.linear = likelihood._helix @ theta.astype(precision)
        self.tau = 1 + beta * data.curvature
        helix, transverse = self.tau * self.linear, likelihood._transverse @ phi.astype(precision)
        cos, sin = np.cos(helix), np.sin(helix)
        self._cos2, self._sin2 = np.cos(2 * transverse), np.sin(2 * transverse)
        cc, ll, rr, cl, cr, lr = data.weighting
        # With p = cos ϑ c + sin ϑ l, `_flat` is pᵀBp - rᵀBr, `_wave` its part that varies with ϑ, and `_tilt` pᵀBr.
        self._wave = (cc - ll) / 2 * (cos * cos - sin * sin) + 2 * cl * cos * sin
        self._flat, self._tilt = (cc + ll) / 2 + self._wave - rr, cr * cos + lr * sin
        self._flat_by_helix = 2 * (cl * (cos * cos - sin * sin) - (cc - ll) * cos * sin)
        self._tilt_by_helix = lr * cos - cr * sin
        self.along = rr + (1 + self._cos2) / 2 * self._flat + self._sin2 * self._tilt
        self.by_helix = (1 + self._cos2) / 2 * self._flat_by_helix + self._sin2 * self._tilt_by_helix
        self.by_transverse = 2 * self._cos2 * self._tilt - self._sin2 * self._flat
        self.mean = np.exp(-radial * likelihood._trace - self.anisotropy * self.along)
        self.residual = data.values - self.mean

    def second_derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Differentiate fᵀBf twice by ϑ, by ϑ and φ, and twice by φ. Each result is (n,)."""
        return (
            -2 * (1 + self._cos2) * self._wave - self._sin2 * self._tilt,
            2 * self._cos2 * self._tilt_by_helix - self._sin2 * self._flat_by_helix,
            -2 * self._cos2 * self._flat - 4 * self._sin2 * self._tilt,
        )


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sum(first * second, dtype=float))


def _weighted_product(left: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute leftᵀ diag(weights) right, summed in double precision over blocks that stay in the cache."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(weights), _BLOCK):
        rows = slice(start, start + _BLOCK)
        total += left[rows].T @ (weights[rows, None] * right[rows])
    return total
