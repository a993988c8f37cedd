"""Smooth random fields, from which textures and irregular shapes are made."""

import numpy as np


def waves(points: np.ndarray, seed: tuple[int, int] | np.random.Generator) -> np.ndarray:
    """Evaluate a sum of random plane waves at points (n, 3). Returns (n,) of unit RMS and a wavelength near 1."""
    rng = np.random.default_rng(seed)
    count = 6
    phases = points @ rng.normal(0, 2 * np.pi / np.sqrt(3), (3, count)) + rng.uniform(0, 2 * np.pi, count)
    return np.sqrt(2 / count) * np.cos(phases).sum(axis=1)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], widths: float | tuple[float, ...]) -> np.ndarray:
    """Draw Gaussian noise of unit SD on a grid, correlated over `widths` voxels along each axis. Returns float32."""
    bases = []
    for size, width in zip(shape, np.broadcast_to(widths, len(shape)), strict=True):
        knots = np.arange(-1.5, size / width + 2) + rng.random()
        basis = np.exp(-((np.arange(size)[:, None] / width - knots) ** 2), dtype=np.float32)
        basis[basis < 1e-6] = 0  # denormal numbers would slow the products down
        bases.append(basis / np.linalg.norm(basis, axis=1, keepdims=True))
    field = rng.standard_normal([basis.shape[1] for basis in bases], dtype=np.float32)
    for basis in bases:
        field = np.tensordot(field, basis, (0, 1))
    return field
