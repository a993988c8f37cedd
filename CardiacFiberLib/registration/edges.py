"""Where a slice shows the wall, sector by sector: its two surfaces in the mean images, and its middle in the helix.

Brightness is taken as flat only within one small sector, on each side of each surface. The outcome is a likelihood of
each edge's displacement, which is sharp where the edge is clear, and flat where the wall borders on similar tissue.

The helix is a third landmark. Trabeculae, fat and liver can be as bright as the wall, and then hide its surfaces. But
in no other tissue do the fibers turn through the circumferential direction within a few millimetres. Its pattern is the
complex number (D_cc - D_ll) / 2 + i D_cl of the tensor in the wall's frame, whose phase is twice the helix angle. A
typical helix serves as the template, with either handedness. It only positions the slices; no estimator sees it.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage, special

from ..meshes.grid import principal_axis
from ..motion.slices import AlignedSlice
from ..scan.scan import Scan
from ..signal.attenuation import COMPONENTS
from ..signal.wall import WallLookup
from .poses import Poses


@dataclass(frozen=True)
class EdgeConstants:
    """Finding the wall's edges in the mean images, and fitting the slices' poses to them."""

    sector_mm: float = 9.0  # of wall in which brightness counts as flat on each side of an edge
    margin_mm: float = 5.0  # around the wall
    reach_mm: float = 6.0  # the furthest that an edge is sought from the anatomy's surface
    step_mm: float = 0.25
    typical_helix_degrees: float = 60.0  # at the endocardium, and its negative at the epicardium
    independent_area_mm2: float = 14.0  # texture is correlated over about two pixels
    outlier_share: float = 0.15  # of the edges belong to papillary muscle, fat or the right wall
    # SDs of the errors that edges share over the whole scan and within one slice, as a constant and as waves of one and
    # of two periods around the wall. The rows are the endocardium and the epicardium, in units of one edge's SD, and
    # the helix, as a share of the wall's thickness. They were measured on the tuning patients' exact anatomies.
    scan_errors: tuple[tuple[float, ...], ...] = ((1.5, 0.6, 0.5), (1.0, 0.4, 0.4), (0.06, 0.045, 0.03))
    slice_errors: tuple[tuple[float, ...], ...] = ((0.5, 0.4, 0.4), (0.4, 0.3, 0.3), (0.025, 0.025, 0.02))
    # The widest prior SDs, which the evidence may only narrow.
    scan_offset_sd_mm: float = 15.0
    slice_offset_sd_mm: float = 3.0
    turn_sd_degrees: float = 10.0
    scan_warp_sd_mm: float = 5.0  # of a wall that is evenly thicker or narrower
    warp_sd_mm: float = 2.0  # of each mode of one slice's warp
    passes: int = 3  # in which the edges are measured anew, at most
    steps: int = 14  # Newton steps in each pass
    settled_mm: float = 0.25  # a pass that moves the edges by less is the last
    match_mm: float = 2.0  # an edge this near to its place counts as matching
    min_warp_mm: float = 0.2  # a smaller deformation is not stored
    variance_pseudocount: float = 2.0  # shrinks unsupported variances in MacKay's update


EDGES = EdgeConstants()


_DEPTHS, _SPREADS = np.linspace(-2, 3, 251), np.linspace(0.02, 0.8, 40)


def anisotropy_image(scan: Scan, aligned: AlignedSlice) -> np.ndarray:
    """Fit the loss of signal that depends on the gradient's direction, for each pixel of a slice's main shell.

    Returns (rows, columns, 5) coefficients of `COMPONENTS[1:]` in RAS, in grey values: about the signal times b times
    the traceless tensor. They are linear in the images, so their noise is the same in bright and dark pixels.
    """
    members = aligned.is_main & aligned.used
    if not members.any():
        return np.zeros((*aligned.pixels.shape[1:], 5), np.float32)
    directions, shifts = scan.directions[aligned.images[members]], aligned.shifts[members]
    breathing = shifts @ principal_axis(shifts)
    design = np.column_stack(
        [-np.einsum("ni,kij,nj->nk", directions, COMPONENTS[1:], directions), breathing / (breathing.std() + 1e-6)]
    )
    design -= design.mean(axis=0)
    # The ridge only matters where a slice has too few directions for a tensor.
    inverse = np.linalg.solve(design.T @ design + np.diag([0.05] * 5 + [1.0]), design.T)
    return np.tensordot(aligned.pixels[members], inverse[:5].astype(np.float32), (0, 1))


def pattern_weights(frame: np.ndarray) -> np.ndarray:
    """Build the complex weights (n, 5) that take traceless components to the pattern, in wall frames (n, 3, 3)."""
    turning = frame[:, 0] + 1j * frame[:, 1]
    return np.einsum("ni,kij,nj->nk", turning, COMPONENTS[1:], turning) / 2


def typical_pattern(depth: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average the pattern of a normal helix over voxels with a mean `depth` and an SD `spread`, also past the wall.

    A mirrored helix has the complex conjugate.
    """
    index = [(depth - _DEPTHS[0]) / np.diff(_DEPTHS)[0], (spread - _SPREADS[0]) / np.diff(_SPREADS)[0]]
    return ndimage.map_coordinates(_table(), np.broadcast_arrays(*index), order=1, mode="nearest")


def pattern_within_wall(depth: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average the pattern as `typical_pattern` does, but over only that part of each voxel which is wall."""
    slope = 4 * np.radians(EDGES.typical_helix_degrees)
    return np.exp(1j * slope * (0.5 - depth) - (slope * spread) ** 2 / 2)


@cache
def _table() -> np.ndarray:
    sharp = pattern_within_wall(_DEPTHS, np.zeros(1)) * np.clip(
        (0.5 - np.abs(_DEPTHS - 0.5)) / np.diff(_DEPTHS)[0] + 0.5, 0, 1
    )
    return np.column_stack([ndimage.gaussian_filter1d(sharp, spread / np.diff(_DEPTHS)[0]) for spread in _SPREADS])


_WAVES = 7
KINDS = np.array([0, *[1] * (_WAVES - 1)] * 2 + [2] * 5 + [3] * 5)
"""Of each mode: 0 moves the endocardium or epicardium evenly, 1 in waves around the wall (together another cardiac
phase, or another hand at segmenting); 2 and 3 stretch along the image's columns or rows (echo-planar distortion)."""
EVEN = np.flatnonzero(KINDS == 0)


@dataclass(frozen=True, eq=False)
class WarpModes:
    """The modes at n points. Each has an amplitude in mm.

    outward: (n, 3) the wall's normal. depth: (n,), running on past the wall. flat: (2, n) in-plane position in
    ventricular radii. axes: (2, 3) the image's columns and rows.
    """

    outward: np.ndarray
    depth: np.ndarray
    flat: np.ndarray
    axes: np.ndarray

    @classmethod
    def at(cls, wall: WallLookup, points: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> "WarpModes":
        """Evaluate the modes at anatomy points (n, 3) of a slice whose wall lies around `centre`."""
        node, depth = wall.nearest(points, 12 * wall.scale)
        outward = wall.ventricle.frame[node, 2] * (node >= 0)[:, None]
        flat = np.clip(axes[:2] @ (points - centre).T / (30 * wall.scale), -2, 2)
        return cls(*(array.astype(np.float32) for array in (outward, np.clip(depth, -0.5, 1.5), flat, axes[:2])))

    count = len(KINDS)

    def take(self, rows: np.ndarray, depth: float) -> "WarpModes":
        """Select some points, and move them to one depth in the wall."""
        return replace(self, outward=self.outward[rows], depth=np.full(len(rows), depth), flat=self.flat[:, rows])

    def jacobian(self, slope: np.ndarray) -> np.ndarray:
        """Turn a derivative by position, `slope` (n, 3), into derivatives by the amplitudes (modes, n)."""
        waves, stretches = self._shapes()
        normal = np.einsum("ni,ni->n", slope, self.outward)
        along = self.axes @ slope.T
        endocardial, epicardial = normal * (1 - self.depth), normal * self.depth
        return np.vstack([waves * endocardial, waves * epicardial, stretches * along[0], stretches * along[1]])

    def displacement(self, amplitudes: np.ndarray) -> np.ndarray:
        """Compute the mm (n, 3) to add to the points."""
        waves, stretches = self._shapes()
        amplitudes = amplitudes.astype(np.float32)
        endocardial, epicardial = amplitudes[: 2 * _WAVES].reshape(2, -1) @ waves
        normal = endocardial * (1 - self.depth) + epicardial * self.depth
        return normal[:, None] * self.outward + (amplitudes[2 * _WAVES :].reshape(2, -1) @ stretches).T @ self.axes

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.flat
        turns = np.arctan2(y, x) * np.arange(1, 4, dtype=np.float32)[:, None]
        falloff = np.array([[1], [0.7], [0.4]], np.float32)
        waves = np.vstack([np.ones_like(x), falloff * np.cos(turns), falloff * np.sin(turns)])
        return waves, np.stack([x, y, x * x, x * y, y * y])


ENDOCARDIUM, EPICARDIUM, HELIX = range(3)
"""The kinds of edge."""
_DEPTH_OF_KIND = (0.0, 1.0, 0.5)


@dataclass(frozen=True, eq=False)
class Edges:
    """The three edges of each of a slice's k sectors.

    likelihood: (k, 4, steps) with a mean of 1, of moving the sector's pixels outward by each of `displacements`. The
        fourth row is that of a mirrored helix. handedness: the log-likelihood ratio of a normal to a mirrored one.
    jacobian: (k, 3, 6 + modes) of that displacement by the slice's offset, the scan's turn and the warp's amplitudes.
    circumferential: (k,) the sector's place around the wall, from 0 to 1. thickness: (k,) the wall's, in mm.
    """

    likelihood: np.ndarray
    handedness: float
    jacobian: np.ndarray
    circumferential: np.ndarray
    thickness: np.ndarray


def displacements(scale: float) -> np.ndarray:
    """List the displacements (steps,) in mm at which an edge is sought."""
    steps = round(EDGES.reach_mm / EDGES.step_mm)
    return np.arange(-steps, steps + 1) * EDGES.step_mm * scale


def slice_points(poses: Poses, group: int, aligned: AlignedSlice) -> np.ndarray:
    """Map the pixels of a slice's mean image to the anatomy, without the warp. Returns (rows * columns, 3)."""
    normal = poses.geometry.axes[aligned.images[0], 2]
    return poses.from_slice(group, aligned.positions().reshape(-1, 3) + _levels(poses, aligned).mean() * normal)


def measure_edges(poses: Poses, group: int, aligned: AlignedSlice, fractions: np.ndarray, modes: WarpModes) -> Edges:
    """Measure a slice's edges about its present pose.

    fractions: (2, *footprint.shape) the share of a voxel that the cavity, and the cavity with the wall, fill.
    modes: at the pixels of the mean image.
    """
    geometry, wall = poses.geometry, poses.geometry.wall
    footprint = geometry.footprints[geometry.layout.stacks[aligned.images[0]]]
    points, steps = slice_points(poses, group, aligned), displacements(wall.scale)
    if group in poses.warps:
        points = points + poses.warps[group].displacement.reshape(-1, 3)
    near = wall.near(points, EDGES.margin_mm * wall.scale) & (wall.overhang(points) < footprint.thickness / 2)
    near = np.flatnonzero(near)
    points = points[near]
    node, depth = wall.nearest(points)
    middle = np.abs(depth - 0.5) < 0.3
    if middle.sum() < 4:
        return Edges(np.ones((0, 4, len(steps))), 0.0, np.zeros((0, 3, 6 + modes.count)), np.zeros(0), np.zeros(0))
    frame, thickness = wall.ventricle.frame[node], wall.thickness(node)
    outward, levels = frame[:, 2], _levels(poses, aligned)

    index = footprint.indices(points + steps[:, None, None] * outward)
    shares = _averaged_over_levels(fractions, index, (levels - levels.mean()) / footprint.step)
    anisotropy = anisotropy_image(geometry.scan, aligned).reshape(-1, 5)[near]
    images = np.array(
        [*(image.ravel()[near] for image in _contrasts(aligned)), np.linalg.norm(anisotropy, axis=1)], float
    )

    area = float(np.linalg.norm(np.cross(*aligned.affine[:3, :2].T)))
    through = (outward @ footprint.axes[2]) ** 2
    in_plane = max(area, (2 * wall.scale) ** 2) * 1.5 / 12
    spread = np.sqrt((1 - through) * in_plane + through * (footprint.thickness**2 / 12 + levels.var()))
    templates = typical_pattern(depth + steps[:, None] / thickness, spread / thickness)
    pattern = np.sum(anisotropy * pattern_weights(frame @ poses.rotation.T), axis=1)

    rigid = np.hstack([-outward @ poses.rotation.T, np.cross(outward, points - wall.centre) @ poses.rotation.T])
    rows = np.array([np.hstack([rigid, modes.take(near, at).jacobian(outward).T]) for at in _DEPTH_OF_KIND])
    # Each edge is seen by the pixels in which it changes the template.
    around = [len(steps) // 2 - 2, len(steps) // 2 + 2]
    weights = np.abs(np.diff(np.concatenate([shares[:, around], templates[None, around]]), axis=1)[:, 0]) ** 2 + 1e-9

    sector, seeds = _sectors(
        points + ((0.5 - depth) * thickness)[:, None] * outward, np.flatnonzero(middle), EDGES.sector_mm * wall.scale
    )
    logs, jacobians = [], []
    for number in range(len(seeds)):
        own = np.flatnonzero(sector == number)
        independent = min(area / (EDGES.independent_area_mm2 * wall.scale**2), 1) * len(own)
        surfaces = _surface_likelihoods(shares[:, :, own], images[:, own], independent, steps / wall.scale)
        logs.append(np.vstack([surfaces, _helix_likelihoods(templates[:, own], pattern[own], independent)]))
        jacobians.append(np.einsum("kn,kni->ki", weights[:, own], rows[:, own]) / weights[:, own].sum(axis=1)[:, None])
    evidence = special.logsumexp(np.array(logs)[:, 2:] - (steps / wall.scale / 2) ** 2 / 2, axis=2).sum(axis=0)
    return Edges(
        len(steps) * special.softmax(logs, axis=2),
        float(evidence[0] - evidence[1]),
        np.array(jacobians),
        wall.ventricle.circumferential[node[seeds]],
        thickness[seeds],
    )


def _contrasts(aligned: AlignedSlice) -> list[np.ndarray]:
    """Return the mean image, and the signal that diffusion takes away, in which fat is dark and blood bright."""
    lowest = aligned.shells.min()
    return [aligned.mean()] if lowest == aligned.main_shell else [aligned.mean(), aligned.mean(lowest) - aligned.mean()]


def _levels(poses: Poses, aligned: AlignedSlice) -> np.ndarray:
    """Return the levels of the images in a slice's main mean, in mm from its plane."""
    return poses.levels(aligned.images[aligned.averaged(aligned.main_shell)], aligned.affine[:3, 3])


def _sectors(points: np.ndarray, middle: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Choose seeds about `size` mm apart among the `middle` (indices) of points (n, 3).

    Returns the number of each point's nearest seed (n,), and the seeds' indices.
    """
    candidates = points[middle]
    seeds = [int(np.argmax(np.linalg.norm(candidates - candidates.mean(axis=0), axis=1)))]
    distance = np.linalg.norm(candidates - candidates[seeds[0]], axis=1)
    while distance.max() > 0.75 * size:
        seeds.append(int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(candidates - candidates[seeds[-1]], axis=1))
    return np.linalg.norm(points[:, None] - candidates[seeds], axis=2).argmin(axis=1), middle[seeds]


def _averaged_over_levels(fractions: np.ndarray, index: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Sample fractions at grid indices (steps, n, 3), averaged over the images' `levels` in grid steps.

    A mean image shows all the levels that its slice met while the patient breathed. Returns (2, steps, n).
    """
    size = fractions.shape[-1]
    low = int(np.clip(index[..., 2].min(), 0, size - 1))
    wanted = np.arange(low, int(np.clip(index[..., 2].max() + 2, low + 1, size)))
    places = np.clip(wanted[:, None] + levels, 0, size - 1)
    weights = np.maximum(1 - np.abs(np.arange(size)[:, None, None] - places), 0).mean(axis=2).astype(np.float32)
    index = np.moveaxis(index - [0, 0, low], -1, 0)
    tables = (fractions.reshape(-1, size) @ weights).reshape(*fractions.shape[:-1], -1)
    return np.array([ndimage.map_coordinates(table, index, order=1, mode="nearest") for table in tables])


def _surface_likelihoods(shares: np.ndarray, images: np.ndarray, independent: float, steps: np.ndarray) -> np.ndarray:
    """Fit three flat levels to one sector's `images` (shells, n), for every pair of displacements of its two surfaces.

    With RSS the residual sum of squares, the likelihood is RSS^(-independent / 2), averaged in its logarithm over the
    shells. Returns each surface's log-likelihood (2, steps), with the other surface integrated out.
    """
    inner, outer = (shares - shares.mean(axis=2, keepdims=True)).astype(float)
    images = images - images.mean(axis=1, keepdims=True)
    # The ridge keeps the faint tail of an edge that has left the sector from being scaled up to fit.
    aa, bb, ab = np.sum(inner**2, axis=1)[:, None] + 0.05, np.sum(outer**2, axis=1) + 0.05, inner @ outer.T
    ay, by = (images @ inner.T)[:, :, None], (images @ outer.T)[:, None]
    explained = (bb * ay**2 - 2 * ab * ay * by + aa * by**2) / (aa * bb - ab**2)
    total = np.sum(images**2, axis=1)[:, None, None] + 1e-30
    log = -max(independent - 3, 0) / 2 * np.log(1.01 - explained / total).mean(axis=0)
    joint, prior = np.exp(log - log.max()), np.exp(-((steps / (EDGES.reach_mm / 2)) ** 2) / 2)
    return np.log(np.array([joint @ prior, prior @ joint]) + 1e-300)


def _helix_likelihoods(templates: np.ndarray, pattern: np.ndarray, independent: float) -> np.ndarray:
    """Fit a positive multiple of each of `templates` (steps, n) to one sector's `pattern` (n,).

    Returns the log-likelihoods (2, steps) of a normal and of a mirrored helix.
    """
    products = np.maximum((np.array([pattern, pattern.conj()]) @ templates.conj().T).real, 0)
    explained = products**2 / (np.sum(np.abs(templates) ** 2, axis=1) + 0.05)
    return -max(independent - 1, 0) * np.log(1.01 - explained / (np.sum(np.abs(pattern) ** 2) + 1e-30))
