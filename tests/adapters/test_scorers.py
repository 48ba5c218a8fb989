"""scikit-learn's scorers and metrics give scikit-learn's values."""

from functools import partial
from inspect import signature
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.svm import LinearSVC

import xplainfi as xp
from tests.support import (
    assert_close,
    binary_data,
    importances,
    pfi,
    regression_data,
    sklearn_pfi,
    values,
)


def test_roc_auc_ranks_by_the_decision_function():
    X, y = binary_data()
    model = LinearSVC().fit(X, y)
    right = sklearn_pfi(model, X, y, "roc_auc")
    assert_close(pfi(xp.as_task_classif(X, y), model, "roc_auc"), right)


def test_d2_absolute_error_score_is_a_regression_scorer():
    X, y = regression_data()
    model = Ridge().fit(X, y)
    right = sklearn_pfi(model, X, y, "d2_absolute_error_score")
    assert_close(pfi(xp.as_task_regr(X, y), model, "d2_absolute_error_score"), right)


def test_neg_log_loss_allows_a_class_to_be_missing_from_a_fold():
    X, y = binary_data(300)
    labels = np.where(y, "high", "low")
    labels[:2] = "rare"
    task = xp.as_task_classif(X, labels)
    right, actual = (
        importances(xp.PFI(task, LogisticRegression(), measure, 5, random_state=1))
        for measure in ("classif.logloss", "neg_log_loss")
    )
    assert_close(actual, right)


def test_neg_log_loss_can_be_tested_by_cpi():
    task = xp.as_task_classif(*binary_data())

    def p_values(measure):
        method = xp.PFI(task, LogisticRegression(), measure, random_state=1).compute()
        return method.importance(ci_method="cpi")["p_value"].tolist()

    right = p_values("classif.logloss")
    assert p_values("neg_log_loss") == pytest.approx(right, abs=0.01)


def test_a_scorer_keeps_the_pos_label_of_a_partial_function():
    X, y = binary_data(cut=2)
    model = LogisticRegression().fit(X, y)
    scorer = metrics.make_scorer(partial(metrics.recall_score, pos_label=0))
    prediction = xp.as_learner(model).predict(xp.as_task_classif(X, y, positive=0))
    assert prediction.score(scorer) == pytest.approx(scorer(model, X, y))


def test_brier_score_loss_as_a_function_takes_text_labels():
    X, y = binary_data()
    labels = np.where(y, "yes", "no")
    model = LogisticRegression().fit(X, labels)
    task = xp.as_task_classif(X, labels, positive="yes")
    right = pfi(task, model, "classif.bbrier")
    assert_close(pfi(task, model, metrics.brier_score_loss), right)


def test_a_loss_named_brier_score_is_not_silently_maximised():
    def brier_score(y, prob):
        return np.mean((y - prob) ** 2)

    X, y = binary_data()
    task, model = xp.as_task_classif(X, y), LogisticRegression().fit(X, y)
    with pytest.raises(xp.InputError, match="minimize"):
        pfi(task, model, brier_score)
    assert pfi(task, model, xp.as_measure(brier_score, minimize=True))["a"] > 0


def scorer_cases():
    """Yield fitted models with test rows; every scorer of scikit-learn applies to some."""
    X, latent = regression_data(240, noise=2)
    three = np.digitize(latent, [-1, 1])
    targets = [
        (PoissonRegressor(), np.exp(latent / 4)),
        (LogisticRegression(), (latent > 0).astype(int)),
        (LogisticRegression(), pd.Series((latent > 0) + 1).astype("category")),
        (LinearSVC(), pd.Categorical((latent > 0).astype(int))),
        (SGDClassifier(loss="modified_huber", random_state=0), latent > 0),
        (RandomForestClassifier(4, random_state=0), np.array(["z", "a", "m"])[three]),
        (LogisticRegression(), pd.Categorical(three, [2, 0, 1])),
        (LinearSVC(), three),
    ]
    for model, y in targets:
        y = pd.Series(y)
        make = xp.as_task_classif if is_classifier(model) else xp.as_task_regr
        yield model.fit(X[:120], y[:120]), X[120:], y[120:], make(X[120:], y[120:])


CASES = list(scorer_cases())
DECISIONS = {"response_method": "decision_function", "greater_is_better": False}
SCORERS = {
    **{name: name for name in metrics.get_scorer_names() if not name.endswith("_samples")},
    "hinge": metrics.make_scorer(metrics.hinge_loss, **DECISIONS),
    "top 1": metrics.make_scorer(
        metrics.top_k_accuracy_score, response_method="predict_proba", k=1
    ),
    "pinball": metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
    "tweedie": metrics.make_scorer(partial(metrics.mean_tweedie_deviance, power=1.5)),
    "minus r2": metrics.make_scorer(metrics.r2_score, greater_is_better=False),
    "count": metrics.make_scorer(metrics.zero_one_loss, normalize=False),
    "F2 of 0": metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label=0),
    "precision of 0": metrics.make_scorer(
        metrics.average_precision_score, pos_label=0, response_method="decision_function"
    ),
    "partial AUC": metrics.make_scorer(metrics.roc_auc_score, max_fpr=0.2, **DECISIONS),
}
MEANS = {
    *("accuracy", "f1_micro", "precision_micro", "recall_micro", "top_k_accuracy", "top 1"),
    *("neg_log_loss", "neg_brier_score", "hinge", "pinball", "tweedie"),
    *(name for name in SCORERS if name.startswith("neg_mean_")),
}


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SCORERS)
def test_every_scorer_gives_scikit_learns_value(name, weighted):
    scorer, applied = metrics.get_scorer(SCORERS[name]), 0
    weights = {"sample_weight": np.arange(120) % 3 + 1.0} if weighted else {}
    takes_weights = "sample_weight" in signature(scorer._score_func).parameters
    for model, X, y, task in CASES:
        for_numbers = scorer._score_func.__module__.endswith("_regression")
        if for_numbers == is_classifier(model):
            continue
        try:
            right = scorer(model, X, y, **weights if takes_weights else {})
        except (AttributeError, ValueError):  # The scorer is not for this model or target.
            continue
        applied += 1
        if weighted:
            task = task.clone().cbind({"w": weights["sample_weight"]})
            task.set_col_roles("w", "weights_measure")
        if weighted and not takes_weights:
            with pytest.raises(xp.InputError, match="weights"):
                xp.PFI(task, model, SCORERS[name], "all_test")
            continue
        assert xp.as_learner(model).predict(task).score(SCORERS[name]) == pytest.approx(right)
        method = xp.PFI(task, model, SCORERS[name], "all_test", "a", n_repeats=1).compute()
        assert method.scores().iloc[0, 3] == pytest.approx(right)
        if name in MEANS:
            tested = method.importance(ci_method="cpi")
            assert tested["estimate"].item() == pytest.approx(values(method).item(), abs=1e-12)
    assert applied


def test_a_metric_outside_its_domain_fails_as_it_does_in_scikit_learn():
    X, y = regression_data()
    with pytest.raises(xp.InputError, match="strictly positive"):
        pfi(xp.as_task_regr(X, np.exp(y)), itemgetter("a"), "neg_mean_poisson_deviance")


def test_decision_values_must_exist():
    X, y = binary_data()
    task, hinge = xp.as_task_classif(X, y), SCORERS["hinge"]
    for method, model in [
        (xp.PFI, RandomForestClassifier()),
        (xp.MarginalSAGE, LogisticRegression()),
    ]:
        with pytest.raises(xp.InputError, match="decision_function"):
            method(task, model, hinge)


def test_only_scikit_learns_own_metrics_have_a_known_direction():
    for function, minimize in [
        (metrics.matthews_corrcoef, False),
        (metrics.mean_poisson_deviance, True),
        (metrics.d2_absolute_error_score, False),
        (partial(metrics.mean_pinball_loss, alpha=0.1), True),
    ]:
        assert xp.as_measure(function).minimize is minimize

    def mean_squared_error(y, predicted):
        return -np.mean((y - predicted) ** 2)

    with pytest.raises(xp.InputError, match="minimize="):
        xp.as_measure(mean_squared_error)


@pytest.mark.parametrize("method", [xp.PFI, xp.CFI, xp.LOCO])
def test_a_users_scorer_that_is_a_mean_works_in_the_tests_on_rows(method):
    def squared(y, predicted, sample_weight=None):
        return np.average((y - predicted) ** 2, weights=sample_weight)

    def root(y, predicted, sample_weight=None):
        return np.sqrt(squared(y, predicted, sample_weight))

    X, y = regression_data(90)
    task = xp.as_task_regr(X.assign(w=np.arange(90) % 3), y).set_col_roles("w", "weights_measure")
    scorers = [metrics.make_scorer(each, greater_is_better=False) for each in (squared, root)]
    computed = method(task, "regr.lm", ["regr.mse", *scorers], n_repeats=3).compute()
    test = {"ci_method": "lei" if method is xp.LOCO else "cpi", "test": "t"}
    right = computed.importance(**test)
    pd.testing.assert_frame_equal(computed.importance(measure="squared", **test), right)
    with pytest.raises(xp.InputError, match="not the mean of its values for single rows"):
        computed.importance(measure="root", **test)
    with pytest.raises(xp.InputError, match="store_rows=True"):
        computed.compute(store_rows=False).importance(measure="squared", **test)
