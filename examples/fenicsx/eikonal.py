"""Activation times from an eikonal-diffusion equation."""

from collections.abc import Callable

import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

ALONG, ACROSS = 0.6, 0.25
"""The conduction velocities in mm/ms."""


class Activation:
    """Solves |V ∇T| - ∇·(h V ∇T) / 2 = 1 for the time T in ms, with T = 0 at the nodes that `stimulus` chooses.

    V = ACROSS I + (ALONG - ACROSS) f fᵀ for the fiber f. The diffusion, over half a cell's size h, keeps the solution
    stable and does not change a plane wave's speed. Each solution starts from the one before.
    """

    def __init__(self, mesh: dolfinx.mesh.Mesh, stimulus: Callable[[np.ndarray], np.ndarray], cell_size: float) -> None:
        self.space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
        self._fiber = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, ("DG", 0, (3,))))
        self._time = dolfinx.fem.Function(self.space)
        velocity = ACROSS * ufl.Identity(3) + (ALONG - ACROSS) * ufl.outer(self._fiber, self._fiber)
        # Newton's method replaces |V ∇T| by its component along the last solution's V ∇T.
        last = velocity * ufl.grad(self._time)
        heading = last / ufl.sqrt(ufl.dot(last, last) + 1e-12)
        time, test = ufl.TrialFunction(self.space), ufl.TestFunction(self.space)
        self._step = LinearProblem(
            ufl.dot(velocity * ufl.grad(time), heading * test + cell_size / 2 * ufl.grad(test)) * ufl.dx,
            test * ufl.dx,
            bcs=[dolfinx.fem.dirichletbc(0.0, dolfinx.fem.locate_dofs_geometrical(self.space, stimulus), self.space)],
            petsc_options_prefix="activation",
            petsc_options={"ksp_type": "bcgs", "ksp_rtol": 1e-8, "ksp_error_if_not_converged": True},
        )

    def solve(self, fiber: dolfinx.fem.Function) -> np.ndarray:
        """Compute the times at this process's nodes, for fibers that are constant in each cell."""
        self._fiber.x.array[:] = fiber.x.array
        for _ in range(50):
            times = self._step.solve().x.array.copy()
            change = self.space.mesh.comm.allreduce(np.abs(times - self._time.x.array).max(), MPI.MAX)
            self._time.x.array[:] = times
            if change < 0.02:
                return times
        raise RuntimeError("The activation times did not converge.")
