"""The fast evaluators against the black box, and the black box against plain calls."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

from tests.support import mixed_frame, task_of
from xplainfi import PFI, MarginalReferenceSampler, as_task_classif, as_task_regr, xplain_opt

FEW = {"n_estimators": 8, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 3, "min_data_per_group": 3}
HIST = {"max_iter": 8, "min_samples_leaf": 3}
TREES = [
    DecisionTreeRegressor(),
    DecisionTreeClassifier(min_samples_leaf=6),
    en.RandomForestRegressor(**FEW),
    en.RandomForestClassifier(4, random_state=0),
    en.RandomForestClassifier(3, min_samples_leaf=4, random_state=0),
    en.ExtraTreesRegressor(**FEW),
    en.ExtraTreesClassifier(**FEW),
    en.HistGradientBoostingRegressor(**HIST),
    en.HistGradientBoostingRegressor(loss="poisson", early_stopping=True, **HIST),
    en.HistGradientBoostingClassifier(**HIST),
    XGBRegressor(**FEW),
    XGBRegressor(objective="count:poisson", **FEW),
    XGBRegressor(missing=0, **FEW),
    XGBRegressor(booster="dart", rate_drop=0.3, **FEW),
    XGBRFRegressor(**FEW),
    XGBClassifier(**FEW),
    LGBMRegressor(**LIGHT),
    LGBMRegressor(zero_as_missing=True, **LIGHT),
    LGBMRegressor(reg_sqrt=True, **LIGHT),
    LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **LIGHT),
    LGBMClassifier(sigmoid=2.0, **LIGHT),
]
COMPLETE_ONLY = [
    en.GradientBoostingRegressor(n_iter_no_change=1, n_estimators=500, learning_rate=0.5),
    en.GradientBoostingClassifier(**FEW),
]
LINEAR = [
    lm.LinearRegression(),
    lm.Lasso(0.05),
    lm.PoissonRegressor(),
    lm.TweedieRegressor(link="identity"),
    lm.TweedieRegressor(power=1.5),
    lm.LogisticRegression(max_iter=500),
    lm.RidgeClassifier(),
    LinearSVC(),
]


def measures_for(model, n_classes):
    if not n_classes:
        return ["regr.mse", "regr.srho"]
    area = "classif.auc" if n_classes == 2 else "classif.mauc_aunu"
    return ["classif.ce"] + ["classif.logloss", area] * hasattr(model, "predict_proba")


def assert_same_as_black_box(task, model, evaluator, n_repeats=5, **arguments):
    measures, results = measures_for(model, task.n_classes), []
    for fast in (True, False):
        xplain_opt(fast_paths=fast, debug=True)
        method = PFI(
            task, model, measures, "all_test", n_repeats=n_repeats, random_state=1, **arguments
        )
        results.append(method.compute())
    assert [result.evaluator for result in results] == [evaluator, "black box"]
    tolerance = 1e-5 if "xgb" in repr(model).lower() else 1e-9
    for measure in measures:
        fast, slow = (result.scores(measure=measure) for result in results)
        pd.testing.assert_frame_equal(fast, slow, rtol=0, atol=tolerance)
    return results[0]


def fit_and_task(model, frame, test_frame, n_classes):
    """Fit on one frame and return a task of the other, cutting `y` into classes if asked."""
    cuts = np.quantile(frame["y"], np.arange(1, n_classes) / max(n_classes, 1))
    y, test_y = (
        np.digitize(f["y"], cuts) if n_classes else f["y"].abs() for f in (frame, test_frame)
    )
    make = as_task_classif if n_classes else as_task_regr
    return clone(model).fit(frame.drop(columns="y"), y), make(test_frame.assign(y=test_y), "y")


def class_counts(model):
    return [2, 3] if is_classifier(model) else [0]


def grid_frame(seed, step, missing):
    """Values on a grid. With half the step, test rows sit exactly on the midpoints."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, round(0.8 / step), (200, 4)) * step
    y = X @ [3, -2, 1, 0] + rng.normal(0, 0.3, 200)
    X = np.nextafter(X, X + rng.integers(-1, 2, X.shape) * (step < 0.1) * (X != 0))
    X[rng.random(X.shape) < missing] = np.nan
    return pd.DataFrame(X, columns=list("abcd")).assign(y=y)


@pytest.mark.parametrize("model", TREES + COMPLETE_ONLY, ids=lambda model: type(model).__name__)
def test_trees_on_thresholds_and_missing_values(model):
    missing = 0 if model in COMPLETE_ONLY else [0.1, 0, 0.1, 0]
    for n_classes in class_counts(model):
        frames = grid_frame(0, 0.1, missing), grid_frame(1, 0.05, np.max(missing))
        fitted, task = fit_and_task(model, *frames, n_classes)
        assert_same_as_black_box(task, fitted, "tree ensemble")


def test_the_exponential_loss():
    model = en.GradientBoostingClassifier(loss="exponential", **FEW)
    fitted, task = fit_and_task(model, grid_frame(0, 0.1, 0), grid_frame(1, 0.05, 0), 2)
    assert_same_as_black_box(task, fitted, "tree ensemble")


@pytest.mark.parametrize("model", LINEAR, ids=lambda model: type(model).__name__)
def test_linear_models_keep_ties_between_equal_rows(model):
    for n_classes in class_counts(model):
        fitted, task = fit_and_task(model, grid_frame(0, 0.4, 0), grid_frame(1, 0.4, 0), n_classes)
        assert_same_as_black_box(task, fitted, "linear")


def test_a_linear_classifier_on_its_boundary():
    frame = grid_frame(0, 0.1, 0)
    model, task = fit_and_task(lm.LogisticRegression(), frame, frame, 2)
    model.coef_, model.intercept_ = np.array([[1.0, -1, 0, 0]]), np.zeros(1)
    xplain_opt(fast_paths=True)
    pfi = PFI(task, model, "classif.ce", "all_test", features="c").compute()
    assert pfi.evaluator == "linear"
    np.testing.assert_array_equal(
        pfi.predictions["prediction"][0].response, frame["a"] > frame["b"]
    )


@pytest.mark.parametrize(
    "model",
    [
        en.HistGradientBoostingRegressor(**HIST),
        en.HistGradientBoostingClassifier(**HIST),
        XGBRegressor(enable_categorical=True, max_cat_to_onehot=1, **FEW),
        XGBClassifier(enable_categorical=True, **FEW),
        LGBMRegressor(max_cat_to_onehot=1, **LIGHT),
        LGBMClassifier(**LIGHT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_native_categories_are_matched_by_label(model):
    frame = mixed_frame(missing=True).astype({"word": "category", "count": "category"})
    test = mixed_frame(seed=1, missing=True).query("colour != 'blue' and count < 6")
    test["colour"] = test["colour"].cat.set_categories(["red", "grün", "green"])
    if "XGB" in repr(model):  # XGBoost itself cannot match labels that are not ASCII.
        for each in (frame, test):
            each["colour"] = each["colour"].cat.rename_categories({"grün": "gruen"})
    test["count"] = test["count"].astype("category")
    if "XGB" not in repr(model):
        test.loc[test.index[:20], "word"] = "unseen"
    for n_classes in class_counts(model):
        fitted, task = fit_and_task(model, frame, test, n_classes)
        assert_same_as_black_box(task, fitted, "tree ensemble")


def test_early_stopped_and_native_boosters():
    frame, test = grid_frame(0, 0.1, 0), grid_frame(1, 0.05, 0)
    X, y, held = frame.drop(columns="y"), frame["y"], (test.drop(columns="y"), test["y"])
    stopped = XGBRegressor(early_stopping_rounds=3).fit(X, y, eval_set=[held], verbose=False)
    light = LGBMRegressor(n_estimators=500, verbose=-1)
    light.fit(X, y, eval_X=held[0], eval_y=held[1], callbacks=[lightgbm.early_stopping(3)])
    native = xgboost.train({}, xgboost.DMatrix(X, y), 5)
    for model in (stopped, stopped.get_booster(), native, light, light.booster_):
        assert_same_as_black_box(as_task_regr(test, "y"), model, "tree ensemble")


NUMBERS, LEVELS = ["real", "count", "noise"], ["colour", "word"]


def columns(numeric, nominal, **settings):
    numeric = make_pipeline(SimpleImputer(add_indicator=True), numeric)
    return make_column_transformer((numeric, NUMBERS), (nominal, LEVELS), **settings)


HEADS = [
    columns(pre.StandardScaler(), pre.OneHotEncoder(), remainder="passthrough"),
    columns(pre.MinMaxScaler(), pre.OneHotEncoder(drop="first"), sparse_threshold=1),
    columns(pre.SplineTransformer(), pre.OneHotEncoder(max_categories=3, drop="if_binary")),
    columns(pre.PowerTransformer(), pre.OrdinalEncoder(encoded_missing_value=-1)).set_output(
        transform="pandas"
    ),
    columns(make_union(pre.Binarizer(), pre.FunctionTransformer(np.sin)), pre.TargetEncoder()),
    make_pipeline(columns("passthrough", pre.OneHotEncoder()), SelectKBest(f_regression, k=6)),
    make_column_transformer((CountVectorizer(analyzer="char"), "word"), ("passthrough", [1, 5])),
]


@pytest.mark.parametrize("head", HEADS, ids=range(len(HEADS)))
@pytest.mark.parametrize(
    ("last", "evaluator"),
    [
        (lm.Ridge(), "linear"),
        (en.RandomForestRegressor(**FEW), "tree ensemble"),
        (XGBRegressor(**FEW), "tree ensemble"),
    ],
    ids=["ridge", "forest", "xgboost"],
)
def test_pipelines_reach_the_fast_evaluators(head, last, evaluator):
    frames = mixed_frame(missing=True), mixed_frame(100, seed=1, missing=True)
    fitted, task = fit_and_task(make_pipeline(head, last), *frames, 0)
    assert_same_as_black_box(task, fitted, evaluator)
    groups = {"a": ["real", "colour"], "b": ["colour", "flag"], "c": "word"}
    sampler = MarginalReferenceSampler(task)
    assert_same_as_black_box(
        task, FrozenEstimator(fitted), evaluator, groups=groups, sampler=sampler
    )


class Shifted(lm.LinearRegression):
    def predict(self, X):
        return super().predict(X) + (X["a"] > 0.74)


@pytest.mark.parametrize(
    "model",
    [
        Shifted(),
        make_pipeline(PCA(), lm.Ridge()),
        make_pipeline(pre.FunctionTransformer(lambda X: X.assign(a=X["a"] * X["b"])), lm.Ridge()),
        SVR(kernel="poly"),
        LGBMRegressor(linear_tree=True, **LIGHT),
        XGBRegressor(booster="gblinear"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_stay_black_boxes(model):
    fitted, task = fit_and_task(model, grid_frame(0, 0.1, 0), grid_frame(1, 0.05, 0), 0)
    assert_same_as_black_box(task, fitted, "black box")


@given(st.integers(2, 90), st.integers(1, 20), st.integers(1, 70), st.integers(0, 99))
def test_any_shape_of_work(n, p, n_repeats, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 60, p))
    forest = en.RandomForestRegressor(3, random_state=seed).fit(X[n:], X[n:].sum(axis=1))
    assert_same_as_black_box(as_task_regr(X[:n], X[:n, 0]), forest, "tree ensemble", n_repeats)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("key", ["regr.lm", "regr.rpart", "regr.nnet"])
def test_an_unchanged_row_has_a_loss_difference_of_exactly_zero(key, fast):
    xplain_opt(fast_paths=fast)
    frame = mixed_frame()
    losses = PFI(task_of(frame, "regr"), key, features="flag", n_repeats=50).compute().obs_loss()
    # A row either keeps its flag or gets the other, so it has at most two different losses.
    distinct = losses.groupby("row_ids")["obs_importance"].agg(lambda d: set(d.round(9)) - {0})
    assert distinct.map(len).max() == 1
    tiny = losses["obs_importance"].abs() < 1e-9
    assert tiny.mean() > 0.4
    assert (losses["obs_importance"][tiny] == 0).all()


def test_the_black_box_equals_plain_calls_and_survives_a_model_that_changes_its_input():
    frame, sizes = mixed_frame(40)[["real", "noise", "y"]].assign(id=np.arange(40.0)), []

    def model(X):
        sizes.append(len(X))
        X["real"] *= 2
        return X["real"] + X["id"]

    groups = {"g": ["real", "id"]}
    pfi = PFI(
        as_task_regr(frame, "y"), model, None, "all_test", groups=groups, batch_size=33
    ).compute()
    assert max(sizes) == 33
    for prediction in pfi.predictions["prediction"]:
        np.testing.assert_allclose(
            np.sort(prediction.response), np.sort(2 * frame["real"] + frame["id"])
        )


def test_the_evaluator_depends_on_the_job_and_not_on_what_ran_before():
    fitted, task = fit_and_task(en.RandomForestRegressor(**FEW), *[grid_frame(0, 0.1, 0)] * 2, 0)
    found = []
    for fast_paths in (True, "auto"):
        xplain_opt(fast_paths=fast_paths)
        found.append(PFI(task, fitted, None, "all_test").compute().evaluator)
    assert found == ["tree ensemble", "black box"]
