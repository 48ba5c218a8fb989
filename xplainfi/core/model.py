"""A fitted estimator, with what it takes to hand it its own kind of data and read its output."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.casting import cast_columns, differ
from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.frames import write_frame
from xplainfi.base.types import Array, Container, Name
from xplainfi.core.truth import Output


@frozen(eq=False)
class Model:
    """A fitted estimator and its input and output conventions.

    Attributes
    ----------
    estimator : object
        Has `predict`, and perhaps `predict_proba`.
    features : list of column labels
        The task's columns that the estimator takes, in its order.
    container : {"pandas", "numpy", "polars"}
        The kind of table it takes.
    dtypes : dict of column label to dtype
        The dtypes that it has to get some of them in.
    names : list of str or None
        Its own names for the features, if they differ from the task's.
    labels : Index or None
        The label of each of its classes, in the order of its probability columns.
    classes : Index or None
        The order of the classes in the output; it may list more than `labels`.
    response_from_prob : bool
        Whether `predict` is known to give the first class with the largest probability.
    """

    estimator: Any
    features: list[Name]
    container: Container = "pandas"
    dtypes: dict[Name, Any] = field(factory=dict)
    names: list[str] | None = None
    labels: pd.Index | None = None
    classes: pd.Index | None = None
    response_from_prob: bool = False

    def for_data(self, dtypes: Mapping[Name, Any], classes: pd.Index | None) -> "Model":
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
        return evolve(self, dtypes=needed, classes=classes)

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

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of a frame."""
        if frame.columns.equals(self.columns):
            return frame
        position = {name: j for j, name in enumerate(frame.columns.tolist())}
        return frame.take(np.array([position[name] for name in self.features], np.intp), axis=1)

    def prepare(self, frame: pd.DataFrame) -> Any:
        """Return rows as the estimator expects them."""
        frame = cast_columns(self.select(frame), self.dtypes)
        if self.names is not None:
            frame = frame.set_axis(self.names, axis=1)
        return write_frame(frame, self.container)

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return the "response", the "prob" or both for some rows, as one repeat."""
        X, n = self.prepare(frame), len(frame)
        if self.classes is None:
            return Output(self._call("predict", X, (n,), float)[None])
        response = prob = None
        if "prob" in kinds:
            own = self._call("predict_proba", X, (n, len(self.class_positions)), float)
            prob = self.arrange(own.T[:, None])
            if "response" in kinds and self.response_from_prob:
                response = self.class_positions[own.argmax(axis=1)][None]
        if "response" in kinds and response is None:
            response = self._recode(self._call("predict", X, (n,), None))[None]
        return Output(response, prob)

    def arrange(self, own: Array) -> Array:
        """Turn probabilities by (own class, repeat, row) into those by (repeat, row, class)."""
        positions = self.class_positions
        n_classes = 0 if self.classes is None else len(self.classes)
        if np.array_equal(positions, np.arange(n_classes)[::-1]):
            own = own[::-1]
        elif not np.array_equal(positions, np.arange(n_classes)):
            arranged = np.zeros((n_classes, *own.shape[1:]))
            arranged[positions] = own
            own = arranged
        return np.moveaxis(own, 0, -1)

    def _call(self, method: str, X: Any, shape: tuple[int, ...], dtype: Any) -> Array:
        try:
            values = np.asarray(getattr(self.estimator, method)(X), dtype=dtype)
        except Exception as error:
            raise ModelError(f"The model failed to predict: {describe(error)}") from error
        if values.shape != shape and values.shape != (*shape, 1):
            wanted = "one value" if len(shape) == 1 else f"{shape[1]} probabilities"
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


def describe(error: BaseException) -> str:
    """Return an error's type and message."""
    return f"{type(error).__name__}: {error}"
