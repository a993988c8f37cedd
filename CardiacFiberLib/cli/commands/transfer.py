"""The command `transfer`."""

import argparse
from pathlib import Path
from typing import Any

from ...workflows.transfer.settings import CHOICES, TransferSettings
from ..console import Console
from ..options import POINT, add_command, add_options, add_out, common_keywords, given_settings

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


def register(commands: Any) -> None:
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
    from ...workflows.transfer.api import transfer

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
    samples = [file for file in done.files if file.name.startswith(f"{done.files[0].stem}_sample")]
    rows["Files"] = ", ".join(str(file) for file in done.files if file not in samples)
    if samples:
        rows["Samples"] = f"{info['samples']}, from {samples[0]} on"
    console.table(rows)
    if "input_lines" in info:
        console.say("\n".join(["Put these two lines in <Add_mesh> of svMultiPhysics's input:", *info["input_lines"]]))
    return {"out": args.out, "files": done.files, "info": info}
