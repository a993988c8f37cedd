"""The usual analysis: a tensor in each wall voxel after in-plane registration, and nothing between the slices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from scipy.special import ndtr

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...field.field import FiberField, interpolate_frames, nearest_nodes
from ...meshes.locator import Locator
from ...messages import Note
from ...motion.alignment import Alignment
from ...progress import Progress, silent, within
from ...scan.noise import Noise, ScanNoise
from ...scan.planes import pixel_indices
from ...scan.scan import Scan
from ...signal.tensor_fit import TensorModel, to_tensors, to_vectors
from ..wall_grid import mean_coordinates, wall_coordinates
from .rule import fit_rule

_NEIGHBOURS = 4


@dataclass(frozen=True)
class VoxelTensors:
    """How each voxel's tensor is fitted and weighted. The values are round, and set by judgement."""

    nominal_md: float = 1.4  # 10⁻³ mm²/s, usual in vivo; it stands in for the MD of a scan with one b-value
    eigenvalue_range: tuple[float, float] = (0.1, 4.0)  # times the typical MD; clipped so that logarithms exist
    purity_power: int = 4  # a voxel's weight is its share of wall to this power, which halves it at 84 % wall
    variance_floor: float = 0.5  # times the median variance; it is added so that no lucky voxel dominates
    min_voxels: int = 10  # a scan with fewer is refused
    min_right_voxels: int = 100  # a right wall with fewer gets the rule
    depth_stretch: float = 1.5  # how much more a step across the wall counts than one along it, in `voxelwise`


VOXELS = VoxelTensors()


@dataclass(frozen=True, eq=False)
class SliceTensors:
    """The fitted voxels. Arrays have a row for each voxel whose centre lies in the wall.

    positions: (n, 3) in the anatomy's RAS mm.
    slice: its number. edges: (n, 3, 3) whose rows are the voxel's sides in mm, the slab's thickness last.
    region, coordinates: (n,) and (n, 3), as in `wall_coordinates`. The depth is the mean over the wall in the voxel,
        which near a surface is not that of its centre.
    logarithm: (n, 6) the matrix logarithm of the tensor along c, l and r, as `to_vectors` has it.
    weight: its weight in averages, which is less where it is noisy or holds other tissue.
    has_md: False if the scan has a single shell, so that the tensors' trace is only nominal.
    """

    positions: np.ndarray
    slice: np.ndarray
    edges: np.ndarray
    region: np.ndarray
    coordinates: np.ndarray
    logarithm: np.ndarray
    weight: np.ndarray
    has_md: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Slice:
    number: int
    images: np.ndarray
    model: TensorModel
    positions: np.ndarray
    edges: np.ndarray
    signals: np.ndarray
    noise: Noise


def fit_slices(scan: Scan, ventricle: Ventricle, alignment: Alignment, progress: Progress = silent) -> SliceTensors:
    """Fit the voxels' tensors. A slice lies at its images' mean position, and each is moved only within the plane."""
    wall = ventricle.locator
    if ventricle.built_right_wall:
        wall = Locator(ventricle.points, ventricle.tetrahedra[~ventricle.is_built[ventricle.tetrahedra].any(axis=1)])
    directions, numbers = alignment.directions(scan), np.unique(scan.slices)
    noise = ScanNoise.of(scan, alignment.left_out)
    slices, undetermined = [], []
    for done, number in enumerate(numbers):
        progress("Registering within the slices", 0.5 * done / len(numbers))
        images = np.flatnonzero(alignment.used & (scan.slices == number))
        if not len(images):
            continue
        model = TensorModel(scan.b[images], directions[images])
        pixels, positions, edges, signals = _registered(scan, alignment, images, wall)
        if len(positions) and model.sees_directions:
            slices.append(
                _Slice(number, images, model, positions, edges, signals, noise.at(scan.images[images[0]], pixels))
            )
        elif len(positions):
            undetermined.append(str(number))
    if sum(len(part.positions) for part in slices) < VOXELS.min_voxels:
        raise InputError(
            "No slice that shows the wall has six different directions in use, which a tensor per voxel needs. "
            "Check that the scan and the anatomy belong together, or use the default method, which pools the slices."
        )

    measured_md = _typical_md(scan, slices)
    md = measured_md or VOXELS.nominal_md
    level = float(np.median([np.nanmedian(part.signals) for part in slices]))
    slices = [replace(part, signals=part.model.without_gaps(part.signals, md)) for part in slices]
    fits = []
    for done, part in enumerate(slices):
        progress("Fitting a tensor in each voxel", 0.5 + 0.4 * done / len(slices))
        fits.append(part.model.fit(part.signals / level, part.noise.with_sd(part.noise.sd / level), md))
    tensors, variance = (np.concatenate(column) for column in zip(*fits, strict=True))

    counts = [len(part.positions) for part in slices]
    positions = np.concatenate([part.positions for part in slices])
    edges = np.repeat(np.array([part.edges for part in slices], dtype=np.float32), counts, axis=0)
    at = wall.matrix(positions)[0]
    frames = interpolate_frames(at, ventricle)
    eigenvalues, axes = np.linalg.eigh(frames @ tensors @ frames.transpose(0, 2, 1))
    rises = np.einsum("nij,nj->ni", edges, at @ ventricle.depth_gradient)
    coordinates = mean_coordinates(at, wall_coordinates(ventricle))
    coordinates[:, 0], share = _wall_part(coordinates[:, 0], np.linalg.norm(rises, axis=1) / np.sqrt(12))
    notes = []
    if not measured_md:
        notes.append(Note("single_b_value", "The scan has a single b-value, which gives fibers but no MD or FA."))
    if undetermined:
        text = f"Slices with too few directions for a tensor per voxel are left out: {', '.join(undetermined)}."
        notes.append(Note("slices_left_out", text))
    return SliceTensors(
        positions,
        np.repeat([part.number for part in slices], counts),
        edges,
        ventricle.region[nearest_nodes(at)],
        coordinates,
        to_vectors(_compose(np.log(np.clip(eigenvalues, *np.multiply(md, VOXELS.eigenvalue_range))), axes)),
        share**VOXELS.purity_power / (variance + VOXELS.variance_floor * np.median(variance)),
        measured_md is not None,
        tuple(notes),
    )


def tensor_field(
    ventricle: Ventricle, voxels: SliceTensors, logarithm: np.ndarray, measured: np.ndarray, **parameters: object
) -> FiberField:
    """Make a field from the tensors' logarithms (nodes, 6) in the wall frame. Nodes not `measured` get the rule."""
    eigenvalues, axes = np.linalg.eigh(to_tensors(logarithm))
    axes = ventricle.frame.transpose(0, 2, 1) @ axes
    eigenvalues = np.exp(eigenvalues)
    fiber = np.where(measured[:, None], axes[:, :, 2], fit_rule(ventricle).fiber)
    least, middle, most = np.median(eigenvalues[measured], axis=0)
    across = (least + middle) / 2
    ruled = across * np.eye(3) + (most - across) * fiber[:, :, None] * fiber[:, None, :]
    return FiberField(
        ventricle,
        fiber,
        tensor=np.where(measured[:, None, None], _compose(eigenvalues, axes), ruled) if voxels.has_md else None,
        measured=measured,
        parameters={"voxels": len(voxels.weight), **parameters},
        notes=voxels.notes,
    )


def _registered(scan: Scan, alignment: Alignment, images: np.ndarray, wall: Locator) -> tuple[np.ndarray, ...]:
    """Resample a slice's images at its wall voxels.

    Returns their columns and rows (n, 2), positions (n, 3), sides (3, 3) and signals (n, images).
    """
    first = scan.images[images[0]]
    affines = np.array([alignment.affine(scan, index) for index in images])
    warps = [np.broadcast_to(alignment.warps.get(index, 0.0), (*first.pixels.shape, 3)) for index in images]
    mean = affines.mean(axis=0)
    axes, positions = mean[:3, :3], replace(first, affine=mean).positions() + sum(warps) / len(warps)
    near = np.all((positions >= wall.points.min(axis=0)) & (positions <= wall.points.max(axis=0)), axis=-1)
    near[near] = wall.cells(positions[near]) >= 0
    signals = np.empty((near.sum(), len(images)), dtype=np.float32)
    for column, (index, affine, warp) in enumerate(zip(images, affines, warps, strict=True) if near.any() else ()):
        places = pixel_indices(affine, positions[near] - warp[near]).T
        values = map_coordinates(scan.images[index].pixels, places.T, order=3, mode="nearest")
        shown = np.all((places > -0.5) & (places < np.array(near.shape) - 0.5), axis=1)
        signals[:, column] = np.where(shown, values, np.nan)
    kept = np.count_nonzero(signals > 0, axis=1) >= max(6, len(images) // 2)
    return np.argwhere(near)[kept, ::-1], positions[near][kept], (axes * [1, 1, first.thickness]).T, signals[kept]


def _typical_md(scan: Scan, slices: list[_Slice]) -> float | None:
    """Estimate MD from how the images' median signal falls with b; None if no slice has two shells."""
    slopes = []
    for part in slices:
        medians = np.median(np.nan_to_num(part.signals), axis=0)
        if np.ptp(scan.shells[part.images]) and medians.max() > 0:
            logarithms = np.log(np.maximum(medians, 1e-3 * medians.max()))
            slopes.append(-np.polyfit(1e-3 * scan.b[part.images], logarithms, 1)[0])
    return max(float(np.median(slopes)), 0.05) if slopes else None


def _wall_part(depth: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean depth (n,) of the wall in each voxel, and the wall's share (n,) of the voxel.

    The depth in a voxel is taken as normal, with the mean `depth` and the SD `spread`. The wall is its part in [0, 1].
    """
    spread = np.maximum(spread, 1e-3)
    low, high = -depth / spread, (1 - depth) / spread
    share = ndtr(high) - ndtr(low)
    return depth + spread * (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / (np.sqrt(2 * np.pi) * share), share


def _compose(eigenvalues: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return (axes * eigenvalues[:, None, :]) @ axes.transpose(0, 2, 1)


def fit_voxelwise(scan: Scan, ventricle: Ventricle, alignment: Alignment, progress: Progress = silent) -> FiberField:
    """Interpolate the nodes within a slice's slab from its voxels. The others get the rule, and are not `measured`."""
    voxels = fit_slices(scan, ventricle, alignment, within(progress, 0, 0.9))
    progress("Placing the voxels on the mesh", 0.9)
    measured = _in_slabs(ventricle, voxels)
    if not measured.any():
        raise InputError("No node of the mesh lies within a slice. Use a smaller `mesh_size=`, or another method.")
    # The wall crosses a thick slab obliquely, so a node takes the voxels at its own depth, not those straight below it.
    stretch = VOXELS.depth_stretch / np.median(np.linalg.norm(ventricle.depth_gradient, axis=1))
    apart = 10 * stretch
    tree = KDTree(np.column_stack([voxels.positions, stretch * voxels.coordinates[:, 0], apart * voxels.region]))
    nodes = np.column_stack([ventricle.points, stretch * ventricle.depth, apart * ventricle.region])
    distances, nearest = tree.query(nodes[measured], _NEIGHBOURS)
    pixel = np.linalg.norm(voxels.edges[nearest[:, :1], 0], axis=-1)
    # This Gaussian has the variance of bilinear interpolation's tent.
    weights = voxels.weight[nearest] * np.exp(-3 * (distances**2 - distances[:, :1] ** 2) / pixel**2)
    logarithm = np.zeros((len(nodes), 6))
    logarithm[measured] = np.einsum("nk,nkj->nj", weights / weights.sum(axis=1)[:, None], voxels.logarithm[nearest])
    field = tensor_field(ventricle, voxels, logarithm, measured)
    ruled = np.average(~measured, weights=ventricle.node_volumes())
    text = f"The voxelwise method measures only within the slices: {ruled:.0%} of the wall has the rule's fibers."
    note = Note("wall_ruled", text)
    return replace(field, notes=(*field.notes, note)) if ruled >= 0.01 else field


def _in_slabs(ventricle: Ventricle, voxels: SliceTensors) -> np.ndarray:
    """Find the nodes within a slab, (nodes,) bool. It counts as at least a pixel thick, or nodes could miss it."""
    distance, nearest = KDTree(voxels.positions).query(ventricle.points, _NEIGHBOURS)
    sides = np.linalg.norm(voxels.edges[nearest], axis=-1)
    pixel, thickness = sides[..., :2].max(axis=-1), sides[..., 2]
    offsets = ventricle.points[:, None] - voxels.positions[nearest]
    height = np.abs(np.einsum("nkj,nkj->nk", offsets, voxels.edges[nearest, 2])) / thickness
    reach = np.maximum(thickness, pixel) / 2
    own_wall = voxels.region[nearest] == ventricle.region[:, None]
    return np.any(own_wall & (height <= 1.001 * reach) & (distance <= 1.5 * (reach + pixel)), axis=1)
