import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance

from xplainfi import PFI, as_task_classif, as_task_regr, rsmp

REFERENCE = Path(__file__).parent / "reference"


@cache
def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def numbers(values):
    """Read R's numbers, where null is missing and infinities are strings."""
    return np.array([np.nan if v is None else float(v) for v in np.ravel(values)])


def reference_frame(name):
    return pd.read_csv(REFERENCE / f"data_{name}.csv", dtype=str).apply(_parse)


def _parse(column):
    if column.iloc[0].isalpha():
        return column.astype("category")
    return column.map(int if column.str.isdigit().all() else float)


def reference_task(name):
    frame = reference_frame(name)
    if name in ("regr", "mixed"):
        return as_task_regr(frame, "y")
    return as_task_classif(frame, "y", positive="pos" if name == "binary" else None)


def reference_splits(name, task):
    splits = reference("splits")[name]
    resampling = rsmp("custom").instantiate(
        task, [split["train"] for split in splits], [split["test"] for split in splits]
    )
    resampling.id = name.rstrip("0123456789")
    return resampling


def mixed_frame(n=300, seed=0, missing=False):
    """Features of every common type, and a numeric target `y` that depends on most of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "real": rng.normal(size=n),
            "count": rng.poisson(2, n),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue", "grün"], n)),
            "word": rng.choice(["u", "v", "w"], n),
            "flag": rng.random(n) < 0.4,
            "noise": rng.normal(size=n).round(1),
        }
    )
    signal = frame["real"] + 0.5 * frame["count"] + 1.5 * (frame["colour"] == "red")
    frame["y"] = signal + (frame["word"] == "v") - frame["flag"] + rng.normal(0, 0.5, n)
    if missing:
        for name in ("real", "colour"):
            frame[name] = frame[name].mask(rng.random(n) < 0.15)
    return frame


def task_of(frame, kind):
    """Make a regression, binary or multiclass task by cutting the target `y`."""
    if kind == "regr":
        return as_task_regr(frame, "y")
    labels = ["no", "yes"] if kind == "binary" else ["low", "mid", "high"]
    classes = pd.qcut(frame["y"], len(labels), labels=labels).cat.as_unordered()
    return as_task_classif(frame.assign(y=classes), "y")


def values(method, **arguments):
    return method.importance(**arguments)["importance"].to_numpy()


def regression_data(n=600, seed=0, noise=0.5):
    """Return y = 2a + b + noise. For a, b and c, the true PFI is 8, 2, 0 and LOCO is 4, 1, 0."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return X, (2 * X["a"] + X["b"] + noise * rng.normal(size=n)).rename("y")


def binary_data(n=600, seed=0, cut=0):
    """Return the same features with a target of 0 and 1; a higher `cut` makes 1 rarer."""
    X, y = regression_data(n, seed, noise=1)
    return X, (y > cut).astype(int)


def importances(method):
    """Compute a method, and return its importance by feature."""
    table = method.compute().importance()
    return dict(zip(table["feature"], table["importance"], strict=True))


def pfi(task, model, measure=None, n_repeats=10):
    """Return the PFI of a fitted model on all rows of a task."""
    return importances(PFI(task, model, measure, "all_test", n_repeats=n_repeats, random_state=1))


def sklearn_pfi(model, X, y, scoring="neg_mean_squared_error"):
    """Return scikit-learn's permutation importance."""
    result = permutation_importance(model, X, y, scoring=scoring, n_repeats=10, random_state=0)
    return dict(zip(X.columns, result.importances_mean, strict=True))


def brute_force_pfi(loss, X):
    """Return how much `loss(X)` rises on average when each column is shuffled."""
    rng = np.random.default_rng(0)
    return {
        name: np.mean([loss(X.assign(**{name: rng.permutation(X[name])})) for _ in range(20)])
        - loss(X)
        for name in X
    }


def assert_close(actual, right, share=0.1):
    """Assert that importances agree to within a share of the largest right one."""
    tolerance = share * max(abs(value) for value in right.values())
    assert actual == pytest.approx(right, abs=tolerance)
