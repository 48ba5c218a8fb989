"""Time the package beside the fastest peers, through the public API.

`targets` has the standard cases: 5,000 rows of Friedman's first problem, a third held out, and a
model that is already fitted. Only they are also timed on all cores. `sage` compares marginal SAGE
with the sage-importance package, also in accuracy.
`wide` has cases of many shapes, and `conditional` whole jobs with the default sampler. `startup`
times fresh processes. `paper` is the runtime grid of the xplainfi paper.
Times include making the task and the result table.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression
from threadpoolctl import threadpool_limits

import xplainfi as xp
from simulations import peers
from simulations.feature_sets import reference_data
from simulations.races import (
    Row,
    accessor,
    against,
    black_box,
    cfi,
    closed_form,
    conditional,
    drawn,
    kernel,
    loco,
    marginal,
    pfi,
    race,
    resampling,
    row_test,
    sage,
    slow_pfi,
    spvim,
    survival_pfi,
)
from simulations.runner import HERE, TINY, Study, grid, seconds, sized
from simulations.workloads import MODELS, Workload, workload

#: Times of R's xplainfi 1.2.0 on the same kind of machine are stated, not measured here.
TARGETS: dict[str, Callable[[], Row]] = {
    **{f"PFI, {m}": lambda m=m: pfi(workload(m)) for m in ("linear", "forest", "xgboost")},
    "PFI, xgboost, 30 repeats": lambda: against(
        xp.PFI, workload("xgboost"), {"n_repeats": 30}, YDF=peers.ydf_pfi(workload("xgboost"), 30)
    ),
    "PFI, xgboost, 30,000 x 20, 30 repeats": lambda: against(
        xp.PFI, work := workload("xgboost", 30_000, 20), {}, YDF=peers.ydf_pfi(work, 30)
    ),
    "PFI, support vectors, 10 repeats": lambda: slow_pfi(workload("support vectors")),
    "PFI, neighbours, 10 repeats": lambda: slow_pfi(workload("neighbours")),
    "PFI, survival forest, Rotterdam, 30 repeats": survival_pfi,
    **{f"PFI, {m}": lambda m=m: black_box(workload(m)) for m in ("network", "catboost")},
    "PFI, one-hot + forest pipeline": lambda: pfi(workload("forest", mixed=True), 10),
    "CFI, Gaussian sampler, linear": lambda: cfi(xp.ConditionalGaussianSampler, workload("linear")),
    "CFI, default sampler, linear": lambda: cfi(
        xp.ConditionalResidualSampler, workload("linear"), R=64.0
    ),
    "CFI, ARF sampler, linear": lambda: cfi(xp.ConditionalARFSampler, workload("linear"), R=64.0),
    "CFI, ctree sampler, linear": lambda: cfi(
        xp.ConditionalCtreeSampler, workload("linear"), R=57.0
    ),
    "CFI, kNN sampler, linear": lambda: cfi(xp.ConditionalKNNSampler, workload("linear"), R=18.0),
    "Conditional SAGE, Gaussian, linear": lambda: race(
        conditional(xp.ConditionalSAGE, xp.ConditionalGaussianSampler, workload("linear")), R=20.0
    ),
    "Conditional SAGE, default sampler, linear": lambda: race(
        conditional(xp.ConditionalSAGE, xp.ConditionalResidualSampler, workload("linear")),
        R_with_Gaussian=20.0,
    ),
    "Marginal SAGE, xgboost": lambda: against(
        xp.MarginalSAGE, work := workload("xgboost"), {}, TreeSHAP=partial(peers.tree_shap, work)
    ),
    "Marginal SAGE, kernel estimator, xgboost": lambda: kernel(workload("xgboost")),
    "Marginal SAGE, support vectors, 1,500 rows": lambda: against(
        xp.MarginalSAGE,
        work := workload("support vectors", 1500),
        {},
        sage=partial(peers.sage_values, work, work.X[:100], 1),
    ),
    "Marginal SAGE, catboost": lambda: marginal(workload("catboost")),
    "LOCO, linear, 5 folds": lambda: loco(workload("linear"), "regr.lm", 5, R=2.5),
    "LOCO, linear, 5,000 x 200, 5 folds": lambda: closed_form(workload("linear", p=200)),
    "LOCO, forest, 2 folds": lambda: loco(workload("forest"), MODELS["forest"](False), 2),
    **{f"resample, {m}, 5 folds": partial(resampling, m) for m in ("linear", "forest")},
    **{
        f"{t} test, 4 features, 1,000,000 rows": partial(row_test, t)
        for t in ("t", "wilcoxon", "fisher", "binomial")
    },
}


def targets(case: str) -> Row:
    """Run one standard case. On all cores a peer keeps its time on one, if that is shorter."""
    row = TARGETS[case]()
    if row.get("against", "R").startswith("R") or case.startswith(("resample", "LOCO, forest")):
        return row
    with threadpool_limits(cpu_count()):
        shared = TARGETS[case]()
    ours, theirs = shared["xplainfi (s)"], min(row["theirs (s)"], shared["theirs (s)"])
    return row | {
        "all cores: ours": ours,
        "all cores: theirs": theirs,
        "all cores: speed-up": theirs / ours,
    }


WIDE: dict[str, Callable[[], Row]] = {
    "PFI, linear, 300 x 5": lambda: pfi(workload("linear", 300, 5), 30),
    "PFI, linear, 200,000 x 20": lambda: pfi(workload("linear", 200_000, 20), 10),
    "PFI, linear, 5,000 x 500": lambda: pfi(workload("linear", p=500), 5),
    "PFI, logistic, AUC": lambda: pfi(workload("linear", classes=2), 30, "classif.auc"),
    "PFI, logistic pipeline, 4 classes, log loss": lambda: pfi(
        workload("linear", classes=4, mixed=True), 10
    ),
    "PFI, forest, 300 x 5": lambda: pfi(workload("forest", 300, 5), 30),
    "PFI, forest, 1 repeat": lambda: pfi(workload("forest"), 1),
    "PFI, forest, 4 classes, accuracy": lambda: pfi(
        workload("forest", classes=4), 10, "classif.acc"
    ),
    "PFI, forest, 5,000 x 100": lambda: pfi(workload("forest", p=100), 5),
    "PFI, forest, 2 groups": lambda: pfi(
        workload("forest"), 30, groups=[list("abcde"), list("fghij")]
    ),
    "PFI, 500 deep trees, 30,000 x 10": lambda: pfi(workload("deep forest", 30_000), 5),
    "PFI, LightGBM, 200,000 x 20, log loss": lambda: pfi(workload("lightgbm", 200_000, 20, 2), 5),
    "PFI, XGBoost, 5,000 x 500": lambda: pfi(workload("xgboost", p=500), 3),
    "PFI, XGBoost pipeline, AUC": lambda: pfi(
        workload("xgboost", classes=2, mixed=True), 30, "classif.auc"
    ),
    "PFI, histogram boosting, 4 classes": lambda: pfi(workload("histogram", classes=4), 10),
    "PFI, reference sampler, forest, 4 classes": lambda: drawn(
        xp.PFI, xp.MarginalReferenceSampler, workload("forest", classes=4), 300
    ),
    "PFI, network pipeline": lambda: pfi(workload("network", mixed=True), 30),
    "CFI, Gaussian, forest": lambda: cfi(xp.ConditionalGaussianSampler, workload("forest")),
    "CFI, Gaussian, linear, 5,000 x 100": lambda: cfi(
        xp.ConditionalGaussianSampler, workload("linear", p=100)
    ),
    "CFI, default, XGBoost": lambda: cfi(xp.ConditionalResidualSampler, workload("xgboost")),
    "CFI, knockoffs, XGBoost": lambda: cfi(xp.KnockoffGaussianSampler, workload("xgboost")),
    **{
        f"CFI, {name}, forest pipeline": lambda s=s: drawn(
            xp.CFI, s, workload("forest", mixed=True), 300
        )
        for name, s in [
            ("default", xp.ConditionalResidualSampler),
            ("ARF", xp.ConditionalARFSampler),
            ("ctree", xp.ConditionalCtreeSampler),
            ("kNN", xp.ConditionalKNNSampler),
        ]
    },
    "CFI, default, LightGBM, 200,000 x 20": lambda: drawn(
        xp.CFI, xp.ConditionalResidualSampler, workload("lightgbm", 200_000, 20, 2), 600
    ),
    "RFI, Gaussian, LightGBM": lambda: drawn(
        xp.RFI, xp.ConditionalGaussianSampler, workload("lightgbm"), 270, conditioning_set="a"
    ),
    "Marginal SAGE, forest pipeline": lambda: marginal(workload("forest", mixed=True)),
    "Marginal SAGE, logistic, 4 classes": lambda: marginal(workload("linear", classes=4)),
    "Marginal SAGE, logistic, 200,000 x 20": lambda: marginal(workload("linear", 200_000, 20, 2)),
    "Marginal SAGE, LightGBM, 5,000 x 100": lambda: marginal(workload("lightgbm", p=100)),
    "Marginal SAGE, exact, forest, 300 x 5": lambda: marginal(
        workload("forest", 300, 5), estimator="exact"
    ),
    "Conditional SAGE, Gaussian, XGBoost, 300 x 5": lambda: drawn(
        xp.ConditionalSAGE, xp.ConditionalGaussianSampler, workload("xgboost", 300, 5), 2300
    ),
    "Conditional SAGE, default, forest pipeline, 300 x 5": lambda: drawn(
        xp.ConditionalSAGE, xp.ConditionalResidualSampler, workload("forest", 300, 5, 0, True), 2300
    ),
    "SPVIM, LightGBM, 5,000 x 5": lambda: spvim(workload("lightgbm", p=5)),
    "LOCO, linear, 200,000 x 20": lambda: loco(
        workload("linear", 200_000, 20), LinearRegression(), 2
    ),
    "LOCO, small forest, 300 x 5": lambda: loco(
        workload("forest", 300, 5), RandomForestRegressor(sized(100, 3), max_features="sqrt"), 2
    ),
    "scores() of PFI": partial(accessor, "scores"),
    "obs_loss() of PFI": partial(accessor, "obs_loss"),
    **{
        f"importance() with cpi, {t}": partial(accessor, "importance", ci_method="cpi", test=t)
        for t in ("t", "wilcoxon", "fisher", "binomial")
    },
}


def wide(case: str) -> Row:
    """Run one of the cases of many shapes."""
    return WIDE[case]()


def _boosting() -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_estimators=sized(100, 2), verbose=-1, n_jobs=1)


def _wide_selection() -> None:
    X = np.random.default_rng(0).normal(size=sized((201, 2000), (41, 50)))
    for j in range(1, X.shape[1]):
        X[:, j] = 0.5 * X[:, j - 1] + 0.75**0.5 * X[:, j]
    y = X[1:, :100:10].sum(axis=1) + X[0, : len(X) - 1]
    xp.ImportanceSelector(LassoCV(cv=3, alphas=20, eps=0.05), random_state=1).fit(X[1:], y)


def _ames() -> None:
    frame = reference_data("ames").iloc[: sized(None, 60), : sized(None, 4)]
    cfi = xp.CFI(xp.as_task_regr(frame, frame.columns[0]), _boosting(), random_state=1)
    cfi.compute().importance(ci_method="cpi")


def _bike_sage() -> None:
    task = xp.tsk("bike_sharing")
    task = task.filter(range(60)).select(task.feature_names[:2]) if TINY else task
    xp.ConditionalSAGE(task, _boosting(), random_state=1).compute()


#: Whole jobs with the default sampler, the models' fits included.
JOBS = {
    "CFI and cpi, LightGBM, Ames housing (2,930 x 81, mixed)": _ames,
    "ImportanceSelector, lasso, 200 x 2,000": _wide_selection,
    "Conditional SAGE, LightGBM, bike sharing (17,379 x 12)": _bike_sage,
}


def conditional_jobs(job: str) -> Row:
    """Time one of the whole jobs."""
    with warnings.catch_warnings(action="ignore"):
        return {"seconds": seconds(JOBS[job], 15, 3)}


def startup() -> list[Row]:
    """Time fresh processes, with an empty and then a filled cache of compiled kernels."""
    small = (
        "from xplainfi import *; PFI(tsk('iris'), lrn('classif.ranger', num_trees=50)).compute()"
    )
    quickstart = "import runpy; runpy.run_path(r'{}')".format(
        HERE.parent / "vignettes" / "quickstart.py"
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "MPLBACKEND": "Agg"}

        def python(code: str) -> Callable[[], Any]:
            return partial(
                subprocess.run,
                [sys.executable, "-c", code],
                env=environment,
                cwd=folder,
                check=True,
                capture_output=True,
            )

        cases = [
            ("import pandas, sklearn.base", python("import pandas, sklearn.base"), 9),
            ("import xplainfi", python("import xplainfi"), 9),
            ("a small forest's PFI, first run", python(small), 1),
            ("the quickstart, first run", python(quickstart), 1),
            ("the quickstart, later runs", python(quickstart), 1),
        ]
        return [{"process": name, "seconds": seconds(call, 10, most)} for name, call, most in cases]


def paper(p: int, n_samples: int, n_permutations: int, n_repeats: int, seed: int) -> list[Row]:
    """Time one replication of the paper's grid: the peak task with a linear model."""
    work = Workload.of(
        xp.tgen("peak", d=p).generate(sized(5000, 90), random_state=seed).data(), LinearRegression()
    )
    budget = {"n_permutations": n_permutations, "n_samples": n_samples}
    gaussian = xp.ConditionalGaussianSampler
    calls = {
        ("PFI", "xplainfi"): lambda: xp.PFI(
            work.task(), work.model, None, "all_test", n_repeats=n_repeats
        ).compute(),
        ("PFI", "scikit-learn"): partial(peers.sklearn_pfi, work, "regr.mse", n_repeats),
        ("PFI", "hidimstat"): partial(peers.hidimstat_pfi, work, n_repeats),
        ("CFI", "xplainfi"): conditional(xp.CFI, gaussian, work, n_repeats=n_repeats),
        ("CFI", "hidimstat"): partial(peers.hidimstat_cfi, work, n_repeats),
        ("Marginal SAGE", "xplainfi"): lambda: xp.MarginalSAGE(
            work.task(), work.model, None, "all_test", **budget
        ).compute(),
        # At an equal budget: where a model explains nothing, as here, sage never converges.
        ("Marginal SAGE", "sage"): partial(
            peers.sage_values, work, work.X[:n_samples], n_permutations
        ),
        ("Conditional SAGE", "xplainfi"): conditional(xp.ConditionalSAGE, gaussian, work, **budget),
    }
    with warnings.catch_warnings(action="ignore"):
        times = {key: seconds(call, 0.2) for key, call in calls.items()}
        one_ordering = partial(peers.fippy_values, work, "Conditional SAGE", 1, 1, n_samples)
        times["Conditional SAGE", "fippy"] = n_permutations * seconds(one_ordering)
    return [
        {"method": method, "package": package, "seconds": time}
        for (method, package), time in times.items()
    ]


def draw_paper(study: Study, times: pd.DataFrame) -> None:
    """Draw the median times with their quartiles, by method and number of features."""
    from matplotlib import pyplot

    from xplainfi.plotting.importance import COLOURS

    figure, axes = pyplot.subplots(1, 4, figsize=(10, 3.2), sharey=True, layout="constrained")
    colours = dict(zip(times["package"].unique(), COLOURS, strict=False))
    for ax, (method, own) in zip(axes, times.groupby("method", sort=False), strict=True):
        for package, rows in own.groupby("package", sort=False):
            low, middle, high = (
                rows.groupby("p")["seconds"].quantile([0.25, 0.5, 0.75]).unstack().T.to_numpy()
            )
            ax.errorbar(
                rows["p"].unique().astype(str),
                middle,
                [middle - low, high - middle],
                marker="o",
                color=colours[package],
                label=package,
            )
        ax.set(title=method, xlabel="Features", yscale="log")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, fontsize=8)
    axes[0].set_ylabel("Seconds")
    study.save_figure("runtime-paper", figure)


def main() -> None:
    """Run the study."""
    study = Study(
        "runtime",
        __doc__,
        ["targets", "sage", "wide", "conditional", "startup", "paper"],
        {"--only": "run the cases whose name has this text"},
    )
    xp.xplain_opt(fast_paths=True)  # Small cases would otherwise not load the tree kernels.
    method = "Shortest wall time, on one thread unless stated, with the kernels loaded."
    for function, cases in ((targets, TARGETS), (wide, WIDE)):
        if function.__name__ in study.parts:
            chosen = [case for case in cases if (study.arguments.only or "") in case]
            table = study.run(function, grid(case=chosen), timed=True)
            peers_used = ("hidimstat", *["ydf", "sage-importance"] * (function is targets))
            study.report(f"runtime-{function.__name__}", table, method, *peers_used, "numba")
    if "sage" in study.parts:
        cells = [
            *grid(model=["linear", "forest", "xgboost", "network"], classes=[0]),
            {"model": "xgboost", "classes": 2},
        ]
        settings = (
            f"{method} Errors are the largest distance from the exact values, over their range."
        )
        study.report(
            "runtime-sage", study.run(sage, cells, timed=True), settings, "sage-importance"
        )
    if "conditional" in study.parts:
        table = study.run(conditional_jobs, grid(job=JOBS), timed=True)
        study.report("runtime-conditional", table, "Shortest wall time on one thread.", "numba")
    if "startup" in study.parts:
        study.report(
            "runtime-startup",
            study.run(startup, [{}], timed=True),
            "Wall time of a fresh process.",
            "numba",
        )
    if "paper" in study.parts:
        shown = {
            "n_samples": sized(100, 5),
            "n_permutations": sized(20, 2),
            "n_repeats": sized(50, 2),
        }
        axes = (
            {"n_samples": [10, 50, 100], "n_permutations": [10, 20, 50], "n_repeats": [1, 50]}
            if study.full
            else {name: [value] for name, value in shown.items()}
        )
        seeds = range(25 if study.full else 3)
        times = study.run(paper, grid(p=[5, 10, 20], **axes, seed=seeds), timed=True)
        medians = times.pivot_table(
            "seconds", ["method", "package", *shown], "p", "median", sort=False
        )
        settings = f"Median seconds by number of features, over {len(seeds)} replications."
        study.report(
            "runtime-paper",
            medians.reset_index(),
            settings,
            "hidimstat",
            "sage-importance",
            "fippy",
        )
        draw_paper(study, times[(times[list(shown)] == pd.Series(shown)).all(axis=1)])


if __name__ == "__main__":
    main()
