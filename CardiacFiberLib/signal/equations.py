"""Linear fits of the fibers: the Gauss-Newton equations in each cell, and the wall's mean tensor against depth."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from .attenuation import COMPONENTS, Myocardium, traceless_weights
from .constants import APPEARANCE
from .model import WALL, SignalModel
from .pixels import runs_of
from .wall import DEGREES, depth_basis


@dataclass(frozen=True, eq=False)
class CellEquations:
    """For a step d (cells, k) in each cell's coefficients, the deviance becomes `deviance` + Σ (d·H·d - 2 g·d).

    hessian: (cells, k, k) H. gradient: (cells, k) g. samples: how many pixels went in.
    """

    hessian: np.ndarray
    gradient: np.ndarray
    deviance: float
    samples: int

    def project(self, values: np.ndarray) -> np.ndarray:
        """Express `values` (cells, k) in the unknowns of these equations, which here are the cells themselves."""
        return values

    def after(self, step: np.ndarray) -> "CellEquations":
        """Move the point of linearisation by a `step` (cells, k)."""
        step = self.project(step)
        pushed = np.einsum("cij,cj->ci", self.hessian, step)
        deviance = self.deviance + float(np.sum(step * (pushed - 2 * self.gradient)))
        return replace(self, gradient=self.gradient - pushed, deviance=deviance)


def angle_equations(model: SignalModel) -> CellEquations:
    """Linearise for a step in `Myocardium.angles`, flattened to (cells, 2 * DEGREES)."""
    return cell_equations(model, model.attenuation.angle_jacobian())


def cell_equations(model: SignalModel, *jacobians: np.ndarray, residual: np.ndarray | None = None) -> CellEquations:
    """Sum the normal equations over each cell's pixels. The attenuation's `jacobians` are blocks of rows (k, n)."""
    samples, size = model.samples, sum(map(len, jacobians))
    rows = np.flatnonzero((model.weights > 0) & (samples.contents.fractions[:, 0] > 0.02))
    # NumPy sorts 16-bit keys in linear time.
    rows = rows[np.argsort(samples.cell[rows].astype(np.uint16), kind="stable")]
    root = np.sqrt(model.weights[rows])
    design = np.empty((size + 1, len(rows)), np.float32)
    factor = model.attenuation_jacobian()[rows] * root
    for derivative, out in zip(chain(*jacobians), design[:-1], strict=True):
        np.multiply(derivative[rows], factor, out=out)
    design[-1] = (model.residual if residual is None else residual)[rows] * root
    sums = np.zeros((len(samples.geometry.surface_grid), size + 1, size + 1))
    for cell, run in runs_of(samples.cell[rows]).items():
        sums[cell] = design[:, run] @ design[:, run].T
    return CellEquations(sums[:, :-1, :-1], sums[:, :-1, -1], float(sums[:, -1, -1].sum()), len(rows))


def uniform_jacobian(model: SignalModel, *, with_angles: bool) -> np.ndarray:
    """Differentiate the prediction by what is the same all over the wall. Returns (13, n), or with the angles (25, n).

    The rows are the wall's three traceless diffusivities, those of its neighbours, and a profile added to every cell's.
    """
    amplitude = model.attenuation_jacobian()
    rows = [model.attenuation.traceless_jacobian(3, 1) * amplitude, model.neighbour_jacobian()]
    return np.vstack([*rows, model.attenuation.angle_jacobian() * amplitude] if with_angles else rows)


def uniform_values(myocardium: Myocardium) -> np.ndarray:
    """Return the present values (25,) of the unknowns of `uniform_jacobian`, with the cells' mean profile."""
    return np.r_[myocardium.tensor[1:], myocardium.neighbours.ravel(), myocardium.angles.mean(axis=0).ravel()]


def uniform_prior() -> np.ndarray:
    """Return the prior precisions (25,) of those unknowns, whose prior mean is zero."""
    diffusivities = np.r_[[1.0] * 3, [APPEARANCE.neighbour_mean_anisotropy] * 10]
    return np.r_[diffusivities, np.radians(APPEARANCE.profile_sd_degrees).ravel()] ** -2


def with_uniform_step(myocardium: Myocardium, step: np.ndarray) -> Myocardium:
    """Add a step (13,) or (25,) in those unknowns."""
    angles = myocardium.angles + step[13:].reshape(2, -1) if len(step) > 13 else myocardium.angles
    tensor, neighbours = myocardium.tensor + np.r_[0, step[:3]], myocardium.neighbours + step[3:13].reshape(2, 5)
    return replace(myocardium, angles=angles, tensor=tensor, neighbours=neighbours)


_DEGREES = 4
_DEPTHS = np.linspace(0.15, 0.85, 15)


class TensorProfiles:
    """Fits the contrast between a model's gradient directions, for any reading of those directions."""

    def __init__(self, model: SignalModel) -> None:
        self._myocardium, samples, contents = model.myocardium, model.samples, model.samples.contents
        rows = np.flatnonzero((model.weights > 0) & (contents.fractions[:, 0] > 0.5) & samples.is_main)
        rows = samples.pixels.sample(rows, 12_000)
        self._image, self._frame = samples.pixels.image[rows], contents.frame[rows]
        root, b = np.sqrt(model.weights[rows]), samples.b[rows]
        # The model's own fibers and the images' gains have taken up part of the contrast, which is put back.
        amplitude, gain = model.attenuation_jacobian()[rows], model.appearance.gains[self._image, WALL]
        isotropic = amplitude / gain * np.exp(-b * model.myocardium.tensor[0])
        self._target = (model.residual[rows] + amplitude * model.attenuation.mean[rows] - isotropic) * root
        self._profiles = depth_basis(contents.depth[rows], _DEGREES).T * (-b * isotropic * root)

    def fit(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Fit the tensors, with the images' gradients along `directions` (images, 3).

        Returns the helix angle in radians at a few depths, the traceless diffusivity along those fibers in
        10⁻³ mm²/s, and the standard error of that diffusivity's mean.
        """
        along = np.einsum("nij,nj->in", self._frame, directions.astype(np.float32)[self._image])
        design = (traceless_weights(*along)[:, None] * self._profiles).reshape(5 * _DEGREES, -1)
        # The wide prior only matters where the images cannot tell a component at all.
        covariance = np.linalg.inv(design @ design.T + 4 * np.eye(len(design)))
        profiles = depth_basis(_DEPTHS, _DEGREES) @ (covariance @ (design @ self._target)).reshape(5, -1).T
        tensors = np.tensordot(profiles, COMPONENTS[1:], 1)
        turning = (tensors[:, 0, 0] - tensors[:, 1, 1]) / 2 + 1j * tensors[:, 0, 1]
        helix = np.unwrap(np.angle(turning)) / 2
        helix -= np.pi * np.round(helix[len(helix) // 2] / np.pi)
        error = np.sqrt(np.mean(np.diag(covariance)[::_DEGREES]))
        return helix, np.abs(turning) - tensors[:, 2, 2] / 2, float(error)

    def myocardium(self, directions: np.ndarray) -> Myocardium:
        """Fit one straight helix profile to the whole wall, as a start for any estimator."""
        helix, excess, _ = self.fit(directions)
        angles = np.zeros((len(self._myocardium.angles), 2, DEGREES))
        angles[:, 0, :2] = np.linalg.lstsq(depth_basis(_DEPTHS, 2), helix)[0]
        axial = max(float(excess.mean()), 0.02) * 1.5**0.5
        return Myocardium(angles, np.array([self._myocardium.tensor[0], axial, 0, 0]))
