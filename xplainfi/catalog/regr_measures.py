"""mlr3's regression measures. Each function takes the truth and predictions by repeat and row."""

from functools import partial
from typing import Any

import numpy as np
from numpy import inf
from scipy import stats

from xplainfi.adapters import row_losses
from xplainfi.base.errors import InputError
from xplainfi.base.params import real
from xplainfi.base.types import Array
from xplainfi.catalog.measure_table import add_measure
from xplainfi.core.truth import Truth


def _defined(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _squared(truth: Truth, x: Array) -> Array:
    errors: Array = x - truth.values
    errors *= errors
    return errors


def _absolute(truth: Truth, x: Array) -> Array:
    return np.asarray(np.abs(x - truth.values))


def _relative(truth: Truth, x: Array) -> Array:
    return _defined(_absolute(truth, x) / np.abs(truth.values))


def _squared_log(truth: Truth, x: Array) -> Array:
    return _defined((np.log1p(x) - np.log1p(truth.values)) ** 2)


def _level(truth: Truth, alpha: float) -> float:
    """Return the quantile that predictions are for: the task's, if it has several."""
    return getattr(truth, "quantile", None) or alpha


def _tweedie(truth: Truth, x: Array, power: float) -> Array:
    if 0 < power < 1:
        raise InputError("No Tweedie distribution has a `power` between 0 and 1.")
    for name, values, allows_zero in [
        ("targets", truth.values, power < 2),
        ("predictions", x, False),
    ]:
        if power >= 1 and (values.min() < 0 or (values.min() == 0 and not allows_zero)):
            raise InputError(
                f"This deviance needs {name} {'of at least' if allows_zero else 'above'} 0, but "
                f"one is {values.min():g}. Use a model with a log link for a target that suits "
                "it, or the measure 'regr.mse'."
            )
    return row_losses.mean_tweedie_deviance(truth, x, power)


def _pinball(truth: Truth, x: Array, alpha: float) -> Array:
    errors, alpha = truth.values - x, _level(truth, alpha)
    return np.asarray(np.maximum(alpha * errors, (alpha - 1) * errors))


def _rmse(truth: Truth, x: Array) -> Array:
    return np.asarray(np.sqrt(truth.mean(_squared(truth, x))))


def _rmsle(truth: Truth, x: Array) -> Array:
    return np.asarray(np.sqrt(truth.mean(_squared_log(truth, x))))


def _sse(truth: Truth, x: Array) -> Array:
    return truth.total(_squared(truth, x))


def _sae(truth: Truth, x: Array) -> Array:
    return truth.total(_absolute(truth, x))


def _medse(truth: Truth, x: Array) -> Array:
    return np.asarray(np.median(_squared(truth, x), axis=-1))


def _medae(truth: Truth, x: Array) -> Array:
    return np.asarray(np.median(_absolute(truth, x), axis=-1))


def _maxae(truth: Truth, x: Array) -> Array:
    return np.asarray(_absolute(truth, x).max(axis=-1))


def _smape(truth: Truth, x: Array) -> Array:
    return truth.mean(2 * _absolute(truth, x) / (np.abs(x) + np.abs(truth.values)))


def _bias(truth: Truth, x: Array) -> Array:
    return truth.mean(x - truth.values)


def _pbias(truth: Truth, x: Array) -> Array:
    return truth.mean(_defined((x - truth.values) / np.abs(truth.values)))


def _rsq(truth: Truth, x: Array) -> Array:
    spread = truth.mean(_squared(truth, truth.mean(truth.values))) * (np.ptp(truth.values) > 0)
    return _defined(1 - truth.mean(_squared(truth, x)) / spread)


def _rsq_influence(truth: Truth, errors: Array) -> Array:
    # R² = 1 - MSE / Var(y), so a row's influence is -(e² - (y - mean)² MSE / Var) / Var. The
    # variance is that of all folds' rows, since that of one fold is noisy and would bias the ratio.
    deviations = _squared(truth, truth.mean(truth.values))
    variance = truth.mean(deviations)
    unexplained = truth.mean(errors)[:, None] / variance
    return np.asarray(1 - unexplained - (errors - unexplained * deviations) / variance)


def _rqr(truth: Truth, x: Array, alpha: float) -> Array:
    constant = np.asarray(np.quantile(truth.values, _level(truth, alpha)))
    spread = _pinball(truth, constant, alpha).mean()
    return _defined(1 - _pinball(truth, x, alpha).mean(axis=-1) / spread)


def _srho(truth: Truth, x: Array) -> Array:
    middle = (len(truth) + 1) / 2
    a, b = stats.rankdata(truth.values) - middle, stats.rankdata(x, axis=-1) - middle
    return np.asarray(b @ a / np.sqrt((a @ a) * (b * b).sum(axis=-1)))


def _ktau(truth: Truth, x: Array) -> Array:
    if len(truth) < 2:
        return np.full(len(x), np.nan)
    return np.array([stats.kendalltau(truth.values, repeat).statistic for repeat in x])


_error = partial(add_measure, minimize=True, range=(0, inf))
_WEIGHTS = ["weights"]
_QUANTILE: dict[str, Any] = {"params": {"alpha": real(0.5, 0, 1)}, "properties": ["quantiles"]}

_error("regr.mse", "Mean squared error", loss=_squared)
_error("regr.mae", "Mean absolute error", loss=_absolute)
_error("regr.mape", "Mean absolute percent error", loss=_relative)
_error("regr.msle", "Mean squared log error", loss=_squared_log)
_error("regr.rmse", "Root mean squared error", loss=_squared, score=_rmse, properties=_WEIGHTS)
_error("regr.rmsle", "Root mean squared log error", score=_rmsle, properties=_WEIGHTS)
_error("regr.sse", "Sum of squared errors", loss=_squared, score=_sse, properties=_WEIGHTS)
_error("regr.sae", "Sum of absolute errors", loss=_absolute, score=_sae, properties=_WEIGHTS)
_error("regr.medse", "Median squared error", loss=_squared, score=_medse)
_error("regr.medae", "Median absolute error", loss=_absolute, score=_medae)
_error("regr.maxae", "Largest absolute error", loss=_absolute, score=_maxae)
_error("regr.smape", "Symmetric MAPE", range=(0, 2), score=_smape, properties=_WEIGHTS)
_error("regr.pinball", "Pinball loss", range=(-inf, inf), loss=_pinball, **_QUANTILE)
_error("regr.poisson", "Mean Poisson deviance", loss=partial(_tweedie, power=1))
_error("regr.gamma", "Mean Gamma deviance", loss=partial(_tweedie, power=2))
_error("regr.tweedie", "Mean Tweedie deviance", loss=_tweedie, params={"power": real(1.5, None)})
add_measure("regr.bias", "Bias", None, (-inf, inf), score=_bias, properties=_WEIGHTS)
add_measure("regr.pbias", "Percent bias", None, (-inf, inf), score=_pbias, properties=_WEIGHTS)
add_measure(
    "regr.rsq",
    "R squared",
    False,
    (-inf, 1),
    score=_rsq,
    linearised=_squared,
    pooled=_rsq_influence,
    properties=_WEIGHTS,
)
add_measure("regr.rqr", "R squared for a quantile", False, (-inf, 1), score=_rqr, **_QUANTILE)
add_measure("regr.srho", "Spearman's rho", False, (-1, 1), score=_srho)
add_measure("regr.ktau", "Kendall's tau", False, (-1, 1), score=_ktau)
