"""Basal slices that cut the outflow tract, across which the network tends to close the ring with a thin wall.

The network was taught where the surfaces lie, and sees one slice. Here its outline is judged, and the stack consulted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import logsumexp

from ..anatomy.ends import Taper
from .outlines import CONSTANTS, Outline
from .slice_maps import SliceMaps

OUTFLOW = "it seems to cut the outflow tract, where the wall is open"

WEIGHTS = np.array([-6.83, -3.59, 17.48, 6.11, 1.58, -1.53, 1.97])
"""Of `sector_features`, as `training/fit_outflow.py` prints them."""

_SECTOR, _BEYOND = np.radians([17.5, 42.5])  # from a sector's middle to its end, and to where the rest begins
_DEPTHS = np.linspace(0.1, 0.9, 5)[:, None, None]
_SEPTAL = 0.6  # the cosine from which a direction faces the right ventricle


def sector_features(maps: SliceMaps, outline: Outline) -> np.ndarray:
    """Describe the sector around each point of a traced outline. Returns (points, 7), with lengths in outer radii.

    The columns are: 1; the log of its wall's thickness; how much thinner that is than the rest of the ring; how far
    the cavity bulges beyond the circle of the rest; whether it faces the right ventricle; its share of the helix that
    the rest shows; and the log of the outline's SD.
    """

    def in_plane(points: np.ndarray) -> np.ndarray:
        return (points - outline.centre) @ (maps.axes[0] + 1j * maps.axes[1]) / outline.radius

    inner, outer = in_plane(outline.endocardium), in_plane(outline.epicardium)
    thickness = np.abs(outer - inner)
    rays = (outer - inner) / thickness
    apart = np.abs(np.angle(rays[:, None] / rays))
    sector, rest = (chosen / chosen.sum(axis=1, keepdims=True) for chosen in (apart < _SECTOR, apart > _BEYOND))

    # To first order, the radius of a circle that is off centre varies as the first harmonic.
    basis, radii = np.column_stack([np.ones(len(rays)), rays.real, rays.imag]), np.abs(inner)
    circles = np.linalg.solve(np.einsum("sn,ni,nj->sij", rest, basis, basis), ((rest * radii) @ basis)[..., None])
    bulge = sector @ radii - np.sum(sector @ basis * circles[..., 0], axis=1)

    septal = np.zeros(len(rays))
    if outline.right_ventricle is not None:
        septal = np.minimum(np.cos(np.angle(rays / in_plane(outline.right_ventricle).mean())), _SEPTAL)

    # In the wall's own axes, muscle shows the same tensors at each depth all around the ring.
    indices = maps.indices(outline.endocardium + _DEPTHS * (outline.epicardium - outline.endocardium))
    signal, zz, plane, xy, xz, yz = (ndimage.map_coordinates(one, indices, order=1) for one in maps.maps[1:])
    within, across = (plane + 1j * xy) / rays**2, (xz + 1j * yz) / rays
    tensors = np.vstack([0.75**0.5 * zz, within.real, within.imag, across.real, across.imag]).T
    own, usual = (part @ tensors / (part @ signal.mean(axis=0) + 1e-20)[:, None] for part in (sector, rest))
    helix = np.sum(own * usual, axis=1) / (np.linalg.norm(usual, axis=1) + 0.05) ** 2

    sd = np.log(outline.position_sd / outline.radius)
    features = 1.0, np.log(sector @ thickness), (rest - sector) @ thickness, bulge, septal, helix, sd
    return np.column_stack(np.broadcast_arrays(*features))


def outflow_odds(maps: SliceMaps, outline: Outline) -> float:
    """Return the log odds that a traced ring crosses the outflow tract in any one of its sectors."""
    return float(logsumexp(sector_features(maps, outline) @ WEIGHTS))


def checked_for_outflow(rings: Sequence[tuple[SliceMaps, Outline]]) -> list[Outline | None]:
    """Return the outlines of a stack with None for those that cut the tract, and a mark on those that may.

    The tract is open to the base, and is short. So only an unbroken run of slices from the basal end can cut it, and
    none is left out unless a closed ring follows soon. A thin wall that goes on towards the apex is a scar.
    """
    outlines = [outline for _, outline in rings]
    heights = np.array([outline.centre for outline in outlines]) @ outlines[0].normal
    first, last = outlines[heights.argmin()], outlines[heights.argmax()]
    is_upright = Taper(outlines[0].normal, first.radius, last.radius).base_odds(None)[0] > 0
    below_top = heights.max() - heights if is_upright else heights - heights.min()
    reach = CONSTANTS.outflow_reach * max(outline.radius for outline in outlines)

    suspects, closes = {}, False
    for index in np.argsort(below_top).tolist():
        odds = outflow_odds(*rings[index])
        closes = odds < CONSTANTS.doubtful_outflow
        if closes or below_top[index] > reach:
            break
        suspects[index] = odds
    checked: list[Outline | None] = list(outlines)
    for index, odds in suspects.items():
        is_sure = closes and odds > CONSTANTS.sure_outflow
        checked[index] = None if is_sure else replace(outlines[index], may_cut_outflow=True)
    return checked
