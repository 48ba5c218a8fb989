"""Survival measures and learners, against mlr3proba, scikit-survival and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv import metrics
from sksurv.compare import compare_survival
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import nelson_aalen_estimator

import xplainfi as xp
from tests.support import reference
from xplainfi.base.survival import structured

R = reference("survival")
TRAIN, TEST = np.flatnonzero(np.arange(168) % 3 != 2), np.arange(2, 168, 3)


@pytest.mark.parametrize("case", R["cases"], ids=["efron", "breslow", "kaplan"])
def test_curves_and_scores_equal_mlr3probas(case):
    task = xp.tsk("lung")
    prediction = xp.lrn(case["key"], **dict(case["values"])).train(task, TRAIN).predict(task, TEST)
    np.testing.assert_allclose(prediction.survival([100, 365, 600])[:5], case["curves"], 1e-7)
    found = [prediction.score(xp.msr(s["key"], **dict(s["values"]))) for s in case["scores"]]
    # R works out the concordance in single precision.
    np.testing.assert_allclose(found, [s["score"] for s in case["scores"]], 2e-6)


def test_scores_equal_scikit_survivals_with_tied_times():
    frame = xp.tsk("rotterdam").data()[::5].drop(columns="size")
    frame["time"] = np.ceil(frame["time"] / 180).clip(upper=25)
    task = xp.as_task_surv(frame, "time", "status")
    y, train, test = (
        structured(frame["time"], frame["status"]),
        slice(0, None, 2),
        slice(1, None, 2),
    )
    learner = xp.as_learner(CoxPHSurvivalAnalysis()).train(task, task.row_ids[train])
    prediction, times = learner.predict(task, task.row_ids[test]), [2, 5, 9, 20]
    risk, curves = prediction.crank, prediction.survival(times).to_numpy()
    expected = [
        metrics.concordance_index_censored(y[test]["event"], y[test]["time"], risk)[0],
        metrics.concordance_index_ipcw(y[train], y[test], risk, tau=20)[0],
        metrics.integrated_brier_score(y[train], y[test], curves, times),
        metrics.brier_score(y[train], y[test], curves[:, 1], 5)[1][0],
    ]
    measures = [
        xp.msr("surv.cindex"),
        xp.msr("surv.cindex", weight_meth="G2", t_max=20),
        xp.msr("surv.graf", times=times),
        xp.msr("surv.graf", times=5),
    ]
    found = [prediction.score(each.configure(events_first=True)) for each in measures]
    np.testing.assert_allclose(found, expected, 1e-10)


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.booleans()), min_size=2, max_size=25))
def test_the_concordance_equals_a_count_of_all_pairs(rows):
    time, risk, weight, event = np.array([*rows, (0, 1, 1, 1), (9, 1, 1, 0)], dtype=float).T
    task = xp.as_task_surv(pd.DataFrame({"risk": risk, "w": weight}), time, event)
    task.set_col_roles("w", "weights_measure")
    prediction = xp.as_learner(lambda X: X["risk"]).predict(task)
    pairs = np.outer(event * weight, weight) * (time[:, None] < time)
    right = (risk[:, None] > risk) + 0.5 * (risk[:, None] == risk)
    assert prediction.score() == pytest.approx((pairs * right).sum() / pairs.sum())


def test_coxs_weights_count_like_copies_and_collinear_columns_do_no_harm():
    frame = xp.tsk("lung").data()
    counts = np.arange(len(frame)) % 3
    weighted = xp.as_task_surv(
        frame.assign(w=counts, twice=2 * frame["age"], one=1), event="status"
    )
    weighted.set_col_roles("w", "weights_learner")
    copied = xp.as_task_surv(frame.loc[frame.index.repeat(counts)], event="status")
    found, expected = (
        xp.lrn("surv.coxph", ties="breslow").train(task).predict_newdata(weighted.data())
        for task in (weighted, copied)
    )
    np.testing.assert_allclose(found.survival([200, 400]), expected.survival([200, 400]), 1e-6)


def test_a_survival_stump_has_the_best_log_rank_split_and_nelson_aalen_leaves():
    frame = xp.tsk("lung").data(cols=["time", "status", "age", "ph.karno"])[:70]
    frame["time"] //= 40
    task, y = xp.as_task_surv(frame, event="status"), structured(frame["time"], frame["status"])
    sides = [frame[name] <= cut for name in task.feature_names for cut in frame[name].unique()]
    sides = [side for side in sides if 3 <= side.sum() <= 67]
    best = max(sides, key=lambda side: compare_survival(y, side)[0]).to_numpy()
    settings = {"num_trees": 1, "mtry": 2, "max_depth": 1, "replace": False, "sample_fraction": 1}
    prediction = xp.lrn("surv.ranger", **settings).train(task).predict(task)
    for side in (best, ~best):
        times, hazard = nelson_aalen_estimator(y["event"][side], y["time"][side])
        curves = prediction.survival(times).to_numpy()[side]
        np.testing.assert_allclose(curves, np.tile(np.exp(-hazard), (side.sum(), 1)))


def test_the_forest_equals_rangers_within_monte_carlo_error():
    task, expected = xp.tsk("lung"), R["ranger"]
    learner = xp.lrn("surv.ranger", num_trees=3000, random_state=1).train(task, TRAIN)
    prediction = learner.predict(task, TEST[:5])
    assert np.mean(learner.model[-1].sizes_) == pytest.approx(expected["nodes"], rel=0.01)
    np.testing.assert_allclose(prediction.survival(365)[365], expected["survival_365"], atol=0.025)
    # A tree's risk has a standard deviation of about 45, so this is four standard errors.
    np.testing.assert_allclose(prediction.crank, expected["crank"], atol=4 * 45 / 3000**0.5)


@pytest.mark.parametrize("argument", ["time", "event"])
def test_an_unknown_column_is_reported_under_its_argument(argument):
    frame = pd.DataFrame({"x": [1, 2], "time": [5, 3], "event": [0, 1]})
    with pytest.raises(xp.InputError, match=f"In `{argument}`: Unknown column 'days'"):
        xp.as_task_surv(frame, **{argument: "days"})
