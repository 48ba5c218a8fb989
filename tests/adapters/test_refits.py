"""A refit never shifts a setting, swallows an error or keeps an old fit."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

import xplainfi as xp
from tests.adapters.test_boosters import catboost
from tests.support import (
    assert_close,
    binary_data,
    importances,
    regression_data,
)


def assert_loco_of_noise_is_zero(model):
    # Dropping the first column, which is noise, would move every other column up by one.
    rng = np.random.default_rng(0)
    noise, down, up = rng.normal(size=(3, 900))
    level = rng.integers(0, 8, 900)
    X = pd.DataFrame({"noise": noise, "level": level, "down": down, "up": up})
    task = xp.as_task_regr(X, 2 * (level % 2) - down + 2 * up + rng.normal(0, 0.3, 900))
    loco = importances(xp.LOCO(task, model, features=["noise"], random_state=1))
    assert loco["noise"] == pytest.approx(0, abs=0.2)


def test_loco_keeps_catboost_monotone_constraints_on_their_column():
    assert_loco_of_noise_is_zero(catboost(monotone_constraints="2:-1"))


def test_loco_keeps_lightgbm_cat_feature_on_its_column():
    model = lightgbm.LGBMRegressor(cat_feature=[1], n_estimators=60, n_jobs=1, verbose=-1)
    assert_loco_of_noise_is_zero(model)


def test_loco_keeps_interaction_constraints_in_a_grid_on_their_columns():
    booster = lightgbm.LGBMRegressor(n_estimators=60, n_jobs=1, verbose=-1)
    search = GridSearchCV(booster, {"interaction_constraints": [[[1], [2], [3]]]}, cv=2)
    assert_loco_of_noise_is_zero(search)


def test_loco_keeps_a_callable_selector_on_its_column():
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), lambda X: [1]), remainder="passthrough"
    )
    model = make_pipeline(encode, Ridge())
    assert_loco_of_noise_is_zero(model)


def test_a_refit_that_raises_gives_a_model_error():
    class FailsOnce(LinearRegression):
        n_fits = 0

        def fit(self, X, y):
            FailsOnce.n_fits += 1
            if FailsOnce.n_fits == 3:
                raise MemoryError("no room for this fit")
            return super().fit(X, y)

    task = xp.as_task_regr(*regression_data())
    with pytest.raises(xp.ModelError, match="no room for this fit"):
        xp.LOCO(task, FailsOnce(), random_state=1).compute()


def calibrated_frozen_forest():
    """Return a task whose target is noise, and a model whose frozen part has memorised it."""
    X, _ = regression_data(300)
    y = np.random.default_rng(1).integers(0, 2, len(X))
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    return xp.as_task_classif(X, y), CalibratedClassifierCV(FrozenEstimator(forest))


def test_a_calibrated_frozen_model_is_refused_under_several_folds():
    task, model = calibrated_frozen_forest()
    with pytest.raises(xp.InputError, match="frozen RandomForestClassifier"):
        xp.PFI(task, model, None, 3, n_repeats=3, random_state=1).compute()


def test_a_calibrated_frozen_model_is_refused_under_loco():
    task, model = calibrated_frozen_forest()
    with pytest.raises(xp.InputError, match="frozen RandomForestClassifier"):
        xp.LOCO(task, model, random_state=1).compute()


def test_loco_leaves_a_frozen_column_transformer_unchanged():
    X, y = regression_data()
    scale = make_column_transformer((StandardScaler(), ["a", "b"]), ("passthrough", ["c"])).fit(X)
    model = make_pipeline(FrozenEstimator(scale), Ridge())
    with pytest.raises(xp.InputError, match="frozen ColumnTransformer"):
        xp.LOCO(xp.as_task_regr(X, y), model, random_state=1).compute()
    assert [columns for _, _, columns in scale.transformers] == [["a", "b"], ["c"]]


def shops(n=900):
    """Return a task whose y rises with `up`, falls with `down`, and ignores the rest."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "shop": rng.choice(list("uvw"), n),
            "down": rng.uniform(1, 4, n),
            "up": rng.uniform(1, 4, n),
            "note": [f"word{i} word{j} word{k}" for i, j, k in rng.integers(9, size=(n, 3))],
        }
    )
    return xp.as_task_regr(X, 2 * X["up"] - X["down"] + rng.normal(0, 0.3, n))


def test_settings_behind_an_encoder_keep_their_columns():
    encode = make_column_transformer(
        (OneHotEncoder(), ["shop"]), ("passthrough", ["down", "up"]), sparse_threshold=0
    )
    booster = HistGradientBoostingRegressor(max_iter=40, monotonic_cst=[0, 0, 0, -1, 1])
    pipeline = make_pipeline(encode, booster)
    search = GridSearchCV(
        pipeline, {"columntransformer__onehotencoder__min_frequency": [1, 2]}, cv=2
    )
    for model in (pipeline, search):
        loco = importances(xp.LOCO(shops(), model, random_state=1))
        assert_close(loco, {"shop": 0, "down": 0.75, "up": 3, "note": 0}, share=0.12)


def test_a_setting_that_would_shift_is_refused():
    booster = lightgbm.LGBMRegressor(interaction_constraints=[[1], [2]], verbose=-1)
    model = make_pipeline(FunctionTransformer(pd.get_dummies), booster)
    with pytest.raises(xp.InputError, match="3 columns instead of 5.*interaction_constraints"):
        xp.LOCO(shops().select(["shop", "down", "up"]), model, features="shop").compute()


def test_transformers_that_fail_on_a_constant():
    words = make_pipeline(TfidfVectorizer(max_df=0.9), TruncatedSVD(5))
    head = make_column_transformer(
        (words, "note"), ("drop", ["shop"]), remainder=PowerTransformer("box-cox")
    )
    loco = importances(xp.LOCO(shops(), make_pipeline(head, Ridge()), random_state=1))
    assert_close(loco, {"shop": 0, "down": 0.75, "up": 3, "note": 0}, share=0.12)


@pytest.mark.parametrize(
    "model",
    [QuadraticDiscriminantAnalysis(), LogisticRegression(fit_intercept=False), SVC(), GaussianNB()],
    ids=lambda model: type(model).__name__,
)
def test_a_model_to_which_a_constant_matters_loses_the_column(model):
    X, y = binary_data(cut=1)
    loco = xp.LOCO(xp.as_task_classif(X + 1, y), model, "classif.ce").compute()
    train, test = loco.resampling.train_set(0), loco.resampling.test_set(0)
    for name, found in zip(X, loco.scores()["classif.ce_post"], strict=True):
        rest = X.drop(columns=name) + 1
        refit = clone(model).fit(rest.iloc[train], y[train])
        assert found == pytest.approx(1 - refit.score(rest.iloc[test], y[test]))


@pytest.mark.filterwarnings("ignore:.*refitted from its settings")
@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
def test_a_fitted_model_is_refitted_on_its_own_columns_and_categories(library):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.integers(0, 40, 3000), "up": rng.normal(size=3000)})
    y = 2 * (X["level"] % 2) + X["up"]
    if library == "lightgbm":
        model = lightgbm.LGBMRegressor(num_leaves=3, monotone_constraints=[0, 1], verbose=-1)
        model.set_params(min_data_per_group=5).fit(X, y, categorical_feature=[0])
    else:
        model = catboost(depth=2, monotone_constraints=[0, 1], one_hot_max_size=2)
        model.fit(X, y, cat_features=[0])
    loco = xp.LOCO(xp.as_task_regr(X[["up", "level"]], y), model, random_state=1)
    assert_close(importances(loco), {"up": 1, "level": 1}, share=0.2)


def test_whatever_keeps_an_old_fit_is_refused():
    X, y = regression_data()
    fitted = Ridge().fit(X, y)
    for model, cause in [
        (StackingRegressor([("old", fitted)], cv="prefit"), "prefit"),
        (make_pipeline(SelectFromModel(fitted, prefit=True), Ridge()), "prefit"),
        (GridSearchCV(Pipeline([("m", Ridge())]), {"m": [FrozenEstimator(fitted)]}), "frozen"),
        (make_pipeline(FunctionTransformer(fitted.predict), Ridge()), "fitted Ridge"),
    ]:
        with pytest.raises(xp.InputError, match=cause):
            xp.resample(xp.as_task_regr(X, y), model, 3)


def test_refits_with_decision_values():
    task = xp.as_task_classif(*binary_data())
    found, right = (
        importances(xp.SPVIM(task, model, measure, random_state=1))
        for model, measure in [(LinearSVC(), "roc_auc"), (LogisticRegression(), "classif.auc")]
    )
    assert_close(found, right, share=0.02)
