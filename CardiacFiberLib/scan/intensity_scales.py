"""Whether the images of a slice are on one intensity scale, without which their ratio is no diffusion weighting."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .scan import Image, Scan
from .series import Source, cluster
from .summary import b_values, counted


@dataclass(frozen=True)
class Relaxation:
    """Myocardium between 1.5 and 3 T. Times are in ms."""

    t1: float = 1300.0
    t2: float = 45.0
    # A change in the signal's logarithm of this size moves MD by 3.5 % in the usual protocols, within its interval.
    tolerance: float = 0.02


MYOCARDIUM = Relaxation()


def common_scale(
    slices: Sequence[Sequence[Image]], sources: Mapping[Image, Source], notes: list[str]
) -> dict[Image, float]:
    """Find the factors that put each slice's images on the scale that holds most of its diffusion weighting.

    An image that has no factor cannot be compared with the others, and a note says why.
    """
    factors: dict[Image, float] = {}
    lost: list[Image] = []
    causes: set[str] = set()
    for images in slices:
        differences = _differences([sources[image] for image in images])
        scales = defaultdict(list)
        for index, image in enumerate(images):
            scales[tuple(ranks[index] for ranks in differences.values())].append(image)
        own = _linked(list(scales.values())) if differences else dict.fromkeys(images, 1.0)
        factors |= own
        if len(own) < len(images):
            lost += [image for image in images if image not in own]
            causes |= set(differences)
    if lost:
        notes.append(
            f"{counted(len(lost), 'image')} at b = {b_values(Scan(tuple(lost)))} s/mm² could not be compared with the "
            f"others, because the series differ in {' and in '.join(sorted(causes))}. They were left out. A slice that "
            "is left with one b-value gives fibers, but no MD or FA."
        )
    if any(factor != 1 for factor in factors.values()):
        notes.append("Series on different intensity scales were brought to one, by the b-value that they share.")
    return factors


def _differences(sources: Sequence[Source]) -> dict[str, list]:
    """Find what scales the signal and differs between the sources. Returns, for each cause, a label for each source."""
    settings = [(one.repetition_time or None, one.echo_time or None, one.flip_angle or None) for one in sources]
    repetition, echo, flip = np.abs(np.array(settings, float)).T
    log_signals = {
        "repetition time": np.log(-np.expm1(-repetition / MYOCARDIUM.t1)),
        "echo time": -echo / MYOCARDIUM.t2,
        "flip angle": np.log(np.abs(np.sin(np.radians(flip)))),
    }
    labels: dict[str, list] = {
        cause: cluster(logs.tolist(), MYOCARDIUM.tolerance)
        for cause, logs in log_signals.items()
        if np.isfinite(logs).all()
    }
    labels["their intensity scale (for Philips, export them with private tags kept)"] = [one.gain for one in sources]
    return {cause: values for cause, values in labels.items() if len(set(values)) > 1}


def _linked(scales: list[list[Image]]) -> dict[Image, float]:
    """Measure each scale's factor in the main one's lowest shell.

    The factor differs a little between tissues. That cancels only if the scale has its own ratio between shells, or if
    there is no such ratio at all. Any other scale is left out.
    """
    images = [image for scale in scales for image in scale]
    shell = dict(zip(images, Scan(tuple(images)).shells.tolist(), strict=True))
    main = max(scales, key=lambda scale: sum(image.b for image in scale))
    main_shells = {shell[image] for image in main}

    def level(scale: list[Image]) -> float:
        reference = [image.pixels for image in scale if shell[image] == min(main_shells)]
        return float(np.median([pixels[np.isfinite(pixels)].sum() for pixels in reference]))

    factors = dict.fromkeys(main, 1.0)
    for scale in scales:
        shells = {shell[image] for image in scale}
        is_alike = min(main_shells) in shells and (len(shells) > 1) == (len(main_shells) > 1)
        if is_alike and min(level(main), level(scale)) > 0:
            factors |= dict.fromkeys(scale, level(main) / level(scale))
    return factors
