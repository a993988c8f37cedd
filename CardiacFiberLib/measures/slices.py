"""The unsmoothed measures on each slice of the scan."""

from dataclasses import dataclass

import numpy as np

from ..cores import thread_map
from ..field.angles import angles_from_fibers
from ..field.helix import mean_helix
from ..field.measures import WallTensors, clinical_transverse_angle
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .points import tensor_measures
from .probe import Probe
from .samples import WallSamples, joined
from .voxel_fit import Helix, PixelTensors, fit_pixels


@dataclass(frozen=True, eq=False)
class SliceMeasures:
    """One slice, on the pixels of the image in which the heart lies nearest its usual place.

    number: the slice's.
    images: indices in the scan of its images in use, that image first.
    wall: (m, 2) column and row of the pixels whose centre is in the wall; positions: (m, 3) theirs in the anatomy.
    pixels: (n, 2) those of them that are mostly wall in enough images for a tensor; samples: their measures.
    """

    number: int
    images: np.ndarray
    wall: np.ndarray
    positions: np.ndarray
    pixels: np.ndarray
    samples: WallSamples


def measure_slices(wall: WallSamples, scan: Scan, alignment: Alignment, probe: Probe) -> list[SliceMeasures]:
    """The measures of every slice that has an image in use. Of `wall`, only its mean helix profile is used."""
    parts = {int(region): wall.only("helix_angle").where(wall.region == region) for region in np.unique(wall.region)}
    helices = {region: mean_helix(own.values["helix_angle"], own.depth, own.weight) for region, own in parts.items()}
    used = alignment.used
    members = [np.flatnonzero(used & (scan.slices == number)) for number in np.unique(scan.slices[used])]
    return thread_map(lambda images: _measure(scan, alignment, probe, images, helices), members)


def _measure(
    scan: Scan, alignment: Alignment, probe: Probe, images: np.ndarray, helices: dict[int, Helix]
) -> SliceMeasures:
    shifts = alignment.shifts[images]
    images = images[np.argsort(np.linalg.norm(shifts - np.median(shifts, axis=0), axis=1), kind="stable")]
    first, ventricle = scan.images[images[0]], probe.ventricle
    positions = alignment.positions(scan, images[0])
    node = probe.nearest(positions)
    depth = probe.depth(positions, node)
    inside = (depth >= 0) & (depth <= 1) & ~probe.past_base(positions, node)
    wall, node = np.argwhere(inside)[:, ::-1], node[inside]

    pixels, samples = [], []
    for region, helix in helices.items():
        own = np.flatnonzero(ventricle.region[node] == region)
        fit = fit_pixels(scan, alignment, probe, images, wall[own], helix)
        nodes = node[own[fit.kept]]
        pixels.append(wall[own[fit.kept]])
        volumes = np.full(len(nodes), first.spacing.prod() * first.thickness)
        around, along = ventricle.circumferential[nodes], ventricle.longitudinal[nodes]
        labels = ventricle.aha_segment[nodes], ventricle.region[nodes]
        samples.append(WallSamples(volumes, fit.depth, around, along, *labels, _pixel_measures(fit, scan.exact_b)))
    return SliceMeasures(first.slice, images, wall, positions[inside], np.concatenate(pixels), joined(samples))


def _pixel_measures(fit: PixelTensors, exact_b: bool) -> dict[str, np.ndarray]:
    frame = np.broadcast_to(np.eye(3), fit.tensor.shape)
    fiber = np.linalg.eigh(fit.tensor)[1][..., -1]
    return {
        "helix_angle": np.degrees(angles_from_fibers(frame, fiber)[0]),
        "ta": clinical_transverse_angle(frame, fiber),
        **tensor_measures(WallTensors(fit.tensor, fiber, fit.noise), exact_b=exact_b),
        "snr": fit.snr,
    }
