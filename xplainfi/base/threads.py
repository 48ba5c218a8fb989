"""Threads for the compiled kernels, which release the GIL.

A pool lives only as long as its call, so a process can fork at any other time. No result depends
on the number of threads.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")
#: A thread is worth starting for about a millisecond of work: so many steps of a few nanoseconds.
_STEPS_PER_THREAD = 300_000
_share: ContextVar[int | None] = ContextVar("share", default=None)
_cores, _pools = cache(cpu_count), cache(ThreadpoolController)


@contextmanager
def at_most(count: int | None) -> Iterator[None]:
    """Keep the kernels that this thread calls to so many threads; None sets no limit."""
    token = _share.set(count)
    try:
        yield
    finally:
        _share.reset(token)


def count_threads(n_steps: float = float("inf")) -> int:
    """Return how many threads some work gets.

    That is at most the number of cores, a worker's share of them, and OpenMP's limit, which
    ``OMP_NUM_THREADS`` and threadpoolctl set.
    """
    most = int(min(_share.get() or _cores(), n_steps / _STEPS_PER_THREAD))
    if most < 2:
        return 1
    openmp = _pools().select(user_api="openmp").lib_controllers
    return min([most, *(int(library.num_threads) for library in openmp)])


def one_thread(wanted: bool = True, user_api: str | None = None) -> AbstractContextManager[Any]:
    """Keep BLAS and OpenMP, or one of them, to one thread, where more would only slow down.

    The limit holds for the whole process, so only the main thread sets it.
    """
    applies = wanted and threading.current_thread() is threading.main_thread()
    return _pools().limit(limits=1, user_api=user_api) if applies else nullcontext()


def in_threads(function: Callable[[T], U], items: Sequence[T], count: int) -> list[U]:
    """Return ``function(item)`` for each item, from up to so many threads.

    After an error or Ctrl-C, no further item is begun, and none is waited for.
    """
    if count < 2 or len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(count, len(items)))
    try:
        with at_most(1), one_thread(user_api="blas"):
            futures = [pool.submit(copy_context().run, function, item) for item in items]
            results = [future.result() for future in futures]
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()
    return results


def spans(n: int, most: int, n_threads: int = 1) -> list[slice]:
    """Cut n things into even spans of at most so many, whose number the threads can share."""
    count = min(-(-n // (most * n_threads)) * n_threads, n)
    return [slice(*ends) for ends in pairwise(n * k // (count or 1) for k in range(count + 1))]
