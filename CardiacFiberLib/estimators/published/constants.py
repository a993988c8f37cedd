"""The values that Nagler 2017 leaves open, and our two additions to its method. All are set by judgement."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedChoices:
    """The paper's eigenvalue thresholds fall to zero when a patch corner sees no slice, so each gets a floor here."""

    largest_angle_error: float = 15.0  # degrees; a combination of angles with a larger standard error is held fixed
    largest_signal_error: float = 0.1  # the same for the unweighted signal, as a share of its mean
    least_voxels: int = 30  # in the reference images, and again in the weighted ones; fewer are refused
    most_voxels: int = 100_000  # a random subset of about this size is fitted; ample for a few hundred unknowns
    tolerance: float = 2e-3  # the fall in J at which a minimisation stops; differences in J matter from about 1
    start_angles: tuple[float, ...] = (-70, -35, 0, 35, 70)  # degrees; the helix angles tried on each surface


CHOICES = PublishedChoices()
