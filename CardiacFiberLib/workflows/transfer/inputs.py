"""Loading the field and the mesh of a transfer."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...export.carry import FROM_OTHER_PHASE
from ...export.directions import INFERRED
from ...export.source import SourceField
from ...export.target import Target
from ...field.samples import Samples, Source, load_samples
from ...field.storage import FIBERS_FILE, field_from_mesh, is_stored_field
from ...measures.study import Measures
from ...meshes.files import read_mesh
from ...meshes.mesh import TAGS, Mesh
from ...result.folder import IMAGES_FILE, RESULTS_FILE, read_description, read_images
from ...result.result import Result


def load_source(field: Source) -> tuple[SourceField, str | None]:
    """Load the field. Also returns the cardiac phase that its result names."""
    samples = load_samples(field)
    if isinstance(field, Result):
        return _fitted(samples, field.measures.points), field.settings.get("phase")
    if samples.field is None or not isinstance(field, str | Path):
        return SourceField.of(samples), None

    folder = Path(field).parent if Path(field).name == FIBERS_FILE else Path(field)
    description = read_description(folder) if (folder / RESULTS_FILE).is_file() else {}
    fitted, arrays = replace(samples.field, parameters=description.get("parameters", {})), samples.mesh.point_data
    if description.get("images") and (folder / IMAGES_FILE).is_file():
        # Earlier versions stored no sources, or called a whole segment measured if a slice passed through it.
        measures = Measures(fitted, *read_images(folder / IMAGES_FILE))
        if "fiber_source" not in arrays:
            arrays = measures.points
        elif not fitted.parameters.get(FROM_OTHER_PHASE):  # whose slices lie in another wall
            arrays = {**arrays, "fiber_source": np.where(measures.within_slices, arrays["fiber_source"], INFERRED)}
    return _fitted(replace(samples, field=fitted), arrays), description.get("settings", {}).get("phase")


def _fitted(samples: Samples, arrays: Mapping[str, np.ndarray]) -> SourceField:
    """Prepare a fit's field, with what the point arrays of its fibers.vtu say about it."""
    covered = arrays["fiber_source"] != INFERRED if "fiber_source" in arrays else None
    return replace(SourceField.of(samples, covered), distinct_sheets=not np.isnan(arrays.get("e2a", 0.0)).all())


def load_target(to: Mesh | Path | None, source: SourceField | None, tags: str | None) -> Target:
    """Load the mesh that is to get the fibers: `to`, or else the field's own. `tags` names its region tags' array."""
    if isinstance(to, Path):
        mesh = read_mesh(to)
        if is_stored_field(mesh):
            return _bare_target(field_from_mesh(mesh, str(to)).ventricle, to)
        return Target(mesh, to, tags)
    if to is not None:
        return Target(to, None, tags)
    assert source is not None
    if source.samples.field is None:
        return Target(source.samples.mesh, None, tags)
    return _bare_target(source.field.ventricle)


def _bare_target(ventricle: Ventricle, path: Path | None = None) -> Target:
    """Return a result's mesh without its arrays, whose angles and tensors would not be those of the new fibers."""
    tags = {TAGS: ventricle.region[ventricle.tetrahedra].max(axis=1).astype(np.int32)}
    return Target(Mesh.from_cells(ventricle.points, ventricle.tetrahedra, cell_data=tags), path, ventricle=ventricle)
