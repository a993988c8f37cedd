"""The priors and thresholds of the atlases that Stimm 2020 leaves open.

The paper's own sizes are `KNOTS` and `GRID` in models/training.py. Boxes are counted along the depth, the
circumferential and the longitudinal coordinate. The values are round ones, with their reasons beside them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingPriors:
    """How the models are built from a few noisy hearts.

    pooled_weight: how strongly a heart's PGD functions G and H are drawn to those of the pooled hearts, relative to the
        data. It keeps the modes of different hearts comparable, and is small enough for the data to dominate.
    depth_correlation: the Matérn length, in units of depth, with which POD's profiles may vary beyond the training
        hearts. The helix changes smoothly over most of the wall.
    least_stiffness, stiffness_samples: second differences weigh least_stiffness + stiffness_samples / samples, relative
        to the data, so they matter only for a heart with fewer samples than the model has knots.
    """

    pooled_weight: float = 0.3
    depth_correlation: float = 0.6
    least_stiffness: float = 0.002
    stiffness_samples: float = 100.0


@dataclass(frozen=True)
class FitPriors:
    """The error model of a fit to a measured field.

    averaged_boxes: a dense field is first averaged over these boxes, which are about as fine as PGD's knots.
    correlated_boxes: within one of these boxes, about 15 mm wide, what the model misses counts as one shared error.
    misfit_boxes: the misfit is measured on means over these boxes, which hold enough samples to average noise away.
    student_t_dof: degrees of freedom of the errors' distribution; 4 is the usual choice for robust regression.
    most_noise: the largest share of the held-out error's variance that may be put down to the hearts' own noise.
    """

    averaged_boxes: tuple[int, int, int] = (10, 36, 16)
    correlated_boxes: tuple[int, int, int] = (3, 12, 6)
    misfit_boxes: tuple[int, int, int] = (5, 18, 8)
    student_t_dof: float = 4.0
    most_noise: float = 0.95


@dataclass(frozen=True)
class AtlasLimits:
    """When a heart is refused or pointed out.

    refused_misfit: degrees. The paper's error on an unseen heart is 16° to 17°, so a fit this far off has failed.
    outlier_angle: degrees from the other hearts' mean at which a training heart gets a note; about twice that error.
    least_shared_coverage: the share of the others' wall in which a training heart must have fibers.
    level_tolerance: by how much of the ventricle's length a ring may reach past an atlas; about one slice.
    height_ratio: how far two rings' heights may differ if they are matched end to end.
    outside_mm, measured_mm: how far a sample may lie outside the wall, and how far from a sample a node counts as
        measured, in mm of a human-sized heart; about half a pixel and half a slice.
    """

    refused_misfit: float = 25.0
    outlier_angle: float = 35.0
    least_shared_coverage: float = 0.6
    level_tolerance: float = 0.1
    height_ratio: float = 2.0
    outside_mm: float = 1.5
    measured_mm: float = 4.0


TRAINING = TrainingPriors()
FIT = FitPriors()
LIMITS = AtlasLimits()
