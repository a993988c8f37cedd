"""The options that several commands share, and their translation from and to settings."""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ..errors import InputError
from ..estimators.table import ESTIMATORS
from ..settings import ANY_COUNT, FitSettings, option_name, setting_types
from .console import Console

Run = Callable[[argparse.Namespace, Console], Mapping[str, Any] | None]
"""A command. `--json` prints what it returns in its last line."""

POINT = ("R", "A", "S")
SCAN_HELP = "a NIfTI with its .bval, .bvec and .json beside it, a DWI NRRD, or a DICOM folder; one or many"

_FOR_PROGRAMS = "for programs"

SETTINGS: dict[str, dict[str, tuple[Any, str]]] = {
    "scan": {
        "case": ("NAME", "a name for this case in the result and its report; do not use the patient's name"),
        "sequence": ("NAME", "steam or spin-echo, where the files leave it in doubt"),
        "slice_levels": ("LEVEL", "apical, mid or basal for each slice, in the order that `inspect` lists"),
        "slice_thickness": ("MM", "thickness of the slices, where the files do not state it"),
        "group": ("N", "which of the groups that `inspect` lists, where the files hold several; 0 pools them"),
        "images": ("CSV", "an edited images.csv, whose `used` column keeps or drops each image"),
        "gradients": ("READING", "read the gradient table another way, such as -x,y,z or scanner:x,y,z"),
        "accept_mirrored_helix": (None, "confirm that this heart's helix is mirrored"),
        "phase": ("TEXT", "the cardiac phase that was measured; systole or diastole also picks it from two"),
    },
    "anatomy (points are RAS mm; each is found automatically unless given)": {
        "frame": ("N", "which frame of a 4D label image, counted from 0"),
        "myocardium": ("LABELS", "the left ventricle's wall: labels such as 2,3,4, or a segment's name"),
        "right_wall": (
            "LABEL",
            "add the right wall: its label or name, or auto to find it or build it around the blood",
        ),
        "right_wall_thickness": ("MM", "of a right wall that is built; by default 3.5"),
        "base": (POINT, "the basal end of the long axis"),
        "apex": (POINT, "the apical end of the long axis"),
        "rv_insertion": (POINT, "the anterior insertion of the right ventricle"),
        "levels": (("FROM", "TO"), "where the ends of a partial wall lie, from 0 at the apex to 1 at the base"),
        "whole_ventricle": (None, "complete a ring to its apex and its base; what is added is marked as inferred"),
        "mesh_size": ("MM", "spacing of the mesh's nodes"),
        "anatomy_unit": ("UNIT", "of a mesh: mm, cm, m or um; by default mm, unless its size shows m or um"),
        "anatomy_space": ("SPACE", "of a mesh: LPS or RAS; by default LPS, unless the file is tagged RAS"),
    },
    "anatomy from an unrelated frame, such as a CT: the same landmarks in the scan": {
        "scan_base": (POINT, "the basal end of the long axis"),
        "scan_apex": (POINT, "the apical end of the long axis"),
        "scan_rv_insertion": (POINT, "the anterior insertion of the right ventricle"),
    },
    "regions of interest": {
        "roi": (
            "FILE",
            "a label image or .seg.nrrd on any grid, such as an infarct, to measure in rois.csv",
        ),
    },
    "method": {
        "method": ("NAME", "; ".join(f"{name}: {one.summary}" for name, one in ESTIMATORS.items())),
        "atlas": ("FILE", "fit the modes of this atlas instead"),
        "phi_max": ("DEGREES", "the patch model's largest transverse angle"),
        "patches": ("N", "the finest level of patches to try"),
        "fixed_patches": (("KH", "KT"), "use these levels for the helix and transverse angles, without a search"),
        "threshold": ("VALUE", "the published method's threshold on the Hessian's eigenvalues"),
        "endo_angle": ("DEGREES", "the rule's helix angle at the endocardium"),
        "epi_angle": ("DEGREES", "the rule's helix angle at the epicardium"),
        "check_slices": (None, "leave out each slice in turn, and report how well the others predict it"),
    },
}


class UsageError(InputError):
    """A command line that cannot be parsed."""


class Parser(argparse.ArgumentParser):
    """A parser that raises its errors instead of exiting, and reads `-x,y,z` and `-1e-3` as values."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-(\.?\d|[xyzXYZ]\s*,)")

    def format_help(self) -> str:
        self._action_groups.sort(key=lambda group: group.title == _FOR_PROGRAMS)
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def add_command(commands: Any, name: str, run: Run, summary: str, example: str = "") -> argparse.ArgumentParser:
    """Add a command's parser, with the options by which another program controls it."""
    parser = commands.add_parser(
        name, help=summary, description=summary[0].upper() + summary[1:] + ".", epilog=example and f"Example: {example}"
    )
    parser.set_defaults(run=run)
    control = parser.add_argument_group(_FOR_PROGRAMS)
    control.add_argument("--json", action="store_true", help="print progress, errors and the outcome as JSON lines")
    cancel = "stop once this file exists, its folder is removed, or the parent process ends"
    control.add_argument("--cancel-file", type=Path, metavar="FILE", help=cancel)
    control.add_argument("--parent", type=int, metavar="PID", help="also stop once this process ends")
    return parser


def add_out(parser: argparse.ArgumentParser, metavar: str, summary: str, *, required: bool = True) -> None:
    """Add the options --out and --overwrite."""
    parser.add_argument("--out", type=Path, required=required, metavar=metavar, help=summary)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output of this command")


def add_result_folder(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that writes a result folder."""
    add_out(parser, "DIR", "the result folder to make")
    add_no_report(parser, "report.html and its figures; `report` can add them later")


def add_no_report(parser: argparse.ArgumentParser, what: str) -> None:
    """Add the option --no-report, which sets `report` to False."""
    parser.add_argument("--no-report", dest="report", action="store_false", help=f"leave out {what}")


def common_keywords(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    """Collect the keywords that most functions take: `progress`, `overwrite` and, if the command has it, `report`."""
    keywords = {name: getattr(args, name) for name in ("overwrite", "report") if name in args}
    return keywords | {"progress": console.progress}


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str] | None = None) -> None:
    """Add an option for each of these `FitSettings` fields, or for all."""
    wanted = set(setting_types(FitSettings) if names is None else names)
    for title, options in SETTINGS.items():
        chosen = {name: option for name, option in options.items() if name in wanted}
        add_options(parser.add_argument_group(title), FitSettings, chosen)


def add_options(group: Any, settings: type, options: Mapping[str, tuple[Any, str]]) -> None:
    """Add an option for each field of a settings dataclass that `options` gives a metavar and a summary."""
    for name, (metavar, summary) in options.items():
        kind, count = setting_types(settings)[name]
        default = getattr(settings, name)
        if kind is bool:
            action = argparse.BooleanOptionalAction if default else "store_true"
            group.add_argument(option_name(name), action=action, default=None, help=summary)
            continue
        if default is not None:
            shown = [f"{part:g}" if kind is float else str(part) for part in (default if count else [default])]
            summary = f"{summary} (default: {' '.join(shown)})"
        nargs = "+" if count == ANY_COUNT else count
        group.add_argument(option_name(name), type=kind, nargs=nargs, metavar=metavar, help=summary)


def given_settings(args: argparse.Namespace, settings: type = FitSettings) -> dict[str, Any]:
    """Collect the fields of a settings dataclass that the command line sets."""
    values = {name: getattr(args, name, None) for name in setting_types(settings)}
    return {name: value for name, value in values.items() if value is not None}


def settings_from(args: argparse.Namespace) -> FitSettings:
    """Make checked settings from a parsed command line."""
    return FitSettings(**given_settings(args))
