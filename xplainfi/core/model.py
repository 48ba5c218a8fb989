"""A fitted estimator, with what it takes to hand it its own kind of data and read its output."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.casting import cast_columns, differ
from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.frames import Container
from xplainfi.base.table import as_frame
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.truth import Completion, Output, Truth, as_it_is


@frozen(eq=False)
class Model:
    """A fitted estimator and its input and output conventions. Each task type has a subclass.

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
    completion_is_exact : bool
        Whether `completion` is known to give what the estimator would.
    """

    estimator: Any
    features: list[Name]
    container: Container = field(factory=Container)
    dtypes: dict[Name, Any] = field(factory=dict)
    names: list[str] | None = None
    constants: dict[Name, Column] = field(factory=dict)
    row_wise: bool = True
    takes_index: bool = False
    completion_is_exact: bool = False

    #: The kind of output that can be averaged over draws.
    averaged_kind: ClassVar[str] = "response"
    #: For a message: why `completion` may not hold, and the remedy.
    not_derivable: ClassVar[str] = ""

    def for_data(self, dtypes: Mapping[Name, Any], container: Container, truth: Truth) -> Self:
        """Return the model as it applies to some columns and their targets."""
        if lacking := [name for name in self.features if name not in dtypes]:
            raise InputError(
                f"The model was fitted on {listing(lacking)}, which the data does not have as "
                "features. Add them, or train the learner again on these features."
            )
        needed = {name: dtype for name, dtype in self.dtypes.items() if differ(dtypes[name], dtype)}
        container = self.container.with_columns(container)
        return evolve(self, dtypes=needed, container=container).for_targets(truth)

    @cached_property
    def columns(self) -> pd.Index:
        """The features, as the columns of a frame."""
        return pd.Index(self.features, tupleize_cols=False)

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of a frame."""
        if (names := frame.columns.tolist()) == self.features:
            return frame
        position = {name: j for j, name in enumerate(names)}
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

    def call(self, method: str, frame: pd.DataFrame, shape: tuple[int, ...], dtype: Any) -> Array:
        """Call one of the estimator's methods on some rows, and check what it returns."""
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

    # What follows is the task type's.

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return some kinds of output for some rows, as one repeat."""
        raise NotImplementedError

    def for_targets(self, truth: Truth) -> Self:
        """Return the model with its output laid out for some targets."""
        return self

    def as_predicted(self, truth: Truth) -> Truth:
        """Return targets laid out like the model's output."""
        return truth

    def check_baseline(self, baseline: Output, truth: Truth) -> None:
        """Raise an error if the predictions for the test rows show that the model is misread."""

    @property
    def completion(self) -> Completion:
        """What adds to an output the kinds that follow from it. It does not hold the model."""
        return as_it_is

    def derived_kinds(self, kinds: Collection[str]) -> set[str]:
        """Return what `completion` adds to some kinds, if the estimator might give other values."""
        return set()

    def averageable(self, output: Output) -> Array:
        """Return the `averaged_kind` of an output, by repeat, row and number."""
        values = output[self.averaged_kind]
        return values.reshape(*values.shape[:2], -1)

    def from_averages(self, means: Array) -> Output:
        """Return the complete output for means of `averageable`."""
        return Output(means[..., 0] if means.shape[-1] == 1 else means)

    def takes_link(self, link: str) -> bool:
        """Say whether a linear or tree model with this link gives the model's output."""
        return False

    def from_raw(
        self,
        raw: Array,
        link: str,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """Return some kinds of output from a linear or tree model's raw outputs.

        Parameters
        ----------
        raw : ndarray of shape (n_outputs, n_repeats, n_rows)
            The values before the link.
        link : str
            For `apply_link`.
        kinds : collection of str
            What to return.
        tolerance : float
            The relative rounding error of `raw`.
        ask : callable
            Returns the estimator's own output for some (repeats, rows), where rounding matters.
        """
        raise NotImplementedError

    def averageable_from_link(self, linked: Array) -> Array:
        """Return `averageable` from raw outputs after their link, which have the output first."""
        raise NotImplementedError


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
