"""The unknowns that place the slices, and their priors.

A slice's pose is its offset (3), the heart's turn (3) and the amplitudes of its warp. It is the sum of what the whole
scan shares and of what is the slice's own. Further unknowns stand for errors that neighbouring edges share, such as a
layer of trabeculae or a regional change of the helix. They are fitted so that they do not move the heart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...motion.breathing import images_per_breath, resting_offsets
from ...motion.slices import AlignedSlice
from ..constants import EDGES
from ..poses import SHIFT, Poses
from .edges import HELIX, Edges
from .warp import EVEN, KINDS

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
    doubt: (3,) the SD in mm of what a typical edge of each kind tells, which includes the width of its likelihood.
    """

    scan: np.ndarray
    slices: np.ndarray
    variances: np.ndarray
    scatter: np.ndarray
    doubt: np.ndarray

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
        images = images_per_breath([own @ np.linalg.eigh(breathing)[1][:, -1] for own in shifts])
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
        scan, slices = (
            np.zeros(len(_OF_SCAN) + 3 * len(_ORDERS)),
            np.zeros((len(offsets), len(_OF_SLICE) + 3 * len(_ORDERS))),
        )
        scan[OFFSET] = offsets.mean(axis=0)
        slices[:, OFFSET] = offsets - scan[OFFSET]
        return Unknowns(scan, slices, self._bounded(self.widest), np.full(3, self.scale), np.full(3, self.scale))

    def allowed(self, offsets: np.ndarray) -> np.ndarray:
        """Shorten offsets (groups, 3) to the furthest that each slice may move."""
        return offsets * np.minimum(self.furthest / (np.linalg.norm(offsets, axis=1) + 1e-12), 1)[:, None]

    def precisions(self, unknowns: Unknowns) -> tuple[np.ndarray, np.ndarray]:
        """Build the prior precisions of the scan's unknowns (23, 23) and of each slice's (groups, 42, 42)."""
        # Clean edges share hardly any error, so that error falls faster than their own SD.
        units = np.where(np.arange(3) == HELIX, 1, unknowns.doubt * np.minimum(unknowns.doubt / self.scale, 1))[:, None]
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
        return replace(unknowns, variances=self._bounded(power / (determined + EDGES.scepticism)))

    def _bounded(self, variances: np.ndarray) -> np.ndarray:
        least = np.where(np.arange(len(variances)) == _SCAN_TURN, np.radians(0.005), 0.005 * self.scale) ** 2
        return np.maximum(np.minimum(variances, self.widest), least)
