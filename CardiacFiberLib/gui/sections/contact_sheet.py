"""All images at a glance, where a click keeps or drops one."""

import html
from collections.abc import Sequence

import numpy as np
import qt
import slicer
from scipy import ndimage

from ...scan.scan import Scan
from ...scene.inputs.markups import placed_points
from ...scene.packing import scratch_folder
from ...scene.results.images import describe_image
from .. import dialogs
from ..panel import Panel, Section
from ..status import Status

_MAX_ON_A_PAGE = 1000

SIDE = 88


class ContactSheet(Section):
    """A window with a row for each slice. It does not block the panel."""

    def __init__(self, panel: Panel) -> None:
        self.window = qt.QDialog(panel.parent)
        self.window.windowTitle = "Diffusion images"
        self.window.resize(1100, 620)
        super().__init__(panel, self.window, "ContactSheet")
        self.status = Status(panel, self.ui.sheetStatus)
        self._scan: Scan | None = None
        self._cells: dict[tuple[int, int], int] = {}
        self._icons: dict[int, tuple[object, object]] = {}
        self._shown: dict[int, bool] = {}
        self._rejected: dict[int, str] = {}
        self.ui.table.setIconSize(qt.QSize(SIDE, SIDE))
        for header in (self.ui.table.horizontalHeader(), self.ui.table.verticalHeader()):
            header.setDefaultSectionSize(SIDE + 8)
        panel.on(self.ui.table, "cellClicked(int,int)", self._toggle)
        panel.on(self.ui.pageBox, "valueChanged(int)", self._fill)
        self.on_click(self.ui.resetButton, lambda: self.logic.configure(images=None))
        self.on_click(self.ui.tableButton, self._load_table)
        self.ui.closeButton.connect("clicked()", self._close)

    def open(self) -> None:
        self._scan = scan = self.logic.scan.read()
        pages = int(np.ceil(len(np.unique(scan.slices)) / self._slices_per_page(scan)))
        with self.panel.silenced():
            self.ui.pageBox.maximum = pages
        self.ui.pageBox.visible = pages > 1
        self._fill()
        self.window.show()
        self.window.activateWindow()

    def refresh(self) -> None:
        if self._scan is None or not self.window.visible:
            return
        if not self.logic.scan.holds(self._scan):
            self._close()
            return
        choices, self._rejected = self.logic.scan.choices, self.logic.rejected_images()
        for (row, column), index in self._cells.items():
            item, keep = self.ui.table.item(row, column), self._is_kept(index, choices)
            if self._shown.get(index) != keep:
                item.setIcon(self._icons[index][keep])
                self._shown[index] = keep
            verdicts = [describe_image(self._scan.images[index])]
            if index in choices:
                verdicts.append("You keep it." if keep else "You drop it.")
            if index in self._rejected:
                verdicts.append(f"Left out of the last fit: {self._rejected[index]}")
            item.setToolTip("<br>".join(["<qt>" + html.escape(verdicts[0]), *map(html.escape, verdicts[1:])]))
        count = len(self._scan.images)
        kept = sum(self._is_kept(index, choices) for index in range(count))
        self.ui.countLabel.text = f"{kept} of {count} images kept. Click an image to drop it, or to keep it after all."

    def _is_kept(self, index: int, choices: dict[int, bool]) -> bool:
        return choices.get(index, index not in self._rejected)

    def _slices_per_page(self, scan: Scan) -> int:
        return max(_MAX_ON_A_PAGE // int(np.bincount(scan.slices).max()), 1)

    def _fill(self) -> None:
        scan, table = self._scan, self.ui.table
        if scan is None:
            return
        count = self._slices_per_page(scan)
        numbers = np.unique(scan.slices)[(self.ui.pageBox.value - 1) * count :][:count]
        rows = [np.flatnonzero(scan.slices == number).tolist() for number in numbers]
        self._cells = {(r, c): index for r, row in enumerate(rows) for c, index in enumerate(row)}
        table.clear()
        table.rowCount, table.columnCount = len(rows), max(map(len, rows))
        table.setVerticalHeaderLabels([f"Slice {number}" for number in numbers])
        table.setHorizontalHeaderLabels([f"b = {scan.b[index]:.0f}" for index in max(rows, key=len)])
        table.horizontalHeader().visible = all(
            np.array_equal(scan.shells[row], scan.shells[max(rows, key=len)][: len(row)]) for row in rows
        )
        anatomy = self.logic.anatomy
        axis = placed_points(anatomy.scan_axis.node or anatomy.axis.node)
        self._icons, self._shown = {}, {}
        with slicer.util.WaitCursor(), scratch_folder() as folder:
            for number, row in enumerate(rows):
                pictures = thumbnails(scan, row, axis)
                # PythonQt cannot make an image from a buffer, so each row passes through a file.
                strip = np.concatenate([crossed(pictures), pictures], axis=1).transpose(1, 0, 2, 3)
                (folder / f"{number}.ppm").write_bytes(
                    b"P6 %d %d 255\n" % (SIDE * len(row), 2 * SIDE) + strip.tobytes()
                )
                sheet = qt.QPixmap(str(folder / f"{number}.ppm"))
                for column, index in enumerate(row):
                    dropped, kept = (qt.QIcon(sheet.copy(SIDE * column, top, SIDE, SIDE)) for top in (0, SIDE))
                    self._icons[index] = dropped, kept
                    table.setItem(number, column, qt.QTableWidgetItem())

    def _toggle(self, row: int, column: int) -> None:
        if (row, column) in self._cells:
            index, choices = self._cells[row, column], self.logic.scan.choices
            self.logic.scan.choices = choices | {index: not self._is_kept(index, choices)}

    def _load_table(self) -> None:
        if path := dialogs.open_file("An edited images.csv", "Tables (*.csv *.tsv *.txt)"):
            self.status.attempt(lambda: self.logic.configure(images=path))

    def _close(self) -> None:
        self.window.hide()


def thumbnails(scan: Scan, indices: Sequence[int], axis: np.ndarray) -> np.ndarray:
    """Draw one slice's images as (n, SIDE, SIDE, 3) uint8, around the long axis (2, 3) where that is known.

    The images of a shell share their grey scale, so that one that has lost signal looks dark.
    """
    first = scan.images[indices[0]]
    size = np.array(first.pixels.shape[::-1])
    centre, span = (size - 1) / 2, float(np.max(size * first.spacing))
    if len(axis) == 2:
        middle = np.linalg.solve(first.affine, [*axis.mean(axis=0), 1])[:2]
        length = float(np.linalg.norm(axis[1] - axis[0]))
        if np.all((middle >= 0) & (middle < size)) and length > 15 * first.spacing.max():
            centre, span = middle, min(span, 1.4 * length)
    steps = np.linspace(-span / 2, span / 2, SIDE)
    places = np.meshgrid(centre[1] + steps / first.spacing[1], centre[0] + steps / first.spacing[0], indexing="ij")
    grey = np.array([ndimage.map_coordinates(scan.images[index].pixels, places, order=1) for index in indices])
    shells = scan.shells[list(indices)]
    for shell in np.unique(shells):
        grey[shells == shell] /= max(np.percentile(grey[shells == shell], 99.5), 1e-9)
    return np.repeat((255 * np.clip(grey, 0, 1))[..., None], 3, axis=-1).astype(np.uint8)


def crossed(pictures: np.ndarray) -> np.ndarray:
    """Return thumbnails that are tinted, framed and struck through in red."""
    rows, columns = np.indices((SIDE, SIDE))
    marked = (pictures * (1.0, 0.6, 0.6)).astype(np.uint8)
    edge = np.minimum(np.minimum(rows, columns), SIDE - 1 - np.maximum(rows, columns))
    marked[:, (edge < 3) | (np.abs(rows + columns - SIDE + 1) < 2)] = (230, 40, 35)
    return marked
