"""Coverage, width, false positives and power of the intervals.

Each data set has three features, of which `strong` and `weak` drive the target and `null` is
independent of it. `auto` runs ``ci_method="auto"`` on a balanced sample of the combinations of
method, learner, task type, size, noise and kind of rows. `targets` does the same for censored times
and for counts with an offset, and `comparisons` for ``by=`` and `compare`. `others` runs the other
procedures on a linear model. Intervals are two-sided at 95%, and tests one-sided at 5%.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import KFold

import xplainfi as xp
from simulations.designs import (
    CENSORING_RATES,
    WEAK,
    Kind,
    make_learner,
    make_task,
    population,
    simulate,
)
from simulations.runner import Study, grid, sized

FACTORS = {
    "method": ["PFI", "CFI", "RFI", "LOCO", "MarginalSAGE", "ConditionalSAGE", "SPVIM"],
    "learner": ["linear", "forest", "boosted"],
    "classes": [False, True],
    "n": sized([150, 1000], [90]),
    "noise": [0.5, 2.0],
    "rows": ["independent", "correlated", "clustered", "serial", "real", "five groups"],
}
#: The factors of `targets`; without "target", the factor "classes" gives the kind of target.
TARGET_FACTORS = {
    **{name: FACTORS[name] for name in ("method", "n")},
    "learner": ["linear", "forest"],
    "target": [*CENSORING_RATES, "counts"],
    "noise": [1.0],
    "rows": FACTORS["rows"][:3],
}
#: The column of each kind of segment, which is the rows where that is above `_HIGH`.
SEGMENTS = {
    "`by=` a weak feature": "weak",
    "`by=` a strong feature": "strong",
    "`by=` the target": "y",
}
#: About a third of a standardised column is above this, and so is the class True.
_HIGH = 0.43
#: A comparison is with the next kind of learner, on the same rows or on others.
COMPARISON_FACTORS = {
    "question": [*SEGMENTS, "`compare`, paired", "`compare`, unpaired"],
    **FACTORS,
    "rows": FACTORS["rows"][:5],
}
_UNO = xp.msr("surv.cindex", weight_meth="G2", t_max=1, id="Uno")
MEASURES = {
    False: ["regr.mse"],
    True: ["classif.auc", "classif.logloss", "classif.fbeta"],
    "counts": ["regr.poisson"],
    **dict.fromkeys(CENSORING_RATES, ("surv.cindex", _UNO, "surv.graf")),
}
_MANY_ROWS = sized(15_000, 200)
Row = dict[str, Any]


def kind_of(cell: Row) -> Kind:
    """Return a cell's kind of target."""
    return cell["target"] if "target" in cell else cell["classes"]


def compute(cell: Row, task: xp.Task, learner: Any, resampling: Any, **settings: Any) -> Any:
    """Run a cell's method."""
    name = cell["method"]
    if name in ("PFI", "CFI", "RFI"):
        settings["n_repeats"] = 10
    if name == "RFI":
        settings |= {"conditioning_set": "null"}
    if name == "ConditionalSAGE":
        settings |= {"estimator": "exact"}
    measures = MEASURES[kind_of(cell)]
    if kind_of(cell) is True and SEGMENTS.get(cell.get("question")) == "y":
        measures = ["classif.logloss", "classif.bbrier"]  # The others need both classes.
    with warnings.catch_warnings(action="ignore"):
        return getattr(xp, name)(task, learner, measures, resampling, **settings).compute()


def tables_of(methods: list[Any], ci_method: str, by: Any) -> dict[str, pd.DataFrame]:
    """Return each measure's table: of one method, of a segment, or of a difference between two."""
    found = {}
    for measure in methods[0].measures:
        with warnings.catch_warnings(action="ignore"):
            if len(methods) == 2 and ci_method == "auto":
                table = xp.compare(*methods, measure=measure)
                table["estimate"] = table["difference"]
            else:
                table = methods[0].importance(ci_method=ci_method, measure=measure, by=by)
                for other in methods[1:]:
                    table["importance"] -= other.importance(measure=measure)["importance"]
        found[measure.id] = table if by is None else table[table["segment"]]
    return found


def judge(methods: list[Any], ci_method: str = "auto", by: Any = None) -> list[Row]:
    """Return a row per measure and feature."""
    found = []
    for measure, table in tables_of(methods, ci_method, by).items():
        rows = table.assign(
            measure=measure,
            estimate=table["estimate" if "estimate" in table else "importance"],
            rejects=(table["p_value"] < 0.1) & (table["statistic"] > 0),
        )
        columns = ["measure", "feature", "estimate", "se", "conf_lower", "conf_upper", "rejects"]
        found += rows[columns].to_dict("records")
    return found


def learners_of(cell: Row) -> list[xp.Learner]:
    """Return a cell's learner, and the one that it is compared with, if any."""
    names, known = [cell["learner"]], FACTORS["learner"]
    if "compare" in cell.get("question", ""):
        names.append(known[known.index(names[0]) - 1])
    return [make_learner(name, kind_of(cell)) for name in names]


def ask(
    cell: Row, draw: Callable[[], tuple[xp.Task, Any]], learners: list[Any], **settings: Any
) -> tuple[list[Any], Any]:
    """Compute a method for each learner on newly drawn rows; also return the segments, if any."""
    methods, question = [], cell.get("question", "")
    for learner in learners:
        if not methods or "unpaired" in question:
            task, resampling = draw()
        methods.append(compute(cell, task, learner, resampling, **settings))
    if question not in SEGMENTS:
        return methods, None
    return methods, task.data()[SEGMENTS[question]].to_numpy(float) > _HIGH


def of_model(count: int, **cell: Any) -> list[Row]:
    """Fix the model, and draw its test rows anew. The truth is its importance on many rows."""
    rng = np.random.default_rng(list(repr(cell).encode()))
    rows, kind, n_test = cell["rows"], kind_of(cell), cell["n"] // 15 * 5
    size = n_test // 5 if rows == "five groups" else 5
    training, learners = (
        simulate(rows, 2 * n_test, cell["noise"], rng, size, kind),
        learners_of(cell),
    )
    refits = cell["method"] in ("LOCO", "SPVIM")
    for learner in [] if refits else learners:
        learner.train(make_task(training, rows, kind))

    def run(n_sampler: int, n: int, **settings: Any) -> tuple[list[Any], Any]:
        def draw() -> tuple[xp.Task, Any]:
            first = (
                training if refits else simulate(rows, n_sampler, cell["noise"], rng, size, kind)
            )
            test = simulate(rows, n, cell["noise"], rng, size, kind)
            test["unit"] += len(first)
            frame = pd.concat([first, test], ignore_index=True)
            return make_task(frame, rows, kind), [
                (range(len(first)), range(len(first), len(frame)))
            ]

        return ask(cell, draw, learners, random_state=rng, **settings)

    exact = {"estimator": "exact", "n_samples": 1000} if cell["method"] == "MarginalSAGE" else {}
    many = _MANY_ROWS
    if cell["learner"] == "forest" and "SAGE" in cell["method"] and kind in CENSORING_RATES:
        many //= 3  # Averaging a forest's curves is slow.
    large, by = run(many, many, **exact)
    truth = {
        measure: table.set_index("feature")["importance"]
        for measure, table in tables_of(large, "none", by).items()
    }
    found = []
    for _ in range(count):
        methods, by = run(2 * n_test, n_test)
        found += judge(methods, by=by)
    found = [row for row in found if row["measure"] in truth]
    return [row | {"truth": truth[row["measure"]][row["feature"]]} for row in found]


def of_learner(seed: int, **cell: Any) -> list[Row]:
    """Draw all rows anew. The truth is the mean estimate over the other data sets."""
    rng, rows, kind = (
        np.random.default_rng([seed, *repr(cell).encode()]),
        cell["rows"],
        kind_of(cell),
    )
    size = cell["n"] // 5 if rows == "five groups" else 5

    def draw() -> tuple[xp.Task, Any]:
        frame = simulate(rows, cell["n"], cell["noise"], rng, size, kind)
        return make_task(frame, rows, kind), {"serial": KFold(3), "five groups": "loo"}.get(rows, 3)

    methods, by = ask(cell, draw, learners_of(cell), random_state=seed)
    return judge(methods, by=by)


def balanced(factors: dict[str, Any], count: int, seed: int) -> list[Row]:
    """Return combinations in which each factor has its levels about equally often."""
    rng = np.random.default_rng(seed)
    chosen = {
        name: rng.permutation(np.arange(count) % len(levels)) for name, levels in factors.items()
    }
    cells = [{name: factors[name][at[i]] for name, at in chosen.items()} for i in range(count)]
    return list({repr(cell): cell for cell in cells}.values())


def by_cell(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the coverage, the width over the ideal one, and the rejections of each cell."""
    rows = rows.dropna(subset=["estimate", "se"])
    estimates = rows.groupby(keys)["estimate"]
    others = (estimates.transform("sum") - rows["estimate"]) / (estimates.transform("size") - 1)
    truth = rows["truth"].fillna(others) if "truth" in rows else others
    # An estimate without any spread has no bounds, and covers only if it is the truth.
    covers = ((rows["conf_lower"] <= truth) & (truth <= rows["conf_upper"])) | (
        rows["estimate"] == truth
    )
    ideal = 2 * 1.96 * estimates.transform("std")
    rows = rows.assign(covers=covers, width=(rows["conf_upper"] - rows["conf_lower"]) / ideal)
    cells = rows.groupby(keys, sort=False)
    summary = cells.agg(
        size=("covers", "size"),
        coverage=("covers", "mean"),
        width=("width", "median"),
        rejects=("rejects", "mean"),
    )
    return summary.reset_index()


def summarise(cells: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return a row for each level of a factor."""

    def one(own: pd.DataFrame) -> Row:
        real, rejects = own[own["feature"] != "null"], own.groupby("feature")["rejects"].mean()
        return {
            "coverage": f"{100 * real['coverage'].mean():.1f}",
            "width": f"{real['width'].median():.2f}",
            "false positives": f"{100 * rejects.get('null', np.nan):.1f}",
            "power": f"{100 * rejects.get('weak', np.nan):.0f}",
        }

    return pd.DataFrame([{by: key, **one(own)} for key, own in cells.groupby(by, sort=False)])


def draw(study: Study, cells: pd.DataFrame) -> None:
    """Draw the coverage and the width for each level of each factor."""
    from matplotlib import pyplot

    from xplainfi.plotting.importance import COLOURS

    cells = cells[cells["feature"] != "null"].replace(
        {"n": {150: "150 rows", 1000: "1,000 rows"}, "noise": {0.5: "low noise", 2.0: "high noise"}}
    )
    factors = ["method", "learner", "measure", "n", "noise", "feature", "rows"]
    places = {(factor, level): None for factor in factors for level in cells[factor].unique()}
    y = {key: i + factors.index(key[0]) * 0.7 for i, key in enumerate(places)}
    figure, axes = pyplot.subplots(1, 2, figsize=(8, 7), sharey=True, layout="constrained")
    for colour, (target, own) in zip(
        COLOURS, cells.groupby("interval for", sort=False), strict=False
    ):
        for ax, column, average in ((axes[0], "coverage", "mean"), (axes[1], "width", "median")):
            values = [own.loc[own[f] == level, column].agg(average) for f, level in y]
            ax.plot(values, list(y.values()), "o", color=colour, label=f"for {target}")
    for ax, ideal, label in zip(
        axes, (0.95, 1), ("Coverage of 95% intervals", "Width over the ideal"), strict=True
    ):
        ax.axvline(ideal, color="#222222", linewidth=0.8)
        ax.set_xlabel(label)
        ax.grid(axis="y", color="#EEEEEE")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(list(y.values()), [str(level) for _, level in y])
    axes[0].invert_yaxis()
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    study.save_figure("calibration", figure)


def run_designs(
    study: Study, factors: dict[str, Any], n_models: int, tests: int, n_learners: int, repeats: int
) -> tuple[pd.DataFrame, str]:
    """Judge ``ci_method="auto"`` on so many designs and data sets; return cells, and a caption."""
    models = study.run(
        of_model,
        [
            c | {"count": sized(tests, 2)}
            for c in balanced(factors, sized(n_models, 7 if factors is FACTORS else 3), 0)
        ],
    )
    learners = study.run(
        of_learner,
        [
            c | {"seed": s}
            for s in range(repeats)
            for c in balanced(factors, sized(n_learners, 1), 1)
        ],
    )
    rows = pd.concat(
        [
            models.assign(**{"interval for": "a model"}),
            learners.assign(**{"interval for": "the learner"}),
        ],
        ignore_index=True,
    )
    cells = by_cell(rows, ["interval for", *factors, "measure", "feature"])
    real = cells[cells["feature"] != "null"]
    hits = (real["coverage"] * real["size"]).round()
    low = real[stats.binom.cdf(hits, real["size"], 0.9) < 0.05 / len(real)]
    settings = (
        "Percent, and the median width over 2 x 1.96 true standard deviations. There are "
        f"{n_models} designs of {tests} data sets for a model, and {n_learners} of {repeats} for "
        f"the learner. Of their {len(real)} cells by measure and feature, "
        f"{len(low)} cover significantly less than 90% (Bonferroni). "
        f"{rows['se'].isna().mean():.1%} of the intervals are undefined, and left out."
    )
    print(settings, low.to_string(index=False), sep="\n")
    return cells, settings


def auto(study: Study) -> None:
    """Judge the intervals for numbers and classes."""
    sizes = (126, 50, 28, 30) if study.full else (14, 20, 7, 8)
    cells, settings = run_designs(study, FACTORS, *sizes)
    study.report("calibration-auto", summarise(cells, "interval for"), settings)
    draw(study, cells)


def targets(study: Study) -> None:
    """Judge the intervals for censored times and for counts."""
    sizes = (42, 40, 14, 20) if study.full else (14, 10, 3, 8)
    cells, settings = run_designs(study, TARGET_FACTORS, *sizes)
    cells["case"] = cells["target"] + ", for " + cells["interval for"]
    study.report("calibration-targets", summarise(cells.sort_values("case"), "case"), settings)
    print(summarise(cells, "measure"), summarise(cells, "method"), sep="\n")


def comparisons(study: Study) -> None:
    """Judge the intervals for a segment, and for the difference between two results."""
    sizes = (105, 40, 35, 20) if study.full else (15, 10, 5, 8)
    cells, settings = run_designs(study, COMPARISON_FACTORS, *sizes)
    kind = cells["question"].mask(cells["question"].isin(SEGMENTS), "`by=`")
    cells["case"] = kind + ", for " + cells["interval for"]
    table = summarise(cells.sort_values("case"), "case")[["case", "coverage", "width"]]
    study.report("calibration-comparisons", table, settings)
    print(summarise(cells, "measure"), summarise(cells, "method"), sep="\n")


def others(rows: str, seed: int) -> list[Row]:
    """Run the other procedures on 400 rows."""
    frame = simulate(rows, sized(400, 100), 0.5, np.random.default_rng(seed))
    task, labelled, found = make_task(frame, rows, False), make_task(frame, rows, True), []

    def add(name: str, method: Any, ci_method: str, truth: Any = None) -> None:
        own = judge([method.compute()], ci_method)
        found.extend(
            row | {"procedure": name, "truth": np.nan if truth is None else truth[row["feature"]]}
            for row in own
        )

    shared = {"random_state": seed}
    right = (lambda X: X["strong"] + WEAK * X["weak"] + 0.1 * X["null"]), None, "holdout"
    add("`cpi`, PFI", xp.PFI(task, *right, **shared), "cpi")
    add("`cpi`, knockoffs", xp.CFI(task, *right, sampler=xp.KnockoffSampler(task), **shared), "cpi")
    for data, measure, name in ((task, "regr.rsq", "R²"), (labelled, "classif.auc", "AUC")):
        classes = data is labelled
        loco = xp.LOCO(data, make_learner("linear", classes), measure, 5, **shared)
        add(f"`influence`, LOCO, {name}", loco, "influence", population(rows, classes))
    pfi = xp.PFI(
        task, "regr.lm", None, xp.rsmp("subsampling", repeats=15, ratio=0.9), n_repeats=5, **shared
    )
    add("`nadeau_bengio`, PFI", pfi, "nadeau_bengio")
    add("`raw`, PFI", pfi, "raw")
    return found


def main() -> None:
    """Run the study."""
    study = Study("calibration", __doc__, ["auto", "targets", "comparisons", "others"])
    if "auto" in study.parts:
        auto(study)
    if "targets" in study.parts:
        targets(study)
    if "comparisons" in study.parts:
        comparisons(study)
    if "others" in study.parts:
        count = 200 if study.full else 20
        rows = study.run(others, grid(rows=FACTORS["rows"][:3], seed=range(count)))
        settings = (
            f"As above, for a linear model and {count} data sets each of 400 independent, "
            "correlated and clustered rows."
        )
        table = summarise(by_cell(rows, ["procedure", "rows", "feature"]), "procedure")
        study.report("calibration-others", table, settings)


if __name__ == "__main__":
    main()
