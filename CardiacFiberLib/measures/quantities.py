"""The table of measures and their columns, from which the files, the command line, the panel and the report follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np

    from ..field.measures import WallTensors

LAYERS = ("endo", "mid", "epi")
"""The thirds of the wall's depth."""

# Its ends meet, as -90° and 90° do. Between them it runs from blue to red, as in the literature.
_HELIX = ("#6d2f8e", "#2c63b8", "#45b8d1", "#a9dc8a", "#f9c73f", "#e04a2f", "#6d2f8e")
_SIGNED = ("#1f5aa6", "#7fb2d9", "#f1efe9", "#f0a073", "#b3232e")
_AMOUNT = ("#3b1a5e", "#38588c", "#23908c", "#62c563", "#f6e63c")
_HEAT = ("#fff6d6", "#fdc966", "#f07f3c", "#c22e3e", "#591452")


@dataclass(frozen=True)
class Quantity:
    """How a quantity is named and coloured.

    range: the values at the first and last of `colours`, which are evenly spaced. decimals: how many to show.
    """

    title: str
    unit: str
    range: tuple[float, float]
    colours: tuple[str, ...]
    decimals: int = 0

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def text(self, value: float) -> str:
        """Format a value, with a true minus sign and never as -0."""
        return f"{value:z.{self.decimals}f}".replace("-", "−")


@dataclass(frozen=True, kw_only=True)
class Measure(Quantity):
    """A quantity that has columns in segments.csv, slices.csv and the summary, and a map unless it is a share.

    formula: its values (n,) for tensors. None for the few that come from the fibers, the wall or the images.
    average: how a part of the wall is summarised. "axial" is the mean of an angle for which 90° and -90° are the same.
        "share" is the part of it whose helix angle lies within `helix_band`, in degrees.
    whole, layered: whether it has a column for the whole depth, and one for each of `LAYERS`.
    main: whether the key figures, short tables and standard figures show it.
    short: its name in a table's heading, if the title is too long for that.
    bias: the 95 % bound of the systematic error of a tensor measure's average, in its unit, which every interval
        includes. It is what the errors in simulated patients' segments exceeded their scatter by.
    needs_exact_b: whether nominal b-values, which scale all eigenvalues alike, rule it out.
    needs_sheetlets: whether it is undefined where the second and third eigenvalues are equal.
    """

    formula: "Callable[[WallTensors], np.ndarray] | None" = None
    average: Literal["mean", "median", "axial", "harmonic", "slope", "share"] = "mean"
    whole: bool = True
    layered: bool = True
    main: bool = False
    short: str = ""
    bias: float = 0.0
    needs_exact_b: bool = False
    needs_sheetlets: bool = False
    helix_band: tuple[float, float] = (-90, 90)


def _eigenvalue(number: int, title: str, scale: tuple[float, float]) -> Measure:
    return Measure(
        title, _DIFFUSIVITY, scale, _AMOUNT, 2,
        formula=lambda d: d.eigenvalues[number - 1], bias=0.06, needs_exact_b=True,
    )  # fmt: skip


def _share(title: str, short: str, band: tuple[float, float]) -> Measure:
    return Measure(title, "", (0, 1), _AMOUNT, 2, average="share", layered=False, short=short, helix_band=band)


_DIFFUSIVITY = "10⁻³ mm²/s"

MEASURES = {
    "helix_angle": Measure("Helix angle", "°", (-90, 90), _HELIX, average="axial", whole=False, main=True, short="HA"),
    "helix_slope": Measure(
        "Helix slope", "° per % of depth", (-2.5, 2.5), _SIGNED, 2,
        average="slope", layered=False, main=True, short="Slope",
    ),
    "ta": Measure("TA", "°", (-45, 45), _SIGNED, average="axial", main=True),
    "md": Measure(
        "MD", _DIFFUSIVITY, (0.5, 2.5), _AMOUNT, 2, formula=lambda d: d.md, main=True, bias=0.05, needs_exact_b=True
    ),
    "fa": Measure("FA", "", (0, 0.8), _AMOUNT, 2, formula=lambda d: d.fa, main=True, bias=0.02),
    "e2a": Measure(
        "|E2A|", "°", (0, 90), _SIGNED,
        formula=lambda d: abs(d.e2a), average="median", main=True, bias=4.5, needs_sheetlets=True,
    ),
    "e2a_signed": Measure(
        "Signed E2A", "°", (-90, 90), _HELIX, formula=lambda d: d.e2a, average="axial", needs_sheetlets=True
    ),
    "mode": Measure("Tensor mode", "", (-1, 1), _SIGNED, 2, formula=lambda d: d.mode, short="Mode", bias=0.15),
    "lambda1": _eigenvalue(1, "First eigenvalue", (1.0, 3.0)),
    "lambda2": _eigenvalue(2, "Second eigenvalue", (0.5, 2.5)),
    "lambda3": _eigenvalue(3, "Third eigenvalue", (0.0, 2.0)),
    "right_handed_share": _share("Right-handed share", "RH share", (30, 90)),
    "circumferential_share": _share("Circumferential share", "Circ. share", (-30, 30)),
    "left_handed_share": _share("Left-handed share", "LH share", (-90, -30)),
    "wall_thickness": Measure(
        "Wall thickness", "mm", (0, 25), _AMOUNT, 1, average="harmonic", layered=False, short="Thickness"
    ),
    "snr": Measure("Signal-to-noise ratio", "", (0, 50), _AMOUNT, layered=False, short="SNR"),
    "uncertainty": Measure("Uncertainty, 95 % cone", "°", (0, 40), _HEAT, main=True, short="Cone"),
}  # fmt: skip
"""By the name of the column, the array and the map, in the order of the tables."""

QUANTITIES: dict[str, Quantity] = {
    **MEASURES,
    "transverse_angle": Quantity("Transverse angle φ", "°", (-45, 45), _SIGNED),
    "coverage": Quantity("Slice coverage", "", (0, 1), _AMOUNT, 2),
    "depth": Quantity("Depth", "", (0, 1), _AMOUNT, 2),
    "fiber_difference": Quantity("Angle between fibers", "°", (0, 40), _HEAT),
    "sheet_difference": Quantity("Angle between sheetlets", "°", (0, 90), _HEAT),
    "helix_difference": Quantity("Helix angle difference", "°", (-30, 30), _SIGNED),
    "transverse_difference": Quantity("Transverse angle difference", "°", (-30, 30), _SIGNED),
}
"""All that can be coloured."""

TENSOR_MEASURES = tuple(name for name, measure in MEASURES.items() if measure.formula)

SHARES = tuple(name for name, measure in MEASURES.items() if measure.average == "share")

FROM_HELIX = ("helix_slope", *SHARES)
"""The measures that summarise the helix angles of a part of the wall."""

PLOTTED = tuple(
    name for name, one in MEASURES.items() if one.main and one.whole and one.layered and name != "uncertainty"
)
"""The main measures that get a map, a bullseye and a profile beside the helix angle's."""


@dataclass(frozen=True)
class Column:
    """A column that holds a measure's average in one of `LAYERS`, or over the whole depth if `layer` is None.

    The half-width of its 95 % interval, where it has one, is in the column `NAME_ci95`.
    """

    measure_name: str
    layer: str | None

    @property
    def name(self) -> str:
        return f"{self.measure_name}_{self.layer}" if self.layer else self.measure_name

    @property
    def measure(self) -> Measure:
        return MEASURES[self.measure_name]

    @property
    def short_title(self) -> str:
        """Such as "HA endo"."""
        return f"{self.measure.short or self.measure.title} {self.layer or ''}".strip()

    @property
    def heading(self) -> str:
        """A short title, such as "HA endo (°)". It leaves out a unit that is too long for a narrow column."""
        title = self.short_title
        unit = self.measure.unit.replace(" per % of depth", "/%")
        return f"{title} ({unit})" if 0 < len(unit) <= 3 else title


def _layers(measure: Measure) -> list[str | None]:
    layers: list[str | None] = [None] if measure.whole else []
    return [*layers, *LAYERS] if measure.layered else layers


COLUMNS = {
    column.name: column for name, one in MEASURES.items() for column in (Column(name, layer) for layer in _layers(one))
}
"""Every column of averages, by name."""

SUMMARY_COLUMNS = {name: one for name, one in COLUMNS.items() if one.layer is None or not one.measure.whole}
"""One column for each measure; three for the helix angle, which has no average over the whole depth."""

MAIN_COLUMNS = {name: column for name, column in SUMMARY_COLUMNS.items() if column.measure.main}
"""Those for a short table."""


def key_figures(row: Mapping[str, Any], *, main_only: bool = True) -> dict[str, str]:
    """Format a summary or a segment's row, such as {"FA": "0.36"}. Measures that the row lacks are left out."""
    figures = {}
    for name, measure in MEASURES.items():
        values = [row.get(key) for key, column in SUMMARY_COLUMNS.items() if column.measure_name == name]
        if None in values or (main_only and not measure.main):
            continue
        title = measure.title if measure.whole else f"{measure.title}, {' / '.join(LAYERS)}"
        numbers = " / ".join(measure.text(value) for value in values if value is not None)
        figures[title] = f"{numbers} {measure.unit}".replace(" °", "°").strip()
    return figures
