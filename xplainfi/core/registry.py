"""The registries behind `tsk`, `tgen`, `lrn`, `msr` and `rsmp`."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import pandas as pd

from xplainfi.base.errors import InputError, unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Factories by key, such as `mlr_learners`. Add to one to make your own key work everywhere.

    Parameters
    ----------
    kind : str
        What the registry holds, for messages.
    columns : tuple of str
        The attributes that a listing shows beside each key.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from xplainfi import as_learner, lrn, mlr_learners
    >>> mlr_learners.add("regr.ridge", lambda **values: as_learner(Ridge(), **values))
    >>> lrn("regr.ridge", alpha=2.0).param_set.values["alpha"]
    2.0
    >>> mlr_learners.remove("regr.ridge")
    """

    def __init__(self, kind: str, columns: tuple[str, ...]) -> None:
        self._kind = kind
        self._columns = columns
        self._factories: dict[str, Callable[..., T]] = {}
        #: Functions that turn another library's object into one of ours, or else return None.
        self.adapters: list[Callable[..., T | None]] = []
        #: Why some keys that R has are missing.
        self.left_out: dict[str, str] = {}

    def add(self, key: str, factory: Callable[..., T]) -> None:
        """Register a class or function that builds the object from keyword arguments."""
        if not callable(factory):
            raise InputError(
                f"`factory` must be a class or function that builds the {self._kind}; to register "
                "an object, pass `lambda: it.clone()`."
            )
        self._factories[key] = factory

    def remove(self, key: str) -> None:
        """Forget a key."""
        del self._factories[self._known(key)]

    def get(self, key: str, /, **values: Any) -> T:
        """Build the object that a key stands for."""
        return self._factories[self._known(key)](**values)

    def adapt(self, x: Any, /, **settings: Any) -> T | None:
        """Return what the first adapter that knows another library's object makes of it."""
        made = (adapter(x, **settings) for adapter in self.adapters)
        return next((each for each in made if each is not None), None)

    def keys(self) -> list[str]:
        """Return all keys, sorted."""
        return sorted(self._factories)

    def to_frame(self) -> pd.DataFrame:
        """List what there is, one row per key."""
        rows = []
        for key in self:
            built = self.get(key) if self._columns else None
            rows.append([key, *(getattr(built, column) for column in self._columns)])
        return pd.DataFrame(rows, columns=["key", *self._columns])

    def _known(self, key: str) -> str:
        if not isinstance(key, str) or key not in self._factories:
            if str(key) in self.left_out:
                raise InputError(self.left_out[key])
            raise unknown(self._kind, key, self)
        return key

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return key in self._factories

    def __repr__(self) -> str:
        return f"<Registry of {len(self._factories)} {self._kind}s: {', '.join(self)}>"


#: The `Task` class of each task type.
TASK_TYPES: dict[str, Any] = {}


def output_kinds() -> list[str]:
    """Return the kinds of output that some task type has."""
    return list(dict.fromkeys(kind for task in TASK_TYPES.values() for kind in task.output_kinds))


mlr_tasks: Registry[Any] = Registry("task", ("label", "task_type", "nrow", "n_features"))
mlr_task_generators: Registry[Any] = Registry("task generator", ("label", "task_type"))
mlr_learners: Registry[Any] = Registry(
    "learner", ("label", "task_type", "predict_types", "properties")
)
mlr_measures: Registry[Any] = Registry(
    "measure", ("label", "task_type", "minimize", "predict_type", "properties")
)
mlr_resamplings: Registry[Any] = Registry("resampling", ("label", "iters"))
