"""A first position of each slice in the anatomy, to within a millimetre or two.

A slice's mean image is compared with the anatomy's surfaces by the orientations of its edges alone. So no tissue needs
to be flat, or brighter than its neighbour, except that the cavity is darker than the wall once the blood is dephased.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..forward.footprint import Contents, Footprint
from ..forward.geometry import ScanGeometry
from ..motion.orientation import edge_field
from ..motion.slices import AlignedSlice
from ..scan.scan import Scan
from .constants import SEARCH
from .helix_pattern import anisotropy_image, pattern_weights, pattern_within_wall
from .poses import SHIFT, Poses

_STRIDE = 2
"""Steps of a footprint's grid between the samples of a template."""
_DARK_BLOOD = 250.0
"""The b-value in s/mm² from which flowing blood gives no signal."""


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

    def scores(self, scan: Scan, aligned: AlignedSlice) -> tuple["Scores", "Scores"]:
        """Score every offset of a slice within reach, for a normal and for a mirrored helix."""
        footprint, reach, dark_blood = self.footprint, self._reach, _has_dark_blood(scan.b, aligned)
        heights = self.heights(aligned)
        levels = np.flatnonzero(np.abs(heights) <= reach * self.pitch)
        steps, axes = np.array([-1, 1, 1]) * self.pitch, footprint.axes[[2, 0, 1]]
        if not len(levels):
            return (Scores(np.zeros((1, 1, 1), np.float32), np.zeros(3), steps, axes),) * 2
        corner = np.full(2, -reach * self.pitch)
        field = self.fields(aligned, aligned.mean()[None], corner, self._shape)[0]
        spectrum = dark_blood * self._spectra[0, levels] * fft.fft2(field) + self._spectra[1, levels] * fft.fft2(
            field**2
        )
        match = fft.ifft2(spectrum)[:, : 2 * reach + 1, : 2 * reach + 1].real.copy()
        contour = (dark_blood * np.abs(self.signed[levels]) + np.abs(self.unsigned[levels])).sum(axis=(1, 2))
        first = np.array([heights[levels[0]], -reach * self.pitch, -reach * self.pitch])
        match -= SEARCH.chance_match * contour[:, None, None]

        anisotropy, inside = self._resampled(
            aligned, np.moveaxis(anisotropy_image(scan, aligned), -1, 0), corner, self._shape
        )
        size = np.linalg.norm(anisotropy, axis=0)
        anisotropy *= inside / np.sqrt(size**2 + (1.5 * np.mean(size, where=inside)) ** 2 + 1e-30)
        spectrum = np.einsum("sklij,kij->slij", self._helix_spectra[:, :, levels], fft.rfft2(anisotropy))
        even, odd = fft.irfft2(spectrum, self._shape)[..., : 2 * reach + 1, : 2 * reach + 1]
        return Scores(match + even + odd, first, steps, axes), Scores(match + even - odd, first, steps, axes)

    def heights(self, aligned: AlignedSlice) -> np.ndarray:
        """(levels,) the shift along the normal that brings each level of the anatomy into a slice."""
        plane = aligned.positions().mean(axis=(0, 1)) @ self.footprint.axes[2]
        return plane - self.footprint.origin[2] - self.pitch * np.arange(len(self.signed))

    def fields(self, aligned: AlignedSlice, images: np.ndarray, shift: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Compute the edge fields of a slice's `images` on the templates' grid, moved in plane by `shift` (2,) mm."""
        resampled, inside = self._resampled(aligned, images, shift, shape)
        # Fat can be several times brighter than the wall; the root keeps its edges from setting the scale.
        return edge_field(np.sqrt(np.maximum(resampled, 0)), 0.5, inside) * inside

    def _resampled(
        self, aligned: AlignedSlice, images: np.ndarray, shift: np.ndarray, shape: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The images on that grid, and where the grid lies inside them."""
        to_grid = self.footprint.axes[:2] @ aligned.affine[:3]
        to_image = np.linalg.inv(to_grid[:, :2])[::-1]
        start = to_image @ (self.footprint.origin[:2] + shift - to_grid[:, 3])
        width = np.sqrt(np.maximum(np.sum((to_image * self.pitch) ** 2, axis=1) - 1, 0) / 12)
        smooth = ndimage.gaussian_filter(images, width, axes=(1, 2))
        index = np.tensordot(to_image * self.pitch, np.indices(shape), 1) + start[:, None, None]
        inside = np.all((index >= 0) & (index <= np.array(images.shape[1:])[:, None, None] - 1), axis=0)
        return np.array([ndimage.map_coordinates(image, index, order=1, mode="nearest") for image in smooth]), inside


def _helix_template(table: np.ndarray) -> np.ndarray:
    """(2, 5, levels, across, down) a typical helix's traceless tensors: what mirroring keeps, and what it negates."""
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
        """(3, n) fractional indices of RAS shifts (n, 3)."""
        return ((shifts @ self.axes.T - self.first) / self.steps).T

    def with_slack(self, sd: float) -> np.ndarray:
        """The best value near each shift, less the penalty of a normal offset in plane with `sd` mm."""
        penalty = (np.arange(-4, 5) * self.steps[1] / sd) ** 2 / 2
        values = ndimage.grey_dilation(self.values, structure=-penalty[None, :, None], mode="nearest")
        return ndimage.grey_dilation(values, structure=-penalty[None, None], mode="nearest")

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
    scores = [templates[geometry.layout.stacks[each.images[0]]].scores(scan, each) for each in slices]
    line = np.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, 31) * scale
    candidates = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3) @ geometry.footprints[0].axes
    total = np.tile(-3 * np.log1p(np.sum(candidates**2, axis=1) / (SEARCH.offset_scale_mm * scale) ** 2), (2, 1))
    for pair in scores[:: len(scores) // 16 + 1]:
        total += [ndimage.map_coordinates(each.with_slack(slack), each.indices(candidates), order=1) for each in pair]
    handedness, best = np.unravel_index(np.argmax(total), total.shape)
    return np.array([pair[handedness].best_near(candidates[best], slack) for pair in scores])


def search_levels(poses: Poses, templates: Sequence[Templates], slices: Sequence[AlignedSlice]) -> np.ndarray:
    """Find how far each image has moved through its slice. Returns `poses.motion` with that added.

    One image shows its level badly. But breathing has one main direction, so the level is a multiple of the shift
    within the slice, and all images of a stack choose that one factor together.
    """
    geometry, motion = poses.geometry, poses.motion.copy()
    for stack, template in enumerate(templates):
        groups = [group for group, each in enumerate(slices) if geometry.layout.stacks[each.images[0]] == stack]
        images = np.concatenate([slices[group].images for group in groups])
        used = np.concatenate([slices[group].images[slices[group].used] for group in groups])
        direction = np.linalg.eigh(motion[used, SHIFT].T @ motion[used, SHIFT])[1][:, -1]
        factors = np.tan(np.linspace(-1, 1, 61) * np.arctan(SEARCH.steepest_breathing))
        offsets = np.linspace(-4, 4, 9) * geometry.wall.scale
        total = np.zeros((len(factors), len(offsets))) - np.log1p(factors**2)[:, None]
        for group in groups[:: len(groups) // 8 + 1]:
            each, offset = slices[group], template.footprint.axes @ poses.offsets[group]
            members = np.flatnonzero(each.shells == each.main_shell)[:32]
            fields = template.fields(each, each.pixels[members], offset[:2], template.signed.shape[1:])
            fields = fields.reshape(len(members), -1).conj()
            match = (fields**2 @ template.unsigned.reshape(len(template.signed), -1).T).real
            if _has_dark_blood(geometry.scan.b, each):
                match += (fields @ template.signed.reshape(len(template.signed), -1).T).real
            levels = poses.levels(each.images[members], each.affine[:3, 3])
            for row, level, along in zip(match, levels, motion[each.images[members], SHIFT] @ direction, strict=True):
                heights = offset[2] - level + factors[:, None] * along + offsets
                total += np.interp(heights, template.heights(each)[::-1], row[::-1])
        weights = np.exp((total - total.max()) / 4).sum(axis=1)
        through = (factors @ weights / weights.sum()) * (motion[images, SHIFT] @ direction)
        motion[images, SHIFT] += np.outer(through, template.footprint.axes[2])
    return motion


def _has_dark_blood(b: np.ndarray, aligned: AlignedSlice) -> bool:
    return bool(b[aligned.images[aligned.shells == aligned.main_shell]].mean() >= _DARK_BLOOD)
