"""The default conditional test, and the selector that rests on it, on real features.

`level` is the false-positive rate and the power of the one-sided `cpi` t test, for a linear model,
a forest and boosting, in regression and for two classes. `segments` is the same for
``ci_method="auto"`` with ``by=``. `selector` is the false discovery rate of `ImportanceSelector` on
the same features. `knockoffs` compares it with two knockoff filters, and needs
``pip install knockpy``, which is built from source.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LassoCV

import xplainfi as xp
from simulations import peers
from simulations.feature_sets import FEATURE_SETS, features, make_learner, simulate
from simulations.runner import TINY, Study, grid, sized

MODELS = sized(["linear", "forest", "boosted"], ["linear"])
NAMES = sized(list(FEATURE_SETS), ["penguins"])
#: The most rows, and the resampling.
SPLITS = {
    "holdout": (2000, None),
    "5 folds": (400, 5),
    "3 x 5 folds": (400, xp.rsmp("repeated_cv", folds=5, repeats=3)),
}
_IRRELEVANT, _FDR = 10, 0.1


def _stream(*key: Any) -> np.random.Generator:
    return np.random.default_rng(list(repr(key).encode()))


def level(split: str, name: str, model: str, classes: bool, seed: int) -> list[dict[str, Any]]:
    """Test the three relevant features and up to ten others."""
    rng, (n_rows, resampling) = _stream(split, name, model, classes, seed), SPLITS[split]
    X, y, relevant = simulate(name, classes, rng, n_rows)
    tested = relevant + rng.permutation(X.columns.drop(relevant))[:_IRRELEVANT].tolist()
    task = (xp.as_task_classif if classes else xp.as_task_regr)(X, y)
    with warnings.catch_warnings(action="ignore"):
        cfi = xp.CFI(
            task, make_learner(model, classes), None, resampling, tested, random_state=seed
        )
        table = cfi.compute().importance(ci_method="cpi", alternative="greater")
    return [{"relevant": row.feature in relevant, "p": row.p_value} for row in table.itertuples()]


def _upper_half(column: pd.Series) -> np.ndarray:
    codes = pd.Series(pd.factorize(column, sort=True)[0])
    return (codes.rank(pct=True) > 0.5).to_numpy()


def segments(name: str, model: str, classes: bool, seed: int) -> list[dict[str, Any]]:
    """Test within the two halves of a relevant feature, of the target, and of an unused column."""
    rng = _stream("segments", name, model, classes, seed)
    X, y, relevant = simulate(name, classes, rng, SPLITS["holdout"][0])
    unused, *others = rng.permutation(X.columns.drop(relevant)).tolist()
    columns = {"a feature": X[relevant[0]], "the target": y, "another column": X.pop(unused)}
    task, found = (xp.as_task_classif if classes else xp.as_task_regr)(X, y), []
    with warnings.catch_warnings(action="ignore"):
        tested = relevant + others[:_IRRELEVANT]
        cfi = xp.CFI(task, make_learner(model, classes), features=tested, random_state=seed)
        cfi.compute()
        for by, column in columns.items():
            table = cfi.importance(ci_method="auto", alternative="greater", by=_upper_half(column))
            found += [
                {"by": by, "relevant": row.feature in relevant, "p": row.p_value}
                for row in table.itertuples()
            ]
    return found


def _rates(rows: pd.DataFrame) -> pd.Series:
    """Return percentages, with an error that allows for the tests of one data set."""
    null, cells = rows[~rows["relevant"]], ["name", "model", "classes", "seed"]
    hits = null["p"] < 0.05
    by_data_set = (hits - hits.mean()).groupby([null[axis] for axis in cells]).sum()
    error = np.sqrt((by_data_set**2).sum()) / len(null)
    return pd.Series(
        {
            "false positives at 5%": f"{100 * hits.mean():.1f} ± {100 * error:.1f}",
            "at 1%": f"{100 * (null['p'] < 0.01).mean():.1f}",
            "power": f"{100 * (rows['p'][rows['relevant']] < 0.05).mean():.0f}",
        }
    )


def _discoveries(chosen: np.ndarray, relevant: np.ndarray) -> dict[str, float]:
    return {
        "false discovery rate": (chosen & ~relevant).sum() / max(1, chosen.sum()),
        "power": chosen[relevant].mean() if relevant.any() else np.nan,
    }


def selector(target: str, name: str, model: str, classes: bool, seed: int) -> dict[str, float]:
    """Select among all features of up to 400 rows."""
    signal = float(target != "pure noise")
    X, y, relevant = simulate(
        name, classes, _stream(target, name, model, classes, seed), 400, signal
    )
    selecting = xp.ImportanceSelector(make_learner(model, classes), alpha=_FDR, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        chosen = selecting.fit(X, y).get_support()
    return _discoveries(chosen, X.columns.isin(relevant) & bool(signal))


def knockoffs(target: str, seed: int) -> list[dict[str, Any]]:
    """Select among 60 normal features, of which neighbours correlate at 0.5 and ten matter."""
    rng, (n, p) = _stream(target, seed), sized((500, 60), (100, 12))
    X = rng.multivariate_normal(
        np.zeros(p), 0.5 ** np.abs(np.subtract.outer(range(p), range(p))), n
    )
    relevant = rng.permutation(p) < 10
    signs = rng.choice([-1, 1], 10)
    if target == "linear":
        y, model = 0.2 * X[:, relevant] @ signs, LassoCV(cv=3)
    else:
        y, model = (
            np.cos(2 * X[:, relevant]) @ signs,
            LGBMRegressor(max_depth=2, verbose=-1, n_jobs=1),
        )
    y += rng.normal(size=n)
    with warnings.catch_warnings(action="ignore"):
        chosen = {
            "xplainfi": xp.ImportanceSelector(model, alpha=_FDR, random_state=seed)
            .fit(X, y)
            .get_support(),
            "hidimstat": peers.hidimstat_knockoffs(X, y, _FDR, seed),
        }
        if not TINY:
            chosen["knockpy"] = peers.knockpy_filter(X, y, _FDR, seed)
    return [{"package": name, **_discoveries(own, relevant)} for name, own in chosen.items()]


def _means(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    grouped = rows.groupby(by, sort=False)[["false discovery rate", "power"]]
    text = grouped.mean().map("{:.2f}".format) + grouped.sem().map(" ± {:.2f}".format)
    return text.where(grouped.count() > 0).reset_index()


def main() -> None:
    """Run the study."""
    study = Study("real_features", __doc__, ["level", "segments", "selector", "knockoffs"])
    axes = {"name": NAMES, "model": MODELS, "classes": [False, True]}
    if "level" in study.parts:
        counts = dict(zip(SPLITS, (20, 6, 2) if study.full else (2, 1, 1), strict=True))
        cells = [c for s, n in counts.items() for c in grid(split=[s], **axes, seed=range(n))]
        rows = study.run(level, cells)
        draws = ", ".join(f"{n} for {split}" for split, n in counts.items())
        tables = [
            pd.DataFrame({key: _rates(own) for key, own in grouped}).T.rename_axis("rows")
            for grouped in (
                rows.groupby("split", sort=False),
                rows[rows["split"] == "holdout"].groupby("name", sort=False),
            )
        ]
        settings = (
            "Percent of tests, ± the Monte Carlo error. The holdout has up to 2,000 rows and the "
            f"folds up to 400. Targets per feature set, model and task type: {draws}."
        )
        study.report("real-level", tables[0].rename_axis("resampling").reset_index(), settings)
        by_set = tables[1].rename_axis("features").reset_index()
        by_set.insert(
            1, "size", ["{:,} x {}".format(*features(n).shape) for n in by_set["features"]]
        )
        study.report("real-sets", by_set, "The holdout runs of the table above, by feature set.")
    if "segments" in study.parts:
        count = 4 if study.full else 1
        rows = study.run(segments, grid(**axes, seed=range(count)))
        table = pd.DataFrame({by: _rates(own) for by, own in rows.groupby("by", sort=False)}).T
        settings = (
            "Percent of one-sided tests, ± the Monte Carlo error, on a holdout of up to 2,000 rows "
            f"in two segments. Targets per feature set, model and task type: {count}."
        )
        study.report("real-segments", table.rename_axis("`by=`").reset_index(), settings)
    if "selector" in study.parts:
        count = 2 if study.full else 1
        rows = study.run(selector, grid(target=["signal", "pure noise"], **axes, seed=range(count)))
        settings = f"At alpha={_FDR}; {len(rows) // 2} data sets of up to 400 rows for each target."
        study.report("real-selector", _means(rows, ["target"]), settings)
    if "knockoffs" in study.parts:
        count = 40 if study.full else 4
        rows = study.run(knockoffs, grid(target=["linear", "cosines"], seed=range(count)))
        settings = (
            f"At a false discovery rate of {_FDR}; {count} data sets of 500 rows and 60 features, "
            "ten of which matter. The filters use their default, the lasso's coefficients; the "
            "selector gets a lasso for the linear target and boosting for the other."
        )
        table = _means(rows, ["target", "package"])
        study.report("real-knockoffs", table, settings, "hidimstat", *sized(["knockpy"], []))


if __name__ == "__main__":
    main()
