"""scikit-learn's metrics that are means over rows, as the loss of each repeat and row.

Each function has the name and the keywords of its metric. It takes a `Truth` and predictions as
`Measure` describes them, and is not finite where the metric raises an error.
"""

import numpy as np
from scipy.special import xlogy

from xplainfi.base.columns import sort_labels
from xplainfi.base.types import Array
from xplainfi.core.truth import Truth

_EPSILON = np.finfo(float).eps


def sorted_positions(truth: Truth) -> Array:
    """Return the positions of the classes in the order in which scikit-learn has them."""
    if truth.classes is None:
        return np.zeros(0, dtype=np.intp)
    return np.asarray(truth.classes.get_indexer(sort_labels(truth.classes)))


def _numbers(truth: Truth, x: Array) -> tuple[Array, Array]:
    """Return the targets and the predictions as floats; classes count as their labels."""
    y, predicted = (np.asarray(truth.labelled(each), dtype=float) for each in (truth.values, x))
    return y, predicted


def _of_true_class(truth: Truth, values: Array) -> Array:
    return np.asarray(values[:, np.arange(len(truth)), truth.values])


def mean_squared_error(truth: Truth, x: Array) -> Array:
    """Return (y - f)²."""
    errors: Array = np.subtract(*_numbers(truth, x))
    errors *= errors
    return errors


def mean_absolute_error(truth: Truth, x: Array) -> Array:
    """Return |y - f|."""
    return np.asarray(np.abs(np.subtract(*_numbers(truth, x))))


def mean_absolute_percentage_error(truth: Truth, x: Array) -> Array:
    """Return |y - f| / max(|y|, ε)."""
    y, f = _numbers(truth, x)
    return np.asarray(np.abs(y - f) / np.maximum(np.abs(y), _EPSILON))


def mean_squared_log_error(truth: Truth, x: Array) -> Array:
    """Return (log(1 + y) - log(1 + f))²."""
    y, f = _numbers(truth, x)
    return np.asarray((np.log1p(y) - np.log1p(f)) ** 2)


def mean_pinball_loss(truth: Truth, x: Array, alpha: float = 0.5) -> Array:
    """Return max(alpha (y - f), (alpha - 1)(y - f))."""
    errors = np.subtract(*_numbers(truth, x))
    return np.asarray(np.maximum(alpha * errors, (alpha - 1) * errors))


def mean_tweedie_deviance(truth: Truth, x: Array, power: float = 0) -> Array:
    """Return the unit deviance of the distribution with variance f^power (Jørgensen 1987)."""
    if power == 0:
        return mean_squared_error(truth, x)
    y, f = _numbers(truth, x)
    if power == 1:
        half = xlogy(y, y / f) - y + f
    elif power == 2:
        half = np.log(f / y) + y / f - 1
    else:
        a, b = 1 - power, 2 - power
        half = np.maximum(y, 0) ** b / (a * b) - y * f**a / a + f**b / b
    return np.where((f > 0) & ((y >= 0) | (power < 0)), 2 * half, np.nan)


def mean_poisson_deviance(truth: Truth, x: Array) -> Array:
    """Return the Tweedie deviance of power 1."""
    return mean_tweedie_deviance(truth, x, 1)


def mean_gamma_deviance(truth: Truth, x: Array) -> Array:
    """Return the Tweedie deviance of power 2."""
    return mean_tweedie_deviance(truth, x, 2)


def accuracy_score(truth: Truth, x: Array) -> Array:
    """Return 1 for the right class, and else 0."""
    return np.asarray(x == truth.values, dtype=float)


def zero_one_loss(truth: Truth, x: Array) -> Array:
    """Return 0 for the right class, and else 1."""
    return 1 - accuracy_score(truth, x)


def log_loss(truth: Truth, prob: Array) -> Array:
    """Return -log p of the true class, with p kept ε away from 0 and 1."""
    return np.asarray(-np.log(_of_true_class(truth, prob).clip(_EPSILON, 1 - _EPSILON)))


def brier_score_loss(truth: Truth, prob: Array) -> Array:
    """Return the squared errors of the probabilities: of one of two classes, or else their sum."""
    classes = range(1 if truth.n_classes == 2 else truth.n_classes)
    return np.asarray(sum((prob[..., k] - (truth.values == k)) ** 2 for k in classes))


def hinge_loss(truth: Truth, decision: Array) -> Array:
    """Return max(0, 1 - margin); of more classes, the margin is over the best wrong one."""
    margin = _of_true_class(truth, decision)
    if truth.n_classes > 2:
        wrong = truth.values[:, None] != np.arange(truth.n_classes)
        margin = margin - decision.max(axis=-1, where=wrong, initial=-np.inf)
    return np.asarray(np.maximum(0, 1 - margin))


def top_k_accuracy_score(truth: Truth, scores: Array, k: int = 2) -> Array:
    """Return 1 if the true class is among the best k.

    Of two tied classes the first in sorted order is ahead, and of more classes the last.
    """
    own, place = _of_true_class(truth, scores)[..., None], np.argsort(sorted_positions(truth))
    offset = place - place[truth.values][:, None]
    wins_ties = offset < 0 if truth.n_classes == 2 else offset > 0
    ahead = (scores > own) | ((scores == own) & wins_ties)
    return np.asarray(ahead.sum(axis=-1) < k, dtype=float)


#: By metric: its loss, and the kinds of output that this takes.
ROW_LOSSES = {
    **{
        loss.__name__: (loss, {"response"})
        for loss in (
            *(mean_squared_error, mean_absolute_error, mean_absolute_percentage_error),
            *(mean_squared_log_error, mean_pinball_loss, accuracy_score, zero_one_loss),
            *(mean_tweedie_deviance, mean_poisson_deviance, mean_gamma_deviance),
        )
    },
    "hamming_loss": (zero_one_loss, {"response"}),
    "log_loss": (log_loss, {"prob"}),
    "brier_score_loss": (brier_score_loss, {"prob"}),
    "hinge_loss": (hinge_loss, {"decision"}),
    "top_k_accuracy_score": (top_k_accuracy_score, {"decision", "prob"}),
}
