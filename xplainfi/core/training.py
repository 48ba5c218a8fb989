"""The rows, columns and seed that one fit gets."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array, Name
from xplainfi.core.as_resampling import split_units
from xplainfi.core.task import Task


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
    """

    task: Task
    rows: Array
    features: list[Name]
    seed: int
    weights: Array | None = None

    @cached_property
    def X(self) -> pd.DataFrame:
        """The features."""
        return self.task.table(self.rows, self.features).frame.reset_index(drop=True)

    @cached_property
    def labels(self) -> pd.Index | None:
        """The classes that occur, sorted as scikit-learn sorts them; None for regression."""
        truth = self.task.outcomes(self.rows)
        if truth.classes is None:
            return None
        present = truth.classes[np.flatnonzero(np.bincount(truth.values))]
        mixed = present.dtype == object
        return present.sort_values(key=(lambda labels: labels.map(str)) if mixed else None)

    @cached_property
    def codes(self) -> Array:
        """The target: numbers, or positions in `labels`."""
        truth = self.task.outcomes(self.rows)
        if truth.classes is None or self.labels is None:
            return truth.values
        return np.asarray(self.labels.get_indexer(truth.classes)[truth.values])

    @cached_property
    def y(self) -> Array:
        """The target with its own labels, or as `codes` if scikit-learn cannot take those."""
        labels = np.array([] if self.labels is None else self.labels.tolist())
        usable = self.labels is not None and self.labels.dtype != object
        return labels[self.codes] if usable and labels.dtype.kind in "iubU" else self.codes

    @cached_property
    def units(self) -> Array:
        """Numbers that are equal for the rows of a group and for the copies of a row."""
        return self.task.units(self.rows)

    @property
    def has_dependent_rows(self) -> bool:
        """Whether some unit has several rows."""
        return bool(self.units.max() + 1 < len(self.units))

    def splits(self, splitter: Any) -> Sequence[tuple[Array, Array]]:
        """Split the rows by a scikit-learn splitter, keeping each unit on one side."""
        return split_units(splitter, self.codes, self.units, stream(self.seed, "inner splits"))
