"""Refits in closed form equal real refits, and are used only where they can."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import xplainfi as xp
from tests.support import values


def assert_as_refitted(make):
    """Compare both ways, and return how many fits the closed form has left."""
    fits, fitted = [], xp.Learner.fitted
    xp.xplain_opt(fast_paths=False)
    expected = make().compute()
    xp.xplain_opt(fast_paths=None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xp.Learner, "fitted", lambda *given: fits.append(1) or fitted(*given))
        found = make().compute()
    scale = np.abs(values(expected)).max() + 1
    np.testing.assert_allclose(
        found.scores()["importance"], expected.scores()["importance"], atol=1e-8 * scale
    )
    return len(fits)


def frame(n=80):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)) * [1, 30, 0.1], columns=list("abc"))
    X = X.assign(total=X["a"] + X["c"], one=1.0, word=rng.choice(list("uvw"), n))
    X.loc[n - 1, "total"] += 2  # A test row in which the training rows' rule does not hold.
    return X.assign(
        y=X["a"] + X["b"] / 30 + (X["word"] == "u") + rng.normal(size=n), w=rng.integers(3, size=n)
    )


def encoded(model, numbers="passthrough"):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["word"]), remainder=numbers), model
    )


SPLIT = [(range(55), range(55, 80))]
METHODS = {
    "LOCO": (xp.LOCO, {}, 1),
    "groups": (
        xp.WVIM,
        {"groups": [["a", "total"], ["word", "c"], ["one"], ["a", "c", "total"]]},
        1,
    ),
    "leave-in": (xp.WVIM, {"direction": "leave-in"}, 2),
    "SPVIM": (xp.SPVIM, {}, 2),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weights", [[], "weights_learner"])
@pytest.mark.parametrize(
    "learner",
    [
        "regr.lm",
        encoded(LinearRegression()),
        encoded(Ridge(3.0), make_pipeline(SimpleImputer(), StandardScaler())),
    ],
    ids=["lm", "least squares", "ridge"],
)
def test_collinear_constant_and_encoded_columns(learner, weights, method):
    task, (kind, settings, n_fits) = (
        xp.as_task_regr(frame(), "y").set_col_roles("w", weights),
        METHODS[method],
    )
    assert assert_as_refitted(lambda: kind(task, learner, None, SPLIT, **settings)) == n_fits


@given(
    st.integers(4, 30),
    st.integers(3, 12),
    st.integers(1, 12),
    st.sampled_from([0, 0.5]),
    st.integers(0, 99),
)
def test_any_shape_and_rank(n, p, rank, alpha, seed):
    rng = np.random.default_rng(seed)
    X = np.vstack(
        [rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)), rng.normal(size=(6, p))]
    )
    task, model = (
        xp.as_task_regr(X, rng.normal(size=(n + 6, 2))),
        Ridge(alpha) if alpha else LinearRegression(),
    )
    assert_as_refitted(lambda: xp.LOCO(task, model, None, [(range(n), range(n, n + 6))]))


@pytest.mark.parametrize(
    ("learner", "n_fits"),
    [
        (make_pipeline(SplineTransformer(), Ridge()), 1),
        (RidgeCV(), 4),
        (Ridge(fit_intercept=False), 4),
        (LinearRegression(positive=True), 4),
        (GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, cv=2), 4),
        (make_pipeline(SelectKBest(f_regression, k=1), Ridge()), 4),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_a_left_out_column_would_change_is_refitted(learner, n_fits):
    task = xp.as_task_regr(frame()[["a", "b", "c", "y"]], "y")
    assert assert_as_refitted(lambda: xp.LOCO(task, learner, None, SPLIT)) == n_fits


def test_a_nearly_singular_design_is_left_to_the_solver():
    data = frame()[["a", "b", "y"]].assign(near=lambda X: X["a"] + 1e-7 * np.sin(X["b"]))
    task = xp.as_task_regr(data, "y")
    assert assert_as_refitted(lambda: xp.LOCO(task, LinearRegression(), None, SPLIT)) == 4
