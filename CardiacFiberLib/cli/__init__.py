"""The `cardiacfiber` command."""

from ..cores import limit_blas_threads

limit_blas_threads()  # the commands' modules import NumPy

from .program import main  # noqa: E402

__all__ = ["main"]
