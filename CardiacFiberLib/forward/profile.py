"""The wall's mean tensor against depth, by a linear fit that assumes nothing about the fibers."""

import numpy as np

from .attenuation import COMPONENTS, Myocardium, traceless_weights
from .signal_model import WALL, SignalModel
from .surface_grid import DEGREES, depth_basis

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
        amplitude, gain = model.by_attenuation()[rows], model.appearance.gains[self._image, WALL]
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
