"""The elastic net, with glmnet's scaling of the penalty and its choice of strength."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression

from xplainfi.adapters.scikit_learn import with_penalty
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import LINK_OF_FAMILY, Fit
from xplainfi.catalog.estimators.glm import GLM, glm_for
from xplainfi.catalog.estimators.linear import on_raw_columns, standardiser

_PATIENCE = 15


class _Path:
    """Fits on one set of rows at any strength, each fit starting from the one before."""

    def __init__(
        self, fit: Fit, rows: Any, alpha: float, standardize: bool, family: str, tol: float
    ) -> None:
        self.y, self.weights, self.alpha = fit.data.y[rows], fit.weights(rows), alpha
        self.z = standardiser(fit.X[rows], self.weights, standardize)
        self.Z = self.z(fit.X[rows])
        self.fit, self.offset, self.spread = fit, fit.offset(rows), 1.0
        shared = {"warm_start": True, "tol": tol, "max_iter": 10_000}
        if family == "gaussian" and not fit.classifies:
            less_offset = self.y if self.offset is None else self.y - self.offset
            self.spread = float(standardiser(less_offset, self.weights).scale)
        if self.offset is not None or family != "gaussian":
            self.estimator = glm_for(fit.classifies, LINK_OF_FAMILY[family])
        elif fit.classifies:
            solver = "saga" if alpha else "lbfgs"
            self.estimator = LogisticRegression(solver=solver, random_state=0, **shared)
        else:
            self.estimator = ElasticNet(**shared)

    def at(self, strength: float) -> Any:
        if isinstance(self.estimator, LogisticRegression):
            total = len(self.y) if self.weights is None else self.weights.sum()
            with_penalty(self.estimator, total * strength, self.alpha)
        else:
            # glmnet scales the target to variance 1, which weakens only the squared penalty.
            mix = self.alpha + (1 - self.alpha) / self.spread
            self.estimator.alpha, self.estimator.l1_ratio = strength * mix, self.alpha / mix
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "With alpha=0|Coordinate descent with")
            offset = [] if self.offset is None else [self.offset]
            return self.estimator.fit(self.Z, self.y, self.weights, *offset)

    def losses(self, strength: float, rows: Array) -> Array:
        """Return the deviances of some other rows."""
        estimator, z, y = self.at(strength), self.z(self.fit.X[rows]), self.fit.data.y[rows]
        if isinstance(estimator, GLM):
            return estimator.deviances(z, self.fit.data.codes[rows], self.fit.offset(rows))
        if not self.fit.classifies:
            return np.asarray((estimator.predict(z) - y) ** 2)
        own = (estimator.predict_proba(z) * (y[:, None] == estimator.classes_)).sum(axis=1)
        return np.asarray(-2 * np.log(own.clip(1e-5, 1 - 1e-5)))


def glmnet(
    fit: Fit,
    alpha: float,
    lambda_: float | None,
    s: float | None,
    standardize: bool,
    family: str = "gaussian",
) -> Any:
    """Fit at one strength, which the estimator keeps as `lambda_`."""
    strength = next(value for value in (s, lambda_, 0.01) if value is not None)
    path = _Path(
        fit, slice(None), alpha, standardize, family, tol=1e-7 if fit.classifies else 1e-10
    )
    estimator = on_raw_columns(path.at(strength), path.z)
    estimator.lambda_ = strength
    return estimator


def cv_glmnet(
    fit: Fit,
    alpha: float,
    s: float | str,
    nfolds: int,
    nlambda: int,
    lambda_min_ratio: float | None,
    standardize: bool,
    family: str = "gaussian",
) -> Any:
    """Fit at the strength with the least error, or the largest within one standard error of it."""
    if not isinstance(s, str):
        return glmnet(fit, alpha, None, s, standardize, family)
    n, p = fit.X.shape
    weights = np.ones(n) if fit.data.weights is None else fit.data.weights
    codes = fit.data.codes[:, None]
    targets = codes == np.unique(codes) if fit.classifies else codes
    if (offset := fit.offset()) is not None:  # What the offset alone leaves unexplained.
        null = glm_for(False, "logit" if fit.classifies else LINK_OF_FAMILY[family])
        null.fit(fit.X[:, :0], codes[:, 0], weights, offset)
        targets = codes - null.predict(fit.X[:, :0], offset)[:, None]
    slopes = (
        (weights * standardiser(fit.X, weights, standardize)(fit.X).T) @ targets / weights.sum()
    )
    largest = max(np.abs(slopes).max(), 1e-12) / max(alpha, 1e-3)
    ratio = lambda_min_ratio or (0.01 if n < p else 1e-4)
    strengths = np.geomspace(largest, largest * ratio, nlambda)
    folds = [(_Path(fit, a, alpha, standardize, family, tol=1e-4), b) for a, b in fit.folds(nfolds)]
    sizes = np.array([weights[test].sum() for _, test in folds])
    means: list[float] = []
    errors: list[float] = []
    for strength in strengths:
        totals = [weights[b] @ path.losses(strength, b) for path, b in folds]
        scores = totals / np.where(sizes > 0, sizes, 1)
        means.append(np.average(scores, weights=sizes))
        errors.append(np.sqrt(np.average((scores - means[-1]) ** 2, weights=sizes) / (nfolds - 1)))
        if len(means) - np.argmin(means) > _PATIENCE:
            break
    best = int(np.argmin(means))
    if s == "lambda.1se":
        best = int(np.argmax(np.array(means) <= means[best] + errors[best]))
    return glmnet(fit, alpha, None, strengths[best], standardize, family)
