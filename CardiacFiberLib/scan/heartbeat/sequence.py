"""Whether a scan is a spin echo or a stimulated echo (STEAM), decided on what its files state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError, RepairableError
from ..series import SPIN_ECHO, STEAM, Series
from .steam import states_spoiler


@dataclass(frozen=True)
class SequenceLimits:
    """Where a header that names no sequence is in doubt. These decide only whether the user is asked."""

    # Cardiac STEAM has echo times of about 20 to 40 ms, and a spin echo that survives the heartbeat 50 ms or more.
    longest_steam_echo: float = 45.0  # ms
    # Scanners above this are preclinical, and their diffusion time is not a heartbeat.
    highest_clinical_field: float = 4.0  # T


LIMITS = SequenceLimits()

_NAMES_STEAM = re.compile(r"steam|stimulated|(?<![a-z])ste(?![a-z])")
_NAMES_SPIN_ECHO = re.compile(r"spin.?echo|(?<![a-z])(mc)?se(epi)?(?![a-z])")

NO_INTERVALS = (
    "This is a STEAM scan whose b-values are only nominal, so no MD is given. For MD, give Siemens DICOM files with "
    "their RR intervals or with time stamps finer than a second, or the SCMR export's .csv. "
    "If the b-values are true as they are, use --sequence spin-echo."
)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a header states about its sequence; empty or None where it is silent.

    names: of the sequence, the series and the protocol. comment: the image comment.
    coded: the values of the fields that have defined terms, such as ScanningSequence.
    echo_time: in ms. field: in tesla.
    """

    maker: str = ""
    names: str = ""
    comment: str = ""
    coded: str = ""
    echo_time: float | None = None
    field: float | None = None


def identify_sequence(evidence: Evidence) -> tuple[str, str]:
    """Return `STEAM` or `SPIN_ECHO` and an empty text, or else an empty text and the reason for doubt."""
    names, comment = evidence.names.lower(), evidence.comment.lower()
    coded = set(re.findall(r"[A-Z]+", evidence.coded.upper()))
    echo_time = evidence.echo_time or None
    named_spin_echo = _NAMES_SPIN_ECHO.search(names) is not None
    # DICOM's ScanningSequence has no term for a stimulated echo, and Philips writes SE for all diffusion.
    coded_spin_echo = bool(coded & {"SE", "SPIN"}) and "PHILIPS" not in evidence.maker.upper()
    if "STIMULATED" in coded:
        return STEAM, ""
    if _NAMES_STEAM.search(names):
        return ("", "its names mention both sequences") if named_spin_echo else (STEAM, "")
    long_echo = echo_time is not None and echo_time > LIMITS.longest_steam_echo
    if _NAMES_STEAM.search(comment) or (is_siemens(evidence.maker) and states_spoiler(comment)):
        if named_spin_echo or coded_spin_echo or long_echo:
            return "", "its image comment is that of a STEAM scan, but the rest of its header is not"
        return STEAM, ""
    if named_spin_echo or coded_spin_echo or _NAMES_SPIN_ECHO.search(comment) or long_echo or echo_time is None:
        return SPIN_ECHO, ""
    if (evidence.field or 0) > LIMITS.highest_clinical_field:
        return SPIN_ECHO, ""
    return "", f"its echo time of {echo_time:g} ms is that of a STEAM scan, but its header does not say so"


def is_siemens(maker: str) -> bool:
    """Tell whether Siemens's conventions apply. Files that name no maker are taken to follow the SCMR export's."""
    return not maker or "SIEMENS" in maker.upper()


def apply_sequence(name: str, series: Sequence[Series], given: str | None) -> list[Series]:
    """Give the series the b-values of their sequence, which is the `given` one, or else what their files state."""
    if given not in (None, STEAM, SPIN_ECHO):
        raise InputError(f"--sequence must be one of {STEAM}, {SPIN_ECHO}, not '{given}'.")
    doubts = [one.source.doubt for one in series if one.source.doubt]
    if doubts and given is None:
        raise RepairableError(
            f"The sequence of {name} is in doubt: {doubts[0]}. A STEAM scan's b-values depend on the heart rate, so "
            "MD depends on the answer. Look it up in the protocol, and give --sequence steam or --sequence spin-echo. "
            "For a heart that does not beat, choose spin-echo.",
            [("STEAM (stimulated echo)", {"sequence": STEAM}), ("Spin echo", {"sequence": SPIN_ECHO})],
        )
    return [one if one.final_b else _with_sequence(one, given or one.source.echo) for one in series]


def _with_sequence(series: Series, sequence: str) -> Series:
    if sequence != STEAM:
        if series.source.echo != STEAM:
            return series
        note = "The b-values were left as they are for --sequence spin-echo, although the files say STEAM."
        return replace(series, notes=(*series.notes, note))
    if series.steam is None:
        return replace(series, exact_b=False, notes=(*series.notes, NO_INTERVALS))
    # An image marked b = 0 is weighted by the spoilers, so a direction in its header is not its own.
    images = tuple(
        replace(image, b=b, direction=image.direction if image.b > 0 else np.zeros(3))
        for image, b in zip(series.images, series.steam.b, strict=True)
    )
    return replace(series, images=images, notes=(*series.notes, *series.steam.notes))
