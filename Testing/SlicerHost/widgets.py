"""Stand-ins for the Slicer and CTK widgets in the panels, with the names and habits of their C++ sources."""

import sys
from typing import ClassVar

import numpy as np
import slicer
from PySide6.QtCore import Property, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QGroupBox, QHBoxLayout, QSizePolicy, QSlider, QWidget
from vtkmodules.util.misc import calldata_type
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_OBJECT
from vtkmodules.vtkCommonMath import vtkMatrix4x4


def stored(kind, name, default, after=None):
    """A Qt property kept in the instance, which calls the method named `after` when set."""

    def write(self, value):
        vars(self)[f"_{name}"] = value
        if after:
            getattr(self, after)()

    return Property(kind, lambda self: vars(self).get(f"_{name}", default), write)


def fill(parent, *children):
    layout = QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class qMRMLWidget(QWidget):
    SIGNALS: ClassVar = {"mrmlSceneChanged(vtkMRMLScene*)": "mrmlSceneChanged"}
    mrmlSceneChanged = Signal(object)

    def setMRMLScene(self, scene):
        self.mrmlSceneChanged.emit(scene)


class ctkCollapsibleGroupBox(QGroupBox):
    """Collapsing hides the direct children, and expanding shows them all again."""

    SIGNALS: ClassVar = {}
    TITLE_HEIGHT = 12
    collapsedHeight = stored(int, "collapsedHeight", 14, "_fold")
    collapsed = stored(bool, "collapsed", False, "_fold")

    def _fold(self):
        for child in self.findChildren(QWidget, options=Qt.FindDirectChildrenOnly):
            child.setVisible(not self.collapsed)
        self.setMinimumHeight(self.TITLE_HEIGHT + self.collapsedHeight if self.collapsed else 0)
        self.setMaximumHeight(self.TITLE_HEIGHT + self.collapsedHeight if self.collapsed else 16777215)
        self.setFlat(self.collapsed)
        frame = "border: none; margin-top: 0" if self.collapsed else ""
        self.setStyleSheet(f"#{self.objectName()} {{ {frame} }} ctkCollapsibleButton {{ font-weight: bold }}")
        self.setTitle(("▸ " if self.collapsed else "▾ ") + self.title().lstrip("▸▾ "))

    def showEvent(self, event):
        self._fold()


class ctkCollapsibleButton(ctkCollapsibleGroupBox):
    TITLE_HEIGHT = 26
    text = Property(str, lambda self: self.title().lstrip("▸▾ "), lambda self, text: self._name(text))

    def _name(self, text):
        self.setTitle(("▸ " if self.collapsed else "▾ ") + text)


class _Sliding(QWidget):
    """What CTK's two slider widgets share: number boxes around a slider that only decorates."""

    decimals = stored(int, "decimals", 2, "_configure")
    singleStep = stored(float, "singleStep", 1.0, "_configure")
    minimum = stored(float, "minimum", 0.0, "_configure")
    maximum = stored(float, "maximum", 99.0, "_configure")
    suffix = stored(str, "suffix", "", "_configure")
    tracking = stored(bool, "tracking", True)

    def __init__(self, parent, count):
        super().__init__(parent)
        self._boxes = [QDoubleSpinBox() for _ in range(count)]
        self._slider = QSlider(Qt.Horizontal)
        fill(self, *self._boxes[:-1], self._slider, self._boxes[-1])
        self._configure()
        for box in self._boxes:
            box.valueChanged.connect(self._changed)

    def _configure(self):
        for box in self._boxes:
            box.setDecimals(self.decimals)
            box.setRange(self.minimum, self.maximum)
            box.setSuffix(self.suffix)
        span = self.maximum - self.minimum
        self._slider.setValue(round(99 * (self._boxes[-1].value() - self.minimum) / span) if span > 0 else 0)


class ctkSliderWidget(_Sliding):
    valueChanged = Signal(float)
    pageStep = stored(float, "pageStep", 10.0)
    value = Property(float, lambda self: self._boxes[0].value(), lambda self, value: self._boxes[0].setValue(value))

    def __init__(self, parent=None):
        super().__init__(parent, 1)

    def _changed(self):
        self._configure()
        self.valueChanged.emit(self.value)


class ctkRangeWidget(_Sliding):
    valuesChanged = Signal(float, float)
    minimumValue = Property(float, lambda self: self._boxes[0].value(), lambda self, v: self._boxes[0].setValue(v))
    maximumValue = Property(float, lambda self: self._boxes[1].value(), lambda self, v: self._boxes[1].setValue(v))

    def __init__(self, parent=None):
        super().__init__(parent, 2)

    def setValues(self, low, high):
        self.minimumValue, self.maximumValue = low, high

    def _changed(self):
        self._configure()
        self.valuesChanged.emit(self.minimumValue, self.maximumValue)


class qMRMLSortFilterProxyModel(QObject):
    hiddenNodeIDs = stored("QStringList", "hiddenNodeIDs", (), "_filter")

    def _filter(self):
        self.parent()._refresh()


class qMRMLNodeComboBox(QWidget):
    """Disabled without a scene; offers subclasses; picks another node when the current one is deleted.

    When a scene has been opened, it loses its node and signals that.
    """

    SIGNALS: ClassVar = {"currentNodeChanged(vtkMRMLNode*)": "_changed", "nodeActivated(vtkMRMLNode*)": "_activated"}
    _changed = Signal(object)
    _activated = Signal(object)

    nodeTypes = stored("QStringList", "nodeTypes", (), "_refresh")
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True, "_refresh")
    showHidden = stored(bool, "showHidden", False, "_refresh")
    noneEnabled = stored(bool, "noneEnabled", False, "_refresh")
    noneDisplay = stored(str, "noneDisplay", "None", "_refresh")
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    renameEnabled = stored(bool, "renameEnabled", False)
    currentNodeID = Property(str, lambda self: self._current.GetID() if self._current else "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._current, self._nodes, self._attributes = None, None, [], {}
        self._model, self._resetting = qMRMLSortFilterProxyModel(self), False
        self._box = QComboBox()
        self._box.setSizePolicy(QSizePolicy.Ignored, QSizePolicy.Fixed)
        fill(self, self._box)
        self.setSizePolicy(QSizePolicy.Expanding, QSizePolicy.Fixed)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        @calldata_type(VTK_OBJECT)
        def changed(scene, event, node):
            if self._resetting and not scene.IsNodePresent(node):
                crash = AssertionError(f"Slicer crashes: {node.GetName()} was removed while a selector was reset")
                sys.excepthook(AssertionError, crash, None)
            if any(node.IsA(kind) for kind in self.nodeTypes):
                self._refresh()

        def reset(*_):
            self._resetting = True
            self.setCurrentNode(None)
            self._resetting = False

        self._scene = scene
        tags = [scene.AddObserver(event, changed) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent)]
        tags.append(scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._refresh()))
        tags.append(scene.AddObserver(scene.EndImportEvent, lambda *_: QTimer.singleShot(0, self, reset)))
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        self.setEnabled(True)
        self._refresh()
        if not self.noneEnabled and self._nodes:
            self.setCurrentNode(self._nodes[0])

    def addAttribute(self, kind, name, value=None):
        self._attributes[kind] = (name, value)
        self._refresh()

    def sortFilterProxyModel(self):
        return self._model

    def currentNode(self):
        return self._current

    def nodeCount(self):
        self._nodes = self._offered()
        return len(self._nodes)

    def nodeFromIndex(self, index):
        return self._nodes[index]

    def setCurrentNode(self, node):
        self._nodes = self._offered()
        node = node if node in self._nodes else None
        changed, self._current = node is not self._current, node
        self._show()
        if changed:
            self._changed.emit(node)

    def choose(self, node):
        """For tests: pick an entry as the mouse does."""
        assert node is None or node in self._offered(), "the box does not offer that node"
        self.setCurrentNode(node)
        self._activated.emit(node)

    def _offered(self):
        def offered(node, kind):
            name, value = self._attributes.get(kind, (None, None))
            return (
                (node.IsA(kind) if self.showChildNodeTypes else node.GetClassName() == kind)
                and node.GetID() not in self._model.hiddenNodeIDs
                and (self.showHidden or not node.GetHideFromEditors())
                and (not name or (node.GetAttribute(name) is not None and value in (None, node.GetAttribute(name))))
            )

        kinds = self.nodeTypes if self._scene else ()
        nodes = (node for kind in kinds for node in slicer.util.getNodesByClass(kind) if offered(node, kind))
        return list(dict.fromkeys(nodes))

    def _refresh(self):
        was_empty = not self._nodes and not (self.noneEnabled or self.addEnabled or self.removeEnabled)
        self._nodes = self._offered()
        if (self._current is not None and self._current not in self._nodes) or (was_empty and self._nodes):
            self.setCurrentNode(self._nodes[0] if self._nodes else None)
        self._show()

    def _show(self):
        self._box.clear()
        self._box.addItem(self._current.GetName() if self._current else self.noneDisplay)


class SegmentEditor:
    """Stands for qMRMLSegmentEditorWidget, which takes a source volume only after a segmentation."""

    segmentation = source = None

    def setSegmentationNode(self, node):
        self.segmentation, self.source = node, None

    def setSourceVolumeNode(self, node):
        """It goes into every slice view that shows the segmentation, whatever `DoPropagateVolumeSelection` says."""
        assert self.segmentation is not None
        self.source = node
        for logic in slicer.app.applicationLogic().GetSliceLogics():
            if self.segmentation.GetDisplayNode().IsDisplayableInView(logic.GetSliceNode().GetID()):
                logic.GetSliceCompositeNode().SetBackgroundVolumeID(node.GetID())
                logic.GetSliceCompositeNode().SetForegroundVolumeID(None)

    def paint(self, view, centre, radius, value=1):
        """For tests: one dab of the brush at a point in RAS mm. It is as deep as the view's slice spacing."""
        segments = self.segmentation.GetSegmentation()
        image, matrix = segments.GetLayerDataObject(0), vtkMatrix4x4()
        image.GetImageToWorldMatrix(matrix)
        voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
        affine = slicer.util.arrayFromVTKMatrix(matrix)
        away = (np.indices(voxels.shape)[::-1].T + image.GetExtent()[::2]) @ affine[:3, :3].T + affine[:3, 3] - centre
        normal = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, 2]
        depth = slicer.app.layoutManager().viewWidget(view.node).sliceLogic().GetLowestVolumeSliceSpacing()[2]
        inside = (np.abs(away @ normal) <= depth / 2) & (np.linalg.norm(np.cross(away, normal), axis=-1) < radius)
        voxels[inside.T] = value
        image.Modified()


WIDGETS = {
    "ctk": (ctkCollapsibleButton, ctkCollapsibleGroupBox, ctkRangeWidget, ctkSliderWidget),
    "slicer": (qMRMLNodeComboBox, qMRMLWidget),
}
