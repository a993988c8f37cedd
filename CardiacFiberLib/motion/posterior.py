"""The most probable motion, given each image's evidence and priors that the scan itself sets.

An image's pose is its shift (3), the heart's rotation (3) and the amplitudes of its slice's warp. The shift is an
offset of the whole scan, plus one of the image's station, plus breathing. Each level is eliminated in turn, so the
cost is linear in images and in stations. Every prior variance but the scan's offset maximises the evidence, so a
deformation that the images do not ask for vanishes.
"""

import numpy as np

from .breathing import learn_covariance, strays
from .warp import EVEN, KINDS

SHIFT, ROTATION, WARP = slice(0, 3), slice(3, 6), slice(6, None)
POSE = 6 + len(KINDS)

_OF_STATION = np.r_[0:3, 6:POSE]
_STATION_KINDS = np.r_[[4] * 3, KINDS]
_OF_SCAN = np.r_[0:6, 6 + EVEN]
_SCAN_KINDS = np.array([0, 0, 0, 1, 1, 1, 2, 2])


class MotionPosterior:
    """`covariance` (3, 3) is the breathing's, in mm². `scale` is the heart's size against a human's.

    slack: the most that stations' offsets may scatter, as an SD in mm of a human-sized heart.
    """

    def __init__(self, stations: np.ndarray, covariance: np.ndarray, scale: float) -> None:
        self.covariance, self.slack = covariance, 3.0
        self._stations, self._scale = stations, scale
        self._strays = np.zeros(len(stations), bool)
        # No surface is known better than this, so no slice's level may rest on less.
        self._station_floor = (scale * np.array([0.05, 0.01, 0.01, 0.01, 0.02])) ** 2
        self._scan_floor = np.array([30 * scale, np.radians(0.02), 0.1 * scale]) ** 2
        self._station_variance = np.full(5, (0.7 * scale) ** 2)
        self._scan_variance = np.maximum(self._scan_floor, np.array([0, np.radians(2), 1.5 * scale]) ** 2)

    def solve(self, precision: np.ndarray, pull: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """(images, POSE) poses, where image n has the log-likelihood `pull[n]`·p - p·`precision[n]`·p/2."""
        own = precision[:, SHIFT, SHIFT]
        for last in (False, False, True):
            prior = self.covariance + self._strays[:, None, None] * (3 * self._scale) ** 2 * np.eye(3)
            spread = np.linalg.inv(own + np.linalg.inv(prior))
            gain = precision[:, :, SHIFT] @ spread
            members = (self._stations == np.arange(self._stations.max() + 1)[:, None]) * trusted.astype(float)
            shared = self._shared(
                np.tensordot(members, precision - gain @ precision[:, SHIFT], 1),
                members @ (pull - np.einsum("nij,nj->ni", gain, pull[:, SHIFT])),
            )[self._stations]
            left = pull[:, SHIFT] - np.einsum("nij,nj->ni", precision[:, SHIFT], shared)
            if not last:
                kept = trusted & ~self._strays
                self.covariance = learn_covariance(own[kept], left[kept], self.covariance, 0.05 * self._scale)
                self._strays = strays(own, left, self.covariance)
        shared[:, SHIFT] += np.einsum("nij,nj->ni", spread, left)
        return shared

    def _shared(self, precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """(stations, POSE) what each station's images have in common."""
        local, coupling = precision[:, _OF_STATION][:, :, _OF_STATION], precision[:, _OF_STATION][:, :, _OF_SCAN]
        overall, overall_pull = precision.sum(axis=0)[np.ix_(_OF_SCAN, _OF_SCAN)], pull.sum(axis=0)[_OF_SCAN]
        for _ in range(8):
            station_prior, scan_prior = self._station_variance[_STATION_KINDS], self._scan_variance[_SCAN_KINDS]
            spread = np.linalg.inv(local + np.diag(1 / station_prior))
            gain = spread @ coupling
            scan_spread = np.linalg.inv(overall + np.diag(1 / scan_prior) - np.einsum("sij,sik->jk", coupling, gain))
            scan = scan_spread @ (overall_pull - np.einsum("sij,si->j", gain, pull[:, _OF_STATION]))
            station = np.einsum("sij,sj->si", spread, pull[:, _OF_STATION]) - gain @ scan
            variance = np.einsum("sii->si", spread) + np.sum(gain @ scan_spread * gain, axis=2)
            self._station_variance = _by_evidence(
                station, variance / station_prior, _STATION_KINDS, self._station_floor
            )
            self._station_variance[-1] = min(self._station_variance[-1], (self.slack * self._scale) ** 2)
            unexplained = np.diag(scan_spread) / scan_prior
            self._scan_variance = _by_evidence(scan[None], unexplained[None], _SCAN_KINDS, self._scan_floor)
        poses = np.zeros((len(pull), POSE))
        poses[:, _OF_STATION] = station
        poses[:, _OF_SCAN] += scan
        return poses


def _by_evidence(mean: np.ndarray, unexplained: np.ndarray, kinds: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """MacKay's update of each kind's variance, from posterior means and posterior over prior variances."""
    determined = np.bincount(kinds, np.sum(1 - unexplained, axis=0))
    return np.maximum(np.bincount(kinds, np.sum(mean**2, axis=0)) / np.maximum(determined, 1e-6), floor)
