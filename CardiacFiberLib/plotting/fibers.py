"""The fibers in 3D: short streamlines on layers of the wall, painted from back to front."""

from dataclasses import dataclass

import numpy as np
from matplotlib.collections import TriMesh
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation
from scipy import ndimage
from scipy.spatial import KDTree

from ..field.angles import doubled, halved
from ..field.field import FiberField
from ..measures.quantities import Quantity
from ..meshes.grid import unit
from ..meshes.mesh import Mesh
from ..meshes.vtk_files import from_vtk, to_vtk
from .slice_view import anatomical_axes
from .style import GREY, WIDTH, add_colorbar, colours, new_figure

DEPTHS = (0.15, 0.5, 0.85)

_CELLS = 34  # across the heart's longest side; there is a streamline in about every other one
_STEPS = 3  # of a streamline to either side of its seed
_PALE = 0.5  # the share of white in wall that was added
_PANEL = (WIDTH / 4 - 0.15, 3.2)


@dataclass(frozen=True, eq=False)
class _Layer:
    """A coarse surface's corners and outward normals (triangles, 3, 3), and its streamlines (lines, points, 3).

    paleness: (triangles, 3, 1) for each corner, from 0 to 1 in wall that was added.
    """

    corners: np.ndarray
    paleness: np.ndarray
    normals: np.ndarray
    lines: np.ndarray
    line_normals: np.ndarray
    line_colours: np.ndarray


def draw_fibers(field: FiberField, helix: Quantity) -> Figure:
    """Draw three layers from the anterior wall and the outermost from the apex, coloured on the scale `helix`."""
    ventricle = field.ventricle
    below = anatomical_axes(ventricle.landmarks)
    tilt = np.radians(14 if ventricle.closed_apex else 32)
    front = np.array([[1, 0, 0], [0, -np.sin(tilt), -np.cos(tilt)], [0, np.cos(tilt), -np.sin(tilt)]]) @ below
    cell = np.ptp(ventricle.points @ below.T, axis=0).max() / _CELLS
    layers = [_layer(field, depth, cell, helix) for depth in DEPTHS]
    spans = np.max([np.ptp(ventricle.points @ view[:2].T, axis=0) for view in (front, below)], axis=0)
    figure = new_figure(np.min(_PANEL / spans) * spans[1] + 1.1)
    panels = list(figure.subplots(1, 4))
    titles = ("Subendocardium", "Mid-wall", "Subepicardium", "Subepicardium")
    for axes, title, layer, view in zip(panels, titles, [*layers, layers[-1]], [front] * 3 + [below], strict=True):
        corners, shades = _paint(layer, view, cell)
        # Matplotlib takes one colour for each corner, and paints in the triangles' order. SVG has no smooth shading.
        x, y = corners.reshape(-1, 2).T
        triangles = Triangulation(x, y, np.arange(len(x)).reshape(-1, 3))
        mesh = TriMesh(triangles, facecolors=np.clip(shades, 0, 1).reshape(-1, 3), rasterized=True, in_layout=False)
        axes.add_collection(mesh, autolim=False)
        seen = ventricle.points @ view[:2].T
        xlim, ylim = ((seen.min(axis=0) + seen.max(axis=0) + np.outer([-1, 1], spans + cell)) / 2).T
        axes.set(xlim=xlim, ylim=ylim, aspect="equal")
        axes.set_axis_off()
        axes.set_title(title, weight="bold", pad=16)
        side = "from the apex" if view is below else "from the anterior wall"
        axes.annotate(side, (0.5, 1), (0, 5), "axes fraction", "offset points", ha="center", color=GREY, size=8)
    add_colorbar(panels, helix, 3, WIDTH)
    return figure


def _layer(field: FiberField, depth: float, cell: float, scale: Quantity) -> _Layer:
    surface = _surface(field, depth)
    points, triangles = surface.points.astype(float), surface.triangles()
    normals = unit(surface.point_data["normal"])
    boxes = np.floor((points - points.min(axis=0)) / cell).astype(int)
    group = np.unique(np.ravel_multi_index(tuple(boxes.T), tuple(boxes.max(axis=0) + 1)), return_inverse=True)[1]
    sums, facing = (np.column_stack([np.bincount(group, column) for column in a.T]) for a in (points, normals))
    centres = sums / np.bincount(group)[:, None]
    coarse = group[triangles]
    coarse = coarse[np.all(coarse != np.roll(coarse, 1, axis=1), axis=1)]

    tree = KDTree(points)
    fibers = np.linalg.eigh(surface.point_data["dyad"].reshape(-1, 3, 3))[1][..., -1]
    sizes = np.bincount(group)
    seeds = tree.query(centres[np.random.default_rng(0).random(len(sizes)) < 0.5 * sizes / np.percentile(sizes, 90)])[1]
    halves = [_trace(tree, fibers, normals, seeds, sign * 0.8 * cell) for sign in (-1, 1)]
    lines, nearest = (np.concatenate([back[:, :0:-1], on], axis=1) for back, on in zip(*halves, strict=True))
    helix = halved(surface.point_data["helix"] @ [1, 1j])
    added, painted = surface.point_data["added"], colours(scale, helix[nearest])
    painted[..., :3] += _PALE * added[nearest, None] * (1 - painted[..., :3])
    return _Layer(
        centres[coarse],
        (np.bincount(group, added) / sizes)[coarse, None],
        unit(facing)[coarse],
        lines,
        normals[nearest],
        painted,
    )


def _surface(field: FiberField, depth: float) -> Mesh:
    from vtkmodules.vtkFiltersCore import vtkContourFilter

    ventricle = field.ventricle
    cells = ventricle.tetrahedra
    cells = cells[(ventricle.depth > depth)[cells].sum(axis=1) % 4 > 0]
    # Each wall has its own depth, so the cells that join two would give a false surface.
    cells = cells[np.ptp(ventricle.region[cells], axis=1) == 0]
    helix = doubled(field.helix_angle)
    arrays = {
        "depth": ventricle.depth,
        "added": np.zeros(len(helix)) if ventricle.added is None else ventricle.added.astype(float),
        "normal": ventricle.frame[:, 2],
        "dyad": (field.fiber[:, :, None] * field.fiber[:, None]).reshape(-1, 9),
        "helix": np.column_stack([helix.real, helix.imag]),
    }
    grid = to_vtk(Mesh.from_cells(ventricle.points, cells, point_data=arrays))
    grid.GetPointData().SetActiveScalars("depth")
    contour = vtkContourFilter()
    contour.SetInputData(grid)
    contour.ComputeNormalsOff()
    contour.SetValue(0, depth)
    contour.Update()
    return from_vtk(contour.GetOutput())


def _trace(
    tree: KDTree, fibers: np.ndarray, normals: np.ndarray, seeds: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the fibers within a surface. Returns points (seeds, steps + 1, 3), and the vertex nearest to each."""
    points, nearest, heading = [tree.data[seeds]], [seeds], fibers[seeds] * step
    for _ in range(_STEPS):
        ahead = fibers[tree.query(points[-1] + heading / 2)[1]]
        heading = ahead * abs(step) * np.sign(np.sum(ahead * heading, axis=1, keepdims=True))
        nearest.append(tree.query(points[-1] + heading)[1])
        offset = points[-1] + heading - tree.data[nearest[-1]]
        offset -= normals[nearest[-1]] * np.sum(offset * normals[nearest[-1]], axis=1, keepdims=True)
        # A line stops at the surface's rim.
        length = np.maximum(np.linalg.norm(offset, axis=1, keepdims=True), 1e-9)
        points.append(tree.data[nearest[-1]] + offset * np.minimum(1, 0.4 * abs(step) / length))
    return np.stack(points, axis=1), np.stack(nearest, axis=1)


def _paint(layer: _Layer, view: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Project and shade a layer. Returns triangles (n, 3, 2) in mm, farthest first, and their colours (n, 3, 3)."""

    def light(normals: np.ndarray) -> np.ndarray:
        seen = normals @ view.T
        outside = 0.66 + 0.4 * np.maximum(seen @ [-0.35, 0.35, 0.87], 0)
        return np.where(seen[..., 2] > -0.15, outside, 0.6 - 0.12 * seen[..., 2])[..., None]

    lines = layer.lines @ view.T
    along = np.gradient(lines, axis=1)
    taper = np.sin(np.linspace(0.25, np.pi - 0.25, lines.shape[1]))[:, None] ** 0.7
    across = unit(np.cross(along, [0, 0, 1]).reshape(-1, 3)).reshape(lines.shape)
    across *= np.where(across @ [-0.6, 1, 0] < 0, -1, 1)[:, [_STEPS], None] * 0.16 * cell * taper
    shades = layer.line_colours * light(layer.line_normals)
    # A ribbon that is lighter along one edge looks round.
    ribbons, tints = _ribbons(lines + across, lines - across), _ribbons(0.12 + shades, 0.68 * shades)
    surface = layer.corners @ view.T
    nearness = np.r_[surface[..., 2].mean(axis=1) - 1.2 * cell, ribbons[..., 2].mean(axis=1)]
    triangles = np.concatenate([surface, ribbons])
    seen = np.flatnonzero(_may_be_seen(triangles.mean(axis=1) / cell, len(surface)))
    order = seen[np.argsort(nearness[seen])]
    ground = light(layer.normals) * [0.9, 0.89, 0.88]
    ground += _PALE * layer.paleness * (1 - ground)
    return triangles[order, :, :2], np.concatenate([ground, tints])[order]


def _may_be_seen(centres: np.ndarray, opaque: int) -> np.ndarray:
    """Find the triangles that are not far behind the first `opaque` ones. centres: (n, 3) in cells, z to the viewer."""
    squares = tuple(((centres[:, :2] - centres[:, :2].min(axis=0)) / 1.5).astype(int).T)
    front = np.full(np.max(squares, axis=1) + 1, -np.inf)
    np.maximum.at(front, tuple(axis[:opaque] for axis in squares), centres[:opaque, 2])
    return centres[:, 2] > ndimage.minimum_filter(front, 3, mode="constant", cval=-np.inf)[squares] - 3


def _ribbons(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Triangulate the strips between two edges (lines, points, 3). Returns the corners' values (triangles, 3, 3)."""
    halves = ([first[:, :-1], second[:, :-1], first[:, 1:]], [second[:, :-1], second[:, 1:], first[:, 1:]])
    return np.concatenate([np.stack(half, axis=2).reshape(-1, 3, 3) for half in halves])
