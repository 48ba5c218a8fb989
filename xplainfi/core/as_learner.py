"""Where anything that can stand for a learner becomes one."""

from typing import Any

from xplainfi.base.errors import InputError
from xplainfi.base.types import TaskType
from xplainfi.core.learner import Learner
from xplainfi.core.registry import mlr_learners


def as_learner(x: Any, *, task_type: TaskType | None = None, **values: Any) -> Learner:
    """Turn a key, an estimator, a pipeline or a prediction function into a `Learner`.

    Every method does this to its `learner`, so you need it only to set something.

    Parameters
    ----------
    x : Learner, str, estimator or callable
        An estimator or pipeline may be fitted or not; it is copied. A function, a native booster
        of XGBoost, LightGBM or CatBoost, or a statsmodels result counts as fitted. A function
        gets a table of the features and returns numbers, class labels, the probability of the
        positive class, or a column of probabilities per class (labelled, or in sorted order of
        the classes).
    task_type : {"regr", "classif"}, optional
        Restricts a learner that does not say which tasks it is for.
    **values
        Passed to `Learner.configure`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from xplainfi import as_learner
    >>> as_learner(LogisticRegression()).predict_type
    'prob'
    >>> as_learner(lambda X: 37 - 5 * X["wt"]).is_trained
    True
    """
    learner: Learner | None
    if isinstance(x, str):
        learner = mlr_learners.get(x)
    elif isinstance(x, Learner):
        learner = x.clone()
    elif isinstance(x, type):
        raise InputError(f"`learner` is the class {x.__name__}; pass an instance: {x.__name__}().")
    else:
        learner = mlr_learners.adapt(x)
    if learner is None:
        raise InputError(
            "`learner` must be a Learner, a key such as 'regr.ranger', an estimator with a predict "
            f"method or a prediction function; got {type(x).__name__}."
        )
    if task_type is not None:
        if learner.task_type not in (None, task_type):
            raise InputError(f"`task_type` is {task_type!r}, but {learner.id!r} is not; drop it.")
        learner.task_type = task_type
    return learner.configure(**values)
