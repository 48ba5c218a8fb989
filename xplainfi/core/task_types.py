"""Regression and classification tasks, and the functions that make them from data."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.columns import NUMBERS, as_floats, level_codes, observed_levels
from xplainfi.base.errors import InputError, unknown
from xplainfi.base.frames import Container, read_column, read_frame
from xplainfi.base.types import Array, Name
from xplainfi.core.backend import Backend
from xplainfi.core.registry import mlr_tasks
from xplainfi.core.task import Task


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

    def _read_target(self, backend: Backend) -> Array:
        target = self.target_names[0]
        if backend.type_of(target) not in NUMBERS | {"logical"}:
            raise InputError(
                f"The target {target!r} is not numeric (dtype {backend[target].dtype}). "
                "Use as_task_classif for classes, or convert it with pandas.to_numeric."
            )
        values = as_floats(backend[target])
        if not np.isfinite(values).all():
            raise InputError(f"The target {target!r} has infinite values. Drop those rows.")
        return values


class TaskClassif(Task):
    """A task whose target is a class. See `Task` for the other parameters and the methods.

    Parameters
    ----------
    positive : class label, optional
        The positive one of two classes. By default the first level of a categorical target, and
        True or 1 for a boolean or 0/1 target. For other targets there is no default, and what
        depends on the choice asks for it.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import TaskClassif
    >>> frame = pd.DataFrame({"x": [1, 2], "y": ["no", "yes"]})
    >>> TaskClassif("toy", frame, "y", positive="yes").class_names
    ['yes', 'no']
    """

    task_type = "classif"

    def __init__(
        self, id: str, backend: Any, target: Name, positive: Any = None, label: str | None = None
    ) -> None:
        super().__init__(id, backend, target, label)
        if positive is not None:
            self.positive = positive

    def _read_target(self, backend: Backend) -> Array:
        target = self.target_names[0]
        values = backend[target]
        categorical = isinstance(values.dtype, pd.CategoricalDtype)
        classes = pd.Index(observed_levels(values).tolist())
        if self._classes is not None:
            classes = self._classes.union(classes, sort=False)
        elif categorical:
            classes = classes if len(classes) > 1 else pd.Index(values.categories.tolist())
        elif classes.dtype.kind == "f" and (classes % 1 != 0).any():
            raise InputError(
                f"The target {target!r} holds fractions, which are not classes. Use as_task_regr, "
                'or convert it with .astype("category").'
            )
        elif list(classes) == [0, 1]:
            classes = classes[::-1]
        else:
            self._positive_chosen = False
        if len(classes) < 2:
            raise InputError(
                f"The target {target!r} has only the class {classes[0]!r}; a classification task "
                "needs at least two. Check the step that filtered the data."
            )
        self._classes = classes
        return level_codes(values, classes).astype(np.intp)

    @property
    def class_names(self) -> list[Any]:
        """The classes; of two, the positive one comes first."""
        return [] if self._classes is None else list(self._classes)

    @property
    def positive(self) -> Any:
        """The positive class, or None. Setting it moves it to the front of `class_names`."""
        return self.class_names[0] if self._has_positive() else None

    @positive.setter
    def positive(self, label: Any) -> None:
        names = self.class_names
        if len(names) != 2:
            raise InputError(f"`positive` needs two classes, not {len(names)}; leave it out.")
        if label not in names:
            raise InputError(f"In `positive`: {unknown('class', label, names)}")
        if label != names[0]:
            self._classes, self._outcomes = pd.Index(names[::-1]), 1 - self._outcomes
        self._positive_chosen = self._positive_stated = True

    @property
    def negative(self) -> Any:
        """The class that is not the positive one, or None."""
        return self.class_names[1] if self._has_positive() else None

    def _has_positive(self) -> bool:
        return self._positive_chosen and len(self.class_names) == 2


def _with_target(x: Any, target: Any) -> tuple[pd.DataFrame, Name, Container]:
    """Return the data with its target as a column, whether that came as a name or as values."""
    frame, container = read_frame(x, "x")
    if isinstance(x, pd.DataFrame):
        frame.index = x.index
    if isinstance(target, list) and target and all(name in frame.columns for name in target):
        if len(target) != len(frame):
            return frame, tuple(target), container
    elif np.ndim(target) == 0:
        return frame, target, container
    if np.ndim(target) == 2:
        if np.shape(target)[1] != 1:
            raise InputError("`target` has several columns. Make one task per target.")
        target = read_frame(target, "target")[0].iloc[:, 0].rename(None)
    values = read_column(target)
    if len(values) != len(frame):
        raise InputError(
            f"`target` has {len(values)} values for {len(frame)} rows. Pass a column name, or one "
            "value per row."
        )
    if isinstance(x, pd.DataFrame) and isinstance(target, pd.Series):
        _check_same_order(x.index, target.index)
    values.index = frame.index
    name: Any = "y" if values.name is None else values.name
    if name in frame.columns and frame[name].equals(values):
        return frame, name, container
    while name in frame.columns:
        name = f"{name}_"
    return pd.concat([frame, values.rename(name)], axis=1), name, container


def _check_same_order(rows: pd.Index, target_rows: pd.Index) -> None:
    plain = pd.RangeIndex(len(rows))
    if not (rows.equals(target_rows) or rows.equals(plain) or target_rows.equals(plain)):
        raise InputError(
            "`x` and `target` have different indexes, so it is unclear which rows belong together. "
            "Pass target.loc[x.index] to match by label, or target.to_numpy() to match by position."
        )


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
    frame, name, container = _with_target(x, target)
    task = TaskRegr(id, frame, name, label)
    task.container = container
    return task


def as_task_classif(
    x: Any, target: Any, id: str = "data", positive: Any = None, label: str | None = None
) -> TaskClassif:
    """Make a classification task.

    Parameters
    ----------
    x : DataFrame or ndarray of shape (n_rows, n_columns)
        A pandas, polars or Arrow table, or an array, whose columns are then named x0, x1, ...
    target : column label or array-like of shape (n_rows,)
        The target's name in `x`, or its values.
    id, label : str, optional
        A short and a longer name.
    positive : class label, optional
        The positive one of two classes; see `TaskClassif` for the default.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import as_task_classif
    >>> as_task_classif(pd.DataFrame({"x": [1, 2], "sick": [False, True]}), "sick").positive
    True
    """
    frame, name, container = _with_target(x, target)
    task = TaskClassif(id, frame, name, positive, label)
    task.container = container
    return task


def copy_of_task(task: Any) -> Task:
    """Return a copy of a task, or the task that a key stands for."""
    if isinstance(task, str):
        task = mlr_tasks.get(task)
    if not isinstance(task, Task):
        raise InputError(
            f"`task` must be a Task, got {type(task).__name__}. Make one with "
            "as_task_regr(frame, target=...) or as_task_classif(frame, target=...)."
        )
    return task.clone()
