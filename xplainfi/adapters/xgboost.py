"""XGBoost: its estimators, and the native `Booster`.

A fitted model keeps no trace of a `base_margin`, so that cannot be refused.
"""

import json
from functools import partial
from typing import Any

import pandas as pd

from xplainfi.adapters.boosters import Booster
from xplainfi.adapters.library import LIBRARIES, Columns, Predictor, Rows
from xplainfi.base.classes import is_instance
from xplainfi.base.types import Name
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

    def is_estimator(self, model: Any) -> bool:
        """The native booster is none."""
        return not is_instance(model, "xgboost.Booster")

    def predictor(self, model: Any, task: Task) -> Predictor:
        """Its objective says whether it gives probabilities or classes."""
        learner = json.loads(model.save_config())["learner"]
        n_classes = max(2, int(learner["learner_model_param"]["num_class"]))
        return Predictor(
            partial(_predict, model),
            Columns(model.feature_names, model.num_features()),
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

    def fit_with_validation(self, model: Any, training: Rows, validation: Rows) -> None:
        """Fit with an `eval_set`."""
        model.fit(
            training.X,
            training.y,
            sample_weight=training.weights,
            eval_set=[(validation.X, validation.y)],
            sample_weight_eval_set=[validation.weights],
            verbose=False,
        )


def _predict(booster: Any, X: Any) -> Any:
    from xgboost import DMatrix

    return booster.predict(DMatrix(X, enable_categorical=True))


LIBRARIES.append(XGBoost())
