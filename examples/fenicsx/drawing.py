"""The pictures of the activation times and of the twist."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation


def draw(
    points: np.ndarray, triangles: np.ndarray, measured: np.ndarray, ruled: np.ndarray, samples: np.ndarray, path: Path
) -> None:
    """Draw times in ms (nodes,), and their samples (nodes, count), on the epicardium as it is seen from -y."""
    front = Triangulation(points[:, 0], points[:, 2], triangles[points[triangles, 1].mean(axis=1) < 0])
    shown, difference, spread = np.unique(front.triangles), measured - ruled, samples.std(axis=1, ddof=1)
    times = np.arange(0, max(measured[shown].max(), ruled[shown].max()) + 15, 15)
    largest = np.ceil(np.abs(difference[shown]).max() / 5) * 5
    maps = {
        "Measured fibers": (measured, times, "viridis", "Activation time (ms)"),
        "Fibers of fenicsx-ldrb": (ruled, times, "viridis", "Activation time (ms)"),
        "Measured minus ldrb": (difference, np.linspace(-largest, largest, 11), "RdBu_r", "Difference (ms)"),
        f"Spread of {samples.shape[1]} samples": (
            spread,
            np.arange(np.ceil(spread[shown].max()) + 1),
            "magma_r",
            "Standard deviation (ms)",
        ),
    }
    figure = Figure((12, 3.9), layout="constrained")
    for axes, (title, (values, levels, colours, label)) in zip(figure.subplots(1, 4), maps.items(), strict=True):
        filled = axes.tricontourf(front, values, levels, cmap=colours)
        axes.tricontour(front, values, filled.levels, colors="k", linewidths=0.3, linestyles="solid")
        axes.plot(*points[measured == 0].mean(axis=0)[::2], "w*", markersize=12, markeredgecolor="k")
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
        figure.colorbar(filled, ax=axes, location="bottom", label=label, shrink=0.85)
    figure.savefig(path, dpi=110)


def draw_twist(
    triangles: np.ndarray,
    shapes: dict[str, list[np.ndarray]],
    levels: np.ndarray,
    rotations: dict[str, np.ndarray],
    path: Path,
) -> None:
    """Draw the first filled ventricle, each contracted one, and their rotations in degrees at these levels.

    triangles: (n, 3) of the whole surface. shapes: the filled and the contracted points, with z towards the base.
    """
    views = {"Filled": 2 * next(iter(shapes.values()))[:1]} | {f"Contracted: {name}": shapes[name] for name in shapes}
    figure = Figure((2.5 * len(views) + 4.2, 3.9), layout="constrained")
    *panels, plot = figure.subplots(1, len(views) + 1, width_ratios=[1] * len(views) + [1.6])
    points = np.concatenate([shape for pair in shapes.values() for shape in pair])
    xlim, ylim = np.column_stack([points.min(axis=0) - 3, points.max(axis=0) + 3])[::2]
    for axes, (title, (before, after)) in zip(panels, views.items(), strict=True):
        _plot_striped(axes, triangles, before, after)
        axes.set(title=title, aspect="equal", xlim=xlim, ylim=ylim)
        axes.set_axis_off()
    for name, turns in rotations.items():
        plot.plot(turns, 100 * levels, "o-", markersize=4, label=f"{name}: a twist of {turns[0] - turns[-1]:.1f}°")
    plot.axvline(0, color="0.8", zorder=0)
    plot.set(
        xlabel="Counterclockwise rotation (°), seen from the apex", ylabel="Level (%), from apex to base", ylim=(0, 100)
    )
    plot.spines[["top", "right"]].set_visible(False)
    plot.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    figure.savefig(path, dpi=110)


def _plot_striped(axes: Axes, triangles: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    """Show the surface `after` from -y, with lines that ran straight from apex to base on it `before`."""
    corners = after[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.55 + 0.45 * np.abs(normals[:, 1]) / np.linalg.norm(normals, axis=1)
    pieces = [*corners]
    colours = [*(light[:, None] * [0.93, 0.62, 0.58])]
    nearness = [*-corners[..., 1].mean(axis=1)]
    for angle in np.radians(np.arange(0, 180, 22.5)):
        side = (before[:, :2] @ [np.cos(angle), np.sin(angle)])[triangles]
        crossed = (side > 0) != np.roll(side > 0, 1, axis=1)
        share = (side[crossed] / (side - np.roll(side, 1, axis=1))[crossed])[:, None]
        lines = ((1 - share) * corners[crossed] + share * np.roll(corners, 1, axis=1)[crossed]).reshape(-1, 2, 3)
        pieces += [*lines]
        colours += [(0.2, 0.1, 0.1)] * len(lines)
        nearness += [*(3 - lines[..., 1].mean(axis=1))]
    order = np.argsort(nearness)
    painted = np.array(colours)[order]
    axes.add_collection(PolyCollection([pieces[index][:, ::2] for index in order], color=painted, linewidths=0.8))
