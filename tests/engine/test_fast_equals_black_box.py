"""With one seed both paths see the same draws, so results and errors must be the same."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBRegressor

import xplainfi as xp
from tests.support import (
    assert_close,
    binary_data,
    importances,
    mixed_frame,
    pfi,
    regression_data,
)


def assert_fast_equals_black_box(compute, share):
    xp.xplain_opt(fast_paths=False)
    black_box = compute()
    xp.xplain_opt(fast_paths=True)
    assert_close(compute(), black_box, share)


def test_fast_path_equals_black_box_for_lightgbm_behind_an_object_array():
    def houses(n, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {
                "price": rng.normal(20, 4, n).round(1),
                "area": rng.normal(50, 9, n).round(1),
                "garden": rng.random(n) < 0.5,
                "town": rng.choice(["u", "v", "w"], n),
            }
        )
        return X, X["price"] + 0.3 * X["area"] + X["garden"] + rng.normal(size=n)

    # Passing booleans through beside floats makes the transformer return an object array.
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encode, lightgbm.LGBMRegressor(n_jobs=1, verbose=-1))
    model.fit(*houses(1500, seed=1))
    task = xp.as_task_regr(*houses(1000, seed=101))
    assert_fast_equals_black_box(lambda: pfi(task, model), share=1e-6)


def test_fast_path_equals_black_box_for_modified_huber():
    X, y = binary_data(500)
    model = SGDClassifier(loss="modified_huber", random_state=2).fit(100 * X, y)
    X, y = binary_data(500, seed=1)
    task = xp.as_task_classif(100 * X, y)
    assert_fast_equals_black_box(lambda: pfi(task, model, "classif.logloss"), share=1e-6)


@pytest.mark.filterwarnings("ignore:invalid value encountered in log")
def test_fast_path_raises_like_black_box_when_draws_turn_into_nan():
    X, y = regression_data()
    model = make_pipeline(FunctionTransformer(np.log), GradientBoostingRegressor(n_estimators=20))
    model.fit(np.exp(X), y)
    task = xp.as_task_regr(np.exp(X), y)
    sampler = xp.ConditionalGaussianSampler(task)  # Some of its draws are negative.
    for fast_paths in (False, True):
        xp.xplain_opt(fast_paths=fast_paths)
        cfi = xp.CFI(task, model, None, "all_test", sampler=sampler, n_repeats=2, random_state=1)
        with pytest.raises(xp.ModelError, match="NaN"):
            cfi.compute()


def test_fast_sage_equals_black_box_for_xgboost_with_a_large_target():
    X, y = regression_data()
    y += 1e6
    model = XGBRegressor(n_jobs=1).fit(X[:400], y[:400])
    task = xp.as_task_regr(X[400:], y[400:])
    assert_fast_equals_black_box(
        lambda: importances(xp.MarginalSAGE(task, model, None, "all_test", random_state=1)),
        share=0.01,
    )


def outcome(compute, fast_paths):
    xp.xplain_opt(fast_paths=fast_paths)
    try:
        return importances(compute())
    except xp.ModelError as error:
        return str(error).splitlines()[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        GradientBoostingRegressor(n_estimators=5),
        RandomForestRegressor(3),
        HistGradientBoostingRegressor(max_iter=5),
        XGBRegressor(n_estimators=5),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_drawn_value_that_the_test_rows_lack_is_taken_or_refused_alike(model, value):
    X, y = regression_data(200)
    model.fit(X, y)
    X.loc[:50, "a"] = value
    task = xp.as_task_regr(X, y)
    split = xp.rsmp("custom").instantiate(task, [range(100)], [range(100, 200)])
    shared = task, model, "regr.mae", split
    for compute in (
        lambda: xp.PFI(*shared, sampler=xp.MarginalReferenceSampler(task), random_state=1),
        lambda: xp.MarginalSAGE(*shared, ["a"], estimator="exact", random_state=1),
    ):
        fast, slow = outcome(compute, True), outcome(compute, False)
        assert fast == (slow if isinstance(slow, str) else pytest.approx(slow, rel=1e-5))


def test_a_step_that_refuses_a_drawn_level_fails_alike():
    frame = mixed_frame()[["word", "real", "y"]]
    encode = make_column_transformer((OneHotEncoder(), ["word"]), remainder="passthrough")
    model = make_pipeline(encode, Ridge()).fit(frame[["word", "real"]], frame["y"])
    other = xp.as_task_regr(frame.assign(word="new", real=-frame["real"]), "y")
    task, sampler = xp.as_task_regr(frame, "y"), xp.MarginalReferenceSampler(other)
    fast, slow = (
        outcome(lambda: xp.PFI(task, model, None, "all_test", sampler=sampler), fast_paths)
        for fast_paths in (True, False)
    )
    assert fast == slow
    assert "unknown categories" in fast


@pytest.mark.parametrize(
    ("model", "evaluator"),
    [
        (LinearSVC(), "linear"),
        (LinearDiscriminantAnalysis(), "linear"),
        (GradientBoostingClassifier(n_estimators=5), "tree ensemble"),
        (HistGradientBoostingClassifier(max_iter=5), "tree ensemble"),
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), "tree ensemble"),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["two", "three"])
def test_decision_values_take_the_fast_path(model, evaluator, cuts):
    X, latent = regression_data(200)
    task = xp.as_task_classif(X, np.digitize(latent, cuts))
    model.fit(X, task.truth())
    assert_fast_equals_black_box(lambda: pfi(task, model, metrics.hinge_loss), share=1e-9)
    assert xp.PFI(task, model, metrics.hinge_loss, "all_test").compute().evaluator == evaluator


def test_what_a_probe_could_miss_is_refused_by_its_settings(capsys):
    X, y = regression_data()
    patched = Ridge().fit(X, y)
    patched.predict = lambda Z: np.minimum(Ridge.predict(patched, Z), y.max() - 1)
    xp.xplain_opt(fast_paths=True, debug=True)
    for model, reason in [
        (lightgbm.LGBMRegressor(linear_tree=True, verbose=-1).fit(X, y), "linear_tree"),
        (patched, "replaced"),
    ]:
        method = xp.PFI(xp.as_task_regr(X, y), model, None, "all_test", n_repeats=1).compute()
        assert method.evaluator == "black box"
        assert reason in capsys.readouterr().err
