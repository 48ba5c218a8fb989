"""A fitted estimator, with what it takes to hand it its own kind of data and read its output."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.casting import cast_columns, differ
from xplainfi.base.columns import as_floats, column_values
from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.frames import Container
from xplainfi.base.links import Link
from xplainfi.base.table import as_frame
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.truth import Completion, Output, Truth, as_it_is


def call_method(estimator: Any, method: str, X: Any, **arguments: Any) -> Any:
    """Call one of an estimator's methods; the usual `Model.invoke`."""
    return getattr(estimator, method)(X, **arguments)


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
    offset : column label or None
        The column that its methods get as `offset`, which is no feature.
    offset_sign : float
        That is multiplied by this.
    invoke : callable
        Calls a method of the estimator, or does what its library needs instead.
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
    offset: Name | None = None
    offset_sign: float = 1.0
    invoke: Callable[..., Any] = call_method

    #: The kind of output that can be averaged over draws.
    averaged_kind: ClassVar[str] = "response"
    #: For a message: why `completion` may not hold, and the remedy.
    not_derivable: ClassVar[str] = ""
    #: For a message: the remedy, if the estimator returns several columns where one is due.
    shape_hint: ClassVar[str] = ""

    def for_data(self, dtypes: Mapping[Name, Any], container: Container, truth: Truth) -> Self:
        """Return the model as it applies to some columns and their targets."""
        if lacking := [name for name in self.inputs if name not in dtypes]:
            raise InputError(
                f"The model was fitted on {listing(lacking)}, which the data does not have as "
                "features. Add them, or train the learner again on these features."
            )
        needed = {name: dtype for name, dtype in self.dtypes.items() if differ(dtypes[name], dtype)}
        container = self.container.with_columns(container)
        return evolve(self, dtypes=needed, container=container).for_targets(truth)

    @cached_property
    def inputs(self) -> list[Name]:
        """The columns that a prediction needs: the features, and then any offset."""
        return self.features if self.offset is None else [*self.features, self.offset]

    @cached_property
    def columns(self) -> pd.Index:
        """The inputs, as the columns of a frame."""
        return pd.Index(self.inputs, tupleize_cols=False)

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the inputs among the columns of a frame."""
        return _select(frame, self.inputs)

    def offsets(self, frame: pd.DataFrame) -> Array:
        """Return the offsets of some rows, as the estimator takes them."""
        return as_floats(column_values(frame[self.offset])) * self.offset_sign

    def prepare(self, frame: pd.DataFrame) -> Any:
        """Return the features of some rows as the estimator expects them."""
        frame = _select(frame, self.features)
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

    def call(
        self, method: str, frame: pd.DataFrame, shape: tuple[int, ...], dtype: Any, **arguments: Any
    ) -> Array:
        """Call one of the estimator's methods on some rows, and check what it returns.

        A second dimension of -1 in `shape` stands for any number of columns.
        """
        if self.offset is not None:
            arguments["offset"] = self.offsets(frame)
        X = self.prepare(frame)
        try:
            values = np.asarray(self.invoke(self.estimator, method, X, **arguments), dtype=dtype)
        except Exception as error:
            raise prediction_failure(error) from error
        if shape[-1] == -1:
            shape = (shape[0], *(values.shape[1:2] or [1]))
        if _without_ones(values.shape) != _without_ones(shape) or values.shape[:1] != shape[:1]:
            wanted = "one value" if len(shape) == 1 else f"{shape[1]} values"
            hint = self.shape_hint if len(shape) < values.ndim else ""
            raise ModelError(
                f"The model returned shape {values.shape} for {shape[0]} rows; it must return "
                f"{wanted} per row.{hint}"
            )
        if dtype is float:
            check_finite(values)
        return values.reshape(shape)

    # What follows is the task type's.

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return some kinds of output for some rows, as one repeat."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """About how many numbers it predicts for a row."""
        return 1

    def for_targets(self, truth: Truth) -> Self:
        """Return the model with its output laid out for some targets."""
        return self

    def trained_on(self, truth: Truth) -> Self:
        """Return the model with what it keeps of its training rows' targets."""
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

    @property
    def averaged_kinds(self) -> set[str]:
        """The kinds of output that `averageable` needs."""
        return {self.averaged_kind}

    def averageable(self, output: Output) -> Array:
        """Return the `averaged_kinds` of an output, by repeat, row and number."""
        values = output[self.averaged_kind]
        return values.reshape(*values.shape[:2], -1)

    def from_averages(self, means: Array) -> Output:
        """Return the complete output for means of `averageable`."""
        return Output(means[..., 0] if means.shape[-1] == 1 else means)

    def takes_link(self, link: str) -> bool:
        """Say whether a linear or tree model with this link gives the model's output."""
        return False

    def extended_link(self, link: str, n_outputs: int, sample: Callable[[], Output]) -> Link:
        """Return a link that gives all of `averageable`, which `sample` has for a few rows."""
        return link

    def from_raw(
        self,
        raw: Array,
        link: Link,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """Return some kinds of output from a linear or tree model's raw outputs.

        Parameters
        ----------
        raw : ndarray of shape (n_outputs, n_repeats, n_rows)
            The values before the link.
        link : str or callable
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


def _select(frame: pd.DataFrame, wanted: list[Name]) -> pd.DataFrame:
    if (names := frame.columns.tolist()) == wanted:
        return frame
    position = {name: j for j, name in enumerate(names)}
    return frame.take(np.array([position[name] for name in wanted], np.intp), axis=1)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape[1:] if size != 1]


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
