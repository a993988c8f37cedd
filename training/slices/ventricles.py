"""Random ventricles in a short-axis slice: thin or thick, dilated or nearly closed, healthy or infarcted."""

import numpy as np
from scipy import ndimage

from .canvas import SIZE, Canvas, fiber_anisotropy, inside

_ANGLES = np.linspace(-np.pi, np.pi, 360, endpoint=False, dtype=np.float32)
_FAR = 99.0
_SLAB = 4.0  # pixels: a slice's thickness, with what breathing adds to it


class Ventricles:
    """The shapes of both ventricles, as signed distances on a canvas that are negative inside.

    endocardium, epicardium: of the left wall. right_cavity: with its trabeculae. outside: of the whole heart.
    septum: 1 in the directions in which the right cavity touches the left wall, else 0.
    """

    def __init__(self, canvas: Canvas, *, outflow: bool | None = None, thinned: bool = False) -> None:
        """`outflow` says if the slice cuts that tract, and None leaves it to chance. `thinned` forces such a scar."""
        self._canvas, self._is_thinned = canvas, thinned
        self._radius = canvas.uniform(12.5, 16.5) if canvas.chance(0.7) else canvas.uniform(6, 20)
        self._centre = complex(*(SIZE / 2 + canvas.rng.normal(0, 4, 2)))
        self._towards_right = canvas.uniform(-np.pi, np.pi)
        x, y = canvas.x - self._centre.real, canvas.y - self._centre.imag
        self._distance, angle = np.sqrt(x * x + y * y), np.arctan2(y, x)
        self._sector = ((angle + np.pi) * (360 / (2 * np.pi)) + 0.5).astype(np.intp) % 360
        self._infarct, self._outflow = self._draw_infarct(), self._draw_outflow(outflow)
        self._inner, self._outer = self._radii()
        self.endocardium, inner_tilt = self._surface(self._inner)
        self.epicardium, outer_tilt = self._surface(self._outer)
        self._depth = np.clip(self.endocardium / np.maximum(self.endocardium - self.epicardium, 0.1), 0, 1)
        transmurality = 2.0 if canvas.chance(0.6) else canvas.uniform(0.25, 0.8)
        self._lesion = self._infarct[self._sector] * inside(self._depth - transmurality, 0.25)
        self._normal = angle - inner_tilt - self._depth * (outer_tilt - inner_tilt)
        self._is_bare = canvas.chance(0.08)  # the right wall and its trabeculae are too thin to be seen
        self._right, self.outside, self.septum = self._right_ventricle()
        self.right_cavity = np.maximum(self._right, -self.epicardium)

    def _harmonics(self, spreads: dict[int, float]) -> np.ndarray:
        """Draw a smooth function of the angle, given the SD of each harmonic."""
        canvas = self._canvas
        terms = (
            spread * float(canvas.rng.normal()) * np.cos(order * _ANGLES + canvas.uniform(0, 2 * np.pi))
            for order, spread in spreads.items()
        )
        return sum(terms, np.zeros_like(_ANGLES))

    def _bump(self, angle: float, width: float) -> np.ndarray:
        return np.exp(np.maximum((np.cos(_ANGLES - angle) - 1) / width**2, -20))

    def _draw_infarct(self) -> np.ndarray:
        """Draw the share (360,) of an infarct in each direction. Half of the hearts have none."""
        canvas = self._canvas
        if canvas.chance(0.5) and not self._is_thinned:
            return np.zeros_like(_ANGLES)
        away = np.arccos(np.cos(_ANGLES - canvas.uniform(-np.pi, np.pi)))
        return inside(away - canvas.uniform(0.4, 1.4), canvas.uniform(0.15, 0.8))

    def _draw_outflow(self, is_cut: bool | None) -> np.ndarray:
        """Draw how far (360,) the outflow tract has taken the wall's place in each direction. Few slices cut it."""
        canvas = self._canvas
        if canvas.chance(0.9) if is_cut is None else not is_cut:
            return np.zeros_like(_ANGLES)
        gap = self._bump(self._towards_right + canvas.uniform(-0.9, 0.9), canvas.uniform(0.3, 0.7))
        return np.clip(2.5 * gap - 0.5, 0, 1)

    def _radii(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw the left wall's inner and outer radius, each (360,) in pixels."""
        canvas, radius = self._canvas, self._radius
        outer = radius * np.exp(canvas.uniform(0.5, 1.6) * self._harmonics({2: 0.055, 3: 0.024, 4: 0.013, 5: 0.008}))
        if canvas.chance(0.3):
            outer *= 1 - canvas.uniform(0, 0.22) * self._bump(self._towards_right, 0.55)
        # The range reaches well beyond that of real walls, whose thickness would else be pulled towards its middle.
        share = canvas.log_uniform(0.1, 0.6) if canvas.chance(0.6) else canvas.uniform(0.18, 0.8)
        change = self._harmonics({1: 0.2, 2: 0.12, 3: 0.08, 4: 0.05, 5: 0.03}) * (1.1 - share)
        thickness = max(share * radius, 1.2) * np.exp(change)
        if canvas.chance(0.25):
            extra = canvas.uniform(0, 0.7) * thickness * self._bump(self._towards_right + canvas.uniform(-1, 1), 0.8)
            outer, thickness = outer + 0.7 * extra, thickness + extra
        if canvas.chance(0.5) or self._is_thinned:
            lost = canvas.uniform(0.4 * self._is_thinned, 0.7) * self._infarct * thickness
            outer, thickness = outer + canvas.uniform(-0.6, 0.3) * lost, thickness - lost
        inner = outer - np.maximum(thickness, 0.9)
        # A narrow cavity is rounder than the outside less the wall would make it.
        typical = max(float(inner.mean()), 0.9)
        inner = np.minimum(typical * (1 + 0.5 * np.tanh(2 * (inner - inner.mean()) / typical)), outer - 0.9)
        if self._outflow.any():
            bulge = canvas.uniform(0, 0.6) * radius * ndimage.gaussian_filter1d(self._outflow, 15, mode="wrap")
            inner, outer = inner + bulge, inner + bulge + (outer - inner) * (1 - self._outflow)
        elif radius < 10 and canvas.chance(0.12):  # the slice passes below the cavity
            inner = np.full_like(inner, -4.0)
        return inner, outer

    def _surface(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the signed distance to a curve in polar form, and the angle between its normal and the radius."""
        slope = (np.roll(radii, -1) - np.roll(radii, 1)) / float(np.radians(2))
        tilt = np.clip(np.arctan(slope / np.maximum(radii, 2)), -0.7, 0.7)[self._sector]
        return (self._distance - radii[self._sector]) * np.cos(tilt), tilt

    def _right_ventricle(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw the signed distances to the right cavity and to the heart's outside, and the map `septum`."""
        canvas, radius = self._canvas, self._radius
        if canvas.chance(0.1):
            return np.full_like(self.epicardium, _FAR), self.epicardium, np.zeros_like(self.epicardium)
        septum = float(np.interp(self._towards_right, _ANGLES, self._outer))
        width = radius * (canvas.uniform(0.5, 1.5) if canvas.chance(0.65) else canvas.uniform(0.15, 0.6))
        across = radius * canvas.uniform(0.72, 1.2) * (0.5 + width / radius) ** 0.5
        along = (width + radius * canvas.uniform(0.6, 1.8)) / 2
        sideways = radius * canvas.uniform(-0.3, 0.3)
        centre = self._centre + complex((septum + width - along + 1j * sideways) * np.exp(1j * self._towards_right))
        right = canvas.ellipse(centre, (along, across), self._towards_right + canvas.uniform(-0.5, 0.5))
        right += canvas.uniform(0.02, 0.12) * radius * canvas.noise(7)
        wall = canvas.uniform(0.6, 2.2) if canvas.chance(0.88) else canvas.uniform(2, 0.45 * radius + 2)
        free_wall = right - wall * (1 + 0.2 * canvas.noise(3))
        rounding = canvas.uniform(0.5, 0.5 * radius)
        groove = np.maximum(rounding - np.abs(free_wall - self.epicardium), 0) ** 2 / (4 * rounding)
        beside = (self.epicardium > 0) & (self.epicardium < 1.5)
        count, touching = (
            np.convolve(np.tile(np.bincount(self._sector[where], minlength=360), 3), np.ones(9), "same")[360:720]
            for where in (beside, beside & (right < 0))
        )
        septal = (touching / np.maximum(count, 1)).astype(np.float32)[self._sector]
        return right, np.minimum(free_wall, self.epicardium) - groove, septal

    def paint(self, *, alone: bool) -> None:
        """Paint the right ventricle, the left wall, the blood and the muscles in it. A heart alone may be excised."""
        canvas = self._canvas
        excised = alone and canvas.chance(0.55)
        diffusivity = canvas.uniform(0.3, 1.2) if excised else canvas.uniform(0.8, 2.1)
        strength = diffusivity * (canvas.uniform(0.2, 0.6) if excised else canvas.uniform(0.55, 1.35))
        diffusivities = diffusivity * (1 + canvas.uniform(0, 0.15) * canvas.noise(3))
        texture = canvas.texture(canvas.uniform(0.02, 0.36))
        # Towards the apex the surfaces cross a thick slice obliquely.
        taper = canvas.uniform(0, 1) ** 2 * 40 / self._radius * np.exp(self._harmonics({1: 0.4, 2: 0.2}))[self._sector]
        edge, tilt = 0.67 + taper, np.arctan(taper / _SLAB)
        blood = self._blood(excised)

        if canvas.chance(0.4):
            rim = np.abs(self.outside - canvas.uniform(0, 0.6)) - canvas.uniform(0.2, 0.6)
            canvas.paint(inside(rim, edge) * inside(canvas.noise(7) - 0.5, 1.0), 0.1, diffusivity)
        if not alone and canvas.chance(0.12):  # a neighbour that only its lack of fibers tells from the wall
            layer = self.outside - canvas.uniform(0, 1.5) - canvas.uniform(0.3, 1.2) * canvas.noise(7)
            canvas.paint(
                inside(layer, edge), texture * canvas.uniform(0.8, 1.3), diffusivity * canvas.uniform(0.7, 1.1)
            )
        helix = canvas.uniform(-0.7, 0.7) + canvas.uniform(0, 0.6) * canvas.noise(7)
        if canvas.chance(0.4):
            helix += 1 - 2 * np.clip(self._right / np.maximum(self._right - self.outside, 0.1), 0, 1)
        downhill = np.gradient(self.outside)
        around = self._normal if canvas.chance(0.5) else np.arctan2(downhill[0], downhill[1])
        right_fibers = strength * canvas.uniform(0.3, 1) * fiber_anisotropy(*_helical(around, helix))
        right_brightness = texture * canvas.log_uniform(0.6, 1.5)
        right_share = inside(self.outside, edge) * inside(self._right - self.epicardium - 0.6 * self._radius, 2.0)
        canvas.paint(right_share * (not self._is_bare), right_brightness, diffusivities, right_fibers)
        mesh = canvas.noise(1.5) + 0.6 * canvas.noise(0.8) + canvas.uniform(0, 0.4) * np.maximum(self._right, -5)
        gaps = 1.0 if self._is_bare else inside(mesh - canvas.uniform(-0.8, 2), canvas.uniform(0.7, 3))
        open_share = inside(self._right, edge) * gaps
        canvas.paint(open_share, blood[0] * canvas.log_uniform(0.6, 2), blood[1])

        rims = canvas.uniform(-0.2, 0.35) * (1 - self._depth) ** 2 + canvas.uniform(-0.4, 0.25) * self._depth**4
        wall = texture * np.exp(rims * (1 + 0.6 * canvas.noise(7)))
        if self._outflow.any():  # the aortic root can close the ring, but is no muscle
            root = self._outflow[self._sector] * inside(self.epicardium - canvas.uniform(0, 1.5))
            canvas.paint(root, wall * canvas.uniform(0.4, 1.2), diffusivities * canvas.uniform(0.8, 1.6))
        # A scar's water diffuses faster and more evenly. Its longer T2 makes up for some of the signal that this costs.
        rise = diffusivity * canvas.log_uniform(0.1, 1.1)
        gain, loss = float(np.exp(canvas.uniform(-0.1, 0.3) - 0.5 * rise)) - 1, canvas.uniform(0.05, 0.6)

        def tissue(brightness: np.ndarray, fibers: np.ndarray, lesion: np.ndarray | float) -> np.ndarray:
            return canvas.tissue(
                brightness * (1 + gain * lesion), diffusivities + rise * lesion, fibers * (1 - loss * lesion)
            )

        # The layers of the helix cross the slice as obliquely as the surfaces do.
        smear = float(taper.mean()) / 12**0.5 * len(taper) / SIZE
        layers = ndimage.gaussian_filter(self._wall_anisotropy(tilt), (0, smear, smear), truncate=2.5)
        muscle = tissue(wall, strength * layers, self._lesion)
        canvas.maps += inside(self.epicardium, edge) * (muscle - canvas.maps)
        if not alone and canvas.chance(0.6):
            self._brighten_rim(edge)
        # These muscles mostly run along the long axis, so the helix stops turning where the wall ends.
        lean = canvas.uniform(-0.08, 0.08) if canvas.chance(0.8) else canvas.uniform(0, 0.4)
        steep = np.pi / 2 - lean + canvas.uniform(0, 0.2) * canvas.noise(3)
        inner_fibers = (
            strength
            * canvas.uniform(0.6, 1.1)
            * self._muscle_anisotropy(self._normal, steep, tilt * canvas.chance(0.5))
        )
        share = self._inner_muscle()
        contents = share * tissue(wall * canvas.uniform(0.7, 1.25), inner_fibers, self._lesion * canvas.chance(0.4))
        contents += (1 - share) * canvas.tissue(*blood)
        canvas.maps += inside(self.endocardium, edge) * (contents - canvas.maps)

    def _brighten_rim(self, edge: np.ndarray) -> None:
        """Let the brightness of the neighbours reach into the wall, so that only its diffusion shows where it ends."""
        canvas = self._canvas
        wall = inside(self.epicardium, edge)
        beyond = (1 - wall) * inside(self.epicardium - 2.5)
        neighbour = ndimage.gaussian_filter(beyond * canvas.maps[1], 1.5) / (
            ndimage.gaussian_filter(beyond, 1.5) + 1e-3
        )
        reach = canvas.uniform(-0.2, 0.8) + canvas.uniform(0, 0.6) * canvas.noise(3 if canvas.chance(0.5) else 7)
        rim = wall * inside(-self.epicardium - reach, canvas.uniform(1, 2.5)) * self._depth
        canvas.maps *= 1 + rim * canvas.uniform(0.2, 0.9) * (np.clip(neighbour / (canvas.maps[1] + 0.1), 0.6, 5) - 1)

    def _blood(self, excised: bool) -> tuple[np.ndarray, np.ndarray]:
        """Draw the blood's brightness at the high b-value and its apparent diffusivity."""
        canvas = self._canvas
        high = canvas.log_uniform(0.03, 0.8) * canvas.texture(0.5)
        if not excised and canvas.chance(0.25):  # a stimulated echo leaves no signal of blood that flows
            return high * canvas.uniform(0, 0.3), canvas.uniform(0.5, 3) + 0.3 * canvas.noise(3)
        if excised or canvas.chance(0.3):
            return high * (not excised or canvas.chance(0.3)), canvas.uniform(0.8, 3) + 0.3 * canvas.noise(3)
        if canvas.chance(0.2):  # slow blood along the wall
            high = high + canvas.uniform(0.3, 1.5) * inside(canvas.noise(3) + 0.7, 1.5)
        low = canvas.log_uniform(0.8, 5) * canvas.texture(0.4)
        return high, np.log(np.maximum(low / high, 1.3)) / 0.4

    def _inner_muscle(self) -> np.ndarray:
        """Draw the share of papillary muscles and trabeculae in each pixel of the cavity."""
        canvas = self._canvas
        if canvas.chance(0.1):
            return np.zeros_like(self.endocardium)
        cavity = max(float(self._inner.mean()), 1.0)
        # As the wall thickens, the trabeculae close up into a layer that looks like more wall.
        packed = float(np.mean(self._outer - self._inner)) * canvas.uniform(0, 0.35) * canvas.chance(0.75)
        layer = min(3.5 * canvas.uniform(0, 1) ** 1.5 + packed, canvas.uniform(0.6, 1.1) * cavity)
        smooth_septum = 1 - canvas.uniform(0, 0.9) * self._bump(self._towards_right, 0.9)
        reach = (layer * smooth_septum * np.exp(self._harmonics({1: 0.25, 2: 0.25, 3: 0.25})))[self._sector]
        reach += min(canvas.uniform(0, 0.5), 0.15 * cavity)
        ridges = canvas.uniform(0.2, 0.8) * canvas.noise(0.8) + canvas.uniform(0.1, 0.7) * canvas.noise(1.5)
        distance = -self.endocardium - reach + ridges * (0.4 + 0.6 * np.minimum(reach, 2))
        distance += canvas.uniform(0, 0.5) * np.minimum(reach, 3) * canvas.noise(3)
        porous = 1 - canvas.uniform(0, 0.6) * inside(canvas.noise(1.5), 2.0) * canvas.chance(0.5)
        share = inside(distance, canvas.log_uniform(0.7, 4)) * porous
        for side in (-1, 1, canvas.uniform(-1.5, 1.5))[: canvas.rng.choice(4, p=[0.2, 0.1, 0.45, 0.25])]:
            angle = self._towards_right + np.pi + side * canvas.uniform(0.6, 1.3)
            size = min(canvas.uniform(0.08, 0.26) * self._radius, 0.6 * cavity)
            away = float(np.interp(angle, _ANGLES, self._inner, period=2 * np.pi)) - size * canvas.uniform(0.2, 1.7)
            centre = self._centre + complex(away * np.exp(1j * angle))
            body = canvas.ellipse(centre, (size, size * canvas.uniform(0.7, 1.6)), angle + canvas.uniform(-0.5, 0.5))
            share = np.maximum(share, inside(body + 0.5 * ridges, canvas.uniform(0.7, 1.5)))
        return share

    def _wall_anisotropy(self, tilt: np.ndarray) -> np.ndarray:
        """Draw the five tensor components of a wall with a helix and sheetlets, for λ₁ - λ₃ = 1."""
        canvas = self._canvas
        inner, outer = canvas.uniform(0.5, 1.5), -canvas.uniform(0.5, 1.45)
        # It turns fastest at mid-wall in some hearts, and at the surfaces in others.
        across, bend = 2 * self._depth - 1, canvas.uniform(-0.3, 0.45)
        turned = 0.5 + 0.5 * across * (1 + bend * (1 - across**2))
        helix = inner + (outer - inner) * turned + canvas.uniform(0, 0.25) * canvas.noise(7)
        helix += canvas.uniform(0, 0.15) * canvas.noise(1.5)
        # A helix that varies once around the wall looks like a shift, and an infarct's like a thinner wall. Both must
        # be common, or the network would place the surfaces by the angle, and so remove what is to be measured.
        helix += self._harmonics({1: 0.12, 2: 0.08})[self._sector]
        fading = (1 - self._depth) ** canvas.uniform(0.3, 1.5)
        helix -= self._lesion * (canvas.uniform(0.15, 1.0) * fading + canvas.uniform(0, 0.15) * canvas.noise(1.5))
        normal = self._normal + canvas.uniform(0, 0.2) * canvas.noise(3)
        if canvas.chance(0.2):  # measured hearts are rougher than any rule
            helix += canvas.uniform(0.2, 0.7) * canvas.noise(7) + canvas.uniform(0, 0.4) * canvas.noise(3)
            normal += canvas.uniform(0.1, 0.5) * canvas.noise(7)
        return self._muscle_anisotropy(normal, helix, tilt)

    def _muscle_anisotropy(self, normal: np.ndarray, helix: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        """Give fibers at a helix angle sheetlets that lean one way or the other, in patches."""
        canvas = self._canvas
        fiber = _helical(normal, helix, tilt)
        across = _helical(normal, helix + np.pi / 2, tilt)
        lean = canvas.uniform(0, 1.45) * np.tanh(
            3 * canvas.noise(3 if canvas.chance(0.5) else 7) + canvas.uniform(-2, 2)
        )
        sheet = np.cos(lean) * across + np.sin(lean) * _helical(
            normal, np.full_like(helix, np.pi / 2), tilt + np.pi / 2
        )
        return fiber_anisotropy(*fiber) + canvas.uniform(0, 0.55) * fiber_anisotropy(*sheet)


def _helical(normal: np.ndarray, helix: np.ndarray, tilt: np.ndarray | float = 0.0) -> np.ndarray:
    """Make unit vectors (3, ...) at a helix angle, in a wall that faces `normal` and leans by `tilt`, in radians."""
    cos, sin, around, along = np.cos(normal), np.sin(normal), np.cos(helix), np.sin(helix)
    outward = along * np.sin(tilt)
    return np.stack([outward * cos - around * sin, outward * sin + around * cos, along * np.cos(tilt)])
