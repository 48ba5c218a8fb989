"""Running a method again on disjoint halves of its task, for the learner's interval."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xplainfi.base.errors import InputError, ModelError, XplainfiWarning
from xplainfi.base.fingerprint import fingerprint
from xplainfi.base.options import quiet
from xplainfi.base.parallel import run_jobs, threads_per_worker
from xplainfi.base.progress import progress_bar
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.types import Array
from xplainfi.catalog.resamplings import Custom
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.inference.halves import divisions
from xplainfi.results.computed import ComputedResult

_DIVISIONS = 10
#: The arguments of `ComputedResult.for_rows`, or None for the whole result.
View = tuple[Array, Any] | None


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
    method: Any, arguments: dict[str, Any], rows: Array, seed: int, views: Sequence[View]
) -> list[dict[tuple[str, int], Array]]:
    twin = method._for_half()
    twin.task, twin.random_state, twin.n_jobs = twin.task.filter(rows), seed, 1
    if (splits := _restricted(method.resampling, twin.task)) is None:
        return [{} for _ in views]
    twin.resampling = splits
    if (folder := arguments.get("checkpoint")) is not None:
        arguments = arguments | {"checkpoint": Path(folder) / f"half-{seed}"}
    # The run on all rows has said whatever there is to say.
    with quiet(), warnings.catch_warnings(action="ignore", category=XplainfiWarning):
        try:
            result = twin.compute(**arguments).result
            seen = (result if view is None else result.for_rows(*view) for view in views)
            return [{} if each is None else each.estimates() for each in seen]
        except (InputError, ModelError) as error:
            raise type(error)(
                'ci_method="auto" runs the method again on halves of the rows, which failed. On '
                f"one split it needs no further fits. {error}"
            ) from error


def with_halves(
    method: Any, arguments: dict[str, Any], results: Sequence[ComputedResult], views: Sequence[View]
) -> list[ComputedResult]:
    """Give views of one result the estimates of halves; `method` and `arguments` made it."""
    rows, method, result = method.task.row_ids, method.clone(), results[0]
    method.learner = method.learner.with_threads(threads_per_worker(method.n_jobs))
    # All results on the same rows get the same halves, so that they can be paired.
    truth, units = method.task.ground_truth(rows), result.units_of(rows)
    marks = divisions(units, truth.strata, _DIVISIONS, stream(0, "halves"))
    halves = [rows[side] for first in marks for side in (first, ~first)]
    jobs = [
        (method, arguments, half, derive_seed(result.seed, "half", i), views)
        for i, half in enumerate(halves)
    ]
    found = []
    with progress_bar(len(jobs), "Halves") as bar:
        for estimates in run_jobs(_on_half, jobs, method.n_jobs):
            found.append(estimates)
            bar.update(1)
    digest = fingerprint((rows, units, truth.values))
    return [
        own.with_halves(each, digest)
        for own, each in zip(results, zip(*found, strict=True), strict=True)
    ]
