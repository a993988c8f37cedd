"""From the wall's surfaces to a mesh with its depth, and from there and the landmarks to a `Ventricle`."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..cores import thread_map
from ..errors import InputError
from ..meshes.grid import Grid, sample, unit
from ..meshes.laplace import LinearElements
from ..meshes.mesher import mesh_region
from ..progress import Progress
from . import aha
from .coordinates import Side, circumferential, longitudinal, transmural, wall_frame
from .landmarks import find_centreline
from .stack import NamedSlices, cavity_level
from .surfaces import DrawnSlices, WallSurfaces, with_min_thickness
from .ventricle import LEFT_WALL, RIGHT_WALL, Landmarks, Tissues, Ventricle


@dataclass(frozen=True)
class MeshSettings:
    """The mesh's size, and the smoothing of its frame.

    usual_nodes: for each wall that is meshed. A third fewer cost 0.2° on the paper's perturbed phantom, whose
        helix turns fastest. The time of most later steps grows with this number.
    ring_stretch, cells_along: a ring that was drawn on slices has no detail along its axis, so its cells are up to this
        much longer that way, as long as this many fit along it. This saves 40 % of the nodes, and changed five tuning
        scans' errors by less than 0.1°. Stretching the cells of a single slice cost 0.5°, and so did, in a thin wall,
        halving the nodes in all directions.
    cells_across, max_cell_size: a small wall, such as a ring, gets fewer nodes: no more than put this many cells across
        it, provided that the cells stay under `max_cell_size` voxels, and under half of a built right wall.
    max_nodes: the limit, which keeps a fit within a laptop's memory.
    frame_blur, slice_frame_blur: voxels over which the outward direction is averaged, for an anatomy that resolves the
        wall and for one drawn on slices. More blur helps where surfaces are uncertain, but bends a true apex.
    """

    usual_nodes: int = 30_000
    ring_stretch: float = 1.8
    cells_along: float = 8.0
    cells_across: float = 4.0
    max_cell_size: float = 2.6
    max_nodes: int = 1_500_000
    frame_blur: float = 2.2
    slice_frame_blur: float = 4.0


MESH = MeshSettings()


@dataclass(frozen=True, eq=False)
class MeshedWall:
    """All of a `Ventricle` that does not depend on its landmarks. Arrays have one row for each node.

    on: which nodes lie on the "outer" surface, the "left" endocardium, the "top", and a ring's "floor".
    right: which nodes belong to the right wall.
    radial: (nodes, 3) the frame's outward unit vector r.
    """

    elements: LinearElements
    tetrahedra: np.ndarray
    on: dict[str, np.ndarray]
    right: np.ndarray
    depth: np.ndarray
    radial: np.ndarray
    tissues: Tissues


def mesh_wall(surfaces: WallSurfaces, *, both: bool, mesh_size: float | None, progress: Progress) -> MeshedWall:
    """Mesh the left wall, or `both` walls, and compute the depth and the outward direction."""
    progress("Meshing the wall", 0.0)
    boundaries = _boundaries(surfaces, both)
    indices, tetrahedra, flags = mesh_region(list(boundaries.values()), _cell_size(surfaces, boundaries, mesh_size))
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
    endocardium = side(surfaces.cavity, on["left"])
    if both:
        beyond = sample(surfaces.solid, indices)
        right = (beyond > 0.05) & (sample(surfaces.right_wall(), indices) < 1)
        epicardium = side(surfaces.solid, (on["outer"] | on["right"]) & ~right)
        past = np.where(right, beyond * surfaces.grid.spacing, 0)
        depth = transmural(elements, endocardium, epicardium, cut, past)
        outward = elements.direction(np.clip(depth, 0, 1.5))
        sides = side(boundaries["right"], on["right"] & right), side(boundaries["outer"], on["outer"] & right)
        right_depth = transmural(elements, *sides, cut | ~right)
        depth[right], outward[right] = right_depth[right], elements.direction(right_depth)[right]
    else:
        epicardium = side(surfaces.solid, on["outer"])
        depth = transmural(elements, endocardium, epicardium, cut)
        outward = elements.direction(depth)
    blur = MESH.frame_blur
    if surfaces.slices is not None:
        # Slices show each surface's tilt poorly, so the mean of the two surfaces' normals is mixed in.
        across = unit(np.add(*thread_map(lambda one: one.nearest_normals(points), (endocardium, epicardium))))
        outward[~right] = unit(outward + across)[~right]
        outward, blur = _without_shifts(outward, indices[:, 2], surfaces.slices, surfaces.grid), MESH.slice_frame_blur
    rounds = int(np.clip(np.round(3 * (blur * surfaces.grid.spacing / elements.size) ** 2), 1, 100))
    radial = unit(elements.smooth(outward * ~right[:, None], rounds))
    if both:  # the right wall turns into the left where they meet, but does not bend the left wall's frame
        radial[right] = unit(elements.smooth(outward, rounds))[right]
    return MeshedWall(elements, tetrahedra, on, right, np.clip(depth, 0, 1), radial, surfaces.tissues())


def with_coordinates(
    wall: MeshedWall,
    surfaces: WallSurfaces,
    landmarks: Landmarks,
    levels: tuple[float, float] | None,
    named: NamedSlices | None,
) -> Ventricle:
    """Add the coordinates, the frame and the AHA segments that the landmarks give. `levels` are a ring's, if known."""
    elements, points, on, right = wall.elements, wall.elements.points, wall.on, wall.right
    line = find_centreline(surfaces, landmarks)
    along = longitudinal(elements, line.local(points), on["top"], on.get("floor"))
    frame = wall_frame(points, wall.radial, line)
    turn = circumferential(points, line, frame, along, elements.volumes * ~right)
    segment = np.zeros(len(points), int)
    # A slice lies in one third, even where the long axis is not square to it.
    by_slices = named is not None or surfaces.is_sliced_ring
    up = unit(surfaces.grid.affine[:3, 2]) if by_slices else landmarks.axis
    if (level := _level(points, up, on, right, levels, named)) is not None:
        segment[~right] = aha.segments(turn, level)[~right]
    return Ventricle(
        points=points,
        tetrahedra=wall.tetrahedra,
        depth=wall.depth,
        circumferential=turn,
        longitudinal=along,
        frame=frame,
        aha_segment=segment,
        region=np.where(right, RIGHT_WALL, LEFT_WALL),
        landmarks=landmarks,
        closed_apex=surfaces.floor is None,
        tissues=wall.tissues,
        surfaces=surfaces,
        levels=levels,
        built_right_wall=surfaces.built_right_wall,
    )


def _boundaries(surfaces: WallSurfaces, both: bool) -> dict[str, np.ndarray]:
    """Return the signed distances, by name, that are all negative in the wall that is to be meshed."""
    boundaries = {"outer": surfaces.solid, "left": -surfaces.cavity, "top": surfaces.top}
    if surfaces.floor is not None:
        boundaries["floor"] = surfaces.floor
    if both:
        assert surfaces.whole is not None and surfaces.right_cavity is not None
        outer = with_min_thickness(surfaces.cavity, with_min_thickness(surfaces.right_cavity, surfaces.whole))
        boundaries["outer"] = outer
        boundaries["right"] = with_min_thickness(surfaces.cavity, -surfaces.right_cavity)
    return boundaries


def _cell_size(surfaces: WallSurfaces, boundaries: dict[str, np.ndarray], mesh_size: float | None) -> np.ndarray:
    """Return the sides (3,) of the mesher's cells in voxels: the user's, or the finest that the usual nodes allow."""
    distance, spacing = reduce(np.maximum, boundaries.values()), surfaces.grid.spacing
    inside, surface = distance < 0, (distance > -0.5) & (distance < 0.5)
    volume, area = np.count_nonzero(inside), np.count_nonzero(surface)
    thickness = 2 * volume / max(int(np.count_nonzero(distance[surface] > surfaces.ends[surface])), 1)
    sizes = np.geomspace(0.05, 10, 400)
    nodes = 2 * volume / sizes**3 + area / sizes**2
    if mesh_size is None:
        walls = 2 if "right" in boundaries else 1
        largest = min(
            thickness / MESH.cells_across, MESH.max_cell_size, surfaces.built_right_wall / spacing / 2 or np.inf
        )
        size = max(sizes[nodes <= MESH.usual_nodes * walls][0], largest)
        length = np.count_nonzero(inside.any(axis=(0, 1)))
        stretch = np.clip(length / (MESH.cells_along * size), 1, MESH.ring_stretch) if surfaces.is_sliced_ring else 1
        return size * np.array([1, 1, stretch])
    finest, coarsest = sizes[nodes <= MESH.max_nodes][0] * spacing, 0.8 * thickness * spacing
    if not finest <= mesh_size <= coarsest:
        raise InputError(
            f"A mesh size of {mesh_size:g} mm does not suit this heart. Choose one from {finest * 1.05:.2g} mm, which "
            f"gives the limit of about {MESH.max_nodes:,} nodes, to {coarsest * 0.95:.2g} mm, which barely spans "
            "the wall."
        )
    return np.full(3, mesh_size / spacing)


def _without_shifts(outward: np.ndarray, heights: np.ndarray, slices: DrawnSlices, grid: Grid) -> np.ndarray:
    """Return the normals (n, 3) that the wall would have if its slices were not shifted against each other.

    The shear x' = x + s(z) turns a normal n into n', where n = n' + (n' · ds/dz) z. `heights` (n,) are z in voxels.
    """
    axes = grid.affine[:3, :3] / grid.spacing
    slopes = np.gradient(slices.shifts, axis=0)[np.round(heights).astype(int)] @ axes[:, :2].T
    return unit(outward + np.einsum("ij,ij->i", outward, slopes)[:, None] * axes[:, 2])


def _level(
    points: np.ndarray,
    up: np.ndarray,
    on: dict[str, np.ndarray],
    right: np.ndarray,
    levels: tuple[float, float] | None,
    named: NamedSlices | None,
) -> np.ndarray | None:
    """Return each node's level along `up` for the AHA segments, from 0 at the cavity's tip to 1 at the base."""
    height = points @ up
    top = height[on["top"] & ~right].mean()
    if "floor" not in on:
        bottom, low, high = height[on["left"]].min(), 0.0, 1.0
    elif levels is None:
        return None
    else:
        bottom, (low, high) = height[on["floor"] & ~right].mean(), cavity_level(np.array(levels))
    slope = (high - low) / (top - bottom)
    level = low + slope * (height - bottom)
    if named is not None:
        heights, thirds = named.sorted_by(named.points @ up)
        level = np.interp(height, heights, thirds) + slope * (height - np.clip(height, heights[0], heights[-1]))
    return np.where(("floor" not in on) & (height < bottom), -1, np.maximum(level, 0))
