"""Follow the heart through a scan's images, against the signal model's own prediction."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..anatomy.ventricle import Ventricle
from ..errors import InputError, MismatchError
from ..forward.footprint import MARGIN
from ..forward.pixels import Pixels, runs_of
from ..forward.signal_model import SignalModel
from ..forward.wall_lookup import WallLookup
from ..progress import Progress, silent
from ..scan.scan import Scan
from .alignment import Alignment
from .coarsening import Coarsening
from .placement import UNMOVED, Placement
from .posterior import POSE, ROTATION, SHIFT, WARP, MotionPosterior
from .rejection import DROPPED_BY_USER, MISSES_HEART, rejections
from .search import search
from .start import start_from
from .warp import WarpModes

_STAGE = "Finding the heart in each image"
_FINEST_VOXEL = 3.3
"""mm of a human-sized heart. The signal model is smooth, and gains nothing from smaller voxels."""
_OVERDISPERSION = 2.0
"""Neighbouring pixels share the model's errors, so an image knows less than its pixel count says."""
_TAPER = 0.25
"""mm by which a ventricle typically widens for each mm towards its base."""


class Registration:
    """The heart's pose in every image, found without fibers and then refined as `model` learns them.

    `choices` keeps (True) or drops (False) images by index, whatever they look like. `placement` is the start for an
    anatomy from another frame.

    source: the scan as given, to which `alignment` refers.
    scan: what `model` describes: in the anatomy's frame, and in larger voxels if `is_volume`.
    first_members: for each image of `scan`, one image of `source` that went into it.
    """

    def __init__(
        self,
        scan: Scan,
        ventricle: Ventricle,
        progress: Progress = silent,
        choices: Mapping[int, bool] | None = None,
        placement: Placement = UNMOVED,
    ) -> None:
        progress(_STAGE, 0)
        self._placement = placement
        self._warps: dict[int, np.ndarray] = {}
        self.source, wall = scan, WallLookup(ventricle)
        self._scale = wall.scale
        self._dropped = {index for index, keep in (choices or {}).items() if not keep}
        coarse = Coarsening.of(scan, _FINEST_VOXEL * self._scale, self._dropped)
        self.is_volume, self._owner, self.first_members = coarse.is_volume, coarse.owner, coarse.first_members()
        self._kept = {int(self._owner[index]) for index, keep in (choices or {}).items() if keep}
        self.scan = scan = placement.moved(coarse.scan)
        self.model = SignalModel(scan, wall)
        self._centre = self.model.wall.points.mean(axis=0)
        self._set_rejected([""] * len(scan.images))
        progress(_STAGE, 0.15)
        found = search(self.model)
        self.match = found.match
        self._poses = np.zeros((len(scan.images), POSE))
        start = start_from(self.model, found)
        # A wall drawn on one slice is a straight ring, in which no level can be found. The heart still tapers, and
        # widens in an image as it breathes through the slice. So that part of a shift stands for a widening instead.
        self._blind = self.model.footprints[0].axes[2] * self.model.is_straight
        self._seen = np.eye(3) - np.outer(self._blind, self._blind)
        self._poses[:, SHIFT], self._poses[:, ROTATION] = start.shifts @ self._seen, start.turn
        covariance = self._seen @ start.covariance @ self._seen + (2 * self._scale) ** 2 * (np.eye(3) - self._seen)
        self.posterior = MotionPosterior(self.model.layout.slice_groups, covariance, self._scale)

        # Soft edges first: they reach further, where the anatomy is a poor match.
        self._select_pixels()
        self.model.set_blur(1.5)
        self._place()
        self.model.fit_nuisance()
        for step in range(12):
            progress(_STAGE, 1 - 0.6 * 0.7**step)
            # A narrower heart looks like a slice nearer the apex. Only slices that keep their distances can tell.
            self.posterior.slack = 0.5 if step < 3 else 3.0
            moved = self.refine(refit_blur=True, judge=step > 3)
            if step > 3 and moved < 0.1 * self._scale:
                break
        self.model.fit_diffusivity()

    def refine(self, refit_blur: bool = False, judge: bool = True) -> float:
        """One Gauss-Newton step in all poses. Returns how far a typical pixel moved across the wall, in mm.

        judge: reject the images that stand out. Until a slice is deformed to match, all of its images may.
        """
        model = self.model
        model.fit_nuisance()
        self._set_rejected([reason if judge or reason == MISSES_HEART else "" for reason in rejections(model)])
        precision, pull = self._equations()
        if refit_blur and abs((blur := model.fit_blur()) - model.blur) > 0.03:
            model.set_blur(blur)
        before = model.points
        self._poses = self.posterior.solve(
            precision, pull + np.einsum("nij,nj->ni", precision, self._poses), model.trusted
        )
        self._place()
        return self._across_wall(model.points - before)

    def alignment(self, *, with_warps: bool = True) -> Alignment:
        """Where each image of `source` lies."""
        rejected = [DROPPED_BY_USER if k in self._dropped else self._rejected[own] for k, own in enumerate(self._owner)]
        rigid = self._placement.undone(
            Alignment(self._rigid().shifts[self._owner], tuple(rejected), self.rotation(), self._centre)
        )
        # A deformation far below a pixel is not worth storing.
        if not with_warps or self.mismatch() < 0.2 * self._scale:
            return rigid
        self._warps = self._warps or self._image_warps(rigid)
        return replace(rigid, warps=self._warps)

    def directions(self, others: np.ndarray | None = None) -> np.ndarray:
        """(images, 3) the gradient directions of `scan`, or `others` given for `source`, as the anatomy sees them."""
        placed = self.scan.directions if others is None else others[self.first_members] @ self._placement.rotation.T
        return placed @ self.rotation()

    def mismatch(self) -> float:
        """How far the wall in the scan lies from the rigidly moved anatomy's: root mean square, in mm."""
        return self._across_wall(self.model.points - self._rigid_points(self.model.pixels))

    def pixels_near(self, wall: WallLookup) -> Pixels:
        """The trusted images' pixels on and around a wall."""
        rigid = self._rigid()
        affines = {index: rigid.affine(self.scan, index) for index in np.flatnonzero(self.model.trusted).tolist()}
        return Pixels.near_wall(self.scan, self.model.layout, wall, affines, (MARGIN - 2) * self._scale)

    def points_of(self, pixels: Pixels) -> np.ndarray:
        """(n, 3) where pixels lie in the anatomy."""
        points = self._rigid_points(pixels)
        for station, run in runs_of(self.model.layout.slice_groups[pixels.image]).items():
            if station in self._modes:
                modes = WarpModes.at(self.model.wall, points[run], self._middles[station], self._modes[station].axes)
                points[run] += self._deformation(modes, pixels.image[run])
        return points

    def rotation(self) -> np.ndarray:
        """(3, 3) how the heart in the scan is turned against the anatomy, beyond the placement."""
        return Rotation.from_rotvec(self._poses[0, ROTATION]).as_matrix()

    def _image_warps(self, rigid: Alignment) -> dict[int, np.ndarray]:
        warps: dict[int, np.ndarray] = {}
        last = 0
        for index, (image, own) in enumerate(zip(self.source.images, self._owner, strict=True)):
            if (station := self.model.layout.slice_groups[own]) not in self._modes:
                continue
            # A warp is smooth, so a slice's images at nearly one position share theirs.
            moved = np.linalg.norm(self._poses[own, SHIFT] - self._poses[self._owner[last], SHIFT])
            if last in warps and image.slice == self.source.slices[last] and moved < 0.5 * self._scale:
                warps[index] = warps[last]
                continue
            last, points = index, rigid.positions(self.source, index).reshape(-1, 3)
            modes = WarpModes.at(self.model.wall, points, self._middles[station], self._modes[station].axes)
            warps[index] = self._deformation(modes, np.array([own])).reshape(*image.pixels.shape, 3)
        return warps

    def _deformation(self, modes: WarpModes, images: np.ndarray) -> np.ndarray:
        """(n, 3) mm at the modes' points, which belong to `images` (n,) or (1,) of one station."""
        widening = _TAPER * (self._poses[:, SHIFT] @ self._blind).astype(np.float32)
        return modes.displacement(self._poses[images[0], WARP]) + widening[images, None] * modes.outward

    def _rigid(self) -> Alignment:
        return Alignment(self._poses[:, SHIFT] @ self._seen, tuple(self._rejected), self.rotation(), self._centre)

    def _rigid_points(self, pixels: Pixels) -> np.ndarray:
        rigid = self._rigid()
        origins = (rigid.shifts + rigid.centre).astype(np.float32)
        turned = (pixels.positions - origins.take(pixels.image, axis=0)) @ rigid.rotation.astype(np.float32)
        return turned + rigid.centre.astype(np.float32)

    def _select_pixels(self) -> None:
        model = self.model
        pixels = self.pixels_near(model.wall)
        if len(pixels) < 100:
            raise MismatchError(
                "The scan's images hardly touch the anatomy's wall. Check that both show the same heart, from the "
                "same examination."
            )
        model.watch(pixels)
        points = self._rigid_points(pixels)
        self._runs = runs_of(model.layout.slice_groups[pixels.image])
        self._middles = {station: points[run].mean(axis=0) for station, run in self._runs.items()}
        self._modes = {}
        for station, run in self._runs.items():
            axes = model.footprints[model.layout.stacks[pixels.image[run.start]]].axes
            self._modes[station] = WarpModes.at(model.wall, points[run], self._middles[station], axes)

    def _place(self) -> None:
        self._warps = {}
        pixels = self.model.pixels
        points = self._rigid_points(pixels)
        for station, run in self._runs.items():
            points[run] += self._deformation(self._modes[station], pixels.image[run])
        self.model.place(points, self.directions())

    def _equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Each image's Gauss-Newton matrix (images, POSE, POSE) and gradient (images, POSE)."""
        model, rotation = self.model, self.rotation().astype(np.float32)
        root = np.sqrt(model.own_weights / _OVERDISPERSION)
        slope = model.by_position() * root[:, None]
        sums = np.zeros((len(self._poses), POSE + 1, POSE + 1))
        for station, run in self._runs.items():
            lever = model.points[run] - self._centre.astype(np.float32)
            shift = -(self._seen @ rotation).astype(np.float32) @ slope[run].T
            shift += np.outer(_TAPER * self._blind, np.einsum("ni,ni->n", slope[run], self._modes[station].outward))
            rigid = [shift, rotation @ np.cross(slope[run], lever).T]
            design = np.vstack([*rigid, self._modes[station].jacobian(slope[run]), model.residual[run] * root[run]])
            for index, part in runs_of(model.pixels.image[run]).items():
                sums[index] = design[:, part] @ design[:, part].T
        return sums[:, :-1, :-1], sums[:, :-1, -1]

    def _across_wall(self, displacement: np.ndarray) -> float:
        contents = self.model.contents
        weights = contents.fractions[:, 0] * self.model.trusted[self.model.pixels.image]
        normal = np.einsum("ni,ni->n", displacement, contents.frame[:, 2])
        return float(np.sqrt(weights @ normal**2 / max(weights.sum(), 1e-6)))

    def _set_rejected(self, reasons: list[str]) -> None:
        for index in self._kept:
            if reasons[index] != MISSES_HEART:
                reasons[index] = ""
        for index in np.setdiff1d(self._owner, np.delete(self._owner, list(self._dropped))):
            reasons[index] = DROPPED_BY_USER
        if all(reasons):
            raise InputError("No image is left to fit: each is dropped, corrupt or off the heart. Check the scan.")
        self._rejected = reasons
        self.model.trusted = np.array([not reason for reason in reasons])


def register(scan: Scan, ventricle: Ventricle, progress: Progress = silent) -> Alignment:
    """Where the heart was in each image, from its outline alone."""
    return Registration(scan, ventricle, progress).alignment()
