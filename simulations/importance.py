"""Section 5.1 of the xplainfi paper: agreement between implementations (Figures 2 to 4).

Every package gets the same fitted model and the same test rows, a third of the data. Importances
are scaled to the unit interval. The full mode is the paper's grid and takes days, nearly all of it
in the other packages; the quick mode has fewer rows, smaller models and smaller budgets.
"""

import warnings
from functools import partial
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


def replicate(task: str, learner: str, seed: int, full: bool) -> list[dict[str, Any]]:
    """Run every method in every package that has it."""
    xp.set_seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (the other packages draw from numpy's global state)
    n, size, n_repeats, n_permutations, n_samples = (FULL if full else QUICK).values()
    frame = TASKS[task](n).data().astype(float).sample(frac=1, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        work = fit(frame if full else frame[:n], learner, size, seed)
        shared = work.task(), work.model, "regr.mse", "all_test"
        gaussian = {"sampler": xp.ConditionalGaussianSampler(work.task(training=True))}
        budget = {
            "n_permutations": n_permutations,
            "n_samples": n_samples,
            "early_stopping": True,
            "min_permutations": 20,
        }
        ours = [
            xp.PFI(*shared, n_repeats=n_repeats),
            xp.CFI(*shared, n_repeats=n_repeats, **gaussian),
            xp.MarginalSAGE(*shared, **budget),
            xp.ConditionalSAGE(*shared, **budget, **gaussian),
        ]
        found = {}
        for name, method in zip(METHODS, ours, strict=True):
            found[name, "xplainfi"] = method.compute().importance()["importance"].to_numpy()
            found[name, "fippy"] = peers.fippy_values(
                work, name, n_repeats, n_permutations, n_samples
            )
        found["PFI", "scikit-learn"] = peers.sklearn_pfi(work, "regr.mse", n_repeats)
        found["Marginal SAGE", "sage"] = peers.sage_values(
            work, ours[2].reference_data, None if full else n_permutations, kernel=full
        )
    return [
        {"method": method, "package": package, "feature": feature, "importance": value}
        for (method, package), values in found.items()
        for feature, value in zip(
            work.X.columns, 100 * (values - values.min()) / np.ptp(values), strict=True
        )
    ]


def agreement(rows: pd.DataFrame) -> pd.DataFrame:
    """Compare each package with ours, fit by fit."""
    fit_keys = ["method", "task", "learner", "seed"]
    own = rows.query("package == 'xplainfi'").drop(columns="package")
    pairs = rows.query("package != 'xplainfi'").merge(own, on=[*fit_keys, "feature"])
    by_fit = pairs.groupby(["package", *fit_keys], sort=False).apply(
        lambda fit: pd.Series(
            {
                "correlation": fit["importance_x"].corr(fit["importance_y"]),
                "largest gap (points)": (fit["importance_x"] - fit["importance_y"]).abs().max(),
            }
        )
    )
    return by_fit.groupby(["method", "package"], sort=False).median().reset_index()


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
            for k, (package, own) in enumerate(cell.groupby("package", sort=False)):
                mean, low, high = (
                    own.groupby("feature")["importance"]
                    .agg(["mean", "min", "max"])
                    .loc[order]
                    .T.to_numpy()
                )
                y, colour = np.arange(len(order)) + 0.25 * (1 - k), COLOURS[packages.index(package)]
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
    study = Study("importance", __doc__)
    count = 25 if study.full else 2
    rows = study.run(
        replicate, grid(task=TASKS, learner=LEARNERS, seed=range(count), full=[study.full])
    )
    settings = ", ".join(
        f"{name}={value}" for name, value in (FULL if study.full else QUICK).items()
    )
    note = f"Medians over 9 tasks, 4 learners and {count} replications, with {settings}."
    study.report("importance-agreement", agreement(rows), note, "fippy", "sage-importance")
    draw(study, "paper-figure-2", rows, "correlated, r=0.75", METHODS)
    draw(study, "paper-figure-3", rows, "bike sharing", METHODS[:2])
    draw(study, "paper-figure-4", rows, "bike sharing", METHODS[2:])


if __name__ == "__main__":
    main()
