"""A scan's voxel shapes on one wall, and its pixels at their places in that wall."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..cores import thread_map
from ..motion.layout import Layout, image_axes, main_shell_of
from ..scan.scan import Scan
from .attenuation import VoxelDepths, traceless_weights
from .constants import APPEARANCE
from .footprint import Contents, Footprint, VoxelTable
from .pixels import Pixels
from .texture import TextureBasis, TextureGrid
from .wall import SurfaceGrid, WallLookup


@dataclass(frozen=True, eq=False)
class ScanGeometry:
    """What does not change while a scan is fitted to a wall. `footprints` has one entry for each stack."""

    scan: Scan
    layout: Layout
    wall: WallLookup
    surface_grid: SurfaceGrid
    footprints: tuple[Footprint, ...]

    @classmethod
    def of(cls, scan: Scan, wall: WallLookup) -> "ScanGeometry":
        layout = Layout.of(scan)
        leaders = [scan.images[index] for index in np.unique(layout.stacks, return_index=True)[1]]
        footprints = tuple(Footprint(wall, image_axes(image), image.thickness) for image in leaders)
        return cls(scan, layout, wall, SurfaceGrid.of(wall.ventricle, wall.region), footprints)

    @cached_property
    def shows_level(self) -> bool:
        """Whether the wall changes along the slices' normals. One that was drawn on a single slice does not."""
        return any(
            footprint.facing[2] >= np.sin(np.radians(APPEARANCE.min_taper_degrees)) ** 2
            and np.ptp(self.wall.points @ footprint.axes[2]) > 1.5 * footprint.thickness
            for footprint in self.footprints
        )

    @cached_property
    def axes(self) -> np.ndarray:
        """(images, 3, 3) whose rows run along each image's two sides and its normal."""
        return np.array([footprint.axes for footprint in self.footprints])[self.layout.stacks]

    @cached_property
    def is_long_axis(self) -> np.ndarray:
        """(images,) bool: those that lie within 30° of the ventricle's long axis."""
        return np.abs(self.axes[:, 2] @ self.wall.ventricle.landmarks.axis) < 0.5

    @cached_property
    def shell_groups(self) -> np.ndarray:
        """(images,) numbers each shell of each slice group: `slice group * shells + shell`."""
        return self.layout.slice_groups * (self.scan.shells.max() + 1) + self.scan.shells

    @cached_property
    def main_groups(self) -> np.ndarray:
        """(images,) the shell group of the main shell in each image's slice group."""
        shells, groups = self.scan.shells, self.layout.slice_groups
        main = np.array([main_shell_of(shells[groups == group]) for group in range(groups.max() + 1)])
        return groups * (shells.max() + 1) + main[groups]

    @cached_property
    def group_b(self) -> np.ndarray:
        """(shell groups,) the mean b-value of each, in 10³ s/mm²."""
        return np.bincount(self.shell_groups, self.scan.b / 1000) / np.maximum(np.bincount(self.shell_groups), 1)

    @cached_property
    def main_of_group(self) -> np.ndarray:
        """(shell groups,) `main_groups` by shell group. A group without images is its own."""
        main = np.arange(self.shell_groups.max() + 1)
        main[self.shell_groups] = self.main_groups
        return main

    def pixel_sizes(self, stack: int) -> np.ndarray:
        """Return the mm (2,) between a stack's pixels, along the axes of its footprint."""
        image = self.scan.images[int(np.argmax(self.layout.stacks == stack))]
        return np.linalg.norm(self.footprints[stack].axes[:2] @ image.affine[:3, :2], axis=1)

    def voxel_tables(self, binning: int, *, moments: bool = True) -> tuple[VoxelTable, ...]:
        """Tabulate each stack's voxels, with `binning`² pixels averaged into one.

        No scanner excites a slab much thinner than its pixels. Such images are samples at points, as a phantom's are.
        """
        tables = []
        for stack, footprint in enumerate(self.footprints):
            sizes = self.pixel_sizes(stack)
            blur = APPEARANCE.blur_pixels if footprint.thickness > 0.6 * sizes.min() else 0.0
            tables.append(footprint.voxels(sizes * np.sqrt(blur**2 + binning**2 - 1), moments=moments))
        return tuple(tables)

    def texture_grid(self, binning: int) -> TextureGrid:
        """Lay out the knots of each slice group's texture."""
        finest = min(self.pixel_sizes(stack).min() for stack in range(len(self.footprints)))
        firsts = np.unique(self.layout.slice_groups, return_index=True)[1]
        return TextureGrid.around(self.wall, self.axes[firsts, :2], finest * binning)


@dataclass(frozen=True, eq=False)
class Samples:
    """Pixels at their places in the anatomy. Arrays have a row, or a column, for each of the n pixels.

    points: (n, 3) the pixels' centres in the anatomy.
    directions: (images, 3) the gradient directions as the anatomy sees them.
    breathing: (images,) mm along the main direction of breathing, from the slice's mean position.
    """

    geometry: ScanGeometry
    pixels: Pixels
    tables: tuple[VoxelTable, ...]
    points: np.ndarray
    directions: np.ndarray
    breathing: np.ndarray

    @cached_property
    def contents(self) -> Contents:
        runs = self.pixels.runs_by(self.geometry.layout.stacks)
        pieces = [(stack, piece) for stack, run in runs.items() for piece in np.array_split(self.points[run], 4)]
        parts = thread_map(lambda each: Contents.from_means(*self.tables[each[0]].sample(each[1])), pieces)
        return Contents(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Contents)))

    @cached_property
    def cell(self) -> np.ndarray:
        """(n,) each pixel's cell of the surface grid."""
        return self.geometry.surface_grid.cell_at(self.contents.circumferential, self.contents.longitudinal)

    @cached_property
    def depths(self) -> VoxelDepths:
        return VoxelDepths.of(self.contents.depth, self.contents.depth_spread)

    @cached_property
    def b(self) -> np.ndarray:
        """(n,) in 10³ s/mm²."""
        return (self.geometry.scan.b / 1000).astype(np.float32)[self.pixels.image]

    @cached_property
    def is_main(self) -> np.ndarray:
        """(n,) bool: the pixel belongs to its slice's main shell, from which the texture is learnt."""
        return (self.geometry.shell_groups == self.geometry.main_groups)[self.pixels.image]

    @cached_property
    def direction_in_wall(self) -> np.ndarray:
        """(3, n) the gradient's components along c, l and r."""
        along = self.directions.astype(np.float32).T[:, self.pixels.image]
        return np.einsum("ijn,jn->in", self.contents.frame.transpose(1, 2, 0), along)

    @cached_property
    def neighbour_weights(self) -> np.ndarray:
        """(5, n) the log-attenuation of tissue beside the wall, for a unit of each of `Myocardium.neighbours`.

        It fades where a voxel holds too little wall to have a frame.
        """
        return -self.b * np.minimum(self.contents.fractions[:, 0] * 30, 1) * traceless_weights(*self.direction_in_wall)

    @cached_property
    def fractions(self) -> np.ndarray:
        """(tissues + 1, n) the share of each tissue, and of the surroundings."""
        return with_surroundings(self.contents.fractions)

    @cached_property
    def texture_shares(self) -> np.ndarray:
        """(3, n) the shares of the texture that belong to the wall, and to what lies inside and outside it."""
        wall, blood = self.fractions[0], self._blood()
        own = (np.float32(APPEARANCE.wall_texture) * wall) ** 2
        share = own / (own + (1 - wall) ** 2)
        inside = (1 - share) * np.minimum(blood / np.maximum(1 - wall, 1e-3), 1)
        return np.stack([share, inside, 1 - share - inside])

    @cached_property
    def is_inside(self) -> np.ndarray:
        """(n,) bool: most of the pixel's blood is that which this wall encloses."""
        return self.fractions[1] >= self._blood() / 2

    @cached_property
    def texture_basis(self) -> TextureBasis:
        groups = self.geometry.layout.slice_groups[self.pixels.image]
        return self.geometry.texture_grid(self.pixels.binning).basis(self.points, groups)

    def _blood(self) -> np.ndarray:
        return self.fractions[:-1][self.geometry.wall.is_blood].sum(axis=0)


def with_surroundings(fractions: np.ndarray) -> np.ndarray:
    """Add to the tissues' `fractions` (n, tissues) what they leave of each voxel. Returns (tissues + 1, n)."""
    shares = np.empty((fractions.shape[1] + 1, len(fractions)), np.float32)
    shares[:-1] = fractions.T
    shares[-1] = np.maximum(1 - shares[:-1].sum(axis=0), 0)
    return shares
