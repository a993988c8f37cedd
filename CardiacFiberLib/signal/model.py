"""The prediction of every pixel near the wall.

    signal = level_wall · (f + s·T/W) · A  +  Σ_t level_t · f_t  +  level_T · (1 - s) · T

f and f_t are the shares of the voxel that the wall and the other tissues fill, and A is the wall's attenuation by
diffusion. T is the learnt texture, of which the share s belongs to the wall, whose flat signal in the main shell is W.
Each level includes a gain of the image. The pixel is this signal on the floor of the scan's `Noise`,
under a Student-t likelihood.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cores import side_by_side
from .attenuation import Attenuation, Myocardium
from .geometry import Samples
from .likelihood import student_loss, student_weights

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

    attenuation: that of `myocardium` at `samples`. variance: (n,).
    trusted: (images,) bool; the others are predicted, but fit nothing that images share.
    """

    samples: Samples
    myocardium: Myocardium
    attenuation: Attenuation
    appearance: Appearance
    variance: np.ndarray
    trusted: np.ndarray

    def with_myocardium(self, myocardium: Myocardium) -> "SignalModel":
        attenuation = attenuation_at(self.samples, myocardium)
        return self._replaced(["texture", "_at_pixels", "levels"], myocardium=myocardium, attenuation=attenuation)

    def with_samples(self, samples: Samples) -> "SignalModel":
        """Move the same pixels to other places."""
        # Every prediction needs the texture's matrix too, which `samples` keeps.
        attenuation, _ = side_by_side(
            lambda: attenuation_at(samples, self.myocardium), lambda: samples.texture_basis.matrix
        )
        return self._replaced(["_at_pixels", "levels"], samples=samples, attenuation=attenuation)

    def with_appearance(self, **changes: np.ndarray) -> "SignalModel":
        depends = {"texture": {"texture"}, "_at_pixels": {"levels"}, "levels": {"levels", "gains"}}
        kept = [name for name, fields in depends.items() if fields.isdisjoint(changes)]
        return self._replaced(kept, appearance=replace(self.appearance, **changes))  # type: ignore[arg-type]

    def with_noise(self, **changes: Any) -> "SignalModel":
        """Change the `variance` or the `trusted` images, neither of which changes the signal."""
        return self._replaced(["texture", "_at_pixels", "levels", "amounts", "_neighbours", "parts"], **changes)

    def _replaced(self, kept: list[str], **changes: Any) -> "SignalModel":
        """Change some fields, and take over those cached properties that stay the same. A fit does this often."""
        model = replace(self, **changes)
        vars(model).update({name: vars(self)[name] for name in kept if name in vars(self)})
        return model

    @property
    def sigma(self) -> float:
        """The noise's mean SD in one image."""
        return float(self.samples.pixels.noise.sd.mean())

    @cached_property
    def kinds(self) -> np.ndarray:
        """(tissues + 3,) which of WALL, BLOOD and REST each row of the levels belongs to."""
        return np.r_[WALL, np.where(self.samples.geometry.wall.is_blood[1:], BLOOD, REST), REST, REST, REST]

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
        return self._at_pixels * self.appearance.gains.T[self.kinds].take(self._image, axis=1)

    @cached_property
    def flat_amounts(self) -> np.ndarray:
        """(tissues + 1, n) the share of each tissue and of the surroundings; the wall's is attenuated."""
        fractions = self.samples.fractions
        return np.vstack([fractions[0] * self.attenuation.mean, fractions[1:]])

    @cached_property
    def amounts(self) -> np.ndarray:
        """(tissues + 3, n) what the `levels` multiply."""
        samples = self.samples
        wall = (samples.fractions[0] + self._wall_texture * self.texture) * self.attenuation.mean
        return np.vstack([wall, samples.fractions[1:], samples.texture_shares[1:] * self.texture])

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
        """Compute twice the negative log-likelihood of the trusted images, up to a constant."""
        return float(np.sum(student_loss(self.residual, self.variance), where=self.trusted[self._image], dtype=float))

    def attenuation_jacobian(self) -> np.ndarray:
        """Differentiate the prediction by A. Returns (n,)."""
        wall = self.samples.fractions[0] + self._wall_texture * self.texture
        return self.slope * self.levels[0] * wall

    def neighbour_jacobian(self) -> np.ndarray:
        """Differentiate the prediction by `Myocardium.neighbours`. Returns (10, n)."""
        return ((self._neighbours * self.slope)[:, None] * self.samples.neighbour_weights).reshape(10, -1)

    def texture_jacobian(self) -> np.ndarray:
        """Differentiate the prediction by T. Returns (n,)."""
        wall, (_, inside, outside) = self._wall_texture, self.samples.texture_shares
        return self.slope * (
            self.levels[0] * wall * self.attenuation.mean + self.levels[-2] * inside + self.levels[-1] * outside
        )

    def position_jacobian(self) -> np.ndarray:
        """Differentiate the prediction by the pixel's position in the anatomy. Returns (n, 3) per mm.

        It follows the tissues' edges, the helix's turn with depth and the texture. The slow changes of the wall's frame
        and of the texture's share s are left out.
        """
        contents, levels = self.samples.contents, self.levels[:-2]
        through = levels[0] * self.attenuation.depth_jacobian()
        contrasts = levels - levels[-1]
        contrasts[0] = levels[0] * self.attenuation.mean - levels[-1] - through * contents.depth
        contrasts[-1] = through
        flat = np.einsum("tn,nti->ni", contrasts * self.slope, contents.slopes)
        return flat + self.texture_jacobian()[:, None] * self.samples.texture_basis.gradient(self.appearance.texture[0])

    @property
    def _image(self) -> np.ndarray:
        return self.samples.pixels.image

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """(2, n) the main shell's signal of the tissue inside and outside the wall. Blood is dark in it."""
        signals = self.levels[1:] * self.amounts[1:] * self.samples.is_main
        inside = signals[0] + signals[-2] * self.samples.is_inside
        return np.stack([inside, signals.sum(axis=0) - inside])

    @cached_property
    def _magnitude(self) -> tuple[np.ndarray, np.ndarray]:
        return self.samples.pixels.noise.magnitude(np.maximum(self.parts.sum(axis=0), 0))

    @cached_property
    def _at_pixels(self) -> np.ndarray:
        """(tissues + 3, n) the levels between the sectors."""
        return self.between_sectors(self.appearance.levels)

    @cached_property
    def _wall_texture(self) -> np.ndarray:
        """(n,) s/W, which a unit of texture adds to the wall's amount."""
        geometry, levels = self.samples.geometry, self.appearance.levels
        attenuated = levels[:, :1] * np.exp(-geometry.group_b * self.myocardium.tensor[0])[:, None, None]
        flat = np.maximum(attenuated[geometry.main_of_group], 0.1 * self.appearance.typical)
        return self.samples.texture_shares[0] / self.between_sectors(flat)[0]

    def between_sectors(self, table: np.ndarray) -> np.ndarray:
        """Interpolate a table (shell groups, k, sectors) to the pixels. Returns (k, n)."""
        pixels, table = self.samples.pixels, table.astype(np.float32)
        runs = pixels.runs_by(self.samples.geometry.shell_groups)
        return np.hstack([table[group] @ pixels.sectors[:, run] for group, run in runs.items()])


def attenuation_at(samples: Samples, myocardium: Myocardium) -> Attenuation:
    return Attenuation(myocardium, samples.cell, samples.depths, samples.b, samples.direction_in_wall)
