"""The constants that decide what is found. Those for which no measurement is named were chosen by judgement."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ContourConstants:
    """Lengths in pixels are those of a view, in which the network sees the heart."""

    adult_pixel_mm: float = 2.4
    """The first scale of the search. At it, outer radii of 15 to 48 mm lie in the range that the network knows."""
    scale_step: float = 1.7
    """Between further scales, for animals. It is well below the threefold range of the network."""
    view_radius: float = 14.5
    """The outer radius in pixels to which a heart is scaled once found: the middle of the training range."""
    finest_view: float = 0.6
    """The smallest pixel of a view, in the scan's own pixels. The network has seen nothing more blurred."""
    focus_radii: float = 1.25
    """The pixels within this many outer radii drive the second alignment. The chest wall lies further out."""
    largest_tilt: float = 10.0
    """Degrees by which slices may differ and still form a stack. The wall then stays within an 8 mm slab."""
    same_place: float = 0.025
    """In outer radii. Slices that lie closer show one level; `labels_from_contours` refuses those within 0.02."""
    roughness: float = 0.5
    """The prior SD of harmonic k of an outline is this share of its radius over k²: twice that of the training set."""
    least_certainty: float = 0.6
    """The probability of wall, averaged around the ring, below which a slice is left out."""
    heart_helix: float = 0.35
    """One slice's `helix_correlation` must exceed this in a heart. Chance rings in seven brains reach 0.26."""
    heart_doubt: float = 0.05
    """In outer radii. A slice as sure as this needs no helix, which rough or noisy tensors hide. Brains reach 0.07."""
    heart_share: float = 0.25
    """A heart shows in this share of the slices, or over one outer radius. A chance ring in a brain does neither."""
    sighting_probability: float = 0.3
    """The search takes a region in which the probability of being in the ventricle exceeds this for a candidate."""
    sure_score: float = 0.9
    """A candidate with this score, from 0 to 1, ends the search for the heart's scale."""
    absent: float = 0.4
    """A cavity, or the wall along a ray, counts as absent if its probability stays below this."""
    ray_sd: float = 0.3
    """Pixels of error that every ray's radius has, beside the doubt that the network shows."""
    widest_gap: float = 0.08
    """The share of the ring in which wall may be unlikely. An outflow tract takes more."""
    largest_doubt: float = 0.12
    """In outer radii. A slice whose surfaces are less sure than this is left out."""
    usual_insertion_sd: float = 15.0
    """In degrees: a quarter of a segment. The user is asked to check an RV insertion that is less sure."""


CONSTANTS = ContourConstants()
