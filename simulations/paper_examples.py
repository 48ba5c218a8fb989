"""The examples of section 4 of the xplainfi paper, beside its printed values, and its Figure 1.

The quick mode uses 3 data sets and forests of 100 trees (25 while tuning); the full one 10 data
sets and the paper's 500.
"""

import warnings
from typing import Any

import pandas as pd

import xplainfi as xp
from simulations.runner import Study, grid, sized

#: What the paper prints, by example and in the order of our rows.
PAPER = {
    "4.1 penguins, error rate": [0.0117],
    "4.2 PFI, model": [6.758, 0.1573, 1.832, 0.0002],
    "4.2 PFI, learner": [6.505, 0.1610, 1.804, -0.00002],
    "4.2 PFI, XGBoost, MAE": [2.101, 0.0039, 0.9315, 0.0002],
    "4.2 PFI, tuned": [6.543, 0.1214, 1.769, -0.0462],
    "4.3 CFI, Gaussian": [2.795, 0.0006, 1.815, -0.0002],
    "4.4 Nadeau-Bengio standard error": [0.1242, 0.0053, 0.0547],
    "4.4 CPI, knockoffs": [3.014, 0.0006, 1.761, -0.0005],
    "4.4 CPI standard error": [0.1021, 0.0022, 0.0609, 0.0006],
    "4.5 LOCO, median": [0.7438, 0.0020, 0.4773, 0.0048],
    "4.5 LOCO, lower bound": [1.031, 0.0029, 0.6822, 0.0077],
    "4.5 WVIM": [4.403, 1.107],
    "4.6 ARF draw of body_mass": [3774, 4467, 3175],
}


def examples(seed: int, trees: int, tuning_trees: int) -> list[dict[str, Any]]:
    """Run every example on one data set."""
    xp.set_seed(seed)
    penguins, task = xp.tsk("penguins"), xp.sim_dgp_correlated(n=sized(5000, 200), r=0.8)
    forest, holdout = xp.lrn("regr.ranger", num_trees=trees), xp.rsmp("holdout").instantiate(task)
    three_folds = xp.rsmp("cv", folds=3)
    tunable = xp.lrn("regr.ranger", num_trees=tuning_trees, min_node_size=xp.to_tune(1, 50))
    tuned = xp.auto_tuner(xp.tnr("grid_search", resolution=10), tunable, three_folds, term_evals=10)
    boosting = xp.lrn("regr.xgboost", eta=0.01, nrounds=sized(1000, 3))

    def table(method: Any, **arguments: Any) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=xp.XplainfiWarning):
            return method.compute().importance(**arguments).set_index("feature")

    trained = forest.clone().train(task, holdout.train_set(0))
    corrected = table(
        xp.PFI(task, tuned, None, three_folds, n_repeats=10), ci_method="nadeau_bengio"
    )
    knockoffs = xp.CFI(task, forest, sampler=xp.KnockoffGaussianSampler(task), n_repeats=1)
    cpi = table(knockoffs, ci_method="cpi", alternative="greater", p_adjust="BH", test="t")
    lei = table(
        xp.LOCO(task, forest, like_for_like=False),
        ci_method="lei",
        test="wilcox",
        p_adjust="bonferroni",
    )
    gaussian = {"sampler": xp.ConditionalGaussianSampler(task), "n_repeats": 10}
    groups = {"correlated": ["x1", "x2"], "independent": ["x3", "x4"]}
    drawn = xp.ConditionalARFSampler(penguins).sample("body_mass", row_ids=[0, 19, 39])
    found = [
        pd.Series(
            {"": xp.resample(penguins, xp.lrn("classif.ranger", num_trees=100), 5).aggregate()}
        ),
        table(xp.PFI(task, trained, None, holdout, n_repeats=10))["importance"],
        table(xp.PFI(task, forest, None, three_folds, n_repeats=10))["importance"],
        table(xp.PFI(task, boosting, "regr.mae", xp.rsmp("subsampling", repeats=10), n_repeats=15))[
            "importance"
        ],
        corrected["importance"],
        table(xp.CFI(task, forest, None, xp.rsmp("subsampling", repeats=5), **gaussian))[
            "importance"
        ],
        corrected["se"][:3],
        cpi["importance"],
        cpi["se"],
        lei["importance"],
        lei["conf_lower"],
        table(xp.WVIM(task, forest, groups=groups, like_for_like=False))["importance"],
        drawn["body_mass"].set_axis(["row 0", "row 19", "row 39"]),
    ]
    return [
        {"example": example, "of": name, "paper": float(printed), "value": float(value)}
        for (example, paper), ours in zip(PAPER.items(), found, strict=True)
        for (name, value), printed in zip(ours.items(), paper, strict=True)
    ]


def figure_1(study: Study, trees: int) -> None:
    """Draw three kinds of interval for the PFI of the two features that matter."""
    from matplotlib import pyplot

    task = xp.sim_dgp_correlated(n=sized(5000, 200), r=0.8, random_state=1)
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
    count, trees, tuning_trees = (10, 500, 500) if study.full else sized((3, 100, 25), (1, 2, 2))
    rows = study.run(examples, grid(seed=range(count), trees=[trees], tuning_trees=[tuning_trees]))
    table = rows.groupby(["example", "of", "paper"], sort=False)["value"].agg(
        ours="mean", lowest="min", highest="max"
    )
    settings = (
        f"Mean and range over {count} data sets, with {trees} trees ({tuning_trees} when tuned)."
    )
    study.report("paper-examples", table.reset_index(), settings)
    figure_1(study, trees)


if __name__ == "__main__":
    main()
