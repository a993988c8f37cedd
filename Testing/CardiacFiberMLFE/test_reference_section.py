"""One patient against normal, in the panel."""

import numpy as np
from benchmarks.cohorts import simulated_cases, write_finished_study
from SlicerHost.user import choose, click

import CardiacFiberLib as cf


def test_the_bullseyes_show_the_z_scores(panel, result_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("CardiacFiberLib.study.page.write_study_page", lambda *_: None)
    cohort, study = write_finished_study(simulated_cases(np.random.default_rng(0), (5, 1)), result_folder, tmp_path)
    cf.batch(cohort, study)
    click(panel.results.ui.openButton, result_folder)
    panel.results.ui.referenceGroup.collapsed = False
    section = panel.results.reference
    click(section.ui.studyButton, study)
    click(section.ui.scoresButton)
    assert "names no phase" in section.status.ui.messageLabel.text
    choose(section.ui.phaseBox, "systole")
    click(section.ui.scoresButton)
    z = cf.z_scores(result_folder, study, phase="systole").z["fa"][9]
    assert f"{z:.1f}".replace("-", "−") in [label[0].rstrip("*") for label in panel.logic.result.figure.labels]
    assert section.options == {"reference": str(study), "phase": "systole"}
