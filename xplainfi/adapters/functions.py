"""Plain functions, and every other model that can only predict, as learners."""

from collections.abc import Callable
from functools import partial
from inspect import ismethod, signature
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.adapters.composites import receivers, steps, task_type_of
from xplainfi.adapters.curves import are_curves, read_curves, risk_of
from xplainfi.adapters.library import Columns, Predictor, check_offset, library_of
from xplainfi.adapters.matching import match_columns, other_classes_error, same_classes
from xplainfi.base.columns import sort_labels
from xplainfi.base.errors import InputError, listing
from xplainfi.base.frames import Container
from xplainfi.base.params import ParamSet
from xplainfi.base.types import Array, Name
from xplainfi.core.learner import Learner
from xplainfi.core.model import Model, prediction_failure
from xplainfi.core.task import Task
from xplainfi.core.task_types.classification import ClassificationModel
from xplainfi.core.truth import Truth

#: A documented convention for the order of the classes is refused only on strong evidence.
CLEARLY_REVERSED = -4.0
_SAMPLE_ROWS = 20


class PredictionFunction:
    """Gives a `Predictor` the methods of an estimator.

    Attributes
    ----------
    source : object
        What the user passed.
    targets : list of column labels
        The task's, by which the columns of a frame of predictions are matched.
    classes_ : ndarray or None
        For classification, the task's labels in the order of the columns of probabilities.
    """

    def __init__(self, source: Any, predictor: Predictor, targets: list[Name]) -> None:
        self.source, self.predictor, self.targets = source, predictor, targets
        self.classes_: Array | None = None
        self.gives_prob = False

    def predict(self, X: Any, **offset: Array) -> Any:
        """Return numbers or labels."""
        if self.classes_ is not None and self.gives_prob:
            return self.classes_[self.predict_proba(X, **offset).argmax(axis=1)]
        output = self.predictor.function(X, **offset)
        if self.classes_ is not None and self.predictor.gives_classes:
            return self.classes_[np.asarray(output, dtype=np.intp)]
        return output[self.targets] if _has_labels(output, self.targets) else output

    def survival_at(self, X: Any, times: Array) -> Any:
        """Return survival curves."""
        return self.predictor.curves and self.predictor.curves(X, times)

    def _probabilities(self, X: Any, **offset: Array) -> Array:
        output = self.predictor.function(X, **offset)
        if self.predictor.labels is None and _has_labels(output, self.classes_):
            position = {label: j for j, label in enumerate(output.columns)}
            output = output.iloc[:, [position[label] for label in np.asarray(self.classes_)]]
        prob = np.asarray(output, dtype=float).reshape(len(X), -1)
        if ((prob < 0) | (prob > 1 + 1e-6)).any():
            raise ValueError("its output is neither class labels nor probabilities from 0 to 1")
        return np.hstack([1 - prob, prob]) if prob.shape[1] == 1 else prob

    @property
    def predict_proba(self) -> Callable[..., Array]:
        """Returns a column of probabilities per class. Only a classifier has it."""
        if self.classes_ is None:
            raise AttributeError("predict_proba")
        return self._probabilities


class FunctionLearner(Learner):
    """Wraps a model that cannot be trained here; made by `as_learner`."""

    def __init__(self, source: Any) -> None:
        name = getattr(source, "__name__", type(source).__name__).strip("<>")
        self._library = library_of(source)
        self._native = not self._library.is_estimator(source)
        owner = source.__self__ if ismethod(source) and name == "predict" else source
        survival = (self._library.task_type if self._native else task_type_of)(owner) == "surv"
        offset = self._library.takes_offset(source) if self._native else _has_offset(source)
        super().__init__(
            name,
            "surv" if survival else None,
            ParamSet(),
            ["response", "prob", "distr"],
            ["offset"] * offset,
        )
        self.frozen_because = "it is a function or a fitted model without settings"
        self._source = self._library.snapshot(source) if self._native else source
        self._prob_by_default = True

    @property
    def model(self) -> Any:
        """The function or fitted object."""
        return self._source

    def configure(self, **values: Any) -> Self:
        """Set `predict_type`, `id` or `label`."""
        self._prob_by_default &= "predict_type" not in values
        return super().configure(**values)

    def model_for(self, task: Task) -> Model:
        """Return the model as it applies to a task, having looked at what it returns."""
        self._check_task_type(task)
        source = self._source
        if self._native:
            check_offset(source, task)
        self.check_offset(task)
        if self._native:
            predictor, readers = self._library.predictor(source, task), [source]
            if task.offset_name is not None and self._library.link(source) is not None:
                predictor = evolve(predictor, function=partial(self._library.with_offset, source))
        else:
            predictor, readers = _plain_predictor(source)
        function = PredictionFunction(source, predictor, task.target_names)
        model = match_columns(function, predictor.columns, readers, task)
        row_wise = self._native and self._library.is_row_wise(source)
        takes_index = not row_wise and type(model.container) is Container
        model = evolve(model, row_wise=row_wise, takes_index=takes_index, offset=task.offset_name)
        if isinstance(model, ClassificationModel):
            model = self._with_classes(model, task)
        if task.task_type == "surv" and not self._native:
            function.predictor = _for_survival(predictor, _sample(model, task))
        self.predict_types = ["response", *["prob"] * function.gives_prob]
        if function.predictor.curves is not None:
            self.predict_types.append("distr")
        if self._prob_by_default:
            self.predict_type = self.predict_types[-1]
        return task.apply(model)

    def _with_classes(self, model: ClassificationModel, task: Task) -> Model:
        """Work out whether the function gives probabilities, and for which classes."""
        function, rows = model.estimator, task.row_ids[:_SAMPLE_ROWS]
        truth, own = task.ground_truth(rows), function.predictor.labels
        classes, least_z = pd.Index(task.classes), None
        if own is None:
            sample = _sample(model, task)
            function.gives_prob = _are_probabilities(np.asarray(sample), len(rows), classes)
            labels = list(sort_labels(classes))
            if function.gives_prob and not _has_labels(sample, classes):
                labels, least_z = self._by_convention(np.size(sample) == len(rows), truth)
        else:
            function.gives_prob, labels = not function.predictor.gives_classes, own
            if not same_classes(own, classes):
                if set(own) != set(range(len(classes))):
                    raise other_classes_error(own, classes)
                labels, least_z = self._by_convention(len(own) == 2, truth)
                labels = [labels[int(code)] for code in own]
        function.classes_ = pd.Index(labels).to_numpy()
        return evolve(
            model,
            labels=pd.Index(labels),
            least_z=least_z,
            completion_is_exact=function.gives_prob,
            offset_sign=task.offset_sign(labels) if self._native else 1.0,
        )

    def _by_convention(self, one_column: bool, truth: Truth) -> tuple[list[Any], float]:
        """Return the labels of a model that names none, and the `least_z` for them."""
        classes = pd.Index(truth.classes)
        if not one_column:
            return list(sort_labels(classes)), CLEARLY_REVERSED
        if len(classes) != 2 or not truth.positive_chosen:
            raise InputError(
                f"`learner` {self.id!r} returns one column of probabilities, but it is unclear "
                f"for which of {listing(classes)}. For two classes pass `positive=` to "
                "as_task_classif; otherwise return a column per class."
            )
        # The first level of a categorical target is positive by default, but often not meant.
        meant = truth.positive_stated or list(classes) == [1, 0]
        return list(classes[::-1]), CLEARLY_REVERSED if meant else 0.0


def _plain_predictor(source: Any) -> tuple[Predictor, list[Any]]:
    """Return how a function predicts, and the models that read its table.

    An estimator's own `predict` or `predict_proba` has that estimator's columns and classes.
    """
    function = getattr(source, "predict", source)
    owner: Any = function.__self__ if ismethod(source) else None
    methods = [getattr(owner, name, None) for name in ("predict", "predict_proba")]
    if function not in methods or not hasattr(owner, "fit"):
        return Predictor(function), []
    first = steps(owner, subclasses=True)[0]
    columns = library_of(first).columns(first)
    labels = list(owner.classes_) if function == methods[1] and hasattr(owner, "classes_") else None
    return Predictor(function, columns if columns.names else Columns(), labels), receivers(owner)


def _has_offset(source: Any) -> bool:
    """Say whether a function has a parameter `offset`."""
    try:
        return "offset" in signature(getattr(source, "predict", source)).parameters
    except (TypeError, ValueError):  # Built-in functions have no signature.
        return False


def _for_survival(predictor: Predictor, sample: Any) -> Predictor:
    """Return how a function gives risks and curves, by what it has returned for some rows."""
    if not are_curves(sample):
        return predictor
    function = predictor.function
    return evolve(predictor, function=partial(_risk, function), curves=partial(_curves, function))


def _risk(function: Callable[..., Any], X: Any) -> Array:
    return risk_of(read_curves(function(X), X))


def _curves(function: Callable[..., Any], X: Any, times: Array) -> Array:
    return read_curves(function(X), X).at(times)


def _sample(model: Model, task: Task) -> Any:
    rows = task.row_ids[:_SAMPLE_ROWS]
    frame = task.table(rows, model.inputs).frame.set_axis(task.backend.index[rows])
    offset = {} if model.offset is None else {"offset": model.offsets(frame)}
    try:
        return model.estimator.predictor.function(model.prepare(frame), **offset)
    except Exception as error:
        raise prediction_failure(error) from error


def _are_probabilities(sample: Array, n_rows: int, classes: pd.Index) -> bool:
    if sample.dtype.kind != "f":
        return False
    # Probabilities of 0 and 1 look like the labels 0 and 1, and mean the same if 1 is positive.
    like_labels = sample.size == n_rows and set(sample.ravel()) <= set(classes)
    return not like_labels or list(classes) == [1, 0]


def _has_labels(output: Any, classes: Any) -> bool:
    return isinstance(output, pd.DataFrame) and set(output.columns) == set(classes)
