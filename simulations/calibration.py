"""False-positive rate, power and coverage of every test and interval.

Each data set has 400 rows and four normal features: `strong` and `weak` drive the target, `null`
and `spare` do not. In the correlated design `null` and `strong` correlate at 0.8. In the clustered
design the rows come in groups of five that share 70% of the variance of each feature and of the
error. Tests are one-sided at 5%; intervals are two-sided at 95% and are for `strong`.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

import xplainfi as xp
from simulations.runner import Study, grid, sized

N, FRESH = sized((400, 20_000), (100, 200))
ASSESSED = ["strong", "weak", "null"]
DESIGNS = ["independent", "correlated", "clustered"]
TESTS = ["t", "fisher", "wilcoxon", "binomial"]
LEARNERS = {
    "linear": lambda: xp.lrn("regr.lm"),
    "forest": lambda: xp.lrn("regr.ranger", num_trees=20, mtry=2),
    "default forest": lambda: xp.lrn("regr.ranger", num_trees=20),
}
Row = dict[str, Any]


def correlation(design: str) -> float:
    """Return the correlation of `strong` and `null`."""
    return 0.8 if design == "correlated" else 0.0


def simulate(design: str, n: int, rng: np.random.Generator) -> xp.Task:
    """Draw a data set."""
    z, r = rng.normal(size=(5, n)), correlation(design)
    if design == "clustered":
        z = 0.3**0.5 * z + 0.7**0.5 * rng.normal(size=(5, n // 5)).repeat(5, axis=1)
    frame = pd.DataFrame(
        {"strong": z[0], "weak": z[1], "null": r * z[0] + (1 - r**2) ** 0.5 * z[2]}
    )
    frame = frame.assign(spare=z[3], y=z[0] + 0.15 * z[1] + 0.5 * z[4], unit=np.arange(n) // 5)
    task = xp.as_task_regr(frame, "y")
    return task.set_col_roles("unit", roles="group" if design == "clustered" else [])


def judge(method: Any, name: str, valid: bool, truth: float | None, **arguments: Any) -> Row:
    """Run one procedure. Without a `truth`, the mean estimate over all data sets stands in."""
    with warnings.catch_warnings(action="ignore", category=xp.XplainfiWarning):
        both = method.importance(**arguments).set_index("feature")
        one = method.importance(alternative="greater", **arguments).set_index("feature")
    rejects = one["p_value"] < 0.05 if "p_value" in one else one["conf_lower"] > 0
    return {
        "procedure": name,
        "valid": valid,
        "false positives": rejects["null"],
        "power": rejects["weak"],
        "truth": np.nan if truth is None else truth,
        "estimate": both.get("estimate", both["importance"])["strong"],
        **both.loc["strong", ["conf_lower", "conf_upper"]],
    }


def row_tests(design: str, differences: np.ndarray) -> Iterator[tuple[str, float]]:
    """Yield each test that applies, with what its interval is for among fresh differences."""
    nonzero = differences[differences != 0]
    pairs = np.concatenate([nonzero + np.roll(nonzero, shift) for shift in range(7, 70, 7)]) / 2
    truths = [differences.mean(), differences.mean(), np.median(pairs), np.median(nonzero)]
    yield from list(zip(TESTS, truths, strict=True))[: 2 if design == "clustered" else 4]


def losses(learner: xp.Learner, frame: pd.DataFrame) -> np.ndarray:
    """Return the squared errors on some rows."""
    return (learner.predict_newdata(frame).response - frame["y"].to_numpy()) ** 2


def iterations(design: str, learner: str, seed: int) -> list[Row]:
    """Intervals over 15 subsamples, which are for the learner's expected importance."""
    task = simulate(design, N, np.random.default_rng(seed))
    splits = xp.rsmp("subsampling", repeats=15, ratio=0.9)
    shared = task, LEARNERS[learner](), None, splits, ASSESSED
    pfi = xp.PFI(*shared, n_repeats=5, random_state=seed).compute()
    loco = xp.LOCO(*shared, random_state=seed).compute()
    return [
        judge(method, f"{type(method).__name__} {ci_method}", False, None, ci_method=ci_method)
        for method in (pfi, loco)
        for ci_method in ("nadeau_bengio", "raw", "quantile")
    ]


def refit(design: str, learner: str, seed: int) -> list[Row]:
    """`lei`, which is for the two fitted models, and `influence`, which is for the population."""
    rng = np.random.default_rng(seed)
    task, fresh = simulate(design, N, rng), simulate(design, FRESH, rng).data()
    fixed = LEARNERS[learner]().configure(random_state=seed)
    holdout = xp.LOCO(task, fixed, features=ASSESSED, random_state=seed).compute()
    reduced = fixed.clone().train(
        task.clone().select(task.feature_names[1:]), holdout.resampling.train_set(0)
    )
    differences = losses(reduced, fresh) - losses(holdout.resample_result.learners[0], fresh)
    valid = learner != "default forest"
    rows = [
        judge(holdout, f"LOCO lei {test}", valid, truth, ci_method="lei", test=test)
        for test, truth in row_tests(design, differences)
    ]
    pooled = xp.LOCO(
        task, fixed, ["regr.mse", "regr.rsq"], 5, ASSESSED, random_state=seed
    ).compute()
    rows.append(judge(pooled, "LOCO lei t, 5 folds pooled", False, None, ci_method="lei", test="t"))
    population = 1 - correlation(design) ** 2
    for measure, truth in (("regr.mse", population), ("regr.rsq", population / (1.25 + 0.15**2))):
        name = f"LOCO influence, {measure}"
        rows.append(judge(pooled, name, valid, truth, ci_method="influence", measure=measure))
    return rows


@cache
def population_auc(design: str) -> float:
    """Return how much the best possible AUC falls without `strong`, from a million rows."""
    rows = simulate(design, sized(1_000_000, 1000), np.random.default_rng(0)).data()
    positive, weak = rows["y"] > 0, 0.15 * rows["weak"]
    full, reduced = (
        stats.rankdata(score + weak)[positive].mean() / (~positive).sum()
        for score in (rows["strong"], correlation(design) * rows["null"])
    )
    return full - reduced


def auc(design: str, learner: str, seed: int) -> list[Row]:
    """`influence` for the AUC of classifying the sign of the target."""
    frame = simulate(design, N, np.random.default_rng(seed)).backend.frame
    task = xp.as_task_classif(frame.assign(y=frame["y"] > 0), "y")
    task.set_col_roles("unit", roles="group" if design == "clustered" else [])
    forest = xp.lrn("classif.ranger", num_trees=20, mtry=2)
    chosen = xp.lrn("classif.log_reg") if learner == "linear" else forest
    loco = xp.LOCO(task, chosen, "classif.auc", 5, ASSESSED, random_state=seed).compute()
    name, truth = "LOCO influence, classif.auc", population_auc(design)
    return [judge(loco, name, True, truth, ci_method="influence")]


def spvim(design: str, learner: str, seed: int) -> list[Row]:
    """`influence` for SPVIM. A correlated `null` has a Shapley value, so it is left out."""
    task = simulate(design, N, np.random.default_rng(seed)).select(ASSESSED)
    method = xp.SPVIM(task, LEARNERS[learner](), resampling=5, random_state=seed).compute()
    return [judge(method, "SPVIM influence, regr.mse", True, 1.0, ci_method="influence")]


def cpi(design: str, learner: str, seed: int) -> list[Row]:
    """`cpi`, which is for the fitted model under the true conditional distribution."""
    rng, r = np.random.default_rng(seed), correlation(design)
    task, fresh = simulate(design, N, rng), simulate(design, FRESH, rng).data()
    splits = xp.rsmp("holdout").instantiate(task, random_state=seed)
    model = LEARNERS[learner]().configure(random_state=seed).train(task, splits.train_set(0))
    conditional = r * fresh["null"] + (1 - r**2) ** 0.5 * rng.normal(size=FRESH)
    differences, marginal = (
        losses(model, fresh.assign(strong=drawn)) - losses(model, fresh)
        for drawn in (conditional, rng.normal(size=FRESH))
    )
    shared, rows = {"features": ASSESSED, "random_state": seed}, []
    for n_repeats in (1, 30):
        cfi = xp.CFI(task, model, None, splits, n_repeats=n_repeats, **shared).compute()
        rows += [
            judge(
                cfi,
                f"CFI cpi {test}, n_repeats={n_repeats}",
                True,
                truth,
                ci_method="cpi",
                test=test,
            )
            for test, truth in row_tests(design, differences)
        ]
    held_out = task.clone().filter(splits.test_set(0))
    knockoffs = xp.KnockoffGaussianSampler(task)
    for name, valid, truth, method in [
        (
            "CFI cpi t, cross-fitted",
            True,
            differences.mean(),
            xp.CFI(held_out, model, None, "all_test", **shared),
        ),
        (
            "CFI cpi t, knockoffs",
            True,
            None,
            xp.CFI(task, model, None, splits, sampler=knockoffs, **shared),
        ),
        (
            "CFI cpi t, 5 folds",
            True,
            None,
            xp.CFI(task, LEARNERS[learner](), None, 5, **shared),
        ),
        ("PFI cpi t", False, marginal.mean(), xp.PFI(task, model, None, splits, **shared)),
    ]:
        rows.append(judge(method.compute(), name, valid, truth, ci_method="cpi"))
    return rows


def summarise(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the rates in percent with their Monte Carlo errors, and the verdict on the level."""
    keys = ["procedure", "learner", "design"]
    expected = rows.groupby(keys)["estimate"].transform("mean")
    truth = rows["truth"].fillna(expected)
    rows = rows.assign(coverage=(rows["conf_lower"] <= truth) & (truth <= rows["conf_upper"]))
    rows["procedure"] = pd.Categorical(rows["procedure"], rows["procedure"].unique())
    cells = rows.groupby(keys)
    rates, count = cells[["false positives", "power", "coverage"]].mean(), cells.size()
    errors = (rates * (1 - rates)).div(count, axis=0) ** 0.5
    percent = "{:.1%}".format
    table = (rates.map(percent) + " ± " + errors.map(percent)).replace("%", "", regex=True)
    valid = cells["valid"].first()
    table.insert(0, "meant to be valid", valid.map({True: "yes", False: "no"}))
    verdict = ""
    if valid.any():
        excess = stats.binom.sf(cells["false positives"].sum()[valid] - 1, count[valid], 0.05)
        failed = multipletests(excess, method="holm")[0].sum()
        verdict = (
            f" Of the {valid.sum()} cells that are meant to be valid, {failed} have more than 5% "
            "false positives by a Holm-adjusted binomial test."
        )
    return table.reset_index(), verdict


def main() -> None:
    """Run the study."""
    parts = {part.__name__: part for part in (iterations, refit, auc, spvim, cpi)}
    study = Study("calibration", __doc__, parts)
    for name in study.parts:
        learners = list(LEARNERS)[: 3 if name == "refit" else 2]
        designs = DESIGNS[::2] if name == "spvim" else DESIGNS
        count = (400 if name in ("refit", "cpi") else 200) if study.full else 20
        rows = study.run(parts[name], grid(design=designs, learner=learners, seed=range(count)))
        table, verdict = summarise(rows)
        settings = f"Percent ± Monte Carlo error over {count} data sets per row.{verdict}"
        study.report(f"calibration-{name}", table, settings)
        print(settings)


if __name__ == "__main__":
    main()
