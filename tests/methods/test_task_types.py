"""Survival, offsets, several targets, sequences and no target, in the methods."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_tweedie_deviance, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import xplainfi as xp
from tests.adapters.special_zoo import LEVELS, TIMES, rows, task_for
from tests.support import values
from xplainfi.base.survival import structured

METHODS = [xp.PFI, xp.CFI, xp.LOCO, xp.SPVIM, xp.MarginalSAGE, xp.ConditionalSAGE]
JOBS = {
    "concordance": ("surv", "surv.coxph", "surv.cindex"),
    "Brier": ("surv", "surv.coxph", "surv.graf"),
    "counts": ("count", xp.lrn("regr.glmnet", family="poisson", s=0), "regr.poisson"),
    "odds": ("class", "classif.log_reg", "classif.logloss"),
    "targets": ("targets", "regr.lm", "regr.rsq"),
    "quantiles": (
        "quantiles",
        xp.lrn("regr.lightgbm", num_iterations=8, learning_rate=0.5, num_leaves=4),
        None,
    ),
}
X, Y = rows(600, seed=5)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", METHODS)
def test_every_method_finds_the_strong_feature_with_an_interval(kind, job):
    xp.xplain_opt(verbose=False)
    name, learner, measure = JOBS[job]
    method = kind(
        task_for(name, *rows(1000, seed=5)),
        learner,
        measure,
        xp.rsmp("holdout", ratio=0.4),
        random_state=1,
    ).compute()
    table = method.importance(ci_method="auto", conf_level=0.99).set_index("feature")
    assert list(table.index) == list(X)
    assert table.loc["a", "conf_lower"] > 0
    assert job == "targets" or table.loc["c", "conf_lower"] <= 0


@pytest.mark.parametrize("job", ["Brier", "counts", "quantiles"])
def test_row_tests_diagnostics_the_kernel_estimator_and_the_learners_interval(job):
    xp.xplain_opt(verbose=False)
    task, (_, learner, measure) = task_for(JOBS[job][0], X, Y), JOBS[job]
    cfi = xp.CFI(task, learner, measure, random_state=1).compute()
    assert cfi.importance(ci_method="cpi")["p_value"][0] < 0.001
    assert len(cfi.diagnostics()) == 4
    assert len(cfi.obs_loss()) == 4 * 30 * 200
    exact, kernel = (
        xp.MarginalSAGE(task, learner, measure, estimator=each, random_state=1).compute()
        for each in ("exact", "kernel")
    )
    assert (abs(values(kernel) - values(exact)) <= 4 * kernel.convergence()["se"] + 1e-9).all()
    pfi = xp.PFI(task, learner, measure, 2, n_repeats=2, random_state=1).compute()
    assert pfi.importance(ci_method="auto")["conf_lower"][0] > 0


def test_pfi_by_concordance_equals_scikit_learns_within_monte_carlo_error():
    y = structured(Y["time"], Y["event"])
    forest = RandomSurvivalForest(5, min_samples_leaf=15, random_state=0).fit(X[:300], y[:300])
    theirs = permutation_importance(forest, X[300:], y[300:], n_repeats=12, random_state=0)
    task = xp.as_task_surv(X[300:], y[300:])
    ours = xp.PFI(task, forest, resampling="all_test", n_repeats=200, random_state=0).compute()
    assert (
        abs(values(ours) - theirs.importances_mean) < 4 * theirs.importances_std / 12**0.5
    ).all()


def test_importance_at_times_has_a_row_and_a_line_for_each():
    task = task_for("surv", X, Y)
    pfi = xp.PFI(task, xp.lrn("surv.ranger", num_trees=20), xp.at_times(TIMES), random_state=1)
    table = pfi.compute().importance(ci_method="cpi")
    for time in TIMES:
        one = xp.PFI(task, pfi.learner, xp.msr("surv.graf", times=time), random_state=1).compute()
        own = table[table["time"] == time].drop(columns="time").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, one.importance(ci_method="cpi"))
    ax = pfi.plot()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), table.query("feature == 'a'")["importance"])
    assert len(ax.collections) == 4


def test_a_survival_forest_out_of_bag_and_the_selector():
    task, forest = task_for("surv", X, Y), xp.lrn("surv.ranger", num_trees=40)
    found = values(xp.PFI(task, forest, "surv.graf", "oob", n_repeats=3, random_state=1).compute())
    assert found[0] > found[1] > 3 * abs(found[2])
    selector = xp.ImportanceSelector(CoxPHSurvivalAnalysis(), alpha=0.001, random_state=1)
    assert selector.fit(X, structured(Y["time"], Y["event"])).get_support()[:3].tolist() == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("resampling", [xp.rsmp("cv", folds=5), StratifiedKFold(5)])
def test_splits_are_stratified_by_the_event(resampling):
    task = xp.as_task_surv(X[:100], Y["time"][:100], np.arange(100) < 10)
    splits = xp.as_resampling(resampling).instantiate(task)
    assert [(splits.test_set(i) < 10).sum() for i in range(5)] == [2] * 5
    assert len(xp.as_resampling(KFold(3)).instantiate(task)) == 3


def test_every_coding_of_times_and_events_gives_one_result():
    frame, event = X.assign(t=Y["time"].mul(100).round()), Y["event"]
    codings = [
        event * 1,
        event + 1,
        event * 1.0,
        event.astype("boolean"),
        (event + 1).astype("category"),
    ]
    tasks = [
        *(xp.as_task_surv(frame.assign(e=each), "t", "e") for each in [event, *codings]),
        xp.as_task_surv(X, structured(frame["t"], event)),
        xp.as_task_surv(X, pd.to_timedelta(frame["t"], "D"), event),
        xp.as_task_surv(pl.DataFrame(frame.assign(event=event).to_dict("list")), "t"),
    ]
    first, *others = (
        values(xp.PFI(t, "surv.coxph", n_repeats=2, random_state=1).compute()) for t in tasks
    )
    np.testing.assert_array_equal(others, [first] * len(others))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": -1.0}, "'time' is negative"),
        ({"time": np.inf}, "'time' is negative or infinite"),
        ({"time": np.nan}, "'time' is missing"),
        ({"time": pd.Timestamp("2020")}, "'time' is not numeric"),
        ({"event": False}, "'event' never occurs"),
        ({"event": None}, "'event' is missing"),
        ({"event": np.arange(600) % 3}, "'event' must be True or False"),
        ({"event": "dead"}, "'event' must be True or False"),
    ],
)
def test_bad_times_and_events_are_refused(change, message):
    with pytest.raises(xp.InputError, match=message):
        xp.as_task_surv(X.join(Y[["time", "event"]]).assign(**change))


def test_models_that_do_not_suit_a_survival_task_are_refused():
    y, task = structured(Y["time"], Y["event"]), task_for("surv", X, Y)
    cox = CoxPHSurvivalAnalysis().fit(X, y)
    for model in (cox, cox.predict, make_pipeline(cox), "surv.coxph", sm.PHReg(Y["time"], X).fit()):
        with pytest.raises(xp.InputError, match="as_task_surv"):
            xp.PFI(xp.as_task_regr(X, Y["time"]), model, resampling="all_test")
    with pytest.raises(xp.InputError, match="as_task_surv"):
        xp.as_task_regr(X, y)
    with pytest.raises(xp.InputError, match="for regr tasks"):
        xp.PFI(task, Ridge())
    with pytest.raises(xp.InputError, match="cannot predict survival curves"):
        xp.PFI(task, lambda X: X["a"], "surv.graf", "all_test")
    with pytest.raises(xp.InputError, match="survive longer"):
        xp.PFI(task, lambda X: -X["a"], resampling="all_test").compute()
    with pytest.raises(xp.InputError, match="follow-up ends"):
        xp.PFI(task, "surv.coxph", xp.at_times([1, 365]))


def test_offsets_that_cannot_work_are_refused():
    task, frame = task_for("count", X, Y), X.assign(y=Y["count"], o=Y["offset"])
    for bad in (-np.inf, np.nan, "one"):
        with pytest.raises(xp.InputError, match="offset 'o' must be finite"):
            xp.as_task_regr(frame.assign(o=bad), "y").set_col_roles("o", "offset")
    with pytest.raises(xp.InputError, match="cannot be a feature"):
        xp.as_task_regr(frame, "y").set_col_roles("o", add_to="offset")
    with pytest.raises(xp.InputError, match="positive="):
        xp.as_task_classif(frame.assign(y=np.where(Y["class"], "a", "b")), "y").set_col_roles(
            "o", "offset"
        )
    for learner in ("regr.ranger", Ridge(), Ridge().fit(X, Y["count"]), lambda X: X["a"]):
        with pytest.raises(xp.InputError, match="cannot take the offset 'offset'"):
            xp.PFI(task, learner, resampling="all_test")
    light = lgb.LGBMRegressor(objective="poisson", n_estimators=2, verbose=-1).fit(X, Y["count"])
    ours = xp.lrn("regr.lm").train(xp.as_task_regr(X, Y["count"]))
    for learner in (light, ours, sm.Poisson(Y["count"], X).fit(disp=0)):
        with pytest.raises(xp.InputError, match="fitted without an offset"):
            xp.PFI(task, learner, resampling="all_test")


@pytest.mark.parametrize("key", ["lm", "glmnet", "cv_glmnet", "xgboost", "lightgbm"])
def test_with_the_identity_link_an_offset_is_taken_from_the_target(key):
    settings = {
        "xgboost": {"nrounds": 9, "base_score": 0.0},
        "cv_glmnet": {"nlambda": 8, "nfolds": 3},
    }
    learner = xp.lrn(f"regr.{key}", **settings.get(key, {}))
    task = xp.as_task_regr(X.assign(o=5 * Y["offset"]), Y["u"] + 5 * Y["offset"]).set_col_roles(
        "o", "offset"
    )
    found, expected = (
        values(xp.MarginalSAGE(each, learner, estimator="exact", random_state=1).compute())
        for each in (task, xp.as_task_regr(X, Y["u"]))
    )
    # With an offset, LightGBM starts from 0 rather than from the mean.
    np.testing.assert_allclose(found, expected, atol=0.03 if key == "lightgbm" else 1e-4)


@pytest.mark.parametrize("key", ["log_reg", "glmnet", "xgboost", "lightgbm"])
def test_an_offset_is_for_the_positive_class_however_that_sorts(key):
    settings = {"xgboost": {"nrounds": 5}, "lightgbm": {"num_iterations": 5}}.get(key, {})
    learner, found = xp.lrn(f"classif.{key}", predict_type="prob", **settings), []
    for positive, other in ("az", "za"):
        frame = X.assign(y=np.where(Y["class"], positive, other), o=Y["offset"])
        task = xp.as_task_classif(frame, "y", positive=positive).set_col_roles("o", "offset")
        found.append(learner.train(task).predict(task).prob[positive])
    np.testing.assert_allclose(*found, atol=1e-5)
    assert np.corrcoef(found[0], Y["offset"])[0, 1] > 0.5


@pytest.mark.parametrize(("kind", "family"), [("count", "Poisson"), ("class", "Binomial")])
def test_the_elastic_net_with_an_offset_equals_statsmodels(kind, family):
    model = sm.GLM(Y[kind], sm.add_constant(X), getattr(sm.families, family)(), offset=Y["offset"])
    expected = model.fit_regularized(
        alpha=np.r_[0, [0.02] * 4], L1_wt=0.6, cnvrg_tol=1e-12, maxiter=500
    )
    learner = (
        xp.lrn("regr.glmnet", family="poisson") if kind == "count" else xp.lrn("classif.glmnet")
    )
    learner.configure(s=0.02, alpha=0.6, standardize=False).train(task_for(kind, X, Y))
    np.testing.assert_allclose(learner.model[-1].coef_, expected.params[1:], atol=1e-4)


def test_conditional_draws_are_given_the_offset():
    frame = X.assign(o=X["c"] + 0.01 * X["b"])
    task = xp.as_task_regr(frame, Y["u"] + frame["o"]).set_col_roles("o", "offset")
    cfi = xp.CFI(
        task, lambda X, offset: X["a"] + X["c"] + offset, resampling="all_test", random_state=1
    )
    assert abs(values(cfi.compute())[2]) < 0.01


@pytest.mark.parametrize(("key", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.5)])
def test_deviances_equal_scikit_learns(key, power):
    y, predict = Y["count"] + (power == 2), lambda X: np.exp(X["a"])
    prediction = xp.as_learner(predict).predict(xp.as_task_regr(X, y))
    assert prediction.score(f"regr.{key}") == pytest.approx(
        mean_tweedie_deviance(y, predict(X), power=power)
    )
    with pytest.raises(xp.InputError, match="needs predictions above 0"):
        xp.PFI(xp.as_task_regr(X, y), lambda X: X["a"], f"regr.{key}", "all_test").compute()


@pytest.mark.parametrize("kind", [*METHODS, "leave-in"])
@pytest.mark.parametrize(("key", "measure"), [("regr.lm", "regr.rsq"), ("regr.rpart", "regr.mae")])
def test_several_targets_give_each_ones_result_and_their_mean(kind, key, measure):
    xp.xplain_opt(verbose=False)
    settings = {"direction": "leave-in"} if kind == "leave-in" else {}
    kind = xp.WVIM if settings else kind

    def run(target, measure):
        task = xp.as_task_regr(X.join(Y[target])[:150], target).set_col_roles("k", "stratum")
        return kind(task, key, measure, random_state=1, **settings).compute()

    both = run(["v", "u"], [xp.per_target(measure), measure])
    table, each = both.importance(), [run([name], measure) for name in "vu"]
    assert table["target"].tolist() == list("vvvuuu")
    np.testing.assert_allclose(table["importance"], np.ravel([values(m) for m in each]), atol=1e-9)
    np.testing.assert_allclose(
        values(both, measure=measure), np.mean([values(m) for m in each], 0), atol=1e-9
    )


def test_metrics_of_several_targets():
    task, y = task_for("targets", X, Y), Y[["u", "v"]]
    model = LinearRegression().fit(X, y)
    prediction, own = xp.as_learner(model).predict(task), model.predict(X)
    joint = xp.as_measure(lambda y, p: np.abs(y - p).max(axis=1), minimize=True, row_wise=True)
    assert prediction.score("r2") == pytest.approx(r2_score(y, own))
    assert prediction.score(joint) == pytest.approx(np.abs(y - own).max(axis=1).mean())
    np.testing.assert_allclose(
        prediction.score(xp.per_target("r2")), r2_score(y, own, multioutput="raw_values")
    )
    assert list(prediction.to_frame())[1:3] == ["truth.u", "response.u"]
    ax = xp.PFI(task, model, xp.per_target(), "all_test").compute().plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["u", "v"]


def test_columns_that_do_not_suit_the_task_are_refused():
    model, quantiles = LinearRegression().fit(X, Y[["v", "u"]]), task_for("quantiles", X, Y)
    with pytest.raises(xp.InputError, match="seems to predict 'v', 'u'"):
        xp.PFI(task_for("targets", X, Y), model, resampling="all_test").compute()
    with pytest.raises(xp.InputError, match="seems to predict 0.9, 0.5, 0.1"):
        xp.PFI(
            quantiles,
            lambda X: X[["a"]].to_numpy() + np.array([1.4, 0, -1.4]),
            resampling="all_test",
        ).compute()
    with pytest.raises(xp.ModelError, match="several targets, or the model's `quantiles`"):
        xp.PFI(xp.as_task_regr(X, Y["u"]), model, resampling="all_test").compute()
    with pytest.raises(xp.InputError, match="does not predict quantiles"):
        xp.PFI(quantiles, "regr.lm")
    with pytest.raises(xp.InputError, match="cannot score quantiles"):
        xp.PFI(quantiles, "regr.lightgbm", "regr.mse")


@pytest.mark.parametrize("key", ["regr.featureless", "regr.lightgbm", "regr.xgboost"])
def test_our_learners_predict_quantiles(key):
    settings = {"regr.xgboost": {"nrounds": 20, "max_depth": 2}, "regr.lightgbm": {"num_leaves": 3}}
    task = task_for("quantiles", X, Y)
    predicted = xp.lrn(key, **settings.get(key, {})).train(task).predict(task).response
    np.testing.assert_allclose((Y[["u"]].to_numpy() < predicted).mean(axis=0), LEVELS, atol=0.02)


SEQUENCES = np.random.default_rng(0).normal(size=(3000, 4, 3)).astype(np.float32)


def last_and_mean(X):
    assert X.shape[1:] == (4, 3)
    assert X.dtype == np.float32
    return 2 * X[:, -1, 0] + X[:, :, 1].sum(axis=1) / 2


def test_sequences_have_importance_per_channel_or_per_step():
    task = xp.as_task_regr(xp.as_sequences(SEQUENCES, ["p", "q", "r"]), last_and_mean(SEQUENCES))
    arguments = task, last_and_mean, None, "all_test"

    def found(kind, **settings):
        table = kind(*arguments, random_state=1, **settings).compute().importance()
        return dict(zip(table["feature"], table["importance"], strict=True))

    assert found(xp.PFI) == pytest.approx({"p": 8, "q": 2, "r": 0}, rel=0.08)
    assert found(xp.CFI, n_repeats=3, features="q") == pytest.approx({"q": 2}, rel=0.08)
    assert found(xp.PFI, groups=task.steps) == pytest.approx(
        {0: 0.5, 1: 0.5, 2: 0.5, 3: 8.5}, rel=0.08
    )
    assert found(xp.PFI, groups={"pq": ["p", "q"]}) == pytest.approx({"pq": 10}, rel=0.08)
    assert found(xp.RFI, conditioning_set="p", n_repeats=1)["p"] == 0
    assert found(xp.MarginalSAGE, estimator="exact") == pytest.approx(
        {"p": 4, "q": 1, "r": 0}, abs=0.25
    )


def test_a_model_of_sequences_is_refitted_in_its_own_shape():
    flatten = FunctionTransformer(lambda X: X.reshape(len(X), X.shape[1] * X.shape[2]))
    task, model = (
        xp.as_task_regr(SEQUENCES, last_and_mean(SEQUENCES)),
        make_pipeline(flatten, Ridge()),
    )
    for learner in (model, "regr.lm"):
        table = xp.LOCO(task, learner, random_state=1).compute().importance()
        assert table["feature"].tolist() == ["x0", "x1", "x2"]
        np.testing.assert_allclose(table["importance"], [4, 1, 0], rtol=0.12, atol=1e-4)
    model.fit(SEQUENCES, task.truth())
    assert values(xp.PFI(task, model, resampling="all_test").compute())[0] > 7
    with pytest.raises(xp.InputError, match="every step of its channels"):
        xp.PFI(task.select(task.feature_names[1:]), model, resampling="all_test").compute()


def test_without_a_target_importance_shares_out_the_variance_of_the_scores():
    xp.xplain_opt(verbose=False)
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(4000, 3)), columns=list("abc"))
    arguments = xp.as_task_unsupervised(frame), lambda X: 2 * X["a"] + X["b"], None, "all_test"
    for kind, factor in [(xp.PFI, 2), (xp.CFI, 2), (xp.MarginalSAGE, 1), (xp.ConditionalSAGE, 1)]:
        table = kind(*arguments, random_state=1).compute().importance(ci_method="auto")
        np.testing.assert_allclose(table["importance"] / factor, [4, 1, 0], atol=0.25)
        assert table["conf_lower"][1] > 0


def test_a_detector_is_trained_without_a_target_and_others_are_refused():
    task = xp.as_task_unsupervised(X.assign(flat=1.0))
    found = values(
        xp.PFI(task, IsolationForest(n_estimators=20), resampling=2, random_state=1).compute()
    )
    assert found[:4].min() > found[4] == 0
    for kind, learner, message in [
        (xp.LOCO, IsolationForest(), "without a target none is better"),
        (xp.PFI, "regr.lm", "cannot be trained without a target"),
        (xp.PFI, KMeans(2), "predictions may be labels"),
    ]:
        with pytest.raises(xp.InputError, match=message):
            kind(task, learner)
