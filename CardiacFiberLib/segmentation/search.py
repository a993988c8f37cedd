"""The place and size of the left ventricle in the whole field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from .constants import CONSTANTS
from .network import CAVITY, SIZE_MULTIPLE, SOLID
from .slice_maps import SliceMaps, View, look

_PIXELS_ACROSS = (28, 260)  # the range of a search's longer side
_SAMPLED_SLICES = 5
_LEAST_AREA = 40  # pixels


@dataclass(frozen=True, eq=False)
class Sighting:
    """A disc that may be the ventricle: its centre (3,) in RAS mm, its radius in mm, and a score from 0 to 1."""

    centre: np.ndarray
    radius: float
    score: float


def search_stack(stack: Sequence[SliceMaps]) -> list[Sighting] | None:
    """Find the ventricle in each of some parallel slices. Returns None if no slice shows anything like it.

    The slices vote on one place, so that a stomach in one of them does not win. A slice in which nothing is seen at
    that place gets the disc of the nearest slice that has one, with a score of 0.
    """
    pixel = _best_scale(stack)
    seen = [_sightings(_whole_view(maps, pixel)) for maps in stack]
    normal = stack[0].axes[2]

    def near(place: Sighting, sightings: list[Sighting]) -> Sighting | None:
        close = [
            one
            for one in sightings
            if np.linalg.norm(np.cross(one.centre - place.centre, normal)) < max(one.radius, place.radius)
        ]
        return max(close, key=lambda one: one.score, default=None)

    def votes(place: Sighting) -> float:
        return place.score / 100 + sum(one.score for sightings in seen if (one := near(place, sightings)))

    place = max((one for sightings in seen for one in sightings), key=votes, default=None)
    if place is None:
        return None
    chosen = [near(place, sightings) for sightings in seen]
    found = [one for one in chosen if one]

    def borrowed(maps: SliceMaps) -> Sighting:
        nearest = min(found, key=lambda one: abs((one.centre - maps.middle) @ normal))
        return Sighting(maps.onto_plane(nearest.centre), nearest.radius, 0.0)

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
        scores[pixel] = max((one.score for maps in sample for one in _sightings(_whole_view(maps, pixel))), default=0)
        if scores[pixel] > CONSTANTS.sure_score:
            break
    return max(scores, key=scores.__getitem__)


def _whole_view(maps: SliceMaps, pixel: float) -> View:
    sides = np.abs(maps.axes[1::-1] @ maps.affine[:3, 1::-1]) @ maps.high.shape
    rows, columns = (SIZE_MULTIPLE * np.ceil(sides / pixel / SIZE_MULTIPLE).astype(int)).tolist()
    return look(maps, maps.middle, pixel, (rows, columns))[0]


def _sightings(view: View) -> list[Sighting]:
    """List the regions that the network marks. The score is its certainty, halved where it sees no cavity."""
    solid, cavity = expit(view.log_odds[[SOLID, CAVITY]])
    regions, count = ndimage.label(solid > CONSTANTS.sighting_probability)
    sightings = []
    for number in range(1, count + 1):
        region = regions == number
        if (area := solid[region].sum()) >= _LEAST_AREA:
            core = ndimage.binary_erosion(region, iterations=2)
            score = np.sum(solid[core]) / max(core.sum(), _LEAST_AREA) * (1 + cavity[region].max()) / 2
            centre = view.position(np.array(ndimage.center_of_mass(solid * region)))
            sightings.append(Sighting(centre, view.pixel * float(np.sqrt(area / np.pi)), float(score)))
    return sightings
