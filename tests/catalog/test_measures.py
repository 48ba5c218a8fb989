import pickle

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.support import binary_data, numbers, reference, reference_frame
from xplainfi import (
    InputError,
    MarginalSAGE,
    as_learner,
    as_measure,
    as_task_classif,
    as_task_regr,
    as_task_surv,
    mlr_measures,
    msr,
)
from xplainfi.core.task_types.classification import ClassTruth
from xplainfi.core.task_types.regression import RegressionTruth
from xplainfi.core.truth import Output, Truth

R = reference("measures")
CASES = {case["id"]: case for case in R["cases"]}


def arrays(case):
    if "classes" not in case:
        return Truth(numbers(case["truth"])), Output(numbers(case["response"])[None])
    classes = pd.Index(case["classes"])
    output = Output(classes.get_indexer(case["response"])[None], np.array([case["prob"]], float))
    return Truth(classes.get_indexer(case["truth"]), classes), output


@pytest.mark.parametrize("key", R["measures"])
def test_properties_equal_rs(key):
    measure, expected = msr(key), R["measures"][key]
    assert measure.minimize == expected["minimize"]
    assert list(measure.range) == numbers(expected["range"]).tolist()
    assert measure.predict_type == expected["predict_type"]
    assert ("twoclass" in measure.properties) == expected["binary_only"]
    # The multiclass Brier score is a default here, so it has the row-wise loss that R's lacks.
    assert ("obs_loss" in measure.properties) == (expected["has_obs_loss"] or "mbrier" in key)


@pytest.mark.parametrize(("case", "key"), [(c, k) for c in CASES for k in CASES[c]["results"]])
def test_values_equal_rs(case, key):
    measure = msr("classif.fbeta", beta=2) if key.endswith("beta2") else msr(key)
    expected, data = CASES[case]["results"][key], arrays(CASES[case])
    np.testing.assert_allclose(measure.scores(*data), numbers([expected["score"]]), rtol=1e-10)
    if expected.get("obs_loss") is not None:
        losses = numbers(expected["obs_loss"])
        losses[np.isinf(losses)] = np.nan
        np.testing.assert_allclose(measure.losses(*data)[0], losses, rtol=1e-10)


@pytest.mark.parametrize("key", ["regr.pinball", "regr.rqr"])
def test_quantile_measures_equal_rs(key):
    assert msr(key).minimize == R["quantile"]["measures"][key]["minimize"]
    for case in R["quantile"]["cases"]:
        score = msr(key, alpha=case["alpha"]).scores(*arrays(CASES[case["case"]]))
        np.testing.assert_allclose(score, case[key], rtol=1e-10)


def survival_case(measure, rng):
    task = as_task_surv(np.ones((40, 1)), rng.integers(1, 9, 40), rng.random(40) < 0.7)
    truth = task.ground_truth(task.row_ids)
    if measure.predict_type == "distr":
        measure.configure(times=[2, 5, 7])
    return truth, Output(rng.random((4, 40)), distr=rng.random((4, 40, len(truth.times))))


def random_case(measure, rng, n=40):
    if measure.task_type == "regr":
        return RegressionTruth(rng.uniform(1, 3, n)), Output(rng.uniform(1, 3, (4, n)).round(1))
    k = 2 if "twoclass" in measure.properties else 3
    prob = rng.multinomial(8, np.ones(k) / k, (4, n)) / 8
    return ClassTruth(np.arange(n) % k, pd.Index(range(k))), Output(prob.argmax(axis=-1), prob)


@pytest.mark.parametrize("key", list(mlr_measures))
def test_every_measure_conforms(key):
    measure, rng = pickle.loads(pickle.dumps(msr(key))), np.random.default_rng(1)
    truth, output = (survival_case if key.startswith("surv") else random_case)(measure, rng)
    scores = measure.scores(truth, output)
    assert ((measure.range[0] <= scores) & (scores <= measure.range[1])).all()
    one_by_one = [measure.scores(truth, output.part(slice(r, r + 1)))[0] for r in range(4)]
    np.testing.assert_allclose(scores, one_by_one)
    weighted = evolve(truth, weights=rng.integers(0, 4, len(truth)).astype(float))
    if "weights" in measure.properties:
        copies = np.repeat(np.arange(len(truth)), weighted.weights.astype(int))
        expected = measure.scores(truth.take(copies), output.part(rows=copies))
        np.testing.assert_allclose(measure.scores(weighted, output), expected)
    else:
        with pytest.raises(InputError, match="use_weights"):
            measure.check(weighted)
    np.testing.assert_allclose(
        measure.configure(use_weights="ignore").scores(weighted, output), scores
    )


@pytest.mark.parametrize("key", ["regr.mse", "regr.rsq", "classif.auc"])
def test_influence_is_the_derivative_with_respect_to_a_rows_weight(key):
    measure, rng = msr(key), np.random.default_rng(2)
    truth, output = random_case(measure, rng)
    weights = rng.uniform(0.5, 2, len(truth))
    score = measure.scores(evolve(truth, weights=weights), output)[:, None]
    nudged = [
        measure.scores(evolve(truth, weights=weights + step), output) for step in 1e-6 * np.eye(40)
    ]
    slopes = (np.transpose(nudged) - score) / 1e-6 * weights.sum()
    weighted = evolve(truth, weights=weights)
    found = measure.pooled(weighted, measure.linearised(weighted, output))
    np.testing.assert_allclose(found - score, slopes, atol=1e-5)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1e-300, 0.2, 0.5, 0.7, 1]))))
def test_auc_equals_scikit_learns(pairs):
    negative, prob = np.array([(False, 0.5), (True, 0.5), *pairs]).T
    output = Output(prob=np.column_stack([prob, 1 - prob])[None])
    score = msr("classif.auc").scores(Truth(negative.astype(int), pd.Index([1, 0])), output)
    assert score[0] == pytest.approx(metrics.roc_auc_score(1 - negative, prob))


@pytest.mark.parametrize(
    ("data", "name"),
    [("regr", n) for n in ("r2", "neg_mean_squared_error", "neg_median_absolute_error")]
    + [("binary", n) for n in ("roc_auc", "accuracy", "neg_log_loss", "average_precision", "f1")]
    + [("binary", "neg_brier_score"), ("multiclass", "f1_macro"), ("multiclass", "roc_auc_ovr")],
)
def test_scorers_give_scikit_learns_values(data, name):
    frame = reference_frame(data)
    X, y = frame.drop(columns="y"), frame["y"]
    model = (LinearRegression() if data == "regr" else LogisticRegression()).fit(X, y)
    task = as_task_regr(frame, "y") if data == "regr" else as_task_classif(frame, "y")
    if data == "binary":
        task.positive, y = "neg", y == "neg"
    expected = metrics.get_scorer(name)(type(model)().fit(X, y), X, y)
    assert as_learner(model).predict(task).score(name) == pytest.approx(expected)


def test_plain_functions():
    frame = reference_frame("binary").astype({"y": str})
    model = LogisticRegression().fit(frame.drop(columns="y"), frame["y"])
    prediction = as_learner(model).predict(as_task_classif(frame, "y"))
    for function, key in [
        (metrics.log_loss, "classif.logloss"),
        (metrics.roc_auc_score, "classif.auc"),
        (as_measure(lambda y, p: y != p, minimize=True, row_wise=True), "classif.ce"),
    ]:
        assert prediction.score(function) == pytest.approx(prediction.score(key))
        assert as_measure(function).minimize == msr(key).minimize
    with pytest.raises(InputError, match="minimize="):
        as_measure(lambda y, p: 0)
    for needs_positive in ("classif.recall", "recall"):
        with pytest.raises(InputError, match="positive="):
            prediction.score(needs_positive)


def test_in_an_importance_the_f_score_is_0_where_no_positive_row_is_found():
    X, _ = binary_data(300)
    y = X["a"] + X["b"] > 1.2
    model = LogisticRegression().fit(X, y)
    sage = MarginalSAGE(
        as_task_classif(X, y), model, "classif.fbeta", "all_test", estimator="exact"
    )
    assert (
        sage.compute().coalition_scores()["empty"].item()
        == metrics.f1_score(y, np.zeros_like(y))
        == 0
    )
    assert sage.importance()["importance"].sum() == pytest.approx(
        metrics.f1_score(y, model.predict(X))
    )
