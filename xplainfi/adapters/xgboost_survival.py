"""XGBoost's Cox and accelerated failure time (AFT) objectives."""

import json
from typing import Any

import numpy as np
from scipy import stats

from xplainfi.adapters.library import Rows
from xplainfi.base.survival import breslow, proportional_hazards
from xplainfi.base.types import Array

COX, AFT = "survival:cox", "survival:aft"
_ERRORS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def _config(model: Any) -> Any:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return json.loads(booster.save_config())["learner"]["objective"]


def objective_of(model: Any) -> Any:
    """Return the objective of an estimator or a native booster."""
    return model.objective if hasattr(model, "objective") else _config(model)["name"]


def margin(model: Any, X: Any, offset: Array | None = None) -> Array:
    """Return the output before the link, in double precision."""
    from xgboost import DMatrix

    if hasattr(model, "get_booster"):
        raw = model.predict(X, output_margin=True, base_margin=offset)
    else:
        rows = DMatrix(X, base_margin=offset, enable_categorical=True)
        raw = model.predict(rows, output_margin=True)
    return np.asarray(raw, dtype=float)


def risk(model: Any, X: Any) -> Array:
    """Return the log hazard ratio, or minus the log time."""
    return margin(model, X) * (-1 if objective_of(model) == AFT else 1)


def curves(model: Any, X: Any, times: Array) -> Array:
    """Return the curves by the baseline hazard that `fit` kept, or by log T = f(x) + scale Z."""
    if objective_of(model) == COX:
        return proportional_hazards(model.baseline_hazard_.at(times), margin(model, X)).T
    settings = _config(model)["aft_loss_param"]
    with np.errstate(divide="ignore"):
        z = (np.log(times) - margin(model, X)[:, None]) / float(
            settings["aft_loss_distribution_scale"]
        )
    return np.asarray(_ERRORS[settings["aft_loss_distribution"]].sf(z))


def fit(model: Any, training: Rows, validation: Rows | None) -> None:
    """Fit an estimator through the native interface, which alone takes censored times."""
    from xgboost import DMatrix, train

    def matrix(rows: Rows) -> Any:
        # A time of 0 has neither a sign to mark censoring, nor a logarithm.
        time, event = rows.y["time"], rows.y["event"]
        time = np.where(time > 0, time, time[time > 0].min(initial=1) / 2)
        labels = {"label": np.where(event, time, -time)}
        if model.objective == AFT:
            labels = {"label_lower_bound": time, "label_upper_bound": np.where(event, time, np.inf)}
        return DMatrix(
            rows.X, weight=rows.weights, missing=model.missing, enable_categorical=True,
            feature_types=model.feature_types, **labels,
        )  # fmt: skip

    booster = train(
        model.get_xgb_params(),
        matrix(training),
        model.get_num_boosting_rounds(),
        evals=[] if validation is None else [(matrix(validation), "validation")],
        early_stopping_rounds=model.early_stopping_rounds,
        callbacks=model.callbacks,
        verbose_eval=False,
    )
    model.load_model(booster.save_raw())
    if model.objective == COX:
        y = training.y
        model.baseline_hazard_ = breslow(
            y["time"], y["event"], margin(model, training.X), training.weights
        )
