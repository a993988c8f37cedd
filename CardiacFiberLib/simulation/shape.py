"""The phantom's geometry in closed form: the prolate spheroid of Nagler 2017, appendix B, and its variants.

A point's coordinates are its depth (0 on the endocardium, 1 on the epicardium), ν (π/2 at the base, π at the apex)
and φ (0 in the middle of the free wall, growing towards the inferior wall). Positions are the heart's own mm.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from ..errors import InputError
from .heart import LEFT_BLOOD, RIGHT_BLOOD, WALL

ANTERIOR_INSERTION = np.radians(240.0)

Coordinates = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The phantom's dimensions in mm. The defaults are those of Nagler 2017.

    radius, length: of the cavity, at the base and along the axis.
    thickness: of the wall at the base.
    septum: the septum's thickness at the base, if it differs.
    apex_thickness: None leaves both surfaces confocal, which thins the paper's wall to 2.4 mm at the apex.
    bulge: how far the middle of the free wall is pushed out.
    right_ventricle: the width of the right blood pool at the base; 0 for none.
    thin_patch: the ν and φ of a round patch, its radius, and the share of the wall's thickness that it has lost.
    """

    radius: float = 26.26
    length: float = 90.0
    thickness: float = 7.0
    septum: float | None = None
    apex_thickness: float | None = None
    bulge: float = 4.0
    right_ventricle: float = 22.0
    thin_patch: tuple[float, float, float, float] | None = None

    def __post_init__(self) -> None:
        walls = [wall for wall in (self.thickness, self.septum, self.apex_thickness) if wall is not None]
        if not (0 < self.radius < self.length and min(walls) > 0):
            raise InputError("A phantom needs a positive wall thickness, and a radius between 0 and its length.")

    @cached_property
    def _focus(self) -> float:
        return float(np.sqrt(self.length**2 - self.radius**2))

    @cached_property
    def _endocardium(self) -> float:
        return float(np.arctanh(self.radius / self.length))

    def _epicardium(self, nu: np.ndarray, phi: np.ndarray) -> np.ndarray | float:
        """Return the spheroidal coordinate μ of the epicardium."""
        plain = mu = np.arcsinh((self.radius + self.thickness) / self._focus)
        if self.septum is not None:
            septal = np.arcsinh((self.radius + self.septum) / self._focus)
            mu = mu + (septal - plain) * np.sin(nu) ** 2 * np.exp(-2 * (1 + np.cos(phi)))
        if self.apex_thickness is not None:
            apical = np.arccosh((self.length + self.apex_thickness) / self._focus)
            mu = mu + (apical - plain) * (np.cos(nu) ** 2) ** 3
        if self.thin_patch is not None:
            *centre, radius, loss = self.thin_patch
            # Offsets are taken at the middle of a wall of even thickness, which does not depend on the patch.
            middle = (self._endocardium + plain) / 2
            offsets = self._unbulged(middle, nu, phi) - self._unbulged(middle, *np.array(centre))
            mu = mu - loss * (mu - self._endocardium) / (1 + (np.sum(offsets**2, axis=-1) / radius**2) ** 3)
        return mu

    def _unbulged(self, mu: np.ndarray | float, nu: np.ndarray, phi: np.ndarray) -> np.ndarray:
        rho = self._focus * np.sinh(mu) * np.sin(nu)
        return np.stack([rho * np.cos(phi), rho * np.sin(phi), self._focus * np.cosh(mu) * np.cos(nu)], axis=-1)

    def _widening(self, z: np.ndarray, phi: np.ndarray) -> np.ndarray | float:
        """Return the bulge's factor on the distance from the axis. It keeps z and φ, so it inverts exactly."""
        if not self.bulge:
            return 1.0
        bump = np.exp(-3 * (1 - np.cos(phi)) - 0.5 * ((z / self.length + 0.45) / 0.17) ** 2)
        return 1 + self.bulge / (0.9 * (self.radius + self.thickness / 2)) * bump

    def position(self, depth: np.ndarray, nu: np.ndarray, phi: np.ndarray, *, bulged: bool = True) -> np.ndarray:
        """Return the points (n, 3) at the given coordinates (equations B.1 to B.3)."""
        mu = self._endocardium + depth * (self._epicardium(nu, phi) - self._endocardium)
        points = self._unbulged(mu, nu, phi)
        if bulged:
            points[..., :2] *= np.asarray(self._widening(points[..., 2], phi))[..., None]
        return points

    def _spheroidal(self, points: np.ndarray) -> Coordinates:
        """Compute μ, ν and φ (equations B.7 to B.9, with the plus that B.7 needs between its roots)."""
        x, y, z = points.T
        phi = np.arctan2(y, x)
        squared = (x * x + y * y) / self._widening(z, phi) ** 2
        lower, upper = (np.sqrt(squared + (z + side * self._focus) ** 2) / (2 * self._focus) for side in (1, -1))
        return np.arccosh(np.maximum(lower + upper, 1)), np.arccos(np.clip(lower - upper, -1, 1)), phi

    def coordinates(self, points: np.ndarray) -> Coordinates:
        """Invert `position`. Depth is negative in the cavity and above 1 outside the heart."""
        mu, nu, phi = self._spheroidal(points)
        return (mu - self._endocardium) / (self._epicardium(nu, phi) - self._endocardium), nu, phi

    def frame(self, depth: np.ndarray, nu: np.ndarray, phi: np.ndarray) -> np.ndarray:
        """Return the frames (n, 3, 3), with rows c, l and r. As in the paper, they ignore the bulge."""
        step = 1e-6
        nu = np.minimum(nu, np.pi - 1e-3)
        here = self.position(depth, nu, phi, bulged=False)
        along = self.position(depth, nu - step, phi, bulged=False) - here
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        outward = np.cross(self.position(depth, nu, phi + step, bulged=False) - here, along)
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        return np.stack([np.cross(along, outward), along, outward], axis=1)

    def label(self, points: np.ndarray) -> np.ndarray:
        """Return uint8 tissue labels (n,). The right blood meets the wall 60° to either side of the septum's middle."""
        labels = np.zeros(len(points), dtype=np.uint8)
        low, high = self.extent
        x, y, z = points.T
        near = np.flatnonzero((z <= 0) & (z >= low[2]) & (x >= low[0]) & (x <= high[0]) & (np.abs(y) <= high[1]))
        mu, nu, phi = self._spheroidal(points[near])
        outer = self._epicardium(nu, phi)
        around = np.maximum(np.cos(1.5 * np.minimum(np.pi - np.abs(phi), np.pi / 2)), 0)
        along = np.maximum(1 - (np.cos(nu) / 0.8) ** 2, 0)
        right = np.sinh(mu) < np.sinh(outer) + self.right_ventricle / self._focus * np.sqrt(around * along)
        labels[near] = np.select([mu < self._endocardium, mu <= outer, right], [LEFT_BLOOD, WALL, RIGHT_BLOOD])
        return labels

    @cached_property
    def extent(self) -> np.ndarray:
        """The corners (2, 3) of a box around the wall and both blood pools."""
        nu, phi = (grid.ravel() for grid in np.meshgrid(np.linspace(np.pi / 2, np.pi, 46), np.radians(np.r_[:360:3])))
        outer = self.position(np.ones_like(nu), nu, phi)
        side = max(1.01 * np.abs(outer[:, 1]).max(), 0.75 * (self.right_ventricle - outer[:, 0].min()))
        low = [1.01 * outer[:, 0].min() - self.right_ventricle, -side, outer[:, 2].min()]
        return np.array([low, [1.01 * outer[:, 0].max(), side, 0.0]])

    def mesh(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        """Mesh the wall: points (nodes, 3) about `size` mm apart, and tetrahedra (cells, 4) of positive volume."""
        layers = max(2, int(np.ceil(1.5 * max(self.thickness, self.septum or 0) / size))) + 1
        rings = max(4, int(np.ceil(1.3 * self.length / size))) + 1
        around = max(8, int(np.ceil(2 * np.pi * (self.radius + self.thickness / 2) / size)))
        depth, nu, phi = np.meshgrid(
            np.linspace(0, 1, layers),
            np.linspace(np.pi / 2, np.pi, rings),
            np.linspace(0, 2 * np.pi, around + 1),
            indexing="ij",
        )
        node = np.arange(depth.size).reshape(depth.shape)
        node[:, :, -1] = node[:, :, 0]
        node[:, -1, :] = node[:, -1, :1]
        first = np.indices((layers - 1, rings - 1, around)).reshape(3, -1, 1)
        # Kuhn's six paths across each box: neighbours agree on the diagonals of their common face.
        paths = [np.cumsum([[0, 0, 0], *order], axis=0).T[:, None] for order in permutations(np.eye(3, dtype=int))]
        cells = np.concatenate([node[tuple(first + path)] for path in paths])
        cells = cells[np.all(np.diff(np.sort(cells, axis=1), axis=1) > 0, axis=1)]
        used, inverse = np.unique(cells, return_inverse=True)
        cells = inverse.reshape(-1, 4)
        points = self.position(depth.ravel()[used], nu.ravel()[used], phi.ravel()[used])
        inverted = np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]) < 0
        cells[inverted] = cells[inverted][:, [0, 2, 1, 3]]
        return points, cells
