"""Deciding how a field reaches a mesh: by position if it is the same wall in place, else by wall coordinates."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...export.assignment import Assignment
from ...export.correspondence import Correspondence
from ...export.deformation import Deformation
from ...export.layout import WallLayout
from ...export.placement import Placement, find_placement
from ...export.rule import Rule
from ...export.source import SourceField
from ...export.target import Target
from ...export.thresholds import OVERLAP
from ...meshes.files import unit_by_size
from ...meshes.mesh import TAGS, TRIANGLE, Mesh, boundary_triangles
from .settings import TransferSettings


def plan_transfer(source: SourceField | None, target: Target, settings: TransferSettings, rule: Rule) -> Assignment:
    """Decide how the mesh gets its directions."""
    has_sheets = source is not None and source.has_sheets
    if settings.sheets == "measured" and not has_sheets:
        raise InputError("The field has no measured sheetlets, since it holds no tensors. Leave out --sheets measured.")
    placement, keep = _placement(source, target, settings), not settings.replace_fibers
    if source is None:
        return Assignment(target, placement, rule, None, _own_ventricle(target, placement, settings), keep=keep)
    measured_sheets = settings.sheets == "measured" or (
        settings.sheets is None and has_sheets and source.distinct_sheets and not source.is_from_other_phase
    )
    plan = Assignment(target, placement, rule, source, source.field.ventricle, None, None, measured_sheets, keep)
    if settings.mapping == "position" or (placement.in_place and settings.mapping is None):
        return plan

    ventricle = _own_ventricle(target, placement, settings)
    correspondence = Correspondence(WallLayout(source.field.ventricle), WallLayout(ventricle))
    plan = replace(plan, wall=ventricle, correspondence=correspondence)
    change = Deformation.between(correspondence)
    if change is None or not change.is_other_phase:
        return plan
    deformation = change if change.is_same_heart else None
    return replace(plan, deformation=deformation, measured_sheets=settings.sheets == "measured")


def _placement(source: SourceField | None, target: Target, settings: TransferSettings) -> Placement:
    """Decide in which unit and space to read the mesh."""
    as_read = Placement(settings.unit or unit_by_size(target.mesh), False, False, ~target.bath)
    if source is None:
        return as_read
    found = find_placement(source.field.ventricle, source.samples.locator, target, settings.unit)
    if settings.mapping == "position" and found.covered < OVERLAP.least_cover:
        mirror = " It is the field's mirror image." if found.mirrored else ""
        raise InputError(
            f"{target.name} does not lie where the field does, in any unit or space.{mirror} "
            "Leave out --mapping position, to map it through the wall coordinates."
        )
    if settings.mapping == "position" or (found.in_place and settings.mapping is None):
        return found
    # Any mesh may happen to overlap the wall once it is scaled, so only matching surfaces show a unit.
    same_frame = found.covered > OVERLAP.same_frame and found.unit == as_read.unit
    if (found.in_place or same_frame) and target.ventricle is None:
        return replace(found, wall=~target.bath)
    return replace(as_read, mirrored=found.mirrored)


def _own_ventricle(target: Target, placement: Placement, settings: TransferSettings) -> Ventricle:
    """Compute the mesh's own wall coordinates, in RAS mm: of both ventricles where there are two, else of the left."""
    from ...anatomy.building import ventricle_from_mesh

    options = {name: getattr(settings, name) for name in ("myocardium", "base", "apex", "rv_insertion", "levels")}
    if target.ventricle is not None and all(value is None for value in (*options.values(), settings.right_wall)):
        return target.ventricle
    mesh = replace(target.mesh, points=placement.to_world(target.mesh.points), cell_data={TAGS: target.tags})
    tissue = mesh.solid & ~target.bath
    if np.ptp(target.tags[tissue]):
        mesh = mesh.only(tissue)
    else:  # without regions only the surface counts, and both attempts below can share it
        tetrahedra, parents = target.split
        mesh = Mesh.from_cells(mesh.points, boundary_triangles(tetrahedra[tissue[parents]]), TRIANGLE)
    if settings.right_wall is None:
        with suppress(InputError):
            return ventricle_from_mesh(mesh, right_wall="auto", **options)
    try:
        return ventricle_from_mesh(mesh, right_wall=settings.right_wall, **options)
    except InputError as error:
        raise InputError(
            f"No left ventricle was found in {target.name}. {error} If the mesh holds more than the ventricles, name "
            "their region tags with --myocardium and --right-wall."
        ) from error
