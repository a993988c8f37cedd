"""Moving the RV insertion of a wall that is already meshed."""

from dataclasses import replace

import numpy as np

from ...anatomy import aha
from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...messages import code_of

_BANDS = 12
_LEVEL_OF_SEGMENT = np.array([np.nan, *[5 / 6] * 6, *[1 / 2] * 6, *[1 / 6] * 4, -1])


def with_insertion(ventricle: Ventricle, insertion: np.ndarray) -> Ventricle:
    """Return the wall with its circumferential coordinate and AHA segments counted from another point (3,) in RAS mm.

    The coordinate is the share of the path around the wall, from the half-plane through the insertion. So the new one
    is the old one minus its value on the new half-plane, which is found in each of a few bands from apex to base.
    """
    landmarks, left = ventricle.landmarks, ventricle.region == LEFT_WALL
    axis, weights = landmarks.axis, ventricle.node_volumes()[left]
    first = np.cross(np.cross(axis, landmarks.rv_insertion - landmarks.apex), axis)
    first /= np.linalg.norm(first)

    def across(points: np.ndarray) -> np.ndarray:
        return (points - landmarks.apex) @ (first + 1j * np.cross(axis, first))

    places, turns = across(ventricle.points[left]), np.exp(2j * np.pi * ventricle.circumferential[left])
    if not 0.25 < abs(across(insertion)) / np.quantile(abs(places), 0.9) < 3:
        raise InputError("The RV insertion does not lie on the wall. Place it where the right ventricle meets it.")
    bands = np.minimum(ventricle.longitudinal[left] * _BANDS, _BANDS - 1).astype(int)
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    # The cavity's middle, which is the middle of the endocardium, can lie beside the long axis.
    inner = weights * np.exp(-ventricle.depth[left] / 0.05)
    middles = [np.average(places[own], weights=inner[own]) for own in members]
    heights = [np.average(ventricle.points[left][own] @ axis, weights=weights[own]) for own in members]
    direction = across(insertion) - middles[int(np.argmin(np.abs(np.array(heights) - insertion @ axis)))]
    origins = []
    for own, middle in zip(members, middles, strict=True):
        nearness = np.exp(-0.5 * (np.angle((places[own] - middle) / direction) / np.radians(8)) ** 2)
        origins.append(np.angle(np.sum(weights[own] * nearness * turns[own])))
    origin = np.interp(ventricle.longitudinal, (np.unique(bands) + 0.5) / _BANDS, np.unwrap(origins)) / (2 * np.pi)
    circumferential = (ventricle.circumferential - origin) % 1 % 1  # the first remainder can round up to 1
    segments = aha.segments(circumferential, _LEVEL_OF_SEGMENT[ventricle.aha_segment])
    return replace(
        ventricle,
        circumferential=circumferential,
        aha_segment=np.where(ventricle.aha_segment > 0, segments, 0),
        landmarks=replace(landmarks, rv_insertion=insertion, rv_source="user"),
        notes=tuple(note for note in ventricle.notes if code_of(note) != "rv_insertion_guessed"),
    )
