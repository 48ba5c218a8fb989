"""What measures compare, as arrays: the true outcomes and a model's output."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.types import Array

OUTPUT_KINDS = ("response", "prob", "decision")


@frozen(eq=False)
class Truth:
    """The outcomes of some rows.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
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

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def weight(self) -> float:
        """The sum of the weights, or the number of rows."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def labelled(self, values: Array) -> Array:
        """Return positions in `classes` as labels, and numbers as they are."""
        return values if self.classes is None else np.asarray(self.classes.to_numpy()[values])

    def take(self, positions: Array) -> "Truth":
        """Return the outcomes at some positions."""
        weights = None if self.weights is None else self.weights[positions]
        return evolve(self, values=self.values[positions], weights=weights)

    def mean(self, values: Array) -> Array:
        """Average over the last axis, with the weights; NaN if they are all 0."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.total(values) / self.weight)

    def total(self, values: Array) -> Array:
        """Sum over the last axis, with the weights. A row of weight 0 has no say at all."""
        if self.weights is None:
            return np.asarray(values.sum(axis=-1))
        return np.asarray((values * self.weights).sum(axis=-1, where=self.weights > 0))


@frozen(eq=False)
class DecisionRule:
    """How probabilities, or decision values, become a class.

    Attributes
    ----------
    order : ndarray
        The positions of the model's classes. The largest value wins, and of equal ones the first.
    threshold : pair of int and float, or None
        Instead, one of two classes, by its place in `order`, wins from this probability on.
    """

    order: Array
    threshold: tuple[int, float] | None = None

    def __call__(self, values: Array, rounding: float = 0.0) -> Array:
        """Return the class for values with the class last; those within `rounding` are equal."""
        own = values[..., self.order]
        if self.threshold is not None:
            place, least = self.threshold
            return np.asarray(self.order[np.where(own[..., place] >= least, place, 1 - place)])
        if rounding:
            own = own >= own.max(axis=-1, keepdims=True) - rounding
        return np.asarray(self.order[own.argmax(axis=-1)])


@frozen(eq=False)
class Output:
    """A model's predictions for the same rows in several repeats.

    Attributes
    ----------
    response : ndarray of shape (n_repeats, n_rows) or None
        Numbers, or positions among the classes.
    prob : ndarray of shape (n_repeats, n_rows, n_classes) or None
        Class probabilities.
    decision : ndarray of shape (n_repeats, n_rows, n_classes) or None
        The values of a classifier's `decision_function`.
    """

    response: Array | None = None
    prob: Array | None = None
    decision: Array | None = None

    @classmethod
    def join(cls, parts: Sequence["Output"], axis: int = 0) -> "Output":
        """Put outputs together, by repeats (axis 0) or by rows (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        kinds = [kind for kind in OUTPUT_KINDS if all(kind in part.kinds for part in parts)]
        return cls(**{k: np.concatenate([part[k] for part in parts], axis=axis) for k in kinds})

    @property
    def kinds(self) -> list[str]:
        """Which of `OUTPUT_KINDS` are there."""
        return [kind for kind in OUTPUT_KINDS if getattr(self, kind) is not None]

    @property
    def n_repeats(self) -> int:
        """The number of repeats."""
        return len(self[self.kinds[0]])

    @property
    def numbers(self) -> Array:
        """What can be averaged, by repeat, row and output: the probabilities, or the response."""
        return self["response"][..., None] if self.prob is None else self.prob

    def __getitem__(self, kind: str) -> Array:
        array: Array = getattr(self, kind)
        return array

    def room(self, shape: tuple[int, int]) -> "Output":
        """Return an unfilled output of the same kinds, for so many repeats and rows."""
        return Output(**{k: np.empty(shape + self[k].shape[2:], self[k].dtype) for k in self.kinds})

    def fill(self, source: "Output") -> None:
        """Overwrite the predictions with those of an output of the same shape."""
        for kind in self.kinds:
            self[kind][...] = source[kind]

    def with_response(self, rule: DecisionRule | None = None) -> "Output":
        """Add the class if it is not there: by a rule, or the first with the largest value."""
        if self.response is not None:
            return self
        values = self[self.kinds[0]]
        return evolve(self, response=values.argmax(axis=-1) if rule is None else rule(values))

    def part(self, repeats: slice = slice(None), rows: slice | Array = slice(None)) -> "Output":
        """Return some repeats and rows; a view, if `rows` is a slice."""
        if isinstance(rows, slice):
            return Output(**{kind: self[kind][repeats, rows] for kind in self.kinds})
        return Output(**{kind: self[kind][repeats].take(rows, axis=1) for kind in self.kinds})
