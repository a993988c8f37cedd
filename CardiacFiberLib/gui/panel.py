"""The frame of a module's panel: its form, its sections, and keeping them true to the scene."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from vtkmodules.vtkCommonCore import vtkCommand

from ..scene.nodes import groups_in_scene
from ..scene.views import layout
from .logic import FitLogic


class Panel(ScriptedLoadableModuleWidget):
    """A module's panel. Widgets write to the scene through the logic, and `refresh` reads them back from it."""

    logic: FitLogic

    def build(self, logic: FitLogic) -> None:
        """Load the module's form as `ui`. Call it first in `setup`."""
        self.logic = logic
        self.refreshers: list[Callable[[], None]] = []
        self.closers: list[Callable[[], None]] = []  # each clears one section's messages
        self.on_enter: list[Callable[[], None]] = []
        self.is_dragging = False  # whether the user holds a point of a watched markups node
        self._left_layout = 0  # the one that was shown when the user left for another module
        self._way_back: Any = None
        self._refreshing = False
        self._observers: list[tuple[Any, int]] = []
        self._watched: list[tuple[Any, int]] = []
        self.ui = load_form(self.resourcePath(f"UI/{self.moduleName}.ui"), self.layout)
        self._timer = qt.QTimer(self.parent)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)

        scene = slicer.mrmlScene
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self._observers.append((scene, scene.AddObserver(event, self.clear_messages)))
            self._observers.append((scene, scene.AddObserver(event, lambda *_: setattr(self, "_left_layout", 0))))
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent, scene.EndImportEvent):
            self._observers.append((scene, scene.AddObserver(event, self.refresh_soon)))
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._observers.append(
            (interaction, interaction.AddObserver(interaction.InteractionModeChangedEvent, self.refresh_soon))
        )
        logic.worker.listeners.append(self.refresh_soon)

    @property
    def is_open(self) -> bool:
        """False once the widgets are about to be deleted."""
        return bool(self._observers)

    def enter(self) -> None:
        """Take the views back, which the Segment Editor or the other module may have changed."""
        self._remove_way_back()
        for listener in self.on_enter:
            listener()
        wanted = [self._left_layout]
        if layout.is_ours(layout.current()):
            wanted += [layout.current(), layout.MAP_RESULT.number, layout.INPUTS.number]
        with slicer.util.WaitCursor():
            any(map(self.logic.restore_views, wanted))
        self.refresh()

    def exit(self) -> None:
        self._left_layout = layout.current()
        qt.QTimer.singleShot(0, self._yield_to_editor)

    def _yield_to_editor(self) -> None:
        """If the user went to the Segment Editor, give it views to work in, and a button that leads back."""
        if self.is_open and self._way_back is None and slicer.util.selectedModule() == "SegmentEditor":
            if not layout.PAINTING.is_shown:
                # It puts its own volume in every slice view, and ours show none of the user's segmentations.
                layout.restore_users_layout()
            self._way_back = qt.QPushButton(f"Back to {slicer.util.getModule(self.moduleName).title}")
            self._way_back.styleSheet = "QPushButton { font-weight: bold; padding: 6px }"
            self._way_back.connect("clicked()", lambda: slicer.util.selectModule(self.moduleName))
            slicer.util.getModuleWidget("SegmentEditor").layout.insertWidget(0, self._way_back)

    def _remove_way_back(self) -> None:
        if self._way_back is not None:
            self._way_back.hide()
            self._way_back.deleteLater()
            self._way_back = None

    def cleanup(self) -> None:
        for subject, tag in self._observers + self._watched:
            subject.RemoveObserver(tag)
        self._observers, self._watched = [], []
        self.logic.worker.listeners.remove(self.refresh_soon)
        self.logic.worker.stop()
        self._timer.stop()
        self.refreshers.clear()

    def on(self, widget: Any, signal: str, action: Callable[..., Any]) -> None:
        """Answer the user's use of a widget, but not the changes that `refresh` makes to it."""
        count = len(inspect.signature(action).parameters)

        def answer(*arguments: Any) -> None:
            if not self._refreshing and not slicer.mrmlScene.IsBatchProcessing():
                if signal == "clicked()" and (focused := qt.QApplication.focusWidget()) not in (None, widget):
                    focused.clearFocus()  # on macOS a button takes no focus, so a number being typed is not yet stored
                try:
                    action(*arguments[:count])
                finally:
                    self.refresh()

        widget.connect(signal, answer)

    def pick(self, selector: Any, current: Callable[[], Any], choose: Callable[[Any], Any]) -> None:
        """Tie a node selector to the scene. It lists none of the nodes that the extension draws or stores with.

        Only the user's own choice counts. A selector also changes by itself, when its node is deleted or a scene is
        opened, and changing the scene in answer to that would crash Slicer or take another patient's node.
        """

        def show() -> None:
            nodes = [node for group in groups_in_scene() for node in group.members().values()]
            hidden = [node.GetID() for node in nodes if not node.IsA("vtkMRMLTextNode")]
            if list(selector.sortFilterProxyModel().hiddenNodeIDs) != hidden:
                selector.sortFilterProxyModel().hiddenNodeIDs = hidden
            selector.setCurrentNode(current())

        self.on(selector, "nodeActivated(vtkMRMLNode*)", lambda node: node is current() or choose(node))
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self.refresh_soon)
        self.refreshers.append(show)

    def watch(self, node: Any, *events: int, action: Callable[[], Any] = lambda: None) -> None:
        """Call `action` and refresh again when this node has one of these events. Use it in a refresher."""

        def answer(*_: Any) -> None:
            action()
            self.refresh_soon()

        if node is not None:
            self._watched += [(node, node.AddObserver(event, answer)) for event in events]

    def watch_points(self, markups: Any) -> None:
        """Do as `watch` does for any change to a markups node's points, and keep `is_dragging` true."""
        if markups is not None:
            self.watch(
                markups, markups.PointPositionDefinedEvent, markups.PointModifiedEvent, markups.PointRemovedEvent
            )
            self.watch(markups, markups.PointStartInteractionEvent, action=lambda: setattr(self, "is_dragging", True))
            self.watch(markups, markups.PointEndInteractionEvent, action=lambda: setattr(self, "is_dragging", False))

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
        if not self._refreshing and self.is_open:
            self._timer.start(0)

    def refresh(self) -> None:
        if self._refreshing or slicer.mrmlScene.IsBatchProcessing() or not self.is_open:
            return
        self._timer.stop()
        with self.silenced():
            for node, tag in self._watched:
                node.RemoveObserver(tag)
            self._watched = []
            self.watch(self.logic.parameters.node, vtkCommand.ModifiedEvent)
            for refresher in self.refreshers:
                refresher()


class Section:
    """A part of a panel, with a form of its own in `forms`, which fills an empty QWidget of the panel's form."""

    def __init__(self, panel: Panel, placeholder: Any, form: str) -> None:
        self.panel, self.logic = panel, panel.logic
        box = qt.QVBoxLayout(placeholder)
        box.setContentsMargins(0, 0, 0, 0)
        self.ui = load_form(str(Path(__file__).parent / "forms" / f"{form}.ui"), box)
        panel.refreshers.append(self.refresh)

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        self.panel.on(button, "clicked()", action)

    def refresh(self) -> None:
        """Show the scene's state."""


def load_form(path: str, box: Any) -> Any:
    """Add a Designer file, whose top is a qMRMLWidget, to a layout. Returns its widgets by name."""
    form = slicer.util.loadUI(path)
    box.addWidget(form)
    form.setMRMLScene(slicer.mrmlScene)
    return slicer.util.childWidgetVariables(form)
