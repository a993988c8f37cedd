"""The thresholds by which images are sorted and a scan is checked. They are set by judgement, for the reasons given."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Weighting:
    """Limits on the b-values, in s/mm², and on the gradient directions."""

    unweighted_b: float = 50.0  # up to this, an image needs no direction
    highest_reference_b: float = 150.0  # nor does it up to this, if it is of the scan's lowest shell
    highest_b: float = 50_000.0  # a higher value must be in another unit
    # The heart rate spreads a STEAM shell, so only a step in b that exceeds both of these starts a new one.
    shell_step: float = 40.0
    shell_share: float = 0.25  # of the higher b
    least_directions: int = 6  # a tensor has as many components
    same_direction: float = np.cos(np.radians(1))  # the cosine above which two directions count as one
    # The tensor design's least singular value over its largest, below which the directions lie in a plane or on a cone.
    least_conditioning: float = 0.02
    length_tolerance: float = 0.03  # vectors typed with two decimals are this close to unit length


@dataclass(frozen=True)
class SliceTolerances:
    """When images show one slice of one scan."""

    rounding: float = 0.15  # pixels by which the corners of one grid may differ between files
    same_slice: float = 0.25  # the share of a slice's thickness within which two planes are one
    parallel: float = np.cos(np.radians(2))  # the cosine above which two normals are parallel
    overlapping: float = 0.9  # the share within which they show some of the same tissue, unlike neighbours in a stack
    aligned: float = np.cos(np.radians(20))  # the cosine above which two slices are one view, planned twice
    usual_aspect: float = 4.0  # thickness over pixel size, which stands in for an unknown thickness in comparisons
    thickest: float = 50.0  # mm; a thicker slice is a fault in the header
    coarse_axis: float = 1.5  # an axis with this many times the median voxel size runs across the slices
    same_slice_echo: float = 0.5  # ms between the echo times of one slice
    same_scan_echo: float = 5.0  # ms between those of different slices, as the shortest one changes with their tilt


WEIGHTING = Weighting()
SLICES = SliceTolerances()
