import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as sk

from xplainfi import (
    InputError,
    as_resampling,
    as_task_regr,
    mlr_resamplings,
    partition,
    resample,
    rsmp,
    tsk,
)
from xplainfi.core.resampling import assign_folds

RANDOM = ["holdout", "subsampling", "cv", "repeated_cv", "bootstrap"]
SPLITTERS = [sk.KFold(3, shuffle=True), sk.ShuffleSplit(3), sk.GroupKFold(3), sk.LeaveOneGroupOut()]


def make_task(n=200):
    rows = np.arange(n)
    frame = pd.DataFrame({"x": rows, "g": rows % 23, "s": rows % 5 == 0, "y": rows * 1.0})
    return as_task_regr(frame, "y")


def splits(resampling):
    return [(resampling.train_set(i), resampling.test_set(i)) for i in range(resampling.iters)]


@pytest.mark.parametrize("key", sorted(set(mlr_resamplings) - {"custom", "custom_cv"}))
def test_every_resampling_conforms(key):
    task = make_task().filter(np.arange(1, 200, 2))
    declared = rsmp(key).iters
    resampling = rsmp(key, random_state=1).instantiate(task)
    assert resampling.iters == (declared or task.nrow)
    again = splits(rsmp(key, random_state=1).instantiate(task))
    for (train, test), other in zip(splits(resampling), again, strict=True):
        assert set(train) | set(test) == set(task.row_ids)
        assert set(train).isdisjoint(test) != (key in ("insample", "oob"))
        np.testing.assert_array_equal(test, other[1])


@pytest.mark.parametrize("resampling", [*RANDOM, "loo", *SPLITTERS])
def test_groups_never_straddle_a_split(resampling):
    task = make_task().set_col_roles("g", roles="group")
    for train, test in splits(as_resampling(resampling).instantiate(task)):
        assert set(train % 23).isdisjoint(test % 23)
        assert len(set(train) | set(test)) == 200


@pytest.mark.parametrize("resampling", [*RANDOM, sk.StratifiedKFold(4, shuffle=True)])
def test_strata_keep_their_shares(resampling):
    task = make_task().set_col_roles("s", roles="stratum")
    for train, _ in splits(as_resampling(resampling).instantiate(task)):
        assert abs((train % 5 == 0).sum() - len(train) / 5) < 1


@given(st.integers(10, 60), st.integers(2, 10), st.booleans())
def test_folds_partition_the_rows_evenly(n, folds, stratified):
    task = make_task(n).set_col_roles("g", add_to="stratum" if stratified else "feature")
    tests = [test for _, test in splits(rsmp("cv", folds=folds).instantiate(task))]
    assert sorted(np.concatenate(tests)) == list(range(n))
    assert np.ptp([len(test) for test in tests]) <= 1


def test_sizes_round_halves_to_even_as_in_r():
    sizes = [len(rsmp("holdout", ratio=0.5).instantiate(make_task(n)).train_set(0)) for n in (5, 7)]
    assert sizes == [2, 4]
    train = rsmp("bootstrap").instantiate(make_task()).train_set(0)
    assert len(train) == 200 > len(set(train))


def test_custom_splits():
    task = make_task(10).filter([9, 5, 3, 1])
    custom = rsmp("custom").instantiate(task, [[9, 9, 1]], [[3]])
    assert [part.tolist() for part in splits(custom)[0]] == [[9, 9, 1], [3]]
    folds = splits(rsmp("custom_cv").instantiate(task, f=["b", "a", None, "b"]))
    assert [(a.tolist(), b.tolist()) for a, b in folds] == [([9, 1], [5]), ([5], [9, 1])]
    assert rsmp("custom_cv").instantiate(task, col="s").iters == 2


def test_partition_keeps_groups_and_strata():
    parts = partition(make_task().set_col_roles("g", roles="group"), [0.5, 0.3])
    assert sum(len(set(rows % 23)) for rows in parts.values()) == 23
    assert sorted(np.concatenate(list(parts.values()))) == list(range(200))
    parts = partition(make_task().set_col_roles("s", roles="stratum"), 0.75)
    assert ((parts["train"] % 5 == 0).sum(), len(parts["validation"])) == (30, 0)


def test_errors():
    task = tsk("mtcars")
    with pytest.raises(InputError, match="count from 0.*only 0, not 1"):
        rsmp("holdout").instantiate(task).train_set(1)
    with pytest.raises(InputError, match="empty test set"):
        resample(task, "regr.lm", rsmp("cv", folds=33))
    with pytest.raises(InputError, match="instantiated on other rows"):
        resample(task, "regr.lm", rsmp("cv").instantiate(tsk("iris")))
    with pytest.raises(InputError, match="both sides"):
        resample(
            task.clone().set_col_roles("cyl", roles="group"),
            "regr.lm",
            rsmp("cv").instantiate(task),
        )
    with pytest.raises(InputError, match="needs row groups"):
        resample(task, "regr.lm", sk.GroupKFold(2))
    with pytest.raises(InputError, match="train_sets"):
        resample(task, "regr.lm", "custom")


@given(st.integers(2, 40), st.integers(2, 6), st.booleans(), st.integers(0, 99))
def test_dealing_keeps_units_whole_and_balances_folds_and_classes(n, count, stratified, seed):
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 4, n)))
    classes = rng.integers(3, size=n)[units] * stratified
    folds = assign_folds(units, count, rng, classes if stratified else None)
    table = pd.DataFrame({"unit": units, "class": classes, "fold": folds}).drop_duplicates()
    assert len(table) == n
    for _, part in [(None, table), *table.groupby("class")]:
        assert np.ptp(np.bincount(part["fold"], minlength=count)) <= 1
