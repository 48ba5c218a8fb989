"""What the functions in this package get: encoded features, and all else that a fit needs."""

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.encoder import FrameEncoder
from xplainfi.core.resampling import assign_folds
from xplainfi.core.training import TrainingSet

#: What turns the linear predictor of each family into its mean.
LINK_OF_FAMILY = {"gaussian": "identity", "poisson": "exp"}


@frozen(eq=False)
class Fit:
    """What the function that fits an estimator gets.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_columns)
        The encoded features.
    data : TrainingSet
        The target, the weights, the seed and the inner splits.
    encoder : FrameEncoder
        How `X` came about.
    prob : bool
        Whether probabilities are wanted.
    """

    X: Array
    data: TrainingSet
    encoder: FrameEncoder
    prob: bool

    @property
    def classifies(self) -> bool:
        """Whether the target is a class."""
        return self.data.labels is not None

    def weights(self, rows: Array | slice = slice(None)) -> Array | None:
        """Return the weights of some rows, if there are weights."""
        return None if self.data.weights is None else self.data.weights[rows]

    def offset(self, rows: Array | slice = slice(None)) -> Array | None:
        """Return the offsets of some rows, if there are offsets."""
        return None if self.data.offset is None else self.data.offset[rows]

    def in_task_order(self) -> tuple[Array | None, Array]:
        """Return the classes in the task's order, by which R breaks ties, and the rows' codes.

        The classes are as `y` has them. For numbers, there are none and the codes are `y`.
        """
        data, known = self.data, self.data.task.classes
        if data.labels is None or known is None:
            return None, data.y
        order = np.argsort(known.get_indexer(data.labels))
        first = np.unique(data.codes, return_index=True)[1]
        return data.y[first[order]], np.argsort(order)[data.codes]

    def folds(self, count: int) -> list[tuple[Array, Array]]:
        """Return shuffled folds that keep dependent rows together and spread each class."""
        classes = self.data.codes if self.classifies else None
        fold = assign_folds(self.data.units, count, stream(self.data.seed, "inner folds"), classes)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
