"""How much of the wall's signal survives a diffusion gradient, averaged over a voxel.

Tensors are written in the fiber's own frame: f along it, x across it in the wall's plane, and n = f x x. Their
components are the mean diffusivity and five orthonormal traceless ones, all in 10⁻³ mm²/s:

    axial (2ff - xx - nn)/√6, flat (xx - nn)/√2, tilt (xn + nx)/√2, helix (fx + xf)/√2, transverse (fn + nf)/√2
"""

from dataclasses import dataclass, field

import numpy as np

from .wall import DEGREES, depth_basis

_ROOT2, _ROOT6 = 2**0.5, 6**0.5

COMPONENTS = np.zeros((6, 3, 3))
"""The tensors that the six components multiply."""
COMPONENTS[:3] = [np.eye(3), np.diag([2, -1, -1]) / _ROOT6, np.diag([0, 1, -1]) / _ROOT2]
for _component, _row, _column in ((3, 1, 2), (4, 0, 1), (5, 0, 2)):
    COMPONENTS[_component, _row, _column] = COMPONENTS[_component, _column, _row] = 1 / _ROOT2

# Three depths that match a voxel's mean, its variance and a kurtosis between a box's and a triangle's.
_KURTOSIS = 2.1
NODES = np.array([[-1], [0], [1]], np.float32) * _KURTOSIS**0.5
WEIGHTS = np.array([[0.5], [_KURTOSIS - 1], [0.5]], np.float32) / _KURTOSIS


@dataclass(frozen=True, eq=False)
class Myocardium:
    """A wall's fibers and diffusivities.

    angles: (cells, 2, DEGREES) helix and transverse angle in radians, as coefficients of `depth_basis`.
    tensor: (4,) mean diffusivity, axial, flat and tilt, over the whole wall.
    neighbours: (2, 5) traceless components, along c, l and r, of the tissue that lines the wall inside and outside.
        Trabeculae and papillary muscles run lengthwise, and would pass for a steeper helix.
    local: (cells, 3) what each cell adds to axial, flat and tilt; None for a uniform wall.
    """

    angles: np.ndarray
    tensor: np.ndarray
    neighbours: np.ndarray = field(default_factory=lambda: np.zeros((2, 5)))
    local: np.ndarray | None = None

    @property
    def anisotropy(self) -> np.ndarray:
        """(cells, 3) axial, flat and tilt in each cell."""
        return self.tensor[1:] + (np.zeros((len(self.angles), 3)) if self.local is None else self.local)

    @property
    def has_diffusivity(self) -> bool:
        """Whether the mean diffusivity was fitted, which needs two shells."""
        return bool(self.tensor[0])

    @classmethod
    def isotropic(cls, cells: int, diffusivity: float = 0.0) -> "Myocardium":
        """Make a wall without fibers. Its fiber frame is the wall's c, l and r."""
        return cls(np.zeros((cells, 2, DEGREES)), np.array([diffusivity, 0, 0, 0]))


def fiber_frames(frame: np.ndarray, helix: np.ndarray, transverse: np.ndarray) -> np.ndarray:
    """Turn wall frames (n, 3, 3) by the angles (n,) in radians. Returns (n, 3, 3) with the rows f, x and n."""
    turned = _turn(frame.transpose(1, 2, 0), helix, transverse)
    return np.stack(turned[:3]).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class VoxelDepths:
    """The three quadrature `depths` (3, n) of n voxels, and the `basis` (DEGREES, 3, n) of `depth_basis` at them."""

    depths: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, spread: np.ndarray) -> "VoxelDepths":
        """Place the depths by the `mean` (n,) and the SD `spread` (n,) of the depth within each voxel."""
        depths = np.clip(mean + NODES * spread, -0.05, 1.05)
        return cls(depths, np.moveaxis(depth_basis(depths), -1, 0))


class Attenuation:
    """The attenuation of n voxels, and its derivatives. Arrays of shape (3, n) have a row per quadrature depth."""

    def __init__(
        self, myocardium: Myocardium, cell: np.ndarray, depths: VoxelDepths, b: np.ndarray, direction: np.ndarray
    ) -> None:
        """`b` (n,) is in 10³ s/mm², and `direction` (3, n) the gradient's components along c, l and r."""
        self._b, self._depths, self._basis = b, depths.depths, depths.basis
        self._anisotropy = axial, flat, tilt = myocardium.anisotropy.T.astype(np.float32).take(cell, axis=1)
        table = np.ascontiguousarray(myocardium.angles.transpose(1, 2, 0), np.float32).take(cell, axis=2)
        helix, transverse = np.einsum("ajn,jkn->akn", table, self._basis)
        self._f, self._x, self._n, self._in_wall, self._cos, self._sin = _turn(direction, helix, transverse)
        mean, axial, flat = np.float32(myocardium.tensor[0]), axial / _ROOT6, flat / _ROOT2
        ff, xx, nn, xn = mean + 2 * axial, mean - axial + flat, mean - axial - flat, _ROOT2 * tilt
        diffusivity = ff * self._f**2 + self._x * (xx * self._x + xn * self._n) + nn * self._n**2
        self._at_depths = np.exp(-b * diffusivity)
        self.mean = (WEIGHTS * self._at_depths).sum(axis=0)

    def depth_jacobian(self) -> np.ndarray:
        """Differentiate by the voxel's mean depth. Returns (n,)."""
        return (self._at_depths[2] - self._at_depths[0]) / np.maximum(self._depths[2] - self._depths[0], 1e-3)

    def angle_jacobian(self) -> np.ndarray:
        """Differentiate by the coefficients of the voxel's cell in `Myocardium.angles`. Returns (2 * DEGREES, n)."""
        axial, flat, tilt = self._anisotropy
        by_f = 4 / _ROOT6 * axial * self._f
        by_x = (_ROOT2 * flat - 2 / _ROOT6 * axial) * self._x + _ROOT2 * tilt * self._n
        by_n = (-_ROOT2 * flat - 2 / _ROOT6 * axial) * self._n + _ROOT2 * tilt * self._x
        helix = (by_f * self._cos - by_n * self._sin) * self._x - by_x * self._in_wall
        transverse = by_f * self._n - by_n * self._f
        return self._by_profiles(np.stack([helix, transverse]) * self._by_diffusivity(), DEGREES)

    def traceless_jacobian(self, components: int, degrees: int) -> np.ndarray:
        """Differentiate by depth profiles of the first traceless components. Returns (components * degrees, n)."""
        weights = traceless_weights(self._f, self._x, self._n, components)
        weights *= self._by_diffusivity()
        return self._by_profiles(weights, degrees)

    def amplitude_jacobian(self, degrees: int) -> np.ndarray:
        """Differentiate by a depth profile that is added to the log of the signal. Returns (degrees, n)."""
        return self._by_profiles((WEIGHTS * self._at_depths)[None], degrees)

    def _by_diffusivity(self) -> np.ndarray:
        return -self._b * WEIGHTS * self._at_depths

    def _by_profiles(self, derivatives: np.ndarray, degrees: int) -> np.ndarray:
        return np.einsum("akn,jkn->ajn", derivatives, self._basis[:degrees]).reshape(-1, len(self._b))


def traceless_weights(f: np.ndarray, x: np.ndarray, n: np.ndarray, components: int = 5) -> np.ndarray:
    """Compute what each traceless component adds to the diffusivity along (f, x, n). Returns (components, ...)."""
    xx, nn = x * x, n * n
    products = [_ROOT2 * first * second for first, second in ((x, n), (f, x), (f, n))[: components - 2]]
    return np.stack([(2 * f * f - xx - nn) / _ROOT6, (xx - nn) / _ROOT2, *products])


def _turn(along: np.ndarray, helix: np.ndarray, transverse: np.ndarray) -> tuple[np.ndarray, ...]:
    """Convert a vector's parts along c, l and r to those along f, x and n.

    Also returns its part along the projection of f on the wall, and cos φ and sin φ.
    """
    cos, sin = np.cos(helix), np.sin(helix)
    in_wall, across = cos * along[0] + sin * along[1], cos * along[1] - sin * along[0]
    cos, sin = np.cos(transverse), np.sin(transverse)
    return cos * in_wall + sin * along[2], across, cos * along[2] - sin * in_wall, in_wall, cos, sin
