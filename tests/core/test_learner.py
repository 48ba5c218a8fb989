import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tests.support import mixed_frame, reference_frame, reference_task, task_of
from xplainfi import (
    InputError,
    ModelError,
    NotComputedError,
    as_learner,
    as_task_classif,
    as_task_regr,
    benchmark,
    benchmark_grid,
    lrn,
    msrs,
    resample,
    rsmp,
    tsk,
)

FEATURES = ["x1", "x2", "x3", "x4"]


def test_resample_equals_scikit_learns_cross_validation():
    frame, splitter = reference_frame("regr"), KFold(4, shuffle=True, random_state=1)
    result = resample(as_task_regr(frame, "y"), LinearRegression(), splitter)
    expected = cross_val_score(LinearRegression(), frame[FEATURES], frame["y"], cv=splitter)
    np.testing.assert_allclose(result.score("regr.rsq")["regr.rsq"], expected)
    assert result.aggregate(msrs(["regr.rsq", "regr.mse"]))["regr.rsq"] == pytest.approx(
        expected.mean()
    )
    assert result.learners[0].model is None
    assert sorted(result.prediction().row_ids) == list(range(300))
    assert list(result.obs_loss()) == ["iteration", "row_ids", "truth", "response", "regr.mse"]


def test_resample_does_not_depend_on_n_jobs():
    def scores(n_jobs):
        forest = RandomForestRegressor(5)
        return resample(tsk("mtcars"), forest, 3, n_jobs=n_jobs, random_state=1).score()

    pd.testing.assert_frame_equal(scores(1), scores(2))


def test_learners_in_a_benchmark_share_their_splits():
    result = benchmark(benchmark_grid("mtcars", ["regr.lm", LinearRegression()], "holdout"))
    first, second = result.aggregate("regr.mse")["regr.mse"]
    assert first == pytest.approx(second)


def test_a_fitted_estimator_is_copied():
    frame = reference_frame("regr")
    forest = RandomForestRegressor(3).fit(frame[FEATURES], frame["y"])
    learner, expected = as_learner(forest), forest.predict(frame[FEATURES])
    forest.set_params(warm_start=True, n_estimators=9).fit(frame[FEATURES], -frame["y"])
    np.testing.assert_array_equal(learner.predict(as_task_regr(frame, "y")).response, expected)


def test_probabilities_are_matched_by_label_even_if_a_class_is_missing():
    frame = reference_frame("multiclass").astype({"y": str})
    model = LogisticRegression().fit(frame[FEATURES], frame["y"])
    rest = frame[frame["y"] != "a"]
    prob = as_learner(model).predict(as_task_classif(rest, "y", positive="c")).prob
    assert list(prob.columns) == ["c", "b", "a"]
    np.testing.assert_allclose(prob[["a", "b", "c"]], model.predict_proba(rest[FEATURES]))
    task = as_task_classif(frame, "y")
    trained = as_learner(xgboost.XGBClassifier(n_estimators=2)).train(task, rest.index)
    assert (trained.predict(task).prob["a"] == 0).all()
    with pytest.raises(InputError, match="knows the classes"):
        as_learner(model).predict(as_task_classif(frame.assign(y=frame["y"].str.upper()), "y"))


def test_the_model_sees_its_own_columns_and_levels():
    frame = mixed_frame()
    learner = as_learner(lightgbm.LGBMRegressor(verbose=-1)).train(as_task_regr(frame, "y"))
    other = frame[frame.columns[::-1]].assign(extra=1, colour=frame["colour"].astype(str))
    expected = learner.predict(as_task_regr(frame, "y")).response
    np.testing.assert_array_equal(learner.predict(as_task_regr(other, "y")).response, expected)
    np.testing.assert_array_equal(learner.predict_newdata_fast(other)["response"], expected)
    with pytest.raises(InputError, match="fitted on 'real'"):
        learner.predict_newdata(frame.drop(columns="real"))


def test_models_of_other_libraries_predict_as_they_do_themselves():
    frame = reference_frame("regr")
    X, y, task = frame[FEATURES], frame["y"], as_task_regr(frame.iloc[:, ::-1], "y")
    least_squares = LinearRegression().fit(X, y).predict(X)
    booster = xgboost.train({}, xgboost.DMatrix(X, y), 3)
    light = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 3)
    for model, expected in [
        (sm.OLS(y, sm.add_constant(X)).fit(), least_squares),
        (smf.ols("y ~ x1 + x2 + x3 + x4", frame).fit(), least_squares),
        (booster, booster.predict(xgboost.DMatrix(X))),
        (light, light.predict(X)),
        (lambda rows: 2 * rows["x1"], 2 * X["x1"]),
    ]:
        np.testing.assert_allclose(as_learner(model).predict(task).response, expected)


def test_a_one_column_function_needs_the_positive_class():
    frame = reference_frame("binary").astype({"y": str})
    learner = as_learner(lambda X: 1 / (1 + np.exp(-X["x1"])))
    with pytest.raises(InputError, match="positive="):
        learner.predict(as_task_classif(frame, "y"))
    prediction = learner.predict(as_task_classif(frame, "y", positive="pos"))
    np.testing.assert_array_equal(prediction.response == "pos", frame["x1"] > 0)
    np.testing.assert_allclose(prediction.prob["neg"], 1 / (1 + np.exp(frame["x1"])))
    labels = as_learner(lambda X: np.where(X["x1"] > 0, "pos", "neg"))
    assert labels.predict(as_task_classif(frame, "y")).score() == prediction.score("classif.ce")


def test_weights_reach_the_last_step_of_a_pipeline():
    frame = reference_frame("regr").assign(w=np.arange(300) % 3)
    task = as_task_regr(frame, "y").set_col_roles("w", roles="weights_learner")
    learner = as_learner(make_pipeline(StandardScaler(), LinearRegression())).train(task)
    expected = LinearRegression().fit(frame[FEATURES], frame["y"], frame["w"])
    np.testing.assert_allclose(learner.predict(task).response, expected.predict(frame[FEATURES]))


class Paranoid(RegressorMixin, BaseEstimator):
    """Fails if it is scored on a unit that it was fitted on; the first column names the unit."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.units_ = set(np.asarray(X)[:, 0])
        return self

    def predict(self, X):
        assert self.units_.isdisjoint(np.asarray(X)[:, 0])
        return np.zeros(len(X))


@pytest.mark.parametrize("cv", [None, 3, KFold(3, shuffle=True), GroupKFold(3)])
@pytest.mark.parametrize("grouped", [False, True])
def test_inner_splits_keep_groups_and_bootstrap_copies_together(cv, grouped):
    units = np.arange(60) % (20 if grouped else 60)
    task = as_task_regr(pd.DataFrame({"unit": units, "y": np.sin(np.arange(60))}), "y")
    if grouped:
        task.set_col_roles("unit", add_to="group")
    search = GridSearchCV(Paranoid(), {"unused": [0, 1]}, cv=cv, error_score="raise")
    for learner in (search, StackingRegressor([("p", Paranoid())], LinearRegression(), cv=cv)):
        assert resample(task, learner, rsmp("bootstrap", repeats=2)).iters == 2


def test_set_threshold_and_confusion():
    task = reference_task("binary")
    prediction = lrn("classif.log_reg", predict_type="prob").train(task).predict(task)
    prediction.set_threshold(0.8)
    np.testing.assert_array_equal(prediction.response == "pos", prediction.prob["pos"] >= 0.8)
    assert prediction.confusion.loc["pos", "neg"] == prediction.score("classif.fp")


def test_errors():
    task = task_of(mixed_frame(50, missing=True), "regr")
    with pytest.raises(NotComputedError, match="train"):
        lrn("regr.lm").predict(task)
    with pytest.raises(InputError, match="missing values in 'real', 'colour'"):
        lrn("regr.lm").train(task)
    with pytest.raises(InputError, match="is for classif tasks"):
        lrn("classif.rpart").train(task)
    with pytest.raises(InputError, match="cannot predict probabilities"):
        as_learner(LinearSVC(), predict_type="prob")
    with pytest.raises(InputError, match="pass an instance"):
        as_learner(LinearSVC)
    with pytest.raises(ModelError, match="iteration 0.*failed to train"):
        resample(task, LinearRegression(), "holdout")
