"""mlr3's short constructors, which build objects from their keys."""

from collections.abc import Iterable
from typing import Any, overload

import pandas as pd

from xplainfi.base.checks import as_names
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.registry import (
    Registry,
    mlr_learners,
    mlr_measures,
    mlr_resamplings,
    mlr_task_generators,
    mlr_tasks,
)
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.task_generator import TaskGenerator


def _get(registry: Registry[Any], key: str | None, values: dict[str, Any]) -> Any:
    return registry.to_frame() if key is None and not values else registry.get(str(key), **values)


@overload
def tsk() -> pd.DataFrame: ...
@overload
def tsk(key: str, /, **values: Any) -> Task: ...
def tsk(key: str | None = None, /, **values: Any) -> Any:
    """Return a built-in task or, without a key, a table of them.

    Parameters
    ----------
    key : str, optional
        The task's key.
    **values
        Passed to a task that you registered.

    Examples
    --------
    >>> from xplainfi import tsk
    >>> tsk("penguins").nrow
    344
    """
    return _get(mlr_tasks, key, values)


@overload
def tgen() -> pd.DataFrame: ...
@overload
def tgen(key: str, /, **values: Any) -> TaskGenerator: ...
def tgen(key: str | None = None, /, **values: Any) -> Any:
    """Return a task generator or, without a key, a table of them.

    Parameters
    ----------
    key : str, optional
        The generator's key.
    **values
        Its parameters.

    Examples
    --------
    >>> from xplainfi import tgen
    >>> tgen("peak", d=5).generate(100).n_features
    5
    """
    return _get(mlr_task_generators, key, values)


@overload
def lrn() -> pd.DataFrame: ...
@overload
def lrn(key: str, /, **values: Any) -> Learner: ...
def lrn(key: str | None = None, /, **values: Any) -> Any:
    """Return a learner by its mlr3 key or, without a key, a table of them.

    Parameters
    ----------
    key : str, optional
        The learner's key.
    **values
        Hyperparameters under R's names with underscores for dots, and `predict_type`, `id`,
        `use_weights` or `random_state`.

    Examples
    --------
    >>> from xplainfi import lrn
    >>> lrn("classif.ranger", num_trees=100, predict_type="prob").param_set.values
    {'num_trees': 100}
    """
    return _get(mlr_learners, key, values)


@overload
def msr() -> pd.DataFrame: ...
@overload
def msr(key: str, /, **values: Any) -> Measure: ...
def msr(key: str | None = None, /, **values: Any) -> Any:
    """Return a measure by its mlr3 key or, without a key, a table of them.

    Parameters
    ----------
    key : str, optional
        The measure's key.
    **values
        Its parameters, and `id` or `use_weights`.

    Examples
    --------
    >>> from xplainfi import msr
    >>> msr("classif.auc").minimize
    False
    """
    return _get(mlr_measures, key, values)


@overload
def rsmp() -> pd.DataFrame: ...
@overload
def rsmp(key: str, /, **values: Any) -> Resampling: ...
def rsmp(key: str | None = None, /, **values: Any) -> Any:
    """Return a resampling by its mlr3 key or, without a key, a table of them.

    Parameters
    ----------
    key : str, optional
        The resampling's key.
    **values
        Its parameters, and `random_state`.

    Examples
    --------
    >>> from xplainfi import rsmp
    >>> rsmp("repeated_cv", folds=5, repeats=2).iters
    10
    """
    return _get(mlr_resamplings, key, values)


def lrns(keys: str | Iterable[str], /, **values: Any) -> list[Learner]:
    """Return several learners.

    Parameters
    ----------
    keys : list of str
        Their keys.
    **values
        Given to each of them.

    Examples
    --------
    >>> from xplainfi import lrns
    >>> [learner.id for learner in lrns(["regr.lm", "regr.rpart"])]
    ['regr.lm', 'regr.rpart']
    """
    return [lrn(str(key), **values) for key in as_names(keys)]


def msrs(keys: str | Iterable[str], /, **values: Any) -> list[Measure]:
    """Return several measures.

    Parameters
    ----------
    keys : list of str
        Their keys.
    **values
        Given to each of them.

    Examples
    --------
    >>> from xplainfi import msrs
    >>> [measure.id for measure in msrs(["regr.mse", "regr.mae"])]
    ['regr.mse', 'regr.mae']
    """
    return [msr(str(key), **values) for key in as_names(keys)]
