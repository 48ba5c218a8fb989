"""nnet: one hidden layer of logistic neurons, fitted by the variable metric method."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit

#: A step is shortened by the first factor until it gives this share of the promised decrease.
_SHORTENING, _ACCEPTED = 0.2, 1e-4
#: Beyond this input a neuron gives exactly 0 or 1, as in R.
_SATURATED = 15


def _minimise(
    objective: Callable[[Array], tuple[float, Callable[[], Array]]],
    start: Array,
    maxit: int,
    abstol: float,
    reltol: float,
) -> Array:
    """Minimise by BFGS with backtracking (Nash, Compact Numerical Methods, algorithm 21).

    `objective` returns the value, and a function for the gradient. No step is longer than the
    model of the curvature suggests; a line search that also extends steps runs off along the flat
    directions of a network, to weights that give wild predictions. The inverse Hessian is kept as
    the identity plus s u' + u s' for each step s.
    """
    point, (value, slope) = start, objective(start)
    gradient, (s, u), n_steps = (
        slope(),
        np.zeros((2, min(maxit, 2 * len(start) + 1), len(start))),
        0,
    )

    def inverse_hessian(v: Array) -> Array:
        return np.asarray(v + (u[:n_steps] @ v) @ s[:n_steps] + (s[:n_steps] @ v) @ u[:n_steps])

    iteration = 1
    while iteration < maxit:
        step = -inverse_hessian(gradient)
        while (descent := step @ gradient) < 0 and (10 + point != 10 + point + step).any():
            new_value, slope = objective(point + step)
            if new_value <= value + _ACCEPTED * descent:
                break
            step = step * _SHORTENING
        else:
            new_value, step = value, 0 * step
        stalled = new_value <= abstol or value - new_value <= reltol * (abs(value) + reltol)
        point, value = point + step, new_value
        if stalled and not n_steps:
            break
        if stalled:
            n_steps = 0
            continue
        change = (new_gradient := slope()) - gradient
        gradient, curvature, iteration = new_gradient, step @ change, iteration + 1
        if curvature > 0 and n_steps < 2 * len(point):
            mapped = inverse_hessian(change) / curvature
            u[n_steps] = (1 + mapped @ change) / (2 * curvature) * step - mapped
            s[n_steps], n_steps = step, n_steps + 1
        else:
            n_steps = 0
    return point


class _Network(BaseEstimator):  # type: ignore[misc]
    """A fitted network. `hidden_` and `output_` have a row per neuron, with the bias first."""

    hidden_: Array
    output_: Array

    def fit(
        self,
        X: Array,
        y: Array,
        weights: Array,
        start: Array,
        size: int,
        decay: float,
        **stopping: Any,
    ) -> Self:
        """Minimise the squared error or the log loss, plus `decay` times the squared weights."""
        split = size * (X.shape[1] + 1)

        def objective(w: Array) -> tuple[float, Callable[[], Array]]:
            self.hidden_, self.output_ = (
                w[:split].reshape(size, -1),
                w[split:].reshape(-1, size + 1),
            )
            hidden, raw = self._layers(X)
            losses, errors = self._losses(raw, y)

            def gradient() -> Array:
                outer = errors * weights[:, None]
                inner = outer @ self.output_[:, 1:] * hidden * (1 - hidden)
                layers = [np.c_[d.sum(axis=0), d.T @ x] for d, x in ((inner, X), (outer, hidden))]
                return np.asarray(np.concatenate(layers, axis=None) + 2 * decay * w)

            return float(weights @ losses + decay * w @ w), gradient

        with np.errstate(over="ignore", invalid="ignore"):
            objective(_minimise(objective, start, **stopping))
        return self

    def _layers(self, X: Array) -> tuple[Array, Array]:
        inputs = X @ self.hidden_[:, 1:].T + self.hidden_[:, 0]
        hidden = np.where(np.abs(inputs) > _SATURATED, inputs > 0, expit(inputs))
        return hidden, hidden @ self.output_[:, 1:].T + self.output_[:, 0]

    def _losses(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss, and its derivatives by the raw outputs."""
        raise NotImplementedError


class NetworkRegressor(RegressorMixin, _Network):  # type: ignore[misc]
    """A network with a linear output."""

    def _losses(self, raw: Array, y: Array) -> tuple[Array, Array]:
        errors = raw - y[:, None]
        return errors[:, 0] ** 2, 2 * errors

    def predict(self, X: Array) -> Array:
        """Return the output."""
        return self._layers(X)[1][:, 0]


class NetworkClassifier(ClassifierMixin, _Network):  # type: ignore[misc]
    """A network with the log odds of the second of two classes, or an output for each of more."""

    classes_: Array

    @staticmethod
    def _by_class(raw: Array) -> Array:
        return np.c_[np.zeros(len(raw)), raw] if raw.shape[1] == 1 else raw

    def _losses(self, raw: Array, y: Array) -> tuple[Array, Array]:
        logs = log_softmax(self._by_class(raw), axis=1)
        errors = np.exp(logs) - (y[:, None] == np.arange(logs.shape[1]))
        return -logs[np.arange(len(y)), y], errors[:, -raw.shape[1] :]

    def predict_proba(self, X: Array) -> Array:
        """Return the class probabilities."""
        return np.asarray(softmax(self._by_class(self._layers(X)[1]), axis=1))

    def predict(self, X: Array) -> Array:
        """Return the most probable class."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def nnet(fit: Fit, rang: float, trace: bool, **settings: Any) -> Any:
    """Fit a network, from weights that are uniform between -`rang` and `rang`."""
    data, size = fit.data, settings["size"]
    network, n_outputs = NetworkRegressor(), 1
    if fit.classifies:
        network = NetworkClassifier()
        network.classes_ = np.unique(data.y)
        n_outputs = len(network.classes_) if len(network.classes_) > 2 else 1
    n_weights = size * (fit.X.shape[1] + 1) + n_outputs * (size + 1)
    start = stream(data.seed, "weights").uniform(-rang, rang, n_weights)
    weights = np.ones(len(fit.X)) if data.weights is None else data.weights
    network.fit(fit.X, data.codes, weights, start, **settings)
    if trace:
        print(f"{n_weights} weights, the largest {np.abs(network.hidden_).max():.4g}")
    return network
