"""Each function times one kind of call beside what it is compared with, and returns a row."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.inspection import permutation_importance

import xplainfi as xp
from simulations import peers
from simulations.runner import seconds, sized
from simulations.workloads import Workload, workload
from xplainfi.base.threads import count_threads

Row = dict[str, Any]


def race(ours: Callable[[], Any], **others: Callable[[], Any] | float) -> Row:
    """Time our call and the others, which may be stated times, and compare with the fastest.

    Quick calls take turns, so that a busy spell of the machine does not fall on one side.
    """
    calls = {"ours": ours} | {name: other for name, other in others.items() if callable(other)}
    times = others | dict.fromkeys(calls, np.inf)
    with warnings.catch_warnings(action="ignore"):
        ours()
        for turn in range(sized(3, 1)):
            for name, call in calls.items():
                if not turn or times[name] < 10:
                    times[name] = min(times[name], seconds(call, 0.3))
    own = times.pop("ours")
    best = min(times, key=times.get)
    return {
        "xplainfi (s)": own,
        "against": best.replace("_", " "),
        "theirs (s)": times[best],
        "speed-up": times[best] / own,
    }


def pfi(work: Workload, n_repeats: int = 50, measure: str | None = None, groups: Any = None) -> Row:
    """Race PFI against scikit-learn and hidimstat or, with groups, against the model's predict."""
    n_repeats = sized(n_repeats, 1)
    measure = measure or ("classif.logloss" if is_classifier(work.model) else "regr.mse")

    def ours() -> pd.DataFrame:
        method = xp.PFI(
            work.task(), work.model, measure, "all_test", groups=groups, n_repeats=n_repeats
        )
        return method.compute().importance()

    if groups:
        return race(ours, its_predict=work.predict_time(n_repeats * len(groups)))
    others = {"scikit-learn": partial(peers.sklearn_pfi, work, measure, n_repeats)}
    if measure in ("regr.mse", "classif.logloss") and work.numeric:
        others["hidimstat"] = partial(peers.hidimstat_pfi, work, n_repeats)
    return race(ours, **others)


def slow_pfi(work: Workload, n_repeats: int = 10) -> Row:
    """Race PFI against scikit-learn, whose time is scaled up from two repeats."""
    theirs = seconds(partial(peers.sklearn_pfi, work, "regr.mse", 2))
    theirs *= (1 + n_repeats * work.p) / (1 + 2 * work.p)
    return against(xp.PFI, work, {"n_repeats": n_repeats}, **{"scikit-learn": theirs})


def survival_pfi(n_repeats: int = 30) -> Row:
    """Race PFI on scikit-survival's forest against scikit-learn, scaled up from one repeat."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    task = xp.tsk("rotterdam")
    frame = task.data().sample(frac=sized(1, 0.05), random_state=0)
    X = pd.get_dummies(frame[task.feature_names], drop_first=True, dtype=float)
    time, event = (frame[name] for name in task.target_names)
    y, n = Surv.from_arrays(event == 1, time), len(X) * 3 // 4
    model = RandomSurvivalForest(sized(100, 2), min_samples_leaf=15).fit(X[:n], y[:n])
    theirs = seconds(
        partial(permutation_importance, model, X[n:], y[n:], n_repeats=1, n_jobs=count_threads())
    )
    method = partial(xp.PFI, learner=model, resampling="all_test", n_repeats=n_repeats)
    return race(
        lambda: method(xp.as_task_surv(X[n:], y[n:])).compute().importance(),
        **{"scikit-learn": theirs * (1 + n_repeats * X.shape[1]) / (1 + X.shape[1])},
    )


def against(kind: Any, work: Workload, settings: Row, **others: Callable[[], Any] | float) -> Row:
    """Race a method with some settings against given calls."""
    method = partial(kind, learner=work.model, resampling="all_test", **settings)
    return race(lambda: method(work.task()).compute().importance(), **others)


def black_box(work: Workload) -> Row:
    """Race PFI against just predicting as many rows."""
    return against(xp.PFI, work, {"n_repeats": 50}, its_predict=work.predict_time(50 * work.p))


def conditional(kind: Any, sampler: Any, work: Workload, **arguments: Any) -> Callable[[], Any]:
    """Return the call of a conditional method whose sampler learns from the training rows."""

    def ours() -> pd.DataFrame:
        fitted = sampler(work.task(training=True))
        return (
            kind(work.task(), work.model, None, "all_test", sampler=fitted, **arguments)
            .compute()
            .importance()
        )

    return ours


def cfi(sampler: Any, work: Workload, **others: Any) -> Row:
    """Race CFI against stated times, or else against hidimstat."""
    others = others or {"hidimstat": partial(peers.hidimstat_cfi, work, sized(50, 1))}
    return race(conditional(xp.CFI, sampler, work, n_repeats=50), **others)


def bare_fits(work: Workload, left_outs: list[Any], folds: int) -> None:
    """Fit and predict without each of some sets of columns, with nothing around it."""
    X, y = work.X.to_numpy(), work.y.to_numpy()
    for fold in range(folds):
        test = np.arange(len(X)) % folds == fold
        for left_out in left_outs:
            kept = np.delete(X, left_out, axis=1)
            clone(work.model).fit(kept[~test], y[~test]).predict(kept[test])


def loco(work: Workload, learner: Any, folds: int, **others: Any) -> Row:
    """Race LOCO on all rows against stated times, or else against its bare fits."""
    others = others or {"its fits": partial(bare_fits, work, [[], *range(work.p)], folds)}
    return race(
        lambda: xp.LOCO(work.whole(), learner, None, folds).compute().importance(), **others
    )


def closed_form(work: Workload) -> Row:
    """Race LOCO of least squares against its bare fits, scaled up from two features."""
    fits = seconds(partial(bare_fits, work, [0, 1], 5)) * (work.p + 1) / 2
    return loco(work, "regr.lm", 5, its_fits=fits)


def resampling(model: str) -> Row:
    """Race `resample` over five folds against its bare fits."""
    work = workload(model)
    task, learner = work.whole(), clone(work.model)
    return race(
        lambda: xp.resample(task, learner, 5).aggregate(),
        its_fits=partial(bare_fits, work, [[]], 5),
    )


@cache
def million_rows() -> xp.LOCO:
    """Return LOCO of four features with a million test rows."""
    task = xp.sim_dgp_correlated(sized(1_010_000, 2020), random_state=1)
    return xp.LOCO(
        task, "regr.lm", None, xp.rsmp("holdout", ratio=1 / 101), random_state=1
    ).compute()


def row_test(test: str) -> Row:
    """Time a row-wise test."""
    return {"xplainfi (s)": seconds(partial(million_rows().importance, ci_method="lei", test=test))}


def sage(model: str, classes: int) -> Row:
    """Race marginal SAGE at its defaults, and compare both sides with the exact values."""
    work = workload(model, classes=classes)
    measure = "classif.logloss" if classes else "regr.mse"
    # One seed gives one set of reference rows, which the peer gets too.
    method = partial(
        xp.MarginalSAGE, learner=work.model, measure=measure, resampling="all_test", random_state=1
    )
    exact = method(work.task(), estimator="exact").compute()
    truth, reference = exact.importance()["importance"].to_numpy(), exact.reference_data
    found: dict[str, Any] = {}

    def ours() -> None:
        found["our"] = method(work.task()).compute().importance()["importance"].to_numpy()

    def theirs() -> None:
        found["their"] = peers.sage_values(
            work, reference, 10 if model == "linear" else sized(None, 1)
        )

    row = race(ours, sage=theirs)
    return row | {
        f"{who} error (%)": 100 * np.abs(found[who] - truth).max() / np.ptp(truth) for who in found
    }


def marginal(work: Workload, **arguments: Any) -> Row:
    """Race marginal SAGE against predicting the rows that it stands for."""
    method = xp.MarginalSAGE(work.task(), work.model, None, "all_test", **arguments).compute()
    copies = method.budget["n_rows"].item() / len(work.X_test)
    return race(lambda: method.compute().importance(), its_predict=work.predict_time(copies))


def kernel(work: Workload) -> Row:
    """Race the kernel estimator of marginal SAGE against sage's, each until it has converged."""
    stopping = {"estimator": "kernel", "n_coalitions": sized(10**5, 512), "early_stopping": True}
    method = xp.MarginalSAGE(work.task(), work.model, None, "all_test", **stopping).compute()
    theirs = partial(peers.sage_values, work, method.reference_data, kernel=True)
    return race(lambda: method.compute().importance(), sage=theirs)


def spvim(work: Workload) -> Row:
    """Race exact SPVIM with its intervals against its bare fits."""
    method = xp.SPVIM(work.whole(), clone(work.model), None, 2)
    subsets = [[j for j in range(work.p) if k >> j & 1] for k in range(2**work.p - 1)]
    return race(
        lambda: method.compute().importance(ci_method="influence"),
        its_fits=partial(bare_fits, work, subsets, 2),
    )


def drawn(kind: Any, sampler: Any, work: Workload, copies: int, **arguments: Any) -> Row:
    """Race a conditional method against predicting as many rows, which needs no sampler."""
    return race(
        conditional(kind, sampler, work, **arguments), its_predict=work.predict_time(copies)
    )


def accessor(name: str, **arguments: Any) -> Row:
    """Time a table of a finished PFI."""
    work = workload("linear")
    method = xp.PFI(work.task(), work.model, None, "all_test").compute()
    return {"xplainfi (s)": seconds(partial(getattr(method, name), **arguments))}
