"""Reading scikit-learn's models of the form f(x) = b + Σ_s w_s exp(-|(x - x_s) scale|²)."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from attrs import evolve, frozen
from scipy.sparse import issparse

from xplainfi.base.classes import class_key
from xplainfi.base.types import Array


@frozen(eq=False)
class Machine:
    """A model with a Gaussian kernel.

    Attributes
    ----------
    points : ndarray of shape (n_points, n_columns)
        The x_s.
    scale : ndarray or float
        What each column is multiplied by.
    weights, intercepts : ndarray of shape (n_outputs, n_points) and (n_outputs,)
        The w_s and b.
    link : str
        As in `Ensemble`.
    to_classes : callable or None
        Turns outputs for pairs of classes into those for classes; both have the output first.
    """

    points: Array
    scale: Any
    weights: Array
    intercepts: Array
    link: str = "identity"
    to_classes: Callable[[Array], Array] | None = None


def _gaussian(kernel: Any, points: Any) -> None:
    if not isinstance(kernel, str) or kernel != "rbf" or issparse(points):
        raise NotImplementedError("it has no Gaussian kernel on dense rows")


def _support_vectors(model: Any, kinds: Collection[str]) -> Machine:
    _gaussian(model.kernel, model.support_vectors_)
    machine = Machine(model.support_vectors_, model._gamma**0.5, model.dual_coef_, model.intercept_)
    if not hasattr(model, "classes_"):
        return machine
    if "prob" in kinds:
        raise NotImplementedError("its probabilities come from an iteration")
    if (n_classes := len(model.classes_)) == 2:
        return evolve(machine, link="logit")
    if len(kinds) > 1 or model.break_ties:
        raise NotImplementedError("its classes need not follow its decision values")
    # A vector of class i has a weight against each other class j, in row j or j - 1.
    owner, pairs = (
        np.arange(n_classes).repeat(model.n_support_),
        list(combinations(range(n_classes), 2)),
    )
    weights = [
        model.dual_coef_[j - 1] * (owner == i) + model.dual_coef_[i] * (owner == j)
        for i, j in pairs
    ]
    to_classes = partial(_votes, pairs, "decision" in kinds)
    return evolve(machine, weights=np.array(weights), link="logit", to_classes=to_classes)


def _votes(pairs: list[tuple[int, int]], with_margins: bool, values: Array) -> Array:
    """Count each class's wins. Its decision value adds its margins, squeezed to within a third."""
    votes, margins = np.zeros((2, pairs[-1][1] + 1, *values.shape[1:]))
    for (i, j), value in zip(pairs, values, strict=True):
        votes[i] += value > 0
        votes[j] += value <= 0
        margins[i] += value
        margins[j] -= value
    return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)) if with_margins else votes)


def _calibrated(model: Any, kinds: Collection[str]) -> Machine:
    """Platt's scaling of one machine is the logistic function of a line in its decision value."""
    first, *others = model.calibrated_classifiers_
    plain = class_key(first.estimator) in ("sklearn.SVC", "sklearn.NuSVC")
    if others or not plain or model.method != "sigmoid" or len(model.classes_) != 2:
        raise NotImplementedError("it is not one calibrated support vector machine for two classes")
    machine, (line,) = _support_vectors(first.estimator, ()), first.calibrators
    return evolve(
        machine,
        weights=-line.a_ * machine.weights,
        intercepts=-line.a_ * machine.intercepts - line.b_,
    )


def _kernel_ridge(model: Any, kinds: Collection[str]) -> Machine:
    _gaussian(model.kernel, model.X_fit_)
    gamma = 1 / model.X_fit_.shape[1] if model.gamma is None else model.gamma
    weights = np.atleast_2d(model.dual_coef_.T)
    return Machine(model.X_fit_, gamma**0.5, weights, np.zeros(len(weights)))


def _gaussian_process(model: Any, kinds: Collection[str]) -> Machine:
    if not hasattr(model, "X_train_"):
        raise NotImplementedError("it is not fitted")
    constant, factor, length = _terms(model.kernel_)
    if length is None:
        raise NotImplementedError("its kernel is constant")
    weights = np.atleast_2d((model.alpha_ * model._y_train_std).T)
    intercepts = constant * weights.sum(axis=1) + model._y_train_mean
    return Machine(model.X_train_, 0.5**0.5 / np.asarray(length), factor * weights, intercepts)


def _terms(kernel: Any) -> tuple[float, float, Any]:
    """Write a kernel between distinct rows as a + b RBF(length); without an RBF, that is None."""
    key = class_key(kernel)
    if key == "sklearn.RBF":
        return 0.0, 1.0, kernel.length_scale
    if key in ("sklearn.ConstantKernel", "sklearn.WhiteKernel"):
        return getattr(kernel, "constant_value", 0.0), 0.0, None
    if key in ("sklearn.Sum", "sklearn.Product"):
        (a, b, length), (c, d, other) = _terms(kernel.k1), _terms(kernel.k2)
        if length is None or other is None:
            sizes = (a + c, b + d) if key == "sklearn.Sum" else (a * c, a * d + b * c)
            return *sizes, other if length is None else length
    raise NotImplementedError("its kernel is not one RBF with constants and white noise")


READERS: dict[str, Callable[[Any, Collection[str]], Machine]] = {
    **{f"sklearn.{name}": _support_vectors for name in ("SVR", "NuSVR", "SVC", "NuSVC")},
    "sklearn.CalibratedClassifierCV": _calibrated,
    "sklearn.KernelRidge": _kernel_ridge,
    "sklearn.GaussianProcessRegressor": _gaussian_process,
}
