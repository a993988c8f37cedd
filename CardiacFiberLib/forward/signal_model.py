"""The prediction of every pixel near the wall.

    signal = level_wall · (f + s·T/W) · A  +  Σ_t level_t · f_t  +  level_T · (1 - s) · T

f and f_t are the shares of the voxel that the wall and the other tissues fill, and A is the wall's attenuation by
diffusion. T is the learnt texture, of which the share s belongs to the wall, whose flat signal in the main shell is W.
Each level includes a gain of the image. The pixel is this signal with Rician noise,
under a Student-t likelihood.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .attenuation import Attenuation, Myocardium
from .constants import APPEARANCE
from .geometry import Samples
from .noise import rician_mean, student_loss, student_weights
from .pixels import runs_of

WALL, BLOOD, REST = range(3)
"""The parts of the signal that have a gain of their own in each image."""


@dataclass(frozen=True, eq=False)
class Appearance:
    """How bright everything is. None of it says anything about fibers, but all of it must be fitted.

    levels: (shell groups, tissues + 3, sectors). The tissues, the wall first, are followed by the surroundings, and by
        the factors on the texture inside and outside the wall, which are 1 in the main shell.
    texture: (2, knots) spline coefficients of the texture, and of its change for each mm of breathing.
    texture_sd: (2,) their prior SDs. They are small for flat tissues, whose edges then place the images.
    gains: (images, 3) for WALL, BLOOD and REST.
    typical: the wall's typical signal in the main shell.
    """

    levels: np.ndarray
    texture: np.ndarray
    texture_sd: np.ndarray
    gains: np.ndarray
    typical: float


@dataclass(frozen=True, eq=False)
class SignalModel:
    """Pixels, fibers, brightness and noise. Arrays have a row, or a column, for each of the n pixels.

    attenuation: that of `myocardium` at `samples`. variance: (n,). sigma: of the Rician noise.
    trusted: (images,) bool; the others are predicted, but fit nothing that images share.
    """

    samples: Samples
    myocardium: Myocardium
    attenuation: Attenuation
    appearance: Appearance
    variance: np.ndarray
    sigma: float
    trusted: np.ndarray

    def with_myocardium(self, myocardium: Myocardium) -> "SignalModel":
        return replace(self, myocardium=myocardium, attenuation=attenuation_at(self.samples, myocardium))

    def with_samples(self, samples: Samples) -> "SignalModel":
        """Move the same pixels to other places."""
        return replace(self, samples=samples, attenuation=attenuation_at(samples, self.myocardium))

    def with_appearance(self, **changes: np.ndarray) -> "SignalModel":
        return replace(self, appearance=replace(self.appearance, **changes))  # type: ignore[arg-type]

    @cached_property
    def kinds(self) -> np.ndarray:
        """(tissues + 3,) which of WALL, BLOOD and REST each row of the levels belongs to."""
        others = [BLOOD if name.endswith("cavity") else REST for name in self.samples.geometry.wall.tissues[1:]]
        return np.array([WALL, *others, REST, REST, REST])

    @cached_property
    def texture(self) -> np.ndarray:
        """(n,) T."""
        matrix, (still, breathing) = self.samples.texture_basis.matrix, self.appearance.texture
        if not breathing.any():
            return matrix @ still
        return matrix @ still + (matrix @ breathing) * self.samples.breathing.astype(np.float32)[self._image]

    @cached_property
    def levels(self) -> np.ndarray:
        """(tissues + 3, n) `Appearance.levels` at each pixel, times its image's gains."""
        return self._at_pixels[:-1] * self.appearance.gains.T[self.kinds].take(self._image, axis=1)

    @cached_property
    def flat_amounts(self) -> np.ndarray:
        """(tissues + 1, n) the share of each tissue and of the surroundings; the wall's is attenuated."""
        return flat_amounts(self.samples.contents.fractions, self.attenuation.mean)

    @cached_property
    def texture_amounts(self) -> np.ndarray:
        """(3, n) what a unit of texture adds to the wall's amount, and to the amounts inside and outside the wall."""
        wall, blood = self.samples.contents.fractions[:, 0], self.flat_amounts[self.kinds[:-2] == BLOOD].sum(axis=0)
        own = (np.float32(APPEARANCE.wall_texture) * wall) ** 2
        share = own / (own + (1 - wall) ** 2)
        inside = (1 - share) * np.minimum(blood / np.maximum(1 - wall, 1e-3), 1)
        return np.stack([share / self._at_pixels[-1], inside, 1 - share - inside])

    @cached_property
    def amounts(self) -> np.ndarray:
        """(tissues + 3, n) what the `levels` multiply."""
        textured = self.texture_amounts * self.texture
        amounts = np.concatenate([self.flat_amounts, textured[1:]])
        amounts[0] += textured[0] * self.attenuation.mean
        return amounts

    @cached_property
    def parts(self) -> np.ndarray:
        """(3, n) the signal of WALL, BLOOD and REST."""
        parts = (self.kinds == np.arange(3)[:, None]).astype(np.float32) @ (self.levels * self.amounts)
        contrast = self.myocardium.neighbours.astype(np.float32) @ self.samples.neighbour_weights
        parts[REST] += np.einsum("sn,sn->n", contrast, self._neighbours)
        return parts

    @cached_property
    def residual(self) -> np.ndarray:
        """(n,) pixel minus prediction."""
        return self.samples.pixels.values - self._magnitude[0]

    @property
    def slope(self) -> np.ndarray:
        """(n,) derivative of the predicted magnitude by the signal."""
        return self._magnitude[1]

    @cached_property
    def own_weights(self) -> np.ndarray:
        """(n,) least-squares weights, also of the images that are not trusted."""
        return student_weights(self.residual, self.variance)

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,) least-squares weights; zero in the images that are not trusted."""
        return self.own_weights * self.trusted[self._image]

    def deviance(self) -> float:
        """Twice the negative log-likelihood of the trusted images, up to a constant. Every step must lower it."""
        return float(np.sum(student_loss(self.residual, self.variance), where=self.trusted[self._image], dtype=float))

    def by_attenuation(self) -> np.ndarray:
        """(n,) derivative of the prediction by A."""
        wall = self.samples.contents.fractions[:, 0] + self.texture_amounts[0] * self.texture
        return self.slope * self.levels[0] * wall

    def by_neighbours(self) -> np.ndarray:
        """(10, n) derivatives of the prediction by `Myocardium.neighbours`."""
        return ((self._neighbours * self.slope)[:, None] * self.samples.neighbour_weights).reshape(10, -1)

    def by_texture(self) -> np.ndarray:
        """(n,) derivative of the prediction by T."""
        wall, inside, outside = self.texture_amounts
        return self.slope * (
            self.levels[0] * wall * self.attenuation.mean + self.levels[-2] * inside + self.levels[-1] * outside
        )

    def by_position(self) -> np.ndarray:
        """(n, 3) derivative of the prediction by the pixel's position in the anatomy, per mm.

        It follows the tissues' edges, the helix's turn with depth and the texture. The slow changes of the wall's frame
        and of the texture's share s are left out.
        """
        contents, levels = self.samples.contents, self.levels[:-2]
        through = levels[0] * self.attenuation.by_depth()
        contrasts = levels - levels[-1]
        contrasts[0] = levels[0] * self.attenuation.mean - levels[-1] - through * contents.depth
        contrasts[-1] = through
        flat = np.einsum("tn,nti->ni", contrasts * self.slope, contents.slopes)
        return flat + self.by_texture()[:, None] * self.samples.texture_basis.gradient(self.appearance.texture[0])

    @property
    def _image(self) -> np.ndarray:
        return self.samples.pixels.image

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """(2, n) the main shell's signal of the tissue inside and outside the wall. Blood is dark in it."""
        signals = self.levels[1:] * self.amounts[1:] * self.samples.is_main
        inside = signals[0] + signals[-2] * (
            self.amounts[1] >= self.flat_amounts[self.kinds[:-2] == BLOOD].sum(axis=0) / 2
        )
        return np.stack([inside, signals.sum(axis=0) - inside])

    @cached_property
    def _magnitude(self) -> tuple[np.ndarray, np.ndarray]:
        return rician_mean(np.maximum(self.parts.sum(axis=0), 0), max(self.sigma, 1e-4 * self.appearance.typical))

    @cached_property
    def _at_pixels(self) -> np.ndarray:
        """(tissues + 4, n) the levels between the sectors, and last W."""
        geometry, levels, sectors = self.samples.geometry, self.appearance.levels, self.samples.pixels.sectors
        rows = np.empty((levels.shape[1] + 1, len(self._image)), np.float32)
        for group, run in runs_of(geometry.shell_groups[self._image]).items():
            main = geometry.main_groups[self._image[run.start]]
            b = geometry.scan.b[geometry.shell_groups == main].mean() / 1000
            wall = np.maximum(levels[main, 0] * np.exp(-b * self.myocardium.tensor[0]), 0.1 * self.appearance.typical)
            rows[:, run] = np.vstack([levels[group], wall]).astype(np.float32) @ sectors[:, run]
        return rows


def attenuation_at(samples: Samples, myocardium: Myocardium) -> Attenuation:
    contents = samples.contents
    return Attenuation(
        myocardium, samples.cell, contents.depth, contents.depth_spread, samples.b, samples.direction_in_wall
    )


def flat_amounts(fractions: np.ndarray, attenuation: np.ndarray) -> np.ndarray:
    """(tissues + 1, n) the attenuated wall, the other tissues and the surroundings, from `fractions` (n, tissues)."""
    amounts = np.empty((fractions.shape[1] + 1, len(fractions)), np.float32)
    amounts[:-1] = fractions.T
    amounts[-1] = np.maximum(1 - amounts[:-1].sum(axis=0), 0)
    amounts[0] *= attenuation
    return amounts
