"""The voxel block of a NIfTI or NRRD file, read straight into its one float32 copy."""

import io
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..limits import check_size


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure to read or unpack `path` into an `InputError`."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or export it again.") from error


def read_exactly(stream: io.BufferedIOBase, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError("it ends early")
    return data


def check_grid(name: str, sizes: Sequence[int], volume_axis: int = 3) -> None:
    """Refuse a 4D grid that is empty or past the limits."""
    if min(sizes) < 1:
        raise InputError(f"{name} holds no images: its size is {' x '.join(map(str, sizes))}. Export it again.")
    space = [size for axis, size in enumerate(sizes) if axis != volume_axis]
    check_size(name, min(space) * sizes[volume_axis], math.prod(sizes), max(space))


def read_voxels(stream: io.BufferedIOBase, dtype: np.dtype, sizes: Sequence[int], volume_axis: int = 3) -> np.ndarray:
    """(volumes, k, j, i) float32 from a block whose four `sizes` run from the fastest axis to the slowest."""
    order = [volume_axis, *(axis for axis in (3, 2, 1, 0) if axis != volume_axis)]
    voxels = np.empty([sizes[axis] for axis in order], np.float32)
    as_stored = voxels.transpose([order.index(axis) for axis in (3, 2, 1, 0)])
    for block in as_stored:
        values = np.frombuffer(read_exactly(stream, block.size * dtype.itemsize), dtype).reshape(block.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            block[...] = np.abs(values) if dtype.kind == "c" else values
    stream.read(1)  # gzip verifies its checksum only at the end
    return voxels
