"""A fitted estimator, with what it takes to hand it its own kind of data and read its output."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.casting import cast_columns, differ
from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.frames import Container
from xplainfi.base.table import as_frame
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.truth import DecisionRule, Output

#: The decision value of a class that the model does not know.
_NEVER = -1e100


@frozen(eq=False)
class Model:
    """A fitted estimator and its input and output conventions.

    Attributes
    ----------
    estimator : object
        Has `predict`, and perhaps `predict_proba` and `decision_function`.
    features : list of column labels
        The task's columns that the estimator takes, in its order.
    container : Container
        The kind of table it takes.
    dtypes : dict of column label to dtype
        The dtypes that it has to get some of them in.
    names : list of str or None
        Its own names for the features, if they differ from the task's.
    constants : dict of column label to array of one value
        The features that it was trained without, and the value that stands in for each.
    row_wise : bool
        Whether its prediction for a row is known to depend on that row's features alone.
    takes_index : bool
        Whether it gets the index of the user's frame.
    labels : Index or None
        The label of each of its classes, in the order of its probability columns.
    classes : Index or None
        The order of the classes in the output; it may list more than `labels`.
    least_z : float or None
        If `labels` rests on a convention rather than on what the estimator says, the test rows
        check it: no two classes may be told apart with a z-score below this.
    threshold : pair of int and float, or None
        One of two `labels`, by position, and the probability from which it is predicted.
    response_from_prob : bool
        Whether `predict` is known to follow `rule`.
    """

    estimator: Any
    features: list[Name]
    container: Container = field(factory=Container)
    dtypes: dict[Name, Any] = field(factory=dict)
    names: list[str] | None = None
    constants: dict[Name, Column] = field(factory=dict)
    row_wise: bool = True
    takes_index: bool = False
    labels: pd.Index | None = None
    classes: pd.Index | None = None
    least_z: float | None = None
    threshold: tuple[int, float] | None = None
    response_from_prob: bool = False

    def for_data(
        self, dtypes: Mapping[Name, Any], classes: pd.Index | None, container: Container
    ) -> "Model":
        """Return the model as it applies to some columns; its classes start with the given ones."""
        if lacking := [name for name in self.features if name not in dtypes]:
            raise InputError(
                f"The model was fitted on {listing(lacking)}, which the data does not have as "
                "features. Add them, or train the learner again on these features."
            )
        needed = {name: dtype for name, dtype in self.dtypes.items() if differ(dtypes[name], dtype)}
        if classes is not None and self.labels is not None:
            known = list(classes)
            classes = pd.Index(known + [label for label in self.labels if label not in known])
        return evolve(
            self, dtypes=needed, classes=classes, container=self.container.with_columns(container)
        )

    @cached_property
    def columns(self) -> pd.Index:
        """The features, as the columns of a frame."""
        return pd.Index(self.features, tupleize_cols=False)

    @cached_property
    def class_positions(self) -> Array:
        """Where each of the estimator's classes stands in the output."""
        if self.classes is None or self.labels is None:
            return np.zeros(0, dtype=np.intp)
        classes = list(self.classes)
        return np.array([classes.index(label) for label in self.labels])

    @cached_property
    def rule(self) -> DecisionRule:
        """How its probabilities become a class, as far as its library says."""
        return DecisionRule(self.class_positions, self.threshold)

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of a frame."""
        if frame.columns.equals(self.columns):
            return frame
        position = {name: j for j, name in enumerate(frame.columns.tolist())}
        return frame.take(np.array([position[name] for name in self.features], np.intp), axis=1)

    def prepare(self, frame: pd.DataFrame) -> Any:
        """Return rows as the estimator expects them."""
        frame = self.select(frame)
        if self.constants:
            first = np.zeros(len(frame), dtype=np.intp)
            held = {name: value.take(first) for name, value in self.constants.items()}
            frame = frame.copy(deep=False)
            for name, series in as_frame(held, len(frame)).items():
                frame[name] = series.set_axis(frame.index)
        frame = cast_columns(frame, self.dtypes)
        if self.names is not None:
            frame = frame.set_axis(self.names, axis=1)
        return self.container.write(frame)

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return some of "response", "prob" and "decision" for some rows, as one repeat."""
        n, n_labels = len(frame), len(self.class_positions)
        methods = [kind for kind in ("prob", "decision", "response") if kind in kinds]
        if self.classes is None:
            return Output(self._call("predict", frame, (n,), float)[None])
        found: dict[str, Array] = {}
        for kind in methods:
            # A model may change its input, so only the last call gets the frame itself.
            rows = frame if kind == methods[-1] or self.response_from_prob else frame.copy()
            if kind == "prob":
                own = self._call("predict_proba", rows, (n, n_labels), float)
                found[kind] = self.arrange(own.T[:, None])
            elif kind == "decision":
                shape = (n,) if n_labels == 2 else (n, n_labels)
                own = self._call("decision_function", rows, shape, float)
                found[kind] = self.arrange_decisions(own.reshape(n, -1).T[:, None])
            elif self.response_from_prob and "prob" in found:
                found[kind] = self.rule(found["prob"])
            else:
                found[kind] = self._recode(self._call("predict", rows, (n,), None))[None]
        return Output(**found)

    def arrange(self, own: Array, unknown: float = 0.0) -> Array:
        """Turn values by (own class, repeat, row) into those by (repeat, row, class)."""
        positions = self.class_positions
        n_classes = 0 if self.classes is None else len(self.classes)
        if np.array_equal(positions, np.arange(n_classes)[::-1]):
            own = own[::-1]
        elif not np.array_equal(positions, np.arange(n_classes)):
            arranged = np.full((n_classes, *own.shape[1:]), unknown)
            arranged[positions] = own
            own = arranged
        return np.moveaxis(own, 0, -1)

    def arrange_decisions(self, own: Array) -> Array:
        """Arrange decision values likewise. Of two classes, the first has minus the second's."""
        return self.arrange(np.concatenate([-own, own]) if len(own) == 1 else own, _NEVER)

    def _call(self, method: str, frame: pd.DataFrame, shape: tuple[int, ...], dtype: Any) -> Array:
        X = self.prepare(frame)
        try:
            values = np.asarray(getattr(self.estimator, method)(X), dtype=dtype)
        except Exception as error:
            raise prediction_failure(error) from error
        if values.shape != shape and values.shape != (*shape, 1):
            wanted = "one value" if len(shape) == 1 else f"{shape[1]} values, one for each class,"
            raise ModelError(
                f"The model returned shape {values.shape} for {shape[0]} rows; it must return "
                f"{wanted} per row."
            )
        if dtype is float:
            check_finite(values)
        return values.reshape(shape)

    def _recode(self, predicted: Array) -> Array:
        own = np.asarray(getattr(self.estimator, "classes_", self.labels))
        positions = np.full(len(predicted), -1)
        for label, position in zip(own, self.class_positions, strict=True):
            positions[predicted == label] = position
        if (positions < 0).any():
            raise ModelError(
                f"The model predicted {predicted[positions < 0].tolist()[0]!r}, which is not one "
                f"of the classes {listing(own.tolist())}. It must return the task's labels."
            )
        return positions


def check_finite(predictions: Array) -> None:
    """Raise an error if a prediction is NaN or infinite."""
    if not np.isfinite(predictions).all():
        raise ModelError(
            "The model returned NaN or infinite predictions. Check that it accepts every value "
            "of each feature, missing ones included."
        )


def prediction_failure(error: Exception) -> ModelError:
    """Return the error for a model that raised one while it predicted."""
    return ModelError(f"The model failed to predict: {describe(error)}")


def describe(error: BaseException) -> str:
    """Return an error's type and message."""
    return f"{type(error).__name__}: {error}"
