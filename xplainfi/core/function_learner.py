"""A model that can only predict, as a learner: a function, a native booster, a statsmodels fit."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.params import ParamSet
from xplainfi.base.types import Array, TaskType
from xplainfi.core.estimator_facts import class_key
from xplainfi.core.fitted_elsewhere import match_model
from xplainfi.core.learner import Learner
from xplainfi.core.model import Model, describe
from xplainfi.core.task import Task


class PredictionFunction:
    """Gives a function the two methods of an estimator.

    Attributes
    ----------
    source : object
        What the user passed.
    classes_ : ndarray
        For classification, the labels in sorted order.
    positive_column : int or None
        Which of two classes a single column of probabilities is for, if that is known.
    """

    classes_: Array
    feature_names_in_: list[str]

    def __init__(self, source: Any) -> None:
        self.source = source
        self.gives_prob = False
        self.positive_column: int | None = None
        self.function, names = _function_and_names(source)
        if names is not None:
            self.feature_names_in_ = names

    def predict(self, X: Any) -> Any:
        """Return numbers or labels."""
        if self.gives_prob:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self.function(X)

    def predict_proba(self, X: Any) -> Array:
        """Return a column of probabilities per class."""
        output = self.function(X)
        if isinstance(output, pd.DataFrame) and set(output.columns) == set(self.classes_):
            output = output.loc[:, list(self.classes_)]
        prob = np.asarray(output, dtype=float).reshape(len(X), -1)
        if not ((prob >= 0) & (prob <= 1 + 1e-6)).all():
            raise ValueError("its output is neither class labels nor probabilities from 0 to 1")
        if prob.shape[1] == 1:
            return np.hstack([1 - prob, prob] if self.positive_column else [prob, 1 - prob])
        return prob


def _function_and_names(source: Any) -> tuple[Callable[[Any], Any], list[str] | None]:
    """Return how to predict with an object, and the names of its features if it knows them."""
    key = class_key(source)
    if key == "xgboost.Booster":
        return source.inplace_predict, source.feature_names
    if key == "lightgbm.Booster":
        names = source.feature_name()
        unnamed = names == [f"Column_{i}" for i in range(len(names))]
        return source.predict, None if unnamed else names
    if key.startswith("statsmodels.") and not hasattr(source.model, "formula"):
        design = source.model
        named = isinstance(design.data.orig_exog, pd.DataFrame)
        constant = design.exog_names.index("const") if "const" in design.exog_names else None
        names = [name for name in design.exog_names if name != "const"]
        return partial(_predict_with_constant, source, constant), names if named else None
    return getattr(source, "predict", source), None


def _predict_with_constant(result: Any, position: int | None, X: Any) -> Any:
    design = np.asarray(X, dtype=float)
    return result.predict(design if position is None else np.insert(design, position, 1.0, axis=1))


class FunctionLearner(Learner):
    """Wraps a model that cannot be trained here; made by `as_learner`."""

    refittable = False

    def __init__(self, source: Any, task_type: TaskType | None) -> None:
        name = getattr(source, "__name__", type(source).__name__).strip("<>")
        super().__init__(name, task_type, ParamSet(), ["response", "prob"], [])
        self._source = deepcopy(source) if class_key(source).endswith(".Booster") else source
        self._prob_by_default = True

    @property
    def model(self) -> Any:
        """The function or fitted object."""
        return self._source

    def configure(self, **values: Any) -> "FunctionLearner":
        """Set `predict_type`, `id` or `label`."""
        self._prob_by_default &= "predict_type" not in values
        return super().configure(**values)

    def model_for(self, task: Task) -> Model:
        """Return the model as it applies to a task, having looked at what it returns."""
        self._check_task_type(task)
        function = PredictionFunction(self._source)
        rows = task.row_ids[:20]
        truth = task.outcomes(rows)
        if truth.classes is None:
            self.predict_types = ["response"]
            return match_model(function, task)
        function.classes_ = truth.classes.sort_values().to_numpy()
        model = match_model(function, task)
        try:
            sample = np.asarray(function.function(model.prepare(task.data(rows))))
        except Exception as error:
            raise ModelError(f"The model failed to predict: {describe(error)}") from error
        one_column = sample.size == len(rows)
        labels = one_column and bool(np.isin(sample, function.classes_).all())
        # Probabilities of 0 and 1 look like the labels 0 and 1, and mean the same.
        labels &= not (sample.dtype.kind == "f" and list(truth.classes) == [1, 0])
        function.gives_prob = sample.dtype.kind == "f" and not labels
        if function.gives_prob and one_column:
            if truth.n_classes != 2 or not truth.positive_chosen:
                raise InputError(
                    f"`learner` {self.id!r} returns one column of probabilities, but it is unclear "
                    f"for which of {listing(truth.classes)}. For two classes pass `positive=` to "
                    "as_task_classif; otherwise return a column per class."
                )
            function.positive_column = list(function.classes_).index(truth.classes[0])
        self.predict_types = ["response"] + ["prob"] * function.gives_prob
        self.predict_type = self.predict_types[-1] if self._prob_by_default else self.predict_type
        return model
