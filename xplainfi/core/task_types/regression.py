"""Regression: one number per row; or one for each of several targets, or of several quantiles."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.columns import NUMBERS, as_floats
from xplainfi.base.errors import InputError, listing
from xplainfi.base.links import Link, apply_link
from xplainfi.base.types import Array, Name, Names
from xplainfi.core.as_task import with_target
from xplainfi.core.backend import Backend
from xplainfi.core.model import Model, check_finite
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth

#: With fewer test rows, the order of a model's targets cannot be judged.
_FEWEST_TO_JUDGE = 20


@frozen(eq=False)
class RegressionTruth(Truth):
    """Numbers. If a prediction is for one of their quantiles, `quantile` is its level."""

    quantile: float | None = None

    task_type = "regr"
    prediction_class = Prediction
    usual_loss = "regr.mse"

    def read(self, columns: pd.DataFrame) -> Self | None:
        """Return the numbers in new data, unless some are missing."""
        values = columns.apply(pd.to_numeric).to_numpy(dtype=float, na_value=np.nan)
        if np.isnan(values).any():
            return None
        laid_out = np.broadcast_to(values, (len(values), self.width))
        return evolve(self, values=laid_out.reshape(-1, *self.values.shape[1:]), weights=None)

    def featureless(self) -> Output:
        """Their mean."""
        return Output(np.broadcast_to(self.mean(self.values.T), (1, *self.values.shape)))

    def columns(self) -> list[Truth]:
        """Return these targets, which are one column."""
        return [self]


class PredictionColumns(Prediction):
    """Predictions whose `truth` and `response` have a column per target or quantile."""

    def to_frame(self) -> pd.DataFrame:
        """Return `row_ids`, and ``truth.<label>`` and ``response.<label>`` for each column."""
        columns, truth = {"row_ids": self.row_ids}, self.truth
        for j, label in enumerate(pd.Index(self.ground_truth.column_labels)):
            columns[f"truth.{label}"] = None if truth is None else truth[:, j]  # type: ignore[assignment]
            columns[f"response.{label}"] = self.response[:, j]
        return pd.DataFrame(columns)


@frozen(eq=False)
class TargetsTruth(RegressionTruth):
    """A column of numbers for each of some `labels`."""

    labels: pd.Index = field(factory=lambda: pd.Index([]))

    prediction_class = PredictionColumns

    @property
    def column_labels(self) -> pd.Index:
        """The targets' names."""
        return self.labels

    def columns(self) -> list[Truth]:
        """Return each target by itself."""
        return [RegressionTruth(values, weights=self.weights) for values in self.values.T]


@frozen(eq=False)
class QuantilesTruth(TargetsTruth):
    """The same numbers in every column; the `labels` are the levels of the quantiles."""

    usual_loss = "regr.pinball"

    def check_measure(self, id: str, properties: Collection[str]) -> None:
        """Raise an error for a measure that would take each quantile for a mean."""
        if "quantiles" not in properties and "multioutput" not in properties:
            raise InputError(
                f"`measure` {id!r} cannot score quantiles. Use 'regr.pinball' or 'regr.rqr', or a "
                "function of the target and a column per quantile."
            )

    @property
    def observed(self) -> Array:
        """The one target."""
        return self.values[:, 0]

    def columns(self) -> list[Truth]:
        """Return the target with each level."""
        return [
            RegressionTruth(self.observed, weights=self.weights, quantile=q) for q in self.labels
        ]


@frozen(eq=False)
class RegressionModel(Model):
    """Its only output is the "response"; see `Model` for the other attributes.

    Attributes
    ----------
    row_shape : tuple of int
        That of one row's prediction: empty, or the number of targets or quantiles.
    order_known : bool
        Whether its columns are known to come in the order of the task's targets.
    """

    row_shape: tuple[int, ...] = ()
    order_known: bool = False

    shape_hint = " For more, give as_task_regr several targets, or the model's `quantiles`."

    def for_targets(self, truth: Truth) -> Self:
        """Expect a column per target or quantile."""
        shape = truth.values.shape[1:]
        return self if shape == self.row_shape else evolve(self, row_shape=shape)

    def trained_on(self, truth: Truth) -> Self:
        """Note that it has learned the targets in the task's order."""
        return self if truth.column_labels is None else evolve(self, order_known=True)

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return the predictions for some rows, as one repeat."""
        return Output(self.call("predict", frame, (len(frame), *self.row_shape), float)[None])

    def check_baseline(self, baseline: Output, truth: Truth) -> None:
        """Refuse columns that, in another order, would have less than half the loss."""
        if not self.row_shape or self.order_known or len(truth) < _FEWEST_TO_JUDGE:
            return
        from scipy.optimize import linear_sum_assignment

        levels = np.array([getattr(each, "quantile", None) or 0.5 for each in truth.columns()])
        errors = (truth.values - column[:, None] for column in baseline["response"][0].T)
        losses = np.array([np.maximum(levels * e, (levels - 1) * e).mean(axis=0) for e in errors])
        places = linear_sum_assignment(losses)
        if losses[places].sum() < np.trace(losses) / 2:
            found = pd.Index(truth.column_labels)[places[1]]
            raise InputError(
                f"`learner` seems to predict {listing(found.tolist())}, in this order, which is "
                "not the task's. Make the task with them in the model's order."
            )

    def takes_link(self, link: str) -> bool:
        """Any link gives a number; that of two classes gives only one."""
        return not (self.row_shape and link == "logit")

    def from_raw(
        self,
        raw: Array,
        link: Link,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """Apply the link. Of the two probabilities of the logit link, the second is predicted."""
        linked = apply_link(raw, link)
        response = np.moveaxis(linked, 0, -1) if self.row_shape else linked[-1]
        response = response.astype(float, copy=False)
        check_finite(response)
        return Output(response)

    def from_averages(self, means: Array) -> Output:
        """Return mean predictions as an output."""
        return Output(means if self.row_shape else means[..., 0])

    def averageable_from_link(self, linked: Array) -> Array:
        """Return the last output, or one per column."""
        return np.moveaxis(linked, 0, -1) if self.row_shape else linked[-1, ..., None]


class TaskRegr(Task):
    """A task with one or several numeric targets. See `Task` for the other parameters.

    Parameters
    ----------
    quantiles : list of float, optional
        The levels of the quantiles that models predict of one target, a column for each.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import TaskRegr
    >>> TaskRegr("toy", pd.DataFrame({"x": [1, 2], "y": [0.5, 0.7]}), "y").feature_names
    ['x']
    """

    task_type = "regr"
    model_class = RegressionModel
    output_kinds = ("response",)
    n_targets = None
    featureless_key = "regr.featureless"

    def __init__(
        self,
        id: str,
        backend: Any,
        target: Names,
        label: str | None = None,
        *,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        self.quantiles = None if quantiles is None else _checked_levels(quantiles)
        super().__init__(id, backend, target, label)

    def _read_target(self, backend: Backend) -> Truth:
        columns = [_numbers(backend, target) for target in self.target_names]
        if self.quantiles is not None:
            if len(columns) > 1:
                raise InputError("`quantiles` needs one target. Make one task per target.")
            values = np.column_stack(columns * len(self.quantiles))
            return QuantilesTruth(values, labels=pd.Index(self.quantiles, name="quantile"))
        if len(columns) == 1:
            return RegressionTruth(columns[0])
        labels = pd.Index(self.target_names, name="target", tupleize_cols=False)
        return TargetsTruth(np.column_stack(columns), labels=labels)

    @property
    def takes_offset(self) -> bool:
        """Whether one number per row is predicted."""
        return self._truth.column_labels is None

    def check_learner(self, id: str, properties: Collection[str]) -> None:
        """Raise an error if the task has quantiles, and a learner predicts none."""
        if self.quantiles is not None and "quantiles" not in properties:
            raise InputError(
                f"`learner` {id!r} does not predict quantiles. Use 'regr.xgboost' or "
                "'regr.lightgbm', or an estimator that is set up for them."
            )

    def _target_facts(self) -> dict[str, object]:
        return super()._target_facts() | {"Quantiles": self.quantiles}


def _numbers(backend: Backend, target: Name) -> Array:
    if backend.type_of(target) not in NUMBERS | {"logical"}:
        raise InputError(
            f"The target {target!r} is not numeric (dtype {backend[target].dtype}). "
            "Use as_task_classif for classes, or convert it with pandas.to_numeric."
        )
    values = as_floats(backend[target])
    if not np.isfinite(values).all():
        raise InputError(f"The target {target!r} has infinite values. Drop those rows.")
    return values


def _checked_levels(quantiles: Any) -> list[float]:
    levels = np.ravel(quantiles)
    distinct = levels.dtype.kind == "f" and 0 < len(set(levels)) == len(levels)
    if not (distinct and (levels > 0).all() and (levels < 1).all()):
        raise InputError(
            f"`quantiles` must be distinct numbers between 0 and 1, got {quantiles!r}."
        )
    return list(levels.tolist())


def as_task_regr(
    x: Any,
    target: Any,
    id: str = "data",
    label: str | None = None,
    *,
    quantiles: Sequence[float] | None = None,
) -> TaskRegr:
    """Make a regression task.

    Parameters
    ----------
    x : DataFrame or ndarray
        A pandas, polars or Arrow table; an array, whose columns are then named x0, x1, ...; or
        sequences, as in `as_sequences`.
    target : column label, list of them, or array-like
        The target's name in `x`, or its values. With several targets, a measure is their mean
        unless it comes from `per_target`.
    id, label : str, optional
        A short and a longer name.
    quantiles : list of float, optional
        The levels, if models predict a column for each of several quantiles. They take the place
        of the `alpha` of "regr.pinball", which is then the default measure.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import as_task_regr
    >>> as_task_regr(np.eye(3), target=[0.1, 0.2, 0.3]).feature_names
    ['x0', 'x1', 'x2']
    """
    frame, names, container = with_target(x, target)
    task = TaskRegr(id, frame, names, label, quantiles=quantiles)
    task.container = container
    return task


TASK_TYPES["regr"] = TaskRegr
