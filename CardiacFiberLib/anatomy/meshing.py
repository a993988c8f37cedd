"""From the surfaces and its landmarks to a `Ventricle`."""

import numpy as np

from ..errors import InputError
from ..meshes.grid import sample, unit
from ..meshes.laplace import LinearElements
from ..meshes.mesher import mesh_region
from ..progress import Progress
from . import aha
from .coordinates import Side, circumferential, longitudinal, transmural, wall_frame
from .landmarks import find_centreline
from .surfaces.wall_surfaces import WallSurfaces, with_least_thickness
from .ventricle import LEFT_WALL, RIGHT_WALL, Landmarks, Ventricle

USUAL_NODES = 45_000
MAX_NODES = 1_500_000


def mesh_wall(
    surfaces: WallSurfaces,
    landmarks: Landmarks,
    *,
    both: bool,
    levels: tuple[float, float] | None,
    mesh_size: float | None,
    progress: Progress,
) -> Ventricle:
    """Mesh the left wall, or `both` walls, and compute the coordinates. `levels` are a ring's, if known."""
    progress("Meshing the wall", 0.0)
    boundaries = {"outer": surfaces.solid, "left": -surfaces.cavity, "top": surfaces.top}
    if surfaces.floor is not None:
        boundaries["floor"] = surfaces.floor
    if both:
        assert surfaces.whole is not None and surfaces.right_cavity is not None
        outer = with_least_thickness(surfaces.cavity, with_least_thickness(surfaces.right_cavity, surfaces.whole))
        boundaries["outer"] = outer
        boundaries["right"] = with_least_thickness(surfaces.cavity, -surfaces.right_cavity)
    size = _lattice_size(np.maximum.reduce(list(boundaries.values())), surfaces.grid.spacing, mesh_size)
    indices, tetrahedra, flags = mesh_region(list(boundaries.values()), size)
    on = dict(zip(boundaries, flags.T, strict=True))
    points = surfaces.grid.world(indices)

    def side(distance: np.ndarray, nodes: np.ndarray) -> Side:
        slopes = [
            sample(distance, indices[nodes] + step) - sample(distance, indices[nodes] - step) for step in np.eye(3)
        ]
        return Side(nodes, unit(np.column_stack(slopes) @ surfaces.grid.affine[:3, :3].T))

    progress("Computing wall coordinates", 0.3)
    elements = LinearElements(points, tetrahedra)
    cut = on["top"] | on.get("floor", False)
    right = np.zeros(len(points), bool)
    if both:
        beyond = sample(surfaces.solid, indices)
        right = (beyond > 0) & (sample(surfaces.right_wall(), indices) < 1)
        epicardium = side(surfaces.solid, (on["outer"] | on["right"]) & ~right)
        past = np.where(right, beyond * surfaces.grid.spacing, 0)
        depth = transmural(elements, side(surfaces.cavity, on["left"]), epicardium, cut, past)
        outward = elements.gradient(np.clip(depth, 0, 1.5))
        sides = side(boundaries["right"], on["right"] & right), side(boundaries["outer"], on["outer"] & right)
        right_depth = transmural(elements, *sides, cut | ~right)
        depth[right], outward[right] = right_depth[right], elements.gradient(right_depth)[right]
    else:
        depth = transmural(elements, side(surfaces.cavity, on["left"]), side(surfaces.solid, on["outer"]), cut)
        outward = elements.gradient(depth)

    progress("Computing wall coordinates", 0.65)
    line = find_centreline(surfaces, landmarks)
    local = line.local(points)
    along = longitudinal(elements, local, on["top"], on.get("floor"))
    frame = wall_frame(elements, outward, line, surfaces.grid.spacing)
    turn = circumferential(points, line, frame, along, elements.volumes * ~right)
    segment = np.zeros(len(points), int)
    if (level := _level(local[:, 2], on, right, levels)) is not None:
        segment[~right] = aha.segments(turn, level)[~right]
    return Ventricle(
        points=points,
        tetrahedra=tetrahedra,
        depth=np.clip(depth, 0, 1),
        circumferential=turn,
        longitudinal=along,
        frame=frame,
        aha_segment=segment,
        region=np.where(right, RIGHT_WALL, LEFT_WALL),
        landmarks=landmarks,
        closed_apex=surfaces.floor is None,
        tissues=surfaces.tissues(),
        levels=levels,
    )


def _lattice_size(distance: np.ndarray, spacing: float, mesh_size: float | None) -> float:
    """The mesher's size in voxels: the user's, or the finest that the usual number of nodes allows."""
    volume, area = np.sum(distance < 0), np.sum(np.abs(distance) < 0.5)
    thickness = 2 * volume / area
    sizes = np.geomspace(0.05, 10, 400)
    nodes = 2 * volume / sizes**3 + 1.0 * area / sizes**2
    if mesh_size is None:
        return float(max(sizes[nodes <= USUAL_NODES][0], min(thickness / 6, 1.6)))
    finest, coarsest = sizes[nodes <= MAX_NODES][0] * spacing, 0.8 * thickness * spacing
    if not finest <= mesh_size <= coarsest:
        raise InputError(
            f"A mesh size of {mesh_size:g} mm does not suit this heart. Choose one from {finest * 1.05:.2g} mm, which "
            f"gives the limit of about {MAX_NODES:,} nodes, to {coarsest * 0.95:.2g} mm, which barely spans the wall."
        )
    return mesh_size / spacing


def _level(
    height: np.ndarray, on: dict[str, np.ndarray], right: np.ndarray, levels: tuple[float, float] | None
) -> np.ndarray | None:
    """Each node's level for the AHA segments, from 0 at the cavity's tip to 1 at the base."""
    top = height[on["top"] & ~right].mean()
    if "floor" not in on:
        tip = height[on["left"]].min()
        return (height - tip) / (top - tip)
    if levels is None:
        return None
    bottom = height[on["floor"] & ~right].mean()
    level = levels[0] + (levels[1] - levels[0]) * (height - bottom) / (top - bottom)
    # The apical cap, which a ring lacks, takes about this much of the long axis.
    return np.maximum((level - 0.06) / 0.94, 0)
