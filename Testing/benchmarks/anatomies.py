"""One heart's anatomy in the forms in which people have it."""

import numpy as np

from CardiacFiberLib.meshes.mesh import HEXAHEDRON, Mesh
from CardiacFiberLib.simulation.heart import WALL, label_image, to_world


def mask_on_slices(heart, scan):
    """The wall alone, on the pixels of a scan's evenly spaced slices: labels (i, j, k) and their affine."""
    firsts = [scan.images[index] for index in np.unique(scan.slices, return_index=True)[1]]
    masks = [(heart.label(image.positions().reshape(-1, 3)) == WALL).reshape(image.pixels.shape) for image in firsts]
    affine = firsts[0].affine.copy()
    affine[:3, 2] = firsts[1].affine[:3, 3] - affine[:3, 3] if len(firsts) > 1 else affine[:3, 2] * firsts[0].thickness
    return np.transpose(masks).astype(np.uint8), affine


def between_slices(scan, points):
    """(n,) bool: the points between the outer slices, or near the middle of a single one, which shows no taper."""
    normal = scan.images[0].normal
    heights = [image.affine[:3, 3] @ normal for image in scan.images]
    margin = scan.images[0].thickness / 4 if np.ptp(heights) < 1e-3 else 0
    return (points @ normal >= min(heights) - margin) & (points @ normal <= max(heights) + margin)


def cine_stack(heart, thickness):
    return label_image(heart, (1.4, 1.4, thickness), short_axis=True)


def hexahedra(heart, size):
    """The wall as cubes of this size."""
    labels, affine = label_image(heart, size, short_axis=True)
    corners = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])
    nodes, cells = np.unique(
        (np.argwhere(labels == WALL)[:, None] + corners).reshape(-1, 3), axis=0, return_inverse=True
    )
    return Mesh.from_cells(to_world(affine, nodes - 0.5), cells.reshape(-1, 8), HEXAHEDRON)
