"""The frame of a module's panel: its form, its sections, and keeping them true to the scene."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_OBJECT, vtkCommand

from .logic import FitLogic


class Panel(ScriptedLoadableModuleWidget):
    """The scene is the only state. Widgets write to it through the logic, and `refresh` reads them back from it."""

    logic: FitLogic

    def build(self, logic: FitLogic) -> None:
        """Load the module's form as `ui`. Call it first in `setup`."""
        self.logic = logic
        self.refreshers: list[Callable[[], None]] = []
        self.closers: list[Callable[[], None]] = []  # each clears one section's messages
        self.leaving: list[Any] = []  # nodes removed since the last refresh
        self._refreshing = False
        self._observers: list[tuple[Any, int]] = []
        self._watched: list[tuple[Any, int]] = []
        self.ui = load_form(self.resourcePath(f"UI/{self.moduleName}.ui"), self.layout)
        self._timer = qt.QTimer(self.parent)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)

        @calldata_type(VTK_OBJECT)
        def removing(scene: Any, event: str, node: Any) -> None:
            self.leaving.append(node)
            self.refresh_soon()

        scene = slicer.mrmlScene
        # Ahead of the node selectors, which answer a deletion by choosing another node.
        self._observers.append((scene, scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removing, 100.0)))
        self._observers.append((scene, scene.AddObserver(scene.EndCloseEvent, self.clear_messages)))
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self._observers.append((scene, scene.AddObserver(event, self.refresh_soon)))

    def enter(self) -> None:
        self.refresh()

    def cleanup(self) -> None:
        self.logic.worker.cancel()
        self._timer.stop()
        self.refreshers.clear()
        for subject, tag in self._observers + self._watched:
            subject.RemoveObserver(tag)
        self._observers, self._watched, self.leaving = [], [], []

    def on(self, widget: Any, signal: str, action: Callable[..., Any]) -> None:
        """Answer the user's use of a widget, but not the changes that `refresh` makes to it."""
        count = len(inspect.signature(action).parameters)

        def answer(*arguments: Any) -> None:
            if not self._refreshing and not slicer.mrmlScene.IsBatchProcessing():
                try:
                    action(*arguments[:count])
                finally:
                    self.refresh()

        widget.connect(signal, answer)

    def pick(self, selector: Any, current: Callable[[], Any], choose: Callable[[Any], Any]) -> None:
        """Tie a node selector to the scene. Deleting its node never puts another patient's in its place."""
        shown: list[Any] = [None]

        def show() -> None:
            shown[0] = current()
            selector.setCurrentNode(shown[0])

        self.on(selector, "currentNodeChanged(vtkMRMLNode*)", lambda node: shown[0] in self.leaving or choose(node))
        self.refreshers.append(show)

    def watch(self, node: Any, *events: int) -> None:
        """From a refresher: refresh again when this node has one of these events."""
        if node is not None:
            self._watched += [(node, node.AddObserver(event, self.refresh_soon)) for event in events]

    def clear_messages(self, *_: Any) -> None:
        """Withdraw errors and offers of repair, which were about other inputs."""
        for closer in self.closers:
            closer()

    @contextmanager
    def silenced(self) -> Iterator[None]:
        """Change widgets without that being taken for the user's doing."""
        before, self._refreshing = self._refreshing, True
        try:
            yield
        finally:
            self._refreshing = before

    def refresh_soon(self, *_: Any) -> None:
        if not self._refreshing:
            self._timer.start(0)

    def refresh(self) -> None:
        # A selector that signals in the middle of a deletion must not be touched until that is over.
        deleting = any(map(slicer.mrmlScene.IsNodePresent, self.leaving)) and self._timer.active
        if self._refreshing or deleting or slicer.mrmlScene.IsBatchProcessing() or not self._observers:
            return
        with self.silenced():
            for node, tag in self._watched:
                node.RemoveObserver(tag)
            self._watched, self.leaving = [], []
            self.watch(self.logic.parameters.node, vtkCommand.ModifiedEvent)
            for refresher in self.refreshers:
                refresher()


class Section:
    """A part of a panel, with a form of its own in `forms`, which fills an empty QWidget of the panel's form."""

    def __init__(self, panel: Panel, placeholder: Any, form: str) -> None:
        self.panel, self.logic = panel, panel.logic
        layout = qt.QVBoxLayout(placeholder)
        layout.setContentsMargins(0, 0, 0, 0)
        self.ui = load_form(str(Path(__file__).parent / "forms" / f"{form}.ui"), layout)
        panel.refreshers.append(self.refresh)

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        self.panel.on(button, "clicked()", action)

    def refresh(self) -> None:
        """Show the scene's state."""


def load_form(path: str, layout: Any) -> Any:
    """Add a Designer file, whose top is a qMRMLWidget, to a layout. Returns its widgets by name."""
    form = slicer.util.loadUI(path)
    layout.addWidget(form)
    form.setMRMLScene(slicer.mrmlScene)
    return slicer.util.childWidgetVariables(form)
