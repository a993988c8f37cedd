"""From depth profiles in a surface grid's cells to values at the mesh's nodes."""

import numpy as np

from ...forward.surface_grid import SurfaceGrid, depth_basis
from ...forward.wall_lookup import WallLookup

_STEP = 0.1


class NodeProfiles:
    """Tables hold, for each cell and each of k quantities, the first few coefficients of `depth_basis`."""

    def __init__(self, wall: WallLookup, grid: SurfaceGrid) -> None:
        ventricle, nodes = wall.ventricle, wall.nodes
        self._to_nodes = grid.interpolation(ventricle.circumferential[nodes], ventricle.longitudinal[nodes])
        self._depth = ventricle.depth[nodes].astype(float)
        self._basis = depth_basis(self._depth)

    def values(self, table: np.ndarray) -> np.ndarray:
        """Evaluate a table (cells, k, degrees) at the nodes. Returns (nodes, k)."""
        return self._evaluate(table, self._basis)

    def slopes(self, table: np.ndarray) -> np.ndarray:
        """Compute the table's change per unit of depth (nodes, k), over a fifth of the wall."""
        inner, outer = np.clip([self._depth - _STEP, self._depth + _STEP], 0, 1)
        return self._evaluate(table, (depth_basis(outer) - depth_basis(inner)) / (outer - inner)[:, None])

    def variances(self, covariances: np.ndarray) -> np.ndarray:
        """Compute the variances (nodes, k) from the coefficients' covariances (cells, k, degrees, degrees)."""
        basis = self._basis[:, : covariances.shape[-1]]
        products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
        return self._evaluate(covariances.reshape(*covariances.shape[:2], -1), products)

    def _evaluate(self, table: np.ndarray, basis: np.ndarray) -> np.ndarray:
        profiles = (self._to_nodes @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])
        return np.einsum("naj,nj->na", profiles, basis[:, : table.shape[-1]])
