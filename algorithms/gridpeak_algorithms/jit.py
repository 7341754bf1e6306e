"""How per-row loops are compiled, loaded and run."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_THREAD_WORK = 2**24  # multiply-adds that repay the start of a thread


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
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # Nowhere to write a cache: compile in each process.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _Cache(FunctionCache):
    """What `cache=True` sets up, but a hit does not import the compiler, which takes 0.3 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def in_threads(work: Callable[[int, int], None], n: int, cost: float) -> None:
    """Call `work(start, stop)` for ranges that cover n items of `cost` multiply-adds each.

    Only the main thread shares them out. Any other counts as Dask's, which fill the cores.
    """
    threads = min(_THREADS, int(n * cost // _THREAD_WORK), n)
    if threads < 2 or threading.current_thread() is not threading.main_thread():
        return work(0, n)
    edges = [n * turn // threads for turn in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, edges[:-1], edges[1:]))
    return None
