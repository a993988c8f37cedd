"""The layouts and views of the atlas module."""

from ..nodes import groups_in_scene
from ..views.layout import Layout, View, has_views, split


def _views(kind: str, name: str, labels: str) -> tuple[View, ...]:
    return tuple(View(f"CardiacFiber{name}{number}", kind, label) for number, label in enumerate(labels.split()))


def _row(*views: View) -> str:
    return split("horizontal", dict.fromkeys(views, 1000 // len(views)))


PLACED = _views("vtkMRMLViewNode", "Placed", "t c l HA")
COMPARED = _views("vtkMRMLViewNode", "Compared", "Data Fit Diff")
PROFILES = View("CardiacFiberProfiles", "vtkMRMLPlotViewNode", "P")
MODE_FIBERS = View("CardiacFiberMode0", "vtkMRMLViewNode", "3D")
MODE_IMAGE = View("CardiacFiberPattern", "vtkMRMLSliceNode", "2D")
FUNCTIONS = _views("vtkMRMLPlotViewNode", "Function", "t c l")
ERRORS = _views("vtkMRMLPlotViewNode", "Error", "1 2 3 4 5 6")

_MODE = _row(MODE_FIBERS, MODE_IMAGE)
PGD_MODE = Layout(7411, split("vertical", {_MODE: 600, _row(*FUNCTIONS): 400}))
POD_MODE = Layout(7412, split("vertical", {_MODE: 600, FUNCTIONS[0]: 400}))
COORDINATES = Layout(7413, split("vertical", {_row(*PLACED[:2]): 500, _row(*PLACED[2:]): 500}))
EVALUATION = Layout(7414, split("vertical", {_row(*ERRORS[:3]): 500, _row(*ERRORS[3:]): 500}))
COMPARISON = Layout(7415, split("vertical", {_row(*COMPARED[:2]): 500, _row(COMPARED[2], PROFILES): 500}))
LAYOUTS = (PGD_MODE, POD_MODE, COORDINATES, EVALUATION, COMPARISON)


def take_views(layout: Layout) -> bool:
    """Show a layout, emptied of what other results and atlases drew in it. False if Slicer has no views."""
    if not has_views():
        return False
    layout.show()
    for group in groups_in_scene():
        group.hide()
    return True


def labelled(title: str, synthetic: bool) -> str:
    """Return a view's title, marked if the view shows no measured heart."""
    return f"{title}, synthetic" if synthetic else title
