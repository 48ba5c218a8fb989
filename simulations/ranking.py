"""Conditional inference forests as feature rankers, by the protocol of arXiv 2607.01417.

`scores` ranks the features on the training part of each fold, keeps the top 5, 10, 25, 50 and 100,
and scores three models on them. `ablations` switches off early stopping, and tries exact
thresholds. `speed` times the fits beside a random forest. `sparse` looks for two informative
features among a thousand. All but the last read --data: a folder of CSV files, perhaps gzipped,
with numeric features and a target `y`, which is a class if it holds the numbers from 0 on.
"""

import warnings
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, metrics, model_selection, neighbors, svm
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler

import xplainfi as xp
from simulations.runner import TINY, Study, grid, seconds, sized

TOP = (5, 10, 25, 50, 100)
BALANCED = {"class_weight": "balanced"}
BOOSTING = {"n_estimators": sized(500, 3), "max_depth": 6, "n_jobs": 1, "verbose": -1}
#: The regressor and the classifier of each ranker.
RANKERS = {
    "CIF": (xp.ConditionalInferenceForestRegressor, xp.ConditionalInferenceForestClassifier),
    "Random forest": (
        ensemble.RandomForestRegressor,
        partial(ensemble.RandomForestClassifier, **BALANCED),
    ),
    "Extra trees": (
        ensemble.ExtraTreesRegressor,
        partial(ensemble.ExtraTreesClassifier, **BALANCED),
    ),
    "LightGBM": (partial(LGBMRegressor, **BOOSTING), partial(LGBMClassifier, **BOOSTING)),
}
#: The two runs of the conditional inference forest in the paper's result tables.
PUBLISHED = {
    "wine": "0.978, 0.978",
    "vowel-context": "0.809, 0.809",
    "spam": "0.890, 0.890",
    "madelon": "0.685, 0.679",
    "Yale": "0.624, 0.613",
    "imports-85": "0.440, 0.439",
    "residential": "0.579, 0.578",
    "coepra2": "-0.270, -0.461",
}
ABLATIONS = {
    "default": {},
    "no early stopping": {"stopping": None},
    "exact thresholds": {"threshold_method": "exact"},
}


def load(file: Path) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the features, the target, and whether that is a class."""
    frame = pd.read_csv(file)
    y = frame.pop("y").to_numpy()
    return frame.to_numpy(dtype=float), y, set(y) == set(range(len(set(y))))


def downstream(classifies: bool) -> list[Any]:
    """Return the three models that judge a ranking."""
    if not classifies:
        return [linear_model.Ridge(), svm.SVR(), neighbors.KNeighborsRegressor(weights="distance")]
    logistic = linear_model.LogisticRegression(max_iter=1000, **BALANCED)
    return [logistic, svm.SVC(**BALANCED), neighbors.KNeighborsClassifier(weights="distance")]


def scores(
    file: Path, ranker: str, repetition: int, fold: int, variant: str | None = None
) -> dict[str, Any]:
    """Rank on one fold, and return the mean score over models and numbers of features."""
    X, y, classifies = load(file)
    kind = model_selection.StratifiedKFold if classifies else model_selection.KFold
    train, test = list(kind(5, shuffle=True, random_state=repetition).split(X, y))[fold]
    X, seed = StandardScaler().fit(X[train]).transform(X), 1000 * repetition + fold
    settings = {} if variant is None else ABLATIONS[variant] | {"n_estimators": 10}
    start = process_time()
    importances = (
        RANKERS[ranker][classifies](random_state=seed, **settings)
        .fit(X[train], y[train])
        .feature_importances_
    )
    spent = process_time() - start
    order = np.lexsort((np.random.default_rng(seed).random(X.shape[1]), -importances))
    metric = metrics.balanced_accuracy_score if classifies else metrics.r2_score
    with warnings.catch_warnings(action="ignore"):
        found = [
            metric(y[test], model.fit(X[train][:, top], y[train]).predict(X[test][:, top]))
            for top in (order[:k] for k in TOP if k <= X.shape[1])
            for model in downstream(classifies)
        ]
    return {"data": file.name.split(".")[0], "score": np.mean(found), "seconds": spent}


def speed(file: Path) -> dict[str, Any]:
    """Time the forests with 100 trees each, and one `CTree`."""
    X, y, classifies = load(file)
    ours, theirs = (RANKERS[name][classifies]() for name in ("CIF", "Random forest"))
    calls = {
        "CIF": partial(ours.fit, X, y),
        "Random forest": partial(theirs.fit, X, y),
        "Random forest, sqrt": partial(type(theirs)(max_features="sqrt").fit, X, y),
        "CTree": partial(
            xp.CTree().fit, X, pd.Series(y, dtype="category" if classifies else float)
        ),
    }
    for name in ("CIF", "CTree"):
        calls[name]()
    return {"data": file.name.split(".")[0]} | {name: seconds(call) for name, call in calls.items()}


def sparse(max_features: str, n_trees: int, seed: int) -> dict[str, float]:
    """Fit 250 rows of 1,000 features, the first two of them informative."""
    X, y = make_classification(
        250, 1000, n_redundant=0, n_clusters_per_class=1, shuffle=False, random_state=seed
    )
    forest = xp.ConditionalInferenceForestClassifier(
        n_estimators=n_trees, max_features=max_features, random_state=seed
    )
    used = forest.fit(X, y).ensemble_.trees.split_columns
    return {
        "splits on informative features (%)": 100 * (used < 2).mean(),
        "importance of informative features (%)": 100 * forest.feature_importances_[:2].sum(),
        "noise features used": len(set(used) - {0, 1}),
        "top feature informative (%)": 100.0 * (forest.feature_importances_.argmax() < 2),
    }


def main() -> None:
    """Run the study."""
    study = Study(
        "ranking",
        __doc__,
        ["scores", "ablations", "speed", "sparse"],
        {"--data": "the folder of data sets"},
    )
    files = (
        sorted(Path(study.arguments.data).resolve().glob("*.csv*")) if study.arguments.data else []
    )
    if TINY and not files:
        files = [study.folder / "tiny.csv"]
        X, y = make_classification(80, 6, random_state=0)
        pd.DataFrame(X).assign(y=y).to_csv(files[0], index=False)
    if not files and study.parts != ["sparse"]:
        raise SystemExit("Pass --data with a folder of data sets, or run only the part `sparse`.")
    if "scores" in study.parts:
        count = 5 if study.full else 1
        rows = study.run(
            scores, grid(file=files, ranker=RANKERS, repetition=range(count), fold=range(5))
        )
        table = rows.pivot_table("score", "data", "ranker", sort=False).map("{:.3f}".format)
        table.insert(1, "CIF, published", table.index.map(PUBLISHED))
        settings = f"Balanced accuracy or R², averaged over {count} x 5 folds."
        study.report("ranking-scores", table.reset_index(), settings, "lightgbm")
    if "ablations" in study.parts:
        cells = grid(file=files, ranker=["CIF"], repetition=[0], fold=range(5), variant=ABLATIONS)
        medians = (
            study.run(scores, cells)
            .groupby(["variant", "data"])
            .agg({"seconds": "median", "score": "mean"})
        )
        table, default = pd.DataFrame(), medians.loc["default"]
        for variant in list(ABLATIONS)[1:]:
            table[f"{variant}: time x"] = medians.loc[variant, "seconds"] / default["seconds"]
            table[f"{variant}: score change"] = (
                medians.loc[variant, "score"] - default["score"]
            ).map("{:+.3f}".format)
        study.report("ranking-ablations", table.reset_index(), "Forests of 10 trees, over 5 folds.")
    if "speed" in study.parts:
        table = study.run(speed, grid(file=files), timed=True).drop(columns="file")
        study.report("ranking-speed", table, "Seconds for one fit on one thread.", "numba")
    if "sparse" in study.parts:
        n_trees, count = (1000, 3) if study.full else sized((100, 2), (3, 1))
        rows = study.run(
            sparse, grid(max_features=["sqrt", "all"], n_trees=[n_trees], seed=range(count))
        )
        table = rows.drop(columns=["n_trees", "seed"]).groupby("max_features", sort=False).mean()
        study.report(
            "ranking-sparse", table.reset_index(), f"{n_trees} trees; mean of {count} data sets."
        )


if __name__ == "__main__":
    main()
