"""One training example: the network's input, and what it should answer."""

import numpy as np
from scipy.special import expit

from CardiacFiberLib.segmentation.network import EDGE_PIXELS, network_input

from .canvas import SIZE, Canvas
from .surroundings import paint_brain, paint_organs
from .ventricles import Ventricles


def draw_example(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw a slice. Returns the input (7, SIZE, SIZE) and the four target probabilities of `segmentation.network`."""
    canvas = Canvas(rng)
    targets = np.zeros((4, SIZE, SIZE), np.float32)
    alone = False
    if canvas.chance(0.05):
        paint_brain(canvas)
    elif canvas.chance(0.03):
        paint_organs(canvas, np.full_like(canvas.x, SIZE))
    else:
        heart, alone = Ventricles(canvas), canvas.chance(0.1)
        if not alone:
            paint_organs(canvas, heart.outside)
        heart.paint(alone=alone)
        for target, distance in zip(targets, (heart.endocardium, heart.epicardium, heart.right_cavity), strict=False):
            target[:] = expit(-canvas.at_pixels(distance) / EDGE_PIXELS)
        targets[3] = canvas.at_pixels(heart.septum)
    maps = canvas.image()
    if alone and canvas.chance(0.4):
        maps *= canvas.at_pixels(canvas.maps[1]) > canvas.uniform(0.1, 0.4)
    _spoil(maps, targets, canvas)
    return network_input(maps), targets


def _spoil(maps: np.ndarray, targets: np.ndarray, canvas: Canvas) -> None:
    """Take away, in place, what a scan may lack: a low b-value, directions, the right gradient table, or room."""
    if canvas.chance(0.04):
        maps[0] = maps[1]
    if canvas.chance(0.04):
        maps[2:] = 0
    elif canvas.chance(0.08):
        zz, plane, xy, xz, yz = maps[2:]
        tensor = np.array([[plane - zz / 2, xy, xz], [xy, -plane - zz / 2, yz], [xz, yz, zz]])
        axes = np.eye(3)[canvas.rng.permutation(3) if canvas.chance(0.5) else [0, 1, 2]] * canvas.rng.choice([-1, 1], 3)
        tensor = np.einsum("ia,jb,ab...->ij...", axes, axes, tensor, optimize=True)
        maps[2:] = tensor[2, 2], (tensor[0, 0] - tensor[1, 1]) / 2, tensor[0, 1], tensor[0, 2], tensor[1, 2]
    if canvas.chance(0.3):
        angle = canvas.uniform(0, 2 * np.pi)
        rows, columns = np.indices((SIZE, SIZE)) - SIZE / 2
        along = rows * np.sin(angle) + columns * np.cos(angle)
        seen = along < along[targets[1] > 0.5].max(initial=10) + canvas.uniform(0, 15)
        maps *= seen
        targets *= seen
