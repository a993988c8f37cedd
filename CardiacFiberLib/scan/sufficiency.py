"""Whether a scan that has been read can be fitted."""

import numpy as np

from ..errors import InputError
from .problems import UnknownThicknessError
from .scan import Scan
from .thresholds import WEIGHTING


def distinct_directions(scan: Scan) -> np.ndarray:
    """List the weighted images' directions as (n, 3) in RAS. A direction and its opposite count once."""
    remaining = scan.directions[(scan.b > WEIGHTING.unweighted_b) & scan.directions.any(axis=1)]
    found = []
    while len(remaining):
        found.append(remaining[0])
        remaining = remaining[np.abs(remaining @ remaining[0]) < WEIGHTING.same_direction]
    return np.reshape(found, (-1, 3))


def check_fittable(name: str, scan: Scan) -> None:
    """Refuse a scan whose b-values or directions cannot determine a tensor, or whose thickness is unknown."""
    highest = scan.b.max()
    if not WEIGHTING.unweighted_b < highest <= WEIGHTING.highest_b:
        raise InputError(
            f"The highest b-value of {name} is {highest:g}, which is no usable diffusion weighting in s/mm². "
            "Give the weighted images too or, if the b-values are in another unit, convert them."
        )
    x, y, z = distinct_directions(scan).T
    if len(x) < WEIGHTING.least_directions:
        raise InputError(
            f"{name} has too few gradient directions: {len(x)}, where fibers need at least 6. "
            "Give all the series of the scan, or ask for a tensor (DTI) protocol."
        )
    singular = np.linalg.svd([x * x, y * y, z * z, 2**0.5 * x * y, 2**0.5 * x * z, 2**0.5 * y * z], compute_uv=False)
    if singular[-1] < WEIGHTING.least_conditioning * singular[0]:
        raise InputError(
            f"{name} has too few independent gradient directions: its {len(x)} lie in a plane or on a cone, and "
            "cannot show a fiber in 3D. Check that the gradient table is whole and belongs to this scan."
        )
    if any(np.isnan(image.thickness) for image in scan.images):
        raise UnknownThicknessError(
            f"The slice thickness of {name} is unknown, and the distance between slices does not give it, as cardiac "
            "stacks have gaps. Take it from the protocol and give it in mm with --slice-thickness."
        )
