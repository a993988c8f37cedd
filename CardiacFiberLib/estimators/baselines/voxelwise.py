"""The usual analysis: a tensor in each voxel, and nothing between the slices."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...field.field import FiberField
from ...motion.alignment import Alignment
from ...progress import Progress, silent, within
from ...scan.scan import Scan
from .constants import VOXELS
from .slice_tensors import SliceTensors, fit_slices, tensor_field

_NEIGHBOURS = 4


def fit_voxelwise(scan: Scan, ventricle: Ventricle, alignment: Alignment, progress: Progress = silent) -> FiberField:
    """Interpolate the nodes within a slice's slab from its voxels. The others get the rule, and are not `measured`."""
    voxels = fit_slices(scan, ventricle, alignment, within(progress, 0, 0.9))
    progress("Placing the voxels on the mesh", 0.9)
    measured = _in_slabs(ventricle, voxels)
    if not measured.any():
        raise InputError("No node of the mesh lies within a slice. Use a smaller --mesh-size, or another method.")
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
    note = f"The voxelwise method measures only within the slices: {ruled:.0%} of the wall has the rule's fibers."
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
