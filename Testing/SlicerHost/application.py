"""Fills in `slicer.app`, `slicer.mrmlScene` and `slicer.modules`, and loads modules as Slicer does."""

import atexit
import importlib.util
import os
import shlex
import sys
import types
from pathlib import Path

import slicer
from PySide6.QtCore import Property, QEvent, QObject, QSettings, Signal
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_OBJECT, vtkCollection

from . import dialogs, dicom, scripted_module
from .forms import QUiLoader
from .pythonqt import Class, qt_module, unwrap, wrap
from .views import LayoutManager
from .widgets import WIDGETS, SegmentEditor, qMRMLWidget, stored

REPOSITORY = Path(__file__).resolve().parents[2]
LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Texts": "vtkSlicerTextsLogic",
    "Transforms": "vtkSlicerTransformLogic",
}
samples = []
"""What the modules have registered with Sample Data."""

selected_modules = ["Welcome"]
module_widgets = {}
"""The open panels, by their module's name."""


class Application(QObject):
    startupCompleted = Signal()
    aboutToQuit = Signal()
    applicationName = Property(str, lambda self: "Slicer")
    temporaryPath = stored(str, "temporaryPath", "")

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layouts

    def topLevelWidgets(self):
        return [self._window]

    def processEvents(self, *flags):
        QApplication.processEvents(*flags)

    def testingEnabled(self):
        return False

    def pauseRender(self):
        pass

    def resumeRender(self):
        pass


class ModulePanel(qMRMLWidget):
    """The parent of a module's widget."""

    isEntered = stored(bool, "isEntered", False)


class SegmentEditorModule:
    """When it is opened without a segmentation, it takes the first or makes one, and takes a volume from the views."""

    def __init__(self):
        self.parent, self.editor = wrap(QWidget()), SegmentEditor()
        self.layout = wrap(QVBoxLayout(unwrap(self.parent)))
        self.parent.show()

    def enter(self):
        scene, editor = slicer.mrmlScene, self.editor
        if editor.segmentation is None or not editor.segmentation.GetScene():
            node = scene.GetFirstNodeByClass("vtkMRMLSegmentationNode")
            editor.setSegmentationNode(node or scene.AddNewNodeByClass("vtkMRMLSegmentationNode"))
            editor.segmentation.CreateDefaultDisplayNodes()
            if volume := scene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode"):
                editor.setSourceVolumeNode(volume)

    def exit(self):
        pass


def select_module(name):
    """Leave the present module and enter another, if their panels are open."""
    if name != selected_modules[-1]:
        selected_modules.append(name)
        if left := module_widgets.get(selected_modules[-2]):
            left.exit()
        if name in module_widgets:
            module_widgets[name].enter()


def provide_imports():
    """Make `qt`, `ctk` and the other imports of a scripted module work."""
    sys.modules["qt"] = qt_module(
        QUiLoader=QUiLoader, QFileDialog=dialogs.QFileDialog, QDesktopServices=dialogs.QDesktopServices
    )
    sys.modules["ctk"] = types.ModuleType("ctk")
    sys.modules["ctk"].ctkMessageBox = Class(dialogs.ctkMessageBox)
    sys.modules["slicer.ScriptedLoadableModule"] = scripted_module

    # Slicer's own takes lists of equal length, even with a custom downloader.
    def register(*, uris, fileNames, **source):
        assert len(uris) == len(fileNames)
        samples.append(source)

    sys.modules["SampleData"] = types.ModuleType("SampleData")
    sys.modules["SampleData"].SampleDataLogic = types.SimpleNamespace(registerCustomSampleDataSource=register)
    sys.modules["DICOMLib"] = dicom
    slicer.util.selectModule = select_module
    slicer.util.getModule = lambda name: getattr(slicer.modules, name.lower())
    slicer.util.selectedModule = lambda: selected_modules[-1]
    slicer.qSlicerFileDialog = types.SimpleNamespace(Read=0)
    slicer.util.getModuleWidget = module_widgets.__getitem__
    for package, widgets in WIDGETS.items():
        for widget in widgets:
            setattr(sys.modules[package], widget.__name__, Class(widget))


def start(folder):
    """Start the application, with its temporary files under `folder`."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")
    QSettings.setPath(QSettings.NativeFormat, QSettings.UserScope, str(folder))
    application = Application()
    application._qt = QApplication.instance() or QApplication([])
    application._window = QWidget(objectName="qSlicerMainWindow")
    for name in ("bin", "cache", "share/ColorFiles", "temporary é"):
        (folder / name).mkdir(parents=True)
    application.temporaryPath = str(folder / "temporary é")

    # As in Slicer, the interpreter is the launcher's child, so killing the launcher does not end it.
    launcher = folder / "bin" / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"

    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    files = slicer.vtkDataIOManager()
    files.SetCacheManager(slicer.vtkCacheManager())
    files.GetCacheManager().SetRemoteCacheDirectory(str(folder / "cache"))
    scene.SetDataIOManager(files)
    scene.SetCacheManager(files.GetCacheManager())
    application._logic = slicer.vtkSlicerApplicationLogic()
    application._logic.SetHomeDirectory(str(folder))
    application._logic.SetShareDirectory("share")
    application._logic.SetMRMLScene(scene)
    application._logic.SetSliceLogics(vtkCollection())
    application._logic.SetTemporaryPath(str(folder / "cache"))
    slicer.app = wrap(application)
    atexit.register(application.aboutToQuit.emit)
    slicer.modules = types.SimpleNamespace()
    for name, kind in LOGICS.items():
        logic = getattr(slicer, kind)()
        logic.SetMRMLApplicationLogic(application._logic)
        application._logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
    application._logic.SetColorLogic(slicer.modules.colors.logic())
    _keep_hierarchy(scene)
    module_widgets["SegmentEditor"] = SegmentEditorModule()
    application._layouts = LayoutManager()
    application._layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def _keep_hierarchy(scene):
    """As Slicer's application does: merge an opened scene's subject hierarchy before any view asks for it."""

    def resolve(*_):
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)

    @calldata_type(VTK_OBJECT)
    def added(caller, event, node):
        if node.IsA("vtkMRMLSubjectHierarchyNode"):
            resolve()

    scene.AddObserver(scene.NodeAddedEvent, added)
    scene.AddObserver(scene.EndImportEvent, resolve, 10.0)
    scene.AddObserver(scene.EndCloseEvent, resolve)


def load_module(name):
    """Execute a module's file and create its main class. Returns the Python module."""
    if not hasattr(slicer.modules, name.lower()):
        path = REPOSITORY / name / f"{name}.py"
        specification = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(sys.modules[name])
        parent = types.SimpleNamespace(path=str(path), name=name)
        setattr(slicer.modules, name.lower(), parent)
        parent.instance = getattr(sys.modules[name], name)(parent)
    return sys.modules[name]


def open_panel(name):
    """Create, set up and enter a module's widget."""
    parent = ModulePanel()
    QVBoxLayout(parent)
    widget = getattr(load_module(name), f"{name}Widget")(wrap(parent))
    widget.setup()
    module_widgets[name] = widget
    parent.resize(470, 900)
    parent.show()
    parent.isEntered = True
    select_module(name)
    return widget


def close_panel(widget):
    widget.cleanup()
    module_widgets.pop(widget.moduleName, None)
    selected_modules.append("Welcome")
    widget.parent.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.DeferredDelete)
