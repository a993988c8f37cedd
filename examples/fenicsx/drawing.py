"""The picture of the activation times."""

from pathlib import Path

import numpy as np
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
