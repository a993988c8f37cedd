"""AHA bullseyes of the endocardium, the mid-wall and the epicardium."""

import numpy as np

from ...anatomy.aha import BULLSEYE
from ...measures.bullseye import bullseye_values
from ...measures.quantities import Quantity
from ...measures.samples import WallSamples
from ..flat import Figure
from ..layout import BULLSEYES
from ..nodes import NodeGroup

_LAYERS = {"endo": "Endocardium", "mid": "Mid-wall", "epi": "Epicardium"}
_PITCH = 2.2


def show_bullseyes(group: NodeGroup, wall: WallSamples, name: str, quantity: Quantity, covered: np.ndarray) -> None:
    """Segments that are not `covered` (17,) by a slice are hatched, and carry no number."""
    figure = Figure(quantity)
    # A slope belongs to the wall's whole depth.
    layers = {None: "Whole wall"} if name == "helix_slope" else _LAYERS
    for place, (layer, title) in enumerate(layers.items()):
        centre = np.array([_PITCH * (place - (len(layers) - 1) / 2), 0.0])
        _add_bullseye(figure, centre, bullseye_values(wall, name, layer), covered)
        figure.write(title, centre[0], 1.14)
    caption = "Anterior on top, septum on the left." + ("" if covered.all() else " Hatched: no slice passes through.")
    figure.write(caption if wall.segment.any() else "No AHA segments: the slices' level is unknown.", 0, -1.17)
    figure.show(group, "Bullseyes", BULLSEYES, (-_PITCH - 1, _PITCH + 1, -1.26, 1.22))


def _add_bullseye(figure: Figure, centre: np.ndarray, values: np.ndarray, covered: np.ndarray) -> None:
    along, across = np.meshgrid(np.linspace(-1, 1, 400), np.arange(-1, 1, 0.07))
    hatching = np.stack([along - across, along + across], axis=-1) / np.sqrt(2)
    radii, angles = np.linalg.norm(hatching, axis=-1), np.degrees(np.arctan2(hatching[..., 1], hatching[..., 0]))
    for (inner, outer, first, last), value, is_covered in zip(BULLSEYE, values, covered, strict=True):
        turn = np.radians(np.arange(first, last + 1, 3))
        arc = np.column_stack([np.cos(turn), np.sin(turn)])
        figure.fill(centre + np.stack([inner * arc[:-1], outer * arc[:-1], outer * arc[1:], inner * arc[1:]], 1), value)
        figure.draw(centre + np.concatenate([inner * arc[:1], outer * arc])[None, int(inner == 0) :], white=True)
        if not is_covered:
            inside = (radii > inner) & (radii < outer) & ((angles - first) % 360 < last - first)
            figure.draw(centre + hatching, inside[:, 1:] & inside[:, :-1], white=True)
        elif np.isfinite(value):
            middle = (inner + outer) / 2 * arc[len(arc) // 2] if inner else 0
            x, y = centre + middle
            figure.write(figure.quantity.text(value), x, y, value)
