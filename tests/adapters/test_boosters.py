"""XGBoost, LightGBM and CatBoost: their columns, offsets, versions and early stopping."""

from functools import partial

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import xplainfi as xp
from tests.support import (
    assert_close,
    importances,
    pfi,
    regression_data,
    sklearn_pfi,
)

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
catboost = partial(CatBoostRegressor, iterations=40, learning_rate=0.2, **QUIET)


def test_fitted_catboost_is_explained():
    X, y = regression_data()
    model = catboost().fit(X, y)
    assert_close(pfi(xp.as_task_regr(X, y), model), sklearn_pfi(model, X, y))


def test_fitted_catboost_with_a_list_of_cat_features_is_explained():
    X, y = regression_data()
    X["kind"] = np.random.default_rng(1).choice(["u", "v", "w"], len(X))
    y += 3 * (X["kind"] == "u")
    model = catboost(cat_features=["kind"]).fit(X, y)
    assert_close(pfi(xp.as_task_regr(X, y), model), sklearn_pfi(model, X, y))


def test_fitted_catboost_gets_its_columns_by_name():
    X, y = regression_data()
    model = catboost().fit(X, y)
    assert_close(pfi(xp.as_task_regr(X[["c", "b", "a"]], y), model), sklearn_pfi(model, X, y))


def test_xgboost_with_early_stopping_can_be_refitted():
    task = xp.as_task_regr(*regression_data(3000))
    model = XGBRegressor(max_depth=3, early_stopping_rounds=3, n_jobs=1)
    actual = importances(xp.LOCO(task, model, resampling=3, random_state=1))
    assert_close(actual, {"a": 4, "b": 1, "c": 0}, share=0.2)


LIGHT = {"verbose": -1, "n_jobs": 1}
STOPPING = {
    "xgboost": XGBRegressor(n_estimators=999, early_stopping_rounds=3, n_jobs=1),
    "callback": XGBRegressor(
        n_estimators=999, callbacks=[xgboost.callback.EarlyStopping(rounds=3)]
    ),
    "lightgbm": lightgbm.LGBMRegressor(n_estimators=999, n_iter_no_change=3, **LIGHT),
    "catboost": catboost(iterations=999, learning_rate=0.5, early_stopping_rounds=3),
}


def rounds(model):
    if hasattr(model, "tree_count_"):
        return model.tree_count_
    return model.best_iteration_ if hasattr(model, "booster_") else model.best_iteration


@pytest.mark.parametrize("name", STOPPING)
def test_early_stopping_wherever_the_booster_stands(name):
    X, y = regression_data()
    task = xp.as_task_regr(X.assign(w=np.arange(600) % 2 + 1), y).set_col_roles(
        "w", "weights_learner"
    )
    booster = STOPPING[name]
    pipeline = Pipeline([("scale", StandardScaler()), ("boost", booster)])
    search = GridSearchCV(pipeline, {"boost__max_depth": [2, 3]}, cv=2)
    for model, find in [
        (booster, lambda fitted: fitted),
        (pipeline, lambda fitted: fitted[-1]),
        (search, lambda fitted: fitted.best_estimator_[-1]),
    ]:
        learner = xp.as_learner(model).train(task, range(400))
        assert 1 < rounds(find(learner.model)) < 500
        assert learner.predict(task, range(400, 600)).score("regr.rsq") > 0.8


def test_validation_rows_are_whole_groups_of_the_training_set():
    seen = {}

    class Watched(XGBRegressor):
        def fit(self, X, y, sample_weight=None, **arguments):
            seen.update(train=set(X["g"]), validation=set(arguments["eval_set"][0][0]["g"]))
            return super().fit(X, y, **arguments)

    X, y = regression_data()
    task = xp.as_task_regr(X.assign(g=X.index % 30), y).set_col_roles("g", add_to="group")
    xp.as_learner(Watched(early_stopping_rounds=2)).train(task, X.index[X.index % 30 < 20])
    assert len(seen["validation"]) == 4
    assert seen["train"] == set(range(20)) - seen["validation"]


def test_boosters_that_were_fitted_with_an_offset_are_refused_without_one():
    X, y = regression_data()
    counts, offset = np.round(np.exp(y / 4)), np.linspace(0, 1, len(X))
    classifier = lightgbm.LGBMClassifier(**LIGHT).fit(X, y > 0, init_score=offset)
    labelled = xp.as_task_classif(X, y > 0)
    for model in [
        lightgbm.LGBMRegressor(objective="poisson", **LIGHT).fit(X, counts, init_score=offset),
        lightgbm.LGBMRegressor(**LIGHT).fit(X, y, init_score=offset).booster_,
        classifier,
        catboost().fit(X, y, baseline=offset),
    ]:
        with pytest.raises(xp.InputError, match='roles="offset"'):
            xp.as_learner(model).predict(
                xp.as_task_regr(X, y) if model is not classifier else labelled
            )
    continued = catboost().fit(X, y, init_model=catboost().fit(X, y))
    assert xp.as_learner(continued).predict(xp.as_task_regr(X, y)).score("regr.rsq") > 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"subsample": 0.5, "subsample_freq": 1},
        {"scale_pos_weight": 3},
        {"boosting_type": "dart"},
        {"data_sample_strategy": "goss"},
        {"class_weight": "balanced"},
        {"learning_rate": 1},
    ],
)
def test_a_starting_score_of_zero_is_no_offset(settings):
    X, y = regression_data()
    balanced = y > y.median()
    for kind, task in [
        (lightgbm.LGBMClassifier, xp.as_task_classif(X, balanced)),
        (lightgbm.LGBMRegressor, xp.as_task_regr(X, 2 * balanced - 1)),
    ]:
        model = kind(n_estimators=30, **LIGHT, **settings).fit(X, task.truth())
        np.testing.assert_array_equal(xp.as_learner(model).predict(task).response, model.predict(X))


@pytest.mark.parametrize(
    ("package", "model"),
    [
        ("xgboost", "regr.xgboost"),
        ("xgboost", make_pipeline(StandardScaler(), XGBRegressor())),
        ("lightgbm", "regr.lightgbm"),
        ("lightgbm", lightgbm.LGBMRegressor()),
        ("catboost", catboost()),
    ],
)
def test_a_booster_that_is_too_old_is_refused(package, model, monkeypatch):
    monkeypatch.setattr(f"{package}.__version__", "1.0.0")
    with pytest.raises(xp.InputError, match=f"{package} 1.0.0 is too old.*pip install -U"):
        xp.PFI(xp.as_task_regr(*regression_data()), model).compute()


def test_a_native_booster_predicts_up_to_its_best_iteration():
    X, y = regression_data()
    booster = lightgbm.train(
        {"verbose": -1, "early_stopping_round": 20, "learning_rate": 0.5},
        lightgbm.Dataset(X[:300], y[:300]),
        valid_sets=lightgbm.Dataset(X[300:], y[300:]),
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    for fast_paths in (True, False):
        xp.xplain_opt(fast_paths=fast_paths)
        method = xp.PFI(xp.as_task_regr(X, y), booster, None, "all_test").compute()
        np.testing.assert_allclose(method.resample_result.prediction().response, booster.predict(X))


def test_catboost_refits_are_seeded_quiet_and_leave_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    task = xp.as_task_regr(*regression_data(100))
    loco = xp.LOCO(task, CatBoostRegressor(iterations=5), n_repeats=2, random_state=1).compute()
    assert loco.scores()["regr.mse_post"].nunique() == 6
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())
