"""Steps 1 to 3: the lifting operators Z, the wall's voxels with their operators A, and the unweighted signal.

Z interpolates values at the patches' corners to the whole left wall, and A from there to the voxels' centres.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...meshes.laplace import LinearElements
from ...meshes.locator import Locator
from ...motion.alignment import Alignment
from ...scan.scan import Scan
from ...signal.solving import conjugate_gradients
from ..mlfe.patches import aicc, corner_coordinates, patch_basis

_ON_SURFACE = 1e-6
_TOLERANCE = 1e-5  # RMS difference between a node and its neighbours' mean
_COLUMNS = 32


@dataclass(frozen=True)
class PublishedChoices:
    """The values that Nagler 2017 leaves open, and our two additions to its method. All are set by judgement.

    The paper's eigenvalue thresholds fall to zero when a patch corner sees no slice, so each gets a floor here.
    """

    max_angle_error: float = 15.0  # degrees; a combination of angles with a larger standard error is held fixed
    max_signal_error: float = 0.1  # the same for the unweighted signal, as a share of its mean
    min_voxels: int = 30  # in the reference images, and again in the weighted ones; fewer are refused
    max_voxels: int = 100_000  # a random subset of about this size is fitted; ample for a few hundred unknowns
    tolerance: float = 2e-3  # the fall in J at which a minimisation stops; differences in J matter from about 1
    start_angles: tuple[float, ...] = (-70, -35, 0, 35, 70)  # degrees; the helix angles tried on each surface


CHOICES = PublishedChoices()


class Lifting:
    """Interpolates bilinearly on the patches of each surface, and by Laplace's equation between the two surfaces.

    A level's values are the endocardial corners', then the epicardial ones'. On a ring, which has no apex, the first
    circle of corners lies on the apical rim.

    tetrahedra: those of the left wall.
    """

    def __init__(self, ventricle: Ventricle) -> None:
        self._ventricle = ventricle
        left = ventricle.region == LEFT_WALL
        self.tetrahedra = ventricle.tetrahedra[left[ventricle.tetrahedra].all(axis=1)]
        self._left = np.flatnonzero(left)
        inside = (ventricle.depth > _ON_SURFACE) & (ventricle.depth < 1 - _ON_SURFACE)
        self._inner = np.flatnonzero(left & inside)
        links = LinearElements(ventricle.points, ventricle.tetrahedra).links[self._inner]
        links = links @ sparse.diags(left.astype(float))
        sums = np.maximum(np.asarray(links.sum(axis=1)).ravel(), 1e-30)
        self._neighbour_mean = (sparse.diags(1 / sums) @ links).astype(np.float32)
        # Scaled to a unit diagonal, which is Jacobi's preconditioner.
        scale = sparse.diags(sums**-0.5)
        laplacian = sparse.identity(len(sums)) - scale @ links[:, self._inner] @ scale
        self._laplacian = laplacian.tocsr().astype(np.float32)
        self._scale = np.sqrt(sums / np.median(sums)).astype(np.float32)[:, None]

    def operator(self, level: int) -> np.ndarray:
        """Build a level's Z, (nodes, corners) in float32. Its rows are zero in a right wall."""
        ventricle, left = self._ventricle, self._left
        basis = self._basis(level, ventricle.circumferential[left], ventricle.longitudinal[left]).astype(np.float32)
        depth = ventricle.depth[left, None].astype(np.float32)
        # Linear in depth is right on the surfaces, and a good first guess between them.
        lifted = np.zeros((len(ventricle.points), self.size(level)), dtype=np.float32)
        lifted[left] = np.hstack([(1 - depth) * basis, depth * basis])
        for start in range(0, lifted.shape[1], _COLUMNS):
            block = lifted[:, start : start + _COLUMNS]
            excess = self._neighbour_mean @ np.ascontiguousarray(block) - block[self._inner]
            block[self._inner] += self._solve(self._scale * excess) / self._scale
        return lifted

    def size(self, level: int) -> int:
        """Count a level's corners on both surfaces: the paper's κ."""
        return 2 * len(self._corners(level)[0])

    def refine(self, values: np.ndarray, level: int) -> np.ndarray:
        """Interpolate the corner values of the level below to this level's corners: the paper's operator I."""
        weights = self._basis(level - 1, *self._corners(level))
        return block_diag(weights, weights) @ values

    def _basis(self, level: int, circumferential: np.ndarray, longitudinal: np.ndarray) -> np.ndarray:
        if self._ventricle.closed_apex or level == 1:
            return patch_basis(level, circumferential, longitudinal)
        return patch_basis(level, circumferential, (1 + np.clip(longitudinal, 0, 1) * (level - 2)) / (level - 1))[:, 1:]

    def _corners(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        circumferential, longitudinal = corner_coordinates(level)
        if self._ventricle.closed_apex or level == 1:
            return circumferential, longitudinal
        return circumferential[1:], (longitudinal[1:] * (level - 1) - 1) / max(level - 2, 1)

    def _solve(self, right_sides: np.ndarray) -> np.ndarray:
        """Solve Laplace's equation for all columns of (inner nodes, k) at once, by conjugate gradients.

        A wall is few nodes thick, so this takes few steps. Factorising a thick one would take half a gigabyte.
        """
        tolerance = _TOLERANCE * len(right_sides) ** 0.5
        return conjugate_gradients(self._laplacian.dot, right_sides, rtol=0, atol=tolerance)


@dataclass(frozen=True, eq=False)
class Voxels:
    """Gray values in the wall.

    gray, image: (voxels,) each one's value and the index of its image.
    interpolation: (voxels, nodes) from the mesh's nodes to their centres, in float32.
    share: the fraction of the wall's voxels that were drawn.
    """

    gray: np.ndarray
    image: np.ndarray
    interpolation: sparse.csr_matrix
    share: float

    def select(self, chosen: np.ndarray) -> "Voxels":
        return Voxels(self.gray[chosen], self.image[chosen], self.interpolation[chosen], self.share)


def wall_voxels(scan: Scan, alignment: Alignment, images: np.ndarray, wall: Locator) -> Voxels:
    """Collect the voxels of the images (indices) that lie in the wall. If there are too many, draw some at random."""
    rng = np.random.default_rng(0)
    nodes = wall.points[np.unique(wall.tetrahedra)]
    low, high = nodes.min(axis=0), nodes.max(axis=0)

    def draw(index: int, share: float) -> tuple[np.ndarray, np.ndarray]:
        positions, gray = alignment.positions(scan, index).reshape(-1, 3), scan.images[index].pixels.ravel()
        near = np.flatnonzero(rng.random(len(gray)) < share)
        near = near[np.all((positions[near] >= low) & (positions[near] <= high), axis=1)]
        return positions[near], gray[near]

    # A small pilot draw estimates how many voxels the wall holds.
    pilot = rng.permutation(images)[:40]
    pilot_share = min(1.0, 20_000 / sum(scan.images[index].pixels.size for index in pilot))
    found = int(np.sum(wall.cells(np.concatenate([draw(index, pilot_share)[0] for index in pilot])) >= 0))
    share = min(1.0, CHOICES.max_voxels * pilot_share * len(pilot) / len(images) / max(found, 1))

    drawn = [draw(index, share) for index in images]
    positions, gray = (np.concatenate(column) for column in zip(*drawn, strict=True))
    image = np.repeat(images, [len(values) for _, values in drawn])
    inside = wall.cells(positions) >= 0
    interpolation = wall.matrix(positions[inside])[0].astype(np.float32)
    return Voxels(gray[inside].astype(float), image[inside], interpolation, share)


def without_outliers(voxels: Voxels, shells: np.ndarray) -> Voxels:
    """Keep the gray values within two interquartile ranges of their shell's median (section 3.2). shells: (images,)."""
    kept = np.zeros(len(voxels.gray), dtype=bool)
    for shell in np.unique(shells[voxels.image]):
        members = shells[voxels.image] == shell
        lower, median, upper = np.quantile(voxels.gray[members], [0.25, 0.5, 0.75])
        kept[members] = np.abs(voxels.gray[members] - median) <= 2 * (upper - lower)
    return voxels.select(kept)


def fit_unweighted(
    voxels: Voxels, lifting: Lifting, operators: list[np.ndarray], threshold_level: int
) -> tuple[np.ndarray, list[float]]:
    """Fit the unweighted signal. Returns it (nodes,) at the level of least AICc, and the AICc of every level.

    At each level, the corner values s minimise |gray - A Z s|² (equations 9 and 10). They start from the level below,
    and move only along the eigenvectors of (A Z)ᵀ A Z whose eigenvalue exceeds the threshold.

    operators: Z of each level from 1. threshold_level: the level whose least eigenvalue is the threshold.
    """

    def design(level: int) -> np.ndarray:
        return (voxels.interpolation @ operators[level - 1]).astype(float)

    gray, count = voxels.gray, len(voxels.gray)
    at_threshold = design(threshold_level)
    floor = gray.var() / (CHOICES.max_signal_error * gray.mean()) ** 2
    threshold = max(np.linalg.eigvalsh(at_threshold.T @ at_threshold)[0], floor)
    corners, fits, curve = np.full(2, gray.mean()), [], []
    for level in range(1, len(operators) + 1):
        matrix = design(level)
        if level > 1:
            corners = lifting.refine(corners, level)
        eigenvalues, vectors = np.linalg.eigh(matrix.T @ matrix)
        free = eigenvalues > max(threshold * (1 - 1e-6) if level > 1 else 0, 1e-6 * eigenvalues[-1] / count)
        basis = vectors[:, free]
        corners = corners + basis @ ((gray - matrix @ corners) @ matrix @ basis / eigenvalues[free])
        # Without noise the residual is rounding alone, which must not choose the level.
        variance = max(np.mean((gray - matrix @ corners) ** 2), (1e-5 * gray.mean()) ** 2)
        fits.append(corners)
        curve.append(aicc(count * (np.log(2 * np.pi * variance) + 1), len(corners) + 1, count))
    best = int(np.argmin(curve))
    return operators[best] @ fits[best], curve
