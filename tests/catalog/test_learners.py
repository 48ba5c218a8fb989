import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import softmax
from sklearn.svm import SVR
from xgboost import XGBClassifier

from tests.support import mixed_frame, reference, reference_frame, reference_task, task_of
from xplainfi import (
    PFI,
    InputError,
    as_task_classif,
    as_task_regr,
    as_task_surv,
    lrn,
    mlr_learners,
    msr,
    resample,
    rsmp,
    set_validate,
    tsk,
    xplain_opt,
)
from xplainfi.catalog.estimators.nnet import NetworkClassifier, NetworkRegressor

QUICK = {
    "ranger": {"num_trees": 20},
    "xgboost": {"nrounds": 15},
    "lightgbm": {"num_iterations": 30, "min_data_in_leaf": 5},
    "mlp": {"epochs": 15, "opt_lr": 0.02, "neurons": 10},
    "cv_glmnet": {"nlambda": 12, "nfolds": 3},
    "cif": {"n_estimators": 15},
}
EVALUATORS = {
    **dict.fromkeys(["lm", "log_reg", "multinom", "lda", "glmnet", "cv_glmnet"], "linear"),
    **dict.fromkeys(
        ["ranger", "rpart", "xgboost", "lightgbm", "ctree", "cit", "cif"], "tree ensemble"
    ),
}
CASES = [
    (key, kind)
    for key in mlr_learners
    if not key.startswith("surv")
    for kind in (["regr"] if key.startswith("regr") else ["binary", "multiclass"])
    if kind != "multiclass" or "multiclass" in lrn(key).properties
]


def quick(key, **values):
    return lrn(key, **QUICK.get(key.split(".")[1], {}) | values)


@pytest.mark.parametrize(("key", "kind"), CASES)
def test_every_learner_conforms(key, kind):
    frame = mixed_frame(240, missing="missings" in lrn(key).properties)
    frame = frame.assign(constant=1.0, level="only")
    task, train, test = task_of(frame, kind), range(160), range(160, 240)
    for predict_type in lrn(key).predict_types:
        learner = quick(key, predict_type=predict_type, random_state=1).train(task, train)
        prediction = learner.predict(task, test)
        measure = "regr.mse" if kind == "regr" else "classif.ce"
        baseline = lrn(f"{task.task_type}.featureless").train(task, train).predict(task, test)
        assert "featureless" in key or prediction.score(measure) < 0.85 * baseline.score(measure)
        if predict_type == "prob":
            assert list(prediction.prob.columns) == task.class_names
            np.testing.assert_allclose(prediction.prob.sum(axis=1), 1, atol=1e-6)
    again = pickle.loads(pickle.dumps(learner)).train(task, train)
    pd.testing.assert_frame_equal(again.predict(task, test).to_frame(), prediction.to_frame())
    assert len(learner.predict_newdata(frame[:3].assign(word="unseen")).response) == 3

    xplain_opt(fast_paths=True)
    fast = PFI(task, learner, n_repeats=3, random_state=1).compute()
    assert fast.evaluator == EVALUATORS.get(key.split(".")[1], fast.evaluator)
    xplain_opt(fast_paths=False)
    slow = PFI(task, learner, n_repeats=3, random_state=1).compute()
    pd.testing.assert_frame_equal(
        fast.scores(), slow.scores(), rtol=0, atol=1e-6 if "xgb" in key else 1e-9
    )


@pytest.mark.parametrize("key", list(mlr_learners))
def test_weights_follow_their_rows_or_are_refused(key):
    rng = np.random.default_rng(0)
    x, honest = rng.normal(size=(400, 2)), rng.random(400) < 0.4
    y = np.where(honest, x[:, 0] + 1, -x[:, 0] - 1)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "w": honest * 2.0})
    task = as_task_regr(frame, y) if key.startswith("regr") else as_task_classif(frame, y > 0)
    measure = None
    if key.startswith("surv"):
        task, measure = (
            as_task_surv(frame, y + 8 + 2 * honest, np.ones(400)),
            msr("surv.graf", times=9),
        )
    task.set_col_roles("w", roles="weights_learner")
    if "weights" not in lrn(key).properties:
        with pytest.raises(InputError, match="use_weights"):
            quick(key).train(task)
        return
    rows, judged = rng.permutation(400)[:300], np.flatnonzero(honest)
    used, ignored = (
        quick(key, use_weights=use).train(task, rows).predict(task, judged).score(measure)
        for use in ("use", "ignore")
    )
    assert used < ignored / 2


@pytest.mark.parametrize("key", [k for k in mlr_learners if "missings" not in lrn(k).properties])
def test_missing_values_are_refused_by_name(key):
    task = task_of(mixed_frame(40, missing=True), "regr" if key.startswith("regr") else "binary")
    if key.startswith("surv"):
        task = as_task_surv(task.data(cols=task.feature_names), np.arange(40), np.ones(40))
    with pytest.raises(InputError, match="missing values in 'real'"):
        lrn(key).train(task)


def test_unknown_names_get_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'num_trees'"):
        lrn("regr.ranger", **{"num.trees": 5})
    with pytest.raises(InputError, match="Did you mean 'regr.ranger'"):
        lrn("regr.rangre")
    assert {"regr.lm", "classif.lda"} <= set(lrn()["key"])


def predicted(key, task, **values):
    learner = lrn(key, **values)
    learner.predict_type = learner.predict_types[-1]
    prediction = learner.train(task).predict(task)
    return prediction.response if prediction.prob is None else prediction.prob.to_numpy()


def split(name):
    frame = reference_frame(name)
    return frame.drop(columns="y").to_numpy(), frame["y"]


def test_lm_equals_least_squares_whatever_the_units():
    frame = reference_frame("mixed")
    design = sm.add_constant(pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float))
    expected = sm.OLS(frame["y"], design).fit().fittedvalues
    awkward = frame.assign(x1=frame["x1"] * 1e9, x2=frame["x2"] * 1e-7, twin=frame["x4"])
    np.testing.assert_allclose(
        predicted("regr.lm", as_task_regr(awkward, "y")), expected, atol=1e-10
    )


def test_logistic_models_have_no_penalty():
    for name, key in (("binary", "classif.log_reg"), ("multiclass", "classif.multinom")):
        X, y = split(name)
        expected = sm.MNLogit(y.cat.codes, sm.add_constant(X)).fit(disp=0).predict()
        found = predicted(key, as_task_classif(X, y))
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_lda_and_naive_bayes_follow_their_definitions(name):
    X, y = split(name)
    task, groups = as_task_classif(X, y), [X[y == level] for level in y.cat.categories]
    pooled = sum((len(g) - 1) * np.cov(g.T) for g in groups) / (len(X) - len(groups))
    densities = np.transpose(
        [stats.multivariate_normal(g.mean(0), pooled).logpdf(X) for g in groups]
    )
    shares, prior = np.log([len(g) for g in groups]), [0.7, 0.2, 0.1][: len(groups)]
    np.testing.assert_allclose(
        predicted("classif.lda", task), softmax(densities + shares, 1), atol=1e-10
    )
    found = predicted("classif.lda", task, prior=prior)
    np.testing.assert_allclose(found, softmax(densities + np.log(prior), 1), atol=1e-10)
    naive = np.transpose([stats.norm(g.mean(0), g.std(0, ddof=1)).logpdf(X).sum(1) for g in groups])
    np.testing.assert_allclose(predicted("classif.naive_bayes", task), softmax(naive + shares, 1))


@pytest.mark.parametrize("alpha", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("name", ["regr", "binary"])
def test_glmnet_satisfies_the_optimality_conditions_of_its_objective(name, alpha):
    X, y = split(name)
    task, strength = (
        (as_task_regr(X, y) if name == "regr" else as_task_classif(X, y == "pos")),
        0.05,
    )
    model = lrn(f"{task.task_type}.glmnet", alpha=alpha, lambda_=strength).train(task).model[-1]
    z, slopes = stats.zscore(X), np.ravel(model.coef_) * X.std(axis=0)
    if name == "regr":
        residuals, spread = y.to_numpy() - model.predict(X), y.std(ddof=0)
    else:
        residuals, spread = (y == "pos").to_numpy() - model.predict_proba(X)[:, 1], 1
    pull = z.T @ residuals / len(X) - strength * (1 - alpha) * slopes / spread
    active = slopes != 0
    np.testing.assert_allclose(pull[active], strength * alpha * np.sign(slopes[active]), atol=1e-5)
    assert (np.abs(pull[~active]) <= strength * alpha).all()


def test_cv_glmnet_prefers_the_stronger_penalty_by_default():
    task = reference_task("regr")
    one_se, least = (
        lrn("regr.cv_glmnet", s=s, random_state=1).train(task).model[-1]
        for s in ("lambda.1se", "lambda.min")
    )
    assert one_se.lambda_ > least.lambda_
    np.testing.assert_allclose(least.coef_, [2, 0, 1, 0], atol=0.1)


def test_svm_standardises_features_and_target():
    X, y = split("regr")
    z, target = stats.zscore(X, ddof=1), stats.zscore(y, ddof=1)
    expected = SVR(gamma="auto", tol=1e-8).fit(z, target).predict(z) * y.std() + y.mean()
    found = predicted("regr.svm", as_task_regr(X, y), tolerance=1e-8)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_kknn_weights_neighbours_by_rank():
    X, y = split("regr")
    z, i, k, d = X / X.std(axis=0), np.arange(1, 8), 7, 4
    weights = (1 + d / 2 - d / (2 * k ** (2 / d)) * (i ** (1 + 2 / d) - (i - 1) ** (1 + 2 / d))) / k
    nearest = np.linalg.norm(z[:, None] - z, axis=-1).argsort(axis=1)[:, :k]
    np.testing.assert_allclose(
        predicted("regr.kknn", as_task_regr(X, y)), y.to_numpy()[nearest] @ weights
    )


@pytest.mark.parametrize("case", reference("kknn"), ids=lambda c: f"{c['distance']}-{c['scale']}")
def test_kknn_weighs_factors_and_ordered_factors_as_r_does(case):
    frame = reference_frame("mixed")
    frame["x2"] = pd.cut(frame["x2"], [-np.inf, -1, -0.5, 0, 1, 8, np.inf], labels=range(1, 7))
    task, tested = as_task_regr(frame, "y"), np.arange(len(frame)) % 3 == 0
    learner = lrn("regr.kknn", distance=case["distance"], scale=case["scale"])
    found = learner.train(task, np.flatnonzero(~tested)).predict(task, np.flatnonzero(tested))
    np.testing.assert_allclose(found.response, case["response"], atol=1e-9)


@pytest.mark.parametrize("case", reference("learners")["nnet"], ids=lambda case: case["data"])
def test_nnet_takes_the_steps_of_rs_from_the_same_weights(case):
    X, y = split(case["data"])
    regression = case["data"] == "regr"
    network = NetworkRegressor() if regression else NetworkClassifier()
    start = 0.7 * np.sin(1 + np.arange(len(case["weights"])))
    y = (y if regression else y.cat.codes).to_numpy()
    network.fit(
        X, y, np.ones(len(X)), start, size=3, decay=0.01, maxit=20, abstol=1e-4, reltol=1e-8
    )
    found = np.concatenate([network.hidden_, network.output_], axis=None)
    np.testing.assert_allclose(found, case["weights"], atol=1e-6)


def relative_importance(key, frame):
    method = PFI(task_of(frame, "regr"), quick(key), features="real", random_state=1)
    return method.compute().importance()["importance"].item() / frame["y"].var()


#: In R too, these depend on units: by their penalty, single precision or starting weights.
DEPEND_ON_UNITS = {f"regr.{name}" for name in ("glmnet", "lightgbm", "mlp", "nnet", "xgboost")}


@pytest.mark.parametrize("key", sorted(DEPEND_ON_UNITS))
def test_times_within_seconds_are_told_apart(key):
    frame = mixed_frame(400)
    times = frame.assign(real=pd.Timestamp(2026, 1, 1) + pd.to_timedelta(frame["real"], unit="s"))
    assert relative_importance(key, times) == pytest.approx(
        relative_importance(key, frame), rel=0.1
    )


@pytest.mark.parametrize(
    "key", [k for k in mlr_learners if "regr" in k and k not in DEPEND_ON_UNITS]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(real=(5 + frame["real"]) * 1e-9),
        lambda frame: frame.assign(real=frame["real"] * 1e12),
        lambda frame: frame.assign(real=pd.to_timedelta(20 + 3 * frame["real"], unit="ms")),
        lambda frame: frame.assign(
            real=pd.Timestamp(2026, 1, 1) + pd.to_timedelta(frame["real"], unit="s")
        ),
        lambda frame: frame.assign(y=frame["y"] * 1e-9),
        lambda frame: frame.assign(y=frame["y"] * 1e12),
        lambda frame: frame.assign(y=frame["y"] + 1e9),
    ],
    ids=["tiny", "huge", "durations", "times", "tiny target", "huge target", "far target"],
)
def test_units_do_not_matter(key, change):
    frame = mixed_frame(400)
    assert relative_importance(key, change(frame)) == pytest.approx(
        relative_importance(key, frame), rel=0.02
    )


def test_xgboost_takes_both_names_of_a_setting():
    task = reference_task("regr")
    first = predicted("regr.xgboost", task, nrounds=5, eta=0.1, lambda_=9)
    second = predicted("regr.xgboost", task, nrounds=5, learning_rate=0.1, reg_lambda=9, verbose=0)
    assert (first == second).all()
    assert (first != predicted("regr.xgboost", task, nrounds=5)).all()
    with pytest.raises(InputError, match="same setting"):
        predicted("regr.xgboost", task, eta=0.1, learning_rate=0.2)


@pytest.mark.parametrize("positive", ["neg", "pos"])
def test_scale_pos_weight_favours_the_positive_class(positive):
    X, y = split("binary")
    task = as_task_classif(X, y, positive=positive)
    expected = XGBClassifier(n_estimators=3, scale_pos_weight=9).fit(X, y == positive)
    learner = lrn("classif.xgboost", nrounds=3, scale_pos_weight=9, predict_type="prob").train(task)
    prediction = learner.predict(task)
    np.testing.assert_allclose(
        prediction.prob[positive], expected.predict_proba(X)[:, 1], atol=1e-6
    )
    assert ((prediction.response == positive) == expected.predict(X)).all()
    with pytest.raises(InputError, match="positive="):
        learner.train(as_task_classif(X, y.astype(str)))


@pytest.mark.parametrize("kind", ["regr", "multiclass"])
def test_early_stopping(kind):
    task = task_of(mixed_frame(400), kind)
    prefix = task.task_type
    boosted = set_validate(lrn(f"{prefix}.xgboost", early_stopping_rounds=5), 0.3).train(task)
    assert boosted.model[-1].best_iteration < 100
    light = lrn(f"{prefix}.lightgbm", early_stopping_rounds=5, num_iterations=900).train(task)
    assert light.model[-1].best_iteration_ < 200
    network = lrn(f"{prefix}.mlp", patience=2, epochs=900, opt_lr=0.05, neurons=[8, 4]).train(task)
    assert len(network.model[-1].loss_curve_) < 100
    with pytest.raises(InputError, match="leaks"):
        set_validate(boosted, "test")
    with pytest.raises(InputError, match="no use without early stopping"):
        lrn(f"{prefix}.xgboost", validate=0.2).train(task)


def test_early_stopping_does_not_validate_on_copies_of_training_rows():
    rng = np.random.default_rng(0)
    task = as_task_regr(rng.normal(size=(300, 5)), rng.normal(size=300))
    learner = lrn("regr.xgboost", early_stopping_rounds=10, eta=0.1)
    result = resample(task, learner, rsmp("bootstrap", repeats=5), store_models=True)
    # On pure noise, only memorised copies could keep lowering the validation error.
    assert np.median([each.model[-1].best_iteration for each in result.learners]) < 6


def test_a_training_set_with_one_class_predicts_that_class():
    task = tsk("iris")
    learner = lrn("classif.multinom", predict_type="prob").train(task, range(50))
    assert (learner.predict(task).prob["setosa"] == 1).all()
