"""How per-row loops are compiled, and the memory layout that they expect."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop without the GIL; Dask supplies the threads.

    Sums are never reordered, so a row's result does not depend on its place in a batch. A kernel
    may call only kernels of its own file: numba's cache does not notice changes in other files.
    """
    return _compile(function, fastmath={"contract"})


def strict_kernel(function: Function) -> Function:
    """A `kernel` that fuses no multiply and add, so that it rounds exactly as NumPy does.

    It is inlined into the kernels that call it, where a call for each row would cost too much.
    """
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Nowhere to write a cache: compile in each process.
        return cast(Function, numba.njit(**options)(function))


def by_column(points: np.ndarray) -> np.ndarray:
    """(n, d) points as a contiguous (d, n) array. Free for batches, which are column-major."""
    return np.require(points.T, requirements=["C", "W"])


def take_rows(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The given rows of column-major `points`, still column-major."""
    return points.T.take(rows, axis=1).T
