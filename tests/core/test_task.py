import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from tests.support import mixed_frame
from xplainfi import InputError, as_task_classif, as_task_regr, tsk


@pytest.fixture
def frame():
    return mixed_frame(20)


def test_row_ids_are_positions_and_survive_filter(frame):
    task = as_task_regr(frame.set_axis(list("abcdefghij") * 2), "y").filter([7, 3, 12])
    assert task.row_ids.tolist() == [7, 3, 12]
    assert task.data([12, 3, 3], "real")["real"].tolist() == frame["real"][[12, 3, 3]].tolist()
    assert task.filter([True, False, True]).row_ids.tolist() == [7, 12]
    with pytest.raises(InputError, match="not in the task: 3"):
        task.data([3])


def test_the_task_and_the_callers_frame_do_not_affect_each_other(frame):
    original = frame.copy()
    task = as_task_regr(frame, "y")
    frame.loc[0, "real"] = 99.0
    shown = task.data()
    shown.loc[1, "real"] = 99.0
    task.clone().select("real").filter([0])
    pd.testing.assert_frame_equal(task.data(cols=original.columns), original)
    array = np.ones((3, 2))
    task = as_task_regr(array, [1, 2, 3])
    array[:] = 5
    assert (task.data(cols=["x0", "x1"]) == 1).all().all()


def test_roles_replace_each_other_and_keep_the_frames_order(frame):
    task = as_task_regr(frame, "y").set_col_roles("word", roles="group")
    assert "word" not in task.feature_names
    assert task.set_col_roles("word", add_to="feature").feature_names == list(frame.columns[:-1])
    assert task.select(["noise", "real"]).feature_names == ["real", "noise"]
    with pytest.raises(InputError, match="none negative"):
        task.set_col_roles("real", roles="weights_measure")
    with pytest.raises(InputError, match="as its only target"):
        task.set_col_roles("y", roles="stratum")
    ordered = task.set_col_roles("real", add_to="order").data(ordered=True)
    assert ordered["real"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("target", "classes", "positive"),
    [
        ([0, 1, 1], [1, 0], 1),
        ([0.0, 1.0, 1.0], [1.0, 0.0], 1.0),
        ([True, False, True], [True, False], True),
        (pd.Categorical(["b", "a", "b"], ["unused", "b", "a"]), ["b", "a"], "b"),
        (["b", "a", "b"], ["a", "b"], None),
        ([7, 2, 5], [2, 5, 7], None),
    ],
)
def test_the_positive_class(target, classes, positive):
    task = as_task_classif(pd.DataFrame({"x": [1, 2, 3], "y": target}), "y")
    assert (task.class_names, task.positive) == (classes, positive)


def test_cbind_and_rbind(frame):
    task = as_task_regr(frame, "y").filter([4, 2])
    task.cbind(pd.DataFrame({"new": [10, 20], "count": [7, 8]}))
    assert task.data(cols=["new", "count"]).to_numpy().tolist() == [[10, 7], [20, 8]]
    task.rbind(task.data([4]).assign(colour="pink"))
    assert task.row_ids.tolist() == [4, 2, 20]
    assert task.data([20])["colour"].item() == "pink"
    assert task.feature_types.set_index("id")["type"]["colour"] == "factor"


def test_the_hash_follows_data_rows_and_roles(frame):
    task = as_task_regr(frame, "y")
    others = [task.clone().filter([1, 2]), task.clone().select("real")]
    others.append(as_task_regr(frame.assign(noise=0.0), "y"))
    assert len({task.hash, *(other.hash for other in others)}) == 4
    assert pickle.loads(pickle.dumps(task)).hash == task.hash


def test_polars_frames_keep_their_types():
    levels = pl.Series(["lo", "hi", None], dtype=pl.Enum(["lo", "hi"]))
    task = as_task_regr(pl.DataFrame({"e": levels, "i": [1, None, 3], "y": [1.0, 2, 3]}), "y")
    assert task.feature_types["type"].tolist() == ["factor", "integer"]
    assert task.levels() == {"e": ["lo", "hi"]}


def test_a_target_series_cannot_be_misaligned(frame):
    X, y = frame.drop(columns="y")[5:], frame["y"][5:]
    assert as_task_regr(X, y).truth().tolist() == y.tolist()
    assert as_task_regr(frame, frame["y"]).n_features == 6
    with pytest.raises(InputError, match="different indexes"):
        as_task_regr(X, y[::-1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f: as_task_regr(f, "Y"), "Did you mean 'y'"),
        (lambda f: as_task_regr(f.assign(y=f["y"].mask(f.index == 3)), "y"), "row 3.*dropna"),
        (lambda f: as_task_regr(f.assign(y=np.inf), "y"), "infinite"),
        (lambda f: as_task_regr(f[["real", "real", "y"]], "y"), "duplicate column names: 'real'"),
        (lambda f: as_task_regr(f, "word"), "as_task_classif"),
        (lambda f: as_task_classif(f, "y"), "as_task_regr"),
        (lambda f: as_task_classif(f.assign(y="a"), "y"), "only the class 'a'"),
        (lambda f: as_task_classif(f, "flag", positive="yes"), "Unknown class 'yes'"),
        (lambda f: as_task_classif(f, ["y", "real"]), "one task per target"),
        (lambda f: as_task_classif(f, np.ones((20, 2))), "one task per target"),
        (lambda f: as_task_regr(f, np.ones(3)), "3 values for 20 rows"),
        (lambda f: as_task_regr(f[:0], "y"), "no rows"),
        (lambda f: as_task_regr(sparse.eye(3).tocsr(), [1, 2, 3]), "sparse"),
    ],
)
def test_bad_data_is_refused_with_a_remedy(frame, make, message):
    with pytest.raises(InputError, match=message):
        make(frame)


def test_built_in_tasks():
    shapes = tsk().set_index("key")[["nrow", "n_features"]].T.to_dict("list")
    assert shapes == {
        "bike_sharing": [17379, 12],
        "breast_cancer": [683, 9],
        "california_housing": [20640, 9],
        "german_credit": [1000, 20],
        "spam": [4601, 57],
        "wine": [178, 13],
        "iris": [150, 4],
        "lung": [168, 7],
        "mtcars": [32, 10],
        "rotterdam": [2982, 10],
        "penguins": [344, 7],
        "sonar": [208, 60],
    }
    penguins = tsk("penguins")
    assert penguins.data([0, 19, 39])["body_mass"].tolist() == [3750, 4200, 4650]
    assert penguins.missings()["sex"] == 11
    assert tsk("sonar").positive == "M"
    assert set(tsk("mtcars").feature_types["type"]) == {"numeric"}
    assert [tsk(key).positive for key in ("breast_cancer", "german_credit", "spam")] == [
        "malignant",
        "good",
        "spam",
    ]
    assert tsk("wine").class_names == ["1", "2", "3"]
    assert set(tsk("breast_cancer").feature_types["type"]) == {"ordered"}
    assert tsk("california_housing").missings().sum() == 207
    assert not any(tsk(key).missings().any() for key in ("breast_cancer", "german_credit", "wine"))
    with pytest.raises(InputError, match="withdrawn"):
        tsk("pima")
    assert tsk("bike_sharing").truth().mean() == pytest.approx(189.4631, abs=1e-4)
