"""Measure the named sections, or all, and rewrite them in docs/validation.md."""

import argparse
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from . import sections
from .frame import ROOT, Run, Unavailable
from .page import COMMAND, read_sections, signed, write_sections


def main(arguments: list[str] | None = None) -> int:
    topics = [module.name for module in iter_modules(sections.__path__)]
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="SECTION", help=", ".join(topics))
    parser.add_argument("--quick", action="store_true", help="print a small trial, and leave the page as it is")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "validation.md", help="write this page instead")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep scans, results and pictures in this new folder")
    args = parser.parse_args(arguments)
    if unknown := set(args.topics) - set(topics):
        parser.error(f"there is no section {min(unknown)}; choose from {', '.join(topics)}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists; give --keep a new folder")

    def module(topic):
        return import_module(f".{topic}", sections.__name__)

    failed = False
    with tempfile.TemporaryDirectory() as temporary:
        run = Run((args.keep or Path(temporary)).absolute(), args.quick)
        run.scratch.mkdir(parents=True, exist_ok=True)
        for topic in sorted(args.topics or topics, key=lambda topic: module(topic).ORDER):
            start = time.perf_counter()
            try:
                text = signed(topic, module(topic).section(run), time.perf_counter() - start)
            except Unavailable as reason:
                print(f"Section {topic} stays as it was: {reason}.", file=sys.stderr)
                continue
            except Exception:
                # The other sections are still worth their minutes.
                traceback.print_exc()
                print(f"Section {topic} failed, and stays as it was.", file=sys.stderr)
                failed = True
                continue
            print(text, end="\n\n", flush=True)
            if not args.quick:
                texts = read_sections(args.page) | {topic: text}
                order = sorted(set(texts) & set(topics), key=lambda topic: (module(topic).ORDER, topic))
                write_sections(args.page, {topic: texts[topic] for topic in order})
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
