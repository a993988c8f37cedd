"""The command `demo`."""

import argparse
from typing import Any

from ..console import Console
from ..options import add_command, add_result_folder, add_settings, common_keywords, settings_from
from .fit import describe_result


def register(commands: Any) -> None:
    summary = "simulate a scan of a phantom, fit it, and print the error against the truth"
    parser = add_command(commands, "demo", _demo, summary, "cardiacfiber demo --out demo")
    add_result_folder(parser)
    add_settings(parser, ["method"])


def _demo(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.demo import run_demo

    demo = run_demo(args.out, method=settings_from(args).method, **common_keywords(args, console))
    outcome = describe_result(args.out, console)
    console.say(f"\nMean fiber error against the simulated truth: {demo.error:.1f}°")
    return outcome | {"error": demo.error}
