"""Nothing is scored on rows that it learned from, and objects do not change one another."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import xplainfi as xp
from tests.support import (
    importances,
    regression_data,
)


def test_a_sampler_built_before_filter_learns_from_the_training_rows_only():
    # x is 0 in the training rows and 1 in the test rows, so a draw costs 1 unless it leaks.
    x = np.repeat([0.0, 1.0], 150)
    z = np.random.default_rng(0).normal(size=300)
    task = xp.as_task_regr(pd.DataFrame({"x": x, "z": z}), x)
    sampler = xp.ConditionalKNNSampler(task)
    task.filter(range(299))
    split = xp.rsmp("custom").instantiate(task, [range(150)], [range(150, 299)])
    cfi = xp.CFI(task, lambda X: X["x"], None, split, ["x"], sampler=sampler, random_state=1)
    assert importances(cfi)["x"] == pytest.approx(1)


def test_cpi_is_refused_when_a_custom_split_tests_on_its_training_rows():
    task = xp.as_task_regr(*regression_data(300))
    split = xp.rsmp("custom").instantiate(task, [task.row_ids], [task.row_ids])
    method = xp.PFI(task, xp.lrn("regr.ranger", num_trees=10), None, split, random_state=1)
    with pytest.raises(xp.InputError, match="train"):
        method.compute().importance(ci_method="cpi")


def test_cpi_is_refused_when_all_test_holds_the_learners_training_rows():
    task = xp.as_task_regr(*regression_data(300))
    learner = xp.lrn("regr.ranger", num_trees=10, random_state=1).train(task)
    method = xp.PFI(task, learner, None, "all_test", random_state=1)
    with pytest.raises(xp.InputError, match="train"):
        method.compute().importance(ci_method="cpi")


def test_two_different_data_sets_do_not_pass_as_the_same():
    def task(seed):
        X, y = regression_data(200, seed)
        # Eight columns, the first by position and by name, are the same in both data sets.
        flags = pd.DataFrame(0.0, index=X.index, columns=[f"flag{j}" for j in range(8)])
        return xp.as_task_regr(flags.join(X.add_prefix("x_")), y)

    learner = xp.lrn("regr.lm").train(task(seed=0), range(100))
    # Which rows of the other data the learner has seen is unknown, so there is no default split.
    with pytest.raises(xp.InputError, match="all_test"):
        xp.PFI(task(seed=1), learner).compute()


def test_a_clone_has_its_own_list_of_features():
    original = xp.PFI(xp.as_task_regr(*regression_data()), "regr.lm")
    original.clone().features.remove("a")
    assert original.features == ["a", "b", "c"]


def test_a_clone_has_its_own_groups_and_conditioning_set():
    task = xp.as_task_regr(*regression_data())
    original = xp.RFI(task, "regr.lm", groups={"g": ["a", "b"]}, conditioning_set=["c"])
    twin = original.clone()
    for items in (twin.groups["g"], twin.conditioning_set, twin.learner.properties):
        items.clear()
    assert (original.groups, original.conditioning_set) == ({"g": ["a", "b"]}, ["c"])
    assert original.learner.properties


def test_a_sampler_on_the_same_rows_in_another_task_is_refitted():
    x = np.repeat([0.0, 1.0], 150)
    frame = pd.DataFrame({"x": x, "z": np.random.default_rng(0).normal(size=300)})
    task = xp.as_task_regr(frame, x)
    split = xp.rsmp("custom").instantiate(task, [range(150)], [range(150, 300)])
    for same in (
        xp.as_task_regr(frame[::-1], x),
        xp.as_task_regr(frame[100:].assign(more=1), x[100:]),
        task.clone().rbind(task.data()[:5]),
        task.clone().filter(range(140, 300)),
    ):
        sampler = xp.ConditionalKNNSampler(same)
        cfi = xp.CFI(task, lambda X: X["x"], None, split, ["x"], sampler=sampler)
        assert importances(cfi)["x"] == pytest.approx(1)


def test_a_sampler_on_other_rows_is_used_as_it_is():
    x = np.repeat([0.0, 1.0], 150)
    frame = pd.DataFrame({"x": x, "z": np.random.default_rng(0).normal(size=300)})
    task = xp.as_task_regr(frame, x)
    for training, test in [
        (task.clone().filter(range(150)), task.clone().filter(range(150, 300))),
        (xp.as_task_regr(frame[:150], x[:150]), xp.as_task_regr(frame[150:], x[150:])),
    ]:
        sampler = xp.ConditionalKNNSampler(training)
        cfi = xp.CFI(test, lambda X: X["x"], None, "all_test", ["x"], sampler=sampler)
        assert importances(cfi)["x"] == pytest.approx(1)


def test_every_test_is_refused_on_training_rows():
    X, y = regression_data(300)
    task = xp.as_task_regr(X, y)
    overlapping = [(range(200), range(150, 300)), (range(100, 300), range(150))]
    trained = xp.lrn("regr.lm").train(task, range(200))
    for method, ci_method in [
        (xp.PFI(task, "regr.lm", None, "insample"), "cpi"),
        (xp.PFI(task, Ridge().fit(X, y), None, "insample"), "cpi"),
        (xp.PFI(xp.as_task_regr(X[50:250], y[50:250]), trained, None, "all_test"), "cpi"),
        (xp.LOCO(task, "regr.lm", None, "insample"), "lei"),
        (xp.SPVIM(task, "regr.lm", None, overlapping), "influence"),
        (xp.PFI(task, "regr.lm", None, overlapping), "raw"),
    ]:
        assert len(method.compute().importance()) == 3
        with pytest.raises(xp.InputError, match="trained on"):
            method.importance(ci_method=ci_method)


def test_rows_that_are_equal_by_chance_are_not_the_training_rows():
    def task(seed):
        X = np.random.default_rng(seed).integers(2, size=(200, 8))
        return xp.as_task_regr(X, X[:, 0])

    method = xp.PFI(task(1), xp.lrn("regr.rpart").train(task(0)), None, "all_test").compute()
    assert method.importance(ci_method="cpi")["p_value"][0] < 1e-6


def test_data_that_differ_in_one_cell_are_other_data():
    X, y = regression_data()
    learner = xp.lrn("regr.lm").train(xp.as_task_regr(X, y), range(100))
    assert xp.PFI(xp.as_task_regr(X[["c", "a", "b"]], y), learner).resampling.test_set(0)[0] == 100
    X.loc[301, "b"] = 0
    with pytest.raises(xp.InputError, match="all_test"):
        xp.PFI(xp.as_task_regr(X, y), learner)


@pytest.mark.filterwarnings("ignore:The Nadeau-Bengio interval misses")
def test_nadeau_bengio_tells_the_kind_of_resampling_from_its_rows():
    task = xp.as_task_regr(*regression_data(100))
    for key in ("bootstrap", "subsampling"):
        own = xp.rsmp(key, repeats=12).instantiate(task)
        listed = [(own.train_set(i), own.test_set(i)) for i in range(12)]
        first, second = (
            xp.PFI(task, "regr.lm", None, splits, random_state=1)
            .compute()
            .importance(ci_method="nadeau_bengio")
            for splits in (own, listed)
        )
        pd.testing.assert_frame_equal(first, second)
