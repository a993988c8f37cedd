"""Run CarDpy on aligned slices: python run_cardpy.py SLICE.npz ... writes SLICE.cardpy.npz beside each.

This runs in CarDpy's own environment, so it imports nothing from this project.
"""

import sys
from pathlib import Path

import numpy as np
from cardpy.Data_Processing.cDTI import cDTI_recon
from cardpy.Data_Processing.DTI import DTI_recon

for path in map(Path, sys.argv[1:]):
    given = np.load(path)
    images, mask = given["images"][:, :, None, :, None], given["mask"][:, :, None].astype(float)
    _, eigenvalues, eigenvectors, scalars = DTI_recon(images, given["b"], given["directions"])
    angles = cDTI_recon(mask, eigenvectors)[0]
    maps = {"md": scalars["MD"], "fa": scalars["FA"], "mode": scalars["MO"]}
    maps |= {f"lambda{k}": 1000 * eigenvalues[f"Lambda {k}"] for k in (1, 2, 3)}
    maps |= {"helix_angle": angles["HA"], "e2a": angles["E2A"]}
    np.savez(path.with_suffix(".cardpy.npz"), **{name: values[:, :, 0] for name, values in maps.items()})
