"""The anatomy that every method works on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes

if TYPE_CHECKING:
    from .surfaces import WallSurfaces

LEFT_WALL = 1
RIGHT_WALL = 2


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The points (3,), in RAS mm, that orient the ventricle.

    base, apex: the ends of the long axis.
    rv_insertion: the anterior insertion of the right ventricle.
    rv_source: where that came from: "anatomy", "orientation" or "user".
    """

    base: np.ndarray
    apex: np.ndarray
    rv_insertion: np.ndarray
    rv_source: str

    @property
    def axis(self) -> np.ndarray:
        """(3,) unit vector from the apex to the base."""
        return (self.base - self.apex) / np.linalg.norm(self.base - self.apex)


@dataclass(frozen=True, eq=False)
class Tissues:
    """Signed distances, in mm and negative inside, to the smooth surfaces of what an image of the heart shows.

    affine: (4, 4), from an array index (i, j, k, 1) to RAS mm; isotropic, with a margin around the heart.
    distances: float32 arrays of one shape, true within two voxels of each surface and of the right sign
        elsewhere. "wall" (the left wall, as meshed) and "cavity" (all that it encloses) are always there;
        "right_cavity" and "right_wall" where the anatomy shows them.
    open_ends: whether the wall goes on unseen past the apical and the basal end of these arrays' wall, as when
        it was drawn on a few slices.
    slice_step: mm between the thick slices that the surfaces were interpolated from; 0 for a volume or a mesh.
    """

    affine: np.ndarray
    distances: Mapping[str, np.ndarray]
    open_ends: tuple[bool, bool] = (False, False)
    slice_step: float = 0.0


@dataclass(frozen=True, eq=False)
class Roi:
    """A region of interest: its label's `number`, its `name`, and the mask (nodes,) of the nodes that it holds.

    ring_nodes: in a completed fit, the same mask for the ring in which the region is measured.
    """

    number: int
    name: str
    nodes: np.ndarray
    ring_nodes: np.ndarray | None = None

    @property
    def title(self) -> str:
        """Its name with its number, such as "2 Scar" or "label 2"."""
        return self.name if self.name.lower() == f"label {self.number}" else f"{self.number} {self.name}"


@dataclass(frozen=True, eq=False)
class Ventricle:
    """A tetrahedral wall with its coordinates. Arrays have one row per node, apart from `tetrahedra`.

    points: (nodes, 3) in RAS mm.
    tetrahedra: (cells, 4), each with positive volume.
    depth: 0 on the endocardium to 1 on the epicardium, linear in path length.
    circumferential: in [0, 1), from the anterior RV insertion along c: anterior, lateral, inferior, septal.
    longitudinal: 0 at the apex, or at the apical rim of a ring, to 1 at the base.
    frame: (nodes, 3, 3), whose rows are the orthonormal c, l and r: r outward, l towards the base, c = l x r.
    aha_segment: 1 to 17; 0 in the right wall and where the level in the ventricle is unknown.
    region: LEFT_WALL or RIGHT_WALL. The right wall's depth runs from its own endocardium, and its other two
        coordinates continue the left wall's.
    closed_apex: False for a ring.
    built_right_wall: the thickness in mm of a right wall that was built around the blood; 0 for one that was drawn, or
        for none. Its position is assumed, so nothing is measured in it.
    tissues: None once read back from a result, which does not store them.
    notes: what the user should know about the anatomy. They reach the result, so they name no patient or path.
    levels: for a ring, where its ends lie in the ventricle, from 0 at the apex to 1 at the base; None if unknown.
    grid: the label image's shape (i, j, k) and its affine from (i, j, k, 1) to RAS mm; None for a mesh.
    outline_sd: in mm, of surfaces that were found automatically; 0 where the anatomy does not state it.
    rois: the regions of interest, which may overlap. A wall that was drawn with several labels has one for each.
    surfaces: those that were meshed; None once read back from a result.
    added: the mask of the nodes by which a ring was completed to a whole ventricle; None if it was not.
    """

    points: np.ndarray
    tetrahedra: np.ndarray
    depth: np.ndarray
    circumferential: np.ndarray
    longitudinal: np.ndarray
    frame: np.ndarray
    aha_segment: np.ndarray
    region: np.ndarray
    landmarks: Landmarks
    closed_apex: bool = True
    tissues: Tissues | None = None
    notes: tuple[str, ...] = ()
    levels: tuple[float, float] | None = None
    grid: tuple[tuple[int, ...], np.ndarray] | None = None
    outline_sd: float = 0.0
    built_right_wall: float = 0.0
    rois: tuple[Roi, ...] = ()
    surfaces: "WallSurfaces | None" = None
    added: np.ndarray | None = None

    def __repr__(self) -> str:
        shape = "with its apex" if self.closed_apex else "a ring"
        return f"<Ventricle: {shape}, {len(self.points):,} nodes, {self.cell_volumes.sum() / 1000:.3g} ml of wall>"

    @cached_property
    def locator(self) -> Locator:
        """Finds points in the wall."""
        return Locator(self.points, self.tetrahedra)

    @cached_property
    def is_built(self) -> np.ndarray:
        """The mask (nodes,) of a right wall that was built around the blood."""
        return (self.region == RIGHT_WALL) & (self.built_right_wall > 0)

    @cached_property
    def radius(self) -> float:
        """The RMS distance in mm of the nodes from their centre: about 35 in humans."""
        return float(np.sqrt(self.points.var(axis=0).sum()))

    @cached_property
    def cell_volumes(self) -> np.ndarray:
        """(cells,) in mm³."""
        return signed_volumes(self.points, self.tetrahedra)

    @cached_property
    def depth_gradient(self) -> np.ndarray:
        """(nodes, 3) per mm, in float32. Each node's comes from the cells that lie wholly in its own wall."""
        from ..meshes.laplace import LinearElements

        regions = self.region[self.tetrahedra.T]
        return LinearElements(self.points, self.tetrahedra[np.all(regions == regions[0], axis=0)]).gradient(self.depth)

    @cached_property
    def added_share(self) -> float:
        """The share of the wall's volume that was `added`."""
        return 0.0 if self.added is None else float(np.average(self.added, weights=self.node_volumes()))

    def node_volumes(self) -> np.ndarray:
        """Return each node's share (nodes,) of the wall in mm³. These are the weights of any mean over the wall."""
        return np.bincount(self.tetrahedra.ravel(), np.repeat(self.cell_volumes / 4, 4), len(self.points))
