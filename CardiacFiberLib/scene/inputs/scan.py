"""The scan that a module is to fit: from files, or from Slicer's nodes in world coordinates."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from ...errors import InputError
from ...motion.slices import align_slice
from ...progress import silent
from ...scan import groups
from ...scan.assembly import assemble
from ...scan.formats.archive import save_scan
from ...scan.formats.nrrd import what_slicer_drops
from ...scan.inspection import USED, read_choices, write_table
from ...scan.reading import find_series, read_scan
from ...scan.scan import Scan, check_fittable, summarise
from ...scan.series import Series, cut_volume
from ..nodes import NodeGroup
from ..packing import DIGEST, ROLE, discard, is_packed, pack, scratch_folder, unpack
from ..parameters import Parameters
from ..steps import Steps, task
from ..tasks import SCAN_FILE
from ..views.slices import matrix_of

READING_SETTINGS = ("slice_thickness", "group", "sequence", "phase")
"""What the scan is read again for."""

_OWN_SETTINGS = (*READING_SETTINGS, "slice_levels", "gradients", "accept_mirrored_helix")
"""What holds for one scan only, and must never carry over to the next patient's."""

_COPY, _NODES = "ScanCopy", "ScanNodes"
_MAX_KEPT_PIXELS = 60_000_000

_VOLUME = "vtkMRMLDiffusionWeightedVolumeNode"
_SEQUENCE = "vtkMRMLSequenceNode"


class ScanInput:
    """Files, folders and nodes, read once. The scene keeps the images, but not the paths, which can name a patient."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._files: list[Path] = []
        self._scan: Scan | None = None
        self._kept: list[Any] = []  # the `identity` of `_scan`
        self._means: dict[tuple[int, ...], np.ndarray] = {}
        self._copy: Any = None  # the node that `_files` and `_scan` belong to

    @property
    def nodes(self) -> list[Any]:
        return self._parameters.references(_NODES)

    @property
    def summary(self) -> str:
        """One line; empty until a scan has been read."""
        copy = self.copy
        readable = copy is not None and (self._scan is not None or self.nodes or is_packed(copy))
        return (copy.GetAttribute("Summary") or "") if readable else ""

    @property
    def has_sources(self) -> bool:
        """False for a scan from a saved scene, of which there is only the scene's copy."""
        return self.copy is not None and bool(self._files or self.nodes)

    @property
    def identity(self) -> list[Any]:
        """Values that change whenever the scan is read anew, and that survive saving."""
        stored = self.copy and NodeGroup(self.copy).find(ROLE)
        return [stored.GetAttribute(DIGEST) if stored else self.summary]

    def choose(self, sources: Sequence[Any], *, add: bool = False, **settings: Any) -> None:
        """Take paths and nodes, in place of the present scan or in addition to it. `load` must follow.

        They stay chosen if reading fails, so that it can be tried again with other settings.
        """
        files, nodes = [], []
        for source in sources:
            if isinstance(source, str | PathLike):
                files.append(Path(source).absolute())
            elif dicom := dicom_files_of(source):
                files += dicom
            else:
                nodes.append(source)
        if add and self.copy is not None:
            if not self.has_sources:
                raise InputError("A scan from a saved scene cannot be added to. Choose all its files together.")
            files, nodes = self._files + files, self.nodes + nodes
            self._parameters.set(group=None)
        else:
            self.clear()
            self._copy = NodeGroup.create("Diffusion scan").owner
            self._parameters.refer(_COPY, self._copy)
        self._files = list(dict.fromkeys(files))
        self._parameters.refer(_NODES, *dict.fromkeys(nodes))
        self._parameters.set(image_choices=None, **settings)

    def load(self, folder: Path) -> Steps:
        """Read the sources with the present settings. Files are read by the worker, and nodes at once."""
        copy = self.copy
        if copy is None or self.nodes or not self._files:
            self._reread()
            return
        self._forget(copy)
        settings = {name: self._parameters.get(name) for name in READING_SETTINGS}
        yield task("read_scan", files=self._files, settings=settings)
        self._store(copy, read_scan(folder / SCAN_FILE))

    def forget_files(self) -> None:
        """Rely on the scene's copy from now on, since the files are about to be deleted."""
        self._files = []

    def clear(self) -> None:
        if copy := self.copy:
            NodeGroup(copy).remove()
        self._parameters.refer(_NODES)
        self._parameters.set(
            image_choices=None, scan_fingerprint=None, shown_slice=None, **dict.fromkeys(_OWN_SETTINGS)
        )
        self._copy, self._files, self._scan = None, [], None

    def read(self) -> Scan:
        """Return the scan as it is now, with any change to its nodes or their transforms."""
        copy, before = self.copy, self._parameters.get("scan_fingerprint", [])
        now = fingerprint(self.nodes)
        if len(now) != len(before) and not (self._files or self.nodes):
            self.clear()
            raise InputError("The scan's node was deleted. Choose the scan again.")
        if copy is None or len(now) != len(before) or not np.allclose(now, before, rtol=0, atol=2e-3):
            return self._reread()
        if self._kept != self.identity:  # another logic, such as the console's, has read it anew
            self._scan = None
        return self._scan or (self._restore(copy) if is_packed(copy) else self._reread())

    def mean_image(self, number: int) -> np.ndarray:
        """Return (rows, columns) the mean of a slice's aligned images, without those that the user has dropped."""
        scan = self.read()
        images = np.flatnonzero(scan.slices == number)
        dropped = [index for index, keep in self.choices.items() if not keep and index in images]
        if (number, *dropped) not in self._means:
            self._means[number, *dropped] = align_slice(scan, images, dropped=dropped).mean()
        return self._means[number, *dropped]

    def holds(self, scan: Scan) -> bool:
        """Whether this is still the scan that `read` gave."""
        return self.copy is not None and scan is self._scan

    @property
    def choices(self) -> dict[int, bool]:
        """For an image's index, whether the user keeps it. The fit judges the others."""
        return dict(self._parameters.get("image_choices", []))

    @choices.setter
    def choices(self, choices: dict[int, bool]) -> None:
        self._parameters.set(image_choices=sorted(choices.items()) or None)

    def load_choices(self, table: Path | str) -> None:
        """Take the choices from an edited images.csv."""
        self.choices = read_choices(Path(table), self.read())

    def write(self, folder: Path) -> tuple[Path, Path | None]:
        """Write the scan for the worker, and the table of choices if there are any."""
        scan, choices, table = self.read(), self.choices, folder / "images.csv"
        if choices:
            words = [{True: "yes", False: "no", None: ""}[choices.get(index)] for index in range(len(scan.images))]
            write_table(table, scan, {USED: words})
        return save_scan(scan, folder / SCAN_FILE), table if choices else None

    @property
    def copy(self) -> Any:
        """The node that owns the scene's copy of the images, or None."""
        copy = self._parameters.reference(_COPY)
        if copy is not self._copy:  # the scene was closed or opened, or another logic chose a scan
            self._copy, self._files, self._scan = copy, [], None
        return copy

    def _reread(self) -> Scan:
        copy, nodes, get = self.copy, self.nodes, self._parameters.get
        if copy is None:
            raise InputError("There is no scan. Choose its files, its DICOM folder or its node.")
        if not (self._files or nodes):
            return self._restore(copy)
        self._forget(copy)
        names = [path.name for path in self._files] + [node.GetName() for node in nodes]
        name = f"'{names[0]}' and {len(names) - 1} more" if names[1:] else f"'{names[0]}'"
        found = find_series(name, self._files, silent) if self._files else []
        found += [series for node in nodes for series in series_of(node)]
        group = groups.choose(name, groups.split(found), get("group"), get("phase"))
        scan = assemble(name, group, get("slice_thickness"), get("sequence"))
        check_fittable(name, scan)
        return self._store(copy, scan)

    def _forget(self, copy: Any) -> None:
        self._scan = None
        copy.RemoveAttribute("Summary")
        discard(copy)
        group = self._parameters.get("group")
        if group != self._parameters.get("scan_group"):  # the choices name images by number, and these are others
            self._parameters.set(image_choices=None, scan_group=group)

    def _store(self, copy: Any, scan: Scan) -> Scan:
        if sum(image.pixels.size for image in scan.images) <= _MAX_KEPT_PIXELS:
            with scratch_folder() as folder:
                pack(copy, folder, [save_scan(scan, folder / SCAN_FILE)])
        self._parameters.set(scan_fingerprint=fingerprint(self.nodes))
        return self._keep(copy, scan)

    def _restore(self, copy: Any) -> Scan:
        if not is_packed(copy):
            raise InputError("The scene does not hold the scan's images. Choose its files again.")
        with scratch_folder() as folder:
            try:
                path = unpack(copy, folder) / SCAN_FILE
            except InputError:
                copy.RemoveAttribute("Summary")
                raise
            scan = read_scan(path, slice_thickness=self._parameters.get("slice_thickness"))
        return self._keep(copy, scan)

    def _keep(self, copy: Any, scan: Scan) -> Scan:
        self._scan, self._means = scan, {}
        copy.SetAttribute("Summary", summarise(scan))
        self._parameters.set(slice_count=len(set(scan.slices)), scan_notes=scan.notes)
        self._kept = self.identity
        return scan


def series_of(node: Any) -> list[Series]:
    """Read the images of a diffusion volume, or of a diffusion file that Slicer loaded as a sequence."""
    name, stored = f"'{node.GetName()}'", _file_of(node)
    if node.IsA(_VOLUME) and node.GetImageData():
        found = [_volume_series(name, node, stored)]
    elif node.IsA(_SEQUENCE) and stored:
        # A sequence drops the measurement frame and any table beside the file, so only the file can be trusted.
        found = find_series(name, [stored], silent)
    else:
        raise InputError(f"{name} has no gradient table. Give the scan's own files or DICOM folder instead.")
    world = _rigid_pose(name, node)
    turn = world[:3, :3]

    def moved(image: Any) -> Any:
        return replace(
            image, affine=world @ image.affine, direction=turn @ image.direction, table_axes=turn @ image.table_axes
        )

    return [replace(series, images=tuple(map(moved, series.images))) for series in found]


def fingerprint(nodes: Sequence[Any]) -> list[float]:
    """Return numbers that change when a node is moved or edited, and that survive saving the scene."""
    numbers: list[float] = []
    for node in nodes:
        numbers += _rigid_pose(f"'{node.GetName()}'", node).ravel().tolist()
        if node.IsA(_VOLUME) and node.GetImageData():
            b, vectors = _table(node)
            numbers += [zlib.crc32(slicer.util.arrayFromVolume(node)), *matrix_of(node.GetIJKToRASMatrix).ravel()]
            numbers += [*np.sqrt(b) / 100, *vectors.ravel(), *matrix_of(node.GetMeasurementFrameMatrix).ravel()]
    return numbers


def dicom_files_of(node: Any) -> list[Path]:
    """Return the files of a series that Slicer's DICOM browser loaded as plain volumes, without its gradients."""
    if node.IsA(_VOLUME) or not getattr(slicer, "dicomDatabase", None):
        return []
    volumes = [node.GetNthDataNode(n) for n in range(node.GetNumberOfDataNodes())] if node.IsA(_SEQUENCE) else []
    uids = [uid for one in (node, *volumes) for uid in (one.GetAttribute("DICOM.instanceUIDs") or "").split()]
    database = slicer.dicomDatabase
    first = uids and database.fileForInstance(uids[0])
    return [Path(file) for file in database.filesForSeries(database.seriesForFile(first))] if first else []


def _volume_series(name: str, node: Any, stored: Path | None) -> Series:
    frame, thickness = matrix_of(node.GetMeasurementFrameMatrix)[:3, :3], np.nan
    if stored and stored.suffix.lower() in (".nrrd", ".nhdr"):
        # Slicer keeps no slice thickness, and takes a missing measurement frame for RAS even in an LPS file.
        thickness, axes = what_slicer_drops(stored)
        if np.allclose(frame, np.eye(3)) and axes is not None:
            frame = axes
    voxels = np.moveaxis(np.atleast_3d(slicer.util.arrayFromVolume(node)), -1, 0).astype(np.float32)
    if voxels.ndim != 4:
        raise InputError(f"{name} holds a single volume. Give a scan with at least six gradient directions.")
    return Series(name, cut_volume(name, voxels, matrix_of(node.GetIJKToRASMatrix), *_table(node), frame, thickness))


def _table(node: Any) -> tuple[np.ndarray, np.ndarray]:
    return vtk_to_numpy(node.GetBValues()).copy(), vtk_to_numpy(node.GetDiffusionGradients()).reshape(-1, 3).copy()


def _file_of(node: Any) -> Path | None:
    name = node.GetStorageNode() and node.GetStorageNode().GetFullNameFromFileName()
    return Path(name) if name and Path(name).is_file() else None


def _rigid_pose(name: str, node: Any) -> np.ndarray:
    if node.IsA(_SEQUENCE):  # what the user sees and moves is its proxy
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(node)
        node = browser and browser.GetProxyNode(node)
    transform = node and node.GetParentTransformNode()
    if not transform:
        return np.eye(4)
    if transform.IsTransformToWorldLinear():
        world = matrix_of(transform.GetMatrixTransformToWorld)
        if np.allclose(world[:3, :3] @ world[:3, :3].T, np.eye(3), atol=2e-3):
            return world
    raise InputError(
        f"{name} is under a transform that stretches or bends it, which gradient directions cannot follow. "
        "Take the scan out of the transform, and put the anatomy under its inverse."
    )
