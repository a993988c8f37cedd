"""The priors of the signal model. Lengths are mm of a human-sized heart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AppearanceConstants:
    """Brightness and noise. Signals are shares of the wall's typical signal in the main shell.

    The values were chosen by judgement, unless a comment says otherwise.
    """

    grid_step_mm: float = 1.35  # of the grid on which the anatomy is averaged over a voxel; 1.2 gains 0.05° at most
    grid_margin_mm: float = 6.0  # of that grid and of the texture, around the wall
    cell_mm: float = 4.0  # of the surface grid, over which the fibers' equations are summed
    min_taper_degrees: float = 3.0  # a wall that leans less against the slices does not show their level
    sectors: int = 10  # around the wall, each with its own tissue levels: about 2 cm of arc
    wall_step: float = 0.05  # SD between neighbouring sectors of the wall, as a surface coil gives
    other_step: float = 0.5  # the same for other tissue, which changes from lung to fat to liver
    knot_pitch_pixels: float = 0.85  # a quadratic spline needs knots closer than the pixels to follow all their detail
    finest_knot_pitch_mm: float = 1.7  # no scan of a beating heart resolves more, however finely it is interpolated
    texture_steps: int = 6  # conjugate gradient steps in each update
    texture_sd: float = 1.0  # the start of a prior SD that the evidence then sets
    breathing_texture_sd: float = 0.03  # likewise, for each mm of breathing
    wall_texture: float = 1 / 3  # how much the wall's brightness varies, against that of its neighbours
    seen_gain_sd: float = 0.1  # an image whose gain is less certain does not count towards the usual gain
    sound_gain: float = 0.15  # gains this near to 1 may be the fibers' contrast
    outlier_gain_sds: float = 4.0  # a gain this far from the usual one is not shrunk towards it
    whole_slab: float = 0.9  # of the fullest voxel's wall; in an image with less, the wall ends within the slab
    neighbour_anisotropy: float = 0.2  # 10⁻³ mm²/s, in tissue beside the wall; chosen on the tuning patients
    neighbour_mean_anisotropy: float = 0.3  # 10⁻³ mm²/s, the prior SD of that tissue's mean; the wall has about 0.6
    # Prior SDs of the wall's mean helix and transverse angle, by Legendre degree in depth. The first two are free:
    # neither the helix's sign nor its range is assumed. The higher ones stay under 2.5° in a measured dog and rabbit.
    # Voxels are too wide to tell them well, so a wider prior lets the profile swing at the surfaces.
    profile_sd_degrees: tuple[tuple[float, ...], ...] = ((100, 100, 5, 2.5, 0.8, 0.5), (8, 4, 3, 1, 0.5, 0.3))
    model_error: float = 0.04  # the least SD of a pixel: even noise-free data differ from the model
    degrees_of_freedom: int = 6  # of the Student-t likelihood
    blur_pixels: float = 0.9  # the box that acts like a truncated k-space, whose ringing sharpens an edge


APPEARANCE = AppearanceConstants()
