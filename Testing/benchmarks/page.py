"""docs/validation.md as an introduction and sections that can be replaced one by one."""

import platform
import re
from collections.abc import Mapping
from pathlib import Path

from .frame import CORES, table

COMMAND = "uv run --group benchmark python -m Testing.benchmarks"

_INTRODUCTION = f"""# Validation

**The diffusion weighting of every scan on this page is simulated.** The program has not been validated on a real
in-vivo scan. Some hearts were measured, in anatomy or fibers or both, and each section says which.

A fiber's error is its angle to the true fiber, acos |f · f_true|, in degrees. A mean is taken over the wall's volume,
also where no slice lies. Settings are the defaults unless a section says otherwise.

{{summary}}

This command writes the page; edits by hand are lost. Name sections after it to measure only those, or add `--quick`
for a small trial that writes nothing. Sections on the reference data need the folder `shared` beside the checkout,
which is not part of the repository.

    {COMMAND}
"""
_IN_SHORT = re.compile(r"^<!-- In short: (.*) -->$", re.M)


def in_short(text: str) -> str:
    """A section's line in the summary. It stays hidden in the section, so that sections can be measured apart."""
    return f"<!-- In short: {text} -->"


def read_sections(page: Path) -> dict[str, str]:
    """Each section's Markdown by topic."""
    parts = re.split(r"^<!-- (\w+) -->$", page.read_text(encoding="utf-8") if page.exists() else "", flags=re.M)
    return {topic: text.strip() for topic, text in zip(parts[1::2], parts[2::2], strict=True)}


def write_sections(page: Path, sections: Mapping[str, str]) -> None:
    rows, others = [], []
    for text in sections.values():
        title = text.splitlines()[0].lstrip("# ")
        link = f"[{title}](#{_anchor(title)})"
        if found := _IN_SHORT.search(text):
            rows.append([link, found[1]])
        else:
            others.append(link)
    summary = f"{table(['Section', 'In short'], rows)}\n\nFurther sections: {', '.join(others)}."
    body = [f"<!-- {topic} -->\n{text}\n" for topic, text in sections.items()]
    page.write_text("\n".join([_INTRODUCTION.format(summary=summary), *body]), encoding="utf-8")


def signed(topic: str, text: str, seconds: float) -> str:
    """A section with how it was measured, since sections can come from different machines."""
    machine = f"{CORES} cores of {_processor()}, {platform.system()}, Python {platform.python_version()}"
    return f"{text.strip()}\n\n<sub>Section `{topic}`: {seconds:.0f} s on {machine}.</sub>"


def _anchor(title: str) -> str:
    return re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"^model name\s*: (.*)$", info.read_text() if info.exists() else "", re.M)
    return name[1] if name else platform.machine()
