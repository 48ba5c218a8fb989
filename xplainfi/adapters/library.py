"""Library: the questions that an adapter answers about its library's models."""

import sys
from collections.abc import Callable
from copy import deepcopy
from inspect import signature
from typing import Any, ClassVar

from attrs import frozen
from packaging.version import Version
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from xplainfi.adapters.curves import read_curves
from xplainfi.base.classes import is_instance
from xplainfi.base.errors import InputError
from xplainfi.base.frames import Container
from xplainfi.base.types import Array, Name, TaskType
from xplainfi.core.task import Task


@frozen
class Columns:
    """The columns that a model was fitted on, as far as it remembers them."""

    names: list[str] | None = None
    count: int | None = None


@frozen(eq=False)
class Predictor:
    """A fitted model that is no estimator: it has one function, and cannot be fitted again.

    Attributes
    ----------
    function : callable
        Takes a table of the features, and `offset` if the task has one.
    columns : Columns
        The features.
    labels : list or None
        The classes as the model knows them, in the order of its columns of probabilities. A
        single column is for the second of two. None if the model does not say.
    gives_classes : bool
        Whether it returns positions in `labels` instead of probabilities.
    curves : callable or None
        For survival, takes the table and some times; `function` then gives the risks.
    """

    function: Callable[..., Any]
    columns: Columns = Columns()
    labels: list[Any] | None = None
    gives_classes: bool = False
    curves: Callable[[Any, Array], Array] | None = None


@frozen(eq=False)
class Rows:
    """Features, targets and perhaps weights and offsets, as a model's `fit` takes them."""

    X: Any
    y: Array
    weights: Array | None
    offset: Array | None = None


class Library:
    """One library of models. These defaults are the conventions of scikit-learn's interface.

    They also serve every estimator that no library in `LIBRARIES` owns.
    """

    #: The library's package, and the oldest version of it that works.
    package: ClassVar[str] = ""
    oldest: ClassVar[str] = "0"
    #: The base classes of its models, for `is_instance`.
    classes: ClassVar[tuple[str, ...]] = ()
    #: Whether its classifiers have to be fitted on the classes 0, 1, ...
    numbers_classes: ClassVar[bool] = False
    #: Whether a model without `feature_names_in_` was fitted on an array.
    records_names: ClassVar[bool] = False

    def owns(self, model: Any) -> bool:
        """Say whether a model is one of the library's."""
        return is_instance(model, *self.classes)

    def check_version(self) -> None:
        """Raise an error if the library is older than `oldest`."""
        installed = getattr(sys.modules.get(self.package), "__version__", self.oldest)
        if Version(installed).release < Version(self.oldest).release:
            raise InputError(
                f"{self.package} {installed} is too old; xplainfi needs version {self.oldest} or "
                f"newer. Upgrade it with pip install -U {self.package}, or pass the fitted model "
                "as a function: lambda X: model.predict(X)."
            )

    def as_estimator(self, model: Any) -> Any:
        """Return a model, or an estimator that stands for it."""
        return model

    def name(self, model: Any) -> str:
        """Return the id of a model's learner."""
        return type(model).__name__

    def task_type(self, model: Any) -> TaskType | None:
        """Return the kind of task that a model is for, if scikit-learn's tags cannot say it."""
        return "surv" if self.gives_curves(model) else None

    def check_fitted(self, model: Any) -> None:
        """Raise an error if a fitted model cannot predict from a row's features and offset."""

    def had_offset(self, model: Any) -> bool | None:
        """Say whether a model was fitted with an offset; None if it does not show that."""
        return None

    def takes_offset(self, model: Any) -> bool:
        """Say whether a model can be fitted, and can predict, with an offset."""
        return (
            has_fit_parameter(model, "offset") and "offset" in signature(model.predict).parameters
        )

    def link(self, model: Any) -> str | None:
        """Return "identity", "exp" or "logit" if that turns its raw output into its mean."""
        return None

    def with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """Return the predicted means or, of two classes, the probabilities of the second."""
        if hasattr(model, "predict_proba"):
            return model.predict_proba(X, offset=offset)[:, 1]
        return model.predict(X, offset=offset)

    def risk(self, model: Any, X: Any) -> Any:
        """Return a survival model's risks, which are larger for earlier events."""
        return model.predict(X)

    def gives_curves(self, model: Any) -> bool:
        """Say whether a model predicts survival curves, or will once it is fitted."""
        return hasattr(model, "survival_at") or hasattr(model, "predict_survival_function")

    def curves(self, model: Any, X: Any, times: Array) -> Array:
        """Return the chances of survival, by row and time."""
        if hasattr(model, "survival_at"):
            return model.survival_at(X, times)  # type: ignore[no-any-return]
        return read_curves(model.predict_survival_function(X), X).at(times)

    def is_estimator(self, model: Any) -> bool:
        """Say whether a model has scikit-learn's interface. Any other needs a `predictor`."""
        return True

    def predictor(self, model: Any, task: Task) -> Predictor:
        """Say how a model that is no estimator predicts a task."""
        raise NotImplementedError

    def is_fitted(self, model: Any) -> bool:
        """Say whether an estimator has been fitted."""
        if not hasattr(model, "__sklearn_tags__"):
            return any(name.endswith("_") and name[0] != "_" for name in vars(model))
        try:
            check_is_fitted(model)
        except NotFittedError:
            return False
        return True

    def is_row_wise(self, model: Any) -> bool:
        """Say whether a model's own code is known to treat each row by itself."""
        return False

    def columns(self, model: Any) -> Columns:
        """Return the columns that an estimator was fitted on."""
        names = getattr(model, "feature_names_in_", None)
        if names is None:
            return Columns(None, getattr(model, "n_features_in_", None))
        return Columns([str(name) for name in names], len(names))

    def container(self, model: Any, task: Task) -> Container:
        """Return the kind of table that a model gets: the user's own, if it can read that."""
        return task.container

    def dtypes(self, model: Any, task: Task, features: list[Name]) -> dict[Name, Any]:
        """Return other dtypes for the columns that a model would refuse as they are."""
        return {}

    def threshold(self, model: Any) -> tuple[int, float] | None:
        """Return its `threshold`, if a classifier does not pick the most probable class."""
        return None

    def snapshot(self, model: Any) -> Any:
        """Return a copy that predicts the same, whatever happens to the model later."""
        return deepcopy(model)

    def unfitted(self, model: Any) -> Any:
        """Return an estimator with the same settings that has learned nothing."""
        return clone(model, safe=False)

    def parameter_names(self, model: Any) -> list[str]:
        """Return the settings that `set_params` takes."""
        return list(model.get_params()) if hasattr(model, "get_params") else []

    def positional_settings(self, model: Any) -> list[str]:
        """Return those of an estimator's settings in use that refer to columns by position."""
        return []

    def prepare_fit(self, model: Any, seed: int) -> None:
        """Set up an estimator for one fit of many, if its `random_state` does not do that."""

    def thread_settings(self, model: Any, most: int) -> dict[str, int]:
        """Return the settings that keep an estimator to so many threads, if it may use more."""
        count = getattr(model, "n_jobs", None)
        return {} if count is None or 0 < count <= most else {"n_jobs": most}

    def stops_early(self, model: Any) -> bool:
        """Say whether an estimator's `fit` needs validation rows."""
        return False

    def fits_itself(self, model: Any) -> bool:
        """Say whether an estimator's own `fit` does not take the target as a task has it."""
        return False

    def fit(self, model: Any, training: Rows, validation: Rows | None) -> None:
        """Fit an estimator that `stops_early` or `fits_itself`, or that gets an offset."""
        weights = {} if training.weights is None else {"sample_weight": training.weights}
        model.fit(training.X, training.y, offset=training.offset, **weights)


#: Each adapter adds its library.
LIBRARIES: list[Library] = []
_CONVENTIONS = Library()


def library_of(model: Any) -> Library:
    """Return the library that owns a model, or else scikit-learn's conventions."""
    return next((library for library in LIBRARIES if library.owns(model)), _CONVENTIONS)


def check_offset(model: Any, task: Task) -> None:
    """Raise an error if a fitted model is known to differ from a task in having an offset."""
    had = library_of(model).had_offset(model)
    if had and task.offset_name is None:
        raise InputError(
            "`learner` was fitted with an offset or an exposure, but the task has none. Add it as "
            "a column on the scale of the link, which for an exposure is its logarithm, and call "
            'task.set_col_roles(column, roles="offset").'
        )
    if had is False and task.offset_name is not None:
        raise InputError(
            f"`learner` was fitted without an offset, but the task has {task.offset_name!r}. Pass "
            "it unfitted, or take that role from the column."
        )
