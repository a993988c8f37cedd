"""Scans of phantoms whose basal slice cuts the outflow tract, or a thinned infarct at the same place."""

from dataclasses import replace

import numpy as np

from CardiacFiberLib.simulation.heart import LEFT_BLOOD, WALL, to_heart
from CardiacFiberLib.simulation.phantom import Lesion, draw_patient
from CardiacFiberLib.simulation.scanner import simulate_scan

_SCAR = Lesion(angle=340.0, level=0.9, radius=18.0, thinning=0.6, helix_loss=35.0, md_factor=1.8, fa_factor=0.5)


class WithTract:
    """A phantom whose basal anteroseptal wall gives way to blood, behind a vessel wall of 2 mm that has no fibers."""

    def __init__(self, heart):
        self._heart = heart
        self.pose, self.extent, self.diffusivities = heart.pose, heart.extent, heart.diffusivities

    def _tract(self, points):
        """The depth in the phantom's wall, and how far the tract has replaced it, from 0 to 1."""
        depth, nu, phi = self._heart.shape.coordinates(to_heart(self.pose, points))
        aside = np.abs(np.angle(np.exp(1j * (phi - _SCAR.centre[1]))))
        return depth, np.clip((0.7 - aside) / 0.3, 0, 1) * (np.cos(nu) > -0.25)

    def label(self, points):
        labels, (depth, share) = self._heart.label(points), self._tract(points)
        return np.where((labels == WALL) & (depth < share * (1 - 2 / self._heart.shape.septum)), LEFT_BLOOD, labels)

    def tensor(self, points):
        share = self._tract(points)[1][:, None, None]
        return (1 - share) * self._heart.tensor(points) + share * np.mean(self.diffusivities) * np.eye(3)


def basal_scan(has_tract, seed):
    """A mid-ventricular and a basal slice; by STEAM for odd seeds."""
    preset = "steam" if seed % 2 else "spin-echo"
    heart = draw_patient(seed, preset)
    heart = WithTract(heart) if has_tract else replace(heart, lesion=_SCAR)
    return simulate_scan(heart, preset, slices=(0.6, 0.88), repeats=2, seed=seed).scan
