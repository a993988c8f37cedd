"""A layout manager whose views are Slicer's own displayable managers, drawn offscreen on request."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import slicer
import vtk
from PySide6.QtCore import Property, QObject, QRect, Signal
from PySide6.QtWidgets import QApplication, QTableWidget, QTableWidgetItem, QWidget
from vtkmodules.util.numpy_support import vtk_to_numpy

from .widgets import ctkSliderWidget, stored

SHARED_MANAGERS = ["Markups", "ColorLegend"]
MANAGERS = {
    "vtkMRMLViewNode": ["Camera", "View", "Model", "Segmentations:3D", *SHARED_MANAGERS],
    "vtkMRMLSliceNode": ["Crosshair", "ModelSlice", "Segmentations:2D", *SHARED_MANAGERS],
}
VIEWPORT = QRect(0, 0, 1300, 960)


class OffsetSlider(ctkSliderWidget):
    spinBoxVisible = stored(bool, "spinBoxVisible", True)

    def least_width(self):
        return 0 if self.isHidden() else self.minimumWidth() or (200 if self.spinBoxVisible else 86)


class TableView(QTableWidget):
    """Follows its view's table, and keeps its columns' widths when the columns change."""

    def __init__(self, node):
        super().__init__()
        self._node = node

    def fill(self):
        source = self._node.GetTableNode()
        self.setRowCount(source.GetNumberOfRows() if source else 0)
        self.setColumnCount(source.GetNumberOfColumns() if source else 0)
        for column in range(self.columnCount()):
            self.setHorizontalHeaderItem(column, QTableWidgetItem(source.GetColumnName(column)))
            for row in range(self.rowCount()):
                self.setItem(row, column, QTableWidgetItem(source.GetCellText(row, column)))


class ViewWidget(QWidget):
    """Stands for qMRMLSliceWidget and qMRMLThreeDWidget, and for the view inside them."""

    ratio = 1
    """The screen's pixels per logical pixel. Widgets count logical ones; VTK and a slice node count the screen's."""

    def __init__(self, node):
        super().__init__()
        self._node = node
        if node.IsA("vtkMRMLSliceNode"):
            self._logic = slicer.vtkMRMLSliceLogic()
            self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
            self._logic.SetMRMLScene(slicer.mrmlScene)
            self._logic.SetSliceNode(node)
            slicer.app.applicationLogic().GetSliceLogics().AddItem(self._logic)
            self._slider, self._corners = OffsetSlider(self), vtk.vtkCornerAnnotation()
        elif node.IsA("vtkMRMLTableViewNode"):
            self._table = TableView(node)
        elif node.IsA("vtkMRMLViewNode"):
            self._logic = slicer.vtkMRMLViewLogic()
            self._logic.SetMRMLScene(slicer.mrmlScene)
            self._logic.SetName(node.GetLayoutName())
        self._attach()

    def sliceLogic(self):
        return self._logic

    def mrmlSliceNode(self):
        return self._node

    def sliceController(self):
        return self

    def sliceOffsetSlider(self):
        return self._slider

    def cornerAnnotation(self):
        """Slicer prints the names of the view's volumes there."""
        return self._corners

    def tableView(self):
        self._table.fill()
        return self._table

    def devicePixelRatioF(self):
        return float(self.ratio)

    def least_width(self):
        """In logical pixels. The main window grows until each view has it."""
        return 123 + (self._slider.least_width() if self._node.IsA("vtkMRMLSliceNode") else 0)

    def legends(self):
        """The legends' actors that the view draws. It only knows those that were added after it was made."""
        layers = self._window.GetRenderers()
        props = [prop for layer in layers for prop in layer.GetViewProps()]
        return [prop for prop in props if prop.IsA("vtkScalarBarActor") and prop.GetVisibility()]

    def threeDView(self):
        return self

    def sliceView(self):
        return self

    def interactor(self):
        return self._interactor

    def place(self, rectangle):
        self.setGeometry(rectangle)
        size = self.ratio * self.width(), self.ratio * self.height()
        self._window.SetSize(size)
        if self._node.IsA("vtkMRMLSliceNode"):
            self._logic.ResizeSliceNode(*size)

    def pixels(self):
        """(rows, columns, 3) what the view shows, the top row first."""
        if self._node.IsA("vtkMRMLSliceNode"):
            self._image.GetMapper().SetInputConnection(self._logic.GetImageDataConnection())
            self._image.SetVisibility(self._logic.GetImageDataConnection() is not None)
        else:
            self._renderer.ResetCameraClippingRange()
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return (
            vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
            .reshape(self._window.GetSize()[1], -1, 3)[::-1]
            .copy()
        )

    def _attach(self):
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._renderer = vtk.vtkRenderer()
        self._window.AddRenderer(self._renderer)
        if self._node.GetClassName() not in MANAGERS:
            return
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.EnableRenderOff()
        self._interactor.SetRenderWindow(self._window)
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        if self._node.IsA("vtkMRMLSliceNode"):
            factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
            self._image = vtk.vtkActor2D()
            self._image.SetMapper(vtk.vtkImageMapper())
            self._image.GetMapper().SetColorWindow(255)
            self._image.GetMapper().SetColorLevel(127.5)
            self._image.GetProperty().SetDisplayLocationToBackground()
            self._renderer.AddViewProp(self._image)
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in MANAGERS[self._node.GetClassName()]:
            name = "vtkMRML{}DisplayableManager{}".format(*manager.partition(":")[::2])
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self._renderer)
        self._managers.SetMRMLDisplayableNode(self._node)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        if self._node.IsA("vtkMRMLSliceNode"):
            self._style = slicer.vtkMRMLSliceViewInteractorStyle()
            self._style.SetSliceLogic(self._logic)
        else:
            self._style = slicer.vtkMRMLThreeDViewInteractorStyle()
        self._style.SetInteractor(self._interactor)
        self._style.SetDisplayableManagers(self._managers)


class LayoutManager(QObject):
    """Stands for its view factories too."""

    viewCreated = Signal(QWidget)
    layout = Property(int, lambda self: self._logic.GetLayoutNode().GetViewArrangement())

    def __init__(self):
        super().__init__()
        self._widgets, self._shown = {}, []
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._is_importing, scene = False, slicer.mrmlScene
        scene.AddObserver(scene.EndImportEvent, self._show_progress, -1.0)
        scene.AddObserver(scene.EndBatchProcessEvent, self._make_views)

    def _show_progress(self, *_):
        """Slicer runs its event loop at the end of an import, before the scene's views have widgets."""
        self._is_importing = True
        QApplication.processEvents()

    def _make_views(self, *_):
        if self._is_importing:
            self._is_importing = False
            self.setLayout(self.layout)

    def layoutLogic(self):
        return self._logic

    def mrmlViewFactory(self, kind):
        assert kind == "vtkMRMLSliceNode"
        return self

    def setLayout(self, number):
        node = self._logic.GetLayoutNode()
        assert node.IsLayoutDescription(number), f"layout {number} is not registered"
        node.SetViewArrangement(number)
        self._shown = []
        self.least_width = self._arrange(ElementTree.fromstring(node.GetLayoutDescription(number).strip()), VIEWPORT)
        for widget in self._widgets.values():
            widget.mrmlSliceNode().SetMappedInLayout(widget in self._shown)

    def viewWidget(self, node):
        # Slicer has a widget for every view node, also for those that a saved scene brings.
        if node.GetID() not in self._widgets and not self._is_importing:
            self._widgets[node.GetID()] = ViewWidget(node)
            if node.IsA("vtkMRMLSliceNode"):
                self.viewCreated.emit(self._widgets[node.GetID()])
        return self._widgets.get(node.GetID())

    def sliceWidget(self, name):
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
        return node and self.viewWidget(node)

    def _arrange(self, element, area):
        """Place the views. Returns the least width that they need."""
        if element.tag == "view":
            node = slicer.mrmlScene.GetSingletonNode(element.get("singletontag"), element.get("class"))
            self._shown.append(self.viewWidget(node))
            self._shown[-1].place(area.adjusted(1, 1, -1, -1))
            return self._shown[-1].least_width()
        items, widths = element.findall("item"), []
        edges = np.cumsum([0] + [int(item.get("splitSize", 1)) for item in items])
        for item, start, end in zip(items, edges[:-1] / edges[-1], edges[1:] / edges[-1], strict=True):
            if element.get("type") == "vertical":
                part = area.adjusted(0, round(start * area.height()), 0, round((end - 1) * area.height()))
            else:
                part = area.adjusted(round(start * area.width()), 0, round((end - 1) * area.width()), 0)
            widths.append(self._arrange(item[0], part))
        return max(widths) if element.get("type") == "vertical" else sum(widths)
