"""Comparing learners: `resample` over a grid of tasks, learners and resamplings."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from xplainfi.base.display import Described
from xplainfi.base.errors import InputError
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import RandomState
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.resample import ResampleResult, resample


class BenchmarkResult(Described):
    """The results of several resampling runs; made by `benchmark`.

    Attributes
    ----------
    resample_results : list of ResampleResult
        One per row of the design.

    Examples
    --------
    >>> from xplainfi import benchmark, benchmark_grid
    >>> result = benchmark(benchmark_grid("iris", ["classif.lda", "classif.rpart"], "holdout"))
    >>> len(result.resample_results)
    2
    """

    def __init__(self, results: Iterable[ResampleResult]) -> None:
        self.resample_results = list(results)

    def score(self, measures: Any = None) -> pd.DataFrame:
        """Return a row per run (`nr`) and iteration, with a column per measure."""
        tables = [result.score(measures) for result in self.resample_results]
        table = pd.concat(tables, keys=range(len(tables)), names=["nr", None])
        return table.reset_index("nr").reset_index(drop=True)

    def aggregate(self, measures: Any = None) -> pd.DataFrame:
        """Return a row per run, with its aggregated scores."""
        return pd.DataFrame(
            {
                "nr": nr,
                "task_id": result.task.id,
                "learner_id": result.learner.id,
                "resampling_id": result.resampling.id,
                "iters": result.iters,
                **result.aggregate(result.predictions()[0].measures(measures)),
            }
            for nr, result in enumerate(self.resample_results)
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"BenchmarkResult with {len(self.resample_results)} runs", {}

    def _preview(self) -> pd.DataFrame:
        return self.aggregate()


def benchmark_grid(
    tasks: Any, learners: Any, resamplings: Any, *, random_state: RandomState = None
) -> pd.DataFrame:
    """Combine every task, learner and resampling; all learners get the same splits of a task.

    Parameters
    ----------
    tasks, learners, resamplings
        One of each, or a list.
    random_state : int, optional
        Seeds the splits.

    Examples
    --------
    >>> from xplainfi import benchmark_grid
    >>> benchmark_grid(["iris", "sonar"], ["classif.lda", "classif.rpart"], "cv").shape
    (4, 3)
    """

    def listed(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple) else [value]

    seed, rows = draw_seed(random_state), []
    for task in map(copy_of_task, listed(tasks)):
        for resampling in listed(resamplings):
            splits = as_resampling(resampling).for_task(task, seed)
            rows += [(task, as_learner(learner), splits) for learner in listed(learners)]
    return pd.DataFrame(rows, columns=["task", "learner", "resampling"])


def benchmark(
    design: pd.DataFrame,
    store_models: bool = False,
    *,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> BenchmarkResult:
    """Run `resample` on every row of a design.

    Parameters
    ----------
    design : DataFrame
        From `benchmark_grid`.
    store_models, n_jobs, random_state
        As in `resample`.

    Examples
    --------
    >>> from xplainfi import benchmark, benchmark_grid
    >>> design = benchmark_grid("mtcars", ["regr.featureless", "regr.lm"], "loo")
    >>> benchmark(design).aggregate("regr.mae")["regr.mae"].round(2).tolist()
    [4.87, 2.74]
    """
    if not {"task", "learner", "resampling"} <= set(getattr(design, "columns", ())):
        raise InputError("`design` needs a task, learner and resampling; use benchmark_grid.")
    for row in design.itertuples():
        as_learner(row.learner).check(copy_of_task(row.task))
    seed = draw_seed(random_state)
    return BenchmarkResult(
        resample(
            row.task, row.learner, row.resampling, store_models, n_jobs=n_jobs, random_state=seed
        )
        for row in design.itertuples()
    )
