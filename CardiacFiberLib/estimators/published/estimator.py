"""The maximum likelihood fiber estimator of Nagler et al., Med Image Anal 2017, section 2.4."""

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...field.angles import fibers_from_angles
from ...field.field import FiberField, interpolate_frames
from ...meshes.locator import Locator
from ...messages import Note
from ...motion.alignment import Alignment
from ...progress import Progress, silent, within
from ...scan.scan import Scan
from ...signal.tensor_fit import b_matrices
from ..baselines.rule import fit_rule
from .likelihood import Attenuations
from .operators import CHOICES, Lifting, Voxels, fit_unweighted, wall_voxels, without_outliers
from .search import Search


def fit_published(
    scan: Scan,
    ventricle: Ventricle,
    alignment: Alignment,
    *,
    patches: int = 9,
    phi_max: float = 20.0,
    fixed_patches: tuple[int, int] | None = None,
    threshold: float | None = None,
    progress: Progress = silent,
) -> FiberField:
    """Fit the left wall's fibers by the paper's Steps 1 to 8. A right wall gets the rule.

    patches: Π, the finest patch level. At level k, a surface has k patches around and k - 1 along it.
    phi_max: the bound on the transverse angle, in degrees.
    fixed_patches: the levels (k_h, k_t) of the helix and transverse angle, in place of the pair with the least AICc.
    threshold: per rad², in place of that of section 2.5. Hessian eigenvectors with smaller eigenvalues are held fixed.
    """
    progress("Finding the wall's voxels", 0.0)
    lifting = Lifting(ventricle)
    wall = Locator(ventricle.points, lifting.tetrahedra)
    reference, weighted = (_read_voxels(scan, alignment, wall, lowest) for lowest in (True, False))
    last = fixed_patches or (patches, patches)
    operators = []
    for level in range(1, max(patches, *last) + 1):
        progress("Lifting the patches", 0.05 + 0.1 * level / max(patches, *last))
        operators.append(lifting.operator(level))
    threshold_level = int(np.clip(len(np.unique(scan.slices[weighted.image])) - 1, 1, patches))

    progress("Fitting the unweighted signal", 0.15)
    signal, signal_aicc = fit_unweighted(reference, lifting, operators[:patches], threshold_level)
    attenuation = weighted.gray / np.maximum(weighted.interpolation @ signal, 1e-30)
    possible = (attenuation >= 0) & (attenuation <= 1)
    if possible.mean() < 0.5:
        raise InputError(
            "In most of the wall the diffusion-weighted images are brighter than those of the lowest b-value. "
            "Check that the b-values belong to these images, and that all images share one intensity scale."
        )
    weighted = weighted.select(possible)
    depth = weighted.interpolation @ ventricle.depth
    data = Attenuations(
        attenuation[possible].astype(np.float32),
        _weighting(scan, alignment, ventricle, reference, weighted),
        (depth - depth**2).astype(np.float32),
    )
    search = Search(data, lifting, [weighted.interpolation @ operator for operator in operators], np.radians(phi_max))
    if threshold is None:
        progress("Finding the threshold", 0.2)
        threshold = search.threshold(threshold_level)
    fits = search.fit_all(last, threshold, within(progress, 0.25, 1.0))

    chosen = last if fixed_patches else min(fits, key=lambda pair: fits[pair].aicc)
    fit = fits[chosen]
    beta, along, across, sigma = fit.constants.tolist()
    helix = (1 + beta * (ventricle.depth - ventricle.depth**2)) * (operators[chosen[0] - 1] @ fit.helix)
    fiber = fibers_from_angles(ventricle.frame, helix, operators[chosen[1] - 1] @ fit.transverse)
    left = ventricle.region == LEFT_WALL
    levels = range(1, len(operators) + 1)
    return FiberField(
        ventricle,
        np.where(left[:, None], fiber, fit_rule(ventricle).fiber),
        measured=left,
        arrays={"unweighted_signal": np.where(left, signal, np.nan)},
        parameters={
            "patches": list(chosen),
            "aicc_map": [[_finite(fits[h, t].aicc) if (h, t) in fits else None for t in levels] for h in levels],
            "diffusivities": [along, across],
            "beta": beta,
            "sigma": sigma,
            "helix_corners": np.degrees(fit.helix).tolist(),
            "transverse_corners": np.degrees(fit.transverse).tolist(),
            "threshold": float(threshold),
            "free_directions": fit.free,
            "voxels": len(data.values),
            "unweighted_aicc": [_finite(value) for value in signal_aicc],
            "unweighted_patches": int(np.argmin(signal_aicc)) + 1,
        },
        notes=_notes(not fixed_patches and patches in chosen, patches, weighted.share, left.all()),
    )


def _read_voxels(scan: Scan, alignment: Alignment, wall: Locator, lowest: bool) -> Voxels:
    """Collect the wall's voxels: of the reference images, which have the `lowest` b-value, or of all others."""
    if scan.shells.max() == 0:
        raise InputError(
            f"All images have about the same b-value ({scan.b.mean():.0f} s/mm²), and the published method needs "
            "a lower one as its reference. Add the images of b = 0 or of a low b-value."
        )
    images = np.flatnonzero(alignment.used & ((scan.shells == 0) == lowest))
    voxels = wall_voxels(scan, alignment, images, wall) if len(images) else None
    if voxels is None or len(voxels.gray) < CHOICES.min_voxels or np.median(voxels.gray) <= 0:
        raise InputError(
            f"The {'reference' if lowest else 'diffusion-weighted'} images that are in use show next to nothing of "
            "the left wall. Check that the scan and the anatomy belong together, and which images were rejected."
        )
    return without_outliers(voxels, scan.shells)


def _weighting(
    scan: Scan, alignment: Alignment, ventricle: Ventricle, reference: Voxels, weighted: Voxels
) -> np.ndarray:
    """Compute `Attenuations.weighting`. The reference's b-matrix is the mean over its voxels, as its signal is."""
    matrices = b_matrices(1e-3 * scan.b, alignment.directions(scan))
    matrices -= matrices[reference.image].mean(axis=0)
    frames = interpolate_frames(weighted.interpolation, ventricle)
    local = frames @ matrices[weighted.image] @ frames.transpose(0, 2, 1)
    return np.ascontiguousarray(local[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]].T, dtype=np.float32)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _notes(at_edge: bool, patches: int, share: float, left_only: bool) -> tuple[str, ...]:
    notes = []
    if at_edge:
        text = (
            f"The AICc is least at the finest patch level, Π = {patches}, so finer patches may fit better. "
            "Raise `patches=` to see."
        )
        notes.append(Note("finest_patches", text))
    if share < 1:
        text = f"The published method fitted a random {100 * share:.2g} % of the wall's voxels."
        notes.append(Note("voxel_subset", text))
    if not left_only:
        text = "The published method fits the left wall only. The right wall's fibers come from the rule."
        notes.append(Note("right_wall_ruled", text))
    return tuple(notes)
