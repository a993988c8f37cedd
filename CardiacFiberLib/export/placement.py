"""Finding out whether a mesh is the measured wall in place, and in which unit and space."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..meshes.files import UNITS
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes
from .target import Target
from .thresholds import THRESHOLDS

_PROBES = 3000
_MIRRORS = ((-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1))


@dataclass(frozen=True, eq=False)
class Placement:
    """How to read a mesh's coordinates.

    unit: one of `UNITS`. flipped: an untagged file holds RAS, or the other way round.
    in_place: read so, its surfaces are the measured wall's.
    wall: (cells,) bool, False for the regions that are something else, such as atria or blood.
    covered: the share of the measured wall that the mesh fills.
    mirrored: the mesh is not in place, but would be with one or all three of its coordinates negated.
    """

    unit: str
    flipped: bool
    in_place: bool
    wall: np.ndarray
    covered: float = 0.0
    mirrored: bool = False

    @property
    def signs(self) -> np.ndarray:
        """(3,) factors between the mesh's directions and RAS, either way."""
        return np.array([-1.0, -1.0, 1.0]) if self.flipped else np.ones(3)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """The mesh's points (n, 3) in RAS mm."""
        return points * (self.signs * UNITS[self.unit])


def find_placement(ventricle: Ventricle, wall: Locator, target: Target, unit: str | None) -> Placement:
    """Find the unit and space in which the mesh lies best on the ventricle. `wall` locates in the measured mesh."""
    tetrahedra, parents = target.split
    locator = Locator(target.mesh.points, tetrahedra)
    probes = _Probes(ventricle)
    ratio = np.ptp(target.mesh.points, axis=0).max() / np.ptp(ventricle.points, axis=0).max()
    units = [unit] if unit else [name for name, scale in UNITS.items() if 0.05 < ratio * scale < 20] or ["mm"]
    units.sort(key=lambda name: abs(np.log(ratio * UNITS[name])))
    # Cells drawn by volume stand for the mesh.
    filled = np.cumsum(signed_volumes(target.mesh.points, tetrahedra))
    drawn = np.searchsorted(filled, np.random.default_rng(0).random(10 * _PROBES) * filled[-1])
    centres, tags = target.mesh.points[tetrahedra[drawn]].mean(axis=1), target.tags[parents[drawn]]

    # A region belongs to the wall if a quarter of it lies there, or if it fills a fifth of the wall.
    placements = []
    for name, flipped in ((name, flipped) for name in units for flipped in (False, True)):
        reading = Placement(name, flipped, False, ~target.bath)
        found = locator.cells(probes.points * reading.signs / UNITS[name])
        cells = np.where(found >= 0, parents[found], -1)
        within = wall.cells(reading.to_world(centres)) >= 0
        middle = target.tags[cells[: probes.count][found[: probes.count] >= 0]]
        own = [
            tag
            for tag in np.unique(np.r_[tags, middle])
            if np.sum(within[tags == tag]) > 0.25 * np.sum(tags == tag) or np.sum(middle == tag) > 0.2 * probes.count
        ]
        tissue = np.isin(target.tags, own) & ~target.bath
        covered, matched = probes.judge((found >= 0) & tissue[cells])
        # A part of the wall, such as a wedge, is in place if nothing of it lies elsewhere.
        in_place = matched and (covered > 0.6 or (covered > 0.01 and within[np.isin(tags, own)].mean() > 0.85))
        placements.append(Placement(name, flipped, bool(in_place), tissue, covered))
        if in_place and covered > 0.95:
            break
    best = max(placements, key=lambda placement: (placement.in_place, placement.covered))
    if best.in_place:
        return best
    mirrors = (probes.points * signs / UNITS[name] for name in units for signs in _MIRRORS)
    judged = (probes.judge(locator.cells(points) >= 0) for points in mirrors)
    return replace(best, mirrored=any(matched and covered > 0.6 for covered, matched in judged))


def wall_radius(ventricle: Ventricle) -> float:
    """The root mean square distance in mm of the wall from its centre: about 35 in man."""
    return float(np.sqrt(ventricle.points.var(axis=0).sum()))


class _Probes:
    """Points in the middle of the left wall, then just inside its two surfaces, then just outside them."""

    def __init__(self, ventricle: Ventricle) -> None:
        def some(chosen: np.ndarray) -> np.ndarray:
            away_from_ends = (ventricle.longitudinal > 0.1) & (ventricle.longitudinal < 0.9)
            nodes = np.flatnonzero(chosen & away_from_ends & (ventricle.region == LEFT_WALL))
            return np.random.default_rng(0).permutation(nodes)[:_PROBES]

        middle, surface = some(np.abs(ventricle.depth - 0.5) < 0.35), some(np.abs(ventricle.depth - 0.5) > 0.495)
        self._outer = ventricle.depth[surface] > 0.5
        gap = THRESHOLDS.surface_gap * wall_radius(ventricle)
        step = gap * np.where(self._outer, 1, -1)[:, None] * ventricle.frame[surface, 2]
        on_surface = ventricle.points[surface]
        centred = ventricle.points[middle if len(middle) else surface]
        self.count = len(centred)
        self.points = np.concatenate([centred, on_surface - step, on_surface + step])
        self._beside = KDTree(centred).query(on_surface)[1]

    def judge(self, inside: np.ndarray) -> tuple[float, bool]:
        """From which probes a mesh holds: the share of the wall that it covers, and whether its surfaces match."""
        middle, (under, over) = inside[: self.count], np.split(inside[self.count :], 2)
        present, matching = middle[self._beside], under & ~over
        inner, outer = present & ~self._outer, present & self._outer
        needs = ((inner, THRESHOLDS.endocardium_share), (outer, THRESHOLDS.epicardium_share))
        return float(middle.mean()), all(np.sum(matching[side]) > share * np.sum(side) for side, share in needs)
