"""A splitter gives its own splits, unless they would divide a group or ignore the time."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as sk
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
)

import xplainfi as xp
from tests.support import (
    binary_data,
    importances,
    regression_data,
)


def test_a_seeded_stratified_shuffle_split_gives_scikit_learns_own_split():
    X, y = binary_data(300)
    splitter = StratifiedShuffleSplit(1, test_size=0.3, random_state=0)
    _, right = next(splitter.split(X, y))
    test = xp.as_resampling(splitter).instantiate(xp.as_task_classif(X, y)).test_set(0)
    assert sorted(test) == sorted(right)


def test_a_kfold_subclass_is_seeded_by_random_state():
    class OwnKFold(KFold):
        pass

    task = xp.as_task_regr(*regression_data())
    first, second = (
        importances(xp.PFI(task, "regr.lm", None, OwnKFold(3, shuffle=True), random_state=1))
        for _ in range(2)
    )
    assert first == pytest.approx(second)


def assert_trains_on_the_past(task, time):
    splits = xp.as_resampling(TimeSeriesSplit(3)).instantiate(task)
    for i in range(len(splits)):
        last_trained, first_tested = time[splits.train_set(i)].max(), time[splits.test_set(i)].min()
        assert last_trained <= first_tested


def test_time_series_split_with_interleaved_groups_never_trains_on_the_future():
    X, y = regression_data(300)
    day = np.arange(300)
    task = xp.as_task_regr(X.assign(shop=day % 20), y).set_col_roles("shop", roles="group")
    with pytest.raises(xp.InputError, match="groups overlap in time"):
        assert_trains_on_the_past(task, day)


def test_the_order_role_orders_time_series_splits():
    X, y = regression_data(300)
    day = np.tile(np.arange(100), 3)  # Three shops, one below the other.
    task = xp.as_task_regr(X.assign(day=day), y).set_col_roles("day", roles="order")
    assert_trains_on_the_past(task, day)


def listed(resampling):
    return [(resampling.train_set(i), resampling.test_set(i)) for i in range(len(resampling))]


def assert_same_splits(found, right):
    for ours, theirs in zip(found, right, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    "splitter",
    [
        sk.StratifiedShuffleSplit(2, test_size=0.3, random_state=0),
        sk.StratifiedShuffleSplit(2, random_state=np.random.RandomState(0)),
        sk.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        sk.ShuffleSplit(2, random_state=0),
        sk.GroupKFold(4),
        sk.GroupShuffleSplit(2, random_state=0),
        sk.StratifiedGroupKFold(3, shuffle=True, random_state=0),
        sk.LeaveOneGroupOut(),
        sk.PredefinedSplit(np.arange(120) % 3 - 1),
        TimeSeriesSplit(3, gap=2),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_scikit_learns_own_splits_for_any_labels(splitter):
    X, _ = regression_data(120)
    rng = np.random.default_rng(0)
    y = pd.Series(pd.Categorical(rng.choice(["low", "mid", "high"], 120), ["low", "mid", "high"]))
    groups = rng.permutation(np.repeat(list("qwertyuiopas"), 10))
    task, grouped = xp.as_task_classif(X.assign(g=groups), y), "Group" in repr(splitter)
    if grouped:
        task.set_col_roles("g", "group")
    found = listed(xp.as_resampling(splitter).instantiate(task))
    assert_same_splits(found, splitter.split(X, y, groups if grouped else None))
    if "Stratified" in repr(splitter) and not grouped:
        by_role = xp.as_task_regr(X.assign(s=y), X["a"] + 1).set_col_roles("s", "stratum")
        found = listed(xp.as_resampling(splitter).instantiate(by_role))
        assert_same_splits(found, splitter.split(X, y))


def test_what_a_splitter_does_is_not_read_from_its_name():
    class ByPatient(sk.GroupKFold):
        pass

    class StratifiedGroups(KFold):
        pass

    class Balanced(sk.StratifiedKFold):
        pass

    X, y = regression_data(120)
    task = xp.as_task_regr(X.assign(g=np.arange(120) % 7, s=np.arange(120) < 40), y)
    grouped = task.clone().set_col_roles("g", "group")
    stratified = task.clone().set_col_roles("s", "stratum")
    for splitter in (ByPatient(3), StratifiedGroups(3)):
        for train, test in listed(xp.as_resampling(splitter).instantiate(grouped)):
            assert not set(train % 7) & set(test % 7)
    assert len(xp.as_resampling(Balanced(3)).instantiate(stratified)) == 3
    with pytest.raises(xp.InputError, match="needs row groups"):
        xp.as_resampling(ByPatient(3)).instantiate(task)
    with pytest.raises(xp.InputError, match="strata"):
        xp.as_resampling(StratifiedGroups(3)).instantiate(stratified)


def test_the_order_role_reaches_any_forward_splitter_inner_ones_too():
    class Expanding:
        def split(self, X, y, groups):
            yield np.arange(len(X) // 2), np.arange(len(X) // 2, len(X))

    X, y = regression_data(300)
    day = np.random.default_rng(0).permutation(300) // 3
    task = xp.as_task_regr(X.assign(day=day), y).set_col_roles("day", "order")
    search = xp.as_learner(GridSearchCV(Ridge(), {"alpha": [1]}, cv=TimeSeriesSplit(3)))
    by_day = task.clone().set_col_roles("day", add_to="group")
    for train, test in [
        *listed(xp.as_resampling(Expanding()).instantiate(task)),
        *search.train(task).model.cv,
        *listed(xp.as_resampling(TimeSeriesSplit(7)).instantiate(by_day)),
    ]:
        assert day[train].max() < day[test].min()
    unshuffled = listed(xp.as_resampling(KFold(3)).instantiate(task))
    assert_same_splits(unshuffled, KFold(3).split(X))
    with pytest.raises(xp.InputError, match="missing values"):
        assert_trains_on_the_past(task.cbind({"day": np.where(day > 5, day, np.nan)}), day)
