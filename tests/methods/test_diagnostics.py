"""`diagnostics()` and `correlated_groups`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import xplainfi as xp
from tests.support import mixed_frame


def diagnostics(method):
    return method.diagnostics().set_index("feature")


@pytest.mark.parametrize("method", [xp.CFI, xp.ConditionalSAGE])
def test_explained_is_the_squared_correlation(method):
    table = diagnostics(method(xp.sim_dgp_correlated(3000, r=0.9), "regr.lm"))
    np.testing.assert_allclose(table["explained"], [0.81, 0.81, 0, 0], atol=0.03)
    assert not table["flagged"].any()


def test_it_follows_the_conditioning_set_and_the_groups():
    task = xp.sim_dgp_correlated(3000, r=0.9)
    rfi = diagnostics(xp.RFI(task, "regr.lm", features=["x1", "x3"], conditioning_set="x3"))
    np.testing.assert_allclose(rfi["explained"], [0, 1], atol=0.02)
    grouped = diagnostics(xp.CFI(task, "regr.lm", groups=[["x1", "x2"], ["x1", "x3"]]))
    np.testing.assert_allclose(grouped["explained"], [0, 0.81 / 2], atol=0.03)


def test_it_says_why_an_important_feature_has_no_importance():
    frame = mixed_frame(600, missing=True).assign(shade=lambda f: f["word"].str.upper(), same=1)
    table = diagnostics(xp.CFI(xp.as_task_regr(frame, "y"), "regr.rpart", None, 3))
    assert table.loc[["word", "shade"], "explained"].tolist() == [1, 1]
    assert table.loc[["real", "colour", "flag"], "explained"].max() < 0.05
    assert np.isnan(table.loc["same", "explained"])


def test_it_flags_rs_default_sampler():
    task = xp.sim_dgp_correlated(3000, r=0.9)
    table = diagnostics(xp.CFI(task, "regr.lm", sampler=xp.ConditionalARFSampler(task)))
    assert table["flagged"].tolist() == [True, True, False, False]
    np.testing.assert_allclose(table["explained"][:2], 0.81, atol=0.06)


@pytest.mark.parametrize(
    ("sampler", "n_train"),
    [(xp.ConditionalResidualSampler, 300), (xp.ConditionalGaussianSampler, 2000)],
)
def test_it_flags_a_step_times_a_sine_that_the_sampler_misses(sampler, n_train):
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, n_train + 1000))
    X = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "x": 2 * (a > 0) * np.sin(2 * b) + e / 2})
    task, split = xp.as_task_regr(X, e), [(range(n_train), range(n_train, len(X)))]
    assert diagnostics(xp.CFI(task, "regr.lm", None, split, "x", sampler=sampler(task)))["flagged"][
        "x"
    ]


def test_a_right_sampler_is_rarely_suspected():
    p_values = []
    for _ in range(100):
        task = xp.sim_dgp_correlated(900, r=0.8)
        cfi = xp.CFI(task, "regr.lm", features="x1", sampler=xp.ConditionalGaussianSampler(task))
        p_values.append(cfi.diagnostics()["p_value"][0])
    assert (
        stats.binomtest(int(np.sum(np.array(p_values) < 0.05)), 100, 0.05, "greater").pvalue > 0.01
    )


@pytest.mark.parametrize("resampling", ["oob", "all_test", "subsampling", "bootstrap"])
def test_other_resamplings(resampling):
    task, learner = xp.sim_dgp_correlated(600, r=0.9), xp.lrn("regr.ranger", num_trees=50)
    learner = (lambda X: X["x1"]) if resampling == "all_test" else learner
    table = diagnostics(xp.CFI(task, learner, None, resampling))
    np.testing.assert_allclose(table["explained"], [0.81, 0.81, 0, 0], atol=0.06)


def test_too_few_rows_are_refused():
    with pytest.raises(xp.InputError, match='held-out rows.*"cv"'):
        xp.CFI(xp.tsk("mtcars"), "regr.lm").diagnostics()


def groups_of(X, **arguments):
    return list(xp.correlated_groups(xp.as_task_regr(X, np.zeros(len(X))), **arguments).values())


def test_groups_of_every_type():
    rng, n = np.random.default_rng(0), 2000
    a, b, c, d, e, f = rng.normal(size=(6, n))
    zip_code = rng.integers(300, size=n)
    X = pd.DataFrame(
        {
            "a": a,
            "alone": f,
            "skewed": np.where(rng.random(n) < 0.1, np.nan, np.exp(-3 * a)),
            "band": pd.qcut(a, 4).astype(str),
            "b": b,
            "square": b**2,
            "zip": zip_code.astype(str),
            "state": pd.Categorical(zip_code % 7),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(c, "D"),
            "late": c > 0,
            "id": [f"row{i}" for i in range(n)],
            "constant": 1,
            "empty": np.nan,
            "lists": [[1]] * n,
        }
    )
    parts = pd.DataFrame({"d": d, "e": e, "g": rng.normal(size=n), "h": rng.normal(size=n)})
    dummies = pd.get_dummies(rng.integers(6, size=n), prefix="is", drop_first=True)
    assert groups_of(X.join(parts).assign(total=parts.sum(axis=1)).join(dummies)) == [
        ["a", "skewed", "band"],
        ["alone"],
        ["b", "square"],
        ["zip", "state"],
        ["day", "late"],
        *(["id"], ["constant"], ["empty"], ["lists"]),
        [*parts, "total"],
        list(dummies),
    ]


@given(st.floats(0.3, 0.9), st.sampled_from([-1, 1]))
def test_the_threshold_is_a_correlation(r, sign):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["a", "b"])
    X["b"] = sign * r * X["a"] + np.sqrt(1 - r**2) * X["b"]
    found = abs(X["a"].corr(X["b"]))
    assert [len(groups_of(X, threshold=found + step)) for step in (-0.02, 0.02)] == [1, 2]


def test_the_groups_are_ready_for_a_method():
    task = xp.sim_dgp_correlated(3000, r=0.95)
    table = xp.CFI(task, "regr.lm", groups=xp.correlated_groups(task)).compute().importance()
    assert table["feature"].tolist() == ["x1+x2", "x3", "x4"]
    np.testing.assert_allclose(table["importance"], [8, 2, 0], rtol=0.15, atol=0.01)
