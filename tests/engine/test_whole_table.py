"""Models that read neighbouring rows, or the index."""

from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xplainfi as xp
from tests.support import (
    assert_close,
    importances,
    pfi,
    regression_data,
    sklearn_pfi,
)


def rolling_mean_model(n):
    """Return X, y and a fitted pipeline, where y = 5 * (mean of the last five a) + b."""
    X, _ = regression_data(n)
    smooth = FunctionTransformer(lambda Z: Z.assign(a=Z["a"].rolling(5, min_periods=1).mean()))
    y = 5 * smooth.transform(X)["a"] + X["b"]
    return X, y, make_pipeline(smooth, Ridge()).fit(X, y)


def test_pfi_of_a_rolling_mean_pipeline_equals_scikit_learns_on_many_rows():
    X, y, model = rolling_mean_model(9000)
    assert_close(pfi(xp.as_task_regr(X, y), model), sklearn_pfi(model, X, y), share=0.05)


def test_sage_of_a_rolling_mean_pipeline_is_refused():
    X, y, model = rolling_mean_model(600)
    task = xp.as_task_regr(X, y)
    for method in (xp.MarginalSAGE, xp.ConditionalSAGE):
        with pytest.raises(xp.InputError, match="depends on other rows"):
            method(task, model, None, "all_test", estimator="exact").compute()


READERS = {
    "lag": lambda X: X["a"].shift(1).fillna(0) + X["b"],
    "batch mean": lambda X: X["a"] - X["a"].mean() + X["b"],
    "rank": lambda X: X["a"].rank(pct=True) + X["b"],
    "position": lambda X: np.arange(len(X)) / 100 + X["b"],
    "fixed length": lambda X: np.linspace(0, 1, 600) * X["a"].to_numpy(),
    "copies": lambda X: X.groupby("c")["a"].transform("size") * X["b"],
}


@pytest.mark.parametrize("name", READERS)
def test_pfi_is_that_of_one_call_per_shuffled_table(name):
    X, y = regression_data()
    model = READERS[name]
    method = xp.PFI(xp.as_task_regr(X, y), model, None, "all_test", n_repeats=2, random_state=1)
    assert method.compute().evaluator == "whole table"
    # A model that returns its column shows the shuffles that this seed gives.
    for feature in X:
        spy = xp.PFI(
            method.task,
            itemgetter(feature),
            None,
            "all_test",
            feature,
            None,
            n_repeats=2,
            random_state=1,
        )
        found = method.predictions.query("feature == @feature")["prediction"]
        for shuffled, prediction in zip(
            spy.compute().predictions["prediction"], found, strict=True
        ):
            right = model(X.assign(**{feature: shuffled.response}))
            np.testing.assert_allclose(prediction.response, right)


def test_batches_do_not_cut_the_neighbours_off():
    X, y, model = rolling_mean_model(600)
    method = xp.PFI(xp.as_task_regr(X, y), model, None, "all_test", batch_size=50).compute()
    np.testing.assert_allclose(method.resample_result.prediction().response, model.predict(X))


def test_splits_must_keep_the_neighbours_and_tests_need_independent_rows():
    X, y, model = rolling_mean_model(900)
    task = xp.as_task_regr(X, y)
    for method in (xp.PFI, xp.LOCO):
        with pytest.raises(xp.InputError, match="scattered rows"):
            method(task, clone(model)).compute()
    loco = xp.LOCO(task, clone(model), resampling=KFold(3), batch_size=20)
    assert_close(importances(loco), {"a": 5, "b": 1, "c": 0}, share=0.15)
    with pytest.raises(xp.InputError, match="independent rows"):
        loco.importance(ci_method="lei")
    centred = make_pipeline(FunctionTransformer(lambda Z: Z - Z.mean()), Ridge())
    assert xp.PFI(task, centred).compute().evaluator == "whole table"


def test_a_random_model_reads_no_neighbours():
    X, y = regression_data()
    rng = np.random.default_rng(0)
    sage = xp.MarginalSAGE(
        xp.as_task_regr(X, y),
        lambda Z: 2 * Z["a"] + Z["b"] + rng.normal(0, 0.05, len(Z)),
        resampling="all_test",
        estimator="exact",
    )
    assert_close(importances(sage), {"a": 4, "b": 1, "c": 0}, share=0.15)


def test_a_pipeline_that_reads_the_index_gets_it():
    X, y = regression_data()
    X.index = y.index = pd.date_range("2024-01-01", periods=len(X), freq="h")
    y += X.index.hour
    model = make_pipeline(FunctionTransformer(lambda Z: Z.assign(hour=Z.index.hour)), Ridge())
    task, right = xp.as_task_regr(X, y), {"a": 4, "b": 1, "c": 0}
    assert_close(importances(xp.LOCO(task, model, resampling=3)), right, share=0.15)
    assert xp.resample(task, model, "holdout").aggregate() < 0.4
    model.fit(X, y)
    assert_close(pfi(task, model), sklearn_pfi(model, X, y))
    sage = xp.MarginalSAGE(task, model, None, "all_test", estimator="exact")
    assert_close(importances(sage), right, share=0.15)
    np.testing.assert_allclose(
        xp.as_learner(model).predict_newdata(X[:9], task).response, model.predict(X[:9])
    )
