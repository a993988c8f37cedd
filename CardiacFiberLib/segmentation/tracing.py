"""The ventricle's place in the field of view, and its smooth outlines below the pixel, from the network's answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from .network import CAVITY, EDGE_PIXELS, RIGHT_CAVITY, SEPTUM, SIZE_MULTIPLE, SOLID
from .outlines import CONSTANTS, Outline
from .slice_maps import SliceMaps, View, look

_PIXELS_ACROSS = (28, 260)  # the range of a search's longer side
_SAMPLED_SLICES = 5
_MIN_AREA = 40  # pixels

NOT_SEEN = "no ring of wall was seen"
NO_CAVITY = "no cavity was seen, so the slice may lie below it"
OPEN_RING = "the wall does not form a closed ring"
UNSURE = "the wall's surfaces are too uncertain"
CUT_OFF = "the wall reaches out of the image"

_VIEW = (64, 64)
_RAYS = 72
_RADII = np.arange(0.125, 26, 0.25)  # pixels of a view
_HARMONICS = 10


@dataclass(frozen=True, eq=False)
class Candidate:
    """A disc that may be the ventricle: its centre (3,) in RAS mm, its radius in mm, and a score from 0 to 1."""

    centre: np.ndarray
    radius: float
    score: float


def search_stack(stack: Sequence[SliceMaps]) -> list[Candidate] | None:
    """Find the ventricle in each of some parallel slices. Returns None if no slice shows anything like it.

    The slices vote on one place, so that a stomach in one of them does not win. A slice in which nothing is seen at
    that place gets the disc of the nearest slice that has one, with a score of 0.
    """
    pixel = _best_scale(stack)
    seen = [_candidates(_whole_view(maps, pixel)) for maps in stack]
    normal = stack[0].axes[2]

    def near(place: Candidate, candidates: list[Candidate]) -> Candidate | None:
        close = [
            one
            for one in candidates
            if np.linalg.norm(np.cross(one.centre - place.centre, normal)) < max(one.radius, place.radius)
        ]
        return max(close, key=lambda one: one.score, default=None)

    def votes(place: Candidate) -> float:
        return place.score / 100 + sum(one.score for candidates in seen if (one := near(place, candidates)))

    place = max((one for candidates in seen for one in candidates), key=votes, default=None)
    if place is None:
        return None
    chosen = [near(place, candidates) for candidates in seen]
    found = [one for one in chosen if one]

    def borrowed(maps: SliceMaps) -> Candidate:
        nearest = min(found, key=lambda one: abs((one.centre - maps.middle) @ normal))
        return Candidate(maps.onto_plane(nearest.centre), nearest.radius, 0.0)

    return [one or borrowed(maps) for one, maps in zip(chosen, stack, strict=True)]


def _best_scale(stack: Sequence[SliceMaps]) -> float:
    """Choose the pixel size in mm at which the network sees a ventricle best. An adult's comes first."""
    side = float(np.max(stack[0].spacing * stack[0].high.shape))
    finest = max(CONSTANTS.finest_view * stack[0].spacing.min(), side / _PIXELS_ACROSS[1])
    ladder = [CONSTANTS.adult_pixel_mm * CONSTANTS.scale_step**step for step in sorted(range(-10, 4), key=abs)]
    scales = [pixel for pixel in ladder if finest <= pixel <= side / _PIXELS_ACROSS[0]] or [finest]
    sample = stack[len(stack) // (2 * _SAMPLED_SLICES) :: max(len(stack) // _SAMPLED_SLICES, 1)]
    scores = {}
    for pixel in scales:
        scores[pixel] = max((one.score for maps in sample for one in _candidates(_whole_view(maps, pixel))), default=0)
        if scores[pixel] > CONSTANTS.sure_score:
            break
    return max(scores, key=scores.__getitem__)


def _whole_view(maps: SliceMaps, pixel: float) -> View:
    sides = np.abs(maps.axes[1::-1] @ maps.affine[:3, 1::-1]) @ maps.high.shape
    rows, columns = (SIZE_MULTIPLE * np.ceil(sides / pixel / SIZE_MULTIPLE).astype(int)).tolist()
    return look(maps, maps.middle, pixel, (rows, columns))[0]


def _candidates(view: View) -> list[Candidate]:
    """List the regions that the network marks. The score is its certainty, halved where it sees no cavity."""
    solid, cavity = expit(view.log_odds[[SOLID, CAVITY]])
    regions, count = ndimage.label(solid > CONSTANTS.candidate_probability)
    candidates = []
    for number in range(1, count + 1):
        region = regions == number
        if (area := solid[region].sum()) >= _MIN_AREA:
            core = ndimage.binary_erosion(region, iterations=2)
            score = np.sum(solid[core]) / max(core.sum(), _MIN_AREA) * (1 + cavity[region].max()) / 2
            centre = view.position(np.array(ndimage.center_of_mass(solid * region)))
            candidates.append(Candidate(centre, view.pixel * float(np.sqrt(area / np.pi)), float(score)))
    return candidates


@dataclass(frozen=True, eq=False)
class Tracing:
    """The outline in a slice, or why there is none. `certainty` is the probability of wall around the ring."""

    outline: Outline | None
    reason: str = ""
    certainty: float = 0.0


def trace(maps: SliceMaps, start: Candidate, turns: int) -> Tracing:
    """Outline the ventricle near `start`, averaging the network's probabilities over `turns` views.

    On each ray from the cavity's centre, the probability p(r) of being inside a surface is the survival function of
    that surface's radius. So p = 0.5 gives its median, and p = 0.84 and 0.16 lie one SD to either side.
    """
    centre, radius = start.centre, start.radius
    for count in sorted({2, turns}):
        pixel = max(radius / CONSTANTS.view_radius, CONSTANTS.finest_view * maps.spacing.min())
        views = look(maps, centre, pixel, _VIEW, count)
        located = _locate(views, radius)
        if isinstance(located, str):
            return Tracing(None, located)
        centre, radius = located

    angles = 2 * np.pi * np.arange(_RAYS) / _RAYS
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ maps.axes[:2]
    chances = _probabilities(views, centre + pixel * _RADII[:, None] * rays[:, None])
    wall = np.clip(chances[SOLID] - chances[CAVITY], 0, 1)
    (inner, inner_sd), (outer, outer_sd) = (_surface(chances[which]) for which in (CAVITY, SOLID))
    # Both edges of a thin wall overlap, which lowers the peak that even a sure answer has.
    presence = np.minimum(wall.max(axis=1) / np.tanh(np.maximum(outer - inner, 1.5) / (4 * EDGE_PIXELS)), 1)
    certainty = float(presence.mean())
    position_sd = float(pixel * np.sqrt(np.mean(inner_sd**2 + outer_sd**2) / 2))
    inner, outer = _smooth(inner, inner_sd), _smooth(outer, outer_sd)
    epicardium = centre + pixel * np.maximum(outer, inner + 1)[:, None] * rays
    faults = {
        NOT_SEEN: certainty < CONSTANTS.min_certainty,
        NO_CAVITY: inner.mean() < 0.4,
        CUT_OFF: not maps.shows(centre + pixel * (outer[:, None] - 1) * rays).all(),
        OPEN_RING: np.mean(presence < CONSTANTS.absent) > CONSTANTS.max_gap,
        UNSURE: position_sd > CONSTANTS.max_outline_sd * radius,
    }
    if reason := next((reason for reason, found in faults.items() if found), ""):
        return Tracing(None, reason, certainty)
    septal = np.sum(chances[SEPTUM] * wall, axis=1) / (wall.sum(axis=1) + 1e-9)
    right = _right_ventricle(views, epicardium, septal)
    endocardium = centre + pixel * np.maximum(inner, 0.3)[:, None] * rays
    return Tracing(
        Outline(maps.numbers[0], endocardium, epicardium, position_sd, right, _ends_sd(septal)), "", certainty
    )


def _probabilities(views: Sequence[View], points: np.ndarray) -> np.ndarray:
    return np.mean([expit(view.at(points)) for view in views], axis=0)


def _locate(views: Sequence[View], radius: float) -> tuple[np.ndarray, float] | str:
    """Find the cavity's centre and the outer radius of the region in the middle of the views, or why there is none."""
    first = views[0]
    points = first.position(np.moveaxis(np.indices(_VIEW), 0, -1))
    chances = _probabilities(views, points)
    regions = ndimage.label(chances[SOLID] > 0.5)[0]
    counts = np.bincount(regions[np.linalg.norm(points - first.centre, axis=-1) < 0.7 * radius], minlength=2)
    if not counts[1:].any():
        return NOT_SEEN
    region = regions == 1 + np.argmax(counts[1:])
    cavity = chances[CAVITY] * region
    if cavity.max() < CONSTANTS.absent:
        return NO_CAVITY
    centre = first.position(np.array(ndimage.center_of_mass(cavity**2)))
    return centre, first.pixel * float(np.sqrt(region.sum() / np.pi))


def _surface(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median and the SD of a surface's radius on each ray in pixels, from probabilities (rays, radii)."""
    survival = np.minimum.accumulate(inside, axis=1) - 1e-9 * _RADII
    far, median, near = np.transpose([np.interp([0.16, 0.5, 0.84], ray[::-1], _RADII[::-1]) for ray in survival])
    # The network was taught a logistic edge, whose own width is no uncertainty.
    variance = ((far - near) / 2) ** 2 - (EDGE_PIXELS * np.log(0.84 / 0.16)) ** 2
    return median, np.sqrt(np.maximum(variance, 0.15**2))


def _smooth(radii: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Fit a Fourier series to radii (rays,) by weighted ridge regression, so that sure parts bridge unsure ones."""
    orders = np.arange(1, _HARMONICS + 1)
    phases = 2 * np.pi * np.outer(np.arange(_RAYS), orders) / _RAYS
    basis = np.column_stack([np.ones(_RAYS), np.cos(phases), np.sin(phases)])
    # Neighbouring rays share their error, so about four of them count as one.
    weights = 1 / (4 * (sds**2 + CONSTANTS.ray_sd**2))
    precision = np.r_[0, np.tile(orders**2 / (CONSTANTS.roughness * radii.mean()), 2) ** 2]
    return basis @ np.linalg.solve(basis.T * weights @ basis + np.diag(precision), basis.T @ (weights * radii))


def _ends_sd(septal: np.ndarray) -> float:
    """Return the SD in degrees of the septum's two ends, given each ray's probability p of being septal.

    Over a logistic edge, p (1 - p) integrates to the edge's scale, which is √3 / π times its SD.
    """
    share = septal / (septal.max() + 1e-9)
    return float(np.pi / np.sqrt(3) * 360 * np.mean(share * (1 - share)) / 2)


def _right_ventricle(views: Sequence[View], epicardium: np.ndarray, septal: np.ndarray) -> np.ndarray | None:
    """Trace the right cavity from one end of the septum to the other, given each ray's probability of being septal."""
    if septal.max() < 0.5:
        return None
    middle = round(np.angle(septal**2 @ np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)) * _RAYS / (2 * np.pi))
    ends = []
    for way in (-1, 1):
        falling = np.minimum.accumulate(septal[(middle + way * np.arange(_RAYS // 3)) % _RAYS] / septal.max())
        place = middle + way * (falling.sum() - 0.5)
        ends.append(np.array([np.interp(place, np.arange(_RAYS), axis, period=_RAYS) for axis in epicardium.T]))
    # Seen from the middle of the chord between the insertions, the crescent hides no part of itself.
    origin, along = (ends[0] + ends[1]) / 2, (ends[0] - ends[1]) / 2
    pixel = views[0].pixel
    if np.linalg.norm(along) < 1.5 * pixel:
        return None
    along /= np.linalg.norm(along)
    outward = epicardium[middle % _RAYS] - epicardium.mean(axis=0)
    outward -= (outward @ along) * along
    angles = np.linspace(0, np.pi, 26)[1:-1, None]
    rays = np.cos(angles) * along + np.sin(angles) * outward / np.linalg.norm(outward)
    chances = _probabilities(views, origin + pixel * _RADII[:, None] * rays[:, None])
    reach = _surface(np.minimum(chances[RIGHT_CAVITY] + chances[SOLID], 1))[0]
    reach = ndimage.gaussian_filter1d(np.maximum(reach, _surface(chances[SOLID])[0] + 0.7), 0.8, mode="nearest")
    return np.vstack([ends[0], origin + pixel * reach[:, None] * rays, ends[1]])
