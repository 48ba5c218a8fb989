"""How time and memory grow with the data and with the number of workers.

`rows` runs every method and sampler on n and on 10 n rows. `memory` runs large jobs, each in
a fresh process, and watches its resident memory. `threads` and `workers` compare one with two.
"""

import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import xplainfi as xp
from simulations.runner import Study, grid, seconds, sized


def make_task(n: int, p: int) -> xp.Task:
    """Return a task with one correlated pair and one interaction, holding its data only once."""
    n, p = sized((n, p), (min(n, 200), min(p, 6)))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((p, n))
    X[1] += X[0]
    y = X[0] + X[2] * X[3] + np.sin(X[4]) + rng.standard_normal(n)
    return xp.as_task_regr(pd.DataFrame(X.T, copy=False).add_prefix("x"), y)


def boosted(task: xp.Task) -> Any:
    """Return 100 boosted trees, fitted on at most 20,000 rows."""
    rows = task.data(task.row_ids[:20_000])
    return HistGradientBoostingRegressor(early_stopping=False).fit(rows.iloc[:, 1:], rows["y"])


def ridge(task: xp.Task) -> Any:
    """Return a fitted ridge regression."""
    return xp.as_learner(Ridge()).train(task).model


def many_classes(task: xp.Task) -> tuple[xp.Task, Any]:
    """Cut the target into 1,000 classes, and fit a logistic regression."""
    X, y = (
        task.data(cols=task.feature_names),
        pd.qcut(task.data()["y"], sized(1000, 3), labels=False),
    )
    return xp.as_task_classif(X, y), LogisticRegression(tol=0.01).fit(X, y)


def _conditional(kind: Any, sampler: Any, task: xp.Task, **settings: Any) -> Any:
    return kind(task, "regr.lm", sampler=sampler(task), **settings)


SAMPLERS = [
    xp.ConditionalResidualSampler,
    xp.ConditionalGaussianSampler,
    xp.KnockoffGaussianSampler,
    xp.ConditionalCtreeSampler,
    xp.ConditionalARFSampler,
    xp.ConditionalKNNSampler,
]
CASES = {
    "PFI, linear": lambda task: xp.PFI(task, "regr.lm"),
    "PFI, boosted": lambda task: xp.PFI(task, boosted(make_task(5000, 10)), None, "all_test"),
    "PFI, reference sampler": partial(_conditional, xp.PFI, xp.MarginalReferenceSampler),
    **{f"CFI, {kind.__name__}": partial(_conditional, xp.CFI, kind) for kind in SAMPLERS},
    "RFI": lambda task: xp.RFI(task, "regr.lm", conditioning_set=["x0", "x2"]),
    "LOCO, linear": lambda task: xp.LOCO(task, "regr.lm"),
    "SPVIM, linear": lambda task: xp.SPVIM(task, "regr.lm"),
    "Marginal SAGE, boosted": lambda task: xp.MarginalSAGE(
        task, boosted(make_task(5000, 10)), None, "all_test"
    ),
    "Conditional SAGE, Gaussian": partial(
        _conditional, xp.ConditionalSAGE, xp.ConditionalGaussianSampler
    ),
}
LARGE = {
    "PFI, boosted, 1,000,000 x 50": (xp.PFI, 1_000_000, 50, boosted),
    "PFI, ridge, 1,400 x 7,000": (xp.PFI, 1400, 7000, ridge),
    "Marginal SAGE, ridge, 600 x 2,000": (xp.MarginalSAGE, 600, 2000, ridge),
    "PFI, 1,000 classes, 10,000 x 10": (xp.PFI, 10_000, 10, None),
    "Marginal SAGE, boosted, 100,000 x 30": (xp.MarginalSAGE, 100_000, 30, boosted),
}
THREADED = {
    "PFI, boosted": lambda task: xp.PFI(task, boosted(task), None, "all_test").compute,
    "Marginal SAGE, boosted": lambda task: (
        xp.MarginalSAGE(task, boosted(task), None, "all_test").compute
    ),
    "Fitting regr.ranger, 100 trees": lambda task: partial(
        xp.lrn("regr.ranger", num_trees=sized(100, 3)).train, task
    ),
}
LONG = {
    "PFI, forest, 4 folds": lambda task, **n: xp.PFI(
        task, RandomForestRegressor(max_features=3, n_jobs=-1), None, 4, **n
    ),
    "PFI, polynomial SVR, one split": lambda task, **n: xp.PFI(
        task, SVR(kernel="poly"), n_repeats=4, **n
    ),
    "LOCO, LightGBM, 2 folds": lambda task, **n: xp.LOCO(
        task, xp.lrn("regr.lightgbm", num_iterations=sized(1000, 3)), None, 2, **n
    ),
}


def rows(case: str, n: int) -> dict[str, float]:
    """Time one case on n and on 10 n rows of 10 features."""
    small, large = (CASES[case](make_task(size, 10)) for size in (n, 10 * n))
    small.compute()
    first, second = seconds(small.compute), seconds(large.compute)
    return {"n rows (s)": first, "10 n rows (s)": second, "ratio": second / first}


def _watch(case: str) -> dict[str, float]:
    kind, n, p, fit = LARGE[case]
    task, process, finished = make_task(n, p), psutil.Process(), threading.Event()
    task, model = (task, fit(task)) if fit else many_classes(task)
    peak = [process.memory_info().rss]

    def poll() -> None:
        while not finished.wait(0.005):
            peak.append(process.memory_info().rss)

    threading.Thread(target=poll).start()
    start = perf_counter()
    kind(task, model, None, "all_test").compute().importance()
    finished.set()
    return {
        "seconds": perf_counter() - start,
        "memory beyond data and model (MB)": (max(peak) - peak[0]) / 1e6,
    }


def memory(case: str) -> dict[str, float]:
    """Run one large job, with all rows as test rows, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_watch, case).result()


def threads(case: str) -> dict[str, float]:
    """Time a job on one thread and on two, and extrapolate by Amdahl's law."""
    job = THREADED[case](make_task(30_000, 20))
    job()
    first = seconds(job, 5)
    with threadpool_limits(2):
        second = seconds(job, 5)
    serial = min(max(2 * second / first - 1, 0), 1)
    return {
        "one thread (s)": first,
        "two (s)": second,
        "speed-up": first / second,
        "serial share": serial,
        "predicted for 16": 1 / (serial + (1 - serial) / 16),
    }


def workers(case: str) -> dict[str, float]:
    """Time a long job with one worker on one thread, and with two that are already started."""
    task = make_task(10_000, 10)
    LONG[case](task.clone().filter(range(sized(300, 100))), n_jobs=2).compute()
    alone = LONG[case](task, n_jobs=1)
    alone.learner = alone.learner.with_threads(1)
    first, second = (
        seconds(partial(each.compute, store_models=False))
        for each in (alone, LONG[case](task, n_jobs=2))
    )
    return {"one worker (s)": first, "two (s)": second, "speed-up": first / second}


def main() -> None:
    """Run the study."""
    study = Study("scaling", __doc__, ["rows", "memory", "threads", "workers"])
    xp.xplain_opt(fast_paths=True)
    if "rows" in study.parts:
        n = 100_000 if study.full else 10_000
        table = study.run(rows, grid(case=CASES, n=[n]), timed=True).drop(columns="n")
        study.report("scaling-rows", table, f"n = {n:,}, with default settings, on one thread.")
    if "memory" in study.parts:
        table = study.run(memory, grid(case=LARGE), timed=True)
        study.report(
            "scaling-memory", table, "Peak resident memory, with default settings.", "pandas"
        )
    if "threads" in study.parts:
        table = study.run(threads, grid(case=THREADED), timed=True)
        study.report("scaling-threads", table, "30,000 rows and 20 features.")
    if "workers" in study.parts:
        study.report(
            "scaling-workers", study.run(workers, grid(case=LONG), timed=True), "10,000 rows."
        )


if __name__ == "__main__":
    main()
