"""The unsmoothed measures on each slice of the scan."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from ..cores import release_memory, thread_map
from ..field.angles import angles_from_fibers
from ..field.field import FiberField
from ..field.measures import WallTensors, clinical_transverse_angle, mean_helix
from ..motion.alignment import Alignment, crop_to_heart
from ..scan.noise import ScanNoise
from ..scan.scan import Scan
from .artefacts import (
    DETECTION,
    LossRegression,
    Neighbourhoods,
    find_artefacts,
    sheet_weights,
    squared_sheet_gaps,
    wall_has_sheetlets,
    without_loss,
)
from .samples import WallSamples, joined
from .tensors import VOXEL, Helix, PixelTensors, fit_pixels
from .wall import Probe, tensor_measures, without_sheetlets

RESTORED_LOSS = "restored_signal_loss"
"""The key in a field's `parameters` for the signal loss that was taken out of the images before it was fitted.
It is 0 where the fit has ruled a loss out."""


@dataclass(frozen=True, eq=False)
class SliceMeasures:
    """One slice, on the pixels of the image in which the heart lies nearest its usual place.

    number: the slice's.
    images: indices in the scan of its images in use, that image first.
    wall: (m, 2) column and row of the pixels whose centre is in the wall; positions: (m, 3) theirs in the anatomy.
    pixels: (n, 2) those of them that are mostly wall in enough images for a tensor; samples: their measures,
        which the pixels of an interpolated image share with the others of the same acquired pixel.
    """

    number: int
    images: np.ndarray
    wall: np.ndarray
    positions: np.ndarray
    pixels: np.ndarray
    samples: WallSamples


@dataclass(frozen=True, eq=False)
class ScanMeasures:
    """All slices that have an image in use.

    pixels: a sample for each acquired pixel. Beside the measures, the values hold its `slice`, its column and row in
        the scan (`pixel`) and as acquired (`cell`), its nearest `node`, its `tensor` in the wall's `frame`, and
        what `find_artefacts` and `shows_sheetlets` read and return.
    scan: the images that were measured, with any signal loss restored.
    loss: the apparent diffusivity of that loss in 10⁻³ mm²/s, or 0.
    loss_angle: the most that it, or the error of its estimate, has turned the field's fibers, in degrees.
    has_sheetlets: whether the wall's second and third eigenvalues differ.
    """

    slices: list[SliceMeasures]
    pixels: WallSamples
    scan: Scan
    loss: float = 0.0
    loss_angle: float = 0.0
    has_sheetlets: bool = False


def measure_scan(
    field: FiberField, scan: Scan, alignment: Alignment, probe: Probe, scan_field: FiberField | None = None
) -> ScanMeasures:
    """Measure every slice, and look for artefacts. Of the fields, only the mean helix against depth is used.

    probe: of the `field`'s ventricle. scan_field: as in `Measures`; the pixels are then measured in its wall.
    """
    release_memory()
    # A saved result keeps only this part of the images, and must give the same measures.
    cropped = crop_to_heart(scan, alignment, field.ventricle)[0]
    noise = ScanNoise.of(cropped, alignment.left_out)
    if scan_field is None:
        return _measure_wall(field, scan, alignment, noise, probe)
    scan_field = replace(scan_field, parameters=field.parameters)
    own = _measure_wall(scan_field, scan, replace(alignment, warps={}), noise, Probe(scan_field.ventricle))
    return _carried(own, alignment, probe)


def _carried(own: ScanMeasures, alignment: Alignment, probe: Probe) -> ScanMeasures:
    """Give the pixels the places and the segments to which the `alignment` takes them in the `probe`'s ventricle."""
    ventricle, slices, parts = probe.ventricle, [], []
    for one in own.slices:
        positions = alignment.positions(own.scan, one.images[0]).swapaxes(0, 1)

        def placed(samples: WallSamples, positions: np.ndarray = positions) -> WallSamples:
            node = probe.nearest(positions[*samples.values["pixel"].T], np.inf)
            around, along = ventricle.circumferential[node], ventricle.longitudinal[node]
            samples = replace(samples, circumferential=around, longitudinal=along, segment=ventricle.aha_segment[node])
            return replace(samples, values={**samples.values, "node": node})

        slices.append(replace(one, positions=positions[*one.wall.T], samples=placed(one.samples)))
        parts.append(placed(own.pixels.where(own.pixels.values["slice"] == one.number)))
    return replace(own, slices=slices, pixels=joined(parts))


def _measure_wall(field: FiberField, scan: Scan, alignment: Alignment, noise: ScanNoise, probe: Probe) -> ScanMeasures:
    ventricle = field.ventricle
    helices = {}
    for region in np.unique(ventricle.region).tolist():
        own = ventricle.region == region
        helices[region] = mean_helix(field.helix_angle[own], ventricle.depth[own], np.ones(own.sum()))
    slices, pixels = _measure_slices(scan, alignment, noise, probe, helices)
    release_memory()
    if not len(pixels):
        return ScanMeasures(slices, pixels, scan)

    loss, restored = 0.0, field.parameters.get(RESTORED_LOSS, 0.0)
    if restored or (RESTORED_LOSS not in field.parameters and LossRegression(pixels, ventricle).shows_loss()):
        # The correction for the helix's turn also amplifies the loss, so a second round takes back the excess.
        for _ in range(2):
            step = LossRegression(pixels, ventricle).loss()
            scan, loss = without_loss(scan, step, alignment.rotation @ ventricle.landmarks.axis), loss + step
            slices, pixels = _measure_slices(scan, alignment, noise, probe, helices)

    around = Neighbourhoods(
        [own.samples.values["cell"] for own in slices], [noise.acquired[own.number].spacing for own in slices]
    )
    values = {**pixels.values, **find_artefacts(pixels, around)}
    values["squared_sheet_gap"] = squared_sheet_gaps(pixels, around)
    has_sheetlets = wall_has_sheetlets(replace(pixels, values=values))
    pixels = replace(pixels, values=values if has_sheetlets else without_sheetlets(values))
    slices = [_on_scan_grid(own, scan, noise) for own in _sharing(slices, pixels)]
    # Adding k a aᵀ turns the first eigenvector by at most asin(k / (λ1 - λ2)) / 2.
    left_in = abs(loss - restored) / max(np.median(values["fiber_gap"] - values["sheet_gap"]), 1e-12)
    angle = np.degrees(np.arcsin(min(np.hypot(left_in, DETECTION.min_loss), 1))) / 2 if loss else 0.0
    return ScanMeasures(slices, pixels, scan, loss, float(angle), has_sheetlets)


def _measure_slices(
    scan: Scan, alignment: Alignment, noise: ScanNoise, probe: Probe, helices: dict[int, Helix]
) -> tuple[list[SliceMeasures], WallSamples]:
    """Measure the slices. Their samples are yet those of the acquired pixels, which are also returned together."""
    used = alignment.used
    members = [np.flatnonzero(used & (scan.slices == number)) for number in np.unique(scan.slices[used])]
    slices = thread_map(lambda images: _measure_slice(scan, alignment, noise, probe, images, helices), members)
    pixels = joined([own.samples for own in slices])
    return _sharing(slices, pixels), pixels


def _sharing(slices: list[SliceMeasures], pixels: WallSamples) -> list[SliceMeasures]:
    """Give each slice its part of the `pixels` of all, without a copy."""
    ends = pairwise(accumulate((len(own.samples) for own in slices), initial=0))
    return [replace(own, samples=pixels.at(slice(*rows))) for own, rows in zip(slices, ends, strict=True)]


def _measure_slice(
    scan: Scan, alignment: Alignment, noise: ScanNoise, probe: Probe, images: np.ndarray, helices: dict[int, Helix]
) -> SliceMeasures:
    shifts = alignment.shifts[images]
    images = images[np.argsort(np.linalg.norm(shifts - np.median(shifts, axis=0), axis=1), kind="stable")]
    first, ventricle = scan.images[images[0]], probe.ventricle
    positions = alignment.positions(scan, images[0])
    node = probe.nearest(positions)
    depth = probe.depth(positions, node)
    inside = (depth >= 0) & (depth <= 1) & ~probe.past_base(positions, node)
    wall, node = np.argwhere(inside)[:, ::-1], node[inside]

    # Of an interpolated image, only the pixel nearest to each acquired one is fitted.
    places, spacing = noise.places(first, wall), noise.acquired[first.slice].spacing
    cells = np.rint(places).astype(int)
    offsets = ((places - cells) * spacing / first.spacing).round(2)
    central = np.all((offsets > -0.5) & (offsets <= 0.5), axis=1)
    pixels, samples = [], []
    for region, helix in helices.items():
        own = np.flatnonzero(central & (ventricle.region[node] == region))
        fit = fit_pixels(scan, alignment, noise, probe, images, wall[own], helix)
        nodes = node[own[fit.kept]]
        pixels.append(wall[own[fit.kept]])
        weights = spacing.prod() * first.thickness * fit.purity**2
        around, along = ventricle.circumferential[nodes], ventricle.longitudinal[nodes]
        labels = ventricle.aha_segment[nodes], ventricle.region[nodes]
        place = {"node": nodes, "slice": np.full(len(nodes), first.slice), "pixel": pixels[-1]}
        place |= {"cell": cells[own[fit.kept]], "wall_thickness": probe.thickness[nodes], "frame": probe.frame[nodes]}
        values = _pixel_values(fit, Neighbourhoods([place["cell"]], [spacing], breadth=2.5), scan.exact_b) | place
        # A dense volume has millions of pixels, whose images had no more digits than these.
        values = {name: own.astype(np.int32 if own.dtype.kind == "i" else np.float32) for name, own in values.items()}
        samples.append(WallSamples(weights, fit.depth, around, along, *labels, values))
    return SliceMeasures(first.slice, images, wall, positions[inside], np.concatenate(pixels), joined(samples))


def _on_scan_grid(own: SliceMeasures, scan: Scan, noise: ScanNoise) -> SliceMeasures:
    """Give each of the wall's pixels the sample of the acquired pixel that it lies in."""
    cells = np.rint(noise.places(scan.images[own.images[0]], own.wall)).astype(int)
    corner = cells.min(axis=0, initial=0)
    rows = np.full(cells.max(axis=0, initial=0) - corner + 1, -1)
    rows[*(own.samples.values["cell"] - corner).T] = np.arange(len(own.samples))
    found = rows[*(cells - corner).T]
    if np.count_nonzero(found >= 0) == len(own.samples):  # as acquired, so each sample has its one pixel already
        return own
    return replace(own, pixels=own.wall[found >= 0], samples=own.samples.at(found[found >= 0]))


def _pixel_values(fit: PixelTensors, around: Neighbourhoods, exact_b: bool) -> dict[str, np.ndarray]:
    frame = np.broadcast_to(np.eye(3), fit.tensor.shape)
    eigenvalues, eigenvectors = np.linalg.eigh(fit.tensor)
    fiber = eigenvectors[..., 2]
    return {
        "helix_angle": np.degrees(angles_from_fibers(frame, fiber)[0]),
        "ta": clinical_transverse_angle(frame, fiber),
        **tensor_measures(
            WallTensors(fit.tensor, fiber, _noise_in_anisotropy(fit, eigenvalues, around)), exact_b=exact_b
        ),
        "snr": fit.signal / fit.sigma,
        "sigma": fit.sigma,
        "weighted_signal": fit.weighted_signal,
        "md_error": fit.md_error,
        "md_weight": np.clip(fit.reference_purity / fit.purity, 1e-3, 1) ** 2,
        "raw_fa": WallTensors(fit.tensor, fiber).fa,
        "tensor": fit.tensor,
        "noise": fit.noise,
        "sheet_gap": eigenvalues[:, 1] - eigenvalues[:, 0],
        "sheet_weight": sheet_weights(eigenvalues[:, 1] - eigenvalues[:, 0], fit.noise),
        "fiber_gap": eigenvalues[:, 2] - eigenvalues[:, 0],
    }


def _noise_in_anisotropy(fit: PixelTensors, eigenvalues: np.ndarray, around: Neighbourhoods) -> np.ndarray:
    """Attribute to noise (n,) the share of each pixel's squared anisotropy that it has in the neighbourhood.

    Subtracting each pixel's expected noise instead would leave many near zero, whose roots lower the mean.
    """
    squares = 3 * eigenvalues.var(axis=1)
    # A pixel with next to no signal has a variance that would swamp its neighbours' evidence.
    usual = VOXEL.max_variance * np.median(fit.noise) if len(squares) else 0.0
    weights = (fit.purity * np.minimum(usual / np.maximum(fit.noise, 1e-30), 1)) ** 2
    total, excess = around.sums([weights, weights * (squares - fit.noise)])
    return fit.noise * squares / np.maximum(np.maximum(excess / total, 0) + 0.8 * fit.noise, 1e-12)
