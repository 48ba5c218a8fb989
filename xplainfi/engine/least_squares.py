"""Refits of least squares and ridge regression, from one decomposition of the training rows.

Let the centred, weighted design have the singular values s and the right singular vectors V. With
A = V / √(s² + alpha), the coefficients are b = A u, and the loss is |u - û|² plus a constant. A fit
without the columns J is the one with b_J = 0, so it is û less its projection on the rows J of A.

Without a penalty, the directions N with s = 0 are free: they cost no loss. What of b_J they can
cancel needs no projection. As in the estimator's own fit, the shortest b is taken.
"""

from typing import Any

import numpy as np
from attrs import frozen

from xplainfi.adapters.composites import parts, steps
from xplainfi.adapters.learners import EstimatorLearner
from xplainfi.base.classes import class_key
from xplainfi.base.errors import ModelError
from xplainfi.base.types import Array, Name
from xplainfi.catalog.table_learner import TableLearner
from xplainfi.core.learner import Learner
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.fold import Fold
from xplainfi.kernels.nodes import InputFormat

#: Steps that give a column the same output whichever others are there, and whatever the target is.
_NEUTRAL = {"xplainfi.FrameEncoder"} | {
    f"sklearn.{name}"
    for name in (
        *("ColumnTransformer", "FunctionTransformer", "Pipeline"),
        *("MaxAbsScaler", "MinMaxScaler", "PowerTransformer", "RobustScaler", "StandardScaler"),
        *("MissingIndicator", "OneHotEncoder", "OrdinalEncoder", "SimpleImputer"),
        "SplineTransformer",
    )
}
#: Relative singular values below the first are 0, and those above the second are not. Between
#: them a solver's cut-off decides, so the solver has to run.
_ZERO, _CLEAR = 1e-12, 1e-5
_MOST_COLUMNS = 4000


def _penalty(estimator: Any) -> float | None:
    """Return alpha if an estimator is plain least squares or ridge, behind neutral steps."""
    *leading, last = parts(estimator)
    if any(class_key(part) not in _NEUTRAL for part in leading):
        return None
    if class_key(last) not in ("sklearn.LinearRegression", "sklearn.Ridge"):
        return None
    alpha, solver = getattr(last, "alpha", 0.0), getattr(last, "solver", "auto")
    plain = last.fit_intercept and not last.positive and solver in ("auto", "cholesky", "svd")
    return float(alpha) if plain and np.ndim(alpha) == 0 else None


def may_apply(learner: Learner) -> bool:
    """Say, before any fit, whether a learner may be least squares. One that tunes is not."""
    if type(learner) is TableLearner:
        return learner.recipe.fit == "linear.lm"
    return type(learner) is EstimatorLearner and _penalty(learner.configured()) is not None


@frozen(eq=False)
class LeastSquares:
    """The predictions for a fold's test rows, of a fit on any subset of the features.

    Attributes
    ----------
    design : Design
        That of the test rows.
    X : ndarray of shape (n_rows, n_columns)
        Those rows, centred and scaled as the estimator's training rows are.
    own : ndarray of shape (n_rows, n_targets)
        The full model's predictions.
    A, free, u : ndarray
        A, N and û of the formula, the last with a column per target.
    """

    design: Design
    X: Array
    own: Array
    A: Array
    free: Array
    u: Array

    @classmethod
    def of(cls, fold: Fold) -> "LeastSquares | None":
        """Decompose a fold's training rows; None unless that gives the model's own predictions."""
        task, features = fold.setup.task, fold.setup.task.feature_names
        if (
            task.task_type != "regr"
            or fold.setup.fast_paths is False
            or not may_apply(fold.setup.learner)
        ):
            return None
        learner = fold.learner if fold.features == features else fold.train(features, 0)
        model = learner.model_for(task)
        if (alpha := _penalty(model.estimator)) is None:
            return None
        *leading, last = steps(model.estimator)
        tables = task.table(fold.train_rows, features), fold.table
        boxes = [BlackBox(model, table, {"response"}, None) for table in tables]
        try:
            training, test = (Design(box, leading, InputFormat()) for box in boxes)
            if training.X.shape[1] > _MOST_COLUMNS or training.X.dtype != float:
                return None
            own = boxes[1].baseline["response"][0].reshape(len(fold.table), -1)
        except (NotImplementedError, ModelError):  # The real fits meet the second too.
            return None
        weights = task.role_values("weights_learner", fold.train_rows)
        weights = weights if learner.use_weights == "use" else None
        y = task.ground_truth(fold.train_rows).values.reshape(len(fold.train_rows), -1)
        both = np.hstack([training.X / getattr(last, "column_scales_", 1.0), y])
        means, p = np.average(both, axis=0, weights=weights), training.X.shape[1]
        both -= means
        both *= 1.0 if weights is None else np.sqrt(weights)[:, None]
        R = np.asarray(np.linalg.qr(both, mode="r"))
        U, s, Vt = np.linalg.svd(R[:p, :p])
        s, fitted = np.pad(s, (0, p - len(s))), np.pad(U.T @ R[:p, p:], ((0, p - len(s)), (0, 0)))
        root = np.sqrt(s**2 + alpha)
        kept = root > _ZERO * root[0]
        if not kept.any() or root[kept][-1] < _CLEAR * root[0]:
            return None
        A, u = Vt[kept].T / root[kept], fitted[kept] * (s[kept] / root[kept])[:, None]
        X = test.X / getattr(last, "column_scales_", 1.0) - means[:p]
        if np.abs(X @ (A @ u) + means[p:] - own).max() > 1e-8 * np.ptp(y):
            return None  # As when sparse input has gone to an iterative solver.
        return cls(test, X, own, A, Vt[~kept].T, u)

    def without(self, names: list[Name]) -> Output | None:
        """Return the predictions without some features; None if rounding could decide them."""
        J = self.design.columns(names)
        rows, cancel = self.A[J], np.zeros((self.free.shape[1], len(J)))
        if cancel.size:
            U, s, Vt = np.linalg.svd(self.free[J])
            if ((s > _CLEAR**2) & (s < _CLEAR)).any():
                return None
            rank = np.count_nonzero(s > _CLEAR)
            rows, cancel = U[:, rank:].T @ rows, (Vt[:rank].T / s[:rank]) @ U[:, :rank].T
        Q = np.linalg.qr(rows.T)[0]
        change = -self.A @ (Q @ (Q.T @ self.u))
        if cancel.size:
            change -= self.free @ (cancel @ (self.A[J] @ self.u + change[J]))
        predicted = self.own + self.X @ change
        return Output(predicted[None, :, 0] if predicted.shape[1] == 1 else predicted[None])
