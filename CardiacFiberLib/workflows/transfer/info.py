"""What a transfer says about itself: the content of NAME_info.json, with the warnings."""

from typing import Any

import numpy as np

from ...export.assignment import Assignment
from ...export.deformation import Deformation
from ...export.directions import FROM_FIELD, KEPT, NONE, RULED, SOURCES, Directions
from ...export.formats.vtk import svmultiphysics_lines
from ...field.storage import FORMAT_VERSION
from ...files.staging import PROGRAM
from ...files.text import plain
from ...version import __version__
from .output import Output
from .settings import TransferSettings


def describe(
    plan: Assignment, directions: Directions, output: Output, settings: TransferSettings, phase: str | None
) -> dict[str, Any]:
    """Describe the transfer in JSON's types. `phase` is the cardiac phase that was measured, if it was stated."""
    written = output.written(plan.target)
    sources, places = directions.source[written], "elements" if directions.per_cell else "nodes"
    correspondence = plan.correspondence
    change = None if correspondence is None else Deformation.between(correspondence)
    mirrored = correspondence is not None and (plan.placement.mirrored or correspondence.is_mirror_image)
    warnings = _reading_warnings(plan, mirrored) + _source_warnings(sources, directions.fiber[written], places)
    if NONE in sources and output.format in ("svmultiphysics", "febio"):
        warnings.append(
            f"{np.sum(sources == NONE)} elements are openCARP's bath, which has no fibers. They get the same "
            "placeholder axes, since the simulator stops on a zero vector. Give them an isotropic material."
        )
    if correspondence is not None:
        warnings += [*correspondence.notes, _shape_warning(plan, change, phase)]
    if plan.source is not None and plan.source.has_sheets:
        warnings += _sheet_warnings(plan, settings, change is not None and change.is_other_phase)
    info = {
        "program": PROGRAM,
        "program_version": __version__,
        "format_version": FORMAT_VERSION,
        "format": output.format,
        "mapping": "rule" if plan.source is None else "position" if correspondence is None else "coordinates",
        "measured_phase": phase,
        "other_phase": change is not None and change.is_other_phase,
        "deformed": plan.deformation is not None,
        "mirror_image": mirrored,
        "mesh_unit": plan.placement.unit,
        "at": places,
        "counts": {name: np.sum(sources == source) for source, name in SOURCES.items()},
        "sheets": "measured" if plan.measured_sheets else "ruled",
        "rule": {"endo_angle": plan.rule.endo, "epi_angle": plan.rule.epi, "sheet_angle": plan.rule.sheet},
        "samples": settings.samples,
        "seed": settings.seed,
        "warnings": warnings,
    }
    if output.format == "svmultiphysics" and output.path is not None:
        info["input_lines"] = svmultiphysics_lines(output.path)
    return plain(info)


def _reading_warnings(plan: Assignment, mirrored: bool) -> list[str]:
    warnings, space = [], plan.target.mesh.space
    if plan.placement.flipped:
        warnings.append(
            f"The mesh fits the field only if its coordinates are {'RAS' if space == 'LPS' else 'LPS'}, not {space}, "
            "and was read so. The directions are written in the mesh's own axes."
        )
    if mirrored:
        warnings.append(
            "The mesh is a mirror image of the measured wall, as when one of its coordinates was negated. The fibers "
            "keep the measured handedness in the mesh's axes, so its anterior and inferior walls get each other's "
            "fibers. Mirror the mesh back, and give that to --to."
        )
    return warnings


def _source_warnings(sources: np.ndarray, fibers: np.ndarray, places: str) -> list[str]:
    warnings, kept = [], fibers[sources == KEPT]
    if len(kept) > 1 and not np.ptp(kept, axis=0).any():
        warnings.append(
            f"The mesh's own fibers, kept at {len(kept)} {places} outside the measured wall, all point one way. "
            "If they are only a mesher's placeholder, --replace-fibers lays the rule there."
        )
    if np.isin(sources, FROM_FIELD).any() and RULED in sources:
        warnings.append(
            f"Nothing was measured at {np.sum(sources == RULED)} of the {places}, so a rule stands in there. "
            "--endo-angle and --epi-angle set it."
        )
    return warnings


def _shape_warning(plan: Assignment, change: Deformation | None, phase: str | None) -> str:
    measured = f"The cardiac phase that was measured: {phase or 'not stated'}."
    if change is None or not change.is_other_phase:
        return f"The mesh differs from the measured wall in pose or shape, so the fibers keep their angles. {measured}"
    ratios = (
        f"its cavity holds {change.other.cavity_ratio:.2g} times its wall's volume, and the measured one "
        f"{change.source.cavity_ratio:.2g} times"
    )
    if plan.deformation is not None:
        return (
            f"The mesh shows another cardiac phase than the field: {ratios}. The left wall's fibers were turned with "
            f"its deformation. {measured}"
        )
    return (
        f"The mesh seems to show another cardiac phase than the field: {ratios}. Its wall's volume differs too, as "
        f"another heart's does, so the fibers keep their angles. {measured}"
    )


def _sheet_warnings(plan: Assignment, settings: TransferSettings, other_phase: bool) -> list[str]:
    """List the warnings about sheets, for a field that holds tensors."""
    assert plan.source is not None
    doubt = None
    if not plan.source.distinct_sheets:
        doubt = "The scan shows no sheetlets, since its second and third eigenvalues do not differ"
    elif other_phase or plan.source.is_from_other_phase:
        doubt = "Sheetlets turn by about 45° between systole and diastole"
    if settings.sheets == "rule":
        return []
    if doubt and plan.measured_sheets:
        return [f"{doubt}, but the sheets keep their measured angles. --sheets rule replaces them."]
    if doubt:
        return [f"{doubt}, so the sheets come from the rule. --sheets measured keeps the measured ones."]
    if settings.sheet_angle is not None and settings.sheets is None:
        return ["--sheet-angle holds only where no sheetlets were measured. To use it everywhere, give --sheets rule."]
    return []
