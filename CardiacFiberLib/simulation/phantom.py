"""A left ventricle whose fibers and tensors are known everywhere: Nagler 2017, section 3.1, and its variants."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import InputError
from .heart import heart_pose, myocardial_tensors, to_heart, to_world, waves
from .shape import ANTERIOR_INSERTION, Coordinates, Shape

IN_VIVO_DIFFUSIVITIES = (2.05, 1.33, 0.97)
"""Eigenvalues in 10⁻³ mm²/s that give MD 1.45 and FA 0.36."""

STEAM_DIFFUSIVITIES = (1.86, 0.93, 0.51)
"""Those that a stimulated echo measures, whose water diffuses for a whole beat: MD 1.10 and FA 0.56."""

_FINE_WAVELENGTH_MM = 14.0


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """A round patch with a soft edge.

    angle: degrees from the anterior RV insertion: 30 anterior, 120 lateral, 210 inferior, 300 septal.
    level: 0 at the apex to 1 at the base.
    radius: mm.
    transmurality: the share of the wall that it takes, from the endocardium.
    thinning: the share of the wall's thickness that is lost.
    helix_factor: multiplies the helix angle.
    helix_loss: degrees by which the helix angle falls at the endocardium. The loss fades to nothing at the epicardium.
    disarray: degrees (RMS) by which both angles wander, over about the patch's radius.
    md_factor: multiplies MD. fa_factor: multiplies FA.
    """

    angle: float = 150.0
    level: float = 0.5
    radius: float = 16.0
    transmurality: float = 1.0
    thinning: float = 0.0
    helix_factor: float = 1.0
    helix_loss: float = 0.0
    disarray: float = 0.0
    md_factor: float = 1.0
    fa_factor: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.thinning < 1 and self.transmurality > 0 and self.radius > 0):
            raise InputError("A lesion needs a radius and a transmurality above 0, and a thinning from 0 to below 1.")

    @property
    def centre(self) -> tuple[float, float]:
        """Its ν and φ."""
        return float(np.arccos(self.level - 1)), float(ANTERIOR_INSERTION + np.radians(self.angle))


@dataclass(frozen=True, kw_only=True)
class Phantom:
    """A `Heart` in closed form. Angles are degrees, points RAS mm; the defaults are the paper's smooth phantom.

    endo_helix, epi_helix: at the base. They shrink quadratically to `apex_factor` times that at the apex.
    steepness: the paper's α, of the tanh that turns the helix across the wall; near 0 it turns evenly.
    perturbed: the paper's patch of flatter endocardial fibers (equation 23).
    transverse: the transverse angle at mid-wall, of opposite sign at the base and the apex.
    variation: RMS of a smooth regional change of the helix angle, drawn from `seed`.
    own_variation, own_seed: a second such change, for what sets one heart of a family apart.
    fine_variation: RMS of a change of both angles over a few mm, drawn from `seed`, which no smooth helix follows.
    diffusivities: the tensor's eigenvalues in 10⁻³ mm²/s. sheet_angle: E2A.
    sheet_patches: the width in mm of patches whose sheetlets lean one way or the other; 0 for one way everywhere.
    base, axis: the centre of the base, and the direction from apex to base.
    roll: turns the heart about its axis, from a septum that faces right and anterior.
    """

    shape: Shape = Shape()  # noqa: RUF009 (it is frozen)
    endo_helix: float = 72.0
    epi_helix: float = -60.0
    apex_factor: float = 2 / 3
    steepness: float = 1.5
    perturbed: bool = False
    transverse: float = 0.0
    variation: float = 0.0
    seed: int = 0
    own_variation: float = 0.0
    own_seed: int = 0
    fine_variation: float = 0.0
    diffusivities: tuple[float, float, float] = (1.6, 1.0, 1.0)
    sheet_angle: float = 0.0
    sheet_patches: float = 0.0
    lesion: Lesion | None = None
    base: tuple[float, float, float] = (-15.0, 20.0, 15.0)
    axis: tuple[float, float, float] = (0.6, -0.6, 0.53)
    roll: float = 0.0

    def __post_init__(self) -> None:
        lesion = self.lesion
        patch = (*lesion.centre, lesion.radius, lesion.thinning) if lesion and lesion.thinning else None
        object.__setattr__(self, "shape", replace(self.shape, thin_patch=patch))

    @cached_property
    def pose(self) -> np.ndarray:
        axis = np.array(self.axis) / np.linalg.norm(self.axis)
        septal = np.array([1.0, 1.0, 0.0] if abs(axis[0] + axis[1]) < 1.4 else [0.0, 0.0, 1.0])
        return heart_pose(np.array(self.base), axis, Rotation.from_rotvec(np.radians(self.roll) * axis).apply(septal))

    @property
    def extent(self) -> np.ndarray:
        return self.shape.extent

    @property
    def apex(self) -> np.ndarray:
        """The epicardial apex (3,)."""
        return to_world(self.pose, np.array([0.0, 0.0, self.extent[0, 2]]))

    @property
    def rv_insertion(self) -> np.ndarray:
        """The anterior insertion (3,) of the right ventricle, on the epicardium at mid-level."""
        coordinates = np.array([1.0, 2 * np.pi / 3, ANTERIOR_INSERTION])
        return to_world(self.pose, self.shape.position(*coordinates))

    def label(self, points: np.ndarray) -> np.ndarray:
        return self.shape.label(to_heart(self.pose, points))

    def mesh(self, size: float = 2.0) -> tuple[np.ndarray, np.ndarray]:
        """Mesh the wall. Returns points (nodes, 3), about `size` mm apart, and tetrahedra (cells, 4)."""
        points, tetrahedra = self.shape.mesh(size)
        return to_world(self.pose, points), tetrahedra

    def fiber(self, points: np.ndarray) -> np.ndarray:
        """Return the true unit fibers (n, 3) at points (n, 3); outside the wall, those of the nearest surface."""
        return self._fiber_and_normal(self._coordinates(points))[0]

    def tensor(self, points: np.ndarray) -> np.ndarray:
        at = self._coordinates(points)
        eigenvalues = np.array(self.diffusivities)
        if self.lesion:
            inside = self._lesion_weight(self.lesion, at)[:, None]
            eigenvalues = eigenvalues + inside * (_diseased(eigenvalues, self.lesion) - eigenvalues)
        angles = np.full(len(points), float(self.sheet_angle))
        if self.sheet_patches:
            angles *= np.sign(waves(self.shape.position(*at, bulged=False) / (2 * self.sheet_patches), (self.seed, 4)))
        return myocardial_tensors(*self._fiber_and_normal(at), eigenvalues, angles)

    def truth(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return, each (n,): `md`, `fa`, `helix_angle`, `depth` from the endocardium, and `lesion` from 0 to 1."""
        at = self._coordinates(points)
        eigenvalues = np.linalg.eigvalsh(self.tensor(points))
        return {
            "md": eigenvalues.mean(axis=1),
            "fa": np.sqrt(1.5 * eigenvalues.var(axis=1) / np.mean(eigenvalues**2, axis=1)),
            "helix_angle": (self._angles(at)[0] + 90) % 180 - 90,
            "depth": at[0],
            "lesion": self._lesion_weight(self.lesion, at) if self.lesion else np.zeros(len(points)),
        }

    def _coordinates(self, points: np.ndarray) -> Coordinates:
        depth, nu, phi = self.shape.coordinates(to_heart(self.pose, points))
        return np.clip(depth, 0, 1), np.maximum(nu, np.pi / 2), phi

    def _lesion_weight(self, lesion: Lesion, at: Coordinates) -> np.ndarray:
        depth, nu, phi = at
        centre = np.array([0.5, *lesion.centre])
        offsets = self.shape.position(np.array(0.5), nu, phi, bulged=False) - self.shape.position(*centre, bulged=False)
        within = np.clip(0.5 + (lesion.transmurality - depth) / 0.2, 0, 1) if lesion.transmurality < 1 else 1.0
        return within / (1 + (np.einsum("ni,ni->n", offsets, offsets) / lesion.radius**2) ** 5)

    def _fiber_and_normal(self, at: Coordinates) -> tuple[np.ndarray, np.ndarray]:
        """Compute the unit fibers and the wall's outward normals, each (n, 3) in RAS."""
        helix, transverse = np.radians(self._angles(at))[..., None]
        around, along, outward = np.moveaxis(self.shape.frame(*at), 1, 0)
        fiber = np.cos(transverse) * (np.cos(helix) * around + np.sin(helix) * along) + np.sin(transverse) * outward
        return fiber @ self.pose[:3, :3].T, outward @ self.pose[:3, :3].T

    def _angles(self, at: Coordinates) -> tuple[np.ndarray, np.ndarray]:
        """Compute the helix and the transverse angle, each (n,) in degrees.

        At the depth d and the height h (0 at the base, 1 at the apex), the helix angle before any regional change is
        tanh(α (1 - 2d)) / tanh(α) · (endo (1 - d) - epi d) · (1 - (1 - apex_factor) h²).
        """
        depth, nu, phi = at
        places = self.shape.position(*at, bulged=False)
        height = places[:, 2] / self.extent[0, 2]
        helix = (
            np.tanh(self.steepness * (1 - 2 * depth))
            / np.tanh(self.steepness)
            * (self.endo_helix * (1 - depth) - self.epi_helix * depth)
            * (1 - (1 - self.apex_factor) * height**2)
        )
        transverse = self.transverse * 4 * depth * (1 - depth) * (1 - 2 * height)
        if self.perturbed:
            patch = (phi >= np.pi / 2) & (nu >= np.radians(108)) & (nu <= np.radians(144)) & (depth <= 0.5)
            helix *= np.where(patch, 1 - 0.5 * np.sin(2 * phi - np.pi), 1)
        if self.variation:
            helix += self.variation * waves(places / self.shape.length, (self.seed, 0))
        if self.own_variation:
            helix += self.own_variation * waves(places / self.shape.length, (self.own_seed, 3))
        if self.fine_variation:
            helix += self.fine_variation * waves(places / _FINE_WAVELENGTH_MM, (self.seed, 5))
            transverse += self.fine_variation * waves(places / _FINE_WAVELENGTH_MM, (self.seed, 6))
        if self.lesion:
            inside = self._lesion_weight(self.lesion, at)
            helix += inside * ((self.lesion.helix_factor - 1) * helix - self.lesion.helix_loss * (1 - depth))
            if self.lesion.disarray:
                helix += inside * self.lesion.disarray * waves(places / (2 * self.lesion.radius), (self.seed, 1))
                transverse += inside * self.lesion.disarray * waves(places / (2 * self.lesion.radius), (self.seed, 2))
        return helix, transverse


def _diseased(eigenvalues: np.ndarray, lesion: Lesion) -> np.ndarray:
    """Find the eigenvalues (3,) whose MD and FA are exactly the lesion's multiples of the healthy ones."""
    mean = eigenvalues.mean()
    spread = eigenvalues - mean
    # With s = |spread|² / (3 mean²), FA² = 1.5 s / (1 + s).
    healthy = spread @ spread / (3 * mean**2)
    scale = lesion.fa_factor / np.sqrt(1 + healthy * (1 - lesion.fa_factor**2))
    return lesion.md_factor * (mean + scale * spread)


_CLINIC = Phantom(
    shape=Shape(radius=24.0, length=82.0, thickness=9.5, apex_thickness=6.0, bulge=0.0),
    endo_helix=65.0,
    epi_helix=-55.0,
    apex_factor=0.85,
    steepness=0.8,
    transverse=6.0,
    variation=8.0,
    diffusivities=IN_VIVO_DIFFUSIVITIES,
    sheet_angle=25.0,
)

_PATIENT = replace(_CLINIC, sheet_angle=45.0, sheet_patches=15.0)
_INFARCT = Lesion(radius=22.0, level=0.56, helix_loss=35.0, md_factor=1.2, fa_factor=0.65)

PHANTOMS = {
    "smooth": Phantom(),
    "perturbed": Phantom(perturbed=True),
    "clinic": _CLINIC,
    "patient": _PATIENT,
    "excised": replace(_CLINIC, diffusivities=(0.86, 0.66, 0.58), sheet_angle=45.0, sheet_patches=15.0),
    "scar": replace(_CLINIC, lesion=Lesion(helix_factor=0.5, disarray=15.0)),
    "fibrosis": replace(_CLINIC, lesion=Lesion(md_factor=1.25, fa_factor=0.65)),
    "infarct": replace(_PATIENT, lesion=_INFARCT),
    "dense-scar": replace(_PATIENT, lesion=replace(_INFARCT, md_factor=1.8, fa_factor=0.5, thinning=0.35)),
    "subendocardial": replace(_PATIENT, lesion=replace(_INFARCT, md_factor=1.25, transmurality=0.5)),
    "hypertrophic": replace(
        _CLINIC, shape=Shape(radius=7.0, length=70.0, thickness=17.0, septum=25.0, apex_thickness=12.0, bulge=0.0)
    ),
}


def make_phantom(kind: str = "smooth", **changes: Any) -> Phantom:
    """Return one of `PHANTOMS`, with any field of `Phantom` or of its `Shape` changed.

    >>> make_phantom("clinic", thickness=12.0, lesion=Lesion(md_factor=1.2)).shape.thickness
    12.0
    """
    if kind not in PHANTOMS:
        raise InputError(f"There is no phantom named {kind!r}. Choose one of {', '.join(PHANTOMS)}.")
    phantom = PHANTOMS[kind]
    lengths = {field.name: changes.pop(field.name) for field in fields(Shape) if field.name in changes}
    return replace(phantom, **{"shape": replace(phantom.shape, **lengths), **changes})


def healthy_diffusivities(preset: str) -> tuple[float, float, float]:
    """Return the eigenvalues that a scan with this preset measures in a healthy living heart."""
    return STEAM_DIFFUSIVITIES if preset == "steam" else IN_VIVO_DIFFUSIVITIES


def draw_patient(seed: int, preset: str = "spin-echo", *, kind: str = "patient", systole: bool = False) -> Phantom:
    """Draw an adult's heart, as a scan with this preset sees it. Hearts differ more than those of `make_family`.

    kind: one of `PHANTOMS`, whose lesion is put at a random place around the wall.
    systole: thickens the wall and stands the sheetlets up. The helix is the same in both phases.
    """
    rng = np.random.default_rng(seed)
    typical = make_phantom(kind)
    radius, length, thickness = rng.uniform(21, 30), rng.uniform(76, 94), rng.uniform(6.5, 10)
    if systole:
        # The wall keeps its volume while the ventricle narrows and shortens.
        area = ((radius + thickness) ** 2 - radius**2) / 0.87
        radius, length = 0.7 * radius, 0.87 * length
        thickness = float(np.sqrt(area + radius**2)) - radius
    shape = Shape(
        radius=radius,
        length=length,
        thickness=thickness,
        septum=thickness * rng.uniform(1, 1.3),
        apex_thickness=0.65 * thickness,
        bulge=0.0,
        right_ventricle=rng.uniform(18, 28) * (0.7 if systole else 1),
    )
    return replace(
        typical,
        shape=shape,
        endo_helix=rng.uniform(45, 80),
        epi_helix=-rng.uniform(45, 75),
        steepness=rng.uniform(0.2, 1.2),
        transverse=rng.normal(4, 3),
        variation=rng.uniform(4, 9),
        fine_variation=4.0,
        seed=seed,
        diffusivities=healthy_diffusivities(preset),
        sheet_angle=65.0 if systole else 18.0,
        base=tuple(rng.normal(typical.base, 8)),
        axis=tuple(rng.normal(typical.axis, 0.1)),
        roll=rng.normal(0, 8),
        lesion=typical.lesion and replace(typical.lesion, angle=rng.uniform(0, 360)),
    )


def make_family(count: int, seed: int = 0, kind: str = "clinic") -> list[Phantom]:
    """Draw hearts that share a regional fiber pattern, and differ in shape, pose, helix and a pattern of their own.

    They scatter about `make_phantom(kind)`. A larger family of the same seed starts with the same hearts.
    """
    typical = make_phantom(kind, seed=seed)
    family = []
    for rng in np.random.default_rng(seed).spawn(count):
        size = rng.uniform(0.9, 1.1)
        sizes = {name: mm for name, mm in vars(typical.shape).items() if mm and name != "thin_patch"}
        lengths = {name: mm * size * rng.uniform(0.88, 1.12) for name, mm in sizes.items()}
        family.append(
            replace(
                typical,
                shape=replace(typical.shape, **lengths),
                endo_helix=rng.normal(typical.endo_helix, 5),
                epi_helix=rng.normal(typical.epi_helix, 5),
                apex_factor=rng.normal(typical.apex_factor, 0.05),
                steepness=typical.steepness * rng.uniform(0.7, 1.3),
                transverse=rng.normal(typical.transverse, 2),
                variation=typical.variation * rng.uniform(0.7, 1.3),
                own_variation=2.5,
                own_seed=int(rng.integers(2**31)),
                base=tuple(rng.normal(typical.base, 8)),
                axis=tuple(rng.normal(typical.axis, 0.1)),
                roll=rng.normal(typical.roll, 8),
            )
        )
    return family
