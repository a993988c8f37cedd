"""The rule that stands in where nothing was measured, and how far real hearts differ from it."""

from dataclasses import dataclass

import numpy as np

from ..field.angles import fibers_from_angles
from ..field.measures import rule_sheets


@dataclass(frozen=True)
class Rule:
    """Helix angles at the endocardium and the epicardium, and the sheetlets' angle from the wall plane, in degrees."""

    endo: float = 60.0
    epi: float = -60.0
    sheet: float = 90.0

    def directions(self, frames: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute unit fibers and sheets, each (n, 3), from wall frames (n, 3, 3) and depths (n,)."""
        fiber = fibers_from_angles(frames, np.radians(self.endo + (self.epi - self.endo) * depth))
        return fiber, rule_sheets(frames, fiber, self.sheet)


@dataclass(frozen=True)
class RuleSpread:
    """How a real heart's fibers differ from the rule, as standard deviations in degrees.

    The values are round figures, chosen so that the cone holds about 95 % of a measured dog's left wall.

    surface_angle: of a whole heart's helix angle at the endocardium and, independently, at the epicardium.
    helix, transverse: of the regional differences within one heart.
    length, depth_length: the Matérn-3/2 lengths of those differences, as shares of the wall's radius and its depth.
    """

    surface_angle: float = 20.0
    helix: float = 20.0
    transverse: float = 12.0
    length: float = 0.7
    depth_length: float = 0.5

    def cone(self, depth: np.ndarray) -> np.ndarray:
        """Compute the half-angle (n,) in degrees that holds 95 % of these differences, at depths (n,).

        A normal error with the variances a and b along two axes is shorter than r with the probability
        1 - mean over θ of exp(-r² / (2 a cos²θ + 2 b sin²θ)).
        """
        depths, radii = np.linspace(0, 1, 21), np.linspace(0, 90, 181)
        theta = np.linspace(0, np.pi, 32, endpoint=False)
        helix = self.surface_angle**2 * (depths**2 + (1 - depths) ** 2) + self.helix**2
        variances = helix[:, None] * np.cos(theta) ** 2 + self.transverse**2 * np.sin(theta) ** 2
        within = 1 - np.exp(-(radii[:, None] ** 2) / (2 * variances[:, None])).mean(axis=2)
        return np.interp(depth, depths, [np.interp(0.95, row, radii) for row in within])


RULE_SPREAD = RuleSpread()
