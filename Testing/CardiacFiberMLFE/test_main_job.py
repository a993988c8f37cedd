"""From files to fibers, by the panel's buttons."""

import numpy as np
from SlicerHost.user import click, wait_until

from CardiacFiberLib.field.angles import angle_between


def mean_error(view, phantom):
    field = view.result.field
    errors = angle_between(field.fiber, phantom.fiber(field.ventricle.points))
    return np.average(errors, weights=field.ventricle.node_volumes())


def test_three_buttons_lead_from_files_to_fibers(panel, case, phantom):
    fit = panel.fit.ui.fitButton
    assert (fit.enabled, fit.text) == (False, "Choose a scan and an anatomy")
    click(panel.scan.ui.filesButton, case.scans)
    assert panel.scan.ui.summaryLabel.text.startswith("4 slices, 12 directions")
    assert (fit.enabled, fit.text) == (False, "Choose an anatomy")
    click(panel.anatomy.ui.loadButton, case.labels)
    assert panel.axis.ui.axisLabel.text.startswith("Proposed")
    panel.anatomy.ui.meshSizeBox.value = 3.5
    click(fit)
    assert (fit.enabled, fit.text) == (False, "Fitting…")
    wait_until(lambda: fit.enabled)

    assert mean_error(panel.logic.result, phantom) < 7
    assert "Helix angle" in panel.results.ui.figuresLabel.text
