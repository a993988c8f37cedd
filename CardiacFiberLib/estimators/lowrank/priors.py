"""The priors and thresholds of the atlases that Stimm 2020 leaves open. All are round values, set by judgement.

The paper's own sizes are `KNOTS` and `GRID` in models/training.py. Boxes are counted along the depth, the
circumferential and the longitudinal coordinate. Lengths in mm are those of a human-sized heart.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingPriors:
    """How the models are built from a few noisy hearts. Weights are relative to that of the data."""

    pooled_weight: float = 0.3  # draws a heart's G and H to the pooled hearts', which keeps their modes comparable
    # Second differences weigh least_stiffness + stiffness_samples / samples, which matters only for sparse hearts.
    least_stiffness: float = 0.002
    stiffness_samples: float = 100.0
    gap_flatness: float = 0.1  # first differences along the wall, against second ones; it fills gaps flat
    # POD's profiles vary as the hearts' do, blended with a Matérn covariance for the shapes that few hearts lack.
    depth_correlation: float = 0.6  # its length, as a share of the wall's depth
    prior_hearts: int = 4  # how many hearts it counts for


@dataclass(frozen=True)
class FitPriors:
    """The error model of a fit to a measured field."""

    averaged_boxes: tuple[int, int, int] = (10, 36, 16)  # a dense field is averaged over these; as fine as PGD's knots
    correlated_boxes: tuple[int, int, int] = (3, 12, 6)  # about 15 mm wide; the model's error is shared within one
    misfit_boxes: tuple[int, int, int] = (5, 18, 8)  # the misfit compares means over these, to average noise away
    student_t_dof: float = 4.0  # degrees of freedom of the errors; the usual choice for robust regression
    most_noise: float = 0.95  # the largest share of the held-out error's variance that counts as the hearts' noise


@dataclass(frozen=True)
class AtlasLimits:
    """When a heart is refused or gets a warning. The paper's error on an unseen heart is 16° to 17°."""

    refused_misfit: float = 25.0  # degrees; a fit this far from its data has failed
    outlier_angle: float = 35.0  # degrees from the other hearts' mean, at which a training heart gets a warning
    least_samples: int = 20  # fibers in a heart's left wall
    least_depth_span: float = 0.25  # the share of the wall's depth that a training heart's fibers must span
    least_shared_coverage: float = 0.6  # the share of the other hearts' wall in which it must have fibers
    clear_helix: float = 0.2  # inner minus outer mean of sin(helix angle), from which a heart's handedness is clear
    level_tolerance: float = 0.1  # the share of the ventricle's length by which a ring may overreach; about one slice
    height_ratio: float = 2.0  # by which two rings' heights may differ if they are matched end to end
    outside_mm: float = 1.5  # how far a sample may lie outside the wall; about half a pixel
    measured_mm: float = 4.0  # how far from a sample a node counts as measured; about half a slice
    transverse_angle: float = 22.0  # degrees; real fibers have a smaller median, and random lines 30


TRAINING = TrainingPriors()
FIT = FitPriors()
LIMITS = AtlasLimits()
