"""The examples of section 4 of the xplainfi paper, beside its printed values, and its Figure 1.

The manual shows each example's function. The full mode has the paper's sizes, and the quick one
smaller forests.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import xplainfi as xp
from simulations.runner import Study, grid, sized

ROWS, ROUNDS = sized((5000, 1000), (200, 3))


def penguins(task: Any, forest: Any) -> Any:
    """Section 4.1: cross-validate a forest."""
    result = xp.resample(xp.tsk("penguins"), xp.lrn("classif.ranger", num_trees=100), 5)
    return pd.DataFrame({"feature": ["penguins"], "error rate": result.aggregate()})


def of_model(task: Any, forest: Any) -> Any:
    """Section 4.2: PFI of one trained forest."""
    holdout = xp.rsmp("holdout").instantiate(task)
    forest.train(task, holdout.train_set(0))
    return xp.PFI(task, forest, "regr.mse", holdout, n_repeats=10).compute().importance()


def of_learner(task: Any, forest: Any) -> Any:
    """Section 4.2: PFI of the learner."""
    folds = xp.rsmp("cv", folds=3)
    return xp.PFI(task, forest, "regr.mse", folds, n_repeats=10).compute().importance()


def boosted(task: Any, forest: Any) -> Any:
    """Section 4.2: another learner, measure and resampling."""
    xgboost = xp.lrn("regr.xgboost", eta=0.01, nrounds=ROUNDS)
    subsamples = xp.rsmp("subsampling", repeats=10)
    return xp.PFI(task, xgboost, "regr.mae", subsamples, n_repeats=15).compute().importance()


def tuned(task: Any, forest: Any) -> Any:
    """Sections 4.2 and 4.4: a tuned forest, with Nadeau and Bengio's correction."""
    forest.param_set.set_values(min_node_size=xp.to_tune(1, 50))
    folds = xp.rsmp("cv", folds=3)
    tuner = xp.auto_tuner(xp.tnr("grid_search", resolution=10), forest, folds, term_evals=10)
    pfi = xp.PFI(task, tuner, "regr.mse", folds, n_repeats=10).compute()
    return pfi.importance(ci_method="nadeau_bengio")


def gaussian(task: Any, forest: Any) -> Any:
    """Section 4.3: CFI, with quantiles over the iterations."""
    subsamples, sampler = xp.rsmp("subsampling", repeats=5), xp.ConditionalGaussianSampler(task)
    cfi = xp.CFI(task, forest, "regr.mse", subsamples, sampler=sampler, n_repeats=10)
    return cfi.compute().importance(ci_method="quantile")


def knockoffs(task: Any, forest: Any) -> Any:
    """Section 4.4: the conditional predictive impact."""
    cfi = xp.CFI(task, forest, sampler=xp.KnockoffGaussianSampler(task), n_repeats=1).compute()
    return cfi.importance(ci_method="cpi", alternative="greater", p_adjust="BH", test="t")


def loco(task: Any, forest: Any) -> Any:
    """Section 4.5: LOCO, with Wilcoxon's test."""
    method = xp.LOCO(task, forest, like_for_like=False).compute()
    return method.importance(ci_method="lei", test="wilcox", p_adjust="bonferroni")


def wvim(task: Any, forest: Any) -> Any:
    """Section 4.5: leave out groups."""
    groups = {"correlated": ["x1", "x2"], "independent": ["x3", "x4"]}
    return xp.WVIM(task, forest, groups=groups, like_for_like=False).compute().importance()


def arf(task: Any, forest: Any) -> Any:
    """Section 4.6: draw three penguins' masses."""
    drawn = xp.ConditionalARFSampler(xp.tsk("penguins")).sample("body_mass", row_ids=[0, 19, 39])
    return drawn.assign(feature=["row 0", "row 19", "row 39"])


#: What the paper prints, by example and column.
PAPER = {
    penguins: {"error rate": [0.0117]},
    of_model: {"importance": [6.758, 0.1573, 1.832, 0.0002]},
    of_learner: {"importance": [6.505, 0.1610, 1.804, -0.00002]},
    boosted: {"importance": [2.101, 0.0039, 0.9315, 0.0002]},
    tuned: {
        "importance": [6.543, 0.1214, 1.769, -0.0462],
        "se": [0.1242, 0.00532, 0.0547, np.nan],
        "p_value": [0.00036, 0.001917, 0.000956, np.nan],
    },
    gaussian: {
        "importance": [2.795, 0.00065, 1.815, -0.00018],
        "conf_lower": [2.776, -0.00133, 1.799, -0.00051],
        "conf_upper": [2.831, 0.00254, 1.831, 0.0005],
    },
    knockoffs: {
        "importance": [3.014, 0.00055, 1.761, -0.00049],
        "se": [0.1021, 0.00223, 0.0609, 0.00057],
        "p_value": [4.52e-154, 0.537, 3.14e-149, 0.806],
    },
    loco: {
        "importance": [0.7438, 0.00203, 0.4773, 0.00477],
        "p_value": [7.22e-242, 5.66e-09, 9.08e-222, 4.64e-46],
        "conf_lower": [1.031, 0.00293, 0.6822, 0.00767],
        "conf_upper": [1.270, 0.00758, 0.8387, 0.01195],
    },
    wvim: {"importance": [4.403, 1.107]},
    arf: {"body_mass": [3774, 4467, 3175]},
}
EXAMPLES = {function.__name__: function for function in PAPER}


def run_example(example: str, seed: int, trees: int) -> list[dict[str, Any]]:
    """Run one example on one data set."""
    xp.set_seed(seed)
    task, function = xp.sim_dgp_correlated(n=ROWS, r=0.8), EXAMPLES[example]
    with warnings.catch_warnings(action="ignore", category=xp.XplainfiWarning):
        table = function(task, xp.lrn("regr.ranger", num_trees=trees))
    return [
        {"column": column, "feature": feature, "paper": printed, "value": float(value)}
        for column, paper in PAPER[function].items()
        for feature, value, printed in zip(table["feature"], table[column], paper, strict=True)
    ]


def beside_paper(rows: pd.DataFrame) -> pd.DataFrame:
    """Return, for each column of an example, the paper's values and our median and range."""

    def text(value: float) -> str:
        return "" if np.isnan(value) else f"{value:.0f}" if value >= 1000 else f"{value:.3g}"

    lines: dict[str, dict[str, str]] = {}
    for (column, feature), own in rows.groupby(["column", "feature"], sort=False):
        low, middle, high = map(text, own["value"].quantile([0, 0.5, 1], "lower"))
        lines.setdefault(f"`{column}`, paper", {})[feature] = text(own["paper"].iloc[0])
        lines.setdefault(f"`{column}`, ours", {})[feature] = f"{middle} ({low} to {high})"
    return pd.DataFrame(lines).T.reset_index(names="")


def error_of_x2(trees: int, seed: int) -> dict[str, float]:
    """Return the corrected standard error of x2's PFI over three folds, without tuning."""
    task = xp.sim_dgp_correlated(n=ROWS, r=0.8, random_state=seed)
    forest = xp.lrn("regr.ranger", num_trees=trees)
    pfi = xp.PFI(task, forest, None, 3, ["x2"], n_repeats=10, random_state=seed).compute()
    with warnings.catch_warnings(action="ignore", category=xp.XplainfiWarning):
        return {"se": pfi.importance(ci_method="nadeau_bengio")["se"].item()}


def figure_1(study: Study, trees: int) -> None:
    """Draw three kinds of interval for the PFI of the two features that matter."""
    from matplotlib import pyplot

    task = xp.sim_dgp_correlated(n=ROWS, r=0.8, random_state=1)
    settings = {
        "features": ["x1", "x3"],
        "n_repeats": 10,
        "n_jobs": study.arguments.jobs,
        "random_state": 1,
    }
    pfi = xp.PFI(
        task,
        xp.lrn("regr.ranger", num_trees=trees),
        None,
        xp.rsmp("subsampling", repeats=15),
        **settings,
    )
    pfi.compute(store_models=False)
    names = {"raw": "Unadjusted", "quantile": "Quantiles", "nadeau_bengio": "Nadeau-Bengio"}
    with warnings.catch_warnings(action="ignore", category=xp.XplainfiWarning):
        tables = pd.concat({label: pfi.importance(ci_method=key) for key, label in names.items()})
    figure, axes = pyplot.subplots(1, 2, figsize=(7.5, 2.2), sharey=True, layout="constrained")
    for ax, (feature, rows) in zip(axes, tables.groupby("feature"), strict=True):
        reach = (rows[["conf_lower", "conf_upper"]].T - rows["importance"]).abs()
        ax.errorbar(
            rows["importance"],
            list(names.values()),
            xerr=reach,
            fmt="o",
            capsize=3,
            color="#0072B2",
        )
        ax.set(title=feature, xlabel="PFI, with 95% interval", ylim=(2.5, -0.5))
        ax.spines[["top", "right"]].set_visible(False)
    study.save_figure("paper-figure-1", figure)


def main() -> None:
    """Run the study."""
    study = Study("paper_examples", __doc__)
    count, trees = (5, 500) if study.full else sized((3, 50), (1, 2))
    rows = study.run(run_example, grid(example=EXAMPLES, seed=range(count), trees=[trees]))
    for example, own in rows.groupby("example"):
        study.report(f"paper-{example}".replace("_", "-"), beside_paper(own), None)
    errors = study.run(error_of_x2, grid(trees=sized([25, 100, 500], [2]), seed=range(4 * count)))
    table = errors.groupby("trees", as_index=False)["se"].agg(["min", "median", "max"])
    settings = f"Over {4 * count} data sets. The examples above have {count}, and {trees} trees."
    study.report("paper-error", table, settings)
    figure_1(study, trees)


if __name__ == "__main__":
    main()
