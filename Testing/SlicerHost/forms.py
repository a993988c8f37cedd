"""Loads Designer files with the host's widgets."""

import xml.etree.ElementTree as ElementTree

from PySide6 import QtCore, QtUiTools, QtWidgets

from .widgets import WIDGETS

CLASSES = {widget.__name__: widget for widgets in WIDGETS.values() for widget in widgets}


class QUiLoader(QtUiTools.QUiLoader):
    def createWidget(self, kind, parent=None, name=""):
        widget = CLASSES[kind](parent) if kind in CLASSES else getattr(QtWidgets, kind)(parent)
        widget.setObjectName(name)
        self.made.append(widget)
        return widget

    def load(self, file):
        """Connections that carry a scene are made here, as PySide cannot name their type."""
        self.made = []
        form = ElementTree.parse(file.fileName()).getroot()
        scene_links = [link for link in form.iter("connection") if "vtkMRMLScene*" in link.findtext("signal")]
        for link in scene_links:
            form.find("connections").remove(link)
        buffer = QtCore.QBuffer()
        buffer.setData(ElementTree.tostring(form))
        top = super().load(buffer)
        named = {widget.objectName(): widget for widget in self.made}
        top.made = self.made[1:]  # PySide forgets a Python widget that only Qt holds.

        for element in form.iter("widget"):
            for name in (item.get("name") for item in element.findall("property")):
                # Qt takes an unknown property for a dynamic one, without a word.
                known = named[element.get("name")].metaObject().indexOfProperty(name) >= 0
                assert known, f"{element.get('class')} has no property {name}"
        for link in scene_links:
            sender, receiver = named[link.findtext("sender")], named[link.findtext("receiver")]
            assert link.findtext("slot") == "setMRMLScene(vtkMRMLScene*)"
            getattr(sender, sender.SIGNALS[link.findtext("signal")]).connect(receiver.setMRMLScene)
        return top
