import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold

from tests.core.test_learner import Paranoid
from tests.support import reference_frame, reference_task
from xplainfi import (
    LOCO,
    PFI,
    InputError,
    as_task_regr,
    auto_tuner,
    lrn,
    resample,
    rsmp,
    tnr,
    to_tune,
    trm,
    tsk,
    xplain_opt,
)


def test_an_integer_grid_is_rs():
    learner = lrn("regr.ranger", num_trees=2, min_node_size=to_tune(1, 50))
    tuned = auto_tuner(tnr("grid_search"), learner, "holdout").train(tsk("mtcars"))
    assert sorted(tuned.archive["min_node_size"]) == [1, 6, 12, 17, 23, 28, 34, 39, 45, 50]
    assert tuned.tuning_result["regr.mse"].item() == tuned.archive["regr.mse"].min()
    assert tuned.learner.param_set["min_node_size"] == tuned.tuning_result["min_node_size"].item()


def test_tuning_equals_scikit_learns_search():
    frame, alphas = reference_frame("regr"), [0.01, 0.1, 1.0, 10.0]
    space = {"alpha": to_tune(0.01, 10, logscale=True)}
    tuner = tnr("grid_search", resolution=4)
    tuned = auto_tuner(tuner, Ridge(), KFold(3), "regr.rsq", search_space=space)
    tuned.train(as_task_regr(frame, "y"))
    search = GridSearchCV(Ridge(), {"alpha": alphas}, cv=3).fit(frame.drop(columns="y"), frame["y"])
    expected = np.column_stack([alphas, search.cv_results_["mean_test_score"]])
    np.testing.assert_allclose(tuned.archive.sort_values("alpha"), expected)
    np.testing.assert_allclose(tuned.model.coef_, search.best_estimator_.coef_)


def test_random_search_stays_in_its_space_and_budget():
    learner = lrn("classif.rpart", cp=to_tune(), maxdepth=to_tune(1, 3), minsplit=to_tune([5, 9]))
    tuned = auto_tuner(
        "random_search", learner, 2, "classif.logloss", terminator=trm("evals", n_evals=30)
    )
    archive = tuned.train(tsk("iris")).archive
    assert (len(archive), set(archive["maxdepth"]), set(archive["minsplit"])) == (
        30,
        {1, 2, 3},
        {5, 9},
    )
    assert archive["cp"].between(0, 1).all()
    assert len(auto_tuner("random_search", learner, 2, term_time=0).train(tsk("iris")).archive) == 1


def test_tuning_never_scores_a_copy_of_a_training_row():
    task = as_task_regr(pd.DataFrame({"unit": np.arange(40), "y": np.sin(np.arange(40))}), "y")
    tuned = auto_tuner("grid_search", Paranoid(), 3, search_space={"unused": to_tune([0, 1])})
    assert resample(task, tuned, rsmp("bootstrap", repeats=2)).iters == 2


@pytest.mark.parametrize(
    ("learner", "evaluator"),
    [
        (
            auto_tuner("grid_search", lrn("regr.rpart", cp=to_tune([0.001, 0.5])), 2),
            "tree ensemble",
        ),
        (GridSearchCV(Ridge(), {"alpha": [0.1, 1e4]}, cv=2), "linear"),
    ],
)
def test_a_tuned_learner_runs_on_the_winners_fast_path(learner, evaluator):
    xplain_opt(fast_paths=True)
    pfi = PFI(reference_task("regr"), learner, resampling=2).compute()
    assert pfi.evaluator == evaluator
    assert pfi.importance()["importance"].idxmax() == 0
    assert LOCO(reference_task("regr"), learner).compute().importance()["importance"][2] > 0.3


def test_errors():
    tunable, task = lrn("regr.rpart", cp=to_tune(0.01, 0.1)), tsk("mtcars")
    for call, message in [
        (lambda: tunable.train(task), "auto_tuner"),
        (lambda: auto_tuner("grid_search", "regr.rpart", 3), "nothing to tune"),
        (lambda: auto_tuner("random_search", tunable, 3), "budget"),
        (lambda: auto_tuner("grid_search", tunable, rsmp("cv").instantiate(task)), "instantiated"),
        (lambda: lrn("regr.rpart", cp=to_tune(0, 2)), "from 0 to 1"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
