"""The methods paragraph, written from what was done, with its settings and references."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..anatomy.ventricle import RIGHT_WALL
from ..estimators.table import ESTIMATORS
from ..measures.study import Measures
from ..motion.alignment import Alignment
from ..version import __version__
from .markup import Html, bullets, facts, table, tag

if TYPE_CHECKING:
    from ..result.result import Result

TITLES = {name: estimator.label for name, estimator in ESTIMATORS.items()} | {
    "mlfe": "Maximum likelihood fiber estimator with a local tensor correction",
    "published": "Maximum likelihood fiber estimator, as published",
    "clti": "Curvilinear tensor interpolation",
    "voxelwise": "Voxelwise tensors",
    "rule": "Rule-based fibers",
    "atlas": "Low-rank fiber atlas",
}
"""Each method's name in a paper. One that has none here goes by its label in the panel."""

REFERENCES = {
    "nagler": "Nagler A, Bertoglio C, Stoeck CT, Kozerke S, Wall WA. Maximum likelihood estimation of cardiac fiber "
    "bundle orientation from arbitrarily spaced diffusion weighted images. Medical Image Analysis, 2017.",
    "toussaint": "Toussaint N, Stoeck CT, Schaeffter T, Kozerke S, Sermesant M, Batchelor P. In vivo human cardiac "
    "fibre architecture estimation using shape-based diffusion tensor processing. Medical Image Analysis 17, "
    "1243–1255, 2013.",
    "stimm": "Stimm J, Buoso S, Genet M, Kozerke S, Stoeck CT. 3D sub-millimeter personalized estimation of "
    "cardiomyocyte orientation using dimensionality reduction. Proceedings of the ISMRM, 0786, 2020.",
    "aha": "Cerqueira MD et al. Standardized myocardial segmentation and nomenclature for tomographic imaging of the "
    "heart. Circulation 105, 539–542, 2002.",
}
REGISTRATION = (
    "The images of each slice were aligned to each other by the orientations of their edges, and each slice was placed "
    "in the anatomy by the wall's surfaces and the helix. Each image's 3D shift, turn and squeeze were then refined "
    "against a signal model whose brightness was learnt pixel by pixel."
)
FRAME = (
    "Angles refer to a frame that follows the wall; the helix angle (HA) is positive for a right-handed helix. Layers "
    "are thirds of the wall's depth, and the helix slope is fitted between 10 % and 90 % of it."
)
PIXEL_MEASURES = (
    "Mean diffusivity (MD), fractional anisotropy (FA), the eigenvalues and the second eigenvector's angle (E2A) come "
    "from a robust tensor fit in each pixel that is at least 70 % wall, corrected for partial volume, for the helix's "
    "turn within the voxel and for noise. |E2A| is a median in which pixels count less if noise could explain the gap "
    "between their second and third eigenvalues. Helix and transverse angles come from the 3D field."
)
COMPLETION = (
    "The wall was then completed to a whole ventricle along a truncated spheroid. In the added wall, the helix angle "
    "passes from that at the ring's end to the ring's mean at each depth. No measure of the slices includes it."
)
_INSERTION = {
    "anatomy": "found in the anatomy",
    "orientation": "inferred from the patient's orientation",
    "user": "placed by the user",
}


def methods(result: "Result", measures: Measures) -> list[Html]:
    """Write the paragraph, the notes that are no warnings, the table of settings and the references."""
    text = " ".join([_anatomy(result), *origin_of_wall(result.checks), *_estimation(result), *_measuring(measures)])
    text += "" if result.ring_field is None else f" {COMPLETION}"
    (text,), references = with_citations([text], REFERENCES)
    settings, remarks = _settings(result), [note for note in result.messages if note not in result.warnings]
    return [
        tag("p", text),
        *([tag("h3", "Notes"), bullets(remarks)] if remarks else []),
        *([tag("h3", "Settings"), facts(settings)] if settings else []),
        *references,
    ]


def with_citations(texts: Sequence[str], references: Mapping[str, str]) -> tuple[list[str], list[Html]]:
    """Number each `[key]` of the references by its first mention. Returns the texts, and the list of those cited."""
    whole, numbered = " ".join(texts), list(texts)
    keys = sorted((key for key in references if f"[{key}]" in whole), key=lambda key: whole.index(f"[{key}]"))
    for number, key in enumerate(keys, 1):
        numbered = [text.replace(f"[{key}]", f"[{number}]") for text in numbered]
    cited = [tag("li", references[key]) for key in keys]
    return numbered, [tag("h3", "References"), tag("ol", *cited, kind="note")] if cited else []


def _settings(result: "Result") -> list[tuple[str, str]]:
    """List the settings that are set, without those of other methods."""
    estimator = ESTIMATORS.get(result.method)
    own = ("method", *estimator.settings) if estimator else ()
    hidden = {"case", "method", *(name for other in ESTIMATORS.values() for name in other.settings)} - set(own)
    return [
        (name, plain_text(value))
        for name, value in result.settings.items()
        if name not in hidden and value is not None and value is not False
    ]


def _anatomy(result: "Result") -> str:
    ventricle = result.measures.field.ventricle
    wall = "The left ventricular wall" if ventricle.closed_apex else "A ring of the left ventricular wall"
    wall += " and the right free wall were" if RIGHT_WALL in ventricle.region else " was"
    built = (
        f"The right wall was built {ventricle.built_right_wall:g} mm thick around the segmented blood, and given "
        "rule-based fibers. "
    )
    insertion = _INSERTION.get(ventricle.landmarks.rv_source, "given")
    version = result.program_version
    if version != __version__:
        version += f"; the measures on this page were computed from its result by version {__version__}"
    return (
        f"The analysis used CardiacFiber {version}. {wall} meshed with {len(ventricle.tetrahedra):,} tetrahedra. "
        f"{built if ventricle.built_right_wall else ''}The anterior right ventricular insertion was {insertion}."
    )


def _registration(alignment: Alignment) -> list[str]:
    if alignment.inplane_transforms is None:  # as in results of the first version
        sentences = ["Each diffusion image was registered to the anatomy in three dimensions."]
    else:
        sentences = [REGISTRATION]
    if alignment.warps:
        sentences.append("Slices were deformed smoothly to match the anatomy's shape.")
    return [*sentences, f"Of {len(alignment.used)} images, {np.sum(~alignment.used)} were left out."]


def _estimation(result: "Result") -> list[str]:
    field, settings, method = result.field, result.settings, result.method
    fitted, sentences = field.parameters, []
    if result.alignment is not None:
        sentences += _registration(result.alignment)
    if method in ("mlfe", "published"):
        sentences.append(
            "Helix and transverse angles on surface patches were fitted to the images' grey values by maximum "
            "likelihood [nagler]."
        )
    if "patches" in fitted:
        how = "were fixed" if settings.get("fixed_patches") else "had the least corrected Akaike criterion"
        if method == "mlfe" and not settings.get("fixed_patches"):
            how += ", and levels with a similar value were averaged with them"
        sentences.append(
            f"Patch levels of {fitted['patches'][0]} (helix) and {fitted['patches'][1]} (transverse) {how}."
        )
    if method == "mlfe":
        sentences.append(
            "The signal model was averaged over each voxel's slab, with robust weights and a smoothness prior, and the "
            "patch model was then corrected by a local tensor regression whose strength was estimated from the images."
        )
    elif method == "clti":
        sentences.append("A tensor was fitted in each voxel and interpolated in curvilinear coordinates [toussaint].")
    elif method == "voxelwise":
        sentences.append("A tensor was fitted robustly in each voxel. Between the slices, the fibers follow a rule.")
    elif method == "rule":
        sentences.append(
            f"The helix angle was set to change linearly from {fitted['endo_angle']:g}° at the endocardium to "
            f"{fitted['epi_angle']:g}° at the epicardium, with no transverse angle."
        )
    elif method == "atlas":
        ruled = field.measured is not None and not field.measured.any()
        target = "fitted to the images" if result.scan else "laid on the wall" if ruled else "fitted to a fiber field"
        model = str(fitted["atlas"].get("method", "low-rank")).upper()
        sentences.append(f"{'The mean of a' if ruled else 'A'} {model} atlas of fiber fields [stimm] was {target}.")
    return sentences


def _measuring(measures: Measures) -> list[str]:
    sentences = [FRAME]
    if measures.pixels:
        sentences.append(PIXEL_MEASURES)
    elif measures.field.tensor is not None:
        sentences.append(
            "Mean diffusivity (MD), fractional anisotropy (FA) and the absolute angle of the second eigenvector "
            "(|E2A|) come from the 3D tensor field."
        )
    if measures.wall.segment.any():
        sentences.append("Averages are weighted by volume within the 17 AHA segments [aha].")
    return sentences


def origin_of_wall(checks: Mapping[str, Any]) -> list[str]:
    """Say that the wall was found automatically, and that the fit was carried to another phase, where they were."""
    sentences = []
    if "outlines" in checks:
        sentences.append("The wall was found automatically in the diffusion images.")
    if checks.get("carried"):
        sentences.append(
            "The anatomy has another shape than the heart in the scan, so the fibers were fitted in the wall that the "
            "scan shows, and carried to the anatomy by wall coordinates."
        )
    return sentences


def outline_remarks(checks: Mapping[str, Any]) -> dict[int, str]:
    """Describe each outline that was found automatically in a few words, by the number of its slice."""
    remarks = {}
    for outline in checks.get("outlines", ()):
        doubt = None if outline.get("doubt_mm") is None else f"±{outline['doubt_mm']:.1f} mm"
        remarks[outline["slice"]] = ", ".join(filter(None, (outline.get("level"), doubt)))
    return remarks


def left_out_table(checks: Mapping[str, Any]) -> Html:
    """List the slices whose wall was not found, with the reasons."""
    rows = [(f"Slice {one['slice']}", one["reason"]) for one in checks.get("outlines", ()) if one.get("reason")]
    return table(("Left out", "Reason"), rows, "facts") if rows else Html()


def plain_text(value: Any) -> str:
    """Format any of JSON's values briefly."""
    if isinstance(value, list | tuple):
        return ", ".join(map(plain_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, 2):zg}" if abs(value) >= 0.1 else f"{value:z.2g}"
    return "" if value is None else str(value)
