"""A scikit-learn-style estimator as a learner."""

from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.base import clone

from xplainfi.base.casting import cast_columns
from xplainfi.base.frames import write_frame
from xplainfi.base.params import Param, ParamSet
from xplainfi.base.seeds import derive_seed
from xplainfi.core.column_subsets import HoldConstant, drop_columns
from xplainfi.core.estimator_facts import (
    can,
    class_key,
    flatten,
    is_fitted,
    task_type_of,
    weight_argument,
)
from xplainfi.core.fitted_elsewhere import booster_dtypes, container_for, match_model
from xplainfi.core.learner import Learner
from xplainfi.core.model import Model
from xplainfi.core.task import Task
from xplainfi.core.training import TrainingSet

#: Ensembles that give their members other rows than they got themselves.
_RESAMPLERS = ("Bagging", "RANSAC", "OneVsOne")


def _params(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


class EstimatorLearner(Learner):
    """Wraps an estimator or pipeline, fitted or not; made by `as_learner`."""

    def __init__(self, estimator: Any) -> None:
        self._template = clone(estimator, safe=False)
        self._given = _snapshot(estimator) if is_fitted(estimator) else None
        probabilistic = can(estimator, "predict_proba")
        weighted = weight_argument(estimator) is not None
        super().__init__(
            type(flatten(estimator)[-1]).__name__,
            task_type_of(estimator),
            ParamSet({name: Param(Any) for name in _params(self._template)}),
            ["response"] + ["prob"] * probabilistic,
            ["missings", "twoclass", "multiclass"] + ["weights"] * weighted,
        )
        self.predict_type = self.predict_types[-1]
        frozen = "sklearn.FrozenEstimator"
        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        self.refittable = class_key(last) != frozen

    @property
    def model(self) -> Any:
        """The fitted estimator; None until the learner is trained."""
        return self._given if self.state is None else self.state.model.estimator

    def reset(self) -> Self:
        """Forget the model."""
        self._given = None
        return super().reset()

    def with_threads(self, most: int | None) -> Self:
        """Return a copy whose model uses at most so many threads; None leaves them as they are."""
        twin = super().with_threads(most)
        if most:
            twin._template = _limit_threads(clone(self._template, safe=False), most)
            if self._given is not None and _thread_limits(self._given, most):
                twin._given = _limit_threads(_snapshot(self._given), most)
        return twin

    def model_for(self, task: Task) -> Model:
        """Return the model as it applies to a task's features and classes."""
        if self.state is not None or self._given is None:
            return super().model_for(task)
        self._check_task_type(task)
        return match_model(self._given, task)

    def _fit(self, data: TrainingSet) -> Model:
        everything = data.task.feature_names
        estimator = self._blank()
        if len(data.features) == len(everything):
            return _fit_on(estimator, data, data.X)
        if drop_columns(estimator, everything, data.features):
            # A step may need the column in a way that its settings do not show.
            with suppress(Exception):
                return _fit_on(estimator, data, data.X)
        from sklearn.pipeline import Pipeline

        holder = HoldConstant(evolve(data, features=everything).X, data.features)
        inner = _fit_on(self._blank(), data, holder.fill(data.X))
        holder.prepare = inner.prepare
        pipeline = Pipeline([("hold", holder), ("model", inner.estimator)])
        return Model(pipeline, data.features, labels=data.labels)

    def _blank(self) -> Any:
        estimator = clone(self._template, safe=False)
        if self.param_set.values:
            estimator.set_params(**clone(dict(self.param_set.values), safe=False))
        return estimator


def _fit_on(estimator: Any, data: TrainingSet, X: pd.DataFrame) -> Model:
    _make_reproducible_and_tight(estimator, data)
    container, features = container_for(estimator, data.task), list(X.columns)
    dtypes = booster_dtypes(estimator, data.task, features)
    # XGBoost insists on classes numbered from 0.
    numbered = class_key(flatten(estimator)[-1]).startswith("xgboost.")
    weights = {} if data.weights is None else {str(weight_argument(estimator)): data.weights}
    table = write_frame(cast_columns(X, dtypes), container)
    estimator.fit(table, data.codes if numbered else data.y, **weights)
    kept = {name: t for name, t in X.dtypes.items() if isinstance(t, pd.CategoricalDtype)}
    return Model(estimator, features, container, kept | dtypes, labels=data.labels)


def _thread_limits(estimator: Any, most: int) -> dict[str, int]:
    """Return the settings that ask for too many threads; a booster takes all cores by default."""
    params, limits = _params(estimator), {}
    for key, count in params.items():
        owner, _, name = key.rpartition("__")
        greedy = class_key(params.get(owner, estimator)).startswith(("lightgbm.", "xgboost."))
        if name == "n_jobs" and (greedy if count is None else not 0 < count <= most):
            limits[key] = most
    return limits


def _limit_threads(estimator: Any, most: int) -> Any:
    limits = _thread_limits(estimator, most)
    return estimator.set_params(**limits) if limits else estimator


def _snapshot(estimator: Any) -> Any:
    """Copy a fitted estimator, but share its grown trees, which a new fit replaces, not changes."""
    members = getattr(flatten(estimator)[-1], "estimators_", [])
    grown = members if isinstance(members, list) else np.ravel(members)
    return deepcopy(estimator, {id(tree): tree for tree in grown if hasattr(tree, "tree_")})


def _make_reproducible_and_tight(estimator: Any, data: TrainingSet) -> None:
    """Seed whatever has no seed, and keep dependent rows on one side of every `cv`."""
    params = _params(estimator)
    changes = {
        key: derive_seed(data.seed, key.count("__"), position)
        for position, key in enumerate(k for k in params if k.split("__")[-1] == "random_state")
        if params[key] is None
    }
    holders = {key.removesuffix("cv") for key in params if key.split("__")[-1] == "cv"}
    resamplers = {
        prefix
        for prefix, part in [("", estimator), *((f"{key}__", v) for key, v in params.items())]
        if any(word in type(part).__name__ for word in _RESAMPLERS)
    }
    for prefix in holders:
        cv = params[f"{prefix}cv"]
        # Fixed splits fit only the estimators that see exactly these rows.
        nested = any(prefix != outer and prefix.startswith(outer) for outer in holders | resamplers)
        unseeded = getattr(cv, "random_state", 0) is None
        grouped = "Group" in type(cv).__name__
        splittable = cv is None or isinstance(cv, int) or hasattr(cv, "split")
        if splittable and not nested and (data.has_dependent_rows or grouped):
            from sklearn.model_selection import check_cv

            splitter = check_cv(cv, data.codes, classifier=data.labels is not None)
            changes[f"{prefix}cv"] = data.splits(splitter)  # type: ignore[assignment]
        elif unseeded:
            cv.random_state = derive_seed(data.seed, "cv")
    if changes:
        estimator.set_params(**changes)
