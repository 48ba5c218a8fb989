"""What the functions that make a task from data share."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.frames import Container, read_column, read_frame
from xplainfi.base.types import Name
from xplainfi.core.registry import mlr_tasks
from xplainfi.core.task import Task


def with_target(x: Any, target: Any) -> tuple[pd.DataFrame, Name, Container]:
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
