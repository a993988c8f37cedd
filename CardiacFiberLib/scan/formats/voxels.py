"""Checks that the readers of volume formats share."""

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


def check_grid(name: str, sizes: Sequence[int], volume_axis: int = 3) -> None:
    """Refuse a 4D grid that is empty or past the limits."""
    if min(sizes) < 1:
        raise InputError(f"{name} holds no images: its size is {' x '.join(map(str, sizes))}. Export it again.")
    space = [size for axis, size in enumerate(sizes) if axis != volume_axis]
    check_size(name, min(space) * sizes[volume_axis], math.prod(sizes), max(space))


def magnitudes(values: np.ndarray) -> np.ndarray:
    """Convert stored values to float32. Complex ones give their magnitude, and those that overflow, infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.abs(values) if values.dtype.kind == "c" else values, np.float32)
