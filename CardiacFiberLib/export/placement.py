"""Finding out whether a mesh is the measured wall in its own place, and in which unit and space (LPS or RAS)."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..meshes.files import UNITS
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes
from .target import Target
from .thresholds import OVERLAP

_PROBES = 3000
_MIRRORS = ((-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1))


@dataclass(frozen=True, eq=False)
class Placement:
    """How to read a mesh's coordinates.

    unit: one of `UNITS`. flipped: an untagged file holds RAS, or the other way round.
    in_place: whether the mesh, read in that way, has the measured wall's surfaces.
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
        """The factors (3,) that convert the mesh's directions to RAS, and back."""
        return np.array([-1.0, -1.0, 1.0]) if self.flipped else np.ones(3)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """Convert the mesh's points (n, 3) to RAS mm."""
        return points * (self.signs * UNITS[self.unit])


def find_placement(ventricle: Ventricle, wall: Locator, target: Target, unit: str | None) -> Placement:
    """Find the unit and space in which the mesh lies best on the ventricle. `wall` locates in the measured mesh."""
    tetrahedra, parents = target.split
    locator = Locator(target.mesh.points, tetrahedra)
    probes = _Probes(ventricle)
    ratio = np.ptp(target.mesh.points, axis=0).max() / np.ptp(ventricle.points, axis=0).max()
    units = [unit] if unit else [name for name, scale in UNITS.items() if 0.05 < ratio * scale < 20] or ["mm"]
    units.sort(key=lambda name: abs(np.log(ratio * UNITS[name])))
    # A sample of cells, drawn in proportion to their volume, stands for the mesh.
    filled = np.cumsum(signed_volumes(target.mesh.points, tetrahedra))
    drawn = np.searchsorted(filled, np.random.default_rng(0).random(10 * _PROBES) * filled[-1])
    centres, tags = target.mesh.points[tetrahedra[drawn]].mean(axis=1), target.tags[parents[drawn]]

    placements = []
    for name, flipped in product(units, (False, True)):
        reading = Placement(name, flipped, False, ~target.bath)
        found = locator.cells(probes.points * reading.signs / UNITS[name])
        cells = np.where(found >= 0, parents[found], -1)
        within = wall.cells(reading.to_world(centres)) >= 0
        middle = target.tags[cells[: probes.count][found[: probes.count] >= 0]]
        own = [
            tag
            for tag in np.unique(np.r_[tags, middle])
            if np.sum(within[tags == tag]) > OVERLAP.region_inside * np.sum(tags == tag)
            or np.sum(middle == tag) > OVERLAP.region_fills * probes.count
        ]
        tissue = np.isin(target.tags, own) & ~target.bath
        covered, matched = probes.judge((found >= 0) & tissue[cells])
        is_part = covered > OVERLAP.least_cover and within[np.isin(tags, own)].mean() > OVERLAP.part_inside
        in_place = matched and (covered > OVERLAP.whole_wall or is_part)
        placements.append(Placement(name, flipped, bool(in_place), tissue, covered))
        if in_place and covered > 0.95:  # no other reading can do much better
            break
    best = max(placements, key=lambda placement: (placement.in_place, placement.covered))
    if best.in_place:
        return best
    mirrors = (probes.points * signs / UNITS[name] for name in units for signs in _MIRRORS)
    judged = (probes.judge(locator.cells(points) >= 0) for points in mirrors)
    return replace(best, mirrored=any(matched and covered > OVERLAP.whole_wall for covered, matched in judged))


def wall_radius(ventricle: Ventricle) -> float:
    """Return the RMS distance in mm of the wall from its centre: about 35 in humans."""
    return float(np.sqrt(ventricle.points.var(axis=0).sum()))


class _Probes:
    """Test points in the middle of the left wall, then just inside its two surfaces, then just outside them."""

    def __init__(self, ventricle: Ventricle) -> None:
        def some(chosen: np.ndarray) -> np.ndarray:
            away_from_ends = (ventricle.longitudinal > 0.1) & (ventricle.longitudinal < 0.9)
            nodes = np.flatnonzero(chosen & away_from_ends & (ventricle.region == LEFT_WALL))
            return np.random.default_rng(0).permutation(nodes)[:_PROBES]

        middle, surface = some(np.abs(ventricle.depth - 0.5) < 0.35), some(np.abs(ventricle.depth - 0.5) > 0.495)
        self._outer = ventricle.depth[surface] > 0.5
        gap = OVERLAP.surface_gap * wall_radius(ventricle)
        step = gap * np.where(self._outer, 1, -1)[:, None] * ventricle.frame[surface, 2]
        on_surface = ventricle.points[surface]
        centred = ventricle.points[middle if len(middle) else surface]
        self.count = len(centred)
        self.points = np.concatenate([centred, on_surface - step, on_surface + step])
        self._beside = KDTree(centred).query(on_surface)[1]

    def judge(self, inside: np.ndarray) -> tuple[float, bool]:
        """Given which points a mesh holds, return the share of the wall that it covers and whether surfaces match."""
        middle, (under, over) = inside[: self.count], np.split(inside[self.count :], 2)
        present, matching = middle[self._beside], under & ~over
        inner, outer = present & ~self._outer, present & self._outer
        needs = ((inner, OVERLAP.endocardium_share), (outer, OVERLAP.epicardium_share))
        return float(middle.mean()), all(np.sum(matching[side]) > share * np.sum(side) for side, share in needs)
