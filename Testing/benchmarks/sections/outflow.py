"""Basal slices that cut the outflow tract, against closed rings that could be taken for such."""

import numpy as np

from CardiacFiberLib.segmentation.outflow import outflow_odds
from CardiacFiberLib.segmentation.outlines import CONSTANTS
from CardiacFiberLib.segmentation.wall import find_wall
from training.slices.basal import KINDS, traced_slice

from ..basal_scans import basal_scan
from ..frame import table

ORDER = 9
_FIRST_SEED = 10_000  # far from those to which the weights were fitted
_OUTCOMES = ("Left out", "Kept with a warning", "Kept silently")


def section(run):
    rows = []
    for kind in KINDS:
        seeds = range(_FIRST_SEED, _FIRST_SEED + (2 if run.quick else 120))
        rows.append(_row(f"Slices: {kind}", run.map(_slice_outcome, [(kind, seed) for seed in seeds])))
    for name, tract in (("outflow tract", True), ("thinned basal anteroseptal infarct", False)):
        seeds = range(1, 2 if run.quick else 13)
        rows.append(_row(f"Scans: {name}", run.map(_scan_outcome, [(tract, seed) for seed in seeds])))
    return f"""## The outflow tract

What becomes of a stack's most basal slice. The slices are drawn as those for training are, with other seeds; a thinned
infarct has lost 40 to 70 % of the wall, anywhere around it. The scans are of phantoms, by spin echo and by STEAM, and
nothing was fitted to them. Their infarct has lost 60 % of the wall, at the tract's place and in the basal slice alone.

{table(["Basal slice", "Cases", *_OUTCOMES], rows)}"""


def _row(name, outcomes):
    return [name, len(outcomes), *np.bincount(outcomes, minlength=len(_OUTCOMES))]


def _slice_outcome(case):
    maps, outline = traced_slice(*case)
    odds = outflow_odds(maps, outline) if outline else np.inf
    return int(odds <= CONSTANTS.sure_outflow) + int(odds < CONSTANTS.doubtful_outflow)


def _scan_outcome(case):
    outline = find_wall(basal_scan(*case)).outlines[-1]
    return 0 if outline.slice == 0 else 1 if outline.may_cut_outflow else 2
