"""A task type that the package does not know works in every method: two targets at once."""

import numpy as np
import pytest
from attrs import frozen
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import xplainfi as xp
from tests.support import regression_data, values
from xplainfi.core.model import Model
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.truth import Truth


@frozen(eq=False)
class PairTruth(Truth):
    task_type, prediction_class, usual_loss = "pair", xp.Prediction, "pair.sse"


@frozen(eq=False)
class PairModel(Model):
    def predict(self, frame, kinds):
        return xp.Output(self.call("predict", frame, (len(frame), 2), float)[None])


class TaskPair(xp.Task):
    task_type, model_class, output_kinds, n_targets = "pair", PairModel, ("response",), 2
    featureless_key = "pair.featureless"

    def _read_target(self, backend):
        return PairTruth(backend.frame[self.target_names].to_numpy())


class PairLearner(xp.Learner):
    def __init__(self, estimator, **settings):
        super().__init__("pair", "pair", xp.ParamSet(), ["response"], [])
        self.estimator = estimator
        self.configure(**settings)

    def _fit(self, data):
        return data.model(self.estimator().fit(data.X, data.y))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    def summed(truth, predicted):
        return ((predicted - truth.values) ** 2).sum(axis=-1)

    monkeypatch.setitem(TASK_TYPES, "pair", TaskPair)
    xp.mlr_measures.add("pair.sse", lambda: xp.Measure("pair.sse", "pair", loss=summed))
    xp.mlr_learners.add("pair.featureless", lambda **given: PairLearner(DummyRegressor, **given))
    yield
    xp.mlr_measures.remove("pair.sse")
    xp.mlr_learners.remove("pair.featureless")


@pytest.mark.parametrize(
    ("kind", "ci_method"),
    [
        (xp.PFI, "cpi"),
        (xp.CFI, "cpi"),
        (xp.LOCO, "influence"),
        (xp.SPVIM, "influence"),
        (xp.MarginalSAGE, "none"),
        (xp.ConditionalSAGE, "none"),
    ],
)
def test_the_importances_for_two_targets_are_the_sums_of_those_for_each(kind, ci_method):
    X, y = regression_data(200)
    other = X["c"] - X["b"] + np.sin(y)
    task = TaskPair("pair", X.assign(y=y, other=other), ["y", "other"])
    both = kind(task, PairLearner(LinearRegression), random_state=1).compute()
    each = [
        values(kind(xp.as_task_regr(X, target), "regr.lm", random_state=1).compute())
        for target in (y, other)
    ]
    np.testing.assert_allclose(values(both, ci_method=ci_method), sum(each), atol=1e-9)
