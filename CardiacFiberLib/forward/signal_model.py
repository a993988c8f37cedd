"""The prediction of every pixel near the wall, kept in step with the heart's position and fibers."""

from dataclasses import dataclass, replace

import numpy as np

from ..motion.layout import Layout, image_axes
from ..scan.scan import Scan
from .attenuation import Attenuation, Myocardium
from .brightness import Brightness
from .chart import Chart
from .footprint import Contents, Footprint
from .noise import fit_variance, pixel_noise, rician_mean, robust_deviation, student_weights
from .pixels import Pixels, runs_of
from .wall_lookup import WallLookup

_MOST_BLUR = 4.0
_LEAST_TAPER = np.sin(np.radians(3)) ** 2


@dataclass(frozen=True, eq=False)
class CellEquations:
    """Gauss-Newton equations for a step d (cells, k) in each cell's coefficients.

    Twice the negative log-likelihood becomes `deviance` + Σ (d·hessian·d - 2 gradient·d).

    hessian: (cells, k, k). gradient: (cells, k). samples: how many pixels went in.
    """

    hessian: np.ndarray
    gradient: np.ndarray
    deviance: float
    samples: int


class SignalModel:
    """A pixel is Σ tissue fraction x brightness, with the wall's part attenuated by diffusion, plus Rician noise.

    Arrays have a row per pixel. After any change, `predict` brings `residual` and `weights` up to date.

    trusted: (images,) bool; the others are predicted, but fit nothing that images share.
    is_straight: the wall runs straight through all slices, as one that was drawn on a single slice does.
    """

    def __init__(self, scan: Scan, wall: WallLookup, cell_size: float = 4.0) -> None:
        self.scan, self.wall = scan, wall
        self.layout = Layout.of(scan)
        self.chart = Chart.of(wall.ventricle, wall.region, cell_size)
        self._leaders = [scan.images[index] for index in np.unique(self.layout.stacks, return_index=True)[1]]
        self.footprints = [Footprint(wall, image_axes(image), image.thickness) for image in self._leaders]
        self.is_straight = all(footprint.facing[2] < _LEAST_TAPER for footprint in self.footprints)
        self._shell_count = scan.shells.max() + 1
        groups = self.layout.slice_groups * self._shell_count + scan.shells
        self.brightness = Brightness(groups, scan.shells, len(wall.tissues) + 1)
        self.myocardium = Myocardium.isotropic(len(self.chart))
        self.trusted = np.ones(len(scan.images), bool)
        self.blur = 1.0
        self.sigma = 0.0
        self._variance_model: np.ndarray | None = None

    def watch(self, pixels: Pixels) -> None:
        """Describe these pixels from now on. `set_blur` and `place` must follow."""
        self.pixels = pixels
        self.brightness.watch(pixels)
        self.b = (self.scan.b / 1000).astype(np.float32)[pixels.image]
        self._shell = self.scan.shells[pixels.image]
        self._stack_runs = runs_of(self.layout.stacks[pixels.image])
        self._peak = float(np.quantile(pixels.values, 0.99)) or 1.0
        # Binning leaves mostly the model's error in the residual, which must not be scaled up as if it were noise.
        self._most_noise = np.inf
        if pixels.binning > 1:
            some = np.unique(pixels.image[:: len(pixels) // 12])
            self._most_noise = pixel_noise([self.scan.images[index].pixels for index in some], 0.2 * self._peak)

    def set_blur(self, blur: float) -> None:
        """Take the images' in-plane resolution to be `blur` pixels."""
        self.blur = blur
        for stack, footprint in enumerate(self.footprints):
            footprint.set_widths(self._widths(stack, blur))

    def place(self, points: np.ndarray, directions: np.ndarray) -> None:
        """Put the pixels at `points` (n, 3) in the anatomy, with the images' gradients along `directions`."""
        self.points = points
        samples = [self.footprints[stack].sample(points[run]) for stack, run in self._stack_runs.items()]
        self.contents = Contents.from_means(*(np.concatenate(arrays) for arrays in zip(*samples, strict=True)))
        self.cell = self.chart.cell_at(self.contents.circumferential, self.contents.longitudinal)
        along = directions.astype(np.float32).T[:, self.pixels.image]
        self._direction = np.einsum("ijn,jn->in", self.contents.frame.transpose(1, 2, 0), along)
        self.set_myocardium(self.myocardium)

    def set_myocardium(self, myocardium: Myocardium) -> None:
        self.myocardium = myocardium
        self.attenuation = Attenuation(
            myocardium, self.cell, self.contents.depth, self.contents.depth_spread, self.b, self._direction
        )
        self._amounts = self._amounts_from(self.contents.fractions, self.attenuation.mean)
        self.predict()

    def predict(self) -> None:
        self._levels = self.brightness.at_pixels()
        parts = self._levels * self._amounts
        self._parts = np.stack([parts[0], parts[1:].sum(axis=0)])
        self._signal = self._parts.sum(axis=0)
        expected, self._slope = rician_mean(self._signal, max(self.sigma, 1e-4 * self._peak))
        self.residual = self.pixels.values - expected
        if self._variance_model is None:
            self.variance = np.full(len(self.residual), self._peak**2 / 100, np.float32)
            self.own_weights = 1 / self.variance
        else:
            self.own_weights = student_weights(self.residual, self.variance)
        self.weights = self.own_weights * self.trusted[self.pixels.image]

    def fit_nuisance(self) -> None:
        """Refit what is not the fibers or the position: brightness, mean diffusivity and noise."""
        target = self.pixels.values
        if self._variance_model is not None:
            self._fit_noise(refit=False)
            target = self._signal + self.residual / self._slope
        self.brightness.fit_levels(self._amounts, target, self.weights * self._slope**2)
        self.predict()
        self.brightness.fit_gains(self._parts, self.residual / self._slope, self.own_weights * self._slope**2)
        self.predict()
        self._fit_noise(refit=True)

    def fit_diffusivity(self, tie: bool = False) -> bool:
        """Read the mean diffusivity from how the wall's level falls with b; False if there is only one shell.

        Each shell otherwise keeps a level of its own, so that a reference with bright blood cannot bend the
        fibers. `tie` gives them one level, and leaves what differs in the residual.
        """
        groups, levels = self.brightness.groups, self.brightness.levels[:, 0]
        b = np.bincount(groups, self.scan.b / 1000) / np.maximum(np.bincount(groups), 1)
        station = np.arange(len(levels)) // self._shell_count
        logs = np.log(np.maximum(levels, 1e-4 * self._peak))
        weights = self.brightness.support * levels**2 + 1e-12
        members = (station[:, None] == np.unique(station)).astype(float)

        def about_station_mean(values: np.ndarray) -> np.ndarray:
            return values - members @ (members.T @ (weights * values) / (members.T @ weights))

        b_offset, log_offset = about_station_mean(b[:, None]), about_station_mean(logs)
        leverage = weights * b_offset**2
        if leverage.sum() < 1e-4 * weights.sum():
            return False
        counted = self._whole_stations()[station, None]
        counted |= (counted * leverage).sum() < 0.1 * leverage.sum()
        step = -(counted * weights * b_offset * log_offset).sum() / (counted * leverage).sum()
        logs = logs + step * b[:, None]
        self.brightness.levels[:, 0] = np.exp(logs - tie * counted * about_station_mean(logs))
        self.set_myocardium(replace(self.myocardium, tensor=self.myocardium.tensor + np.array([step, 0, 0, 0])))
        return True

    def fitted_anisotropy(self) -> np.ndarray:
        """(4,) `Myocardium.tensor` after one Gauss-Newton step in its traceless part."""
        jacobian = self.attenuation.by_traceless(3, 1) * self.wall_signal()
        weighted = jacobian * self.weights
        step = np.linalg.lstsq((weighted @ jacobian.T).astype(float), (weighted @ self.residual).astype(float))[0]
        return self.myocardium.tensor + np.r_[0, step]

    def fit_blur(self) -> float:
        """The in-plane resolution, in pixels and near the present one, that explains the wall's edges best.

        Scanners filter and interpolate, so a pixel's size is only a first guess.
        """
        candidates = np.maximum(self.blur, 0.7) * np.array([0.0 if self.blur < 0.8 else 0.6, 0.8, 1.0, 1.25])
        some = self.pixels.sample(np.flatnonzero(self.weights > 0), 15_000)
        stacks = runs_of(self.layout.stacks[self.pixels.image[some]])
        costs = []
        for blur in candidates:
            fractions = [
                self.footprints[stack].fractions(self.points[some[run]], self._widths(stack, blur))
                for stack, run in stacks.items()
            ]
            parts = self._amounts_from(np.concatenate(fractions), self.attenuation.mean[some]) * self._levels[:, some]
            expected, slope = rician_mean(parts.sum(axis=0), self.sigma)
            residual = self.pixels.values[some] - expected
            # The levels have adapted to the present blur, so each candidate gets to rescale them.
            design = (parts * slope).T
            residual -= design @ np.linalg.lstsq(design, residual)[0]
            costs.append(np.log1p((residual / (3 * self.sigma)) ** 2).sum())
        fine = np.linspace(candidates[0], candidates[-1], 400)
        return min(float(fine[np.argmin(np.polyval(np.polyfit(candidates, costs, 3), fine))]), _MOST_BLUR)

    def wall_signal(self) -> np.ndarray:
        """(n,) derivative of the prediction by the attenuation."""
        return self._slope * self._levels[0] * self.contents.fractions[:, 0]

    def by_position(self) -> np.ndarray:
        """(n, 3) derivative of the prediction by the pixel's position in the anatomy, per mm."""
        through = self._levels[0] * self.attenuation.by_depth()
        contrasts = self._levels - self._levels[-1]
        contrasts[0] = self._levels[0] * self.attenuation.mean - self._levels[-1] - through * self.contents.depth
        contrasts[-1] = through
        return np.einsum("tn,nti->ni", contrasts * self._slope, self.contents.slopes)

    def angle_equations(self) -> CellEquations:
        """For a step in `Myocardium.angles`, flattened to (cells, 2 * DEGREES)."""
        return self.cell_equations(self.attenuation.by_angles())[0]

    def cell_equations(self, jacobian: np.ndarray, folds: np.ndarray | None = None) -> list[CellEquations]:
        """Sum the attenuation's `jacobian` (k, n) by cell, apart for each fold (images,) of images."""
        fold = np.zeros(len(self.pixels), int) if folds is None else folds[self.pixels.image]
        count, size = (1 if folds is None else int(folds.max()) + 1), len(jacobian)
        rows = np.flatnonzero((self.weights > 0) & (self.contents.fractions[:, 0] > 0.02))
        key = (fold[rows] * len(self.chart) + self.cell[rows]).astype(np.uint16)
        order = np.argsort(key, kind="stable")
        rows, key = rows[order], key[order]
        root = np.sqrt(self.weights[rows])
        design = np.empty((size + 1, len(rows)), np.float32)
        np.multiply(jacobian.take(rows, axis=1), self.wall_signal()[rows] * root, out=design[:-1])
        design[-1] = self.residual[rows] * root
        sums = np.zeros((count * len(self.chart), size + 1, size + 1))
        for label, run in runs_of(key.astype(int)).items():
            sums[label] = design[:, run] @ design[:, run].T
        samples = np.bincount(fold[rows], minlength=count)
        return [
            CellEquations(part[:, :-1, :-1], part[:, :-1, -1], float(part[:, -1, -1].sum()), int(pixels))
            for part, pixels in zip(np.split(sums, count), samples, strict=True)
        ]

    def _whole_stations(self) -> np.ndarray:
        """(stations,) bool: where the wall fills the slab.

        Where it ends within the slab, a darker image may just lie further out, so brightness gives no diffusivity.
        """
        fullest = np.zeros(len(self.trusted))
        for index, run in runs_of(self.pixels.image).items():
            fullest[index] = self.contents.fractions[run, 0].max()
        cut = self.trusted & (fullest < 0.9 * fullest.max())
        return np.bincount(self.layout.slice_groups, cut) <= np.bincount(self.layout.slice_groups, self.trusted) / 3

    def _fit_noise(self, refit: bool) -> None:
        """The variance grows at edges, where the anatomy is never exact, and with each kind of signal."""
        edges = self.by_position()
        sources = np.vstack([np.ones(len(edges), np.float32), np.einsum("ni,ni->n", edges, edges), self._parts**2])
        # Noise-free data still differ from the model, which must be taken neither for outliers nor for fibers.
        floor = (0.02 * self._peak) ** 2
        if refit or self._variance_model is None:
            trusted = self.trusted[self.pixels.image]
            self._variance_model = np.full((self._shell_count, len(sources)), 0.0)
            for shell in np.unique(self._shell[trusted]):
                some = self.pixels.sample(np.flatnonzero(trusted & (self._shell == shell)), 6000)
                self._variance_model[shell] = fit_variance(self.residual[some], sources[:, some], floor)
            share = self.contents.fractions[some, 0]
            purest = self.residual[some[share >= min(0.9, np.quantile(share, 0.8))]]
            self.sigma = max(min(robust_deviation(purest) * self.pixels.binning, self._most_noise), 1e-4 * self._peak)
        coefficients = self._variance_model.astype(np.float32).T[:, self._shell]
        self.variance = np.float32(floor) + np.einsum("sn,sn->n", coefficients, sources)
        self.predict()

    def _widths(self, stack: int, blur: float) -> np.ndarray:
        spacing = np.linalg.norm(self.footprints[stack].axes[:2] @ self._leaders[stack].affine[:3, :2], axis=1)
        return spacing * np.sqrt(blur**2 + self.pixels.binning**2 - 1)

    @staticmethod
    def _amounts_from(fractions: np.ndarray, attenuation: np.ndarray) -> np.ndarray:
        """(tissues + 1, n): the attenuated wall, the other tissues, and the surroundings."""
        amounts = np.empty((fractions.shape[1] + 1, len(fractions)), np.float32)
        amounts[:-1] = fractions.T
        amounts[-1] = np.maximum(1 - amounts[:-1].sum(axis=0), 0)
        amounts[0] *= attenuation
        return amounts
