"""Linear models as R fits them."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

from xplainfi.adapters.scikit_learn import with_penalty
from xplainfi.base.errors import InputError
from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.glm import glm_for


def standardiser(X: Array, weights: Array | None, scale: bool = True) -> Standardiser:
    """Return what makes z-scores, on which solvers are accurate whatever the columns' scales."""
    z = Standardiser.of(X, weights)
    return z if scale else z.centring()


def on_raw_columns(estimator: Any, z: Standardiser) -> Any:
    """Give an estimator that was fitted on z-scores the coefficients of the raw columns."""
    estimator.coef_, estimator.column_scales_ = estimator.coef_ / z.scale, z.scale
    estimator.intercept_ = estimator.intercept_ - estimator.coef_ @ z.mean
    return estimator


def _with_offset(fit: Fit) -> Any:
    z = standardiser(fit.X, fit.weights())
    estimator = glm_for(fit.classifies).fit(z(fit.X), fit.data.y, fit.weights(), fit.offset())
    return on_raw_columns(estimator, z)


def lm(fit: Fit) -> Any:
    """Fit least squares."""
    if fit.offset() is not None:
        return _with_offset(fit)
    z = standardiser(fit.X, fit.weights())
    # The stock cut-off for small singular values, 1e-6, would drop what R's still keeps.
    estimator = LinearRegression(tol=1e-9, copy_X=False)
    return on_raw_columns(estimator.fit(z(fit.X), fit.data.y, fit.weights()), z)


def logistic(fit: Fit, maxit: int, decay: float = 0.0, trace: bool = False) -> Any:
    """Fit logistic regression, without a penalty unless `decay` is set."""
    if fit.offset() is not None:
        return _with_offset(fit)
    z = standardiser(fit.X, fit.weights(), scale=not decay)
    estimator = LogisticRegression(
        solver="newton-cholesky", tol=1e-10, max_iter=maxit, verbose=int(trace)
    )
    with_penalty(estimator, 2 * decay)
    # Separable classes and collinear columns have no single optimum; like R, keep the last step.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", LinAlgWarning)
        return on_raw_columns(estimator.fit(z(fit.X), fit.data.y, fit.weights()), z)


def lda(fit: Fit, prior: list[float] | None) -> Any:
    """Fit linear discriminant analysis; `prior` follows the task's `class_names`."""
    z = standardiser(fit.X, None)
    estimator = LinearDiscriminantAnalysis(solver="lsqr").fit(z(fit.X), fit.data.y)
    shares = wanted = estimator.priors_
    if prior is not None:
        classes = fit.data.task.classes
        if classes is None or len(prior) != len(classes) or min(prior) <= 0:
            raise InputError("`prior` needs a positive number for each of task.class_names.")
        wanted = np.array(prior)[classes.get_indexer(fit.data.labels)]
    old, new = (np.diff(np.log(p)) if len(p) == 2 else np.log(p) for p in (shares, wanted))
    # scikit-learn pools the covariance over n, and R over n minus the number of classes.
    factor = 1 - len(shares) / len(fit.X)
    estimator.coef_ = estimator.coef_ * factor
    estimator.intercept_ = (estimator.intercept_ - old) * factor + new
    return on_raw_columns(estimator, z)
