import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from tests.support import (
    mixed_frame,
    numbers,
    reference,
    reference_frame,
    reference_splits,
    reference_task,
    values,
)
from xplainfi import LOCO, WVIM, InputError, XplainfiWarning, as_task_regr, lrn


@pytest.mark.parametrize("case", reference("wvim"), ids=lambda case: case["id"])
def test_equals_r(case):
    task = reference_task(case["data"])
    arguments = (
        task,
        case["learner"],
        case["measure"],
        reference_splits(case["split"], task),
        case["features"],
    )
    method = (
        LOCO(*arguments)
        if case["method"] == "LOCO"
        else WVIM(*arguments, case["groups"], case["direction"])
    )
    method.compute()
    close = (
        {"atol": 1e-7, "rtol": 1e-5}
        if "log_reg" in case["learner"]
        else {"atol": 1e-10, "rtol": 1e-8}
    )

    def check(found, expected, **tolerance):
        np.testing.assert_allclose(found, numbers(expected), **close | tolerance)

    scores = pd.DataFrame(case["scores"]).sort_values(["feature", "iter"])
    check(method.scores().iloc[:, 3], scores["baseline"])
    check(method.scores().iloc[:, 4], scores["post"])
    for relation in ("difference", "ratio"):
        check(method.scores(relation)["importance"], scores[relation])
    if "obs_loss" in case:
        found = method.obs_loss().sort_values(["feature", "row_ids"])
        expected = pd.DataFrame(case["obs_loss"]).sort_values(["feature", "row_id"])
        check(found.iloc[:, 3:].to_numpy().ravel(), expected.iloc[:, 2:].to_numpy())
    for call in case["importance"]:
        with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
            table = method.importance(**call["args"])
        expected, test = dict(call["result"]), call["args"].get("test")
        assert table["feature"].tolist() == expected.pop("feature")
        if "importance_scaled_by_largest_mean" in call:
            expected["importance"] = call["importance_scaled_by_largest_mean"]
        for column, wanted in expected.items():
            if column.startswith("conf_") and test == "binomial":
                continue  # R's interval is for a proportion; ours is checked with the sign test.
            if column.startswith("conf_") and test == "wilcoxon":
                check(table[column], wanted, atol=2e-4)
            elif column == "p_value" and test == "fisher":
                check(table[column], wanted, atol=0.05)
            else:
                check(table[column], wanted)


NUMBERS, LEVELS = ["real", "count", "flag", "noise"], ["colour", "word"]


def one_hot():
    return OneHotEncoder(drop="first", sparse_output=False)


@pytest.mark.parametrize(
    "head",
    [
        make_column_transformer((StandardScaler(), NUMBERS), (one_hot(), LEVELS)),
        make_column_transformer((one_hot(), [2, 3]), remainder="passthrough"),
        make_column_transformer((one_hot(), slice("colour", "word")), remainder=StandardScaler()),
        make_column_transformer(
            (one_hot(), [False, False, True, True, False, False]), remainder="passthrough"
        ),
        make_column_transformer(
            (one_hot(), make_column_selector(dtype_exclude=["number", "bool"])),
            remainder="passthrough",
        ),
        make_column_transformer((PCA(4), NUMBERS), (one_hot(), LEVELS)),
        FunctionTransformer(
            lambda X: np.column_stack(
                [
                    X.iloc[:, [0, 1, 4, 5]],
                    X[LEVELS].astype(str).to_numpy()[:, [0, 0, 0, 1, 1]]
                    == np.array(["red", "blue", "green", "u", "v"]),
                ]
            ).astype(float)
        ),
        make_pipeline(
            ColumnTransformer(
                [("s", StandardScaler(), NUMBERS)],
                remainder="passthrough",
                verbose_feature_names_out=False,
            ).set_output(transform="pandas"),
            make_column_transformer((one_hot(), LEVELS), remainder="passthrough"),
        ),
    ],
    ids=["names", "positions", "slice", "mask", "selector", "pca", "function", "twice"],
)
@pytest.mark.parametrize("direction", ["leave-out", "leave-in"])
def test_a_pipeline_that_selects_columns_does_without_some(head, direction):
    task, pipeline = as_task_regr(mixed_frame(), "y"), make_pipeline(head, LinearRegression())
    found, expected = (
        values(WVIM(task, learner, direction=direction, random_state=1).compute())
        for learner in (pipeline, "regr.lm")
    )
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_wrapped_pipelines_and_per_column_settings():
    task = as_task_regr(mixed_frame(), "y")
    head = make_column_transformer(("passthrough", ["real"]), (one_hot(), ["colour"]))
    pipeline = make_pipeline(head, LinearRegression())
    expected = values(LOCO(task, pipeline, random_state=1).compute())
    assert (expected[[1, 3, 4, 5]] == 0).all()
    search = GridSearchCV(pipeline, {"linearregression__fit_intercept": [True]}, cv=2)
    np.testing.assert_allclose(values(LOCO(task, search, random_state=1).compute()), expected)
    stack = StackingRegressor([("a", pipeline)], cv=2)
    np.testing.assert_allclose(
        values(LOCO(task, stack, random_state=1).compute()), expected, atol=0.1
    )
    booster = HistGradientBoostingRegressor(max_iter=20, categorical_features=[2, 3])
    assert values(LOCO(task, booster).compute()).argmax() == 0


def test_with_no_feature_left_the_featureless_learner_stands_in():
    task = reference_task("binary").select("x1")
    loco = LOCO(task, LogisticRegression(), "classif.logloss").compute()
    train, test = (
        task.truth(rows) == "pos"
        for rows in (loco.resampling.train_set(0), loco.resampling.test_set(0))
    )
    expected = -np.log(np.where(test, train.mean(), 1 - train.mean())).mean()
    assert loco.scores()["classif.logloss_post"].item() == pytest.approx(expected)


def test_repeats_refit_with_other_seeds_whatever_n_jobs():
    forest = lrn("regr.ranger", num_trees=3)
    serial, parallel = (
        LOCO(
            reference_task("regr"), forest, None, 3, n_repeats=2, n_jobs=n_jobs, random_state=1
        ).compute()
        for n_jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial.scores(), parallel.scores(), check_exact=True)
    assert serial.scores()["regr.mse_post"].nunique() == 24
    assert list(serial.predictions) == ["iter_rsmp", "iter_repeat", "feature", "prediction"]


def test_fitted_learners():
    frame, task = reference_frame("regr"), reference_task("regr")
    fitted = LinearRegression().fit(frame.iloc[:9, :4], -frame["y"][:9])
    with pytest.warns(XplainfiWarning, match="refitted from its settings"):
        loco = LOCO(task, fitted, random_state=1)
    np.testing.assert_allclose(
        values(loco.compute()), values(LOCO(task, "regr.lm", random_state=1).compute())
    )
    for fixed in (FrozenEstimator(fitted), fitted.predict):
        with pytest.raises(InputError, match="can only predict"):
            LOCO(task, fixed)
