"""What measures compare, as arrays: the true targets and a model's output."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.types import Array

#: What messages call the kinds of output that a learner has to be asked for.
OUTPUT_NAMES = {"response": "predictions", "prob": "probabilities", "distr": "survival curves"}


@frozen(eq=False)
class Truth:
    """The targets of some rows. Each task type has a subclass.

    Attributes
    ----------
    values : ndarray with the rows first
        Numbers, or positions in `classes`.
    classes : Index or None
        The class labels; for two classes the positive one is first.
    weights : ndarray of shape (n_rows,) or None
        The weights for scoring.
    positive_chosen : bool
        Whether the first class is known to be the positive one, rather than merely first.
    positive_stated : bool
        Whether the user said so, rather than a default.
    """

    values: Array
    classes: pd.Index | None = None
    weights: Array | None = None
    positive_chosen: bool = True
    positive_stated: bool = False

    task_type: ClassVar[str]
    #: The class of its predictions.
    prediction_class: ClassVar[type[Any]]
    #: The key of a mean of row-wise losses, which messages suggest.
    usual_loss: ClassVar[str]

    def default_measure(self, predicted: Collection[str]) -> str:
        """Return the key of the default measure, for a model with some kinds of output."""
        return self.usual_loss

    def check_measure(self, id: str, properties: Collection[str]) -> None:
        """Raise an error unless a measure of this task type can score these targets."""

    def read(self, columns: pd.DataFrame) -> Self | None:
        """Return the targets in new data's target columns; None if some cannot be read."""
        raise NotImplementedError

    def for_fitting(self) -> tuple[pd.Index | None, Array]:
        """Return the classes that occur, if any, and the targets as numbers for an estimator."""
        return None, self.observed

    @property
    def observed(self) -> Array:
        """The targets as users and their metrics know them."""
        return self.labelled(self.values)

    def against(self, baseline: Callable[[], "Output"]) -> "Truth":
        """Return what predictions are scored against, if `baseline` gives the model's own."""
        return self

    def featureless(self) -> "Output | None":
        """Return the same prediction for every row, from these targets; None if there is none."""
        return None

    def columns(self) -> list["Truth"]:
        """Return each target that is one number or one class per row, by itself."""
        return []

    @property
    def column_labels(self) -> pd.Index | None:
        """The names of several `columns`, over which a measure is averaged; or else None."""
        return None

    @property
    def strata(self) -> Array:
        """Numbers for the rows, over which a split should be balanced."""
        return np.zeros(len(self), dtype=np.intp)

    @property
    def width(self) -> int:
        """How many numbers a prediction for one row has, at most."""
        return int(np.prod(self.values.shape[1:]))

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 if there are none."""
        return 0 if self.classes is None else len(self.classes)

    def labelled(self, values: Array) -> Array:
        """Return targets or predicted responses as the user knows them."""
        return values if self.classes is None else np.asarray(self.classes.to_numpy()[values])

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def weight(self) -> float:
        """The sum of the weights, or the number of rows."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def take(self, positions: Array) -> Self:
        """Return the targets at some positions."""
        weights = None if self.weights is None else self.weights[positions]
        return evolve(self, values=self.values[positions], weights=weights)

    @staticmethod
    def join(parts: Sequence["Truth"]) -> "Truth":
        """Put the targets of several sets of rows end to end."""
        weights = [part.weights for part in parts if part.weights is not None]
        values = np.concatenate([part.values for part in parts])
        return evolve(parts[0], values=values, weights=np.concatenate(weights) if weights else None)

    def mean(self, values: Array) -> Array:
        """Average over the last axis, with the weights; NaN if they are all 0."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.total(values) / self.weight)

    def total(self, values: Array) -> Array:
        """Sum over the last axis, with the weights. A row of weight 0 has no say at all."""
        if self.weights is None:
            return np.asarray(values.sum(axis=-1))
        return np.asarray((values * self.weights).sum(axis=-1, where=self.weights > 0))


class Output:
    """A model's predictions for the same rows in several repeats; ``output[kind]`` gives one kind.

    Parameters
    ----------
    response : ndarray of shape (n_repeats, n_rows), optional
        Numbers, or positions among the classes.
    prob : ndarray of shape (n_repeats, n_rows, n_classes), optional
        Class probabilities.
    **others : ndarray with the repeats and rows first
        Further kinds that the task type has, such as a classifier's `decision` values.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import Output
    >>> output = Output(np.zeros((3, 5)))
    >>> output.kinds, output.n_repeats
    (['response'], 3)
    """

    def __init__(
        self, response: Array | None = None, prob: Array | None = None, **others: Array | None
    ) -> None:
        given = {"response": response, "prob": prob, **others}
        self._arrays = {kind: array for kind, array in given.items() if array is not None}

    @classmethod
    def join(cls, parts: Sequence["Output"], axis: int = 0) -> "Output":
        """Put outputs together, by repeats (axis 0) or by rows (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        kinds = [kind for kind in parts[0].kinds if all(kind in part for part in parts)]
        return cls(**{k: np.concatenate([part[k] for part in parts], axis=axis) for k in kinds})

    @property
    def kinds(self) -> list[str]:
        """The kinds that are there."""
        return list(self._arrays)

    @property
    def n_repeats(self) -> int:
        """The number of repeats."""
        return len(next(iter(self._arrays.values())))

    def __getitem__(self, kind: str) -> Array:
        return self._arrays[kind]

    def __contains__(self, kind: str) -> bool:
        return kind in self._arrays

    def __or__(self, other: "Output") -> "Output":
        return Output(**self._arrays | other._arrays)

    def repeats(self, other: "Output") -> bool:
        """Say whether every repeat has the predictions of another output's one."""
        return all((array == other[kind]).all() for kind, array in self._arrays.items())

    def mapped(self, function: Callable[[Array], Array]) -> "Output":
        """Apply a function to each kind."""
        mapped = Output.__new__(Output)  # This runs several times per feature, so it is kept lean.
        mapped._arrays = {kind: function(array) for kind, array in self._arrays.items()}
        return mapped

    def empty_like(self, shape: tuple[int, int]) -> "Output":
        """Return an unfilled output of the same kinds, for so many repeats and rows."""
        return self.mapped(lambda array: np.empty(shape + array.shape[2:], array.dtype))

    def fill(self, source: "Output") -> None:
        """Overwrite the predictions with those of an output of the same shape."""
        for kind, array in self._arrays.items():
            array[...] = source[kind]

    def at(self, cells: tuple[Array, ...]) -> "Output":
        """Return the predictions at some pairs of a repeat and a row, as one repeat."""
        return self.mapped(lambda array: array[cells][None])

    def part(self, repeats: slice = slice(None), rows: slice | Array = slice(None)) -> "Output":
        """Return some repeats and rows; a view, if `rows` is a slice."""
        if isinstance(rows, slice):
            return self.mapped(lambda array: array[repeats, rows])
        return self.mapped(lambda array: array[repeats].take(rows, axis=1))


#: Adds to an output the kinds that follow from it, as classes do from probabilities.
Completion = Callable[[Output], Output]


def as_it_is(output: Output) -> Output:
    """The `Completion` where nothing follows."""
    return output
