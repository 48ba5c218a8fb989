"""Prediction: a model's output for some rows, beside the truth."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.base.checks import check_names
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.core.as_measure import as_measures
from xplainfi.core.measure import Measure
from xplainfi.core.truth import DecisionRule, Output, Truth


def one_or_many(asked: Any, values: dict[str, float]) -> Any:
    """Return the score of one measure as a number, and those of a list as a series."""
    return pd.Series(values) if isinstance(asked, list | tuple) else next(iter(values.values()))


class Prediction(Described):
    """The predictions of one model for some rows, as `Learner.predict` returns them.

    Attributes
    ----------
    row_ids : ndarray
        The rows.

    Examples
    --------
    >>> from xplainfi import lrn, tsk
    >>> task = tsk("iris")
    >>> prediction = lrn("classif.lda").train(task).predict(task)
    >>> prediction.score("classif.acc")
    0.98
    >>> int(prediction.confusion.loc["versicolor", "virginica"])
    1
    """

    def __init__(
        self,
        row_ids: Array,
        outcomes: Truth,
        output: Output,
        known: bool = True,
        rule: DecisionRule | None = None,
    ) -> None:
        self.row_ids = row_ids
        self.outcomes = outcomes
        self.output = output
        self.rule = rule
        self._known = known

    @property
    def complete_output(self) -> Output:
        """The output, with the classes that the model would give if they were not predicted."""
        return self.output.with_response(self.rule)

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """Put the predictions of several sets of rows end to end."""
        first = parts[0].outcomes
        weights = [part.outcomes.weights for part in parts if part.outcomes.weights is not None]
        outcomes = evolve(
            first,
            values=np.concatenate([part.outcomes.values for part in parts]),
            weights=np.concatenate(weights) if weights else None,
        )
        output = Output.join([part.complete_output for part in parts], axis=1)
        return cls(np.concatenate([part.row_ids for part in parts]), outcomes, output)

    @property
    def truth(self) -> Array | None:
        """The true values or labels; None for new data without the target."""
        return self.outcomes.labelled(self.outcomes.values).copy() if self._known else None

    @property
    def response(self) -> Array:
        """The predicted values or labels."""
        return self.outcomes.labelled(self._response()).copy()

    def _response(self) -> Array:
        return np.asarray(self.complete_output["response"][0])

    @property
    def prob(self) -> pd.DataFrame | None:
        """The probabilities, a column per class and indexed by row id; None if not predicted."""
        if self.output.prob is None:
            return None
        return pd.DataFrame(self.output.prob[0], self.row_ids, self.outcomes.classes)

    @property
    def confusion(self) -> pd.DataFrame:
        """The counts of each predicted class (rows) and true class (columns)."""
        classes = self.outcomes.classes
        if classes is None or not self._known:
            raise InputError("Only a classification with known classes has a confusion matrix.")
        k = len(classes)
        counts = np.bincount(self._response() * k + self.outcomes.values, minlength=k * k)
        return pd.DataFrame(
            counts.reshape(k, k), classes.rename("response"), classes.rename("truth")
        )

    def measures(self, measures: Any) -> list[Measure]:
        """Resolve measures for these predictions; None gives the default."""
        if not self._known:
            raise InputError("The new data had no target column, so there is nothing to score.")
        return as_measures(measures, self.outcomes, self.output.kinds, ["response"])

    def score(self, measures: Any = None) -> Any:
        """Return the score: a number for one measure, a series by id for a list of them."""
        output = self.complete_output
        scores = {m.id: float(m.scores(self.outcomes, output)[0]) for m in self.measures(measures)}
        return one_or_many(measures, scores)

    def obs_loss(self, measures: Any = None) -> pd.DataFrame:
        """Return the predictions with a column of row-wise losses per measure."""
        output = self.complete_output
        losses = {m.id: m.losses(self.outcomes, output)[0] for m in self.measures(measures)}
        return self.to_frame().assign(**losses)

    def set_threshold(self, threshold: float | Mapping[Any, float]) -> Self:
        """Derive the response anew from the probabilities.

        Parameters
        ----------
        threshold : float or dict of class to float
            For two classes, the probability from which the positive one is predicted. Otherwise
            the class with the largest probability divided by its threshold is predicted.
        """
        prob, classes = self.output.prob, self.outcomes.classes
        if prob is None or classes is None:
            raise InputError('A threshold needs probabilities; use predict_type="prob".')
        if isinstance(threshold, Mapping):
            check_names("threshold", threshold, classes, "class")
            limits = np.array([threshold.get(label, np.nan) for label in classes], dtype=float)
        elif len(classes) == 2 and self.outcomes.positive_chosen:
            limits = np.array([threshold, 1 - threshold], dtype=float)
        else:
            raise InputError(
                "One threshold needs two classes and a task with `positive=`. Set that, or pass a "
                "dict with a threshold per class."
            )
        if not ((limits >= 0) & (limits <= 1)).all():
            raise InputError("`threshold` must give every class a number from 0 to 1.")
        if isinstance(threshold, Mapping):
            response = (prob / np.maximum(limits, np.finfo(float).tiny)).argmax(axis=-1)
        else:
            response = (prob[..., 0] < threshold).astype(np.intp)
        self.output = evolve(self.output, response=response)
        return self

    def to_frame(self) -> pd.DataFrame:
        """Return `row_ids`, `truth`, `response` and any ``prob.<class>`` columns."""
        columns = {"row_ids": self.row_ids, "truth": self.truth, "response": self.response}
        if (prob := self.prob) is not None:
            columns |= {f"prob.{label}": values.to_numpy() for label, values in prob.items()}
        return pd.DataFrame(columns)

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"Prediction for {len(self.row_ids)} rows", {}

    def _preview(self) -> pd.DataFrame:
        return self.to_frame()

    def __str__(self) -> str:
        # Table cells use this, and have room for one line.
        return f"<{self._describe()[0]}>"

    def print(self) -> None:
        """Print the predictions."""
        print(repr(self))
