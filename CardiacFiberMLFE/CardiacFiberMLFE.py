"""The Slicer module that measures a heart's fiber field from a diffusion scan and a segmentation."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# In a checkout the library lies one folder up. In an installed extension it is beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "CardiacFiberLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from CardiacFiberLib.gui.dicom import register_plugin
from CardiacFiberLib.gui.logic import FitLogic
from CardiacFiberLib.gui.panel import Panel
from CardiacFiberLib.gui.startup import DropHandler, manual_link, on_startup


class CardiacFiberMLFE(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Cardiac Fiber MLFE"
        parent.categories = ["Cardiac"]
        parent.dependencies = ["DICOM", "Markups", "Segmentations", "Plots", "Tables", "Texts"]
        parent.contributors = ["The CardiacFiber developers"]
        parent.helpText = (
            "Estimates the 3D fiber field of a heart, with its uncertainty, from a few cardiac diffusion MRI slices. "
            "Choose a scan, or press <b>Example</b>. Look at the wall's outlines, and press <b>Fit</b>. "
            f"For research use only. {manual_link('tutorial.md')}"
        )
        parent.acknowledgementText = (
            "Builds on the maximum likelihood fiber estimator of Nagler et al., Medical Image Analysis, 2017."
        )
        icon = self.resourcePath("Icons/CardiacFiberMLFE.png")
        on_startup(CardiacFiberMLFELogic, "Synthetic cardiac diffusion scan", _open_example, icon)
        register_plugin()


def _open_example() -> None:
    slicer.util.selectModule("CardiacFiberMLFE")
    slicer.util.getModuleWidget("CardiacFiberMLFE").scan.load_example()


class CardiacFiberMLFEFileDialog(DropHandler):
    """Slicer finds the handler of drops by this name."""


class CardiacFiberMLFELogic(FitLogic):
    """The whole job without the panel. In Slicer's Python console:

    from CardiacFiberMLFE import CardiacFiberMLFELogic

    logic = CardiacFiberMLFELogic()
    logic.set_scan("dwi.nii.gz")
    logic.set_anatomy("labels.nii.gz")
    logic.fit(phi_max=20).save("result")
    """


class CardiacFiberMLFEWidget(Panel):
    def setup(self) -> None:
        # Imported here, since Slicer reads this file at every start, whether or not the panel is opened.
        from CardiacFiberLib.gui.sections.anatomy import AnatomySection
        from CardiacFiberLib.gui.sections.axis import AxisSection
        from CardiacFiberLib.gui.sections.batch import BatchSection
        from CardiacFiberLib.gui.sections.fit import FitSection, FoldingSteps, MethodSection
        from CardiacFiberLib.gui.sections.results import ResultsSection
        from CardiacFiberLib.gui.sections.scan import CaseSection, ScanSection

        super().setup()
        self.build(CardiacFiberMLFELogic())
        self.case = CaseSection(self, self.ui.caseSection)
        self.scan = ScanSection(self, self.ui.scanSection)
        self.anatomy = AnatomySection(self, self.ui.anatomySection, self.scan)
        self.axis = AxisSection(self, self.ui.axisSection)
        self.method = MethodSection(self)
        self.fit = FitSection(self, self.ui.fitSection)
        self.results = ResultsSection(self, self.ui.resultsSection)
        self.batch = BatchSection(self, self.ui.batchSection)
        ui = self.ui
        buttons = (ui.scanStep, ui.anatomyStep, ui.axisStep, ui.methodStep)
        FoldingSteps(self, buttons, (self.scan, self.anatomy, self.axis, self.method))
        self.refresh()


class CardiacFiberMLFETest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_the_example_is_fitted_to_within_the_papers_error_and_shown(self) -> None:
        from CardiacFiberLib.scene.views import layout

        logic = CardiacFiberMLFELogic()
        self.delayDisplay("Generating the example")
        truth = logic.load_example()
        self.assertIn("5 slices", logic.scan.summary)
        self.assertEqual(logic.anatomy.axis.state, "proposed")

        self.delayDisplay("Fitting")
        view = logic.fit()
        self.assertGreater(view.arrays["uncertainty"].min(), 0)
        if layout.has_views():
            self.assertTrue(layout.MAP_RESULT.is_shown)
            view.restyle(views="details")
            self.assertTrue(layout.PATCH_RESULT.is_shown)
            nodes = view.group.members()
            for role in ("Fibers", "Fibers on the image", "Wall outline", "Wall on the maps"):
                self.assertGreater(nodes[role].GetMesh().GetNumberOfCells(), 0, role)
            for role in ("FA map", "Bullseyes", "AICc map"):
                self.assertGreater(np.nanmax(slicer.util.arrayFromVolume(nodes[role])), 0, role)
            self.assertGreaterEqual(nodes["Segments"].GetNumberOfRows(), 16)
            self.assertIs(layout.PLOT.node.GetPlotChartNode(), nodes["Profile"])

        error = view.compare(truth).mean
        self.assertLess(error, 6.0)
        view.restyle(colour="helix_angle", views="maps")
        self.delayDisplay(f"Passed, with a mean error of {error:.1f}°")
