"""XGBoost: its estimators, and the native `Booster`.

A fitted model keeps no trace of a `base_margin`, so it is taken to be as the task says.
"""

import json
from functools import partial
from typing import Any

import pandas as pd

from xplainfi.adapters import xgboost_survival as survival
from xplainfi.adapters.boosters import Booster, by_objective
from xplainfi.adapters.library import LIBRARIES, Columns, Predictor, Rows
from xplainfi.base.classes import is_instance
from xplainfi.base.types import Array, Name, TaskType
from xplainfi.core.task import Task


class XGBoost(Booster):
    """It wants columns in the order of the fit, and knows classes only as 0, 1, ..."""

    package, oldest = "xgboost", "3.2"
    classes = ("xgboost.XGBModel", "xgboost.Booster")
    numbers_classes = records_names = True
    positional = (
        "feature_types",
        "feature_weights",
        "interaction_constraints",
        "monotone_constraints",
    )
    threads = ("n_jobs", "nthread")
    links = by_objective(
        identity="reg:squarederror reg:absoluteerror reg:pseudohubererror reg:quantileerror",
        exp="count:poisson reg:gamma reg:tweedie",
        logit="binary:logistic reg:logistic",
    )

    def is_estimator(self, model: Any) -> bool:
        """The native booster is none."""
        return not is_instance(model, "xgboost.Booster")

    def task_type(self, model: Any) -> TaskType | None:
        """Two of its objectives are for survival."""
        return "surv" if self.fits_itself(model) else None

    def fits_itself(self, model: Any) -> bool:
        """Its `fit` takes no censored times."""
        return survival.objective_of(model) in (survival.COX, survival.AFT)

    def risk(self, model: Any, X: Any) -> Any:
        """Its output before the link."""
        return survival.risk(model, X)

    def gives_curves(self, model: Any) -> bool:
        """Cox's objective needs a baseline hazard, which only a fit of ours adds."""
        unfitted = self.is_estimator(model) and not self.is_fitted(model)
        with_baseline = unfitted or hasattr(model, "baseline_hazard_")
        return self.fits_itself(model) and (
            with_baseline or survival.objective_of(model) == survival.AFT
        )

    def curves(self, model: Any, X: Any, times: Array) -> Array:
        """Those that its objective implies."""
        return survival.curves(model, X, times)

    def link(self, model: Any) -> str | None:
        """That of its objective."""
        return self.links.get(survival.objective_of(model))

    def raw_with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """The offset takes the place of its intercept."""
        return survival.margin(model, X, offset)

    def predictor(self, model: Any, task: Task) -> Predictor:
        """Its objective says whether it gives probabilities or classes."""
        learner = json.loads(model.save_config())["learner"]
        n_classes = max(2, int(learner["learner_model_param"]["num_class"]))
        columns = Columns(model.feature_names, model.num_features())
        if self.fits_itself(model):
            curves = partial(self.curves, model) if self.gives_curves(model) else None
            return Predictor(partial(self.risk, model), columns, curves=curves)
        return Predictor(
            partial(_predict, model),
            columns,
            list(range(n_classes)),
            learner["objective"]["name"] in ("multi:softmax", "binary:hinge"),
        )

    def dtypes(self, model: Any, task: Task, features: list[Name]) -> dict[Name, Any]:
        """Drop unused levels too, because it refuses any that it was not fitted on."""
        dtypes = super().dtypes(model, task, features)
        if self.is_estimator(model) and not self.is_fitted(model):
            return dtypes
        factors = [name for name in features if task.backend.type_of(name) in ("factor", "ordered")]
        booster = model.get_booster() if self.is_estimator(model) else model
        if factors and not booster.get_categories().empty():
            dtypes |= {name: pd.CategoricalDtype(task.levels(name)[name]) for name in factors}
        return dtypes

    def stops_early(self, model: Any) -> bool:
        """It does with `early_stopping_rounds`, or with the callback."""
        callbacks = model.callbacks or ()
        by_callback = any(is_instance(each, "xgboost.callback.EarlyStopping") for each in callbacks)
        return bool(model.early_stopping_rounds) or by_callback

    def fit(self, model: Any, training: Rows, validation: Rows | None) -> None:
        """Fit with a `base_margin` or an `eval_set`."""
        if self.fits_itself(model):
            survival.fit(model, training, validation)
            return
        extra: dict[str, Any] = {"sample_weight": training.weights, "base_margin": training.offset}
        if validation is not None:
            extra["eval_set"] = [(validation.X, validation.y)]
            extra["sample_weight_eval_set"] = [validation.weights]
            extra["base_margin_eval_set"] = [validation.offset]
        model.fit(training.X, training.y, verbose=False, **extra)


def _predict(booster: Any, X: Any) -> Any:
    from xgboost import DMatrix

    return booster.predict(DMatrix(X, enable_categorical=True))


LIBRARIES.append(XGBoost())
