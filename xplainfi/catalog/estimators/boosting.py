"""XGBoost and LightGBM under R's parameter names."""

from importlib import import_module
from typing import Any

from xplainfi.adapters.library import LIBRARIES
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.core.training import VALIDATION_SHARE

_XGBOOST_NAMES = {
    "nrounds": "n_estimators",
    "eta": "learning_rate",
    "lambda_": "reg_lambda",
    "alpha": "reg_alpha",
    "nthread": "n_jobs",
}
_LIGHTGBM_NAMES = {
    "num_iterations": "n_estimators",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "feature_fraction": "colsample_bytree",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "boosting": "boosting_type",
    "num_threads": "n_jobs",
}


def _library(name: str) -> Any:
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f"This learner needs {name}. Install it: pip install {name}") from error
    next(each for each in LIBRARIES if each.package == name).check_version()
    return module


def _settings(fit: Fit, values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    given = {names.get(name, name): value for name, value in values.items() if value is not None}
    seed = given.pop("seed", fit.data.seed)
    return given | {"random_state": seed}


def stopping_split(fit: Fit, patience: int | None, share: float | None) -> tuple[Any, Array | None]:
    """Return the rows to train on, and those to stop on if there is early stopping."""
    if patience:
        return fit.data.validation_split(VALIDATION_SHARE if share is None else share)
    if share is not None:
        raise InputError(
            "`validate` has no use without early stopping. Set `early_stopping_rounds` (for mlp, "
            "`patience`), or leave it out."
        )
    return slice(None), None


def _is_one_positive(fit: Fit, values: dict[str, Any]) -> bool:
    """Say whether the code 1 is the positive class, or no setting depends on that."""
    truth, labels = fit.data.task.ground_truth(fit.data.rows[:1]), fit.data.labels
    if labels is None or truth.classes is None or values["scale_pos_weight"] is None:
        return True
    if truth.n_classes != 2 or not truth.positive_chosen:
        raise InputError(
            "`scale_pos_weight` needs two classes and a positive one. Pass `positive=` to "
            'as_task_classif, or give the task a column with the role "weights_learner".'
        )
    return bool(labels[1] == truth.classes[0])


def _for_quantile(fit: Fit, objective: str, setting: str) -> dict[str, Any]:
    """Return the settings for the quantile that a fit is for, if it is for one."""
    level = getattr(fit.data.truth, "quantile", None)
    return {} if level is None else {"objective": objective, setting: level}


def xgboost(fit: Fit, validate: float | None, verbose: int, **values: Any) -> Any:
    """Fit XGBoost."""
    library, X, y = _library("xgboost"), fit.X, fit.data.codes
    offset = fit.offset()
    if reverses := not _is_one_positive(fit, values):
        y, offset = 1 - y, None if offset is None else -offset
    values |= _for_quantile(fit, "reg:quantileerror", "quantile_alpha")
    kind = library.XGBClassifier if fit.classifies else library.XGBRegressor
    train, aside = stopping_split(fit, values["early_stopping_rounds"], validate)
    stopping: dict[str, Any] = {"verbose": verbose > 0}
    if offset is not None:
        stopping["base_margin"] = offset[train]
        stopping["base_margin_eval_set"] = None if aside is None else [offset[aside]]
    if aside is not None:
        stopping["eval_set"] = [(X[aside], y[aside])]
        stopping["sample_weight_eval_set"] = [fit.weights(aside)]
    estimator = kind(**_settings(fit, values, _XGBOOST_NAMES))
    if reverses:
        estimator.label_order_ = [1, 0]
    return estimator.fit(X[train], y[train], sample_weight=fit.weights(train), **stopping)


def lightgbm(
    fit: Fit, validate: float | None, early_stopping_rounds: int | None, **values: Any
) -> Any:
    """Fit LightGBM, with factors as its own categorical features."""
    library, X, y = _library("lightgbm"), fit.X, fit.data.codes
    kind = library.LGBMClassifier if fit.classifies else library.LGBMRegressor
    train, aside = stopping_split(fit, early_stopping_rounds, validate)
    extra: dict[str, Any] = {"categorical_feature": fit.encoder.nominal_ or "auto"}
    extra["init_score"] = fit.offset(train)
    values |= _for_quantile(fit, "quantile", "alpha")
    if aside is not None:
        extra |= {"eval_X": X[aside], "eval_y": y[aside]}
        extra["eval_sample_weight"] = [fit.weights(aside)]
        extra["eval_init_score"] = [fit.offset(aside)]
        extra["callbacks"] = [library.early_stopping(early_stopping_rounds, verbose=False)]
    estimator = kind(verbose=-1, **_settings(fit, values, _LIGHTGBM_NAMES))
    return estimator.fit(X[train], y[train], sample_weight=fit.weights(train), **extra)
