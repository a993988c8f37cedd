"""How each quantity is named and coloured, so that the report and the Slicer views agree."""

from dataclasses import dataclass

# Its ends meet, as -90° and 90° do. Between them it runs from blue to red, as in the literature.
_HELIX = ("#6d2f8e", "#2c63b8", "#45b8d1", "#a9dc8a", "#f9c73f", "#e04a2f", "#6d2f8e")
_SIGNED = ("#1f5aa6", "#7fb2d9", "#f1efe9", "#f0a073", "#b3232e")
_AMOUNT = ("#3b1a5e", "#38588c", "#23908c", "#62c563", "#f6e63c")
_HEAT = ("#fff6d6", "#fdc966", "#f07f3c", "#c22e3e", "#591452")


@dataclass(frozen=True)
class Quantity:
    """range: the values at the first and last of `colours`, which are evenly spaced. decimals: worth showing."""

    title: str
    unit: str
    range: tuple[float, float]
    colours: tuple[str, ...]
    decimals: int = 0

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def text(self, value: float) -> str:
        """The number as it is shown, with a true minus sign and never as -0."""
        return f"{value:z.{self.decimals}f}".replace("-", "−")


QUANTITIES = {
    "helix_angle": Quantity("Helix angle", "°", (-90, 90), _HELIX),
    "helix_slope": Quantity("Helix slope", "° per % of depth", (-2.5, 2.5), _SIGNED, 2),
    "transverse_angle": Quantity("Transverse angle φ", "°", (-45, 45), _SIGNED),
    "ta": Quantity("TA", "°", (-45, 45), _SIGNED),
    "md": Quantity("MD", "10⁻³ mm²/s", (0.5, 2.5), _AMOUNT, 2),
    "fa": Quantity("FA", "", (0, 0.8), _AMOUNT, 2),
    "e2a": Quantity("|E2A|", "°", (0, 90), _SIGNED),
    "uncertainty": Quantity("Uncertainty, 95 % cone", "°", (0, 40), _HEAT),
    "coverage": Quantity("Slice coverage", "", (0, 1), _AMOUNT, 2),
    "depth": Quantity("Depth", "", (0, 1), _AMOUNT, 2),
    "fiber_difference": Quantity("Angle between fibers", "°", (0, 40), _HEAT),
    "helix_difference": Quantity("Helix angle difference", "°", (-30, 30), _SIGNED),
    "transverse_difference": Quantity("Transverse angle difference", "°", (-30, 30), _SIGNED),
}
