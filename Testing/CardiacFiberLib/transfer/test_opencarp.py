from dataclasses import replace

import numpy as np

from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.transfer.simulators import write_lon
from CardiacFiberLib.transfer.source import Directions
from CardiacFiberLib.transfer.target import Target


def test_directions_are_written_with_eight_correct_decimals(tmp_path):
    rows = np.random.default_rng(0).uniform(-1, 1, (25_000, 6))
    rows[0] = [1, -1, 0, 0.999999999, -1e-4, 1e-8]
    mesh = replace(Mesh.from_cells(np.eye(4, 3), np.tile(np.arange(4), (len(rows), 1))), space="RAS")
    directions = replace(Directions.empty(len(rows), True), fiber=rows[:, :3], sheet=rows[:, 3:])
    write_lon(Target(mesh), directions, tmp_path / "heart.lon")
    expected = ["2", *(" ".join(f"{value:.8f}" for value in row) for row in rows)]
    assert (tmp_path / "heart.lon").read_text().splitlines() == expected
