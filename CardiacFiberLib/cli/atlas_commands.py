"""The commands under `atlas`."""

import argparse
from pathlib import Path
from typing import Any

from .console import Console
from .options import (
    add_command,
    add_no_report,
    add_out,
    add_result_folder,
    add_settings,
    common_keywords,
    given_settings,
)
from .scan_commands import describe_result

_FIELD = "a result folder, a mesh with a `fiber` array, or a tensor volume (NRRD or NIfTI)"
_LANDMARKS = ("myocardium", "base", "apex", "rv_insertion", "levels", "mesh_size", "frame")


def add_atlas(commands: Any) -> None:
    """Add the command `atlas`."""
    atlas = commands.add_parser("atlas", help="build, fit and evaluate low-rank fiber atlases")
    subcommands = atlas.add_subparsers(title="commands", metavar="COMMAND", required=True)

    example = "cardiacfiber atlas build study --group control --phase systole --out atlas.npz"
    parser = add_command(
        subcommands, "build", _build, "build an atlas from a study, or from the fiber fields of several hearts", example
    )
    add_out(parser, "FILE.npz", "the atlas to write")
    _add_population(parser, "pgd (default) or pod")
    parser.add_argument("--description", metavar="TEXT", help="where the hearts came from, to be stored in the atlas")

    example = "cardiacfiber atlas fit atlas.npz sparse.vtu --out result"
    parser = add_command(subcommands, "fit", _fit, "denoise or complete a measured field with an atlas", example)
    parser.add_argument("atlas_file", type=Path, metavar="FILE.npz", help="the atlas")
    parser.add_argument("field", type=Path, metavar="FIELD", help=_FIELD)
    add_result_folder(parser)
    parser.add_argument("--anatomy", type=Path, metavar="FILE", help="the wall to fill, if not the field's own mesh")
    _add_landmarks(parser)

    example = "cardiacfiber atlas evaluate heart1 heart2 heart3.vtu --out evaluation"
    summary = "leave each heart out in turn, and give its error against the number of modes and of slices"
    parser = add_command(subcommands, "evaluate", _evaluate, summary, example)
    add_out(parser, "DIR", "the folder to make")
    add_no_report(parser, "evaluation.html")
    _add_population(parser, "pgd or pod (default: both)")

    example = "cardiacfiber atlas coordinates heart3.vtu --out coordinates.vtu"
    summary = "write a heart's mesh with the landmarks and wall coordinates that an atlas uses, to check them"
    parser = add_command(subcommands, "coordinates", _coordinates, summary, example)
    parser.add_argument("field", type=Path, metavar="FIELD", help=_FIELD)
    add_out(parser, "FILE.vtu", "the mesh to write")
    parser.add_argument("--anatomy", type=Path, metavar="FILE", help="the wall, if not the field's own mesh")
    _add_landmarks(parser)

    summary = "generate five synthetic hearts to build from, and a sixth to fit"
    parser = add_command(subcommands, "example", _example, summary, "cardiacfiber atlas example --out example")
    add_out(parser, "DIR", "the folder to make")


def _add_population(parser: argparse.ArgumentParser, methods: str) -> None:
    table = "or a .csv with a row per heart: `field`, and any of the options that differ between hearts"
    parser.add_argument("fields", nargs="+", type=Path, metavar="FIELD", help=f"a study's folder, {_FIELD}; {table}")
    parser.add_argument("--group", dest="study_group", metavar="NAME", help="take this group of a study (default: all)")
    parser.add_argument(
        "--phase", dest="study_phase", metavar="NAME", help="take this cardiac phase of it (default: the commonest)"
    )
    parser.add_argument(
        "--visit", dest="study_visit", metavar="NAME", help="take this visit of it (default: the first)"
    )
    parser.add_argument("--method", dest="model", metavar="NAME", help=methods)
    parser.add_argument("--modes", type=int, metavar="N", help="PGD or POD modes per component (default: 5)")
    parser.add_argument("--svd-modes", type=int, metavar="K", help="PGD's SVD modes (default: 3, at most hearts - 1)")
    parser.add_argument("--synthetic", action="store_true", help="label the hearts as synthetic")
    segmentation = "a tensor volume's segmentation; once for each, in order"
    parser.add_argument("--anatomy", type=Path, action="append", default=[], metavar="FILE", help=segmentation)
    _add_landmarks(parser)


def _add_landmarks(parser: argparse.ArgumentParser) -> None:
    axes = "fsl, image, ras or lps: a tensor volume's axes, where they are not the usual ones for its format"
    parser.add_argument("--tensor-axes", metavar="NAME", help=axes)
    add_settings(parser, _LANDMARKS)


def _options(args: argparse.Namespace, console: Console, *names: str) -> dict[str, Any]:
    """Collect the keywords that all atlas commands take, and those of `names`. Options not given are left out."""
    options = {name: getattr(args, name) for name in ("anatomy", "tensor_axes", *names)}
    options |= {"method": getattr(args, "model", None), **common_keywords(args, console), **given_settings(args)}
    options |= {name: getattr(args, f"study_{name}", None) for name in ("group", "phase", "visit")}
    return {name: value for name, value in options.items() if value is not None}


def _build(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..atlas.api import build_atlas

    options = _options(args, console, "modes", "svd_modes", "synthetic", "description")
    atlas = build_atlas(args.fields, args.out, **options)
    console.warn(*atlas.notes)
    console.say("\n".join(filter(None, (atlas.summary(), atlas.description, f"Atlas: {args.out}"))))
    return {"out": args.out, "errors": atlas.held_out.errors}


def _fit(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..atlas.api import fit_atlas

    result = fit_atlas(args.atlas_file, args.field, args.out, **_options(args, console))
    outcome = describe_result(args.out, console)
    before, after = (result.field.parameters[f"median_difference_{when}"] for when in ("before", "after"))
    console.say(f"\nMedian difference from the given fibers: {after:.1f}° (the atlas's mean: {before:.1f}°)")
    return outcome | {"difference": after}


def _evaluate(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..atlas.api import evaluate_atlas
    from ..estimators.lowrank.evaluation import LABELS

    options = _options(args, console, "modes", "svd_modes", "synthetic")
    evaluation = evaluate_atlas(args.fields, args.out, **options)
    console.warn(*evaluation.notes)
    summary = evaluation.summary()
    hearts = f"{evaluation.hearts} SYNTHETIC hearts" if evaluation.synthetic else f"{evaluation.hearts} hearts"
    lines = [f"Median error on a heart left out, averaged over {hearts}"]
    lines.append(f"{'':<20}{'fiber':>7}{'helix':>7}")
    lines += [f"{LABELS[name]:<20}{row['median']:>6.1f}°{row['helix_median']:>6.1f}°" for name, row in summary.items()]
    console.say("\n".join([*lines, f"Evaluation: {args.out}"]))
    return {"out": args.out, "summary": summary}


def _coordinates(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..atlas.api import heart_coordinates

    ventricle = heart_coordinates(args.field, args.out, **_options(args, console)).ventricle
    console.warn(*ventricle.notes)
    points = {"Base": "base", "Apex": "apex", "RV insertion": "rv_insertion"}
    rows = {label: "{:.1f} {:.1f} {:.1f}".format(*getattr(ventricle.landmarks, name)) for label, name in points.items()}
    console.table(rows | {"Coordinates": str(args.out)})
    return {"out": args.out, "notes": ventricle.notes}


def _example(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..atlas.api import write_atlas_example

    made = write_atlas_example(args.out, **common_keywords(args, console))
    console.say(f"{len(made.hearts)} SYNTHETIC hearts, and one more as a noisy field and as a scan, are in {args.out}")
    return {"out": args.out, "hearts": made.hearts, "target": made.target, **vars(made.case)}
