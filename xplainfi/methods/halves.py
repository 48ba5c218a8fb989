"""Running a method again on disjoint halves of its task, for the learner's interval."""

import warnings
from typing import Any

import numpy as np

from xplainfi.base.errors import InputError, ModelError, XplainfiWarning
from xplainfi.base.options import quiet
from xplainfi.base.parallel import progress_bar, run_jobs, threads_per_worker
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.types import Array
from xplainfi.catalog.resamplings import Custom
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.inference.halves import divisions
from xplainfi.results.result import Result

_DIVISIONS = 10


def _restricted(resampling: Resampling, half: Task) -> Resampling | None:
    """Return the same splits within a half, so that they keep their groups and their order."""
    if resampling.out_of_bag:
        return resampling.clone().instantiate(half)
    inside = np.zeros(len(half.backend), dtype=bool)
    inside[half.row_ids] = True
    sets = ((resampling.train_set(i), resampling.test_set(i)) for i in range(len(resampling)))
    pairs = [(a[inside[a]], b[inside[b]]) for a, b in sets if inside[a].any() and inside[b].any()]
    return Custom().instantiate(half, *zip(*pairs, strict=True)) if pairs else None


def _on_half(
    method: Any, arguments: dict[str, Any], rows: Array, seed: int
) -> dict[tuple[str, int], Array]:
    twin = method.clone()
    twin.task, twin.random_state, twin.n_jobs = twin.task.filter(rows), seed, 1
    if (splits := _restricted(method.resampling, twin.task)) is None:
        return {}
    twin.resampling = splits
    # The run on all rows has said whatever there is to say.
    with quiet(), warnings.catch_warnings(action="ignore", category=XplainfiWarning):
        try:
            return dict(twin.compute(**arguments).result.estimates())
        except (InputError, ModelError) as error:
            raise type(error)(
                'ci_method="auto" runs the method again on halves of the rows, which failed. On '
                f"one split it needs no further fits. {error}"
            ) from error


def with_halves(method: Any, arguments: dict[str, Any], result: Result) -> Result:
    """Return a result with the estimates of halves; `method` and `arguments` are what made it."""
    rows, method = method.task.row_ids, method.clone()
    method.learner = method.learner.with_threads(threads_per_worker(method.n_jobs))
    strata, rng = method.task.ground_truth(rows).strata, stream(result.seed, "halves")
    marks = divisions(result.units_of(rows), strata, _DIVISIONS, rng)
    halves = [rows[side] for first in marks for side in (first, ~first)]
    jobs = [
        (method, arguments, half, derive_seed(result.seed, "half", i))
        for i, half in enumerate(halves)
    ]
    found = []
    with progress_bar(len(jobs), "Halves") as bar:
        for estimates in run_jobs(_on_half, jobs, method.n_jobs):
            found.append(estimates)
            bar.update(1)
    return result.with_halves(found)
