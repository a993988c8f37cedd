"""The priors of the signal model. Lengths are mm of a human-sized heart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AppearanceConstants:
    """Brightness and noise. Signals are shares of the wall's typical signal in the main shell."""

    sectors: int = 10  # around the wall, each with its own tissue levels: about 2 cm of arc
    wall_step: float = 0.05  # SD between neighbouring sectors of the wall, as a surface coil gives
    other_step: float = 0.5  # the same for other tissue, which changes from lung to fat to liver
    knot_pitch_pixels: float = 0.85  # a quadratic spline needs knots closer than the pixels to follow all their detail
    finest_knot_pitch_mm: float = 1.7  # no scan of a beating heart resolves more, however finely it is interpolated
    texture_steps: int = 6  # conjugate gradient steps in each update
    texture_sd: float = 1.0  # hardly a prior at all: it only fixes knots that no pixel sees
    breathing_texture_sd: float = 0.03  # per mm of breathing; chosen on the tuning patients
    wall_texture: float = 1 / 3  # how much the wall's brightness varies, against that of its neighbours
    model_error: float = 0.04  # the least SD of a pixel: even noise-free data differ from the model
    degrees_of_freedom: int = 6  # of the Student-t likelihood
    most_blur_pixels: float = 4.0  # images are seldom interpolated more than twofold


APPEARANCE = AppearanceConstants()
