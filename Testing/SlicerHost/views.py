"""A layout manager whose views are Slicer's own displayable managers, drawn offscreen on request."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import slicer
import vtk
from PySide6.QtCore import Property, QObject, QRect
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem, QWidget
from vtkmodules.util.numpy_support import vtk_to_numpy

SHARED_MANAGERS = ["Markups", "ColorLegend"]
MANAGERS = {
    "vtkMRMLViewNode": ["Camera", "View", "Model", "Segmentations:3D", *SHARED_MANAGERS],
    "vtkMRMLSliceNode": ["Crosshair", "ModelSlice", "Segmentations:2D", *SHARED_MANAGERS],
}
VIEWPORT = QRect(0, 0, 1300, 960)


class ViewWidget(QWidget):
    """Stands for qMRMLSliceWidget and qMRMLThreeDWidget, and for the view inside them."""

    def __init__(self, node):
        super().__init__()
        self._node = node
        if node.IsA("vtkMRMLSliceNode"):
            self._logic = slicer.vtkMRMLSliceLogic()
            self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
            self._logic.SetMRMLScene(slicer.mrmlScene)
            self._logic.SetSliceNode(node)
            slicer.app.applicationLogic().GetSliceLogics().AddItem(self._logic)
        elif node.IsA("vtkMRMLViewNode"):
            self._logic = slicer.vtkMRMLViewLogic()
            self._logic.SetMRMLScene(slicer.mrmlScene)
            self._logic.SetName(node.GetLayoutName())
        self._attach()

    def sliceLogic(self):
        return self._logic

    def threeDView(self):
        return self

    def sliceView(self):
        return self

    def interactor(self):
        return self._interactor

    def place(self, rectangle):
        self.setGeometry(rectangle)
        self._window.SetSize(self.width(), self.height())
        if self._node.IsA("vtkMRMLSliceNode"):
            self._logic.ResizeSliceNode(rectangle.width(), rectangle.height())

    def pixels(self):
        """(rows, columns, 3) what the view shows, the top row first."""
        if self._node.IsA("vtkMRMLPlotViewNode"):
            self._draw_chart()
        elif self._node.IsA("vtkMRMLSliceNode"):
            self._image.GetMapper().SetInputConnection(self._logic.GetImageDataConnection())
            self._image.SetVisibility(self._logic.GetImageDataConnection() is not None)
        else:
            self._renderer.ResetCameraClippingRange()
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(self.height(), -1, 3)[::-1].copy()

    def picture(self):
        if self._node.IsA("vtkMRMLTableViewNode"):
            return self._draw_table()
        pixels = np.ascontiguousarray(self.pixels())
        return QImage(pixels.data, self.width(), self.height(), 3 * self.width(), QImage.Format_RGB888).copy()

    def _attach(self):
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._renderer = vtk.vtkRenderer()
        self._window.AddRenderer(self._renderer)
        if self._node.IsA("vtkMRMLPlotViewNode"):
            self._context = vtk.vtkContextActor()
            self._context.GetScene().SetRenderer(self._renderer)
            self._renderer.AddActor(self._context)
            self._renderer.SetBackground(1, 1, 1)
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
        if self._node.IsA("vtkMRMLSliceNode"):
            self._style = slicer.vtkMRMLSliceViewInteractorStyle()
            self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
            self._style.SetSliceLogic(self._logic)
            self._style.SetInteractor(self._interactor)
            self._style.SetDisplayableManagers(self._managers)

    def _draw_chart(self):
        self._context.GetScene().ClearItems()
        source = self._node.GetPlotChartNode()
        if source is None:
            return
        chart = vtk.vtkChartXY()
        self._context.GetScene().AddItem(chart)
        chart.SetTitle(source.GetTitle() if source.GetTitleVisibility() else "")
        chart.SetShowLegend(source.GetLegendVisibility())
        for axis, letter in ((chart.GetAxis(1), "X"), (chart.GetAxis(0), "Y")):
            axis.SetTitle(getattr(source, f"Get{letter}AxisTitle")())
            axis.GetTitleProperties().SetFontSize(source.GetAxisTitleFontSize())
            axis.GetLabelProperties().SetFontSize(source.GetAxisLabelFontSize())
            if not getattr(source, f"Get{letter}AxisRangeAuto")():
                axis.SetRange(getattr(source, f"Get{letter}AxisRange")())
                axis.SetBehavior(axis.FIXED)
        for series in map(source.GetNthPlotSeriesNode, range(source.GetNumberOfPlotSeriesNodes())):
            line = chart.AddPlot(chart.LINE)
            line.SetInputData(series.GetTableNode().GetTable(), series.GetXColumnName(), series.GetYColumnName())
            line.SetLabel(series.GetName())
            line.SetColorF(*series.GetColor())
            line.SetWidth(series.GetLineWidth())
            line.GetPen().SetLineType(series.GetLineStyle())

    def _draw_table(self):
        source = self._node.GetTableNode()
        table = QTableWidget(source.GetNumberOfRows(), source.GetNumberOfColumns()) if source else QTableWidget()
        for column in range(table.columnCount()):
            table.setHorizontalHeaderItem(column, QTableWidgetItem(source.GetColumnName(column)))
            for row in range(table.rowCount()):
                table.setItem(row, column, QTableWidgetItem(source.GetCellText(row, column)))
        table.resizeColumnsToContents()
        table.resizeRowsToContents()
        table.resize(self.size())
        return table.grab().toImage()


class LayoutManager(QObject):
    layout = Property(int, lambda self: self._logic.GetLayoutNode().GetViewArrangement())

    def __init__(self):
        super().__init__()
        self._widgets, self._shown = {}, []
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, lambda *_: self.setLayout(self.layout))

    def layoutLogic(self):
        return self._logic

    def setLayout(self, number):
        node = self._logic.GetLayoutNode()
        assert node.IsLayoutDescription(number), f"layout {number} is not registered"
        node.SetViewArrangement(number)
        self._shown = []
        self._arrange(ElementTree.fromstring(node.GetLayoutDescription(number).strip()), VIEWPORT)

    def viewWidget(self, node):
        # Slicer has a widget for every view node, also for those that a saved scene brings.
        if node.GetID() not in self._widgets:
            self._widgets[node.GetID()] = ViewWidget(node)
        return self._widgets[node.GetID()]

    def sliceWidget(self, name):
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
        return node and self.viewWidget(node)

    def picture(self):
        """For tests: the whole layout as an image."""
        self.setLayout(self.layout)
        canvas = QImage(VIEWPORT.size(), QImage.Format_RGB888)
        canvas.fill(0xC8C8C8)
        with QPainter(canvas) as painter:
            for widget in self._shown:
                painter.drawImage(widget.pos(), widget.picture())
        return canvas

    def _arrange(self, element, area):
        if element.tag == "view":
            node = slicer.mrmlScene.GetSingletonNode(element.get("singletontag"), element.get("class"))
            self._shown.append(self.viewWidget(node))
            self._shown[-1].place(area.adjusted(1, 1, -1, -1))
            return
        items = element.findall("item")
        edges = np.cumsum([0] + [int(item.get("splitSize", 1)) for item in items])
        for item, start, end in zip(items, edges[:-1] / edges[-1], edges[1:] / edges[-1], strict=True):
            if element.get("type") == "vertical":
                part = area.adjusted(0, round(start * area.height()), 0, round((end - 1) * area.height()))
            else:
                part = area.adjusted(round(start * area.width()), 0, round((end - 1) * area.width()), 0)
            self._arrange(item[0], part)
