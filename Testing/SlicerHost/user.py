"""What a user does, for tests."""

import time

import slicer
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from . import dialogs
from .pythonqt import unwrap
from .widgets import ctkCollapsibleGroupBox


def reach(widget):
    """Unfold the sections around a widget, and check that it can then be used. Returns PySide's object."""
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


def wait_until(condition, seconds=600):
    """Run the event loop. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        QApplication.processEvents()
        time.sleep(0.02)


def save_scene(path):
    assert slicer.mrmlScene.WriteToMRB(str(path))


def open_scene(path):
    slicer.mrmlScene.Clear(False)
    assert slicer.mrmlScene.ReadFromMRB(str(path), False)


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
