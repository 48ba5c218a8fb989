"""Prediction: a model's output for some rows, beside the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.display import Described
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.core.as_measure import as_measures
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Completion, Output, Truth, as_it_is


def one_or_many(asked: Any, values: dict[str, float]) -> Any:
    """Return the score of one measure as a number, and those of a list as a series."""
    several = isinstance(asked, list | tuple) or len(values) > 1
    return pd.Series(values) if several else next(iter(values.values()))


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
    """

    def __init__(
        self,
        row_ids: Array,
        ground_truth: Truth,
        output: Output,
        known: bool = True,
        completion: Completion = as_it_is,
    ) -> None:
        self.row_ids = row_ids
        self.ground_truth = ground_truth
        self.output = output
        self._known = known
        self._completion = completion

    @staticmethod
    def of(row_ids: Array, truth: Truth, output: Output, **settings: Any) -> "Prediction":
        """Make the prediction of the targets' task type."""
        prediction: Prediction = truth.prediction_class(row_ids, truth, output, **settings)
        return prediction

    @staticmethod
    def join(parts: Sequence["Prediction"]) -> "Prediction":
        """Put the predictions of several sets of rows end to end."""
        return Prediction.of(
            np.concatenate([part.row_ids for part in parts]),
            Truth.join([part.ground_truth for part in parts]),
            Output.join([part.complete_output for part in parts], axis=1),
        )

    @property
    def complete_output(self) -> Output:
        """The output with all that follows from it, such as the classes of probabilities."""
        return self._completion(self.output)

    @property
    def truth(self) -> Array | None:
        """The true values or labels; None for new data without the target."""
        return self.ground_truth.observed.copy() if self._known else None

    @property
    def response(self) -> Array:
        """The predicted values or labels."""
        return self.ground_truth.labelled(self.complete_output["response"][0]).copy()

    @property
    def prob(self) -> pd.DataFrame | None:
        """The probabilities of a classifier; None for any other model."""
        return None

    def measures(self, measures: Any) -> list[Measure]:
        """Resolve measures for these predictions; None gives the default."""
        if not self._known:
            raise InputError("The new data had no target column, so there is nothing to score.")
        return as_measures(measures, self.ground_truth, self.output.kinds, ["response"])

    def score(self, measures: Any = None) -> Any:
        """Return the score: a number for one measure, a series by id for a list of them."""
        output = self.complete_output
        scores = {
            m.id: float(m.scores(self.ground_truth, output)[0]) for m in self.measures(measures)
        }
        return one_or_many(measures, scores)

    def obs_loss(self, measures: Any = None) -> pd.DataFrame:
        """Return the predictions with a column of row-wise losses per measure."""
        output = self.complete_output
        losses = {m.id: m.losses(self.ground_truth, output)[0] for m in self.measures(measures)}
        return self.to_frame().assign(**losses)

    def to_frame(self) -> pd.DataFrame:
        """Return `row_ids`, `truth` and `response`."""
        columns = {"row_ids": self.row_ids, "truth": self.truth, "response": self.response}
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
