"""The yardstick for speed: in-plane registration with SimpleITK, then DIPY's nonlinear tensor fit in the wall.

Takes a .npz with `pixels` (slices, images, rows, columns), `b`, `directions` and `wall`, and saves FA beside it.
"""

import sys

import numpy as np
import SimpleITK
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel


def registered(fixed, moving):
    fixed, moving = SimpleITK.GetImageFromArray(fixed), SimpleITK.GetImageFromArray(moving)
    method = SimpleITK.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 1e-3, 100)
    method.SetInitialTransform(SimpleITK.TranslationTransform(2))
    method.SetInterpolator(SimpleITK.sitkLinear)
    return SimpleITK.GetArrayFromImage(SimpleITK.Resample(moving, fixed, method.Execute(fixed, moving)))


def main(path):
    data, maps = np.load(path), []
    for pixels, b, directions, wall in zip(
        *(data[name] for name in ("pixels", "b", "directions", "wall")), strict=True
    ):
        aligned = np.stack([registered(pixels[0], image) for image in pixels], axis=-1)
        model = TensorModel(gradient_table(b, bvecs=directions, b0_threshold=0), fit_method="NLLS")
        maps.append(model.fit(aligned, mask=wall).fa)
    np.save(f"{path}.fa.npy", maps)


if __name__ == "__main__":
    main(sys.argv[1])
