"""What the functions that make a task from data share."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.frames import Container, read_column, read_frame
from xplainfi.base.types import Name
from xplainfi.core.registry import mlr_tasks
from xplainfi.core.task import Task


def with_target(
    x: Any, target: Any, unnamed: str = "y"
) -> tuple[pd.DataFrame, Name | tuple[Name, ...], Container]:
    """Return the data with its targets as columns, whether these came as names or as values."""
    frame, container = read_frame(x, "x")
    if isinstance(x, pd.DataFrame):
        frame.index = x.index
    if isinstance(target, list) and target and all(_is_column(name, frame) for name in target):
        if len(target) != len(frame):
            return frame, tuple(target), container
    elif np.ndim(target) == 0:
        return frame, target, container
    if getattr(getattr(target, "dtype", None), "names", None):
        raise InputError("`target` is a structured array. For times and events, use as_task_surv.")
    if np.ndim(target) == 2:
        table = read_frame(target, "target")[0]
        if isinstance(target, np.ndarray | list):
            table.columns = [f"{unnamed}{j}" for j in range(table.shape[1])]
        columns = [
            values.rename(None) if table.shape[1] == 1 else values for _, values in table.items()
        ]
    else:
        columns = [read_column(target)]
    if len(columns[0]) != len(frame):
        raise InputError(
            f"`target` has {len(columns[0])} values for {len(frame)} rows. Pass a column name, or "
            "one value per row."
        )
    if isinstance(x, pd.DataFrame) and isinstance(target, pd.Series | pd.DataFrame):
        _check_same_order(x.index, target.index)
    names = []
    for values in (column.set_axis(frame.index) for column in columns):
        name: Any = unnamed if values.name is None else values.name
        if not (name in frame.columns and frame[name].equals(values)):
            while name in frame.columns:
                name = f"{name}_"
            frame = pd.concat([frame, values.rename(name)], axis=1)
        names.append(name)
    return frame, names[0] if len(names) == 1 else tuple(names), container


def _is_column(name: Any, frame: pd.DataFrame) -> bool:
    return not isinstance(name, list) and name in frame.columns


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
