"""Each probability belongs to its own class, and a class follows the model's own rule."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from catboost import CatBoost, CatBoostClassifier
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xplainfi as xp
from tests.adapters.test_boosters import QUIET
from tests.support import (
    assert_close,
    binary_data,
    brute_force_pfi,
    pfi,
    regression_data,
)


def test_lightgbm_booster_predicts_class_1_of_a_categorical_target():
    X, y = binary_data()
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), num_boost_round=20)
    right = brute_force_pfi(lambda Z: metrics.brier_score_loss(y, booster.predict(Z)), X)
    task = xp.as_task_classif(X, y.astype("category"))
    assert_close(pfi(task, booster, "classif.bbrier"), right)


def test_logit_predicts_class_1_whichever_class_is_positive():
    X, y = binary_data()
    fit = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    right = pfi(xp.as_task_classif(X, y, positive=1), fit, "roc_auc")
    assert_close(pfi(xp.as_task_classif(X, y, positive=0), fit, "roc_auc"), right)


def test_formula_glm_predicts_the_first_level_of_a_text_target():
    X, y = binary_data()
    data = X.assign(y=np.where(y, "Yes", "No"))
    fit = smf.glm("y ~ a + b + c", data, family=sm.families.Binomial()).fit()
    assert fit.model.endog_names[0] == "y[No]"
    right = brute_force_pfi(lambda Z: -metrics.roc_auc_score(data["y"] == "No", fit.predict(Z)), X)
    assert_close(pfi(xp.as_task_classif(data, "y", positive="Yes"), fit, "roc_auc"), right)


def test_mnlogit_columns_follow_the_order_of_the_levels():
    X, latent = regression_data(noise=2)
    y = pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"])
    fit = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    codes = y.cat.codes
    right = brute_force_pfi(lambda Z: metrics.log_loss(codes, fit.predict(sm.add_constant(Z))), X)
    assert_close(pfi(xp.as_task_classif(X, y), fit, "classif.logloss"), right)


def test_class_weight_applies_to_float_labels():
    X, y = binary_data()
    y = y + 1.0  # The labels 1.0 and 2.0.
    model = LogisticRegression(class_weight={1: 10})
    right = np.mean(clone(model).fit(X, y).predict(X) == 1)
    task = xp.as_task_classif(X, y)
    response = xp.as_learner(model).train(task).predict(task).response
    assert np.mean(np.asarray(response) == 1) == pytest.approx(right, abs=0.01)


def test_sage_scores_the_full_coalition_at_the_models_threshold():
    X, y = binary_data(cut=2)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(X, y)
    task = xp.as_task_classif(X, y)
    sage = xp.MarginalSAGE(task, model, "recall", "all_test", estimator="exact").compute()
    full = sage.coalition_scores()["full"].iloc[0]
    assert full == pytest.approx(metrics.recall_score(y, model.predict(X)))


def test_a_threshold_on_a_frozen_model_counts_as_trained():
    frozen = FrozenEstimator(LogisticRegression().fit(*binary_data(seed=1)))
    model = FixedThresholdClassifier(frozen, threshold=0.3)
    X, y = binary_data()
    right = brute_force_pfi(lambda Z: np.mean(model.predict(Z) != y), X)
    assert_close(pfi(xp.as_task_classif(X, y), model, "classif.ce"), right)


TARGETS = {
    "integers": lambda y: y,
    "floats": lambda y: y.astype(float),
    "booleans": lambda y: y.astype(bool),
    "categories": lambda y: y.astype("category"),
    "reversed categories": lambda y: pd.Categorical(y, [1, 0]),
    "boolean categories": lambda y: y.astype(bool).astype("category"),
}


def native_models(X, y):
    data = X.assign(y=y, flag=y == 1)
    binomial, matrix = sm.families.Binomial(), xgboost.DMatrix(X, y)
    return [
        xgboost.train({"objective": "binary:logistic"}, matrix, 5),
        xgboost.train({"objective": "multi:softprob", "num_class": 2}, matrix, 5),
        lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y), 5),
        CatBoost({"loss_function": "Logloss", "iterations": 5, **QUIET}).fit(X, y),
        sm.Probit(y, sm.add_constant(X)).fit(disp=0),
        sm.MNLogit(y.astype(float), sm.add_constant(X)).fit(disp=0),
        smf.glm("flag ~ a + b", data, family=binomial).fit(),
        smf.glm("C(y) ~ a + b", data, family=binomial).fit(),
        smf.logit("y ~ a + b", data).fit(disp=0).predict,
        LogisticRegression().fit(X, y).predict_proba,
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_importances_do_not_depend_on_the_targets_dtype_or_the_positive_class(target):
    X, y = binary_data(200)
    for model in native_models(X, y):
        right = pfi(xp.as_task_classif(X, y), model, n_repeats=2)
        assert right["a"] > 0.05
        for positive in (None, 0, 1):
            task = xp.as_task_classif(X, TARGETS[target](y), positive=positive)
            assert_close(pfi(task, model, n_repeats=2), right, share=1e-6)


def test_a_booster_of_codes_takes_class_1_to_be_positive_and_checks_that():
    X, y = binary_data()
    booster, text = native_models(X, y)[0], np.where(y, "yes", "no")
    right = pfi(xp.as_task_classif(X, y), booster)
    assert_close(pfi(xp.as_task_classif(X, text, positive="yes"), booster), right, share=1e-6)
    for task in (
        xp.as_task_classif(X, text),
        xp.as_task_classif(X, text, positive="no"),
        xp.as_task_classif(X, pd.Categorical(text)),
    ):
        with pytest.raises(xp.InputError, match="positive="):
            pfi(task, booster)


def test_unlabelled_columns_in_another_than_sorted_order_are_refused():
    X, latent = regression_data()
    y = pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"])
    model, task = LogisticRegression().fit(X, y.cat.codes), xp.as_task_classif(X, y)
    settings = {"objective": "multi:softmax", "num_class": 3}
    booster = xgboost.train(settings, xgboost.DMatrix(X, y.cat.codes), 3)
    for unlabelled in (lambda Z: model.predict_proba(Z), booster):
        with pytest.raises(xp.InputError, match="wrong way round"):
            pfi(task, unlabelled)
    found = pfi(task, lambda Z: pd.DataFrame(model.predict_proba(Z), columns=y.cat.categories))
    assert_close(found, pfi(xp.as_task_classif(X, y.cat.codes), model), share=1e-6)


def test_catboost_keeps_its_own_order_of_the_classes():
    X, y = binary_data()
    text = np.where(y, "yes", "no")
    model = CatBoostClassifier(iterations=5, class_names=["yes", "no"], **QUIET)
    learner = xp.as_learner(model).train(task := xp.as_task_classif(X, text))
    assert list(learner.model.classes_) == ["yes", "no"]
    np.testing.assert_allclose(
        learner.predict(task).prob["yes"], learner.model.predict_proba(X)[:, 0]
    )


class Cautious(LogisticRegression):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.2).astype(int)


def with_own_rule(X, y):
    moved = CatBoostClassifier(iterations=10, **QUIET).fit(X, y)
    moved.set_probability_threshold(0.3)
    return [
        make_pipeline(StandardScaler(), TunedThresholdClassifierCV(LogisticRegression())).fit(X, y),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9, pos_label=0).fit(X, y),
        moved,
        RandomForestClassifier(2, random_state=0).fit(X[:300], y[:300]),  # It has many ties.
    ]


def test_predictions_and_sage_follow_the_models_own_rule():
    X, y = binary_data(cut=2)
    task = xp.as_task_classif(X, y)
    for model in [*with_own_rule(X, y), Cautious().fit(X, y)]:
        method = xp.PFI(task.clone().cbind({"idle": X["c"]}), model, None, "all_test", "idle")
        method.compute(n_repeats=1)
        for prediction in (method.resample_result.prediction(), *method.predictions["prediction"]):
            np.testing.assert_array_equal(prediction.response, model.predict(X))
    for model in with_own_rule(X, y):
        sage = xp.MarginalSAGE(task, model, "f1", "all_test", estimator="exact", n_samples=5)
        full = sage.compute().coalition_scores()["full"].item()
        assert full == pytest.approx(metrics.f1_score(y, model.predict(X)))


def test_sage_refuses_classes_by_an_unknown_rule():
    X, y = binary_data(cut=2)
    arguments, model = {"resampling": "all_test", "estimator": "exact"}, Cautious().fit(X, y)
    with pytest.raises(xp.InputError, match="threshold"):
        xp.MarginalSAGE(xp.as_task_classif(X, y), model, "recall", **arguments).compute()
    sage = xp.MarginalSAGE(xp.as_task_classif(X, y), model, **arguments).compute()
    np.testing.assert_array_equal(sage.resample_result.prediction().response, model.predict(X))
