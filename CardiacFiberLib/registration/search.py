"""A first position of each slice and image in the anatomy, to within a millimetre or two.

Images are compared with the anatomy by the orientations of their edges and by the helix. So no tissue needs to be flat,
or brighter than its neighbour, except that the cavity is darker than the wall once the blood is dephased.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, special

from ..cores import thread_map
from ..meshes.grid import principal_axis
from ..motion.slices import AlignedSlice, edge_field
from ..scan.scan import Scan
from ..signal.footprint import Contents, Footprint
from ..signal.geometry import ScanGeometry
from .edges import anisotropy_image, pattern_weights, pattern_within_wall
from .poses import SHIFT, Poses


@dataclass(frozen=True)
class SearchConstants:
    """The coarse search for the scan's offset from the anatomy."""

    focus_mm: float = 8.0  # around the ventricle; what lies further out may be the chest wall, which stands still
    dark_blood_b: float = 250.0  # s/mm², from which flowing blood gives no signal
    reach_mm: float = 30.0  # another depth of breath moves the heart by up to about 20 mm
    offset_scale_mm: float = 5.0  # of the heavy-tailed prior on that offset
    slice_offset_sd_mm: float = 2.5  # between breath-holds
    contour_per_nat_mm: float = 6.0  # this length of perfectly matching contour adds 1 to the log-likelihood
    helix_per_nat_mm2: float = 4.0  # likewise, this area of wall with the typical helix
    chance_match: float = 0.2  # contour that matches worse than this counts against a position
    level_sd_mm: float = 4.0  # between a slice's level and the one that its edges resemble most
    steepest_breathing: float = 4.0  # mm through the slice for each mm within it


SEARCH = SearchConstants()


_STRIDE = 2
"""Steps of a footprint's grid between the samples of a template."""


class Templates:
    """The edges of the anatomy at each level along one stack's normal.

    signed: (levels, across, down) complex, the edge field of a dark cavity. unsigned: the square of the edge field of
    both surfaces. Both are weighted so that their inner product with an image's field is a log-likelihood.
    """

    def __init__(self, footprint: Footprint, scale: float) -> None:
        self.footprint, self.pitch = footprint, _STRIDE * footprint.step
        table = np.moveaxis(footprint.blurred(np.full(2, 1.3 * self.pitch))[::_STRIDE, ::_STRIDE, ::_STRIDE], 2, 0)
        wall, cavity = table[..., 0], table[..., 1]
        inner, outer = (_gradient(fraction) for fraction in (-cavity, -cavity - wall))
        # The gradient's length, summed across an edge, is 1 for each pixel along it.
        per_pixel = self.pitch / (SEARCH.contour_per_nat_mm * scale)
        self.signed = per_pixel * inner
        self.unsigned = per_pixel * np.sum([edge**2 / (np.abs(edge) + 1e-6) for edge in (inner, outer)], axis=0)
        self._reach = round((SEARCH.reach_mm + 2 * SEARCH.slice_offset_sd_mm) * scale / self.pitch)
        self._shape = [fft.next_fast_len(size + 2 * self._reach) for size in wall.shape[1:]]
        self._spectra = fft.fft2(np.stack([self.signed, self.unsigned]).astype(np.complex64), self._shape).conj()
        self._helix = _helix_template(table) * self.pitch**2 / (SEARCH.helix_per_nat_mm2 * scale**2)
        self._helix_spectra = fft.rfft2(self._helix, self._shape).conj()

    def _edge_scores(self, aligned: AlignedSlice, b: float) -> "Scores":
        """Score every offset within reach of a slice's mean image, by its edges."""
        reach, heights, levels = self._reach, self.heights(aligned), self._levels(aligned)
        steps, axes = np.array([-1, 1, 1]) * self.pitch, self.footprint.axes[[2, 0, 1]]
        if not len(levels):
            return Scores(np.zeros((1, 1, 1), np.float32), np.zeros(3), steps, axes)
        field = self._fields(aligned, aligned.mean()[None], np.full(2, -reach * self.pitch), self._shape)[0]
        dark_blood = b >= SEARCH.dark_blood_b
        spectra = fft.fft2(np.stack([dark_blood * field, field**2]))
        match = fft.ifft2(self._spectra[0, levels] * spectra[0] + self._spectra[1, levels] * spectra[1]).real
        contour = (dark_blood * np.abs(self.signed[levels]) + np.abs(self.unsigned[levels])).sum(axis=(1, 2))
        values = match[:, : 2 * reach + 1, : 2 * reach + 1] - SEARCH.chance_match * contour[:, None, None]
        return Scores(values, np.array([heights[levels[0]], -reach * self.pitch, -reach * self.pitch]), steps, axes)

    def slice_scores(self, scan: Scan, aligned: AlignedSlice) -> tuple["Scores", "Scores"]:
        """Score every offset of a whole slice by its edges and its helix: a normal one, and a mirrored one."""
        edges = self._edge_scores(aligned, scan.b[aligned.images[aligned.is_main]].mean())
        if not len(levels := self._levels(aligned)):
            return edges, edges
        components = np.moveaxis(anisotropy_image(scan, aligned), -1, 0)
        anisotropy, inside = self._resampled(aligned, components, np.full(2, -self._reach * self.pitch), self._shape)
        size = np.linalg.norm(anisotropy, axis=0)
        anisotropy *= inside / np.sqrt(size**2 + (1.5 * np.sum(size * inside) / max(inside.sum(), 1)) ** 2 + 1e-30)
        spectrum = np.einsum("sklij,kij->slij", self._helix_spectra[:, :, levels], fft.rfft2(anisotropy))
        even, odd = fft.irfft2(spectrum, self._shape)[..., : 2 * self._reach + 1, : 2 * self._reach + 1]
        return replace(edges, values=edges.values + even + odd), replace(edges, values=edges.values + even - odd)

    def level_scores(self, aligned: AlignedSlice, images: np.ndarray, b: float, offset: np.ndarray) -> np.ndarray:
        """Score a slice's `images` (k, rows, columns) at every level, at one `offset` (3,). Returns (k, levels)."""
        fields = self._fields(aligned, images, self.footprint.axes[:2] @ offset, self.signed.shape[1:])
        fields = fields.reshape(len(images), -1).conj()
        templates = np.hstack(
            [
                (b >= SEARCH.dark_blood_b) * self.signed.reshape(len(self.signed), -1),
                self.unsigned.reshape(len(self.signed), -1),
            ]
        )
        # A wider ring has more contour to match, which must not draw the images to its level.
        norms = np.linalg.norm(templates, axis=1)
        return (np.hstack([fields, fields**2]) @ templates.T).real * norms.max() / np.maximum(norms, 0.2 * norms.max())

    def heights(self, aligned: AlignedSlice) -> np.ndarray:
        """Compute the shift (levels,) along the normal that brings each level of the anatomy into a slice."""
        plane = aligned.positions().mean(axis=(0, 1)) @ self.footprint.axes[2]
        return plane - self.footprint.origin[2] - self.pitch * np.arange(len(self.signed))

    def _levels(self, aligned: AlignedSlice) -> np.ndarray:
        return np.flatnonzero(np.abs(self.heights(aligned)) <= self._reach * self.pitch)

    def _fields(self, aligned: AlignedSlice, images: np.ndarray, shift: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Compute the edge fields of a slice's `images` on the templates' grid, moved in plane by `shift` (2,) mm."""
        resampled, inside = self._resampled(aligned, images, shift, shape)
        # Fat can be several times brighter than the wall; the root keeps its edges from setting the scale.
        return edge_field(np.sqrt(np.maximum(resampled, 0)), 0.5, inside) * inside

    def _resampled(
        self, aligned: AlignedSlice, images: np.ndarray, shift: np.ndarray, shape: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Resample the images to that grid. Also returns where the grid lies inside them."""
        to_grid = self.footprint.axes[:2] @ aligned.affine[:3]
        to_image = np.linalg.inv(to_grid[:, :2])[::-1]
        start = to_image @ (self.footprint.origin[:2] + shift - to_grid[:, 3])
        width = np.sqrt(np.maximum(np.sum((to_image * self.pitch) ** 2, axis=1) - 1, 0) / 12)
        smooth = ndimage.gaussian_filter(images, width, axes=(1, 2))
        index = np.tensordot(to_image * self.pitch, np.indices(shape), 1) + start[:, None, None]
        inside = np.all((index >= 0) & (index <= np.array(images.shape[1:])[:, None, None] - 1), axis=0)
        return np.array([ndimage.map_coordinates(image, index, order=1, mode="nearest") for image in smooth]), inside


def _helix_template(table: np.ndarray) -> np.ndarray:
    """Tabulate a typical helix's traceless tensors (2, 5, levels, across, down).

    The first part is the same in a mirrored helix, and the second is negated.
    """
    in_wall = table[..., 0] > 0.05
    contents = Contents.from_means(table[in_wall], np.empty(0))
    pattern = contents.fractions[:, :1] * pattern_within_wall(contents.depth, contents.depth_spread)[:, None]
    weights, template = pattern_weights(contents.frame), np.zeros((2, 5, *in_wall.shape), np.float32)
    template[:, :, in_wall] = [(pattern.real * weights.real).T, (pattern.imag * weights.imag).T]
    return template


def _gradient(fraction: np.ndarray) -> np.ndarray:
    by_row, by_column = np.gradient(fraction, axis=(1, 2))
    return by_column + 1j * by_row


@dataclass(frozen=True, eq=False)
class Scores:
    """values: (levels, across, down) log-likelihoods of the shifts `first + index * steps` along the rows of `axes`."""

    values: np.ndarray
    first: np.ndarray
    steps: np.ndarray
    axes: np.ndarray

    def indices(self, shifts: np.ndarray) -> np.ndarray:
        """Convert RAS shifts (n, 3) to fractional indices (3, n)."""
        return ((shifts @ self.axes.T - self.first) / self.steps).T

    def with_slack(self, sd: float) -> np.ndarray:
        """Find the best value near each shift, less the penalty of a normal offset in plane with `sd` mm."""
        penalty = (np.arange(-4, 5) * self.steps[1] / sd) ** 2 / 2
        values = ndimage.grey_dilation(self.values, structure=-penalty[None, :, None], mode="nearest")
        return ndimage.grey_dilation(values, structure=-penalty[None, None], mode="nearest")

    def best_level(self, shift: np.ndarray, slack: float, sd: float) -> np.ndarray:
        """Move `shift` (3,) to its most probable level, under a normal prior of `sd` mm."""
        away = np.arange(-3, 3.01, 0.1)[:, None] * sd * self.axes[0]
        values = ndimage.map_coordinates(self.with_slack(slack), self.indices(shift + away), order=1)
        return shift + special.softmax(values - np.sum(away**2, axis=1) / (2 * sd**2)) @ away

    def best_near(self, shift: np.ndarray, sd: float) -> np.ndarray:
        """Find the most probable shift (3,) at the level of `shift`, under that same penalty."""
        index, grid = self.indices(shift[None])[:, 0], np.indices(self.values.shape[1:])
        plane = ndimage.map_coordinates(self.values, [np.full(grid.shape[1:], index[0]), *grid], order=1)
        away = (grid - index[1:, None, None]) * self.steps[1]
        posterior = plane - np.sum(away**2, axis=0) / (2 * sd**2)
        weights = np.exp(posterior - posterior.max())
        return shift + np.sum(away * weights, axis=(1, 2)) / weights.sum() @ self.axes[1:]


def search_offsets(
    geometry: ScanGeometry, templates: Sequence[Templates], slices: Sequence[AlignedSlice]
) -> np.ndarray:
    """Find each slice group's offset (groups, 3) in RAS mm: one for the whole scan, and a small one of its own."""
    scale, scan = geometry.wall.scale, geometry.scan
    slack = SEARCH.slice_offset_sd_mm * scale
    scores = thread_map(lambda each: templates[geometry.layout.stacks[each.images[0]]].slice_scores(scan, each), slices)
    _, handedness, common = _common_offset(geometry, scores[:: len(scores) // 16 + 1])
    offsets = []
    for each, (normal, mirrored) in zip(slices, scores, strict=True):
        own, shift = mirrored if handedness else normal, common
        if geometry.is_long_axis[each.images[0]]:
            # Its shape is the same on either side of the axis, but the direction of its mid-wall fibers is not.
            shift = own.best_level(shift, slack, 2 * slack)
        offsets.append(own.best_near(shift, slack))
    return np.array(offsets)


def search_scans(geometry: ScanGeometry, slices: Sequence[AlignedSlice], scans: Sequence[Scan]) -> np.ndarray:
    """Score the best offset of `scans` that differ from the geometry's only in their gradient directions."""
    stacks = geometry.layout.stacks
    templates = Templates(geometry.footprints[stacks[0]], geometry.wall.scale)
    parallel = [each for each in slices if stacks[each.images[0]] == stacks[0]]
    some = [parallel[k] for k in np.unique(np.array([1, 2]) * len(parallel) // 3)]
    return np.array(
        [_common_offset(geometry, [templates.slice_scores(scan, each) for each in some])[0] for scan in scans]
    )


def _common_offset(geometry: ScanGeometry, scores: Sequence[tuple[Scores, Scores]]) -> tuple[float, int, np.ndarray]:
    """Find the offset that suits all slices. Returns its log-posterior, 1 for a mirrored helix or 0, and it (3,)."""
    scale = geometry.wall.scale
    line = np.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, 31) * scale
    candidates = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3) @ geometry.footprints[0].axes
    total = np.tile(-3 * np.log1p(np.sum(candidates**2, axis=1) / (SEARCH.offset_scale_mm * scale) ** 2), (2, 1))
    for pair in scores:
        slack = [each.with_slack(SEARCH.slice_offset_sd_mm * scale) for each in pair]
        total += [ndimage.map_coordinates(values, pair[0].indices(candidates), order=1) for values in slack]
    handedness, best = np.unravel_index(np.argmax(total), total.shape)
    return float(total.max()), int(handedness), candidates[best]


def search_levels(poses: Poses, templates: Sequence[Templates], slices: Sequence[AlignedSlice]) -> np.ndarray:
    """Find how far each image has moved through its slice. Returns `poses.motion` with that added.

    One image shows its level badly. But breathing has one main direction, so the level is a multiple of the shift
    within the slice, and all images of a stack choose that one factor together. Each slice's own level is
    integrated out, or a slice that resembles another level would have the breathing take most of its images there.
    """
    geometry, motion = poses.geometry, poses.motion.copy()
    axis, path = geometry.wall.ventricle.landmarks.axis, None
    for stack, template in sorted(enumerate(templates), key=lambda each: -abs(each[1].footprint.axes[2] @ axis)):
        groups = [group for group, each in enumerate(slices) if geometry.layout.stacks[each.images[0]] == stack]
        images = np.concatenate([slices[group].images for group in groups])
        used = np.concatenate([slices[group].images[slices[group].used] for group in groups])
        direction = principal_axis(motion[used, SHIFT])
        factors = np.tan(np.linspace(-1, 1, 61) * np.arctan(SEARCH.steepest_breathing))
        offsets = np.linspace(-3, 3, 25) * SEARCH.level_sd_mm * geometry.wall.scale
        total = -np.log1p(factors**2)
        if path is not None:
            # A long-axis slice looks the same on either side of the axis, but the short-axis ones know the path.
            along, across = path @ direction, path @ template.footprint.axes[2]
            total -= ((across - factors * along) / 0.1) ** 2 / (1 + factors**2) / 2
        for group in groups[:: len(groups) // 8 + 1]:
            each, offset = slices[group], poses.offsets[group]
            members = np.flatnonzero(each.is_main & each.used)[:32]
            if not len(members):
                continue
            match = template.level_scores(
                each, each.pixels[members], geometry.scan.b[each.images[members]].mean(), offset
            )
            levels = poses.levels(each.images[members], each.affine[:3, 3])
            own = np.tile(-(np.linspace(-3, 3, len(offsets)) ** 2) / 2, (len(factors), 1))
            for row, level, along in zip(match, levels, motion[each.images[members], SHIFT] @ direction, strict=True):
                heights = offset @ template.footprint.axes[2] - level + factors[:, None] * along + offsets
                own += np.interp(heights, template.heights(each)[::-1], row[::-1])
            total += special.logsumexp(own, axis=1)
        through = factors @ special.softmax(total) * template.footprint.axes[2]
        motion[images, SHIFT] += np.outer(motion[images, SHIFT] @ direction, through)
        path = (direction + through) / np.linalg.norm(direction + through) if path is None else path
    return motion
