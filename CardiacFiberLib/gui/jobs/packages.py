"""The optional packages, which Slicer does not bundle."""

import importlib
from importlib import metadata, util
from pathlib import Path
from subprocess import CalledProcessError

import slicer

from ...errors import MissingPackageError
from ...scene.packing import scratch_folder

PACKAGES = {
    "nibabel": "nibabel",
    "nrrd": "pynrrd",
    "meshio": "meshio",
    "h5py": "h5py",
    "dcm2niix": "dcm2niix",
    "matplotlib": "matplotlib",
}
"""The name on PyPI, by the name that is imported."""

MISSING_KINDS = ("MissingPackageError", "MissingConverterError", "ModuleNotFoundError")
"""The classes of error by which the library says that it lacks one of them."""


def missing_packages() -> list[str]:
    return [package for module, package in PACKAGES.items() if util.find_spec(module) is None]


def lacks_package(error: BaseException) -> bool:
    """Whether installing the missing packages may cure an error."""
    return type(error).__name__ in MISSING_KINDS and bool(missing_packages())


def missing_error() -> MissingPackageError:
    return MissingPackageError(
        f"This needs Python packages that Slicer does not bundle: {', '.join(missing_packages())}. Install them when "
        "the panel offers to, or see the manual's page on Slicer for how to do that without a network."
    )


def require(*modules: str) -> None:
    """Refuse work for which one of these modules is missing, before it begins."""
    if any(util.find_spec(module) is None for module in modules):
        raise missing_error()


def require_for(*sources: object) -> None:
    """Do as `require` does for the packages that any mesh files among these need."""
    from ...meshes.files import packages_for

    require(*(module for source in sources if isinstance(source, str | Path) for module in packages_for(source)))


def install_packages() -> bool:
    """Offer to install all that are missing, without changing any other package. Returns whether they are there."""
    missing = missing_packages()
    question = (
        "Some file formats, the report and the figures need Python packages that Slicer does not bundle: "
        f"{', '.join(missing)}.\n\nDownload them from PyPI and install them in Slicer? No other package is changed."
    )
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    names = {package.name for package in metadata.distributions() if package.name}
    pins = "".join(f"{name}=={metadata.version(name)}\n" for name in sorted(names))
    with scratch_folder() as folder:
        (folder / "installed.txt").write_text(pins, encoding="utf-8")
        try:
            slicer.util.pip_install([*missing, "--only-binary=:all:", "--constraint", str(folder / "installed.txt")])
        except CalledProcessError:  # Slicer has shown its own dialog, with pip's log
            return False
    importlib.invalidate_caches()
    return not missing_packages()
