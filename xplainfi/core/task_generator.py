"""Generators of simulated tasks."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from xplainfi.base.checks import check_count
from xplainfi.base.display import Described
from xplainfi.base.params import Param, ParamSet
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.types import RandomState, TaskType
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task


class TaskGenerator(Described):
    """Simulates tasks of any size; `tgen` returns the built-in ones.

    Parameters
    ----------
    id : str
        Generated tasks are called ``<id>_<n>``.
    task_type : {"regr", "classif"}
        The kind of task.
    simulate : callable
        ``simulate(n, rng, **values)`` returns a frame with the target ``y``.
    params : mapping of str to Param, optional
        The parameters of `simulate`.
    **values
        Their values.

    Examples
    --------
    >>> from xplainfi import tgen
    >>> tgen("friedman1").generate(50, random_state=1).id
    'friedman1_50'
    """

    def __init__(
        self,
        id: str,
        task_type: TaskType,
        simulate: Callable[..., pd.DataFrame],
        params: Mapping[str, Param] | None = None,
        /,
        **values: Any,
    ) -> None:
        self.id = id
        self.task_type = task_type
        self.label = (simulate.__doc__ or id).splitlines()[0].rstrip(".")
        self.param_set = ParamSet(params, **values)
        self._simulate = simulate

    def generate(self, n: int, *, random_state: RandomState = None) -> Task:
        """Simulate a task with `n` rows."""
        n = check_count("n", n)
        rng = stream(draw_seed(random_state), "generate")
        frame = self._simulate(n, rng, **self.param_set.in_force())
        task: Task = TASK_TYPES[self.task_type](f"{self.id}_{n}", frame, "y")
        return task

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"TaskGenerator {self.id}: {self.label}", {"Parameters": self.param_set}
