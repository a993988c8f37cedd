"""The commands that start from a fiber field: simulate, compare and transfer."""

import argparse
from pathlib import Path
from typing import Any

from ..settings import option_name
from ..transfer.settings import CHOICES, TransferSettings
from .console import Console
from .options import POINT, add_command, add_no_report, add_options, add_out, common_keywords, given_settings

# The fields of `Acquisition`: type, metavar and summary. A metavar that ends in "..." takes any number of values.
ACQUISITION: dict[str, tuple[type, Any, str]] = {
    "long_axis_slices": (int, "N", "further slices that contain the long axis"),
    "pixel": (float, "MM", "size of a pixel"),
    "thickness": (float, "MM", "thickness of a slice"),
    "field_of_view": (float, "MM", "width of an image"),
    "b_values": (float, "B...", "the shells, in s/mm²"),
    "directions": (int, "N...", "directions of the highest shell, or of each shell"),
    "repeats": (int, "N", "times that each image is taken"),
    "noise": (float, "SD", "Rician noise, where the wall's unweighted signal is 100"),
    "partial_volume": (bool, None, "average over each voxel, instead of reading its centre"),
    "breathing": (float, "MM", "SD of each image's shift"),
    "breathing_direction": (float, POINT, "the direction of that shift"),
    "breath_holds": (bool, None, "the images of one repeat share that shift"),
    "free_breathing": (float, "MM", "depth of regular breaths along that direction"),
    "jitter": (float, "MM", "SD of a further shift of each image along each axis"),
    "slice_jitter": (float, "MM", "likewise, shared by the images of a slice"),
    "blood": (bool, None, "blood that is bright at low b"),
    "organs": (bool, None, "a liver and a chest wall"),
    "shading": (float, "FRACTION", "change of the coil's gain from the heart's centre to its edge"),
    "dropouts": (float, "FRACTION", "share of the weighted images that lose signal"),
    "offset": (float, POINT, "mm between the heart in the scan and its anatomy"),
    "turn": (float, "DEGREES", "rotation between the two"),
    "turn_axis": (float, POINT, "the axis of that rotation"),
    "thickening": (float, "MM", "how much thicker the wall is in the scan"),
    "narrowing": (float, "MM", "how much nearer the axis it is"),
    "distortion": (float, "MM", "the largest echo-planar displacement"),
    "texture": (float, "SD", "variation of each tissue's brightness, as a logarithm"),
    "muscles": (bool, None, "papillary muscles, trabeculae and a right wall"),
    "neighbours": (bool, None, "fat and organs that touch the heart, and a chest wall that stays still"),
    "ringing": (bool, None, "Gibbs ringing at edges"),
    "blood_variation": (float, "SD", "variation of the blood's brightness between beats, as a logarithm"),
    "beat_turn": (float, "DEGREES", "SD of the heart's turn about its axis between beats"),
    "beat_squeeze": (float, "FRACTION", "SD of the heart's width between beats"),
    "beat_warp": (float, "MM", "RMS change of the heart's shape between beats"),
    "noise_variation": (float, "SD", "variation of the noise from place to place, as a logarithm"),
    "ghost": (float, "FRACTION", "strength of a copy of the image, half a field of view away"),
    "eddy_currents": (float, "MM", "shift of the heart's edge by the strongest gradient"),
    "masked": (bool, None, "a background of zeros with a ragged edge"),
    "zero_filling": (int, "FACTOR", "interpolate the images by padding their spectrum"),
    "coils": (int, "N", "coils that are combined by their sum of squares"),
    "averages": (int, "N", "magnitude images that the scanner averages"),
    "axial_loss": (float, "FRACTION", "signal lost for gradients along the long axis"),
    "residual_fat": (float, "FRACTION", "signal of unsuppressed fat, against the wall's"),
    "fat_shift": (float, "MM", "how far that fat is displaced"),
    "local_distortion": (float, "MM", "displacement with pile-up in a small part of the wall"),
    "seed": (int, "N", "of the noise and the motion"),
}


_COLUMNS = {
    "fiber_mean": "fiber",
    "fiber_median": "median",
    "fiber_p95": "95 %",
    "helix_mean": "|helix|",
    "helix_bias": "helix",
    "transverse_mean": "|transv.|",
    "transverse_bias": "transv.",
    "sheet_mean": "sheet",
}
_CHANGES = {"md_difference": ("MD", 3), "fa_difference": ("FA", 3), "e2a_difference": ("|E2A|", 1)}

TRANSFER_OPTIONS: dict[str, dict[str, tuple[Any, str]]] = {
    "output": {
        "format": ("NAME", f"one of {', '.join(CHOICES['format'])}; by default, as the name of --out ends"),
        "at": ("PLACE", "nodes or cells; by default nodes, but cells for a simulator's format"),
        "mapping": ("HOW", "position or coordinates; by default position, if the mesh is the measured wall in place"),
        "replace_fibers": (None, "outside the measured wall, use the rule even where the mesh has fibers"),
        "phase": ("TEXT", "the cardiac phase that was measured, if the result does not name it"),
        "sheets": ("WHICH", "measured or rule; by default measured, unless the mesh shows another cardiac phase"),
        "samples": ("N", "also write N random fields within the uncertainty, as NAME_sample001 and on"),
        "seed": ("N", "of those random fields"),
    },
    "rule, used where nothing was measured": {
        "rule": (None, "use the rule alone, without a FIELD"),
        "endo_angle": ("DEGREES", "helix angle at the endocardium"),
        "epi_angle": ("DEGREES", "helix angle at the epicardium"),
        "sheet_angle": ("DEGREES", "of the sheetlets from the wall plane (default: 90, but 0 for fenics)"),
    },
    "mesh (points are RAS mm; each is found automatically unless given)": {
        "unit": ("UNIT", f"of its coordinates: {', '.join(CHOICES['unit'])}"),
        "tags": ("ARRAY", "its cell array of region tags"),
        "myocardium": ("TAGS", "the tags of the left ventricle's wall, such as 1,2"),
        "right_wall": ("TAGS", "the tags of the right ventricle's wall"),
        "base": (POINT, "the basal end of the long axis"),
        "apex": (POINT, "the apical end of the long axis"),
        "rv_insertion": (POINT, "the anterior insertion of the right ventricle"),
        "levels": (("FROM", "TO"), "where the ends of a ring lie, from 0 at the apex to 1 at the base"),
    },
}


def add_simulate(commands: Any) -> None:
    """Add the command `simulate`."""
    example = "cardiacfiber simulate --preset clinic --slices 3 --out case"
    parser = add_command(commands, "simulate", _simulate, "simulate a scan of a phantom or of any fiber field", example)
    parser.usage = "%(prog)s [FIELD] --out DIR [options]"
    parser.add_argument("field", nargs="?", type=Path, metavar="FIELD", help="a result folder, or a mesh with fibers")
    add_out(parser, "DIR", "the folder for the scan, its labels and the truth")
    phantoms = (
        "without a FIELD: smooth (default), perturbed, clinic, patient, excised, scar, fibrosis, infarct, dense-scar, "
        "subendocardial or hypertrophic"
    )
    parser.add_argument("--phantom", metavar="NAME", help=phantoms)
    parser.add_argument("--labels", type=Path, metavar="FILE", help="with a FIELD: a NIfTI of its tissues")
    group = parser.add_argument_group("scan (what is not given comes from the preset)")
    presets = "paper (the default), clinic, patient, steam, spin-echo, excised or dense"
    group.add_argument("--preset", default="paper", metavar="NAME", help=presets)
    slices = group.add_mutually_exclusive_group()
    slices.add_argument("--slices", type=int, metavar="N", help="short-axis slices, spread evenly")
    levels = "or their levels, from 0 at the apex to 1 at the base"
    slices.add_argument("--slice-levels", dest="slices", type=float, nargs="+", metavar="LEVEL", help=levels)
    for name, (kind, metavar, summary) in ACQUISITION.items():
        if kind is bool:
            group.add_argument(option_name(name), action=argparse.BooleanOptionalAction, help=summary)
        elif metavar == POINT:
            group.add_argument(option_name(name), type=kind, nargs=3, metavar=metavar, help=summary)
        else:
            count = "+" if metavar.endswith("...") else None
            group.add_argument(option_name(name), type=kind, nargs=count, metavar=metavar.rstrip("."), help=summary)


def _simulate(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..simulation.api import simulate

    names = ["phantom", "labels", "preset", "slices", *ACQUISITION]
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if len(options.get("directions", ())) == 1:
        options["directions"] = options["directions"][0]
    case = simulate(args.field, args.out, **common_keywords(args, console), **options)
    console.say(f"Scan     {' '.join(map(str, case.scans))}\nAnatomy  {case.anatomy}\nTruth    {case.truth}")
    return {"out": args.out, "scans": case.scans, "anatomy": case.anatomy, "truth": case.truth}


def add_compare(commands: Any) -> None:
    """Add the command `compare`."""
    summary = "measure how two fiber fields of one heart differ"
    parser = add_command(commands, "compare", _compare, summary, "cardiacfiber compare result truth.vtu")
    parser.add_argument("first", type=Path, metavar="FIELD", help="a result folder, or a mesh with a `fiber` array")
    parser.add_argument("second", type=Path, metavar="FIELD", help="the reference, which is subtracted")
    add_out(parser, "DIR", "also write the table, a map and a page with bullseyes to this folder", required=False)
    add_no_report(parser, "that page")


def _compare(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..result.comparison import compare

    comparison = compare(args.first, args.second, args.out, **common_keywords(args, console))
    console.warn(*comparison.notes)
    rows = comparison.rows()
    lines = [
        f"Mean fiber difference: {comparison.mean:.2f}°",
        "Compared: {:.0%} of the first wall and {:.0%} of the second".format(*comparison.overlap),
        *_table("Degrees, by volume", rows, {name: (title, 1) for name, title in _COLUMNS.items() if name in rows[0]}),
        *(_table("First minus second", rows, _CHANGES) if comparison.changes else ()),
    ]
    console.say("\n".join(lines))
    return {"out": args.out, "mean": comparison.mean, "overlap": comparison.overlap, "rows": rows}


def _table(title: str, rows: list[dict[str, Any]], columns: dict[str, tuple[str, int]]) -> list[str]:
    """Lay out the columns of a comparison, each given by its heading and its decimals."""
    lines = ["", f"{title:<24}" + "".join(f"{heading:>10}" for heading, _ in columns.values())]
    for row in rows:
        cells = ("-" if row[name] is None else f"{row[name]:z.{decimals}f}" for name, (_, decimals) in columns.items())
        lines.append(f"{row['segment'] or '':>2} {row['name']:<21}" + "".join(f"{cell:>10}" for cell in cells))
    return lines


def add_transfer(commands: Any) -> None:
    """Add the command `transfer`."""
    summary = "put a fiber field on your own mesh, in a simulator's format"
    example = "cardiacfiber transfer result --to heart.pts --out measured.lon"
    parser = add_command(commands, "transfer", _transfer, summary, example)
    parser.usage = "%(prog)s (FIELD | --rule) [--to MESH] --out FILE [options]"
    parser.add_argument("field", nargs="?", type=Path, metavar="FIELD", help="a result folder, or a mesh with fibers")
    meshes = "a .vtu, .vtk, .xdmf, Gmsh .msh, Abaqus .inp or openCARP .pts file; by default the field's own mesh"
    parser.add_argument("--to", type=Path, metavar="MESH", help=meshes)
    add_out(parser, "FILE", "a .vtu, .vtk, .msh, .xdmf for FEniCSx, .lon for openCARP or .feb for FEBio")
    for title, options in TRANSFER_OPTIONS.items():
        add_options(parser.add_argument_group(title), TransferSettings, options)


def _transfer(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..transfer.api import transfer

    options = given_settings(args, TransferSettings)
    done = transfer(args.field, args.to, args.out, **common_keywords(args, console), **options)
    info = done.info
    console.warn(*info["warnings"])
    mappings = {"position": "by position", "coordinates": "by wall coordinates", "rule": "none: the rule alone"}
    rows = {
        "Mapping": mappings[info["mapping"]],
        "Mesh read in": info["mesh_unit"],
        info["at"].capitalize(): ", ".join(f"{count} {name}" for name, count in info["counts"].items() if count),
        "Sheets": info["sheets"],
    }
    if info["mapping"] != "rule":
        rows["Measured phase"] = info["measured_phase"] or "not stated (give --phase)"
    if "surfaces" in info:
        rows["Surfaces"] = ", ".join(f"{name} {tag}" for name, tag in info["surfaces"].items())
        rows["Dihedral angles"] = "{min_dihedral_angle}° to {max_dihedral_angle}°".format_map(info["elements"])
    samples = [file for file in done.files if file.name.startswith(f"{done.files[0].stem}_sample")]
    rows["Files"] = ", ".join(str(file) for file in done.files if file not in samples)
    if samples:
        rows["Samples"] = f"{info['samples']}, from {samples[0]} on"
    console.table(rows)
    if "input_lines" in info:
        console.say("\n".join(["Put these lines in <Add_mesh> of svMultiPhysics's input:", *info["input_lines"]]))
    return {"out": args.out, "files": done.files, "info": info}
