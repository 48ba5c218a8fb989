"""Where anything that can stand for a resampling becomes one."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import SEED_LIMIT
from xplainfi.base.types import Array
from xplainfi.core.registry import mlr_resamplings
from xplainfi.core.resampling import Resampling, Split, rows_of_units
from xplainfi.core.task import Task


def split_units(
    splitter: Any, y: Array, units: Array, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Apply a scikit-learn splitter so that the rows of each unit stay on one side."""
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = int(rng.integers(SEED_LIMIT))
    if "Group" in type(splitter).__name__:
        return list(splitter.split(y, y, units))
    first = np.unique(units, return_index=True)[1]
    # A `PredefinedSplit` has a fold for every row.
    if len(first) == len(units) or hasattr(splitter, "test_fold"):
        return list(splitter.split(y, y))
    return [
        (rows_of_units(units, train), rows_of_units(units, test))
        for train, test in splitter.split(y[first], y[first])
    ]


class SplitterResampling(Resampling):
    """A scikit-learn splitter as a resampling."""

    label = "scikit-learn splitter"

    def __init__(self, splitter: Any) -> None:
        super().__init__()
        self.id = type(splitter).__name__
        self.splitter = splitter

    def _count(self) -> int | None:
        return self.splitter.get_n_splits() if hasattr(self.splitter, "n_splits") else None

    def _split_task(self, task: Task, rng: np.random.Generator) -> Sequence[Split]:
        rows = task.row_ids
        if "Group" in self.id and not task.col_roles["group"]:
            raise InputError(
                f"`resampling` {self.id} needs row groups. Name them with "
                'task.set_col_roles(column, roles="group").'
            )
        strata = task.role_codes("stratum", rows)
        if strata is not None and "Stratified" not in self.id + repr(self.splitter):
            raise InputError(
                f"`resampling` {self.id} would ignore the task's strata. Use a stratified "
                "splitter or rsmp(...), or remove the role."
            )
        y = task.outcomes(rows).values if strata is None else strata
        if type(self.splitter).__module__.startswith("sklearn."):
            return split_units(self.splitter, y, task.units(rows), rng)
        X = task.data(cols=task.feature_names)
        return list(self.splitter.split(X, task.truth(), task.role_codes("group", rows)))


class ListedSplits(Resampling):
    """Pairs of training and test positions, which scikit-learn's `cv` takes too."""

    id, label = "listed", "Listed splits"

    def __init__(self, pairs: Iterable[Any]) -> None:
        super().__init__()
        self._pairs = list(pairs)
        if not self._pairs or any(np.isscalar(pair) or len(pair) != 2 for pair in self._pairs):
            raise InputError("A list for `resampling` must hold (training, test) pairs of rows.")

    def _count(self) -> int:
        return len(self._pairs)

    def _split_task(self, task: Task, rng: np.random.Generator) -> Sequence[Split]:
        positions = np.arange(task.nrow)
        try:
            return [(positions[list(train)], positions[list(test)]) for train, test in self._pairs]
        except (IndexError, TypeError):
            raise InputError(
                f"The pairs in `resampling` must list positions from 0 to {task.nrow - 1}."
            ) from None


def as_resampling(x: Any) -> Resampling:
    """Turn a key, a number of folds or a scikit-learn splitter into a `Resampling`.

    Parameters
    ----------
    x : Resampling, str, int, splitter or list of pairs
        A splitter gets the task's strata, or else its target, as `y`, and keeps row groups whole.
        A pair lists the training and the test rows by their positions among the rows in use.

    Examples
    --------
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> from xplainfi import as_resampling, tsk
    >>> as_resampling(TimeSeriesSplit(3)).instantiate(tsk("mtcars")).test_set(2)
    array([24, 25, 26, 27, 28, 29, 30, 31])
    """
    if isinstance(x, str):
        x = mlr_resamplings.get(x)
    elif isinstance(x, int | np.integer):
        x = mlr_resamplings.get("cv", folds=x)
    if isinstance(x, Resampling):
        return x.clone()
    if hasattr(x, "split"):
        return SplitterResampling(x)
    if isinstance(x, Iterable):
        return ListedSplits(x)
    raise InputError(
        "`resampling` must be a Resampling, a key such as 'cv', a number of folds or a "
        f"scikit-learn splitter; got {type(x).__name__}. For your own splits use rsmp('custom')."
    )
