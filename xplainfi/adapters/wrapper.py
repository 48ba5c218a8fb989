"""The base of the estimators that stand for models without scikit-learn's interface."""

from copy import copy
from typing import Any, Self

from sklearn.base import BaseEstimator

from xplainfi.adapters.library import LIBRARIES, Library
from xplainfi.base.types import TaskType


class Wrapper(BaseEstimator):  # type: ignore[misc]
    """Holds a model's settings as its parameters, and any fitted model as `model_`.

    Attributes
    ----------
    name : str
        The learner's id.
    task_type : str or None
        The tasks that it is for.
    row_wise : bool
        Whether it has no formula, which can hold any code.
    link : str or None
        As in `Library.link`.
    """

    name: str
    task_type: TaskType | None = None
    row_wise = False
    link: str | None = None

    def __deepcopy__(self, memo: Any) -> Self:
        return copy(self)  # A new fit replaces the model, and does not change it.


class Wrappers(Library):
    """Asks a `Wrapper` itself."""

    records_names = True

    def owns(self, model: Any) -> bool:
        """Say whether a model is a `Wrapper`."""
        return isinstance(model, Wrapper)

    def name(self, model: Any) -> str:
        """That of the model inside."""
        return str(model.name)

    def task_type(self, model: Any) -> TaskType | None:
        """What it says."""
        return model.task_type  # type: ignore[no-any-return]

    def is_row_wise(self, model: Any) -> bool:
        """What it says."""
        return bool(model.row_wise)

    def link(self, model: Any) -> str | None:
        """What it says."""
        return model.link  # type: ignore[no-any-return]


LIBRARIES.insert(0, Wrappers())
