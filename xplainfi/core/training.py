"""The rows, columns and seed that one fit gets."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array, Name
from xplainfi.core.model import Model
from xplainfi.core.task import Task
from xplainfi.core.truth import Truth

#: The share of the training rows that early stopping sets aside, unless one is given.
VALIDATION_SHARE = 0.2


@frozen(eq=False)
class TrainingSet:
    """What a learner is trained on.

    Attributes
    ----------
    task : Task
        The source of the data.
    rows : ndarray
        Row ids; those of a bootstrap sample repeat.
    features : list of column labels
        The features to use. A refit method leaves some of the task's out.
    seed : int
        For whatever is random in the fit and has no seed of its own.
    weights : ndarray or None
        The rows' weights for fitting.
    like_for_like : bool
        Whether a setting that follows the number of features should follow the task's.
    column : int or None
        The one of several targets or quantiles that the fit is for, if it is for one.

    Examples
    --------
    >>> from xplainfi import TrainingSet, tsk
    >>> task = tsk("iris")
    >>> data = TrainingSet(task, task.row_ids[:60], task.feature_names[:2], seed=1)
    >>> data.X.shape, list(data.labels)
    ((60, 2), ['setosa', 'versicolor'])
    """

    task: Task
    rows: Array
    features: list[Name]
    seed: int
    weights: Array | None = None
    like_for_like: bool = False
    column: int | None = None

    @property
    def n_counted(self) -> int:
        """The number of features that settings such as `mtry` follow."""
        return self.task.n_features if self.like_for_like else len(self.features)

    @cached_property
    def X(self) -> pd.DataFrame:
        """The features."""
        return self.task.table(self.rows, self.features).frame.reset_index(drop=True)

    @cached_property
    def truth(self) -> Truth:
        """The targets."""
        truth = self.task.ground_truth(self.rows)
        return truth if self.column is None else truth.columns()[self.column]

    @cached_property
    def _targets(self) -> tuple[pd.Index | None, Array]:
        return self.truth.for_fitting()

    @cached_property
    def offset(self) -> Array | None:
        """The rows' offsets, if the task has them; of two `labels`, for the second."""
        values = self.task.role_values("offset", self.rows)
        return None if values is None else values * self.task.offset_sign(self.labels)

    @property
    def labels(self) -> pd.Index | None:
        """The classes that occur, sorted as scikit-learn sorts them; None if there are none."""
        return self._targets[0]

    @property
    def codes(self) -> Array:
        """The target: numbers, positions in `labels`, or records of "event" and "time"."""
        return self._targets[1]

    @cached_property
    def y(self) -> Array:
        """The target with its own labels, or as `codes` if scikit-learn cannot take those."""
        if self.labels is None:
            return self.codes
        kind = self.labels.inferred_type
        whole = kind == "floating" and (self.labels % 1 == 0).all()
        usable = whole or kind in ("integer", "boolean", "string")
        return np.array(self.labels.tolist())[self.codes] if usable else self.codes

    def model(self, estimator: Any, **conventions: Any) -> Model:
        """Return an estimator that was fitted on `X` and `y` as the task type's model."""
        own: dict[str, Any] = {"features": self.features}
        if (offset := self.task.offset_name) is not None:
            own |= {"offset": offset, "offset_sign": self.task.offset_sign(self.labels)}
        if self.labels is not None:
            own["labels"] = self.labels
        return self.task.model_class(estimator, **own | conventions)

    @cached_property
    def units(self) -> Array:
        """Numbers that are equal for the rows of a group and for the copies of a row."""
        return self.task.units(self.rows)

    @property
    def has_dependent_rows(self) -> bool:
        """Whether some unit has several rows."""
        return bool(self.units.max() + 1 < len(self.units))

    def validation_split(self, share: float) -> tuple[Array, Array]:
        """Return the positions to train on, and those set aside for early stopping."""
        classes = None if self.labels is None else self.codes
        return set_aside(share, self.units, classes, self.seed)


def set_aside(share: float, units: Array, classes: Array | None, seed: int) -> tuple[Array, Array]:
    """Split off a share of the units for early stopping; every class stays in training."""
    deck = stream(seed, "validation").permutation(units.max() + 1)
    aside = np.isin(units, deck[: max(1, round(share * len(deck)))])
    if classes is not None:
        aside &= ~np.isin(units, units[np.unique(classes, return_index=True)[1]])
    if aside.all() or not aside.any():
        raise InputError(
            f"Setting the share {share} aside for early stopping leaves no rows to train or to "
            "validate on. Use more rows, another `validate`, or no early stopping."
        )
    return np.flatnonzero(~aside), np.flatnonzero(aside)
