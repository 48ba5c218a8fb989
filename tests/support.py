import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from xplainfi import as_task_classif, as_task_regr, rsmp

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
