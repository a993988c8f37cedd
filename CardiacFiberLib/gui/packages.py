"""The two packages that Slicer does not bundle."""

import importlib
from contextlib import suppress
from importlib import metadata, util
from subprocess import CalledProcessError

import slicer

from ..scene.packing import scratch_folder

_PURPOSES = {"dcm2niix": "Reading these DICOM files", "matplotlib": "Drawing a report"}
# All that the two depend on and that Slicer may bundle.
_BUNDLED = ("numpy", "packaging", "pillow", "pyparsing", "python-dateutil", "six")


def ensure_package(name: str) -> bool:
    """Whether "dcm2niix" or "matplotlib" is there, after offering to install it. No bundled package is changed."""
    if util.find_spec(name) is not None:
        return True
    question = f"{_PURPOSES[name]} needs the Python package {name}. Download it from PyPI and install it in Slicer?"
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    pins = []
    for bundled in _BUNDLED:
        with suppress(metadata.PackageNotFoundError):
            pins.append(f"{bundled}=={metadata.version(bundled)}\n")
    with scratch_folder() as folder:
        (folder / "bundled.txt").write_text("".join(pins), encoding="ascii")
        try:
            slicer.util.pip_install([name, "--only-binary=:all:", "--constraint", str(folder / "bundled.txt")])
        except CalledProcessError:
            slicer.util.errorDisplay(
                f"{name} could not be installed. Check the network, or see the manual's page on Slicer for how to "
                "install it without one."
            )
            return False
    importlib.invalidate_caches()
    return True
