"""The optional packages, which Slicer does not bundle."""

import importlib
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from subprocess import CalledProcessError

import slicer

from ..errors import InputError, MissingPackageError
from ..scene.packing import scratch_folder

PACKAGES = {
    "nibabel": ("nibabel", "5.3"),
    "nrrd": ("pynrrd", "1.1"),
    "meshio": ("meshio", "5.3.5"),
    "h5py": ("h5py", "3.11"),
    "dcm2niix": ("dcm2niix", "1.0.20250506"),
    "matplotlib": ("matplotlib", "3.8"),
    "openpyxl": ("openpyxl", "3.1"),
}
"""The name on PyPI and the oldest version that works, by the name that is imported."""

MISSING_KINDS = ("MissingPackageError", "MissingConverterError", "ModuleNotFoundError")
"""The classes of error by which the library says that it lacks one of them."""


def outdated_modules() -> list[str]:
    """List those that are installed, as by another extension, but too old. The worker takes them for missing."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)]

    outdated = []
    for module, (package, oldest) in PACKAGES.items():
        with suppress(metadata.PackageNotFoundError):
            if numbers(metadata.version(package)) < numbers(oldest):
                outdated.append(module)
    return outdated


def missing_packages(modules: Iterable[str] = PACKAGES) -> list[str]:
    """Return pip's requirement for each of these modules that is missing or outdated."""
    outdated = outdated_modules()
    return [">=".join(PACKAGES[module]) for module in modules if module in outdated or util.find_spec(module) is None]


def lacks_package(error: BaseException) -> bool:
    """Whether installing the missing packages may cure an error."""
    if type(error).__name__ in MISSING_KINDS:
        return bool(missing_packages())
    return not isinstance(error, InputError | OSError) and any(module in sys.modules for module in outdated_modules())


def missing_error() -> MissingPackageError:
    return MissingPackageError(
        f"This needs Python packages that Slicer lacks, or has in too old a version: {', '.join(missing_packages())}. "
        "Install them when the panel offers to, or see the manual's page on Slicer for how to do that without a "
        "network."
    )


def require(*modules: str) -> None:
    """Refuse work for which one of these modules is missing, before it begins."""
    if missing_packages(modules):
        raise missing_error()


def require_for(*sources: object) -> None:
    """Do as `require` does for the packages that any mesh files among these need."""
    from ..meshes.files import packages_for

    require(*(module for source in sources if isinstance(source, str | Path) for module in packages_for(source)))


def install_packages() -> bool:
    """Offer to install all that are missing or outdated, and to change no other. Returns whether they can be used."""
    missing, outdated = missing_packages(), outdated_modules()
    question = (
        "Some file formats, the report and the figures need Python packages that Slicer lacks, or has in too old a "
        f"version: {', '.join(missing)}.\n\nDownload them from PyPI and install them in Slicer? No other package is "
        "changed."
    )
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    names = {package.name for package in metadata.distributions() if package.name}
    names -= {PACKAGES[module][0] for module in outdated}
    pins = "".join(f"{name}=={metadata.version(name)}\n" for name in sorted(names))
    with scratch_folder() as folder:
        (folder / "installed.txt").write_text(pins, encoding="utf-8")
        try:
            slicer.util.pip_install([*missing, "--only-binary=:all:", "--constraint", str(folder / "installed.txt")])
        except CalledProcessError:
            if "slicer.packaging" not in sys.modules:  # which shows a dialog with pip's log, but is not in Slicer 5.10
                slicer.util.errorDisplay(
                    "The packages could not be installed. Check the network. Slicer's error log has pip's messages."
                )
            return False
    importlib.invalidate_caches()
    if any(module in sys.modules for module in outdated):
        slicer.util.infoDisplay("The packages were installed. Restart Slicer, which still holds an old one in memory.")
    return not missing_packages()
