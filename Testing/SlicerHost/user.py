"""What a user does, for tests."""

import re
import time
from types import SimpleNamespace

import numpy as np
import slicer
from PySide6.QtCore import QMimeData, QRect, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from . import dialogs
from .pythonqt import unwrap, wrap
from .widgets import ctkCollapsibleGroupBox


def reach(widget):
    """Unfold the sections around a widget, and check that it can then be used. Returns PySide's object."""
    QApplication.processEvents()
    target = parent = unwrap(widget)
    while (parent := parent.parentWidget()) is not None:
        if isinstance(parent, ctkCollapsibleGroupBox) and parent.collapsed:
            parent.collapsed = False
    QApplication.processEvents()
    assert target.isVisible(), f"{target.objectName()} is hidden"
    assert target.isEnabled(), f"{target.objectName()} is disabled"
    return target


def click(button, *answers):
    """Press a button, and answer the dialogs that it opens."""
    dialogs.answers.extend(answers)
    reach(button).click()
    assert not dialogs.answers, "a dialog that the test expected did not open"


def click_item(view, row):
    target = reach(view)
    target.scrollToItem(target.item(row))
    QTest.mouseClick(target.viewport(), Qt.LeftButton, pos=target.visualItemRect(target.item(row)).center())


def choose(box, entry):
    """Pick a text in a combo box, or a node in a node selector."""
    target = reach(box)
    if not isinstance(entry, str):
        return target.choose(entry)
    index = target.findText(entry)
    assert index >= 0, f"{entry!r} is not among {[target.itemText(n) for n in range(target.count())]}"
    target.setCurrentIndex(index)
    return target.activated.emit(index)


def type_text(edit, text):
    target = reach(edit)
    target.selectAll()
    QTest.keyClicks(target, text)
    QTest.keyClick(target, Qt.Key_Return)


def wait_until(condition, seconds=600):
    """Run the event loop. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        QApplication.processEvents()
        time.sleep(0.02)


def wait_for(panel):
    """Wait until a panel's jobs are done, with any that follow from them."""
    wait_until(lambda: not panel.logic.worker.busy)
    QApplication.processEvents()


def save_scene(path):
    assert slicer.mrmlScene.WriteToMRB(str(path))


def save_scene_as_files(path):
    """Save as the Save dialog does by default: a .mrml, and a file named after each node, replacing any that exists."""
    scene = slicer.mrmlScene
    path.parent.mkdir(exist_ok=True)
    scene.SetRootDirectory(str(path.parent))
    for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        if node.GetHideFromEditors() or not node.GetSaveWithScene():
            continue
        if node.AddDefaultStorageNode() and (storage := node.GetStorageNode()):
            name = re.sub(r'[:<>"/\\|?*]', "", node.GetName()).lower()  # Windows and macOS ignore case
            storage.SetFileName(str(path.parent / f"{name}.{storage.GetDefaultWriteFileExtension()}"))
            storage.WriteData(node)
    assert scene.Commit(str(path))


def open_scene(path, *, close=True):
    """Slicer itself does not close the present scene first."""
    scene = slicer.mrmlScene
    if close:
        scene.Clear(False)
    if path.suffix == ".mrb":
        assert scene.ReadFromMRB(str(path), False)
    else:
        scene.SetURL(str(path))
        scene.SetRootDirectory(str(path.parent))
        assert scene.Import()
    for _ in range(3):
        QApplication.processEvents()


def offered(selector):
    """The nodes that a node selector lists."""
    return [selector.nodeFromIndex(index) for index in range(selector.nodeCount())]


def view_widget(view):
    return unwrap(slicer.app.layoutManager().viewWidget(view.node))


def use_mouse(view, *steps):
    """Send events to a view. A step is an event's name, such as "LeftButtonPress", or pixels (x, y) to move to."""
    interactor = view_widget(view).interactor()
    for step in steps:
        if not isinstance(step, str):
            interactor.SetEventInformation(round(step[0]), round(step[1]))
        interactor.InvokeEvent(f"{step}Event" if isinstance(step, str) else "MouseMoveEvent")
    QApplication.processEvents()


def pixel_of(view, point):
    """The pixel (x, y from the bottom) at which a view shows a point in RAS mm."""
    if view.node.IsA("vtkMRMLSliceNode"):
        return np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.node.GetXYToRAS()), [*point, 1])[:2]
    renderer = view_widget(view).interactor().GetRenderWindow().GetRenderers().GetFirstRenderer()
    renderer.SetWorldPoint(*point, 1)
    renderer.WorldToDisplay()
    return renderer.GetDisplayPoint()[:2]


def drop(module, *paths):
    """Drop files on the window. Returns whether the module's handler took them."""
    mime, accepted = QMimeData(), []
    mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    dialog = SimpleNamespace(mimeData=lambda: wrap(mime), acceptMimeData=accepted.append)
    handler = getattr(module, f"{module.__name__}FileDialog")(dialog)
    handler.isMimeDataAccepted()
    if accepted[0]:
        handler.dropEvent()
    return accepted[0]


def resize_view(view, width, height):
    """As when a view is maximised."""
    view_widget(view).place(QRect(0, 0, width, height))
    QApplication.processEvents()


def panel_picture(widget):
    """A QImage of a whole panel, or of one of its widgets."""
    target = unwrap(widget)
    for _ in range(3):
        QApplication.processEvents()
        for child in target.window().findChildren(QWidget):
            child.updateGeometry()
        window = target.window()
        window.resize(window.width(), max(window.heightForWidth(window.width()), window.minimumSizeHint().height()))
    return target.grab().toImage()
