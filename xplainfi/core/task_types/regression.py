"""Regression: one number per row."""

from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.columns import NUMBERS, as_floats
from xplainfi.base.errors import InputError
from xplainfi.base.links import apply_link
from xplainfi.base.types import Array
from xplainfi.core.as_task import with_target
from xplainfi.core.backend import Backend
from xplainfi.core.model import Model, check_finite
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth


@frozen(eq=False)
class RegressionTruth(Truth):
    """Numbers."""

    task_type = "regr"
    prediction_class = Prediction
    usual_loss = "regr.mse"

    def read(self, columns: pd.DataFrame) -> Self | None:
        """Return the numbers in new data, unless some are missing."""
        values = pd.to_numeric(columns.iloc[:, 0]).to_numpy(dtype=float, na_value=np.nan)
        return None if np.isnan(values).any() else evolve(self, values=values, weights=None)


@frozen(eq=False)
class RegressionModel(Model):
    """Its only output is the "response"."""

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return the predictions for some rows, as one repeat."""
        return Output(self.call("predict", frame, (len(frame),), float)[None])

    def takes_link(self, link: str) -> bool:
        """Any link gives a number."""
        return True

    def from_raw(
        self,
        raw: Array,
        link: str,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """Apply the link. Of the two probabilities of the logit link, the second is predicted."""
        response = apply_link(raw, link)[-1].astype(float, copy=False)
        check_finite(response)
        return Output(response)

    def averageable_from_link(self, linked: Array) -> Array:
        """Return the last output."""
        return linked[-1, ..., None]


class TaskRegr(Task):
    """A task with a numeric target. See `Task` for the parameters and methods.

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

    def _read_target(self, backend: Backend) -> Truth:
        target = self.target_names[0]
        if backend.type_of(target) not in NUMBERS | {"logical"}:
            raise InputError(
                f"The target {target!r} is not numeric (dtype {backend[target].dtype}). "
                "Use as_task_classif for classes, or convert it with pandas.to_numeric."
            )
        values = as_floats(backend[target])
        if not np.isfinite(values).all():
            raise InputError(f"The target {target!r} has infinite values. Drop those rows.")
        return RegressionTruth(values)


def as_task_regr(x: Any, target: Any, id: str = "data", label: str | None = None) -> TaskRegr:
    """Make a regression task.

    Parameters
    ----------
    x : DataFrame or ndarray of shape (n_rows, n_columns)
        A pandas, polars or Arrow table, or an array, whose columns are then named x0, x1, ...
    target : column label or array-like of shape (n_rows,)
        The target's name in `x`, or its values.
    id, label : str, optional
        A short and a longer name.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import as_task_regr
    >>> as_task_regr(np.eye(3), target=[0.1, 0.2, 0.3]).feature_names
    ['x0', 'x1', 'x2']
    """
    frame, name, container = with_target(x, target)
    task = TaskRegr(id, frame, name, label)
    task.container = container
    return task


TASK_TYPES["regr"] = TaskRegr
