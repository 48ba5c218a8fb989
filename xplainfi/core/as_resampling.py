"""Where anything that can stand for a resampling becomes one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.core.registry import mlr_resamplings
from xplainfi.core.resampling import Resampling, Split
from xplainfi.core.task import Task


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
        A splitter gets the task's strata, or else its target, as `y`, and gives its own splits. If
        these would divide row groups it splits the groups, and if they go forward in time it gets
        the rows sorted by the role "order".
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
    adapted: Resampling | None = mlr_resamplings.adapt(x)
    if adapted is not None:
        return adapted
    if isinstance(x, Iterable):
        return ListedSplits(x)
    raise InputError(
        "`resampling` must be a Resampling, a key such as 'cv', a number of folds or a "
        f"scikit-learn splitter; got {type(x).__name__}. For your own splits use rsmp('custom')."
    )
