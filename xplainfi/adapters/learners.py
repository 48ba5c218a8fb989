"""Estimators as learners, and the choice of learner for any model of another library."""

from collections.abc import Callable
from functools import cache
from inspect import Signature, ismethod, signature
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.base import clone

from xplainfi.adapters.bags import leaves_rows_out
from xplainfi.adapters.calls import conventions_for, takes_offset
from xplainfi.adapters.composites import (
    can,
    frozen_because,
    parts,
    receivers,
    settings,
    steps,
    task_type_of,
    weight_argument,
)
from xplainfi.adapters.fitting import fit_estimator, threshold_of
from xplainfi.adapters.functions import CLEARLY_REVERSED, FunctionLearner
from xplainfi.adapters.library import Columns, check_offset, library_of
from xplainfi.adapters.matching import (
    find_features,
    match_columns,
    other_classes_error,
    same_classes,
)
from xplainfi.base.classes import is_instance
from xplainfi.base.columns import sort_labels
from xplainfi.base.errors import InputError, ModelError
from xplainfi.base.frames import ArrayContainer, Container
from xplainfi.base.params import Param, ParamSet
from xplainfi.base.types import Name
from xplainfi.core.learner import Learner
from xplainfi.core.model import Model
from xplainfi.core.registry import mlr_learners
from xplainfi.core.task import Task
from xplainfi.core.task_types.classification import ClassificationModel
from xplainfi.core.task_types.unsupervised import SCORING_METHODS
from xplainfi.core.training import TrainingSet

#: Networks whose `fit` continues from their weights, so that they can only predict here.
_NETWORKS = ("keras.Model", "tf_keras.Model")
_signature: Callable[[Any], Signature] = cache(signature)


class EstimatorLearner(Learner):
    """Wraps an estimator or pipeline, fitted or not; made by `as_learner`."""

    def __init__(self, estimator: Any, everything: list[Any]) -> None:
        library, route = library_of(estimator), steps(estimator, subclasses=True)
        self._fitted = not hasattr(estimator, "fit") or library.is_fitted(estimator)
        self._columns = library_of(route[0]).columns(route[0]) if self._fitted else Columns()
        self._row_wise = all(library_of(part).is_row_wise(part) for part in everything)
        self._estimator = (library.snapshot if self._fitted else library.unfitted)(estimator)
        properties = ["missings", "twoclass", "multiclass", "quantiles"]
        task_type, last = task_type_of(estimator), route[-1]
        self._has_scores = task_type in ("regr", "classif", "surv") or any(
            can(estimator, method) for method in SCORING_METHODS[:-1]
        )
        if task_type in (None, "unsupervised"):
            properties.append("unsupervised")
        if takes_offset(estimator):
            properties.append("offset")
        if weight_argument(estimator) is not None:
            properties.append("weights")
        if leaves_rows_out(estimator):
            properties.append("oob_error")
        predict_types = ["response", "prob"] if can(estimator, "predict_proba") else ["response"]
        if library_of(last).gives_curves(last):
            predict_types = ["response", "distr"]
        super().__init__(
            library_of(last).name(last),
            task_type,
            ParamSet(dict.fromkeys(library.parameter_names(estimator), Param(Any))),
            predict_types,
            properties,
        )
        self.predict_type = self.predict_types[-1]
        self.frozen_because = frozen_because(everything)
        # One-against-one values have a column per pair of classes, which no scorer takes.
        by_pairs = any(getattr(p, "decision_function_shape", None) == "ovo" for p in everything)
        self.gives_decisions = can(estimator, "decision_function") and not by_pairs

    @property
    def model(self) -> Any:
        """The fitted estimator; None until the learner is trained."""
        return self._estimator if self._fitted else super().model

    def reset(self) -> Self:
        """Forget the model."""
        if self._fitted:
            self._estimator, self._fitted = self._unfitted(), False
        return super().reset()

    def _unfitted(self) -> Any:
        return library_of(self._estimator).unfitted(self._estimator)

    def with_threads(self, most: int | None) -> Self:
        """Return a copy whose model uses at most so many threads; None leaves them as they are."""
        twin = super().with_threads(most)
        if most and any(_thread_settings(self._estimator, most)):
            library = library_of(self._estimator)
            twin._estimator = library.snapshot(self._estimator)
            for part, values in _thread_settings(twin._estimator, most):
                part.set_params(**values)
        return twin

    def model_for(self, task: Task) -> Model:
        """Return the model as it applies to a task's features and classes."""
        if not self._fitted:
            return super().model_for(task)
        self._check_task_type(task)
        estimator = self._estimator
        self.check_offset(task)
        check_offset(steps(estimator)[-1], task)
        model = match_columns(estimator, self._columns, receivers(estimator), task)
        model = evolve(model, **conventions_for(task))
        if isinstance(model, ClassificationModel):
            model = _with_classes(model, pd.Index(task.classes))
            model = evolve(model, offset_sign=task.offset_sign(model.labels))
        model = task.apply(model)
        if self._takes_array(model, task):
            model = evolve(model, container=ArrayContainer(), dtypes={})
        takes_index = not self._row_wise and type(model.container) is Container
        return evolve(model, row_wise=self._row_wise, takes_index=takes_index)

    def _check_task_type(self, task: Task) -> None:
        super()._check_task_type(task)
        if not task.target_names and not self._has_scores:
            raise InputError(
                f"`learner` {self.id!r} has no `score_samples` or `decision_function`, and its "
                "predictions may be labels. Pass a function that returns a score per row."
            )

    def _hyperparameters(self) -> dict[str, Any]:
        last = steps(self._estimator)[-1]
        defaults = {name: each.default for name, each in _signature(type(last)).parameters.items()}
        own = {k: v for k, v in settings(last).items() if np.isscalar(v) and v != defaults.get(k)}
        return own | super()._hyperparameters()

    def offset_link(self) -> str | None:
        """Return the link of its last step, under the settings in force."""
        last = steps(self.configured(), subclasses=True)[-1]
        return library_of(last).link(last)

    def _takes_array(self, model: Model, task: Task) -> bool:
        """Say whether the estimator was fitted on an array, although the task has names.

        One that need not record names gets the user's table, if it can predict from that.
        """
        unnamed = self._columns.names is None and self._columns.count is not None
        if isinstance(model.container, ArrayContainer) and model.names is None:
            return False
        if not unnamed or not all(isinstance(name, str) for name in model.features):
            return False
        first = steps(self._estimator, subclasses=True)[0]
        if all(library_of(part).records_names for part in parts(first)):
            return True
        if hasattr(first, "get_params") and library_of(first).records_names:
            return False
        rows = task.row_ids[:2]
        frame = task.table(rows, model.inputs).frame.set_axis(task.backend.index[rows])
        try:
            model.predict(frame, {"response"})
        except ModelError:
            return True
        return False

    def configured(self) -> Any:
        """Return an unfitted copy of the estimator, with the hyperparameters in force."""
        estimator = self._unfitted()
        if self.param_set.values:
            estimator.set_params(**clone(dict(self.param_set.values), safe=False))
        return estimator

    def _fit(self, data: TrainingSet) -> Model:
        return fit_estimator(self.configured(), data, self._column_order(data.task))

    def _column_order(self, task: Task) -> list[Name]:
        """Return the features; those of an earlier fit in its order, which its settings assume."""
        earlier = find_features(self._columns.names or [], task)
        return list(dict.fromkeys([*([] if None in earlier else earlier), *task.feature_names]))


def _thread_settings(estimator: Any, most: int) -> list[tuple[Any, dict[str, int]]]:
    """List the parts that may use too many threads, each with the settings that stop that."""
    found = ((part, library_of(part).thread_settings(part, most)) for part in parts(estimator))
    return [
        (part, values)
        for part, values in found
        if values and (library_of(part).package or values.keys() <= settings(part).keys())
    ]


def _with_classes(model: ClassificationModel, classes: pd.Index) -> ClassificationModel:
    """Give a fitted classifier its labels; without `classes_` they are taken to be sorted."""
    own = getattr(model.estimator, "classes_", None)
    if own is None or not len(own):
        return evolve(model, labels=sort_labels(classes), least_z=CLEARLY_REVERSED)
    labels = pd.Index(list(own))
    if not same_classes(labels.tolist(), classes):
        raise other_classes_error(labels.tolist(), classes)
    return evolve(model, labels=labels, threshold=threshold_of(model.estimator))


def _adapt(x: Any) -> Learner | None:
    """Return the learner for an estimator, for a model that only predicts, or for a function."""
    if ismethod(x) and not library_of(x.__self__).is_estimator(x.__self__):
        x = x.__self__ if x == getattr(x.__self__, "predict", None) else x
    x = library_of(x).as_estimator(x)
    library = library_of(x)
    if not library.is_estimator(x):
        library.check_version()
        library.check_fitted(x)
        return FunctionLearner(x)
    learns = hasattr(x, "fit") and not is_instance(x, *_NETWORKS)
    scores = learns and any(hasattr(x, method) for method in SCORING_METHODS)
    if not (scores or (can(x, "predict") and (learns or hasattr(x, "predict_proba")))):
        if is_instance(x, "sklearn.neighbors.LocalOutlierFactor"):
            raise InputError("A LocalOutlierFactor scores new rows only with novelty=True.")
        return FunctionLearner(x) if hasattr(x, "predict") or callable(x) else None
    everything = parts(x)
    for part in everything:
        library_of(part).check_version()
    last = steps(x)[-1]
    if hasattr(last, "fit") and library_of(last).is_fitted(last):
        library_of(last).check_fitted(last)
    return EstimatorLearner(x, everything)


mlr_learners.adapters.append(_adapt)
