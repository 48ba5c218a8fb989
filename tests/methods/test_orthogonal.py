"""The orthogonal estimate, and `cpi` on cross-validation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Lasso

import xplainfi as xp
from xplainfi.inference.orthogonal import cross_validation_factor


def proxy_data(n=3000):
    """x stands in for z, which alone drives the target."""
    rng = np.random.default_rng(0)
    z, own, other = rng.normal(size=(3, n))
    return pd.DataFrame({"x": z + own, "z": z, "other": other}), rng


def blind_sampler(task):
    """A sampler that fails to condition, so that only the model of the target is right."""
    return xp.ConditionalResidualSampler(
        task, learner=DummyRegressor(), classifier=DummyClassifier()
    )


def cpi(method, **arguments):
    return method.compute().importance(ci_method="cpi", **arguments).iloc[0]


@pytest.mark.parametrize("resampling", ["holdout", "all_test"])
@pytest.mark.parametrize("measure", ["regr.mse", "regr.mae", xp.msr("regr.pinball", alpha=0.8)])
def test_a_wrong_sampler_does_not_bias_it_in_regression(resampling, measure):
    X, rng = proxy_data()
    task = xp.as_task_regr(X, X["z"].to_numpy() + rng.exponential(size=len(X)))
    row = cpi(
        xp.CFI(
            task, lambda Z: 1 + Z["x"] / 2, measure, resampling, "x", sampler=blind_sampler(task)
        )
    )
    assert row["importance"] > 5 * row["se"]
    assert abs(row["estimate"]) < 3 * row["se"]


@pytest.mark.parametrize("n_classes", [2, 4, 9])
@pytest.mark.parametrize("measure", ["classif.mbrier", "classif.logloss", "classif.acc"])
def test_a_wrong_sampler_does_not_bias_it_for_classes(n_classes, measure):
    X, rng = proxy_data(6000)
    y = pd.qcut(X["z"] + 0.3 * rng.normal(size=len(X)), n_classes, labels=False)
    task, learner = xp.as_task_classif(X, y.to_numpy()), xp.lrn("classif.lda", predict_type="prob")
    learner.train(task.clone().select(["x"]), range(4000))
    row = cpi(xp.CFI(task, learner, measure, features="x", sampler=blind_sampler(task)))
    assert row["importance"] > 4 * row["se"]
    assert abs(row["estimate"]) < 3 * row["se"]


def test_it_estimates_cfi_for_features_and_groups():
    X, rng = proxy_data(6000)
    task = xp.as_task_regr(X, X.sum(axis=1).to_numpy() + rng.normal(size=len(X)))
    groups = {"x": ["x"], "z": ["z"], "both": ["x", "z"]}
    table = xp.CFI(task, "regr.lm", groups=groups).compute().importance(ci_method="cpi")
    # Twice the variance of what is drawn, given the rest.
    assert (np.abs(table["estimate"] - [2, 1, 10]) < 3 * table["se"]).all()
    assert (table["se"] < 0.06 * table["estimate"]).all()


def test_it_estimates_cfi_under_the_brier_score():
    X, rng = proxy_data(6000)
    task = xp.as_task_classif(X, rng.random(len(X)) < expit(X["x"].to_numpy()))
    z, first, second = rng.normal(size=(3, 10**6))
    row = cpi(xp.CFI(task, xp.lrn("classif.log_reg", predict_type="prob"), features="x"))
    right = np.mean((expit(z + first) - expit(z + second)) ** 2)
    assert abs(row["estimate"] - right) < 3 * row["se"]


def test_a_better_model_than_ours_keeps_its_power():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("xabc"))

    def model(Z):
        return 0.1 * Z["x"] + 5 * np.sin(20 * Z["a"] * Z["b"])

    task = xp.as_task_regr(X, model(X).to_numpy() + rng.normal(0, 0.1, 300))
    assert cpi(xp.CFI(task, model, None, "all_test", "x"))["p_value"] < 1e-6


def test_rs_samplers_keep_the_plain_estimate():
    task = xp.sim_dgp_correlated(500)
    cfi = xp.CFI(task, "regr.lm", features="x1", sampler=xp.ConditionalGaussianSampler(task))
    row = cpi(cfi)
    gains = cfi.obs_loss().groupby("row_ids")["obs_importance"].mean()
    assert row["estimate"] == pytest.approx(gains.mean())
    assert row["statistic"] == pytest.approx(stats.ttest_1samp(gains, 0).statistic)


@pytest.mark.parametrize("change", [{"store_rows": False}, {"n_jobs": 2}, {"fast_paths": False}])
def test_it_does_not_depend_on_how_it_is_computed(change):
    def table(store_rows=True, n_jobs=None, fast_paths=True):
        xp.xplain_opt(fast_paths=fast_paths)
        cfi = xp.CFI(task, Lasso(0.001), None, 3, n_jobs=n_jobs, random_state=1)
        return cfi.compute(store_rows=store_rows).importance(ci_method="cpi")

    task = xp.sim_dgp_correlated(400, r=0.5)
    pd.testing.assert_frame_equal(table(), table(**change), atol=1e-9)


def test_a_feature_that_the_model_does_not_read_is_not_drawn():
    class Counting(xp.ConditionalResidualSampler):
        def _draw(self, request):
            drawn.extend(request.features)
            return super()._draw(request)

    task, drawn = xp.sim_dgp_correlated(400, r=0.1), []
    table = xp.CFI(task, Lasso(0.2), sampler=Counting(task)).compute().importance(ci_method="cpi")
    assert drawn == ["x1", "x3"]
    assert table.loc[[1, 3], ["estimate", "p_value"]].to_numpy().tolist() == [[0, 1]] * 2


@pytest.mark.parametrize("k", [1, 2, 3, 5, 10, 20])
def test_the_factor_for_cross_validation_holds_the_level_of_its_model(k):
    limit = stats.norm.isf(0.05) * np.sqrt(cross_validation_factor(np.array(k)))
    chi = (limit + np.sqrt(limit**2 + 4 * k)) / 2  # Solves (chi² - k) / chi = limit.
    assert 0.03 < stats.chi.sf(chi, k) < 0.057


@pytest.mark.parametrize("repeats", [1, 2])
def test_cross_validation_holds_its_level_for_factors_without_a_warning(repeats):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40 // repeats):
        X = pd.DataFrame(rng.integers(8, size=(200, 8)), dtype="category").add_prefix("x")
        folds = xp.rsmp("repeated_cv", folds=3, repeats=repeats)
        cfi = xp.CFI(xp.as_task_regr(X, rng.normal(size=200)), "regr.lm", None, folds, n_repeats=5)
        p_values += (
            cfi.compute().importance(ci_method="cpi", alternative="greater")["p_value"].tolist()
        )
    rejected = int(np.sum(np.array(p_values) < 0.05))
    assert stats.binomtest(rejected, len(p_values), 0.05, "greater").pvalue > 0.01


def test_other_tests_on_folds_still_warn():
    cfi = xp.CFI(xp.sim_dgp_correlated(300), "regr.lm", None, 3).compute()
    with pytest.warns(xp.XplainfiWarning, match="folds are pooled"):
        cfi.importance(ci_method="cpi", test="wilcoxon")


def test_few_draws_leave_no_bias_in_conditional_sage():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 2)), columns=["a", "b"])
    task = xp.as_task_regr(X, X["a"].to_numpy() + X["b"].to_numpy())
    sage = xp.ConditionalSAGE(task, lambda Z: Z["a"] + Z["b"], None, "all_test", estimator="exact")
    # Without the jackknife, eight draws would give 1 + 1/8.
    np.testing.assert_allclose(sage.compute().importance()["importance"], 1, atol=0.04)
    assert sage.result.n_samples == 8


@pytest.mark.parametrize(
    ("arguments", "n_samples"),
    [
        ({"measure": "classif.bbrier"}, 24),
        ({"measure": "classif.logloss"}, 50),
        ({"measure": "classif.auc"}, 50),
        ({"n_samples": 100}, 100),
    ],
)
def test_the_number_of_conditional_draws(arguments, n_samples):
    X, _ = proxy_data(6000)
    task = xp.as_task_classif(X[["x", "other"]], X["z"].to_numpy() > 0)
    sage = xp.ConditionalSAGE(task, "classif.log_reg", estimator="exact", **arguments)
    assert sage.compute().result.n_samples == n_samples


def test_a_sampler_of_the_training_data_brings_its_targets():
    X, rng = proxy_data(2030)
    y = X["z"].to_numpy() + rng.normal(0, 0.1, len(X))
    sampler = blind_sampler(xp.as_task_regr(X[:2000], y[:2000]))
    test = xp.as_task_regr(X[2000:], y[2000:])
    row = cpi(xp.CFI(test, lambda Z: Z["x"] / 2, None, "all_test", "x", sampler=sampler))
    # With the target's true mean given z, the terms are 2 * 0.1 e * (x - drawn) / 2.
    assert row["se"] == pytest.approx(0.1 * np.sqrt(2 / 30), rel=0.4)
    assert abs(row["estimate"]) < 3 * row["se"]
