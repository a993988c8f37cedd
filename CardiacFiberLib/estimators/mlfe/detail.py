"""What only a dense, still volume can show: the fibers' detail down to the mesh's own spacing.

Each voxel gets a tensor of its own. What that differs from the smooth model is regressed on the mesh's nodes, across
both walls and their junctions, with as much smoothing as predicts held-out voxels best.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...anatomy.ventricle import Ventricle
from ...cores import thread_map
from ...meshes.grid import sample
from ...motion.alignment import Alignment
from ...motion.coarsening import Coarsening
from ...scan.noise import estimate_noise
from ...scan.planes import sample_image
from ...scan.scan import Scan
from ...signal.solving import conjugate_gradients
from ...signal.tensor_fit import TensorModel, to_tensors, to_vectors
from ...signal.wall import WallLookup


@dataclass(frozen=True)
class DetailConstants:
    """The regression of a dense volume's voxel tensors on the mesh. Chosen by judgement."""

    smoothings: tuple[float, ...] = (0.003, 0.03, 0.3, 3.0, 30.0)  # weights of an edge's difference, in typical voxels
    held_out: float = 0.2  # the share of the voxels on which the smoothing is chosen
    voxel_size: float = 0.55  # of the nodes' spacing; smaller voxels are averaged first
    min_depth: float = 0.3  # pixels by which a voxel's centre must lie within the wall
    min_shift: float = 0.2  # pixels; an image that moved less is not resampled
    min_voxels: int = 2000


DETAIL = DetailConstants()


@dataclass(frozen=True, eq=False)
class Detail:
    """tensor: (nodes, 3, 3) in RAS and 10⁻³ mm²/s. variances: (nodes, 2) of the fiber's direction, in rad².
    voxels: (nodes,) how many voxels lie around each node."""

    tensor: np.ndarray
    variances: np.ndarray
    voxels: np.ndarray


def add_detail(
    scan: Scan, alignment: Alignment, walls: list[WallLookup], tensor: np.ndarray, variances: np.ndarray
) -> Detail | None:
    """Refine the smooth model's `tensor` and `variances`; None if too few voxels lie wholly within the `walls`."""
    ventricle = walls[0].ventricle
    volumes = ventricle.node_volumes()
    spacing = float(volumes.mean() ** (1 / 3))
    typical_md = float(np.median(np.trace(tensor, axis1=1, axis2=2))) / 3
    has_md = typical_md > 0.01
    found = _voxel_tensors(scan, alignment, walls, DETAIL.voxel_size * spacing, typical_md if has_md else 1.0)
    if found is None:
        return None
    positions, measured, noise = found

    at = sparse.csr_array(ventricle.locator.matrix(positions)[0])
    residual = to_vectors(measured) - at @ to_vectors(tensor)
    if not has_md:
        residual[:, :3] -= residual[:, :3].mean(axis=1, keepdims=True)
    weights = 2 / (1 + noise / np.median(noise))
    neighbours = _neighbours(ventricle)
    # The small diagonal lets the detail fade where no voxel lies.
    penalty = sparse.diags_array(1.02 * neighbours.sum(axis=1)) - neighbours

    held = np.random.default_rng(0).random(len(positions)) < DETAIL.held_out
    losses = []
    for smoothing in DETAIL.smoothings:
        trial = _regress(at[~held], weights[~held], residual[~held, 3:], smoothing * penalty)
        losses.append(weights[held] @ np.sum((residual[held, 3:] - at[held] @ trial) ** 2, axis=1))
    smoothing = DETAIL.smoothings[int(np.argmin(losses))]
    change = _regress(at, weights, residual, smoothing * penalty)
    tensor = tensor + to_tensors(change)

    def around(values: np.ndarray) -> np.ndarray:
        at_nodes = at.T @ values
        return at_nodes + neighbours @ at_nodes / 4

    # The voxels' scatter about the field is their noise, which averages out, and detail finer than the mesh.
    values, vectors = np.linalg.eigh(to_tensors(at @ to_vectors(tensor)))
    turning = np.einsum("nik,nij,nj->nk", vectors[:, :, :2], to_tensors(residual - at @ change), vectors[:, :, 2])
    gaps = values[:, 2] - values[:, :2].mean(axis=1)
    gaps = np.maximum(gaps, np.median(gaps) / 2)
    voxels = around(np.ones(len(positions)))
    scatter, thermal = (around(part / gaps**2) for part in (np.mean(turning**2, axis=1), noise / 10))
    total = 2 * np.maximum(scatter - thermal, 0) + thermal / np.maximum(at.sum(axis=0), 0.5)
    return Detail(tensor, (total[:, None] + variances) / (voxels[:, None] + 1), voxels)


def _voxel_tensors(
    scan: Scan, alignment: Alignment, walls: list[WallLookup], size: float, typical_md: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Fit a tensor to each voxel within the walls.

    Returns positions (n, 3) in the anatomy, tensors (n, 3, 3), and the summed variance (n,) of their anisotropic parts.
    """
    coarse = Coarsening.of(scan, size, alignment.left_out)
    images, source = coarse.scan.images, coarse.first_members()
    used = np.bincount(coarse.owner, alignment.used) > 0
    directions = coarse.scan.directions @ alignment.rotation
    noises, parts = estimate_noise(coarse.scan, set(np.flatnonzero(~used).tolist())), []
    for number in np.unique(coarse.scan.slices[used]):
        members = np.flatnonzero(used & (coarse.scan.slices == number))
        first = images[members[0]]
        middle = np.median(alignment.shifts[source[members]], axis=0)
        offsets = (alignment.shifts[source[members]] - middle) @ np.linalg.inv(first.affine[:3, :3]).T
        in_plane = np.abs(offsets[:, 2]) < first.thickness / 2
        members, offsets = members[in_plane], offsets[in_plane]
        model = TensorModel(coarse.scan.b[members], directions[members])
        if not len(members) or not model.sees_directions:
            continue
        points = first.positions().reshape(-1, 3)
        places = (points - middle - alignment.centre) @ alignment.rotation + alignment.centre
        if (warp := alignment.warps.get(int(source[members[0]]))) is not None:
            places += sample_image(warp, scan.images[source[members[0]]].affine, points)
        inside = (
            np.min([wall.distances(places, 1)[0] for wall in walls], axis=0) < -DETAIL.min_depth * first.spacing.max()
        )
        pixels = np.argwhere(inside.reshape(first.pixels.shape)).T
        # A shift far below a pixel is more likely the registration's noise, and not worth the blur of resampling.
        offsets[np.abs(offsets) < DETAIL.min_shift] = 0
        if pixels.size:
            signals = [sample(images[k].pixels, pixels.T + o[1::-1]) for k, o in zip(members, offsets, strict=True)]
            parts.append((model, places[inside], np.column_stack(signals), noises[number][*pixels]))
    if sum(len(places) for _, places, *_ in parts) < DETAIL.min_voxels:
        return None
    level = float(np.median([np.median(signals) for _, _, signals, _ in parts]))
    fits = thread_map(lambda p: p[0].fit(p[2] / level, p[3].with_sd(p[3].sd / level), typical_md), parts)
    tensors, variances = zip(*fits, strict=True)
    return np.concatenate([places for _, places, *_ in parts]), np.concatenate(tensors), np.concatenate(variances)


def _neighbours(ventricle: Ventricle) -> sparse.csr_array:
    """Build the mesh's adjacency matrix (nodes, nodes)."""
    pairs = ventricle.tetrahedra[:, np.triu_indices(4, 1)].transpose(1, 0, 2).reshape(2, -1)
    edges = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(ventricle.points),) * 2)
    return (edges + edges.T).sign()


def _regress(at: sparse.csr_array, weights: np.ndarray, values: np.ndarray, penalty: sparse.csr_array) -> np.ndarray:
    """Find the node values (nodes, k) whose interpolation `at` the voxels best fits their `values` (n, k)."""
    weighted = sparse.csr_array(at.T * weights)
    system = sparse.csr_array(weighted @ at + penalty)
    jacobi, loads = sparse.diags_array(1 / system.diagonal()), (weighted @ values).T
    return np.column_stack([conjugate_gradients(system.dot, load, jacobi.dot, 1e-3, maxiter=60) for load in loads])
