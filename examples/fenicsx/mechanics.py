"""A left ventricle that fills and contracts, in fenicsx-pulse."""

import basix.ufl
import dolfinx
import numpy as np
import pulse

FILLING, EJECTION = 1.2, 12.0
"""The cavity's pressures in kPa, at the end of diastole and of systole."""
TENSION, CROSS_FIBER_SHARE = 150.0, 0.3
"""The fibers' active stress in kPa at the end of systole, and the share of it that also acts across them."""
BASE_SPRINGS = 10.0, 1.0
"""In kPa/mm, across the base and within it. They hold the base in its plane, and let it narrow."""

_QUADRATURE_DEGREE = 4
_NEWTON = {"snes_linesearch_type": "basic", "snes_max_it": 15}
_STEP_TOLERANCE, _END_TOLERANCE = 3e4, 300.0  # µN of residual force; the loads reach about 10⁶
_STEPS, _SMALLEST_STEP = (1 / 4, 1 / 12), 0.005


def loads(time: float) -> tuple[float, float]:
    """Give the pressure and the active stress. The ventricle fills from the time 0 to 1, and contracts from 1 to 2."""
    # The wall stiffens exponentially, so loads that grow likewise move it in even steps.
    filled, contracted = (30 ** np.clip([time, time - 1], 0, 1) - 1) / 29
    return FILLING * filled + (EJECTION - FILLING) * contracted, TENSION * contracted


class Ventricle:
    """An incompressible wall of Holzapfel and Ogden's transversely isotropic material, on a mesh in mm.

    The displacement is quadratic and the wall's pressure linear, since linear displacements would lock.
    `surfaces` gives the numbers of the facet tags, as NAME_info.json does. Fill `fiber` before each `beat`.
    """

    def __init__(self, mesh: dolfinx.mesh.Mesh, facet_tags: dolfinx.mesh.MeshTags, surfaces: dict[str, int]) -> None:
        self._geometry = pulse.HeartGeometry(
            mesh=mesh,
            facet_tags=facet_tags,
            markers={name: (tag, 2) for name, tag in surfaces.items()},
            metadata={"quadrature_degree": _QUADRATURE_DEGREE},
        )
        points = basix.ufl.quadrature_element("tetrahedron", (3,), degree=_QUADRATURE_DEGREE)
        self.fiber = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, points))
        self._pressure, self._tension = (pulse.Variable(dolfinx.fem.Constant(mesh, 0.0), "kPa") for _ in range(2))
        model = pulse.CardiacModel(
            material=pulse.HolzapfelOgden(f0=self.fiber, **pulse.HolzapfelOgden.transversely_isotropic_parameters()),
            active=pulse.ActiveStress(self.fiber, activation=self._tension, eta=CROSS_FIBER_SHARE),
            compressibility=pulse.Incompressible(),
        )
        springs = [pulse.Variable(stiffness, "kPa / mm") for stiffness in BASE_SPRINGS]
        boundary = pulse.BoundaryConditions(
            neumann=[pulse.NeumannBC(self._pressure, surfaces["lv_endocardium"])],
            robin=[
                pulse.RobinBC(spring, surfaces["base"], perpendicular=sideways, normal="reference")
                for spring, sideways in zip(springs, (False, True), strict=True)
            ],
        )
        options = pulse.StaticProblem.default_parameters()["petsc_options"] | _NEWTON
        self._problem = pulse.StaticProblem(
            model, self._geometry, {"mesh_unit": "mm", "petsc_options": options}, boundary
        )

    def beat(self) -> list[dolfinx.fem.Function]:
        """Compute the displacements at the end of diastole and at the end of systole."""
        for state in self._problem.states:
            state.x.array[:] = 0
        return [self._advance(start) for start in (0, 1)]

    def cavity_ml(self, displacement: dolfinx.fem.Function) -> float:
        return self._geometry.volume("lv_endocardium", displacement) / 1000

    def _advance(self, start: int) -> dolfinx.fem.Function:
        """Raise the loads from the time `start` to the next, in steps that halve where Newton's method fails."""
        problem, time, step = self._problem, float(start), _STEPS[start]
        rates = [np.zeros_like(state.x.array) for state in problem.states]
        while time < start + 1 - 1e-9:
            step = min(step, start + 1 - time)
            for variable, value in zip((self._pressure, self._tension), loads(time + step), strict=True):
                variable.assign(value)
            is_last = time + step > start + 1 - 1e-9
            problem.problem.solver.setTolerances(atol=_END_TOLERANCE if is_last else _STEP_TOLERANCE)
            problem.update_old_states()
            for state, rate in zip(problem.states, rates, strict=True):
                state.x.array[:] += step * rate
            if problem.solve(update_old_states=False):
                pairs = zip(problem.states, problem.old_states, strict=True)
                rates = [(new.x.array - old.x.array) / step for new, old in pairs]
                time, step = time + step, min(2 * step, _STEPS[start])
            elif (step := step / 2) >= _SMALLEST_STEP:
                problem.reset_states()
            else:
                raise RuntimeError(f"No equilibrium was found beyond the time {time:.2f}. Try a finer mesh.")
        return problem.u.copy()
