import numpy as np
import pandas as pd
import pytest

from tests.catalog.r_cases import case_id, prepare, real_task
from tests.support import reference
from xplainfi import (
    PFI,
    InputError,
    MarginalSAGE,
    as_task_classif,
    as_task_regr,
    lrn,
    tsk,
    xplain_opt,
)


@pytest.mark.parametrize("case", reference("learners")["rpart"], ids=case_id)
def test_predictions_and_importance_equal_rs(case):
    task, learner, train, test = prepare("rpart", case)
    rows = task.data(test, sorted(task.feature_names))
    i, j = np.indices(rows.shape)
    found = learner.train(task, train).predict_newdata(
        pd.concat([rows, rows.mask((i + j + 2) % 5 == 0)])
    )
    np.testing.assert_allclose(
        found.response[:, None] if found.prob is None else found.prob,
        np.array(case["distinct"])[case["which"]],
        rtol=1e-9,
    )
    # Several of soybean's columns make the very same splits, and R's rounding errors pick one.
    if case["task"] != "soybean":
        importance = learner.importance()
        assert importance[importance > 0].to_dict() == pytest.approx(case["importance"])


def test_the_well_known_trees():
    assert str(lrn("classif.rpart").train(tsk("iris")).model[-1]).splitlines() == [
        "root: n=150, setosa (33%)",
        "  Petal.Length < 2.45: n=50, setosa (100%)",
        "  Petal.Length >= 2.45: n=100, versicolor (50%)",
        "    Petal.Width < 1.75: n=54, versicolor (91%)",
        "    Petal.Width >= 1.75: n=46, virginica (98%)",
    ]
    means = lrn("regr.rpart").train(tsk("mtcars")).predict(tsk("mtcars")).response
    np.testing.assert_allclose(np.unique(means), [13.41429, 18.26429, 26.66364], rtol=1e-6)


@pytest.mark.parametrize("name", ["ozone", "titanic", "soybean"])
@pytest.mark.parametrize("kind", [PFI, MarginalSAGE])
def test_the_tree_evaluator_follows_surrogates(name, kind):
    task, found = real_task(name), {}
    for fast_paths in (True, False):
        xplain_opt(fast_paths=fast_paths)
        settings = {"n_repeats": 3} if kind is PFI else {"n_samples": 10, "n_permutations": 2}
        method = kind(task, f"{task.task_type}.rpart", random_state=1, **settings).compute()
        found[method.evaluator] = method.scores()
    pd.testing.assert_frame_equal(found["tree ensemble"], found["black box"], rtol=0, atol=1e-9)


def test_the_order_of_the_columns_does_not_matter():
    task = real_task("soybean")
    reversed_task = as_task_classif(task.data().iloc[:, ::-1], "Class")
    first, second = (str(lrn("classif.rpart").train(t).model[-1]) for t in (task, reversed_task))
    assert first == second


@pytest.mark.parametrize("classes", [["a", "b"], ["b", "a"]])
def test_a_tied_leaf_gives_the_first_class(classes):
    task = as_task_classif(np.ones((30, 1)), pd.Series(pd.Categorical(classes * 15, classes)))
    assert set(lrn("classif.rpart").train(task).predict(task).response) == {classes[0]}


def test_many_levels_and_classes_are_split_without_trying_every_set():
    level = np.arange(3000) % 300
    y = np.random.default_rng(0).integers(4, size=300)[level]
    task = as_task_classif(pd.DataFrame({"level": level.astype(str)}), y)
    assert lrn("classif.rpart").train(task).predict(task).score("classif.ce") == 0


def test_rows_of_weight_0_take_no_part():
    frame = tsk("mtcars").data().assign(weight=[0.0] * 6 + [0.3] * 26)
    task = as_task_regr(frame, "mpg").set_col_roles("weight", roles="weights_learner")
    weighted, without = lrn("regr.rpart").train(task), lrn("regr.rpart").train(task, range(6, 32))
    assert str(weighted.model[-1]) == str(without.model[-1])
    with pytest.raises(InputError, match="weight"):
        lrn("regr.rpart").train(task, range(6))
