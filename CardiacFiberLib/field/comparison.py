"""How two fiber fields of one heart differ, averaged over the wall's volume."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..anatomy.aha import NAMES
from ..anatomy.ventricle import RIGHT_WALL
from ..errors import InputError
from ..messages import Note
from .angles import angle_between
from .field import FiberField, interpolate_coordinates, interpolate_frames, interpolate_lines, nearest_nodes
from .samples import Samples, Source, load_both_walls, load_samples

# Two meshes of one wall never share their surfaces exactly. This fraction of the heart's radius is about 1 mm in man.
_REACH = 0.03
_MIN_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class Comparison:
    """Differences in degrees at samples of the wall that both fields cover. Arrays have a row per sample.

    fiber: the angle between the two fibers, 0 to 90.
    sheet: the same between the two sheetlet directions; NaN where either field has none, and None if that is all over.
    helix, transverse: the first field's angle minus the second's.
    segment, region, depth, circumferential, longitudinal: the sample's place in the wall.
    field: the first field, on the ventricle that gave those.
    All from `helix` on are None where neither field has wall coordinates; `notes` then says why.
    overlap: the compared volume, as a fraction of the first and of the second field's.
    changes: for two results, further columns of `rows` by the row's name, such as the first's MD minus the second's.
    """

    positions: np.ndarray
    volumes: np.ndarray
    fiber: np.ndarray
    overlap: tuple[float, float]
    helix: np.ndarray | None = None
    transverse: np.ndarray | None = None
    segment: np.ndarray | None = None
    depth: np.ndarray | None = None
    region: np.ndarray | None = None
    circumferential: np.ndarray | None = None
    longitudinal: np.ndarray | None = None
    field: FiberField | None = None
    notes: tuple[str, ...] = ()
    sheet: np.ndarray | None = None
    changes: Mapping[str, Mapping[str, float]] | None = None

    def __repr__(self) -> str:
        return f"<Comparison: fibers {self.mean:.1f}° apart on average, in {self.volumes.sum() / 1000:.3g} ml of wall>"

    @property
    def mean(self) -> float:
        """The mean angle between the fibers."""
        return float(np.average(self.fiber, weights=self.volumes))

    def summary(self, where: np.ndarray | slice = slice(None)) -> dict[str, float]:
        """Summarise the chosen samples. A `_mean` is of absolute differences, and a `_bias` of signed ones."""
        volumes, fiber = self.volumes[where], self.fiber[where]
        median, high = np.quantile(fiber, [0.5, 0.95], weights=volumes, method="inverted_cdf")
        row = {"volume_ml": volumes.sum() / 1000, "fiber_mean": np.average(fiber, weights=volumes)}
        row |= {"fiber_median": median, "fiber_p95": high}
        for name, values in (("helix", self.helix), ("transverse", self.transverse)):
            if values is not None:
                row[f"{name}_mean"] = np.average(np.abs(values[where]), weights=volumes)
                row[f"{name}_bias"] = np.average(values[where], weights=volumes)
        if self.sheet is not None:
            sheet = self.sheet[where]
            known = np.isfinite(sheet)
            row["sheet_mean"] = np.average(sheet[known], weights=volumes[known]) if known.any() else np.nan
        return {name: float(value) for name, value in row.items()}

    def segments(self) -> dict[int, dict[str, float]]:
        """Return the `summary` of each AHA segment that both fields reach."""
        if self.segment is None:
            return {}
        return {int(number): self.summary(self.segment == number) for number in np.unique(self.segment) if number}

    def rows(self) -> list[dict[str, Any]]:
        """List the `summary` of the whole wall, each AHA segment, and any right wall. None stands for no value."""
        parts = [(0, "whole wall", self.summary())]
        parts += [(number, NAMES[number - 1], row) for number, row in self.segments().items()]
        if self.region is not None and RIGHT_WALL in self.region:
            parts.append((0, "right wall", self.summary(self.region == RIGHT_WALL)))
        if self.changes:
            blank = dict.fromkeys(next(iter(self.changes.values())), np.nan)
            parts = [(number, name, {**row, **self.changes.get(name, blank)}) for number, name, row in parts]
        return [
            {"segment": number, "name": name} | {key: None if np.isnan(value) else value for key, value in row.items()}
            for number, name, row in parts
        ]


def mean_error(field: Source, truth: Source) -> float:
    """Return the mean angle in degrees between two fields, each a `FiberField`, a result folder or a mesh file."""
    return compare_fields(field, truth, angles=False).mean


def compare_fields(first: Source, second: Source, *, angles: bool = True) -> Comparison:
    """Compare two fields that lie in the same place. Without `angles`, only the fibers are compared."""
    fields = load_samples(first), load_samples(second)
    # Cell fibers are only known at the cells' centres, so that is where to compare.
    sampled = 0 if fields[0].per_cell and not fields[1].per_cell else 1
    other = fields[1 - sampled]
    positions, own, volumes = fields[sampled].quadrature()
    weights = None
    if _share_samples(*fields):
        others, distance = other.quadrature()[1], np.zeros(len(positions))
    elif other.per_cell:
        others, distance = other.at(positions, _reach(other))
    else:
        weights, distance = other.locator.matrix(positions, _reach(other))
        others = interpolate_lines(weights, other.vectors)
    kept = (distance <= _reach(other)) & others.any(axis=1)
    first_share, second_share = (min(float(volumes[kept].sum() / side.volumes.sum()), 1.0) for side in fields)
    if max(first_share, second_share) < _MIN_OVERLAP:
        raise InputError(
            f"{fields[0].name} and {fields[1].name} do not lie in the same place: they share only "
            f"{max(first_share, second_share):.0%} of a wall. {_likely_cause(*fields)} `transfer` puts one field on "
            "the other's mesh, whatever its space, unit or pose; then compare them there."
        )
    a, b = (own[kept], others[kept]) if sampled == 0 else (others[kept], own[kept])
    comparison = Comparison(positions[kept], volumes[kept], angle_between(a, b), (first_share, second_share))
    if not angles:
        return comparison
    comparison = replace(comparison, sheet=_sheet_differences(*fields, comparison.positions))
    try:
        field = _first_with_coordinates(*fields)
    except InputError as error:
        text = f"Helix and transverse angles and segments are left out. {error}"
        return replace(comparison, notes=(Note("no_wall_coordinates", text),))
    ventricle = field.ventricle
    if weights is not None and other.field is not None and other.field.ventricle is ventricle:
        weights = weights[kept]
    else:
        weights = ventricle.locator.matrix(positions[kept])[0]
    helix, transverse = _angle_differences(interpolate_frames(weights, ventricle), a, b)
    circumferential, longitudinal, depth = interpolate_coordinates(weights, ventricle)
    nearest = nearest_nodes(weights)
    return replace(
        comparison,
        helix=helix,
        transverse=transverse,
        segment=ventricle.aha_segment[nearest],
        region=ventricle.region[nearest],
        depth=depth,
        circumferential=circumferential,
        longitudinal=longitudinal,
        field=field,
    )


def node_differences(field: FiberField, other: Source) -> dict[str, np.ndarray]:
    """Map `field` minus `other` on the field's nodes, as point arrays in degrees; NaN where `other` has no wall."""
    samples = load_samples(other)
    fibers, distance = samples.at(field.ventricle.points)
    helix, transverse = _angle_differences(field.ventricle.frame, field.fiber, fibers)
    shared = (distance <= _reach(samples)) & fibers.any(axis=1)
    differences = {"fiber": angle_between(field.fiber, fibers), "helix": helix, "transverse": transverse}
    if (sheet := _sheet_differences(load_samples(field), samples, field.ventricle.points)) is not None:
        differences["sheet"] = sheet
    return {f"{name}_difference": np.where(shared, values, np.nan) for name, values in differences.items()}


def _sheet_differences(first: Samples, second: Samples, positions: np.ndarray) -> np.ndarray | None:
    """Return degrees (n,) between the sheets at positions (n, 3); NaN where either has none, or None if all are."""
    if first.sheets is None or second.sheets is None:
        return None
    a, b = (side.at(positions, _reach(side))[0] for side in (first.sheets, second.sheets))
    known = a.any(axis=1) & b.any(axis=1)
    return np.where(known, angle_between(a, b), np.nan) if known.any() else None


def _reach(samples: Samples) -> float:
    return _REACH * float(np.sqrt(samples.positions.var(axis=0).sum()))


def _likely_cause(first: Samples, second: Samples) -> str:
    ours, theirs = first.positions.mean(axis=0), second.positions.mean(axis=0)
    if 5 < max(_reach(first), _reach(second)) / max(min(_reach(first), _reach(second)), 1e-30) < 20:
        return f"{min(first, second, key=_reach).name} is a tenth of the size, and may be in centimetres."
    if np.linalg.norm(ours - theirs * [-1, -1, 1]) < 0.5 * np.linalg.norm(ours - theirs):
        return "One seems to hold RAS coordinates, but a mesh file is read as LPS unless it is tagged SPACE=RAS."
    return "They differ in pose or shape."


def _share_samples(first: Samples, second: Samples) -> bool:
    same_kind = first.per_cell == second.per_cell and np.array_equal(first.tetrahedra, second.tetrahedra)
    return same_kind and np.array_equal(first.positions, second.positions)


def _first_with_coordinates(first: Samples, second: Samples) -> FiberField:
    """Return the first field on its own ventricle or, if only the second has one, on that."""
    if first.field is not None or second.field is None:
        return load_both_walls(first)
    fibers, distance = first.at(second.field.ventricle.points)
    return FiberField(second.field.ventricle, fibers, measured=(distance <= _reach(first)) & fibers.any(axis=1))


def _angle_differences(frames: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b = np.einsum("nij,nj->in", frames, first), np.einsum("nij,nj->in", frames, second)
    # Helix angles of 89° and -89° are 2° apart, and the transverse angle changes its sign between them.
    b = np.where(a[0] * b[0] + a[1] * b[1] < 0, -b, b)
    helix = np.arctan2(a[1] * b[0] - a[0] * b[1], a[0] * b[0] + a[1] * b[1])
    transverse = np.arctan2(a[2], np.hypot(a[0], a[1])) - np.arctan2(b[2], np.hypot(b[0], b[1]))
    return np.degrees(helix), np.degrees(np.where(a[0] < 0, -transverse, transverse))
