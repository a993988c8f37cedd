"""Everything that a user can set for a fit, and the checks and options that follow from any settings' types."""

import difflib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar, get_args, get_origin, get_type_hints

from .cores import one_blas_thread
from .errors import InputError, UnknownKeywordError
from .estimators.table import ESTIMATORS
from .files.tables import parse_path, yes_or_no
from .files.text import parse_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Limits = Mapping[str, tuple[float, float, str]]
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

ANY_COUNT = -1  # the number of values of a field such as `tuple[str, ...]`

_TYPE_NAMES = {int: "whole number", float: "number", bool: "truth value", Path: "path", str: "text"}
_SYNONYMS = {
    "se": "spinecho",
    "ste": "steam",
    "stimulatedecho": "steam",
    "apex": "apical",
    "middle": "mid",
    "base": "basal",
}


Point = tuple[float, float, float]

METHODS = tuple(ESTIMATORS)
UNIT_NAMES = ("mm", "cm", "m", "um")
SEQUENCES = ("steam", "spin-echo")
SLICE_LEVELS = ("apical", "mid", "basal")
MAX_CASE_LENGTH = 200

SCAN_SETTINGS = ("slice_thickness", "group", "sequence", "phase")
"""The settings by which a scan is read."""
ESTIMATOR_SETTINGS = {"case", "roi", "method", "atlas", "check_slices", "whole_ventricle"}.union(
    *(each.settings for each in ESTIMATORS.values())
)
"""The settings that do not affect the registration."""

_CHOICES = {
    "method": METHODS,
    "anatomy_unit": UNIT_NAMES,
    "anatomy_space": ("LPS", "RAS"),
    "sequence": SEQUENCES,
    "slice_levels": SLICE_LEVELS,
}

RANGES = {
    "slice_thickness": (0.01, 50, " mm"),
    "group": (0, 100_000, ""),
    "frame": (0, 100_000, ""),
    "levels": (0, 1, ""),
    "right_wall_thickness": (0.05, 30, " mm"),
    "mesh_size": (0.02, 20, " mm"),
    "phi_max": (0, 90, " degrees"),
    "patches": (1, 20, ""),
    "fixed_patches": (1, 20, ""),
    "threshold": (0, math.inf, ""),
    "endo_angle": (-180, 180, " degrees"),
    "epi_angle": (-180, 180, " degrees"),
}


def option_name(setting: str) -> str:
    """Return the command line's name for a setting."""
    return "--" + setting.replace("_", "-")


@cache
def setting_types(settings: type) -> dict[str, tuple[type, int | None]]:
    """Return, for each field, the type of its values and, if it is a tuple, their number or `ANY_COUNT`."""
    kinds: dict[str, tuple[type, int | None]] = {}
    for name, hint in get_type_hints(settings).items():
        given = next(part for part in get_args(hint) if part is not NoneType) if get_origin(hint) is UnionType else hint
        if get_origin(given) is tuple:
            parts = get_args(given)
            kinds[name] = parts[0], ANY_COUNT if parts[-1] is Ellipsis else len(parts)
        else:
            kinds[name] = given, None
    return kinds


def coerce_fields(settings: Any, ranges: Limits, choices: Mapping[str, Sequence[str]] | None = None) -> None:
    """Give a frozen dataclass's fields their declared types, and refuse what has no such form or is out of range."""
    declared: type = type(settings)
    for name, (kind, count) in setting_types(declared).items():
        value = getattr(settings, name)
        values = [] if value is None else _typed_values(name, value, kind, count)
        if not values:
            object.__setattr__(settings, name, getattr(declared, name))
            continue
        if name in ranges and not all(ranges[name][0] <= part <= ranges[name][1] for part in values):
            low, high, unit = ranges[name]
            allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
            given = " ".join(f"{part:g}" for part in values)
            raise InputError(f"`{name}=` must be {allowed}{unit}, not {given}.")
        if choices and name in choices:
            values = [_chosen(name, part, choices[name]) for part in values]
        object.__setattr__(settings, name, tuple(values) if count else values[0])


def _typed_values(name: str, value: Any, kind: type, count: int | None) -> list[Any]:
    try:
        if count == ANY_COUNT:
            # A table's cell or a text box holds the whole list as one text.
            text = value if isinstance(value, str) else " ".join(map(str, value))
            return [_coerced(word, kind) for word in re.findall(r"""[^\s,;/|'"()\[\]]+""", text)]
        values = [_coerced(part, kind) for part in (value if count else [value])]
        if len(values) != (count or 1):
            raise ValueError
    except (TypeError, ValueError):
        one = _TYPE_NAMES[kind]
        wanted = f"one or more {one}s" if count == ANY_COUNT else f"{count} {one}s" if count else f"a {one}"
        raise InputError(f"`{name}=` takes {wanted}, not {value!r}.") from None
    return values


def _chosen(name: str, given: str, choices: Sequence[str]) -> str:
    """Find the choice that is meant, whatever its letter case and hyphens, and with the micro sign for u."""
    spelled = _letters(given)
    for choice in choices:
        if _letters(choice) in (spelled, _SYNONYMS.get(spelled)):
            return choice
    raise InputError(f"`{name}=` must be one of {', '.join(choices)}, not '{given}'.")


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.casefold().replace("μ", "u"))


def _coerced(value: Any, kind: type) -> Any:
    if kind is str and isinstance(value, list | tuple):  # labels
        return ",".join(map(str, value))
    if kind is bool and value not in (True, False):
        raise ValueError
    if kind in (int, float):
        number = float(value)
        if not math.isfinite(number) or kind(number) != number:
            raise ValueError
        return kind(number)
    return kind(value)


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Each field is the command line's option of the same name. Points are RAS mm, angles degrees."""

    case: str | None = None  # a name that the user chooses for results and reports, never the patient's

    # The scan
    sequence: str | None = None  # one of SEQUENCES; by default what the files show
    slice_levels: tuple[str, ...] | None = None  # one of SLICE_LEVELS for each slice, in the scan's order
    slice_thickness: float | None = None
    group: int | None = None  # which of the groups that `inspect` lists, from 1
    images: Path | None = None  # an edited images.csv that keeps or drops images
    gradients: str | None = None  # another reading of the gradient table, such as "-x,y,z" or "scanner:x,y,z"
    accept_mirrored_helix: bool = False

    # The anatomy
    frame: int | None = None  # of a 4D label image, from 0
    myocardium: str | None = None  # labels such as "2,3,4", or a segment's name
    right_wall: str | None = None
    right_wall_thickness: float | None = None  # mm, of a wall that is built around the right blood
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None  # where a ring's ends lie, from 0 at the apex to 1 at the base
    whole_ventricle: bool = False  # complete a ring to its apex and its base
    mesh_size: float | None = None  # mm
    anatomy_unit: str | None = None  # of a mesh; by default mm, unless its size shows m or um
    anatomy_space: str | None = None  # of a mesh; by default LPS, unless it is tagged RAS
    # The same three landmarks in the scan, to bring in an anatomy from an unrelated frame
    scan_base: Point | None = None
    scan_apex: Point | None = None
    scan_rv_insertion: Point | None = None
    phase: str | None = None  # the cardiac phase that was measured, in the user's words
    roi: Path | None = None  # a label image or .seg.nrrd of regions of interest

    # The method
    method: str = "mlfe"
    atlas: Path | None = None
    phi_max: float = 20.0
    patches: int = 9
    fixed_patches: tuple[int, int] | None = None  # (k_h, k_t)
    threshold: float | None = None  # the published estimator's Hessian eigenvalue threshold
    endo_angle: float = 60.0  # the rule's helix angles
    epi_angle: float = -60.0
    check_slices: bool = False  # leave each slice out in turn

    def __post_init__(self) -> None:
        coerce_fields(self, RANGES, _CHOICES)
        if self.case is not None:
            object.__setattr__(self, "case", " ".join(self.case.split()) or None)
        if self.case and len(self.case) > MAX_CASE_LENGTH:
            raise InputError(f"`case=` takes a name of at most {MAX_CASE_LENGTH} characters. Shorten it.")
        for together in (("base", "apex"), ("scan_base", "scan_apex", "scan_rv_insertion")):
            points = [getattr(self, name) for name in together]
            options = " and ".join(f"`{name}=`" for name in together)
            if any(points) and not all(points):
                raise InputError(f"{options} go together. Give each of them, or none.")
            if all(points) and points[0] == points[1]:
                raise InputError(f"{options} put both ends of the long axis at one point. Place them apart.")
        if self.levels and self.levels[0] >= self.levels[1]:
            raise InputError("`levels=` takes the apical end first and the basal end second, such as 0.3 0.7.")
        if self.atlas and self.method != "mlfe":
            raise InputError(f"`atlas=` is a method of its own. Leave out `method='{self.method}'`, or the atlas.")

    def recorded(self) -> dict[str, Any]:
        """Return the settings in JSON's types. A path can name a patient, so a file is only `True`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: True if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }


class AnatomyKeywords(TypedDict, total=False):
    """The settings by which an anatomy is read and meshed, as keywords."""

    slice_levels: Sequence[str] | None
    frame: int | None
    myocardium: str | int | Sequence[int] | None
    right_wall: str | int | None
    right_wall_thickness: float | None
    base: "ArrayLike | None"
    apex: "ArrayLike | None"
    rv_insertion: "ArrayLike | None"
    levels: Sequence[float] | None
    mesh_size: float | None
    anatomy_unit: str | None
    anatomy_space: str | None


class SegmentKeywords(TypedDict, total=False):
    """The settings that `segment` takes, as keywords."""

    sequence: str | None
    slice_thickness: float | None
    group: int | None
    images: Path | str | None
    gradients: str | None


SEGMENT_SETTINGS = tuple(SegmentKeywords.__annotations__)


class FitKeywords(AnatomyKeywords, SegmentKeywords, total=False):
    """The fields of `FitSettings` as keywords, in all the types that it converts."""

    case: str | None
    accept_mirrored_helix: bool
    whole_ventricle: bool
    scan_base: "ArrayLike | None"
    scan_apex: "ArrayLike | None"
    scan_rv_insertion: "ArrayLike | None"
    phase: str | None
    roi: Path | str | None
    method: str
    atlas: Path | str | None
    phi_max: float
    patches: int
    fixed_patches: Sequence[int] | None
    threshold: float | None
    endo_angle: float
    epi_angle: float
    check_slices: bool


def keywords(
    settings: type | None = None, names: Iterable[str] | None = None
) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """Decorate a public function, so that a mistyped keyword is answered with the one that was meant.

    The function runs with `one_blas_thread`, as its command does.

    settings: a dataclass whose fields, or those among `names`, the function takes as `**options`. They join its
        signature, which `help` and notebooks show.
    """

    def decorate(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        signature, parameter = inspect.signature(function), inspect.Parameter
        known = {name: one for name, one in signature.parameters.items() if one.kind != parameter.VAR_KEYWORD}
        for name, one in inspect.signature(settings).parameters.items() if settings else ():
            if names is None or name in names:
                known.setdefault(name, one.replace(kind=parameter.KEYWORD_ONLY))

        @wraps(function)
        def checked(*arguments: Arguments.args, **given: Arguments.kwargs) -> Value:
            if unknown := [name for name in given if name not in known]:
                meant = difflib.get_close_matches(unknown[0].lower().replace("-", "_"), known, 1)
                advice = f"Did you mean '{meant[0]}'?" if meant else f"It takes {', '.join(known)}."
                raise UnknownKeywordError(f"This function has no keyword '{unknown[0]}'. {advice}")
            with one_blas_thread():
                return function(*arguments, **given)

        checked.__signature__ = signature.replace(parameters=list(known.values()))  # type: ignore[attr-defined]
        return checked

    return decorate


def as_options(settings: Mapping[str, Any]) -> list[str]:
    """Arguments that set these settings. `None` and `False` need none."""
    arguments = []
    for name, value in settings.items():
        if value is True:
            arguments.append(option_name(name))
        elif value is None or value is False:
            continue
        elif isinstance(value, str | Path):
            arguments.append(f"{option_name(name)}={value.absolute() if isinstance(value, Path) else value}")
        else:
            arguments += [option_name(name), *map(str, value if isinstance(value, Iterable) else [value])]
    return arguments


def fit_arguments(
    scans: Sequence[Path | str],
    anatomy: Path | str | None,
    out: Path | str,
    settings: FitSettings,
    *,
    report: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """List the command line's arguments, from "fit" on, that run this fit."""
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    changed = {name: value for name, value in values.items() if value != getattr(FitSettings, name)}
    files = {"anatomy": anatomy and Path(anatomy), "out": Path(out), "no_report": not report, "overwrite": overwrite}
    return ["fit", *(str(Path(scan).absolute()) for scan in scans), *as_options(files | changed)]


def parse_setting(settings: type, name: str, cell: str, folder: Path, column: str = "") -> Any:
    """Parse the value of the field `name` of a settings dataclass.

    folder: where a relative path starts. column: what a message calls the cell, if not `name`.
    """
    kind, count = setting_types(settings)[name]
    if kind is Path:
        return parse_path(cell, folder)
    if kind is str:
        return cell.removeprefix("'")  # a spreadsheet needs an apostrophe before -x,y,z, and some save it
    try:
        if kind is bool:
            if (answer := yes_or_no(cell)) is None:
                raise ValueError
            return answer
        if count is None:
            return parse_number(cell)
        # A comma is a decimal comma, unless a space follows it or nothing else separates the numbers.
        parts = re.split(r"\s*,\s+|,?[\s;]+", cell.strip("'()[] "))
        numbers = [parse_number(part) for part in (parts[0].split(",") if len(parts) == 1 else parts)]
        if len(numbers) != count:
            raise ValueError
    except ValueError:
        wanted = "yes or no" if kind is bool else f"{count} numbers with spaces between them" if count else "a number"
        raise InputError(f"{column or name} must be {wanted}, not '{cell}'.") from None
    return numbers
