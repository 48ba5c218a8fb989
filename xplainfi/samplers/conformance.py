"""The checks that every sampler has to pass, the package's own and yours."""

from collections.abc import Callable
from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.table import Table
from xplainfi.core.task import Task
from xplainfi.core.task_types.regression import as_task_regr
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.marginal import MarginalSampler

Factory = Callable[[Task], Any]


def _frame(n: int, types: frozenset[str]) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, e, b = rng.normal(size=(3, n))
    level = np.where(a + e > 0, "high", "low")
    columns = {
        "numeric": {
            "a": a,
            "near_a": 0.9 * a + 0.44 * e,
            "b": b,
            "near_b": b + 0.1 * rng.normal(size=n),
        },
        "integer": {"count": rng.poisson(np.exp(1 + a / 2))},
        "factor": {"level": pd.Categorical(level, ["unused", "low", "high"])},
        "ordered": {"grade": pd.Categorical(np.digitize(b, [-1, 1]), ordered=True)},
        "logical": {"flag": e > 0},
        "character": {"word": level},
        "date": {"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.rint(100 * b), "D")},
    }
    chosen = {
        name: values for kind in columns if kind in types for name, values in columns[kind].items()
    }
    return pd.DataFrame(chosen).assign(y=a + b)


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise AssertionError(f"The sampler {problem}.")


def _check_layout(make: Factory, frame: pd.DataFrame) -> None:
    task, rows = as_task_regr(frame, "y"), [5, 3, 3, 40, 17, 8]
    sampler, expected = make(task), pd.concat([task.data(rows)] * 3, ignore_index=True)
    for features in [*([name] for name in task.feature_names), task.feature_names[::2]]:
        drawn = sampler.sample(features, row_ids=rows, samples_per_row=3)
        _require(drawn.dtypes.equals(expected.dtypes), f"changes dtypes when it draws {features}")
        kept = drawn.drop(columns=features).equals(expected.drop(columns=features))
        _require(kept, f"changes other columns, or the order of the rows, when it draws {features}")
        _require(drawn[features].notna().all().all(), f"invents missing values of {features}")
        for name in set(features) & {"level", "word"}:
            _require(drawn[name].isin(frame[name]).all(), f"invents levels of {name!r}")
    _require(sampler.task.hash == task.hash, "changes its task")


def _check_randomness(make: Factory, frame: pd.DataFrame) -> None:
    sampler = make(as_task_regr(frame, "y")).seeded(1)
    first = sampler.sample("a", samples_per_row=2, random_state=1)["a"]
    _require(not np.array_equal(*first.to_numpy().reshape(2, -1)), "repeats one draw")
    again = deepcopy(sampler).sample("a", samples_per_row=2, random_state=1)["a"]
    _require(first.equals(again), "uses random numbers that do not come from the request")
    blind = make(as_task_regr(frame.assign(y=-frame["b"]), "y")).seeded(1)
    _require(
        first.equals(blind.sample("a", samples_per_row=2, random_state=1)["a"]), "uses the target"
    )


def _check_distribution(make: Factory, frame: pd.DataFrame) -> None:
    sampler = make(as_task_regr(frame[["a", "near_a", "b", "near_b", "y"]], "y")).seeded(1)
    drawn = sampler.sample("a", samples_per_row=5, random_state=1)
    _require(
        abs(drawn["a"].mean()) < 0.2 and 0.8 < drawn["a"].std() < 1.2, "distorts a normal feature"
    )
    related = drawn["a"].corr(drawn["near_a"])
    _require(
        abs(related) < 0.15 if isinstance(sampler, MarginalSampler) else related > 0.3,
        f"gives the correlation {related:.2f} where the data has 0.9",
    )
    pair = sampler.sample(["b", "near_b"], random_state=1)
    _require(pair["b"].corr(pair["near_b"]) > 0.3, "does not draw a group jointly")
    if isinstance(sampler, ConditionalSampler):
        for given in ([], ["b"]):
            free = sampler.sample("a", conditioning_set=given, samples_per_row=5, random_state=1)
            _require(abs(free["a"].corr(free["near_a"])) < 0.15, f"conditions on more than {given}")


def _check_conditioning(make: Factory, frame: pd.DataFrame) -> None:
    """Draw where each of two columns gives away the other's sign, so that every lapse shows."""
    rng = np.random.default_rng(2)
    sign = rng.choice([-1, 1], len(frame))
    a, b, other = rng.normal(size=(3, len(frame)))
    clusters = pd.DataFrame({"a": sign + a / 10, "other": other, "b": sign + b / 10, "y": 0.0})
    sampler = make(as_task_regr(clusters, "y")).seeded(1)
    if isinstance(sampler, MarginalSampler):
        return
    for name, seed in product("ab", range(6)):
        drawn = sampler.sample(name, samples_per_row=2, random_state=seed)[name].to_numpy()
        wrong = (np.sign(drawn).reshape(2, -1) != sign).mean(axis=1).max()
        _require(
            wrong < 0.1,
            f"ignores its conditioning set at times: {wrong:.0%} of its draws contradict that",
        )


def _check_hard_data(make: Factory, frame: pd.DataFrame) -> None:
    wide = (
        pd.DataFrame(np.random.default_rng(1).normal(size=(12, 30)))
        .add_prefix("w")
        .assign(a=frame["a"], y=0.0)
    )
    for problem, data in {
        "collinear and constant columns": frame.assign(twin=2 * frame["a"], constant=1.0),
        "a column with one value in most places": frame.assign(a=frame["a"].clip(lower=1)),
        "more features than rows": wide,
    }.items():
        sampler = make(as_task_regr(data, "y"))
        for name in {"a", "b", "twin", "constant"} & set(data):
            _require(np.isfinite(sampler.sample(name)[name]).all(), f"fails on {problem}")
    if hasattr(sampler, "sample_newdata"):
        new = frame.drop(columns="y")[:9].assign(
            **{n: "unseen" for n in ("level", "word") if n in frame}
        )
        drawn = Table(make(as_task_regr(frame, "y")).sample_newdata("a", new))
        _require(
            np.isfinite(drawn["a"]).all(),
            "fails on new data without the target, or with new levels",
        )


def check_sampler(make: Factory) -> None:
    """Check a sampler on data of every type that it declares in `feature_types`.

    Parameters
    ----------
    make : callable
        The sampler's class, or any function from a task to a sampler.

    Raises
    ------
    AssertionError
        At the first fault, which it describes.

    Examples
    --------
    >>> from xplainfi import ConditionalGaussianSampler, check_sampler
    >>> check_sampler(ConditionalGaussianSampler)
    """
    types = make(as_task_regr(_frame(20, frozenset({"numeric"})), "y")).feature_types
    for check, n_rows in [
        (_check_layout, 150),
        (_check_randomness, 150),
        (_check_conditioning, 600),
        (_check_distribution, 600),
        (_check_hard_data, 150),
    ]:
        check(make, _frame(n_rows, types))
