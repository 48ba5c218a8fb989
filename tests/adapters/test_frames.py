"""The model gets the user's own table."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import (
    Ridge,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import xplainfi as xp
from tests.support import (
    mixed_frame,
    pfi,
    regression_data,
)


def with_columns(expression):
    return FunctionTransformer(lambda frame: frame.with_columns(expression))


def assert_predicts_as_the_model_does(model, frame, y):
    prediction = xp.as_learner(model).predict(xp.as_task_regr(frame, y))
    right = metrics.mean_squared_error(y, model.predict(frame))
    assert prediction.score("regr.mse") == pytest.approx(right, abs=1e-6)


def test_polars_times_keep_their_time_zone():
    when = pd.date_range("2024-01-01", periods=240, freq="h", tz="Asia/Tokyo")
    frame, y = pl.from_pandas(pd.DataFrame({"when": when})), when.hour.to_numpy(dtype=float)
    model = make_pipeline(with_columns(pl.col("when").dt.hour()), Ridge()).fit(frame, y)
    assert_predicts_as_the_model_does(model, frame, y)


def test_polars_float_nulls_stay_null():
    frame = pl.DataFrame({"x": [None if i % 4 == 0 else float(i) for i in range(200)]})
    y = 5.0 * frame["x"].is_null().to_numpy()
    fill = with_columns(pl.col("x").fill_null(-99))
    model = make_pipeline(fill, DecisionTreeRegressor(random_state=0)).fit(frame, y)
    assert_predicts_as_the_model_does(model, frame, y)


def test_polars_date_column_reaches_the_model():
    frame = pl.DataFrame({"day": pl.date_range(date(2024, 1, 1), date(2024, 6, 30), eager=True)})
    y = frame["day"].dt.weekday().to_numpy().astype(float)
    model = make_pipeline(with_columns(pl.col("day").dt.weekday()), Ridge()).fit(frame, y)
    assert_predicts_as_the_model_does(model, frame, y)


def every_type():
    """Return an Arrow table of many types, whose column `id` says which row is which."""
    day, moment = date(2024, 3, 1), datetime(2024, 3, 31, 0, 30, 0, 123456)
    colours = pa.DictionaryArray.from_arrays(pa.array([1, None, 0, 1], pa.int8()), ["z", "a", "m"])
    return pa.table(
        {
            "id": [0, 1, 2, 3],
            "small": pa.array([1, None, 3, 4], pa.uint8()),
            "big": [2**62 + 1, None, 2**62 + 3, 0],
            "null": pa.array([0.5, None, 1.5, 2], pa.float32()),
            "nan": [0.5, float("nan"), 1.5, 2],
            "both": [0.5, float("nan"), None, 2],
            "flag": [True, None, False, True],
            "text": ["a", None, "ü", ""],
            "colour": colours,
            "day": [day, None, date(1900, 1, 1), day],
            "zoned": pa.array([moment, None, moment, moment], pa.timestamp("us", "Europe/Berlin")),
            "naive": pa.array([moment, None, moment, moment], pa.timestamp("ns")),
            "span": [timedelta(1), None, timedelta(0, 5), timedelta(0)],
            "clock": [moment.time(), None, moment.time(), None],
            "money": [Decimal("1.10"), None, Decimal("2.25"), Decimal(3)],
            "bytes": [b"a", None, b"b", b""],
            "list": [[1, None], None, [], [2]],
            "record": [{"a": 1}, None, {"a": None}, {"a": 2}],
            "nothing": [None] * 4,
        }
    )


def tables():
    frame = pl.from_arrow(every_type())
    frame = frame.with_columns(rank=frame["colour"].cast(pl.String).cast(pl.Enum(["z", "m", "a"])))
    typed = every_type().to_pandas(types_mapper=pd.ArrowDtype).drop(columns=["nothing", "both"])
    plain = every_type().select(["id", "null", "text", "colour", "zoned", "span"]).to_pandas()
    typed = typed.drop(columns=["list", "record", "colour"])
    return {"arrow": every_type(), "polars": frame, "pandas": plain, "Arrow-backed": typed}


def cells(table):
    """Return a table's types, and the text of its values by column."""
    if isinstance(table, pa.Table):
        levels = table["colour"].chunk(0).dictionary.to_pylist()
        types, columns = (table.schema, levels), table.to_pydict()
    elif isinstance(table, pl.DataFrame):
        types, columns = table.schema, table.to_dict(as_series=False)
    else:
        types, columns = list(map(repr, table.dtypes)), table.to_dict("list")
    return types, {name: list(map(repr, values)) for name, values in columns.items()}


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas", "Arrow-backed"])
def test_every_type_reaches_the_model_as_it_was(kind):
    table, seen = tables()[kind], []

    def model(X):
        seen.append(X)
        return np.zeros(len(X))

    task, (types, columns) = xp.as_task_regr(table, np.arange(4.0)), cells(table)
    assessed = [name for name in task.feature_names if name not in ("id", "nothing")]
    xp.PFI(task, model, None, "all_test", assessed).compute()
    xp.MarginalSAGE(task, model, None, "all_test", assessed, n_permutations=2).compute()
    assert cells(seen[0]) == (types, columns)
    for X in seen:
        assert type(X) is type(table)
        assert cells(X)[0] == types
        assert all(set(found) <= set(columns[name]) for name, found in cells(X)[1].items())


def test_exchanging_a_null_for_nan_is_a_change():
    frame = pl.DataFrame({"x": [None, float("nan")] * 50})
    task = xp.as_task_regr(frame, frame["x"].is_null())
    found = pfi(task, lambda X: X["x"].is_null().to_numpy(), n_repeats=50)
    assert found["x"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])
def test_training_and_conditional_draws_keep_the_types(convert):
    frame = mixed_frame(missing=True).drop(columns="y")
    frame["when"] = pd.date_range("2024-01-01", periods=len(frame), freq="7h", tz="Asia/Tokyo")
    table, schemas = convert(frame.assign(day=frame["when"].dt.date)), []

    class Recording(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.mean_ = self.predict(X).mean()
            return self

        def predict(self, X):
            schemas.append(X.schema)
            return np.zeros(len(X))

    task = xp.as_task_regr(table, frame["noise"].to_numpy())
    xp.CFI(task, Recording(), n_repeats=2).compute()
    xp.LOCO(task, Recording()).compute()
    assert len(schemas) > 20
    assert all(schema == table.schema for schema in schemas)


def test_an_estimator_without_names_gets_the_container_that_it_can_read():
    class Own(RegressorMixin, BaseEstimator):
        def __init__(self, key):
            self.key = key

        def fit(self, X, y):
            self.n_features_in_ = X.shape[1]
            return self

        def predict(self, X):
            return X[self.key]

    X, y = regression_data()
    for model in (Own("a").fit(X, y), Own(np.s_[:, 0]).fit(X.to_numpy(), y)):
        found = xp.as_learner(model).predict(xp.as_task_regr(X, y)).response
        np.testing.assert_array_equal(found, X["a"])
