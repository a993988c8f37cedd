"""The yardstick: each image is registered by a translation with SimpleITK, and the wall's pixels are fitted with DIPY.

As a script it takes a NIfTI scan, with its .bval and .bvec beside it, and a mask of the wall on the same pixels.
"""

import sys

import nibabel
import numpy as np
import SimpleITK
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel


def registered(fixed, moving):
    fixed, moving = SimpleITK.GetImageFromArray(fixed), SimpleITK.GetImageFromArray(moving)
    method = SimpleITK.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 1e-2, 50)
    method.SetInitialTransform(SimpleITK.TranslationTransform(2))
    method.SetInterpolator(SimpleITK.sitkLinear)
    return SimpleITK.GetArrayFromImage(SimpleITK.Resample(moving, fixed, method.Execute(fixed, moving)))


def fit_slice(pixels, b, directions, wall, reference=-1):
    """DIPY's fit of one slice's images (images, rows, columns), registered to the one at index `reference`."""
    aligned = np.stack([registered(pixels[reference], image) for image in pixels], axis=-1)
    return TensorModel(gradient_table(b, bvecs=directions, b0_threshold=0)).fit(aligned, mask=wall)


def main(scan, mask):
    stem = scan.removesuffix(".nii.gz")
    pixels, wall = nibabel.load(scan).get_fdata(dtype=np.float32).T, nibabel.load(mask).get_fdata().T == 1
    b, directions = np.loadtxt(f"{stem}.bval"), np.loadtxt(f"{stem}.bvec").T
    print([fit_slice(pixels[:, k], b, directions, wall[k]).fa[wall[k]].mean() for k in range(len(wall))])


if __name__ == "__main__":
    main(*sys.argv[1:])
