"""What the package assumes about scikit-learn, XGBoost, LightGBM and joblib."""

import joblib
import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context, metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from tests.engine.test_evaluators import assert_same_as_black_box
from tests.support import values
from xplainfi import (
    PFI,
    InputError,
    as_learner,
    as_measure,
    as_task_classif,
    as_task_regr,
    resample,
    sim_dgp_interactions,
    xplain_opt,
)

TASK = sim_dgp_interactions(300, random_state=0)
X, Y = TASK.data(cols=TASK.feature_names), TASK.truth()
CLASSES = (Y > 0).astype(int)
FEW = {"n_estimators": 20, "n_jobs": 1}


def pfi(learner, task=TASK, **arguments):
    return values(PFI(task, learner, None, 2, n_repeats=3, random_state=1, **arguments).compute())


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_other_backends(backend):
    with joblib.parallel_config(backend=backend):
        found = pfi("regr.lm", n_jobs=2)
    np.testing.assert_array_equal(found, pfi("regr.lm"))


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_transform_output_reaches_workers_but_not_our_learners(output):
    by_name = make_column_transformer((StandardScaler(), ["x1", "x3"]))
    pipeline, plain = make_pipeline(SimpleImputer(), by_name, Ridge()), pfi("regr.lm")
    with config_context(transform_output=output):
        np.testing.assert_array_equal(pfi(pipeline, n_jobs=2), pfi(pipeline))
        np.testing.assert_array_equal(pfi("regr.lm"), plain)


def test_weights_follow_metadata_routing():
    weights = np.linspace(0, 1, len(X))
    task = as_task_regr(X.assign(w=weights), Y).set_col_roles("w", "weights_learner")
    with config_context(enable_metadata_routing=True):
        steps = (each.set_fit_request(sample_weight=True) for each in (StandardScaler(), Ridge()))
        pipeline = make_pipeline(*steps)
        found = as_learner(pipeline).train(task).predict(task).response
        np.testing.assert_allclose(found, pipeline.fit(X, Y, sample_weight=weights).predict(X))


@pytest.mark.parametrize("cv", [RepeatedKFold(n_splits=2, n_repeats=2), LeaveOneOut()], ids=str)
def test_splitters_without_n_splits_keep_groups_whole(cv):
    groups = np.arange(len(X)) // 50
    task = as_task_regr(X.assign(g=groups), Y).set_col_roles("g", "group")
    inner = as_learner(GridSearchCV(Ridge(), {"alpha": [1]}, cv=cv)).train(task).model.cv
    outer = resample(task, Ridge(), cv).resampling
    for train, test in [*inner, (outer.train_set(1), outer.test_set(1))]:
        assert len(test) % 50 == 0
        assert not set(groups[train]) & set(groups[test])


def test_cv_as_pairs_of_positions():
    pairs = list(KFold(3, shuffle=True, random_state=0).split(X))
    found = resample(TASK, Ridge(), iter(pairs)).score("r2")["r2"]
    np.testing.assert_allclose(found, cross_val_score(Ridge(), X, Y, cv=pairs))
    for wrong in ([], [1, 2], [([0, 1], [300])], [(0, 1)]):
        with pytest.raises(InputError, match="pairs"):
            resample(TASK, Ridge(), wrong)


def test_a_scorer_gets_the_first_predictions_that_it_lists():
    model, task = LogisticRegression().fit(X, CLASSES), as_task_classif(X, CLASSES)
    for methods in (("predict_proba", "predict"), ("predict", "predict_proba")):
        scorer = metrics.make_scorer(metrics.brier_score_loss, response_method=methods)
        found = as_learner(model).predict(task).score(scorer)
        assert found == pytest.approx(scorer(model, X, CLASSES))


@pytest.mark.parametrize(
    "measure", [lambda model, X, y: model.score(X, y), metrics.check_scoring(Ridge())], ids=range(2)
)
def test_measures_that_need_more_than_predictions_are_refused(measure):
    with pytest.raises(InputError, match="scores an estimator"):
        as_measure(measure)


def test_xgboost_compares_its_missing_value_in_single_precision():
    model = XGBRegressor(missing=-9.9, **FEW).fit(X.mask(X["x3"] > 1, -9.9), Y)
    stored = X.copy()
    stored.loc[7, "x3"] = float(np.float32(-9.9))
    assert_same_as_black_box(as_task_regr(stored, Y), model, "tree ensemble")


def test_lightgbm_reads_an_array_of_integers_in_single_precision():
    whole = 2**30 + 128 * (10 * X.to_numpy()).astype(np.int64)
    model = LGBMRegressor(verbose=-1, **FEW).fit(whole, Y)
    between = whole + np.random.default_rng(0).choice([0, 64], whole.shape, p=[0.99, 0.01])
    assert_same_as_black_box(as_task_regr(between, Y), model, "tree ensemble")


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(objective="reg:logistic", **FEW),
        LGBMRegressor(objective="cross_entropy", verbose=-1, **FEW),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_regression_on_the_logit_scale(model):
    shares = 1 / (1 + np.exp(-Y))
    assert_same_as_black_box(as_task_regr(X, shares), model.fit(X, shares), "tree ensemble")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (XGBClassifier(objective="binary:logitraw", **FEW), "become predictions"),
        (LGBMClassifier(pred_early_stop=True, verbose=-1, **FEW), "pred_early_stop"),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_classifiers_with_their_own_decision_rule_stay_black_boxes(model, reason, capsys):
    xplain_opt(fast_paths=True, debug=True)
    method = PFI(as_task_classif(X, CLASSES), model.fit(X, CLASSES), "classif.ce", "all_test")
    assert method.compute().evaluator == "black box"
    assert reason in capsys.readouterr().err  # The probe alone would catch them only by chance.
