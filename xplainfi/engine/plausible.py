"""Targets that the test rows could have had, judging by the features that are not replaced."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth


@frozen(eq=False)
class Plausible:
    """A distribution of each row's target, on a few points.

    Attributes
    ----------
    values, weights : ndarray with the points and rows first
        Targets as `Truth` has them, and their probabilities.
    """

    values: Array
    weights: Array

    def losses(self, measure: Measure, truth: Truth, output: Output) -> Iterator[Array]:
        """Yield for each point the losses by repeat and row, if it were the target."""
        return (measure.losses(evolve(truth, values=values), output) for values in self.values)

    def compare(self, truth: Truth, output: Output) -> tuple[float, float]:
        """Return Σ (y - h) (m - h) and Σ (m - h)², over rows and any classes.

        y is the target, m its mean here, and h the mean prediction. Both sums are 0 if there are
        only decision values, or censored times.
        """
        y, k = truth.values, truth.n_classes
        if not k and truth.columns():
            m, h = (
                np.einsum("pr...,pr->r...", self.values, self.weights),
                output["response"].mean(0),
            )
        elif k and ("prob" in output or "response" in output):
            y, m = _shares(y[None], 1.0, k), _shares(self.values, self.weights, k)
            votes = 1 / output.n_repeats
            h = (
                output["prob"].mean(0)
                if "prob" in output
                else _shares(output["response"], votes, k)
            )
        else:
            return 0.0, 0.0
        return float(np.vdot(y - h, m - h)), float(np.vdot(m - h, m - h))


def _shares(classes: Array, weights: Array | float, n_classes: int) -> Array:
    """Add up weights by row and class; the arguments have the rows last."""
    n = classes.shape[1]
    cells, weights = np.broadcast_arrays(classes + n_classes * np.arange(n), weights)
    return np.bincount(cells.ravel(), weights.ravel(), n * n_classes).reshape(n, n_classes)
