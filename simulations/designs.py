"""The data and the learners of the calibration study."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import signal, stats

import xplainfi as xp
from simulations.runner import sized

FEATURES = ["strong", "weak", "null"]
#: The coefficient of `weak`; that of `strong` is 1.
WEAK = 0.3
#: The rate of leaving that censors each share of exponential times.
CENSORING_RATES = {"20% censored": 0.18, "60% censored": 1.65}
#: False for numbers, True for two classes, "counts" with an offset, or a share that is censored.
Kind = bool | str


@cache
def _real() -> np.ndarray:
    """Return the standardised income, the skewed population and the age of California's houses."""
    X = xp.tsk("california_housing").data(
        cols=["median_income", "population", "housing_median_age"]
    )
    return stats.zscore(X.to_numpy(float)).T


def simulate(
    rows: str, n: int, noise: float, rng: np.random.Generator, size: int = 5, kind: Kind = False
) -> pd.DataFrame:
    """Draw the features, a target, and a column `unit` for groups of some size or for the time."""
    z, unit = rng.normal(size=(4, n)), np.arange(n)
    if rows == "correlated":
        z[1] = 0.7 * z[0] + 0.51**0.5 * z[1]
    elif rows in ("clustered", "five groups"):
        unit, share = unit // size, 0.7 if rows == "clustered" else 0.2
        z = (1 - share) ** 0.5 * z + share**0.5 * rng.normal(size=(4, unit[-1] + 1))[:, unit]
    elif rows == "serial":
        z = signal.lfilter([0.51**0.5], [1, -0.7], rng.normal(size=(4, n + 30)))[:, 30:]
    elif rows == "real":
        at = rng.integers(_real().shape[1], size=(2, n))
        z[:2], z[2] = _real()[:2, at[0]], _real()[2, at[1]]
        z[:3] += 0.01 * rng.normal(size=(3, n))  # Or a sampler would recognise rows drawn twice.
    signal_, uniform = z[0] + WEAK * z[1], stats.norm.cdf(z[3])
    targets = {"y": signal_ + noise * z[3]}
    if kind == "counts":
        offset = rng.normal(0, 0.7, n)
        targets = {"y": stats.poisson.ppf(uniform, np.exp(signal_ / 2 + offset)), "offset": offset}
    elif kind in CENSORING_RATES:
        death = -np.log(uniform) / np.exp(signal_)
        leaving = rng.exponential(1 / CENSORING_RATES[kind], n)
        targets = {"time": np.minimum(death, leaving), "event": death < leaving}
    return pd.DataFrame(dict(zip(FEATURES, z, strict=False)) | targets | {"unit": unit})


def make_task(frame: pd.DataFrame, rows: str, kind: Kind) -> xp.Task:
    """Declare how the rows depend on each other."""
    task: xp.Task
    if kind in CENSORING_RATES:
        task = xp.as_task_surv(frame)
    elif kind is True:
        task = xp.as_task_classif(frame.assign(y=frame["y"] > 0), "y")
    else:
        task = xp.as_task_regr(frame, "y")
    if kind == "counts":
        task.set_col_roles("offset", roles="offset")
    role = {"clustered": "group", "five groups": "group", "serial": "order"}.get(rows, [])
    return task.set_col_roles("unit", roles=role)


def make_learner(name: str, kind: Kind) -> xp.Learner:
    """Return a small learner whose fits depend only on the data.

    For survival there is no boosting, and for counts no forest; each stands in for the other.
    """
    forest = {"num_trees": sized(50, 3), "random_state": 0}
    if kind in CENSORING_RATES:
        return xp.lrn("surv.coxph") if name == "linear" else xp.lrn("surv.ranger", **forest)
    if kind == "counts" and name == "linear":
        return xp.lrn("regr.glmnet", family="poisson", s=0)
    prefix, settings = ("classif", {"predict_type": "prob"}) if kind is True else ("regr", {})
    if kind == "counts":
        settings["objective"] = "poisson"
    elif name == "linear":
        return xp.lrn("classif.log_reg" if kind else "regr.lm", **settings)
    elif name == "forest":
        return xp.lrn(f"{prefix}.ranger", **forest, **settings)
    sizes = {"num_iterations": sized(25, 2), "num_leaves": 4, "min_data_in_leaf": 5}
    return xp.lrn(f"{prefix}.lightgbm", learning_rate=0.2, random_state=0, **sizes, **settings)


@cache
def population(rows: str, classes: bool) -> pd.Series:
    """Return how much the best possible R² or AUC falls without each feature."""
    task = make_task(
        simulate(rows, sized(400_000, 400), 0.5, np.random.default_rng(0)), rows, classes
    )
    measure = "classif.auc" if classes else "regr.rsq"
    loco = xp.LOCO(task, make_learner("linear", classes), measure, 2, random_state=0)
    return loco.compute().importance().set_index("feature")["importance"]
