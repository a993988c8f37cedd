"""The assumptions and thresholds that affect the measures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VoxelModel:
    """What a voxel is taken to hold.

    least_wall: the share of a voxel that must be wall. Taking out more other tissue would amplify the noise too much.
    half_trust: the share of other tissue that halves a value's weight; about what a placement error of 0.4 mm adds.
    edge_sd_pixels: the error of an edge's position, about 0.8 mm with the trabeculae.
    ringing: the share of a sharp edge's ringing that such errors and the images' interpolation leave.
    turn_width: the width in pixels over which the helix's turn blurs a tensor. It lies between a box (1) and the
        unfiltered point spread of MRI (0), where the FA of thin and of thick simulated walls agreed best.
    most_spread: the largest variance of the helix angle in a voxel that is corrected, in rad². It scales the
        anisotropy in the wall's plane by 1.8.
    most_variance: of a pixel's tensor, relative to one that every image shows whole. It doubles the SD.
    half_sheet_weight: the squared gap λ2 - λ3, relative to what noise gives, that halves the weight of a pixel's E2A.
        It left the least bias in simulated patients with one repeat and with several.
    least_pixels: with fewer, a segment's average was further from the truth than the 3D field's.
    least_crossing: the mean `crossing` from which a segment counts as covered. A slice through it gives about 0.3, and
        a slice's fringe or a few stray breaths give less than this.
    nominal_md: where a pixel's fit starts, in 10⁻³ mm²/s. It is healthy myocardium's.
    anisotropy_sd: of the prior on a pixel's anisotropy, in the same unit. It is so wide that it shrinks nothing.
    sectors, bands: the divisions around and along the wall whose errors count as independent. Each is about as wide
        as the pixels that interpolation ties together.
    """

    least_wall: float = 0.7
    half_trust: float = 0.15
    edge_sd_pixels: float = 0.33
    ringing: float = 0.6
    turn_width: float = 0.7
    most_spread: float = 0.3
    most_variance: float = 4.0
    half_sheet_weight: float = 3.0
    least_pixels: int = 12
    least_crossing: float = 0.1
    nominal_md: float = 1.4
    anisotropy_sd: float = 10.0
    sectors: int = 48
    bands: int = 16


@dataclass(frozen=True)
class Detection:
    """When the images are taken to show sheetlets or an artefact.

    Each limit lies just outside what simulated scans without the effect gave, walls of 7 mm included.

    standard_errors: by how many an effect must exceed its noise.
    least_sheet_gap: (λ2 - λ3) / (λ1 - λ3), below which the tensor has no second direction.
    least_loss: the apparent diffusivity of a signal loss, relative to λ1 - (λ2 + λ3) / 2.
    least_loss_pixels: the fewest pixels in which a loss is looked for.
    least_loss_variance: the floor on the variance of 3/2 (f·a)² in that test. A helix of ±45° gives twice this.
    neighbourhood_mm: the SD of the Gaussian over which pixels are pooled to find fat and distortion.
    md_drop: the fall in a neighbourhood's MD and anisotropy, relative to the wall's median, that suggests fat.
    md_deviations: the same in SDs of the neighbourhoods' MD. It leaves real images without visible fat unmarked.
    helix_offset: degrees between a neighbourhood's helix and the wall's mean at the same depth.
    contrast_drop: the least fall in the contrast between directions from one side of a displaced wall to the other.
    marked_share: the share of a segment's pixels that an artefact must reach for the segment to be marked.
    least_marked_pixels: the same as a count, for a small segment.
    reach_mm: the SD of the Gaussian by which a distortion widens the cones near it. It is half a human segment's width.
    """

    standard_errors: float = 3.0
    least_sheet_gap: float = 0.11
    least_loss: float = 0.2
    least_loss_pixels: int = 50
    least_loss_variance: float = 0.03
    neighbourhood_mm: float = 4.0
    md_drop: float = 0.11
    md_deviations: float = 2.5
    helix_offset: float = 18.0
    contrast_drop: float = 0.25
    marked_share: float = 0.1
    least_marked_pixels: int = 3
    reach_mm: float = 10.0


VOXEL = VoxelModel()
DETECTION = Detection()
