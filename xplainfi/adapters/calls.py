"""Predictions that a pipeline cannot pass on: with an offset, and of risks and survival curves."""

from typing import Any

import numpy as np
from scipy.special import logit

from xplainfi.adapters.composites import PIPELINE, steps
from xplainfi.adapters.library import library_of
from xplainfi.base.classes import is_instance
from xplainfi.base.types import Array
from xplainfi.core.task import Task


def conventions_for(task: Task) -> dict[str, Any]:
    """Return the fields of `Model` by which an estimator is called on a task."""
    if task.offset_name is not None:
        return {"offset": task.offset_name, "invoke": _with_offset}
    return {"invoke": _of_survival} if task.task_type == "surv" else {}


def takes_offset(estimator: Any) -> bool:
    """Say whether an offset can reach an estimator's last step along with its row."""
    if is_instance(estimator, PIPELINE):
        resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        return not resamples and takes_offset(estimator.steps[-1][1])
    return library_of(estimator).takes_offset(estimator)


def _at_last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    *leading, last = steps(estimator)
    for step in leading:
        X = step.transform(X)
    return last, X


def _with_offset(estimator: Any, method: str, X: Any, offset: Array) -> Any:
    last, X = _at_last_step(estimator, X)
    mean = np.ravel(library_of(last).with_offset(last, X, offset))
    if method == "predict_proba":
        return np.column_stack([1 - mean, mean])
    if method == "decision_function":
        return logit(mean.clip(1e-300, 1 - 1e-16))
    classes = getattr(last, "classes_", None)
    return mean if classes is None or not len(classes) else np.take(classes, mean > 0.5)


def _of_survival(estimator: Any, method: str, X: Any, times: Array | None = None) -> Any:
    last, X = _at_last_step(estimator, X)
    library = library_of(last)
    return library.risk(last, X) if times is None else library.curves(last, X, times)
