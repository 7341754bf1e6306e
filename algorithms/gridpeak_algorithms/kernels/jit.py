"""How per-row loops are compiled, loaded and run."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_THREAD_WORK = 2**24  # multiply-adds that repay the start of a thread


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop without the GIL; Dask supplies the threads.

    Sums are never reordered, so a row's result does not depend on its place in a batch.
    Write loops for NumPy's reductions: numba's versions import SciPy, which takes 0.15 s a run.
    """
    return _compile(function, fastmath={"contract"})


def strict_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that fuses no multiply and add, so that it rounds exactly as NumPy does.

    It is inlined into the kernels that call it, where a call for each row would cost too much.
    """
    return _compile(function, forceinline=True)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that may reorder its sums, for figures on which no label depends."""
    return _compile(function, fastmath={"contract", "reassoc"})


def in_threads(work: Callable[[int, int], None], n: int, cost: float) -> None:
    """Call `work(start, stop)` for ranges that cover n items of `cost` multiply-adds each."""
    threads = min(_THREADS, int(n * cost // _THREAD_WORK), n)
    if threads < 2 or not _has_free_cores():
        return work(0, n)
    edges = [n * turn // threads for turn in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, edges[:-1], edges[1:]))
    return None


def ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The items, none of them None. A free core makes each while the one before is in use."""
    if not _has_free_cores():
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _has_free_cores() -> bool:
    """Any thread but the main one counts as Dask's, which fill the cores."""
    return _THREADS > 1 and threading.current_thread() is threading.main_thread()


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # Nowhere to write a cache: compile in each process.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


# Compiled code holds the constants and helpers of other files, so all sources make its version.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_VERSION = _digest(numba.__version__.encode(), *map(Path.read_bytes, _SOURCES))


class _Cache(FunctionCache):
    """What `cache=True` sets up, with files that are safe across upgrades and processes.

    It rests on private names of numba, which is why pyproject.toml bounds numba's version.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # numba would load its compiler too, which takes 0.3 s.
        return self._load_overload(sig, target_context)


class _CacheFiles:
    """One file for each signature, named after it. numba's numbered files and their shared index
    let two processes store code under each other's signature."""

    def __init__(self, folder: Path, kernel: str) -> None:
        self.folder, self.kernel = folder, kernel

    def load(self, key: Any) -> Any:
        """None for a file that is missing, empty or damaged."""
        with suppress(OSError):
            checksum, _, content = self._path(key).read_bytes().partition(b"\n")
            if checksum == _digest(content).encode():
                return pickle.loads(content)
        return None

    def save(self, key: Any, code: Any) -> None:
        content, draft = dumps(code), self.folder / f"{uuid4().hex}.tmp"
        with suppress(OSError):  # A full disk only costs the next process some time.
            draft.write_bytes(_digest(content).encode() + b"\n" + content)
            draft.replace(self._path(key))
            for path in self.folder.glob(f"{self.kernel}.*.nbc"):
                if _VERSION not in path.name:
                    path.unlink()

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.kernel}.{_VERSION}.{_digest(repr(key).encode())}.nbc"
