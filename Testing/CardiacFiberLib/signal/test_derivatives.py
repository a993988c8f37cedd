"""The hand-written derivatives, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from CardiacFiberLib.registration.edges import WarpModes
from CardiacFiberLib.registration.images import IMAGES, pose_equations
from CardiacFiberLib.registration.registered_scan import register_images, register_slices
from CardiacFiberLib.signal.attenuation import Attenuation, Myocardium, VoxelDepths
from CardiacFiberLib.signal.equations import uniform_jacobian, with_uniform_step
from CardiacFiberLib.signal.wall import DEGREES


@pytest.fixture(scope="module")
def placed(phantom_scan, phantom_ventricle):
    return register_images(register_slices(phantom_scan.scan, phantom_ventricle))


def slope(function, step):
    return (function(step) - function(-step)) / (2 * step)


def relative_error(derivative, difference):
    return np.linalg.norm(derivative - difference) / np.linalg.norm(difference)


@pytest.mark.parametrize("seed", range(3))
def test_the_attenuation_by_angles_and_depth(seed):
    rng = np.random.default_rng(seed)
    myocardium = Myocardium(
        rng.normal(0, 0.5, (1, 2, DEGREES)) / 3.0 ** np.arange(DEGREES), np.array([1.4, 0.7, 0.2, -0.15])
    )
    direction, depth = rng.normal(size=(3, 200)), rng.uniform(0.15, 0.85, 200)
    direction /= np.linalg.norm(direction, axis=0)

    def attenuation(angles=0.0, deeper=0.0):
        moved = replace(myocardium, angles=myocardium.angles + angles)
        depths = VoxelDepths.of(depth + deeper, np.full(200, 0.02))
        return Attenuation(moved, np.zeros(200, int), depths, np.full(200, 0.5), direction)

    for row, unit in enumerate(np.eye(2 * DEGREES).reshape(-1, 2, DEGREES)):
        difference = slope(lambda step, unit=unit: attenuation(step * unit).mean, 1e-3)
        assert relative_error(attenuation().angle_jacobian()[row], difference) < 1e-3
    assert (
        relative_error(attenuation().depth_jacobian(), slope(lambda step: attenuation(deeper=step).mean, 1e-3)) < 0.02
    )


def test_the_prediction_by_what_is_the_same_all_over_the_wall(placed):
    model = placed.model
    in_wall = (model.samples.contents.fractions[:, 0] > 0.3) & (model.slope > 0.9)
    for row, derivative in enumerate(uniform_jacobian(model, with_angles=True)):

        def prediction(step, row=row):
            return -model.with_myocardium(with_uniform_step(model.myocardium, step * np.eye(25)[row])).residual

        assert relative_error(derivative[in_wall], slope(prediction, 0.02)[in_wall]) < 0.03, row


def test_the_texture_by_position(placed):
    samples = placed.model.samples
    coefficients = np.random.default_rng(0).normal(size=len(samples.texture_basis.grid)).astype(np.float32)
    for axis, unit in enumerate(np.eye(3)):

        def texture(step, unit=unit):
            return replace(samples, points=samples.points + step * unit).texture_basis.matrix @ coefficients

        assert relative_error(samples.texture_basis.gradient(coefficients)[:, axis], slope(texture, 0.01)) < 0.01


def test_the_voxels_tissues_by_position(placed):
    table, points = placed.model.samples.tables[0], placed.model.samples.points[::10].astype(float)
    # The interpolation has a kink at each face of the grid's cells, where it has no derivative.
    points = points[np.abs(table.footprint.indices(points) % 1 - 0.5).max(axis=1) < 0.48]
    for axis, unit in enumerate(np.eye(3)):
        difference = slope(lambda step, unit=unit: table.sample(points + step * unit)[0][:, :2], 0.005)
        assert relative_error(table.sample(points)[1][:, :2, axis], difference) < 0.01


@pytest.mark.parametrize("column", range(5))
def test_the_prediction_by_each_images_pose(placed, column):
    """The Gauss-Newton matrix must be that of the true derivative, up to the slow terms that it leaves out."""
    model, poses = placed.model, placed.poses
    image = model.samples.pixels.image

    def prediction(step):
        points = replace(poses, motion=poses.motion + step * np.eye(5)[column]).points(model.samples.pixels)
        return -model.with_samples(replace(model.samples, points=points)).residual

    expected = np.bincount(image, model.own_weights / IMAGES.overdispersion * slope(prediction, 0.05) ** 2)
    matrix, _ = pose_equations(model, poses, model.position_jacobian(), uniform_jacobian(model, with_angles=True))
    assert np.median(matrix[:, column, column] / expected) == pytest.approx(1, abs=0.15)


def test_a_warp_by_its_amplitudes(placed):
    points, rng = placed.wall.points[::50], np.random.default_rng(0)
    modes, slopes = WarpModes.at(placed.wall, points, placed.wall.centre, np.eye(3)), rng.normal(size=points.shape)
    expected = [np.sum(slopes * modes.displacement(unit), axis=1) for unit in np.eye(modes.count)]
    assert np.allclose(modes.jacobian(slopes), expected, atol=1e-5)
