"""The Slicer module that builds low-rank fiber atlases, and fits them to sparse or noisy data."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# In a checkout the library lies one folder up. In an installed extension it is beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "CardiacFiberLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from CardiacFiberLib.gui.atlas_logic import AtlasLogic
from CardiacFiberLib.gui.panel import Panel
from CardiacFiberLib.gui.startup import manual_link, on_startup
from CardiacFiberLib.scene.atlas import layouts as atlas_layouts


class CardiacFiberLowRank(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Cardiac Fiber Low Rank"
        parent.categories = ["Cardiac"]
        parent.dependencies = ["Markups", "Segmentations", "Plots", "Tables", "Texts"]
        parent.contributors = ["The CardiacFiber developers"]
        parent.helpText = (
            "Learns how fibers vary between hearts, and uses that atlas to denoise or complete a measured field, or "
            "to fit a scan of very few slices. Add hearts, or press <b>Load example</b>, and then <b>Build</b> and "
            f"<b>Fit</b>. For research use only. {manual_link('atlases.md')}"
        )
        parent.acknowledgementText = "Builds on the low-rank fiber models of Stimm et al., Proc. ISMRM 2020."
        icon = self.resourcePath("Icons/CardiacFiberLowRank.png")
        on_startup(
            CardiacFiberLowRankLogic, "Synthetic hearts for a fiber atlas", _open_example, icon, atlas_layouts.LAYOUTS
        )


def _open_example() -> None:
    slicer.util.selectModule("CardiacFiberLowRank")
    slicer.util.getModuleWidget("CardiacFiberLowRank").hearts.load_example()


class CardiacFiberLowRankLogic(AtlasLogic):
    """The whole job without the panel. In Slicer's Python console:

    from CardiacFiberLowRank import CardiacFiberLowRankLogic

    logic = CardiacFiberLowRankLogic()
    logic.hearts.add(["heart1.vtu", "heart2.vtu", "heart3.vtu"])
    logic.build(method="pgd").save("atlas.npz")
    logic.fit_field("sparse.vtu").save("result")
    """


class CardiacFiberLowRankWidget(Panel):
    def setup(self) -> None:
        # Imported here, since Slicer reads this file at every start, whether or not the panel is opened.
        from CardiacFiberLib.gui.sections.anatomy import AnatomySection
        from CardiacFiberLib.gui.sections.atlas import (
            BuildSection,
            ComparisonSection,
            ExploreSection,
            FieldFitSection,
            HeartsSection,
            ScanFitSection,
        )
        from CardiacFiberLib.gui.sections.axis import AxisSection
        from CardiacFiberLib.gui.sections.results import ResultsSection
        from CardiacFiberLib.gui.sections.scan import CaseSection, ScanSection

        super().setup()
        logic = CardiacFiberLowRankLogic()
        self.build(logic)
        self.hearts = HeartsSection(self, self.ui.heartsSection, logic.hearts)
        self.atlas = BuildSection(self, self.ui.buildSection)
        self.explore = ExploreSection(self, self.ui.exploreSection)
        self.target = HeartsSection(self, self.ui.targetSection, logic.target, single=True)
        self.field_fit = FieldFitSection(self, self.ui.fieldFitSection, logic)
        self.case = CaseSection(self, self.ui.caseSection)
        self.scan = ScanSection(self, self.ui.scanSection, example=False)
        self.anatomy = AnatomySection(self, self.ui.anatomySection, self.scan)
        self.axis = AxisSection(self, self.ui.axisSection)
        self.fit = ScanFitSection(self, self.ui.fitSection)
        self.results = ResultsSection(self, self.ui.resultsSection)
        self.comparison = ComparisonSection(self, logic)
        self.refresh()


class CardiacFiberLowRankTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_an_atlas_of_the_example_denoises_a_field_and_completes_two_slices(self) -> None:
        from CardiacFiberLib.field.comparison import mean_error
        from CardiacFiberLib.scene.inputs.anatomy_nodes import world_mesh
        from CardiacFiberLib.scene.views import layout

        logic = CardiacFiberLowRankLogic()
        self.delayDisplay("Generating the synthetic hearts")
        truth = world_mesh(logic.load_example())
        self.assertEqual(len(logic.hearts), 5)
        self.assertIn("2 slices", logic.scan.summary)

        self.delayDisplay("Building the atlas")
        atlas = logic.build()
        self.assertTrue(atlas.atlas.synthetic)
        if layout.has_views():
            self.assertTrue(atlas_layouts.PGD_MODE.is_shown)
            for plot, name in zip(atlas_layouts.FUNCTIONS, ("F(t)", "G(c)", "H(l)"), strict=True):
                self.assertIs(plot.node.GetPlotChartNode(), atlas.group.find(name))

        self.delayDisplay("Denoising a measured field")
        view = logic.fit_field()
        self.assertLess(mean_error(view.result.field, truth), 3.5)
        if layout.has_views():
            for role in ("Measured helix angle", "Fitted helix angle", "Angle between fibers"):
                self.assertGreater(view.group.find(role).GetMesh().GetNumberOfCells(), 0, role)

        self.delayDisplay("Fitting a scan of two slices")
        result = logic.fit().result
        error = mean_error(result.field, truth)
        self.assertLess(error, 7.0)
        self.assertTrue(any("SYNTHETIC" in warning for warning in result.warnings))
        self.delayDisplay(f"Passed, with a mean error of {error:.1f}° from two slices")
