"""A slice's images on one set of pixels, those pixels' tensors, and what the tensors leave unexplained."""

from dataclasses import dataclass, replace

import numpy as np

from ..motion.alignment import Alignment
from ..scan.scan import Scan
from ..signal.tensor_fit import b_matrices
from .slices import SliceMeasures
from .study import Measures
from .tensors import interpolated, track_pixels


@dataclass(frozen=True, eq=False)
class AlignedImages:
    """The images in use of one slice, on the pixels of its first `measured.images`.

    scan: as it was measured, with any signal loss restored.
    """

    scan: Scan
    alignment: Alignment
    measured: SliceMeasures

    @classmethod
    def of(cls, measures: Measures, measured: SliceMeasures) -> "AlignedImages":
        """Take one of a fit's `slices`."""
        scan, alignment = measures.images.scan if measures.images else measures.scan, measures.alignment
        assert scan is not None and alignment is not None
        # The warps of a carried fit lead to another cardiac phase, which the images do not show.
        return cls(scan, alignment if measures.scan_field is None else replace(alignment, warps={}), measured)

    @property
    def indices(self) -> np.ndarray:
        """(images,) their indices in the scan, rising. All results have the images in this order."""
        return np.sort(self.measured.images)

    @property
    def directions(self) -> np.ndarray:
        """(images, 3) their gradient directions in the anatomy's RAS."""
        return self.alignment.directions(self.scan)[self.indices]

    @property
    def tensors(self) -> np.ndarray:
        """(n, 3, 3) those of `measured.pixels` in the anatomy's RAS, in 10⁻³ mm²/s."""
        values = self.measured.samples.values
        return values["frame"].mT @ values["tensor"] @ values["frame"]

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Sample every image at the tissue of pixels (n, 2; column, row), by cubic splines. Returns (n, images)."""
        images = self.measured.images
        stack = np.stack([self.scan.images[index].pixels for index in images])
        places = track_pixels(self.scan, self.alignment, images, pixels)[0]
        values = interpolated(stack, np.clip(places, 0, np.array(stack.shape[:0:-1]) - 1))
        return np.maximum(values, 0)[:, np.argsort(images)]

    def residuals(self) -> np.ndarray:
        """Subtract what the tensors predict from the images at `measured.pixels`. Returns (n, images) in noise SDs."""
        signals, sigma = self.at(self.measured.pixels), self.measured.samples.values["sigma"][:, None]
        matrices = b_matrices(self.scan.b[self.indices], self.directions)
        decay = np.exp(-1e-3 * np.einsum("nij,mij->nm", self.tensors, matrices))
        unweighted = np.sum(signals * decay, axis=1, keepdims=True) / np.sum(decay**2, axis=1, keepdims=True)
        return (signals - unweighted * decay) / sigma
