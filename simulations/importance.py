"""Section 5.1 of the xplainfi paper: agreement between implementations (Figures 2 to 4).

Every package gets the same fitted model and the same test rows, a third of the data. Importances
are scaled from 0 to 100. In `agreement`, the full mode has the paper's tasks, models and budgets,
less the cells that take hours; the quick mode has fewer rows, smaller models and smaller budgets.
`gaussian` compares conditional SAGE of a linear model with its closed form.
"""

import warnings
from functools import partial
from itertools import product
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from xgboost import XGBRegressor

import xplainfi as xp
from simulations import peers
from simulations.runner import Study, grid, sized
from simulations.workloads import Workload
from xplainfi.plotting.importance import COLOURS

TASKS = {
    "correlated, r=0.25": partial(xp.sim_dgp_correlated, r=0.25),
    "correlated, r=0.75": partial(xp.sim_dgp_correlated, r=0.75),
    "ewald": xp.sim_dgp_ewald,
    "interactions": xp.sim_dgp_interactions,
    "independent": xp.sim_dgp_independent,
    "confounded": partial(xp.sim_dgp_confounded, hidden=False),
    "mediated": xp.sim_dgp_mediated,
    "friedman1": xp.tgen("friedman1").generate,
    "bike sharing": lambda n: xp.tsk("bike_sharing"),
}
FIGURE_2 = "correlated, r=0.75"
LEARNERS = ["linear", "forest", "boosting", "network"]
METHODS = ["PFI", "CFI", "Marginal SAGE", "Conditional SAGE"]
FULL = {"n": 5000, "size": 500, "n_repeats": 50, "n_permutations": 100, "n_samples": 100}
QUICK = sized(
    {"n": 600, "size": 15, "n_repeats": 5, "n_permutations": 6, "n_samples": 10},
    {"n": 90, "size": 2, "n_repeats": 1, "n_permutations": 1, "n_samples": 2},
)


def fit(frame: pd.DataFrame, learner: str, size: int, seed: int) -> Workload:
    """Fit one of the paper's four learners, with `size` trees or epochs, or twice the rounds."""
    network = MLPRegressor(
        hidden_layer_sizes=20,
        max_iter=size,
        learning_rate_init=0.1,
        early_stopping=True,
        n_iter_no_change=50,
    )
    model = {
        "linear": LinearRegression(),
        "forest": RandomForestRegressor(size, max_features="sqrt", min_samples_split=4),
        "boosting": XGBRegressor(
            n_estimators=2 * size, learning_rate=0.1, early_stopping_rounds=50, n_jobs=1
        ),
        "network": network,
    }[learner]
    work = Workload(
        frame.iloc[:, 1:],
        frame.iloc[:, 0],
        model if learner == "linear" else model.set_params(random_state=seed),
    )
    # As in the paper, boosting stops on the test rows; every package gets that same model.
    stopping = (
        {"eval_set": [(work.X_test, work.y_test)], "verbose": False}
        if learner == "boosting"
        else {}
    )
    model.fit(work.X[: work.n_train], work.y[: work.n_train], **stopping)
    return work


def scaled(values: np.ndarray) -> np.ndarray:
    """Scale importances from 0 to 100."""
    return 100 * (values - values.min()) / np.ptp(values)


def prepare(task: str, learner: str, seed: int, n: int, size: int, full: bool) -> Workload:
    """Seed everything, draw the rows and fit the model."""
    xp.set_seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (the other packages draw from numpy's global state)
    frame = TASKS[task](n).data().astype(float).sample(frac=1, random_state=seed)
    return fit(frame if full else frame[:n], learner, size, seed)


def our_values(work: Workload, method: str, n_repeats: int, **budget: Any) -> np.ndarray:
    """Run one of the four methods."""
    settings = budget if "SAGE" in method else {"n_repeats": n_repeats}
    if method.startswith("C"):
        settings["sampler"] = xp.ConditionalGaussianSampler(work.task(training=True))
    kind = getattr(xp, method.replace(" ", ""))
    found = kind(work.task(), work.model, "regr.mse", "all_test", **settings).compute()
    return found.importance()["importance"].to_numpy()


def is_affordable(task: str, learner: str, method: str, package: str) -> bool:
    """Say whether a cell takes minutes rather than hours at the paper's budgets."""
    in_figures = learner in ("linear", "boosting") and task in (FIGURE_2, "bike sharing")
    if package == "fippy" and method != "PFI":  # Its samplers draw row by row.
        cells = ("CFI", "boosting"), *product(METHODS, ["linear"])
        return task == FIGURE_2 and (method, learner) in cells
    if "SAGE" in method:
        return learner == "linear" or (in_figures and method == "Marginal SAGE")
    return learner != "forest" or (
        task != "bike sharing" and method == "PFI" and package in ("xplainfi", "scikit-learn")
    )


def replicate(
    task: str, learner: str, seed: int, full: bool, rscript: str | None
) -> list[dict[str, Any]]:
    """Run every method in every package that has it."""
    n, size, n_repeats, n_permutations, n_samples = (FULL if full else QUICK).values()
    budget = {"n_permutations": n_permutations, "n_samples": n_samples}
    stopping = {"early_stopping": True, "min_permutations": 20}
    with warnings.catch_warnings(action="ignore"):
        work = prepare(task, learner, seed, n, size, full)
        calls = {}
        for name in METHODS:
            calls[name, "xplainfi"] = partial(
                our_values, work, name, n_repeats, **budget, **stopping
            )
            calls[name, "fippy"] = partial(peers.fippy_values, work, name, n_repeats, **budget)
        calls["PFI", "scikit-learn"] = partial(peers.sklearn_pfi, work, "regr.mse", n_repeats)
        calls["CFI", "hidimstat"] = partial(peers.hidimstat_cfi, work, n_repeats)
        if learner == "linear":
            calls["Conditional SAGE", "closed form"] = partial(closed_form, work)
        calls["Marginal SAGE", "sage"] = partial(
            peers.sage_values, work, work.X[:n_samples], None if full else n_permutations, full
        )
        found = {
            key: call()
            for key, call in calls.items()
            if not full or is_affordable(task, learner, *key)
        }
    if rscript and learner == "linear":
        found |= {("PFI", k): v for k, v in peers.r_pfi(work, n_repeats, seed, rscript).items()}
    return [
        {"method": method, "package": package, "feature": feature, "importance": value}
        for (method, package), values in found.items()
        for feature, value in zip(work.X.columns, scaled(values), strict=True)
    ]


def closed_form(work: Workload) -> np.ndarray:
    """Return a linear model's conditional SAGE values, for Gaussian features.

    A coalition S predicts f(μ + Σ[:, S] Σ[S, S]⁻¹ (x_S - μ_S)), with the training rows' moments.
    """
    training, p = work.X[: work.n_train].to_numpy(), work.p
    mean, covariance = training.mean(axis=0), np.cov(training.T)
    centred, slopes, values = work.X_test.to_numpy() - mean, work.model.coef_, np.zeros(p)
    residuals = work.y_test.to_numpy() - work.model.intercept_ - mean @ slopes
    for S in map(np.array, product([False, True], repeat=p)):
        weights = np.linalg.lstsq(covariance[np.ix_(S, S)], covariance[S] @ slopes)[0]
        loss, k = np.mean((residuals - centred[:, S] @ weights) ** 2), S.sum()
        # Shapley's weights for the steps into S, and for those out of it.
        values[S] -= loss / p / comb(p - 1, max(k - 1, 0))
        values[~S] += loss / p / comb(p - 1, min(k, p - 1))
    return values


def gaussian(task: str, n_permutations: int, n_samples: int, seed: int) -> dict[str, float]:
    """Return each package's largest gap from the closed form."""
    work = prepare(task, "linear", seed, QUICK["n"], 0, False)
    budget = {"n_permutations": n_permutations, "n_samples": n_samples}
    with warnings.catch_warnings(action="ignore"):
        found = {
            "xplainfi": our_values(work, METHODS[3], 1, **budget),
            "xplainfi, all orderings": our_values(
                work, METHODS[3], 1, estimator="exact", n_samples=n_samples
            ),
            "fippy": peers.fippy_values(work, METHODS[3], 1, **budget),
        }
    truth = scaled(closed_form(work))
    return {name: np.abs(scaled(values) - truth).max() for name, values in found.items()}


def agreement(rows: pd.DataFrame) -> pd.DataFrame:
    """Compare each package with ours, fit by fit."""
    fit_keys = ["method", "task", "learner", "seed"]
    own = rows.query("package == 'xplainfi'").drop(columns="package")
    pairs = rows.query("package != 'xplainfi'").merge(own, on=[*fit_keys, "feature"])
    by_fit = pairs.groupby(["package", *fit_keys], sort=False)[
        ["importance_x", "importance_y"]
    ].apply(
        lambda fit: pd.Series(
            {
                "correlation": fit["importance_x"].corr(fit["importance_y"]),
                "largest gap (points)": (fit["importance_x"] - fit["importance_y"]).abs().max(),
            }
        )
    )
    groups, gap = by_fit.groupby(["method", "package"], sort=False), "largest gap (points)"
    where = groups[gap].idxmax().map(lambda key: f"{key[2]}; {key[3]}")
    summary = groups.median().assign(fits=groups.size(), worst=groups[gap].max(), at=where)
    return summary.reset_index()


def draw(study: Study, name: str, rows: pd.DataFrame, task: str, methods: list[str]) -> None:
    """Draw the packages' mean importances and their range, for two learners."""
    from matplotlib import pyplot

    rows, packages = rows.query("task == @task"), list(rows["package"].unique())
    order = rows.groupby("feature")["importance"].mean().sort_values().index
    size = 1.6 + 2.1 * len(methods), 1.6 + 0.42 * len(order)
    figure, axes = pyplot.subplots(
        2, len(methods), figsize=size, sharex=True, sharey=True, layout="constrained"
    )
    handles = {}
    for line, learner in zip(axes, ("linear", "boosting"), strict=True):
        for ax, method in zip(line, methods, strict=True):
            cell = rows[(rows["learner"] == learner) & (rows["method"] == method)]
            if cell.empty:
                ax.text(0.5, 0.5, "not run", ha="center", transform=ax.transAxes)
            for k, (package, own) in enumerate(cell.groupby("package", sort=False)):
                mean, low, high = (
                    own.groupby("feature")["importance"]
                    .agg(["mean", "min", "max"])
                    .loc[order]
                    .T.to_numpy()
                )
                y, colour = np.arange(len(order)) + 0.17 * (2 - k), COLOURS[packages.index(package)]
                ax.hlines(y, low, high, color=colour, linewidth=1)
                (handles[package],) = ax.plot(mean, y, "o", ms=3.5, color=colour)
            ax.set_title(f"{method}, {learner}", fontsize=9)
            ax.set_yticks(range(len(order)), order, fontsize=8)
            ax.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel(f"Scaled importance (%), {task}", fontsize=10)
    study.save_figure(name, figure)


def main() -> None:
    """Run the study."""
    options = {
        "--rscript": "the path of R's Rscript, with iml and vip",
        "--replications": "how many",
    }
    study = Study("importance", __doc__, ["agreement", "gaussian"], options)
    if "gaussian" in study.parts:
        budgets = sized([(6, 10), (6, 100), (100, 100)], [(1, 2)])
        cells = [
            cell | {"n_permutations": orderings, "n_samples": draws}
            for orderings, draws in budgets
            for cell in grid(task=list(TASKS)[:2], seed=range(5))
        ]
        gaps = study.run(gaussian, cells).drop(columns=["task", "seed"])
        note = "The largest gap from the closed form, in points: means of 10 data sets of 600 rows."
        table = gaps.groupby(["n_permutations", "n_samples"], as_index=False).mean()
        study.report("importance-gaussian", table, note, "fippy")
    if "agreement" not in study.parts:
        return
    count = int(study.arguments.replications or (25 if study.full else 2))
    shared = {"full": [study.full], "rscript": [study.arguments.rscript]}
    cells = grid(seed=range(count), task=list(TASKS)[::-1], learner=LEARNERS, **shared)
    cells = [
        c
        for c in cells
        if not study.full or is_affordable(c["task"], c["learner"], "PFI", "xplainfi")
    ]
    rows = study.run(replicate, cells)
    settings = ", ".join(
        f"{name}={value}" for name, value in (FULL if study.full else QUICK).items()
    )
    note = f"Medians over the fits, and the worst gap; {settings}, replications={count}."
    study.report(
        "importance-agreement", agreement(rows), note, "fippy", "hidimstat", "sage-importance"
    )
    draw(study, "paper-figure-2", rows, FIGURE_2, METHODS)
    draw(study, "paper-figure-3", rows, "bike sharing", METHODS[:2])
    draw(study, "paper-figure-4", rows, "bike sharing", METHODS[2:])


if __name__ == "__main__":
    main()
