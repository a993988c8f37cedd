"""A heart for the scanner from any fiber field."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..anatomy.ventricle import Landmarks, Tissues
from ..errors import InputError
from ..field.samples import Samples, Source, load_field, load_samples
from ..meshes.grid import unit
from .heart import LEFT_BLOOD, RIGHT_BLOOD, RIGHT_WALL, WALL, heart_pose, myocardial_tensors, to_heart, to_world
from .phantom import IN_VIVO_DIFFUSIVITIES

LabelImage = tuple[np.ndarray, np.ndarray]
"""Labels 1 to 4 as in `Heart.label`, and the (4, 4) affine from an array index to RAS mm."""

_VOXELS_ALONG_HEART = 100


class FieldHeart:
    """A `Heart` with the fibers of a field: a `FiberField`, a result folder, or a mesh with a `fiber` array.

    labels: the tissues. Without them the wall is the field's mesh, and blood is what that encloses.
    landmarks: to plan the slices on. Without them they are the field's own, or found from its mesh.

    The wall gets `diffusivities` and sheetlets in its plane. A field's own tensors are not used.
    """

    def __init__(
        self,
        field: Source,
        labels: LabelImage | None = None,
        *,
        landmarks: Landmarks | None = None,
        diffusivities: tuple[float, float, float] = IN_VIVO_DIFFUSIVITIES,
    ) -> None:
        self.diffusivities = diffusivities
        self.samples = load_samples(field)
        landmarks = landmarks or load_field(self.samples).ventricle.landmarks
        septal = Rotation.from_rotvec(-np.pi / 3 * landmarks.axis).apply(landmarks.rv_insertion - landmarks.base)
        self.pose = heart_pose(landmarks.base, landmarks.axis, septal)
        tissues = self.samples.field.ventricle.tissues if self.samples.field else None
        self.labels = labels or (_from_tissues(tissues) if tissues else _from_mesh(self.samples, self.pose))
        self._grid, affine = _cropped(*self.labels)
        self._to_index = np.linalg.inv(affine)
        if labels:
            self._check_overlap(to_world(affine, np.argwhere(self._grid == WALL)))
        tissue = to_heart(self.pose, to_world(affine, np.argwhere(self._grid)))
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        margin = np.abs(self.pose[:3, :3].T @ affine[:3, :3]).max(axis=1) / 2
        self.extent = np.array([tissue.min(axis=0) - margin, tissue.max(axis=0) + margin])
        self._mixed = ndimage.maximum_filter(self._grid, 3) != ndimage.minimum_filter(self._grid, 3)
        self._shares = [ndimage.gaussian_filter((self._grid == k).astype(np.float32), 0.6) for k in range(5)]
        self._outward = _wall_normals(self._grid, spacing) @ self._to_index[:3, :3].astype(np.float32)

    def label(self, points: np.ndarray) -> np.ndarray:
        index, voxel = self._locate(points)
        labels, mixed = self._grid[voxel], self._mixed[voxel]
        # Between voxels of different labels the surface is interpolated, or the images would show the staircase.
        shares = [ndimage.map_coordinates(share, index[mixed].T, order=1, mode="nearest") for share in self._shares]
        labels[mixed] = np.argmax(shares, axis=0)
        return labels

    def tensor(self, points: np.ndarray) -> np.ndarray:
        normals = unit(self._outward[self._locate(points)[1]])
        return myocardial_tensors(self.samples.at(points)[0], normals, np.array(self.diffusivities), 0.0)

    def _locate(self, points: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        index = to_world(self._to_index, points)
        return index, tuple(np.clip(np.rint(index).astype(int), 0, np.array(self._grid.shape) - 1).T)

    def _check_overlap(self, wall: np.ndarray) -> None:
        covered = np.mean(self.samples.locator.cells(wall[:: 1 + len(wall) // 2000]) >= 0)
        if covered < 0.7:
            raise InputError(
                f"Only {covered:.0%} of the label image's wall (label {WALL}) lies in {self.samples.name}. "
                "Give the labels of the same heart, in the same place."
            )


def _cropped(labels: np.ndarray, affine: np.ndarray) -> LabelImage:
    """Crop the labels to their bounding box, with a margin of background."""
    if not np.any(labels == WALL) or not np.isin(labels, range(5)).all():
        raise InputError(
            "The label image of a simulation needs 1 for the left wall, and may only have 2 (left blood), "
            "3 (right blood) and 4 (right wall) besides. Renumber it, or leave it out."
        )
    box = ndimage.find_objects((labels > 0).astype(np.uint8))[0]
    moved = affine.copy()
    moved[:3, 3] = to_world(affine, np.array([side.start - 3 for side in box]))
    return np.pad(labels[box].astype(np.uint8), 3), moved


def _wall_normals(labels: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the gradient (..., 3), per index, of the distance from the left cavity or else from the middle."""
    inside = labels == LEFT_BLOOD
    if not inside.any():
        inside[tuple(np.argwhere(labels == WALL).mean(axis=0).astype(int))] = True
    distance = ndimage.distance_transform_edt(~inside, spacing) - ndimage.distance_transform_edt(inside, spacing)
    return np.stack(np.gradient(ndimage.gaussian_filter(distance.astype(np.float32), 1.5)), axis=-1)


def _from_tissues(tissues: Tissues) -> LabelImage:
    labels = np.zeros(tissues.distances["wall"].shape, dtype=np.uint8)
    order = {"right_cavity": RIGHT_BLOOD, "right_wall": RIGHT_WALL, "cavity": LEFT_BLOOD, "wall": WALL}
    for name, label in order.items():
        if name in tissues.distances:
            labels[tissues.distances[name] < 0] = label
    return labels, tissues.affine


def _from_mesh(samples: Samples, pose: np.ndarray) -> LabelImage:
    """Label a mesh on a short-axis grid. Blood is what the wall encloses in a plane; the right wall lies behind it."""
    local = to_heart(pose, samples.mesh.points)
    step = np.ptp(local, axis=0).max() / _VOXELS_ALONG_HEART
    low = local.min(axis=0) - 2.5 * step
    shape = np.ceil(np.ptp(local, axis=0) / step).astype(int) + 6
    affine = pose @ np.block([[step * np.eye(3), low[:, None]], [np.zeros(3), 1]])
    wall = samples.locator.cells(to_world(affine, np.indices(shape).reshape(3, -1).T)).reshape(shape) >= 0
    in_plane = ndimage.generate_binary_structure(2, 1)[:, :, None]
    pools = ndimage.label(ndimage.binary_fill_holes(wall, in_plane) & ~wall)[0]
    axis = np.clip(np.rint(-low[:2] / step).astype(int), 0, shape[:2] - 1)
    left = (pools > 0) & np.isin(pools, pools[axis[0], axis[1]])
    labels = np.select([wall, left, pools > 0], [WALL, LEFT_BLOOD, RIGHT_BLOOD]).astype(np.uint8)
    voxels = np.argwhere(wall)
    behind = np.zeros(len(voxels), dtype=bool)
    for fraction in np.linspace(0.3, 1, 30):
        nearer = np.rint(axis + fraction * (voxels[:, :2] - axis)).astype(int)
        behind |= labels[nearer[:, 0], nearer[:, 1], voxels[:, 2]] == RIGHT_BLOOD
    labels[tuple(voxels[behind].T)] = RIGHT_WALL
    return labels, affine
