"""The two clinical protocols, in healthy and infarcted hearts, with each kind of anatomy."""

import csv
from itertools import product

import numpy as np

from ..frame import table
from ..page import in_short
from ..patients import ANATOMIES, case_names, fit_cases

ORDER = 2
KINDS = ("cine", "mask", "none")
HELD_OUT = ("p12", "p54", "p58", "p74", "p80")
OTHER_ACQUISITIONS = {
    "p77-diastole-steam": "STEAM, zero-filled",
    "p77-diastole-unfilled": "The same k-space, not filled",
    "p79-systole-se": "Spin echo",
    "p79-sum-of-squares": "The same heart, sum of squares of 12 coils",
    "p79-averaged": "Six magnitudes averaged by the scanner",
    "p79-six-directions": "Nine images a slice",
}


def section(run):
    with (run.shared / "routine" / "truth.csv").open() as file:
        truth = {row.pop("case"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(file)}
    main = [name for name in case_names("routine") if name.endswith(("-steam", "-se"))]
    names = main + ([] if run.quick else case_names())
    pairs = [(name, other) for name in names if name != (other := name.replace("diastole", "systole")) in names]
    jobs = product(KINDS, [*main, *(name for pair in pairs for name in pair)])
    found = fit_cases(run, [*jobs, *product(["cine"], OTHER_ACQUISITIONS)])

    def column(kind, key, scans=main):
        return np.array([found[kind, name][key] for name in scans if key in found[kind, name]])

    def true(*keys, scans=main):
        return np.squeeze([[truth[name][f"true_{key}"] for key in keys] for name in scans])

    fibers, disease, measures = [], [], []
    for kind in KINDS:
        errors, cones = column(kind, "error"), column(kind, "cone")
        unseen = column(kind, "error", [name for name in main if name.startswith(HELD_OUT)])
        held = f"{column(kind, 'held').min():.0%}", f"{column(kind, 'held_in_scar').min():.0%}"
        fibers.append([ANATOMIES[kind], errors.mean(), unseen.mean(), errors.max(), *held, np.max(cones / errors)])
        diastole, systole = (column(kind, "bias", phase).mean(axis=0) for phase in zip(*pairs, strict=True))
        kept, intervals = column(kind, "kept"), column(kind, "intervals")
        apart = np.abs(column(kind, "thirds") - true("helix_endo", "helix_mid", "helix_epi"))
        disease.append(
            [
                ANATOMIES[kind],
                f"{kept.mean():.0%} ({kept.min():.0%})",
                " / ".join(f"{value:+.1f}" for value in systole - diastole),
                f"±{intervals.mean():.1f}",
                f"{np.mean(apart <= intervals):.0%}",
            ]
        )
        md, fa = column(kind, "md") / true("md") - 1, column(kind, "fa") - true("fa")
        measures.append([ANATOMIES[kind], f"{max(md, key=abs):+.1%}", f"{max(fa, key=abs):+.3f}"])
    acquisitions = []
    for name, label in OTHER_ACQUISITIONS.items():
        own, (md, fa) = found["cine", name], true("md", "fa", scans=[name])
        off = f"{own['md'] / md - 1:+.1%}", f"{own['fa'] - fa:+.3f}"
        acquisitions.append([label, own["error"], own["cone"], *off, own["seconds"]])

    fiber_header = ["Mean error", "Held out", "Worst scan", "Least in the cone", "In a scar", "Widest cone / error"]
    disease_header = ["Infarct's change kept (least)", "Systole minus diastole", "Interval", "Truth within it"]
    short = "The mean error is {:.1f}° with cine labels, {:.1f}° with a mask and {:.1f}° with no anatomy."
    short = short.format(*(row[1] for row in fibers))
    return f"""## Routine scans
{in_short(short)}

These {len(main)} scans of ten patients follow the two clinical protocols, zero-filled STEAM and free-breathing spin
echo, at an SNR near 9. Four hearts have an infarct. Other code simulated them from real cine images (ACDC; Bernard et
al., IEEE TMI 37(11), 2018). The fibers' estimator was designed on five patients and the other five were held out,
though they were seen before the cones' and the measures' last constants were set. Errors are means over the true
wall between the outer slices. The cones' figures are those of the worst scan.

{table(["Anatomy", *fiber_header], fibers)}

An infarct lowers the helix angle in the inner third of its core, against remote muscle; the table gives the share of
that change which the 3D field keeps. The helix does not change between the phases, so its bias should not either: that
column is the mean over {len(pairs)} pairs, of these scans and [the patients'](#patients), in the inner, middle and
outer third. The 95 % intervals are those of the whole wall's three thirds.

{table(["Anatomy", *disease_header], disease)}

{table(["Anatomy", "Worst MD", "Worst FA"], measures)}

Other ways to acquire the same hearts, with cine labels:

{table(["Acquisition", "Mean error", "Mean cone", "MD", "FA", "Processor seconds"], acquisitions)}"""
