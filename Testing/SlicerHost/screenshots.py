"""Draw the manual's pictures anew. Run this file."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from SlicerHost import application

application.provide_imports()

import slicer  # noqa: E402
from PySide6.QtGui import QImage, QPainter  # noqa: E402

from SlicerHost.pythonqt import unwrap  # noqa: E402
from SlicerHost.user import choose, click, panel_picture, wait_for  # noqa: E402


def save(name, panel):
    """Save the panel beside the views."""
    form, views = panel_picture(panel.parent), unwrap(slicer.app.layoutManager()).picture()
    window = QImage(form.width() + views.width(), views.height(), QImage.Format_RGB888)
    window.fill(form.pixel(0, 0))
    with QPainter(window) as painter:
        painter.drawImage(0, 8, form)
        painter.drawImage(form.width(), 0, views)
    window.save(str(application.REPOSITORY / "Resources" / "Screenshots" / f"{name}.png"))


def press(panel, button):
    click(button)
    wait_for(panel)


def main():
    panel = application.open_panel("CardiacFiberMLFE")
    press(panel, panel.scan.ui.exampleButton)
    choose(panel.anatomy.ui.anatomySelector, None)
    wait_for(panel)
    save("inputs", panel)
    press(panel, panel.fit.ui.fitButton)
    save("result", panel)
    application.close_panel(panel)
    slicer.mrmlScene.Clear(False)

    panel = application.open_panel("CardiacFiberLowRank")
    press(panel, panel.hearts.ui.exampleButton)
    press(panel, panel.atlas.ui.buildButton)
    panel.explore.ui.deviationSlider.value = 2.0
    save("atlas", panel)
    application.close_panel(panel)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        application.start(Path(folder))
        main()
