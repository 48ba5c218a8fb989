"""Uncertainty from the spread over resampling iterations. NaN marks an iteration to leave out."""

import numpy as np
import pandas as pd

from xplainfi.base.types import Array
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis, student


def corrected_t(values: Array, test_to_train: float, hypothesis: Hypothesis) -> Estimates:
    """Test the mean over iterations, with the variance correction of Nadeau and Bengio (2003).

    Parameters
    ----------
    values : ndarray of shape (n_features, n_iterations)
        The importances.
    test_to_train : float
        The ratio of test to training rows; 0 treats the iterations as independent.
    hypothesis : Hypothesis
        The hypotheses and the level.
    """
    table = pd.DataFrame(values.T)
    count = table.count().to_numpy()
    se = np.sqrt(table.var().to_numpy() * (1 / np.maximum(count, 1) + test_to_train))
    return student(table.mean().to_numpy(), se, count - 1, hypothesis)


def quantiles(values: Array, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Return empirical quantiles over iterations, as a lower and an upper bound."""
    lower, upper = (
        pd.DataFrame(values.T).quantile([hypothesis.tail, 1 - hypothesis.tail]).to_numpy()
    )
    return hypothesis.interval(lower, upper)
