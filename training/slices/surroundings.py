"""Organs, fat and brains for the training slices. Their wide ranges keep the network from relying on them."""

import numpy as np

from .canvas import SIZE, Canvas, fiber_anisotropy, inside


def paint_organs(canvas: Canvas, heart: np.ndarray) -> None:
    """Paint lung, organs, fat and a chest wall around a heart, given the signed distance to its outside."""
    lung = canvas.log_uniform(0.01, 0.35) * canvas.texture(0.4)
    canvas.paint(np.ones_like(heart), lung, canvas.uniform(0, 2))
    canvas.paint(
        inside(canvas.uniform(1.7, 3) - canvas.noise(0.8), 1.0), canvas.log_uniform(0.4, 2), canvas.uniform(0, 3)
    )
    for _ in range(canvas.rng.integers(1, 7)):
        _paint_organ(canvas, heart)
    if canvas.chance(0.6):
        _paint_chest_wall(canvas, heart)
    if canvas.chance(0.8):
        thickness = canvas.uniform(-0.5, 2.5) + canvas.uniform(0.5, 2.5) * canvas.noise(7 if canvas.chance(0.5) else 20)
        if canvas.chance(0.15):
            thickness += canvas.uniform(2, 12)
        layer = heart - thickness + canvas.uniform(0, 0.5) * canvas.noise(1.5)
        if canvas.chance(0.4):
            canvas.paint(inside(layer - canvas.uniform(0.5, 3)), *_any_tissue(canvas))
            canvas.paint(inside(layer - canvas.uniform(0.3, 0.8)), canvas.uniform(0, 1), 1.0)
        diffusivity = canvas.uniform(0, 1.2) if canvas.chance(0.8) else canvas.uniform(1.2, 3.5)
        brightness = canvas.log_uniform(0.4, 7) * canvas.texture(0.4)
        canvas.paint(inside(layer, canvas.uniform(0.7, 2)) * inside(-thickness, 1.0), brightness, diffusivity)


def paint_brain(canvas: Canvas) -> None:
    """Paint a head, whose ventricles and curved tracts could be taken for a heart."""
    centre = complex(*canvas.rng.uniform(0.3 * SIZE, 0.7 * SIZE, 2))
    size, angle = canvas.log_uniform(8, 38), canvas.uniform(0, np.pi)
    outline = canvas.ellipse(centre, (size, size * canvas.uniform(0.65, 1)), angle)
    outline += canvas.uniform(0, 2) * canvas.noise(7)
    canvas.paint(inside(np.abs(outline - 4) - 1), canvas.uniform(0, 0.6), canvas.uniform(0, 2))
    white = inside(
        canvas.noise(1.5) + 0.7 * canvas.noise(3) + np.maximum(outline + 4, 0) / 3 - canvas.uniform(0, 1), 1.0
    )
    tracts = canvas.uniform(0.2, 1.2) * (white if canvas.chance(0.6) else 0.6) * _wandering_fibers(canvas)
    brightness = (1 + canvas.uniform(-0.3, 0.4) * white) * canvas.texture(0.1)
    canvas.paint(inside(outline), brightness, canvas.uniform(0.6, 1), tracts)
    fluid = inside(np.abs(canvas.noise(3)) - canvas.uniform(0, 0.25), 0.4) * inside(np.abs(outline + 2) - 4, 3.0)
    for _ in range(canvas.rng.integers(4)):
        place = centre + size * complex(*canvas.rng.normal(0, 0.2, 2))
        ventricle = canvas.ellipse(place, (canvas.uniform(2, 0.5 * size), canvas.uniform(1, 5)), canvas.uniform(0, 3))
        fluid = np.maximum(fluid, inside(ventricle + 0.7 * canvas.noise(3)))
        if canvas.chance(0.4):
            slope = np.gradient(ventricle)
            arch = inside(ventricle - canvas.uniform(2, 5), 2.0) * inside(canvas.noise(7) + outline / size, 1.0)
            around = fiber_anisotropy(slope[0], -slope[1], 0 * arch) / (slope[0] ** 2 + slope[1] ** 2 + 0.01)
            canvas.paint(arch * inside(outline), brightness, 0.7, canvas.uniform(0.4, 1.2) * around)
    if canvas.chance(0.5):  # a lobe or the brainstem, set off by fluid
        lobe = canvas.ellipse(centre, (canvas.uniform(6, 15), canvas.uniform(6, 15)), angle) + canvas.noise(3)
        fluid = np.maximum(fluid, inside(np.abs(lobe) - canvas.uniform(0, 1.5) - canvas.noise(7)))
    canvas.paint(fluid * inside(outline - 1), canvas.log_uniform(0.05, 0.8), canvas.uniform(1.5, 3.5))


def _any_tissue(canvas: Canvas) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Draw a tissue's brightness, diffusivity and anisotropy. Many are as bright as the wall."""
    brightness = canvas.log_uniform(0.6, 1.6) if canvas.chance(0.55) else canvas.log_uniform(0.15, 7)
    diffusivity = canvas.uniform(0.1, 2.0) if canvas.chance(0.85) else canvas.uniform(2, 5)
    anisotropy = canvas.uniform(0.1, 1) * _wandering_fibers(canvas) if canvas.chance(0.25) else None
    factor = canvas.texture(canvas.log_uniform(0.1, 0.6))
    return brightness * factor, diffusivity * (1 + canvas.uniform(0, 0.3) * canvas.noise(3)), anisotropy


def _wandering_fibers(canvas: Canvas) -> np.ndarray:
    width = (3, 7, 20)[canvas.rng.integers(3)]
    vectors = np.stack([canvas.noise(width) for _ in range(3)])
    return fiber_anisotropy(*vectors / np.sqrt(np.sum(vectors**2, axis=0) + 1e-6))


def _paint_organ(canvas: Canvas, heart: np.ndarray) -> None:
    size = canvas.log_uniform(4, 45)
    bearing = canvas.uniform(0, 2 * np.pi)
    centre = complex(SIZE / 2 * (1 + 1j) + (canvas.uniform(8, 30) + 0.7 * size) * np.exp(1j * bearing))
    outline = canvas.ellipse(centre, (size, size * canvas.uniform(0.45, 1.3)), bearing + canvas.uniform(-1, 1))
    outline += canvas.uniform(0, 0.1 * size) * canvas.noise(7 if size < 20 else 20)
    outline = np.maximum(outline, canvas.uniform(-2, 2) - heart)
    edge = canvas.uniform(0.7, 3)
    if canvas.chance(0.5):
        canvas.paint(inside(outline - canvas.uniform(0.5, 2.5), edge), *_any_tissue(canvas))
    brightness, diffusivity, anisotropy = _any_tissue(canvas)
    hollow = size < 20 and canvas.chance(0.5)
    canvas.paint(inside(outline, edge), brightness, diffusivity, None if hollow else anisotropy)
    if hollow:
        # A stomach is a ring too.
        lumen = outline + canvas.uniform(1, 4) + canvas.uniform(0.3, 1.5) * canvas.noise(3)
        contents = canvas.log_uniform(0.05, 3) * canvas.texture(0.7)
        canvas.paint(inside(lumen, edge), contents, canvas.uniform(0.5, 4))


def _paint_chest_wall(canvas: Canvas, heart: np.ndarray) -> None:
    bearing, radius = canvas.uniform(0, 2 * np.pi), canvas.uniform(30, 90)
    centre = complex(SIZE / 2 * (1 + 1j) + (radius - canvas.uniform(14, 32)) * np.exp(1j * bearing))
    depth = np.minimum(canvas.ellipse(centre, (radius, radius), 0.0), heart + canvas.uniform(0, 8))
    blur = canvas.uniform(0.7, 3)
    for _ in range(canvas.rng.integers(1, 4)):
        canvas.paint(inside(canvas.uniform(0, 1) * canvas.noise(3) - depth, blur), *_any_tissue(canvas))
        depth = depth - canvas.uniform(1.5, 6)
    if canvas.chance(0.5):
        canvas.paint(inside(-depth, blur), 0.0, 0.0)
