"""Running independent jobs, here or through joblib."""

import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from xplainfi.base.errors import InputError
from xplainfi.base.options import option
from xplainfi.base.threads import at_most

T = TypeVar("T")


def check_n_jobs(n_jobs: Any) -> int | None:
    """Return `n_jobs` if it means something to joblib."""
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise InputError(
            f"`n_jobs` must be a number of workers, -1 for all cores, or None; got {n_jobs!r}."
        )
    return None if n_jobs is None else int(n_jobs)


def runs_here(n_jobs: int | None) -> bool:
    """Say whether jobs run in a plain loop. None follows ``joblib.parallel_config``."""
    return option("sequential") or n_jobs == 1 or (n_jobs is None and effective_n_jobs(None) == 1)


def count_workers(n_jobs: int | None) -> int:
    """Return how many jobs can run at once."""
    return 1 if runs_here(n_jobs) else max(1, int(effective_n_jobs(n_jobs)))


def threads_per_worker(n_jobs: int | None) -> int | None:
    """Return how many threads a model may use beside the other workers; None if it is alone."""
    workers = count_workers(n_jobs)
    return None if workers == 1 else max(1, cpu_count() // workers)


def _with_shared_arguments(client: Any, jobs: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Put each object that several jobs get on a Dask cluster once.

    It goes as the result of a task, which the cluster can make again if a worker dies; data that
    is scattered would be lost.
    """
    from cloudpickle import dumps

    objects = {id(x): x for job in jobs for x in job if type(x).__module__.startswith("xplainfi")}
    counts = Counter(id(x) for job in jobs for x in job)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        held = {
            key: client.submit(pickle.loads, dumps(x), pure=False)
            for key, x in objects.items()
            if counts[key] > 1
        }
    return [tuple(held.get(id(x), x) for x in job) for job in jobs]


def _in_worker(share: int | None, function: Callable[..., T], *arguments: Any) -> T:
    with at_most(share):
        return function(*arguments)


def run_jobs(
    function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterable[T]:
    """Give ``function(*job)`` for every job, in order. Workers get scikit-learn's settings."""
    if runs_here(n_jobs):
        return (function(*job) for job in jobs)
    backend = get_active_backend()[0]
    if hasattr(backend, "client"):
        jobs = _with_shared_arguments(backend.client, jobs)
    parallel = Parallel(
        n_jobs, return_as="generator" if backend.supports_return_generator else "list"
    )
    share = threads_per_worker(n_jobs)
    results: Iterable[T] = parallel(delayed(_in_worker)(share, function, *job) for job in jobs)
    return results
