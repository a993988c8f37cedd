"""The most probable pose of each slice, given its edges and priors that the scan itself sets.

A slice's pose is its offset (3), the heart's turn (3) and the amplitudes of its warp. It is the sum of what the whole
scan shares and of what is the slice's own. Further unknowns stand for errors that neighbouring edges share, such as a
layer of trabeculae or a regional change of the helix. They are fitted so that they do not move the heart.

With x all these unknowns, the loss is

    -Σ_edges log ∫ likelihood(δ) · p(δ - jacobian·x) dδ  +  x·prior precision·x / 2

where p is a normal density of SD τ, the scatter of single edges of that kind, with a flat share for outliers. τ and the
priors' variances maximise the evidence, so an offset or a deformation that the images do not ask for vanishes. On flat
tissues τ is a tenth of a millimetre and the surfaces decide. On real images it is larger, and the helix and the
scanner's positions count for more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..cores import thread_map
from ..meshes.grid import principal_axis
from ..motion.breathing import images_per_breath, resting_offsets
from ..motion.slices import AlignedSlice
from .edges import EDGES, EVEN, HELIX, KINDS, Edges, WarpModes, displacements, measure_edges, slice_points
from .poses import SHIFT, Poses, WarpImage

OFFSET, TURN, WARP = slice(0, 3), slice(3, 6), slice(6, None)
POSE = 6 + len(KINDS)

_OF_SLICE, _OF_SCAN = np.r_[0:3, 6:POSE], np.r_[0:6, 6 + EVEN]
# Unknowns of one kind share a prior variance, which the evidence sets. Kinds 0 to 3 are those of a slice's warp.
_SLICE_OFFSET, _SCAN_OFFSET, _SCAN_TURN, _SCAN_WARP = 4, 5, 6, 7
_SLICE_KINDS = np.r_[[_SLICE_OFFSET] * 3, KINDS]
_SCAN_KINDS = np.r_[[_SCAN_OFFSET] * 3, [_SCAN_TURN] * 3, [_SCAN_WARP] * 2]
_ORDERS = np.array([0, 1, 1, 2, 2])
"""Of the waves around the wall in which each kind of edge may err."""


@dataclass(frozen=True, eq=False)
class Unknowns:
    """scan: (23,) and slices: (groups, 42), each the parts of the pose and then the edges' shared errors.

    variances: (kinds,) of the poses' priors. scatter: (3,) τ of each kind of edge, in mm.
    sd: (3,) the SD in mm of what a typical edge of each kind tells, which includes the width of its likelihood.
    """

    scan: np.ndarray
    slices: np.ndarray
    variances: np.ndarray
    scatter: np.ndarray
    sd: np.ndarray

    def poses(self) -> np.ndarray:
        """Add the scan's and the slices' parts of the poses. Returns (groups, POSE)."""
        theta = np.zeros((len(self.slices), POSE))
        theta[:, _OF_SLICE] = self.slices[:, : len(_OF_SLICE)]
        theta[:, _OF_SCAN] += self.scan[: len(_OF_SCAN)]
        return theta


def designs(edges: Edges) -> tuple[np.ndarray, np.ndarray]:
    """Differentiate a slice's 3k edges by the scan's unknowns (3k, 23) and by the slice's own (3k, 42)."""
    turn = 2 * np.pi * edges.circumferential[:, None]
    waves = np.cos(_ORDERS * turn - np.array([0, 0, 1, 0, 1]) * np.pi / 2)
    # The helix errs by a share of the wall's thickness.
    units = np.where(np.arange(3) == HELIX, edges.thickness[:, None], 1)
    errors = np.einsum("kw,ka,ab->kabw", waves, units, np.eye(3)).reshape(-1, 3 * len(_ORDERS))
    jacobian = edges.jacobian.reshape(-1, POSE)
    return np.hstack([jacobian[:, _OF_SCAN], errors]), np.hstack([jacobian[:, _OF_SLICE], errors])


@dataclass(frozen=True, eq=False)
class SlicePriors:
    """rest: (groups, 3) mm from the heart's mean position in each slice to where it rests, as in an anatomy.

    mean_breaths: (groups, 3, 3) covariance of each slice's mean position, which is that of only a few breaths.
    free: (groups, 3, 3) projects on the directions in which a slice may move. furthest: (groups,) mm that it may move.
    widest: (kinds,) the largest prior variances.
    """

    scale: float
    rest: np.ndarray
    mean_breaths: np.ndarray
    free: np.ndarray
    furthest: np.ndarray
    widest: np.ndarray

    @classmethod
    def of(cls, poses: Poses, slices: Sequence[AlignedSlice], drawn_on_scan: bool) -> "SlicePriors":
        """Set the priors. A wall that was `drawn_on_scan` has the scan's shape and levels already.

        It may only move within each slice, to within a pixel of one of the images that it could have been drawn on.
        """
        geometry, scale = poses.geometry, poses.geometry.wall.scale
        shifts = [poses.motion[each.images[each.used], SHIFT] for each in slices]
        pooled = np.concatenate(shifts)
        breathing = pooled.T @ pooled / max(len(pooled), 1)
        images = images_per_breath([own @ principal_axis(pooled) for own in shifts])
        mean_breaths = np.array([breathing * images / max(len(own), images) for own in shifts])
        axes = geometry.axes[[each.images[0] for each in slices], :2]
        in_plane = axes.swapaxes(1, 2) @ axes
        # So far, the motion through the slices is only a guess.
        rest = np.einsum("sij,sj->si", in_plane, resting_offsets(shifts))
        if not drawn_on_scan:
            lengths = np.r_[[EDGES.warp_sd_mm] * 4, EDGES.slice_offset_sd_mm, EDGES.scan_offset_sd_mm] * scale
            widest = np.r_[lengths, np.radians(EDGES.turn_sd_degrees), EDGES.scan_warp_sd_mm * scale] ** 2
            anywhere = np.tile(np.eye(3), (len(slices), 1, 1)), np.full(len(slices), np.inf)
            return cls(scale, rest, mean_breaths, *anywhere, widest)
        pixels = np.array([np.linalg.norm(each.affine[:3, :2], axis=0).max() for each in slices])
        furthest = pixels + [np.linalg.norm(each.shifts[each.used], axis=1).max(initial=0) for each in slices]
        widest = np.where(np.arange(_SCAN_WARP + 1) == _SLICE_OFFSET, (furthest.max() / 2) ** 2, 0)
        return cls(scale, rest, mean_breaths, in_plane, furthest, widest)

    def start(self, offsets: np.ndarray) -> Unknowns:
        """Start at the slices' `offsets` (groups, 3), with the widest priors."""
        scan = np.zeros(len(_OF_SCAN) + 3 * len(_ORDERS))
        slices = np.zeros((len(offsets), len(_OF_SLICE) + 3 * len(_ORDERS)))
        scan[OFFSET] = offsets.mean(axis=0)
        slices[:, OFFSET] = offsets - scan[OFFSET]
        return Unknowns(scan, slices, self._bounded(self.widest), np.full(3, self.scale), np.full(3, self.scale))

    def allowed(self, offsets: np.ndarray) -> np.ndarray:
        """Shorten offsets (groups, 3) to the furthest that each slice may move."""
        return offsets * np.minimum(self.furthest / (np.linalg.norm(offsets, axis=1) + 1e-12), 1)[:, None]

    def precisions(self, unknowns: Unknowns) -> tuple[np.ndarray, np.ndarray]:
        """Build the prior precisions of the scan's unknowns (23, 23) and of each slice's (groups, 42, 42)."""
        # Clean edges share hardly any error, so that error falls faster than their own SD.
        units = np.where(np.arange(3) == HELIX, 1, unknowns.sd * np.minimum(unknowns.sd / self.scale, 1))[:, None]
        scan_errors, slice_errors = (
            (units * np.array(sd)[:, _ORDERS]).ravel() ** 2 for sd in (EDGES.scan_errors, EDGES.slice_errors)
        )
        slices = np.tile(np.diag(np.r_[unknowns.variances[_SLICE_KINDS], slice_errors]), (len(self.free), 1, 1))
        offsets = self.free @ (slices[:, OFFSET, OFFSET] + self.mean_breaths) @ self.free
        slices[:, OFFSET, OFFSET] = offsets + (0.001 * self.scale) ** 2 * np.eye(3)
        return np.diag(1 / np.r_[unknowns.variances[_SCAN_KINDS], scan_errors]), np.linalg.inv(slices)

    def by_evidence(
        self,
        unknowns: Unknowns,
        scan_covariance: np.ndarray,
        slice_covariance: np.ndarray,
        scan_prior: np.ndarray,
        slice_prior: np.ndarray,
    ) -> Unknowns:
        """Apply MacKay's update: each kind's power, over the number of its unknowns that the edges determine.

        A few more are counted, so that a kind is only kept where the evidence for it is strong.
        """
        scan, own = slice(len(_SCAN_KINDS)), slice(len(_SLICE_KINDS))
        scaled = scan_prior @ unknowns.scan, np.einsum("sij,sj->si", slice_prior, unknowns.slices)
        scan_known = np.diag(scan_prior - scan_prior @ scan_covariance @ scan_prior)
        slice_known = np.einsum("sii->i", slice_prior - slice_prior @ slice_covariance @ slice_prior)
        kinds, variances = np.r_[_SCAN_KINDS, _SLICE_KINDS], unknowns.variances
        power = np.bincount(kinds, np.r_[scaled[0][scan] ** 2, np.sum(scaled[1][:, own] ** 2, axis=0)]) * variances**2
        determined = np.bincount(kinds, np.r_[scan_known[scan], slice_known[own]]) * variances
        return replace(unknowns, variances=self._bounded(power / (determined + EDGES.variance_pseudocount)))

    def _bounded(self, variances: np.ndarray) -> np.ndarray:
        least = np.where(np.arange(len(variances)) == _SCAN_TURN, np.radians(0.005), 0.005 * self.scale) ** 2
        return np.maximum(np.minimum(variances, self.widest), least)


@dataclass(frozen=True, eq=False)
class SliceFit:
    """poses: with the slices registered. drawn_on_scan: the wall was outlined on these images.

    match: how well the edges that are seen lie where the anatomy has them, from 0 to 1.
    helix_share: the share of all sectors that show the helix there.
    mismatch: RMS mm by which the wall was deformed. position_sd: mm across the wall by which a slice may be misplaced.
    """

    poses: Poses
    drawn_on_scan: bool
    match: float
    helix_share: float
    mismatch: float
    position_sd: float


def fit_slice_poses(poses: Poses, slices: Sequence[AlignedSlice], drawn_on_scan: bool) -> SliceFit:
    """Register the slices by their edges, starting from `poses`."""
    geometry, wall = poses.geometry, poses.geometry.wall
    tables = [voxels.table for voxels in geometry.voxel_tables(1, moments=False)]
    fractions = [np.stack([table[..., 1], table[..., 1] + table[..., 0]]) for table in tables]
    priors = SlicePriors.of(poses, slices, drawn_on_scan)
    # Edges cannot tell how far a long-axis slice lies to one side, so it keeps what the search found from its fibers.
    firsts = [each.images[0] for each in slices]
    normals = geometry.axes[firsts, 2] * geometry.is_long_axis[firsts, None]
    aside = normals * np.sum(normals * (poses.offsets - np.median(poses.offsets, axis=0)), axis=1, keepdims=True)
    expected = aside - priors.rest
    unknowns = priors.start(poses.offsets - expected)

    def measured(poses: Poses, group: int) -> tuple[WarpModes, Edges]:
        each, stack = slices[group], geometry.layout.stacks[firsts[group]]
        modes = WarpModes.at(wall, slice_points(poses, group, each), wall.centre, geometry.footprints[stack].axes)
        return modes, measure_edges(poses, group, each, fractions[stack], modes)

    for _ in range(EDGES.passes):
        modes, edges = zip(*thread_map(partial(measured, poses), range(len(slices))), strict=True)
        before = unknowns.poses()
        if not any(len(each.likelihood) for each in edges):
            return SliceFit(poses, drawn_on_scan, 0.0, 0.0, 0.0, 0.0)
        problem = _Problem(edges, before, priors)
        for _ in range(EDGES.steps):
            unknowns, position_sd = problem.improved(unknowns)
        theta = unknowns.poses()
        warps = {
            group: WarpImage(
                each.affine, modes[group].displacement(theta[group, WARP]).reshape(*each.pixels.shape[1:], 3)
            )
            for group, each in enumerate(slices)
            if np.abs(theta[group, WARP]).max() > 0.02 * wall.scale
        }
        poses = replace(poses, offsets=priors.allowed(theta[:, OFFSET]) + expected, turn=theta[0, TURN], warps=warps)
        if problem.across_wall(theta - before) < EDGES.settled_mm * wall.scale:
            break
    mismatch = problem.across_wall(theta * (np.arange(POSE) >= WARP.start))
    return SliceFit(poses, drawn_on_scan, *problem.match(unknowns), mismatch, position_sd)


class _Problem:
    """The edges of all slices, measured at the poses `theta` (groups, POSE). Arrays have a row for each edge."""

    def __init__(self, edges: Sequence[Edges], theta: np.ndarray, priors: SlicePriors) -> None:
        counts = [3 * len(each.likelihood) for each in edges]
        self._group, self._kind = np.repeat(np.arange(len(edges)), counts), np.tile(np.arange(3), sum(counts) // 3)
        self._rows = [slice(end - count, end) for count, end in zip(counts, np.cumsum(counts), strict=True)]
        rows = [0, 1, HELIX if sum(each.handedness for each in edges) >= 0 else HELIX + 1]
        self._steps, self._priors = displacements(priors.scale), priors
        self._likelihood = np.concatenate([each.likelihood[:, rows] for each in edges]).reshape(-1, len(self._steps))
        self._jacobian = np.concatenate([each.jacobian for each in edges]).reshape(-1, POSE)
        self._by_scan, self._by_slice = (np.concatenate(parts) for parts in zip(*map(designs, edges), strict=True))
        self._measured_at = self._moved(theta)

    def across_wall(self, theta: np.ndarray) -> float:
        """Compute the RMS mm by which poses move the edges."""
        return float(np.sqrt(np.mean(self._moved(theta) ** 2)))

    def match(self, unknowns: Unknowns) -> tuple[float, float]:
        """Compare the edges' likelihood near their places with that at their best places, beyond chance.

        The helix or the surfaces count, whichever match better. So the figure does not fall with the images' noise.
        Also returns `SliceFit.helix_share`.
        """
        away = self._steps - (self._moved(unknowns.poses()) - self._measured_at)[:, None]
        width = int(np.sum(np.abs(self._steps) <= EDGES.match_mm * self._priors.scale))
        means = ndimage.uniform_filter1d(self._likelihood, width, mode="constant")
        found = np.where(
            np.abs(away).min(axis=1) < self._priors.scale, means[np.arange(len(away)), np.abs(away).argmin(axis=1)], 0
        )
        helix_share = float(np.mean(found[self._kind == HELIX] * width / len(self._steps) > 0.6))
        found, best = (np.bincount(self._kind == HELIX, values - 1) for values in (found, means.max(axis=1)))
        return float(np.clip(np.max(found / (best + 1)), 0, 1)), helix_share

    def improved(self, unknowns: Unknowns) -> tuple[Unknowns, float]:
        """Take a Newton step, halved until it lowers the loss, then update τ and the priors' variances.

        Also returns `SliceFit.position_sd`.
        """
        scan_prior, slice_prior = self._priors.precisions(unknowns)

        def loss(trial: Unknowns) -> float:
            penalty = trial.scan @ scan_prior @ trial.scan + np.einsum(
                "si,sij,sj", trial.slices, slice_prior, trial.slices
            )
            return float(penalty / 2 - np.log(self._moments(trial)[0]).sum())

        _, inlier, mean, spread = self._moments(unknowns)
        variance = unknowns.scatter[self._kind] ** 2
        slope = inlier * mean / variance
        # An edge between two peaks has a negative curvature, for which the square of its slope stands in.
        curvature = np.maximum(inlier * (1 - spread / variance) / variance, slope**2 / 4)
        posterior = _Posterior(
            [(self._by_scan[own], self._by_slice[own]) for own in self._rows],
            [curvature[own] for own in self._rows],
            [(slope + curvature * self._predicted(unknowns))[own] for own in self._rows],
            scan_prior,
            slice_prior,
        )
        before = loss(unknowns)
        for length in 0.5 ** np.arange(6):
            scan = unknowns.scan + length * (posterior.scan - unknowns.scan)
            trial = replace(unknowns, scan=scan, slices=unknowns.slices + length * (posterior.slices - unknowns.slices))
            if loss(trial) < before:
                unknowns = trial
                break

        # τ is updated like a prior's variance: the edges' own errors' power, over the number of them that are seen.
        _, inlier, mean, _ = self._moments(unknowns)
        leverage = curvature * posterior.variances(self._by_scan, self._by_slice, self._group)
        seen = np.bincount(self._kind, np.minimum(curvature * variance, 1) * (1 - leverage))
        scatter = np.sqrt((np.bincount(self._kind, inlier * mean**2) + (0.3 * self._priors.scale) ** 2) / (seen + 1))
        scatter = np.clip(scatter, 0.6 * np.diff(self._steps)[0], 3 * self._priors.scale)
        sd = np.sqrt(np.bincount(self._kind) / (np.bincount(self._kind, curvature) + 1e-6))
        unknowns = self._priors.by_evidence(
            replace(unknowns, scatter=scatter, sd=sd),
            posterior.scan_covariance,
            posterior.slice_covariance,
            scan_prior,
            slice_prior,
        )
        rigid = (
            self._by_scan * (np.arange(len(scan_prior)) < TURN.stop),
            self._by_slice * (np.arange(slice_prior.shape[1]) < OFFSET.stop),
        )
        return unknowns, float(np.sqrt(posterior.variances(*rigid, self._group).mean()))

    def _moved(self, theta: np.ndarray) -> np.ndarray:
        return np.einsum("ki,ki->k", self._jacobian, theta[self._group])

    def _predicted(self, unknowns: Unknowns) -> np.ndarray:
        return self._by_scan @ unknowns.scan + np.einsum("ki,ki->k", self._by_slice, unknowns.slices[self._group])

    def _moments(self, unknowns: Unknowns) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Compute each edge's marginal likelihood, its chance of being no outlier, and its error's first moments."""
        away = self._steps - (self._predicted(unknowns) - self._measured_at)[:, None]
        scatter = unknowns.scatter[self._kind, None]
        density = np.exp(-((away / scatter) ** 2) / 2) * np.diff(self._steps)[0] / (scatter * (2 * np.pi) ** 0.5)
        weights = (1 - EDGES.outlier_share) * self._likelihood * density + 1e-30
        mass = weights.sum(axis=1)
        mean = np.sum(weights * away, axis=1) / mass
        total = mass + EDGES.outlier_share
        return total, mass / total, mean, np.sum(weights * away**2, axis=1) / mass - mean**2


class _Posterior:
    """A normal posterior of the scan's and the slices' unknowns. Each slice is eliminated by its Schur complement.

    An edge that moves by m has the log-likelihood information·m - curvature·m²/2.
    """

    def __init__(
        self,
        designs: list[tuple[np.ndarray, np.ndarray]],
        curvatures: list[np.ndarray],
        informations: list[np.ndarray],
        scan_prior: np.ndarray,
        slice_prior: np.ndarray,
    ) -> None:
        size, both = len(scan_prior), [np.hstack(pair) for pair in designs]
        matrix = np.array([design.T * curvature @ design for design, curvature in zip(both, curvatures, strict=True)])
        vector = np.array([information @ design for design, information in zip(both, informations, strict=True)])
        self._spread = np.linalg.inv(matrix[:, size:, size:] + slice_prior)
        self._gain = self._spread @ matrix[:, size:, :size]
        reduced = np.sum(matrix[:, :size, :size] - matrix[:, :size, size:] @ self._gain, axis=0)
        self.scan_covariance = np.linalg.inv(reduced + scan_prior)
        self.scan = self.scan_covariance @ (
            vector[:, :size].sum(axis=0) - np.einsum("sij,si->j", self._gain, vector[:, size:])
        )
        self.slices = np.einsum("sij,sj->si", self._spread, vector[:, size:]) - self._gain @ self.scan
        self.slice_covariance = self._spread + self._gain @ self.scan_covariance @ self._gain.swapaxes(1, 2)

    def variances(self, by_scan: np.ndarray, by_slice: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Compute the variances (k,) of linear functions of the scan's unknowns and of one slice `group`'s."""
        result = np.empty(len(group))
        for number in np.unique(group):
            own = group == number
            through = by_scan[own] - by_slice[own] @ self._gain[number]
            result[own] = np.sum(through @ self.scan_covariance * through, axis=1)
            result[own] += np.sum(by_slice[own] @ self._spread[number] * by_slice[own], axis=1)
        return result
