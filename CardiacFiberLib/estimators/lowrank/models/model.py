"""What a fit needs of a low-rank model."""

from typing import ClassVar, Protocol

import numpy as np


class Sampled(Protocol):
    """A model at n fixed places. Weights are (3, size), a row for each local component, with the prior N(0, I)."""

    def components(self, weights: np.ndarray) -> np.ndarray:
        """Return the field (n, 3) along c, l and r. Only its direction has meaning."""

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        """Return each component's derivatives (3, n, size) by its own weights."""


class Model(Protocol):
    """A family of fiber fields over the wall coordinates. Zero weights give its mean."""

    method: ClassVar[str]

    @property
    def modes(self) -> int:
        """Modes per component."""

    @property
    def size(self) -> int:
        """Weights per component."""

    def at(self, coordinates: np.ndarray) -> Sampled:
        """Evaluate the model's basis at coordinates (n, 3)."""

    def truncated(self, modes: int) -> "Model":
        """Return the model of the first modes only."""

    def along(self, component: int, mode: int, variation: int = 0) -> np.ndarray:
        """Return the weights (3, size) that move one mode by one standard deviation of one of its variations."""
